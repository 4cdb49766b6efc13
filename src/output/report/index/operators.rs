//! The index's table of operators, summed by name over the whole archive.

use crate::output::document::{Cell, Table, TableBuilder};
use crate::units::shortened;
use serde_json::Value;
use std::collections::BTreeMap;

/// The table shows this many operators, those with the most time to recover.
const MAX_OPERATORS: usize = 100;

#[derive(Default)]
struct Sums {
    /// The number of traces that have the operator.
    traces: u64,
    /// The trace that was counted last. A trace has one row for each shape of the operator.
    last_trace_number: usize,
    calls: u64,
    time_us: f64,
    /// The time beyond the operator's time at the roof.
    recoverable_us: f64,
}

#[derive(Default)]
pub(super) struct Operators {
    sums_by_name: BTreeMap<String, Sums>,
}

impl Operators {
    /// Adds a row of the `ops` table, unless it has no roof. `trace_number` counts from 1.
    pub fn add(&mut self, trace_number: usize, row: &Value) {
        if let Some(name) = row["name"].as_str()
            && let Some(time_us) = row["time_us"].as_f64()
            && let Some(floor_us) = row["floor_us"].as_f64()
        {
            let sums = self.sums_by_name.entry(name.to_owned()).or_default();
            if sums.last_trace_number != trace_number {
                sums.last_trace_number = trace_number;
                sums.traces += 1;
            }
            sums.calls += row["calls"].as_u64().unwrap_or(0);
            sums.time_us += time_us;
            sums.recoverable_us += (time_us - floor_us).max(0.0);
        }
    }

    pub fn table(&self) -> Table {
        let mut ranked: Vec<(&String, &Sums)> = self.sums_by_name.iter().collect();
        ranked.sort_by(|(_, a), (_, b)| b.recoverable_us.total_cmp(&a.recoverable_us));
        let mut table = TableBuilder::new(ranked.iter().take(MAX_OPERATORS));
        table.text("operator", |(name, _)| shortened(name, 80));
        table.number("traces", |(_, sums)| Cell::count(sums.traces));
        table.number("calls", |(_, sums)| Cell::count(sums.calls));
        table.number("time", |(_, sums)| Cell::time(sums.time_us));
        table.number("above its floor", |(_, sums)| {
            Cell::time(sums.recoverable_us)
        });
        table.build()
    }
}
