//! What a caller can choose before a trace is read: the device, the formulas, the selection and
//! the threads. The options of a single question are in that question's file.

use crate::cost::{Convention, UserFormulas};
use crate::device::Device;
use crate::disk::{anchored, trace_files};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Deployment, Model};
use crate::parallel::Pool;
use crate::read::{self, ReadOptions, Source};
use crate::run::{Captures, Selection, Settings};
use crate::trace::Dtype;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How to analyse a trace. The default identifies the device and uses every core.
#[derive(Clone, Default)]
pub struct Options {
    /// How the file is parsed.
    pub(crate) read: ReadOptions,
    /// How its work is costed.
    pub(crate) settings: Settings,
    /// Which of its work the questions describe.
    pub(crate) selection: Selection,
    pub(crate) pool: Pool,
    /// The files that the options were read from. No output may replace them.
    pub(crate) files: Vec<PathBuf>,
    /// Names whose work is timed on each rank of a job while that rank is in memory. This changes no
    /// result, but spares a comparison from reading ranks again.
    pub(crate) timed_names: Vec<String>,
}

impl Options {
    /// Uses the peaks of a built-in device, by id, or of a device file, by path.
    pub fn device(mut self, id_or_path: &str) -> Result<Self> {
        self.files.push(anchored(Path::new(id_or_path)));
        self.settings.device = Some(Device::named(id_or_path)?);
        Ok(self)
    }

    /// Counts FLOPs as another tool does.
    pub fn convention(mut self, convention: Convention) -> Self {
        self.settings.costs.convention = convention;
        self
    }

    /// Adds the formulas in a file, which override built-in ones.
    pub fn formulas(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.settings.costs.user = UserFormulas::open(path.as_ref())?;
        self.files.push(anchored(path.as_ref()));
        Ok(self)
    }

    /// Takes missing shapes from another trace of the same model, or of its graphs' capture; or
    /// from a folder of such traces. Set any formulas and convention first.
    pub fn shapes_from(self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        self.shapes_from_files(&trace_files(path)?, path)
    }

    /// Takes missing shapes from `files`. `path` is what the user named: a file, or their folder.
    pub(super) fn shapes_from_files(mut self, files: &[PathBuf], path: &Path) -> Result<Self> {
        let mut captures = Captures::default();
        for file in files {
            match self.pool.install(|| self.read_shapes(file, &mut captures)) {
                Ok(()) => {}
                // A folder may hold other JSON beside its traces.
                Err(error) if error.kind() == ErrorKind::NotATrace && path.is_dir() => {}
                Err(error) => return Err(error),
            }
            self.files.push(anchored(file));
        }
        if captures.is_empty() {
            let problem = "it holds no captured operators; profile the capture or an eager step, \
                           with record_shapes=True";
            return Err(Error::input(path.display(), problem));
        }
        self.settings.captures = Arc::new(captures);
        Ok(self)
    }

    fn read_shapes(&self, file: &Path, captures: &mut Captures) -> Result<()> {
        let (traces, layout) = read::read(&Source::from_path(file), &self.read)?;
        for trace in traces {
            captures.add(trace, layout.checksum, &self.settings.costs);
        }
        Ok(())
    }

    /// Costs a transformer's kernels from its Hugging Face `config.json`, or the folder that holds
    /// that file.
    pub fn model(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.settings.model = Some(Arc::new(Model::open(path.as_ref())?));
        self.files.push(anchored(&Model::file_at(path.as_ref())));
        Ok(self)
    }

    /// Keeps only the work launched in these profiler steps.
    pub fn steps(mut self, numbers: RangeInclusive<u64>) -> Self {
        self.selection.steps = Some(numbers);
        self
    }

    /// Keeps only the work that these modules launch. The pattern matches whole components of a
    /// module's path, by name or by class, in any letter case and with `*` for anything.
    pub fn module(mut self, pattern: &str) -> Self {
        self.selection.module = Some(pattern.to_owned());
        self
    }

    /// Keeps only the work that is launched inside the ranges that the pattern names.
    pub fn range(mut self, pattern: &str) -> Self {
        self.selection.range = Some(pattern.to_owned());
        self
    }

    /// Keeps only the work of one phase: `data`, `forward`, `backward` or `optimizer`.
    pub fn phase(mut self, name: &str) -> Result<Self> {
        self.selection.phase = Some(name.parse()?);
        Ok(self)
    }

    /// Keeps only the work on one stream.
    pub fn stream(mut self, number: u64) -> Self {
        self.selection.stream = Some(number);
        self
    }

    /// Keeps only the work that starts in a window, in microseconds from the start of the run.
    pub fn time(mut self, window_us: Range<f64>) -> Result<Self> {
        let window = Selection::window(window_us.start, window_us.end).map_err(Error::usage)?;
        self.selection.time = Some(window);
        Ok(self)
    }

    /// Says how the [`model`](Self::model) was run, where the trace does not.
    pub fn deployment(mut self, deployment: Deployment) -> Self {
        self.settings.deployment = deployment;
        self
    }

    /// Sets the dtype, such as `bf16`, of tensors whose trace records none.
    pub fn dtype(mut self, name: &str) -> Result<Self> {
        let Some(dtype) = Dtype::from_name(name) else {
            let problem = format!("'{name}' is no dtype; give one such as bf16, fp16 or fp32");
            return Err(Error::usage(problem));
        };
        self.read.dtype = Some(dtype);
        Ok(self)
    }

    /// Calls `report` as a trace is read, with the number of bytes since the last call. If `report`
    /// returns `Break`, the call that is reading fails.
    pub fn progress(
        mut self,
        report: impl Fn(u64) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.read.progress = Some(Arc::new(report));
        self
    }

    /// Sets the number of threads. They run only during a call, so an
    /// [`Analysis`](crate::Analysis) at rest holds none.
    pub fn jobs(mut self, jobs: usize) -> Self {
        self.pool = Pool::new(jobs);
        self
    }

    /// Refuses a damaged or cut-off file instead of repairing it.
    pub fn strict(mut self, strict: bool) -> Self {
        self.read.strict = strict;
        self
    }

    /// A text that changes with any option that results depend on, by which a batch tells whether
    /// its stored results still hold. A file counts by its contents, not by its path.
    pub(crate) fn fingerprint(&self) -> String {
        let read = (self.read.dtype, self.read.strict);
        // Naming every field makes the compiler point here when a setting is added.
        let Settings {
            device,
            costs,
            captures,
            model,
            deployment,
        } = &self.settings;
        let costs = (
            costs.convention,
            costs.user.fingerprint(),
            &captures.checksums,
        );
        format!(
            "{:?}",
            (read, costs, device, model, deployment, &self.selection)
        )
    }
}
