//! An open trace or job, as `rooftrace.Run` holds it.

use crate::keywords::Keywords;
use crate::results::Answer;
use crate::waiting::Interrupt;
use pyo3::prelude::*;
use rooftrace::{Analysis, Error};
use std::io::{self, BufReader, Read};
use std::path::PathBuf;
use std::sync::Arc;

/// Each read of a file object takes the GIL, so it asks for this much at once.
const READ_BYTES: usize = 1 << 20;

/// The messages that Python is to issue as `TraceWarning`s.
pub type Warnings = Vec<String>;

#[pyclass(frozen, module = "rooftrace._native")]
pub struct Run {
    pub analysis: Arc<Analysis>,
    interrupt: Interrupt,
}

#[pymethods]
impl Run {
    /// Opens a trace, or the folder of a job.
    #[staticmethod]
    fn open(py: Python, path: PathBuf, keywords: Keywords) -> PyResult<Self> {
        let interrupt = Interrupt::default();
        let analysis = interrupt.wait_for(py, || {
            Analysis::open(&path, &keywords.to_options(&interrupt)?)
        })?;
        Ok(Self::new(analysis, interrupt))
    }

    /// Reads a trace from a binary file object, which messages call `name`.
    #[staticmethod]
    fn read(py: Python, name: &str, file: Py<PyAny>, keywords: Keywords) -> PyResult<Self> {
        let interrupt = Interrupt::default();
        let reader = BufReader::with_capacity(READ_BYTES, interrupt.watching(FileObject(file)));
        let analysis = interrupt.wait_for(py, || {
            Analysis::from_reader(name, reader, &keywords.to_options(&interrupt)?)
        })?;
        Ok(Self::new(analysis, interrupt))
    }

    /// `keywords` is a JSON object with the whole selection.
    fn select(&self, py: Python, keywords: String) -> PyResult<Self> {
        let analysis = self.compute(py, move |analysis| analysis.select_by_keywords(&keywords))?;
        Ok(Self::new(analysis, self.interrupt.clone()))
    }

    /// Asks a question by its name. `options` is a JSON object.
    fn ask(
        &self,
        py: Python,
        question: String,
        options: String,
        top: Option<usize>,
    ) -> PyResult<Answer> {
        self.compute(py, move |analysis| {
            analysis
                .answer_by_name(&question, &options, top)
                .map(Answer)
        })
    }

    fn stacks(&self, py: Python, keywords: String) -> PyResult<(String, Warnings)> {
        self.compute(py, move |analysis| analysis.stacks_by_keywords(&keywords))
    }

    fn write_kernels(&self, py: Python, path: PathBuf, top: Option<usize>) -> PyResult<()> {
        self.interrupt
            .wait_for(py, || self.analysis.write_kernels(&path, top))
    }

    fn report(&self, py: Python, folder: PathBuf, title: Option<&str>) -> PyResult<Warnings> {
        self.interrupt.wait_for(py, || {
            self.analysis.report_with_title(&folder, title)?;
            Ok(self.analysis.summary_warnings())
        })
    }

    fn annotate(&self, py: Python, path: PathBuf, keywords: &str) -> PyResult<Warnings> {
        self.interrupt.wait_for(py, || {
            self.analysis.annotate_by_keywords(&path, keywords)?;
            Ok(self.analysis.input_warnings())
        })
    }
}

impl Run {
    fn new(analysis: Analysis, interrupt: Interrupt) -> Self {
        Self {
            analysis: Arc::new(analysis),
            interrupt,
        }
    }

    /// Runs work that writes nothing, and so may be left to end by itself after Ctrl-C.
    fn compute<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Analysis) -> Result<T, Error> + Send + 'static,
    ) -> PyResult<T> {
        let analysis = Arc::clone(&self.analysis);
        self.interrupt.wait_or_leave(py, move || work(&analysis))
    }
}

/// A Python object whose `read` method gives bytes.
struct FileObject(Py<PyAny>);

impl Read for FileObject {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Python::attach(|py| {
            let result = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            let Ok(mut bytes) = result.extract::<&[u8]>() else {
                return Err(io::Error::other("it gives no bytes, so open it with 'rb'"));
            };
            bytes.read(buffer)
        })
    }
}
