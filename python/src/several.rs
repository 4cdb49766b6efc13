//! The functions that take several runs, or none.

use crate::errors::to_python;
use crate::results::{Answer, Chart};
use crate::run::{Run, Warnings};
use crate::waiting::Interrupt;
use pyo3::prelude::*;
use rooftrace::{Analysis, Compared, Options};
use std::path::PathBuf;
use std::sync::Arc;

/// One side of a comparison.
#[derive(FromPyObject)]
pub enum Side {
    Run(Py<Run>),
    Path(PathBuf),
}

/// `keywords` is a JSON object, and `page` the path of a page to write.
#[pyfunction]
pub fn diff(
    py: Python,
    base: Side,
    new: Side,
    keywords: String,
    top: Option<usize>,
    page: Option<PathBuf>,
) -> PyResult<Answer> {
    let sides = [base, new].map(|side| match side {
        Side::Run(run) => Compared::Run(Arc::clone(&run.get().analysis)),
        Side::Path(path) => Compared::Path(path),
    });
    let interrupt = Interrupt::default();
    let options = interrupt.watched_by(Options::default());
    let writes_file = page.is_some();
    let compare =
        move || Analysis::diff_by_keywords(sides, &options, &keywords, top, page.as_deref());
    let answer = if writes_file {
        interrupt.wait_for(py, compare)?
    } else {
        interrupt.wait_or_leave(py, compare)?
    };
    Ok(Answer(answer))
}

/// `keywords` is a JSON object.
#[pyfunction]
pub fn plot(py: Python, runs: Vec<Py<Run>>, keywords: String) -> PyResult<(Chart, Warnings)> {
    let runs = analyses_of(&runs);
    let draw = move || Analysis::plot_by_keywords(&runs, &keywords);
    let (chart, warnings) = Interrupt::default().wait_or_leave(py, draw)?;
    Ok((Chart(chart), warnings))
}

/// `names` has a name for each run, or none.
#[pyfunction]
pub fn side_by_side(
    py: Python,
    runs: Vec<Py<Run>>,
    names: Vec<String>,
    top: Option<usize>,
) -> PyResult<Answer> {
    let runs = analyses_of(&runs);
    let list = move || Analysis::side_by_side(&runs, &names, top);
    Ok(Answer(Interrupt::default().wait_or_leave(py, list)?))
}

fn analyses_of(runs: &[Py<Run>]) -> Vec<Arc<Analysis>> {
    runs.iter()
        .map(|run| Arc::clone(&run.get().analysis))
        .collect()
}

/// Raises unless `device` is a built-in id or a sound device file.
#[pyfunction]
pub fn devices(device: Option<&str>, top: Option<usize>) -> PyResult<Answer> {
    let mut options = Options::default();
    if let Some(id_or_path) = device {
        options = options.device(id_or_path).map_err(to_python)?;
    }
    Ok(Answer(options.devices(top)))
}
