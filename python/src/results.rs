//! Answers and charts, which outlast their run and can be pickled.
//!
//! Pickle calls `__getnewargs__` for an object's state, and later passes that state to `__new__`.
//! An answer renders each of its forms on first use, which can take a while for a long table, so
//! its methods release the GIL.

use crate::errors::to_python;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, LargeStringArray, RecordBatch,
    RecordBatchIterator,
};
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};
use rooftrace::{Column, Values};
use std::path::PathBuf;
use std::sync::Arc;

#[pyclass(frozen, module = "rooftrace._native")]
pub struct Answer(pub rooftrace::Answer);

#[pymethods]
impl Answer {
    #[new]
    fn unpickle(state: &[u8]) -> PyResult<Self> {
        serde_json::from_slice(state).map(Self).map_err(to_python)
    }

    fn __getnewargs__(&self, py: Python) -> PyResult<(Vec<u8>,)> {
        let state = py.detach(|| serde_json::to_vec(&self.0));
        Ok((state.map_err(to_python)?,))
    }

    fn __len__(&self) -> usize {
        self.0.row_count()
    }

    fn text(&self, py: Python) -> String {
        py.detach(|| self.0.to_string())
    }

    fn html(&self, py: Python) -> &str {
        py.detach(|| self.0.html())
    }

    fn json(&self, py: Python) -> &str {
        py.detach(|| self.0.json())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    /// For each column's name, its dtype as pandas calls it, and its values.
    fn columns<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let columns = PyDict::new(py);
        for Column { name, values, .. } in py.detach(|| self.0.columns()) {
            match values {
                Values::Text(texts) => columns.set_item(name, ("string", texts))?,
                Values::Int(numbers) => columns.set_item(name, ("Int64", numbers))?,
                Values::Float(numbers) => columns.set_item(name, ("Float64", numbers))?,
                Values::Bool(marks) => columns.set_item(name, ("boolean", marks))?,
            }
        }
        Ok(columns)
    }

    /// The table through Arrow's C stream interface, which polars, DuckDB and pyarrow read.
    fn arrow_stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let is_nullable = true;
        let arrays = py
            .detach(|| self.0.columns())
            .iter()
            .map(|column| (&column.name, arrow_array(&column.values), is_nullable));
        let batch = RecordBatch::try_from_iter_with_nullable(arrays).map_err(to_python)?;
        let schema = batch.schema();
        let reader = RecordBatchIterator::new([Ok(batch)], schema);
        let stream = FFI_ArrowArrayStream::new(Box::new(reader));
        PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
    }
}

fn arrow_array(values: &Values) -> ArrayRef {
    match values {
        Values::Text(texts) => Arc::new(LargeStringArray::from_iter(texts)),
        Values::Int(numbers) => Arc::new(Int64Array::from_iter(numbers)),
        Values::Float(numbers) => Arc::new(Float64Array::from_iter(numbers)),
        Values::Bool(marks) => Arc::new(BooleanArray::from_iter(marks)),
    }
}

#[pyclass(frozen, module = "rooftrace._native")]
pub struct Chart(pub rooftrace::Chart);

#[pymethods]
impl Chart {
    #[new]
    fn unpickle(state: &[u8]) -> PyResult<Self> {
        serde_json::from_slice(state).map(Self).map_err(to_python)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((serde_json::to_vec(&self.0).map_err(to_python)?,))
    }

    fn svg(&self) -> &str {
        self.0.svg()
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(to_python)
    }
}
