//! The columns of every CSV and Parquet table. They are the JSON fields of the same names.

use super::text::spreadsheet;
use serde::Serialize;
use serde_json::Value;
use std::io::{self, Write};

/// Names separated by blanks, each with `:int`, `:float`, `:bool` or `:time` unless it is text.
pub(crate) type Columns = &'static str;

pub(crate) const OPS: Columns = "
    name label shapes family dtype gpu:int calls:int time_us:float time_fraction:float forward_us:float
    backward_us:float unmodeled_us:float flops:int matmul_flops:int macs:int bytes:int flop_per_byte:float
    tflop_s:float gb_s:float floor_us:float roof_fraction:float bound fits_cache:bool above_roof inferred:bool
    reason";
pub(crate) const STEPS: Columns = "
    step:int gpu:int span_us:float busy_us:float compute_us:float exposed_comm_us:float exposed_transfer_us:float
    idle_us:float unmodeled_us:float recompute_us:float flops:int matmul_flops:int recompute_matmul_flops:int
    mfu:float hfu:float is_lower_bound:bool is_outlier:bool";
pub(crate) const COLLECTIVES: Columns = "
    kind group group_size:int group_size_assumed:bool dtype bytes:int in_elements:int out_elements:int peer:int
    step:int ranks_seen:int time_us:float transfer_us:float waiting_us:float hidden_us:float algorithm_gb_s:float
    bus_gb_s:float link_fraction:float last_rank:int";
pub(crate) const FINDINGS: Columns = "kind where calls:int now_us:float floor_us:float saves_us:float note advice";
pub(crate) const MEMORY: Columns = "name parameter_bytes:int activation_bytes:int";
pub(crate) const DIFF: Columns =
    "label base_calls:float new_calls:float base_us:float new_us:float change_us:float time_ratio:float change";
pub(crate) const DEVICES: Columns = "
    id name basis memory_gb_s:float cache_bytes:int link_gb_s:float tflop_s.fp64_vector:float
    tflop_s.fp64_matrix:float tflop_s.fp32_vector:float tflop_s.fp32_matrix:float tflop_s.tf32:float
    tflop_s.fp16:float tflop_s.bf16:float tflop_s.fp8:float tflop_s.fp4:float tflop_s.int8:float";
/// What `explain` adds to an operator's columns.
pub(crate) const EXPLANATION: Columns = "inputs formula assumptions";
/// Every row of a batch starts with these.
pub(crate) const ORIGIN: Columns = "path job rank:int device recorded_at:time";
pub(crate) const TRACES: Columns = "
    status reason world_size:int timed_on steps:int step_us:float span_us:float busy_us:float idle_us:float
    exposed_comm_us:float kernels:int gpu_time_us:float flops:int matmul_flops:int mfu:float modeled_fraction:float
    bound top_finding recoverable_us:float warnings report annotated";

/// Each column's name and type.
pub(crate) fn each(columns: &[Columns]) -> Vec<(&'static str, &'static str)> {
    columns
        .iter()
        .flat_map(|list| list.split_whitespace())
        .map(|column| column.split_once(':').unwrap_or((column, "text")))
        .collect()
}

pub(crate) struct CsvTable<W: Write> {
    writer: csv::Writer<W>,
    names: Vec<&'static str>,
}

impl<W: Write> CsvTable<W> {
    pub fn new(out: W, columns: &[Columns]) -> io::Result<Self> {
        let names: Vec<&str> = each(columns).into_iter().map(|(name, _)| name).collect();
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(&names)?;
        Ok(Self { writer, names })
    }

    pub fn push(&mut self, row: &Value) -> io::Result<()> {
        let fields = self.names.iter().map(|name| field(name.split('.').fold(row, |value, key| &value[key])));
        Ok(self.writer.write_record(fields)?)
    }

    pub fn finish(self) -> io::Result<W> {
        self.writer.into_inner().map_err(csv::IntoInnerError::into_error)
    }
}

pub(crate) fn csv<T: Serialize>(columns: &[Columns], rows: impl IntoIterator<Item = T>) -> String {
    let write = || {
        let mut table = CsvTable::new(Vec::new(), columns)?;
        rows.into_iter().try_for_each(|row| table.push(&serde_json::to_value(row)?))?;
        table.finish()
    };
    // Writing records of one length to memory cannot fail.
    String::from_utf8(write().unwrap_or_default()).unwrap_or_default()
}

fn field(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => spreadsheet(text),
        Value::Array(items) => crate::units::joined(items.iter().map(field), "; "),
        other => other.to_string(),
    }
}
