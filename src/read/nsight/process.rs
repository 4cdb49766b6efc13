//! Collects the events of each process, and makes a trace of each at the end.

use super::database::{Database, Value};
use super::devices::Devices;
use super::nccl::Collectives;
use super::ranges::KernelDtypes;
use super::{Export, Reader};
use crate::diagnostic::{Code, Diagnostic};
use crate::read::ReadOptions;
use crate::read::limits::MAX_TOTAL_DURATION_NS;
use crate::read::nvtx::assumed_dtypes_warning;
use crate::read::problem::Problem;
use crate::trace::{Builder, Label, Metadata, NewEvents, Profiler, Span, Symbols, ThreadId, Trace};
use crate::units::counted;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Events are packed whenever this many are waiting.
const MAX_UNPACKED_EVENTS: usize = 4096;
/// Each process gets a copy of all names, so memory grows with the square of their number.
const MAX_PROCESSES: usize = 1024;

/// One process, while its events are being read.
#[derive(Default)]
pub(super) struct Process {
    pub events: NewEvents,
    builder: Builder,
    unpacked_events: usize,
    /// When its last event ends.
    pub end: i64,
    pub collectives: Collectives,
    pub kernel_dtypes: KernelDtypes,
    /// The GPU of each stream that ran any work.
    pub devices_of_streams: FxHashMap<i64, i32>,
    /// Whether an operator or a kernel is one of PyTorch's.
    pub uses_pytorch: bool,
    pub untyped_inputs: usize,
    pub assumed_dtypes: usize,
}

#[derive(Default)]
pub(super) struct Processes {
    pub by_id: BTreeMap<i64, Process>,
    /// Rows that were left out, because their times are missing or out of order.
    pub rows_without_time: usize,
    total_duration: i64,
    checksum: u64,
}

impl Processes {
    pub fn get(&mut self, id: i64) -> Result<&mut Process, Problem> {
        if self.by_id.len() >= MAX_PROCESSES && !self.by_id.contains_key(&id) {
            return Err(Problem::TooManyProcesses(MAX_PROCESSES));
        }
        Ok(self.by_id.entry(id).or_default())
    }

    /// The process, to which the caller is about to add an event with this span.
    pub fn for_event(&mut self, id: i64, span: Span) -> Result<&mut Process, Problem> {
        self.total_duration += span.length();
        self.checksum = self.checksum.rotate_left(7) ^ span.start as u64 ^ (span.end as u64) << 1;
        if self.total_duration > MAX_TOTAL_DURATION_NS {
            return Err(Problem::ExportTooLarge);
        }
        let process = self.get(id)?;
        process.end = process.end.max(span.end);
        process.unpacked_events += 1;
        if process.unpacked_events > MAX_UNPACKED_EVENTS {
            process.pack()?;
        }
        Ok(process)
    }

    /// The span of a row. A row without one is counted.
    pub fn span(&mut self, start: Value, end: Value) -> Option<Span> {
        let span = start.until(end);
        self.rows_without_time += usize::from(span.is_none());
        span
    }

    /// A trace for each process that ran work on a GPU, in the order of their ranks.
    pub fn into_traces(
        mut self,
        symbols: Symbols,
        database: &Database,
        options: &ReadOptions,
    ) -> Result<Export, Problem> {
        for process in self.by_id.values_mut() {
            process.pack()?;
        }
        let mut processes = Vec::from_iter(self.by_id);
        // Launchers and data loaders are recorded too, but they are no ranks.
        if processes
            .iter()
            .any(|(_, process)| process.builder.counts().gpu > 0)
        {
            processes.retain(|(_, process)| process.builder.counts().gpu > 0);
        } else {
            let busiest = processes
                .into_iter()
                .max_by_key(|(_, process)| process.host_events());
            processes = Vec::from_iter(busiest.filter(|(_, process)| process.host_events() > 0));
        }
        if processes.is_empty() {
            return Err(Problem::NothingTraced);
        }
        let ranks = number_ranks(&mut processes, options);

        let devices = Devices::read(database)?;
        let base_time_ns = session_start(database)?;
        let copies_of_symbols = std::iter::repeat_n(symbols, processes.len());
        let mut traces = Vec::new();
        for (((id, process), rank), symbols) in
            processes.into_iter().zip(ranks).zip(copies_of_symbols)
        {
            let mut diagnostics = process.diagnostics(self.rows_without_time);
            let stated = process
                .collectives
                .rank_and_world_size()
                .filter(|&(stated, _)| Some(stated) == rank);
            if stated.is_none() && rank.is_some() {
                let message = "the export names no ranks, so its processes are numbered in the order of their files and GPUs";
                diagnostics.push(Diagnostic::note(Code::RankAssumed, 1, message));
            }
            diagnostics.retain(|diagnostic| diagnostic.count > 0);
            let metadata = Metadata {
                devices: devices.of_process(id),
                base_time_ns,
                rank,
                world_size: stated.map(|(_, size)| size),
                is_rank_assumed: stated.is_none(),
                groups: process.collectives.groups(),
                has_untyped_inputs: process.untyped_inputs > 0,
                assumed_dtypes_of_export: process.assumed_dtypes,
                profiler: Profiler::Nsight,
                is_other_program: !process.uses_pytorch,
                ..Metadata::default()
            };
            let (events, _) = process.builder.finish(|_| {});
            traces.push(Trace {
                events,
                symbols,
                metadata,
                diagnostics,
            });
        }
        Ok((traces, self.checksum))
    }
}

impl Process {
    fn pack(&mut self) -> Result<(), Problem> {
        self.builder.add(std::mem::take(&mut self.events));
        self.unpacked_events = 0;
        if self.builder.is_overfull() {
            return Err(Problem::ExportTooLarge);
        }
        Ok(())
    }

    fn host_events(&self) -> usize {
        let counts = self.builder.counts();
        counts.ops + counts.launches
    }

    fn diagnostics(&self, rows_without_time: usize) -> Vec<Diagnostic> {
        let without_time = format!(
            "{}: no usable start or end, so left out of the analysis",
            counted(rows_without_time, "event")
        );
        vec![
            Diagnostic::warning(Code::NoTime, rows_without_time, without_time),
            assumed_dtypes_warning(self.assumed_dtypes),
            self.collectives.missing_payloads_warning(),
        ]
    }
}

/// Sorts the processes by their ranks, and returns those. No table gives a rank, but NCCL's ranges
/// may. Otherwise the processes are numbered in the order of their GPUs, and a lone one has no number.
fn number_ranks(processes: &mut [(i64, Process)], options: &ReadOptions) -> Vec<Option<u64>> {
    let stated_rank = |process: &Process| {
        process
            .collectives
            .rank_and_world_size()
            .map(|(rank, _)| rank)
    };
    processes.sort_by_key(|(_, process)| stated_rank(process));
    let stated: Vec<Option<u64>> = processes
        .iter()
        .map(|(_, process)| stated_rank(process))
        .collect();
    if stated[0].is_some() && stated.is_sorted_by(|a, b| a < b) {
        return stated;
    }
    processes
        .sort_by_key(|(id, process)| (process.devices_of_streams.values().min().copied(), *id));
    match options.first_rank {
        None if processes.len() == 1 => vec![None],
        first_rank => (first_rank.unwrap_or(0)..)
            .take(processes.len())
            .map(Some)
            .collect(),
    }
}

/// The wall time from which all times count.
fn session_start(database: &Database) -> Result<Option<i64>, Problem> {
    let mut start = None;
    database.for_each_row(
        "TARGET_INFO_SESSION_START_TIME",
        ["utcEpochNs"],
        |[time]| {
            start = time.number().filter(|&time| time > 0);
            Ok(())
        },
    )?;
    Ok(start)
}

impl Reader<'_> {
    /// The id of a thread of the host, or of a stream of a GPU.
    pub(super) fn thread(&mut self, process: i64, thread: i64) -> ThreadId {
        let (process, thread) = (Label::number(process), Label::number(thread));
        match self.symbols.known_thread(process, thread) {
            Some(id) => id,
            None => self.symbols.add_thread(process, thread),
        }
    }
}
