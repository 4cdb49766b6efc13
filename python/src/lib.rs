//! `rooftrace._native`: the extension module behind the Python package.
//!
//! It holds no analysis, and knows no question by name. It passes Python's arguments on to the
//! `rooftrace` crate, and hands the results back. `rooftrace/_native.pyi` has its types.

mod errors;
mod keywords;
mod results;
mod run;
mod several;
mod waiting;

use errors::{Error, to_python};
use pyo3::prelude::*;
use std::ffi::OsString;

/// Runs the `rooftrace` command, and returns its exit status.
#[pyfunction]
fn run_command(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| rooftrace::run_cli_with(arguments))
}

/// The JSON of a Hugging Face configuration, with only the fields that rooftrace reads.
#[pyfunction]
fn model_fields(configuration: &str) -> PyResult<String> {
    let all_fields = serde_json::from_str(configuration).map_err(to_python)?;
    Ok(rooftrace::used_model_fields(&all_fields).to_string())
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("Error", module.py().get_type::<Error>())?;
    module.add_class::<run::Run>()?;
    module.add_class::<results::Answer>()?;
    module.add_class::<results::Chart>()?;
    module.add_function(wrap_pyfunction!(several::devices, module)?)?;
    module.add_function(wrap_pyfunction!(several::diff, module)?)?;
    module.add_function(wrap_pyfunction!(several::plot, module)?)?;
    module.add_function(wrap_pyfunction!(several::side_by_side, module)?)?;
    module.add_function(wrap_pyfunction!(model_fields, module)?)?;
    module.add_function(wrap_pyfunction!(run_command, module)?)
}
