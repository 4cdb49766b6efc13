//! `rooftrace._native`: the crate's public API, for the Python package around it.

mod results;
mod waiting;

use pyo3::prelude::*;
use results::{Answer, Chart};
use rooftrace::{Analysis, Deployment, Options, Question};
use std::ffi::OsString;
use std::io::{self, BufReader, Read};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use waiting::Interrupt;

pyo3::create_exception!(
    rooftrace,
    Error,
    pyo3::exceptions::PyException,
    "An input, output or option cannot be used."
);

fn raised(error: rooftrace::Error) -> PyErr {
    Error::new_err(error.to_string())
}

/// The keyword arguments of `rooftrace.open`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    device: Option<String>,
    model: Option<PathBuf>,
    shapes_from: Option<PathBuf>,
    formulas: Option<PathBuf>,
    convention: String,
    dtype: Option<String>,
    strict: bool,
    jobs: Option<usize>,
    context: Option<NonZeroU32>,
    tokens: Option<NonZeroU32>,
    requests: Option<NonZeroU32>,
    tensor_parallel: Option<NonZeroU32>,
    expert_parallel: Option<NonZeroU32>,
    kv_cache_dtype: Option<String>,
}

impl Keywords {
    fn options(&self, interrupt: &Interrupt) -> Result<Options, rooftrace::Error> {
        let mut run = Deployment::default();
        (run.context, run.tokens, run.requests) = (self.context, self.tokens, self.requests);
        (run.tensor_parallel, run.expert_parallel) = (self.tensor_parallel, self.expert_parallel);
        let run = self
            .kv_cache_dtype
            .as_deref()
            .into_iter()
            .try_fold(run, Deployment::kv_cache_dtype)?;
        let options = interrupt
            .watched_by(Options::default())
            .convention(self.convention.parse()?)
            .strict(self.strict);
        let options = self
            .jobs
            .into_iter()
            .fold(options.deployment(run), Options::jobs);
        let options = self
            .dtype
            .as_deref()
            .into_iter()
            .try_fold(options, Options::dtype)?;
        let options = self
            .device
            .as_deref()
            .into_iter()
            .try_fold(options, Options::device)?;
        let options = self.formulas.iter().try_fold(options, Options::formulas)?;
        let options = self.model.iter().try_fold(options, Options::model)?;
        self.shapes_from
            .iter()
            .try_fold(options, Options::shapes_from)
    }
}

/// A binary file object.
struct FileObject(Py<PyAny>);

impl Read for FileObject {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Python::attach(|py| {
            let bytes = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            bytes
                .extract::<&[u8]>()
                .map_err(|_| io::Error::other("it gives no bytes, so open it with 'rb'"))?
                .read(buffer)
        })
    }
}

#[pyclass(frozen, module = "rooftrace._native")]
struct Run {
    analysis: Arc<Analysis>,
    interrupt: Interrupt,
}

impl Run {
    fn compute<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Analysis) -> Result<T, rooftrace::Error> + Send + 'static,
    ) -> PyResult<T> {
        let analysis = Arc::clone(&self.analysis);
        self.interrupt.wait_or_leave(py, move || work(&analysis))
    }
}

#[pymethods]
impl Run {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, keywords: Keywords) -> PyResult<Self> {
        let interrupt = Interrupt::default();
        let analysis =
            interrupt.wait_for(py, || Analysis::open(&path, &keywords.options(&interrupt)?))?;
        Ok(Self {
            analysis: Arc::new(analysis),
            interrupt,
        })
    }

    #[staticmethod]
    fn read(py: Python, name: &str, file: Py<PyAny>, keywords: Keywords) -> PyResult<Self> {
        let interrupt = Interrupt::default();
        let reader = BufReader::with_capacity(1 << 20, interrupt.watching(FileObject(file)));
        let analysis = interrupt.wait_for(py, || {
            Analysis::from_reader(name, reader, &keywords.options(&interrupt)?)
        })?;
        Ok(Self {
            analysis: Arc::new(analysis),
            interrupt,
        })
    }

    fn select(
        &self,
        py: Python,
        steps: Option<(u64, u64)>,
        gpu: Option<i32>,
        rank: Option<u64>,
    ) -> PyResult<Self> {
        let steps = steps.map(|(first, last)| first..=last);
        let analysis = self.compute(py, move |analysis| analysis.select(steps, gpu, rank))?;
        Ok(Self {
            analysis: Arc::new(analysis),
            interrupt: self.interrupt.clone(),
        })
    }

    #[pyo3(signature = (question, *words))]
    fn ask(&self, py: Python, question: &str, words: Vec<String>) -> PyResult<Answer> {
        let question = match question {
            "summary" => Question::Summary,
            "ops" => Question::Ops(words.concat().parse().map_err(raised)?),
            "explain" => Question::Explain(words.concat()),
            "kernels" => Question::Kernels,
            "steps" => Question::Steps,
            "phases" => Question::Phases,
            "comms" => Question::Comms,
            "path" => Question::Path,
            "whatif" => Question::WhatIf(words),
            "memory" => Question::Memory,
            _ => return Err(Error::new_err(format!("'{question}' is no question"))),
        };
        self.compute(py, move |analysis| analysis.answer(&question))
            .map(Answer)
    }

    fn diff(&self, py: Python, new: &Self, rules: Vec<String>) -> PyResult<Answer> {
        let new = Arc::clone(&new.analysis);
        self.compute(py, move |analysis| analysis.diff(&new, &rules))
            .map(Answer)
    }

    fn plot(&self, py: Python, kind: String) -> PyResult<Chart> {
        self.compute(py, move |analysis| analysis.plot(kind.parse()?))
            .map(Chart)
    }

    fn report(&self, py: Python, folder: PathBuf) -> PyResult<()> {
        self.interrupt.wait_for(py, || self.analysis.report(folder))
    }

    fn annotate(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.interrupt.wait_for(py, || self.analysis.annotate(path))
    }
}

#[pyfunction]
fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| rooftrace::run_cli_with(arguments))
}

/// Raises unless this is a built-in id or a sound device file.
#[pyfunction]
fn check_device(id_or_path: &str) -> PyResult<()> {
    Options::default().device(id_or_path).map_err(raised)?;
    Ok(())
}

/// The JSON of a Hugging Face configuration, with only the fields that rooftrace reads.
#[pyfunction]
fn model_fields(configuration: &str) -> PyResult<String> {
    let whole =
        serde_json::from_str(configuration).map_err(|error| Error::new_err(error.to_string()))?;
    Ok(rooftrace::used_model_fields(&whole).to_string())
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<Run>()?;
    module.add_class::<Answer>()?;
    module.add_class::<Chart>()?;
    module.add_function(wrap_pyfunction!(check_device, module)?)?;
    module.add_function(wrap_pyfunction!(model_fields, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
