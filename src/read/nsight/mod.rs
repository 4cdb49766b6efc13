//! The SQLite database that `nsys export` makes of an Nsight Systems recording.
//!
//! An export has a table for each kind of event, and holds all processes of one machine. Each process
//! that used a GPU becomes a [`Trace`] of its own, because correlation ids repeat between processes.
//! The tables are read in this order, since each step needs something of those before it:
//!
//! 1. [`nccl`] reads what NCCL's ranges say of each collective, once [`ranges`] has found their domain.
//! 2. [`calls`] reads the API calls, and notes which of them launch a collective.
//! 3. [`gpu`] reads the kernels, copies, memsets and graph replays.
//! 4. [`waits`] reads what each synchronising call waited for, and [`calls`] the profiler's overhead.
//! 5. [`ranges`] reads the other NVTX ranges, and gives operators the dtypes of their kernels.
//! 6. [`process`] makes the traces, with their [`devices`] and ranks.
//!
//! **An export also holds the recorded program's environment and output.** Those tables are never
//! read, and a string is fetched only if an event names it. [`database`] is the only way in.

mod calls;
mod database;
mod devices;
mod gpu;
mod nccl;
mod process;
mod ranges;
mod report_file;
mod waits;

use super::problem::Problem;
use super::symbols::SymbolCache;
use super::unpack::Stream;
use super::{ReadOptions, Source};
use crate::diagnostic::{Code, Diagnostic};
use crate::parallel::unlocked;
use crate::trace::{Symbols, Trace};
use database::Database;
use process::Processes;
use report_file::{LocalFile, export_with_nsys};
use std::sync::Mutex;

/// The traces of an export, and a checksum of their events.
pub(super) type Export = (Vec<Trace>, u64);

/// Reads an export. `bytes` are those of `source`, from their start and decompressed.
pub(super) fn read(
    source: &Source,
    bytes: Stream,
    options: &ReadOptions,
) -> Result<Export, Problem> {
    let file = LocalFile::of(source, bytes, "export.sqlite")?;
    read_database(&Database::open(file.path())?, options)
}

/// Reads a `.nsys-rep`, which only `nsys` can turn into an export.
pub(super) fn read_report(
    source: &Source,
    bytes: Stream,
    options: &ReadOptions,
) -> Result<Export, Problem> {
    let report = LocalFile::of(source, bytes, "report.nsys-rep")?;
    let export = export_with_nsys(report.path(), source.name())?;
    let (mut traces, checksum) = read_database(&Database::open(export.path())?, options)?;
    for trace in &mut traces {
        let message = "`nsys export` has converted the report in a temporary file; export it yourself to save that time";
        trace
            .diagnostics
            .push(Diagnostic::note(Code::Exported, 1, message));
    }
    Ok((traces, checksum))
}

/// What the steps of reading share.
struct Reader<'a> {
    database: &'a Database,
    options: &'a ReadOptions,
    symbols: SymbolCache<'a>,
    names: database::Names<'a>,
    processes: Processes,
}

fn read_database(database: &Database, options: &ReadOptions) -> Result<Export, Problem> {
    let symbols = Mutex::new(Symbols::default());
    let mut reader = Reader {
        database,
        options,
        symbols: SymbolCache::new(&symbols),
        names: database.names()?,
        processes: Processes::default(),
    };
    let domains = ranges::Domains::read(&mut reader)?;
    reader.read_nccl_ranges(&domains)?;
    reader.read_calls()?;
    reader.read_gpu_events()?;
    reader.read_waits()?;
    reader.read_overheads()?;
    reader.read_ranges(&domains)?;

    let processes = std::mem::take(&mut reader.processes);
    drop(reader);
    processes.into_traces(unlocked(symbols), database, options)
}
