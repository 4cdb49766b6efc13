//! What a caller can choose.

use crate::cost::{Convention, UserFormulas};
use crate::device::Device;
use crate::disk::{anchored, trace_files};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Deployment, Model};
use crate::parallel::Pool;
use crate::read::{
    ReadOptions, Source, {self},
};
use crate::run::{Captures, Selection, Settings};
use crate::trace::Dtype;
use std::ops::{ControlFlow, RangeInclusive};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// How to analyse a trace. The default identifies the device and uses every core.
#[derive(Clone, Default)]
pub struct Options {
    pub(crate) read: ReadOptions,
    pub(crate) settings: Settings,
    pub(crate) selection: Selection,
    pub(crate) pool: Pool,
    /// Those that the options were read from, which no output may replace.
    pub(crate) files: Vec<PathBuf>,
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

    /// Another name for [`shapes_from`](Self::shapes_from).
    pub fn capture(self, path: impl AsRef<Path>) -> Result<Self> {
        self.shapes_from(path)
    }

    /// Takes missing shapes from another trace of the same model, or of its graphs' capture; or from a folder.
    /// Set any formulas and convention first.
    pub fn shapes_from(self, path: impl AsRef<Path>) -> Result<Self> {
        self.with_captures(trace_files(path.as_ref())?, path.as_ref())
    }

    /// `path` is the one file, or their folder.
    pub(super) fn with_captures(mut self, files: Vec<PathBuf>, path: &Path) -> Result<Self> {
        let mut captures = Captures::default();
        for file in files {
            let added = self.pool.install(|| {
                let (trace, layout) = read::read(&Source::from_path(&file), &self.read)?;
                captures.add(trace, layout.checksum(), &self.settings.costs);
                Ok(())
            });
            added.or_else(|error: Error| {
                if path.is_dir() && error.kind() == ErrorKind::NotATrace {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
            self.files.push(anchored(&file));
        }
        if captures.is_empty() {
            let problem = "it holds no captured operators; profile the capture or an eager step, with record_shapes=True";
            return Err(Error::input(path.display(), problem));
        }
        self.settings.captures = Arc::new(captures);
        Ok(self)
    }

    /// Costs a transformer's kernels from its Hugging Face `config.json`, or the folder that holds it.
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

    /// Says how the [`model`](Self::model) was run, where the trace does not.
    pub fn deployment(mut self, deployment: Deployment) -> Self {
        self.settings.deployment = deployment;
        self
    }

    /// Gives tensors whose trace records no dtype one, such as `bf16`.
    pub fn dtype(mut self, name: &str) -> Result<Self> {
        let unknown = || {
            Error::usage(format!(
                "'{name}' is no dtype; give one such as bf16, fp16 or fp32"
            ))
        };
        self.read.dtype = Some(Dtype::from_name(name).ok_or_else(unknown)?);
        Ok(self)
    }

    /// Is told of each further number of bytes read. If it breaks, the call that reads fails.
    pub fn progress(
        mut self,
        report: impl Fn(u64) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        self.read.progress = Some(Arc::new(report));
        self
    }

    /// Sets the number of threads. They run only during a call, so an [`Analysis`](crate::Analysis) at rest holds none.
    pub fn jobs(self, jobs: usize) -> Self {
        Self {
            pool: Pool::new(jobs),
            ..self
        }
    }

    /// Refuses a damaged or cut-off file instead of repairing it.
    pub fn strict(mut self, strict: bool) -> Self {
        self.read.strict = strict;
        self
    }

    /// Changes with anything that results depend on. Files count by what was read from them.
    pub(crate) fn fingerprint(&self) -> String {
        let read = (self.read.dtype, self.read.strict);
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
