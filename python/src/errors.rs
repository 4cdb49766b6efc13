//! `rooftrace.Error`, the one exception that the package raises.

use pyo3::prelude::*;
use std::fmt::Display;

pyo3::create_exception!(
    rooftrace,
    Error,
    pyo3::exceptions::PyException,
    "An input, output or option cannot be used."
);

/// A `rooftrace.Error` with the message of `error`.
pub fn to_python(error: impl Display) -> PyErr {
    Error::new_err(error.to_string())
}
