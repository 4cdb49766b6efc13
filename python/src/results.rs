//! Answers and charts, which outlast their run and can be pickled.

use super::{Error, raised};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch,
    RecordBatchIterator,
};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use rooftrace::{Column, Values};
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

fn failed(error: impl Display) -> PyErr {
    Error::new_err(error.to_string())
}

#[pyclass(frozen, module = "rooftrace._native")]
pub struct Answer(pub rooftrace::Answer);

#[pymethods]
impl Answer {
    #[new]
    fn unpickle(state: &[u8]) -> PyResult<Self> {
        serde_json::from_slice(state).map(Self).map_err(failed)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((serde_json::to_vec(&self.0).map_err(failed)?,))
    }

    fn __len__(&self) -> usize {
        self.0
            .columns()
            .first()
            .map_or(0, |column| match &column.values {
                Values::Text(all) => all.len(),
                Values::Int(all) => all.len(),
                Values::Float(all) => all.len(),
                Values::Bool(all) => all.len(),
            })
    }

    fn text(&self) -> String {
        self.0.to_string()
    }

    fn html(&self) -> &str {
        self.0.html()
    }

    fn json(&self) -> &str {
        self.0.json()
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    /// For each column's name, its type as pandas calls it, and its values.
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let columns = PyDict::new(py);
        for Column { name, values, .. } in self.0.columns() {
            match values {
                Values::Text(all) => columns.set_item(name, ("string", all)),
                Values::Int(all) => columns.set_item(name, ("Int64", all)),
                Values::Float(all) => columns.set_item(name, ("Float64", all)),
                Values::Bool(all) => columns.set_item(name, ("boolean", all)),
            }?;
        }
        Ok(columns)
    }

    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let array = |values: &Values| -> ArrayRef {
            match values {
                Values::Text(all) => Arc::new(LargeStringArray::from_iter(all)),
                Values::Int(all) => Arc::new(Int64Array::from_iter(all)),
                Values::Float(all) => Arc::new(Float64Array::from_iter(all)),
                Values::Bool(all) => Arc::new(BooleanArray::from_iter(all)),
            }
        };
        let columns = self
            .0
            .columns()
            .iter()
            .map(|column| (&column.name, array(&column.values), true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns).map_err(failed)?;
        let reader = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(reader)),
            c"arrow_array_stream",
        )
    }
}

#[pyclass(frozen, module = "rooftrace._native")]
pub struct Chart(pub rooftrace::Chart);

#[pymethods]
impl Chart {
    #[new]
    fn unpickle(state: &[u8]) -> PyResult<Self> {
        serde_json::from_slice(state).map(Self).map_err(failed)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((serde_json::to_vec(&self.0).map_err(failed)?,))
    }

    fn svg(&self) -> &str {
        self.0.svg()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raised)
    }
}
