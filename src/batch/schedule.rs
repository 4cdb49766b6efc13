//! Hands the traces of a shard to worker threads, one at a time and within a memory budget.
//!
//! ```text
//! feeder (the calling thread)                        workers
//! for each file, then each member of each archive:
//!     skip it if its part is already there
//!     wait for room in the memory budget
//!     load it, if it is in an archive
//!     hand it over  -------------------------------> analyse it, and write its part
//! ```
//!
//! There is one feeder because an archive can only be read from front to back. The workers are not
//! threads of the pool. They only pass their trace on to the pool and wait, so that no thread of
//! the pool ever waits for input.

use super::archive::{is_archive_name, visit_members};
use super::folder::Folder;
use super::layout::{extras_folder, part_name};
use super::manifest::PartEntry;
use super::part::PartHead;
use super::stamp::{StampedSource, file_stamp};
use super::workers::{Done, Task, Workers};
use super::{Advance, Batch};
use crate::analysis::summary::archive::Status;
use crate::disk::{OutputKind, OwnFiles};
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::lock;
use crate::read::Source;
use rustc_hash::FxHashMap;
use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

/// A larger member of an archive waits for its turn in a temporary file, and not in memory.
const MAX_MEMBER_BYTES_IN_MEMORY: u64 = 16 << 20;

const NO_MEMBER: &str = "the archive holds no .json, .gz, .zst, .trace, .sqlite or .nsys-rep file";

/// Makes sure that each trace in `files` that belongs to the batch's shard has a current part.
pub(super) fn run(
    batch: &Batch,
    folder: &Folder,
    files: &[PathBuf],
    progress: &(dyn Fn(Advance) + Sync),
) -> Result<Done> {
    let workers = Workers::new(batch, folder, progress);
    let settings = batch.settings().digest;

    // Every shard reads through every archive, and picks its own members.
    let mut archives: Vec<&Path> = Vec::new();
    let mut traces: Vec<&Path> = Vec::new();
    for file in files {
        let name = file.to_string_lossy();
        if is_archive_name(&name) {
            archives.push(file);
        } else if batch.shard.owns(&name) {
            traces.push(file);
        }
    }
    progress(Advance::Found(traces.len() as u64));

    let thread_count = batch.options.pool.size();
    let worker_count = if archives.is_empty() {
        thread_count.min(traces.len()).max(1)
    } else {
        // The number of traces in an archive is not known in advance.
        thread_count
    };

    // The channel has no buffer, so the feeder is never more than one trace ahead.
    let (sender, receiver) = sync_channel::<Task>(0);
    let receiver = Mutex::new(receiver);
    std::thread::scope(|scope| {
        for _ in 0..worker_count {
            scope.spawn(|| {
                while let Some(task) = next_task(&receiver) {
                    workers.work_on(task);
                }
            });
        }
        let feeder = Feeder {
            workers: &workers,
            sender,
            settings,
        };
        // Feeding breaks off only after a failure to write, which `finish` then returns.
        let _ = feeder.offer_all(&traces, &archives);
        // This closes the channel, which tells the workers to stop.
        drop(feeder);
    });
    workers.finish()
}

/// Waits for the next task. Receiving fails only once the feeder has closed the channel.
fn next_task(receiver: &Mutex<Receiver<Task>>) -> Option<Task> {
    lock(receiver).recv().ok()
}

/// A trace that has been found, but not read yet.
struct FoundTrace<'a> {
    path: String,
    stamp: &'a str,
    /// The trace's size as it is stored, or 0 if that is unknown.
    stored_bytes: u64,
}

/// Offers traces to the workers. Its methods return `Break` when the run must stop.
struct Feeder<'a> {
    workers: &'a Workers<'a>,
    sender: SyncSender<Task>,
    /// The digest of [`Batch::settings`].
    settings: String,
}

impl Feeder<'_> {
    fn offer_all(&self, traces: &[&Path], archives: &[&Path]) -> ControlFlow<()> {
        for trace in traces {
            self.offer_file(trace)?;
        }
        for archive in archives {
            self.offer_archive(archive)?;
        }
        ControlFlow::Continue(())
    }

    fn offer_file(&self, file: &Path) -> ControlFlow<()> {
        let path = file.display().to_string();
        match StampedSource::open(file) {
            Ok(StampedSource { source, stamp }) => {
                let trace = FoundTrace {
                    path,
                    stamp: &stamp,
                    stored_bytes: source.stored_size().unwrap_or(0),
                };
                self.offer(trace, |_| Ok(source))
            }
            Err(error) => {
                let trace = FoundTrace {
                    path,
                    stamp: "",
                    stored_bytes: 0,
                };
                self.offer(trace, |_| Err(error))
            }
        }
    }

    /// Offers each member of an archive. An archive that is damaged, or that holds no trace, also
    /// gets a row of its own.
    fn offer_archive(&self, archive: &Path) -> ControlFlow<()> {
        let archive_path = archive.display().to_string();
        // All members share the archive's stamp.
        let stamp = file_stamp(archive);
        let mut occurrences: FxHashMap<String, usize> = FxHashMap::default();
        let visited = visit_members(archive, &mut |name, stored_bytes, bytes| {
            let occurrence = occurrences.entry(name.to_owned()).or_default();
            *occurrence += 1;
            let member = FoundTrace {
                path: member_path(&archive_path, name, *occurrence),
                stamp: &stamp,
                stored_bytes,
            };
            self.offer_if_owned(member, |path| load_member(path, name, stored_bytes, bytes))
        });

        let error = match visited {
            Ok(()) if !occurrences.is_empty() => return ControlFlow::Continue(()),
            Ok(()) => {
                self.workers.warn(format!("{archive_path}: {NO_MEMBER}"));
                Error::new(ErrorKind::NotATrace, &archive_path, NO_MEMBER)
            }
            Err(error) => {
                let problem = format!(
                    "not all of the archive can be read ({error}); copy it again, or unpack it"
                );
                Error::input(&archive_path, problem)
            }
        };
        let whole_archive = FoundTrace {
            path: archive_path,
            stamp: &stamp,
            stored_bytes: 0,
        };
        self.offer_if_owned(whole_archive, |_| Err(error))
    }

    /// Offers something that was found in an archive, if it belongs to this shard.
    fn offer_if_owned(
        &self,
        trace: FoundTrace,
        load: impl FnOnce(&str) -> Result<Source>,
    ) -> ControlFlow<()> {
        if !self.workers.batch.shard.owns(&trace.path) {
            return ControlFlow::Continue(());
        }
        (self.workers.progress)(Advance::Found(1));
        self.offer(trace, load)
    }

    /// Hands a trace to a worker, unless its part is already there. `load` is given the trace's
    /// path, and is called only once the memory budget has room.
    fn offer(
        &self,
        trace: FoundTrace,
        load: impl FnOnce(&str) -> Result<Source>,
    ) -> ControlFlow<()> {
        let entry = PartEntry {
            file: part_name(&trace.path, trace.stamp, &self.settings),
            path: trace.path,
            failure: None,
        };
        if is_already_done(self.workers.folder, &entry) {
            self.workers.reuse_part(entry);
            return ControlFlow::Continue(());
        }

        let reserved_bytes = estimated_memory(&entry.path, trace.stored_bytes);
        self.workers.reserve_memory(reserved_bytes)?;
        let task = Task {
            source: load(&entry.path),
            entry,
            reserved_bytes,
        };
        match self.sender.send(task) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_closed) => ControlFlow::Break(()),
        }
    }
}

/// Whether an earlier run left a usable part for this trace, with the extras that belong to it.
pub(super) fn is_already_done(folder: &Folder, entry: &PartEntry) -> bool {
    // A part that is missing or damaged is simply made again.
    let Ok(PartHead { trace }) = folder.read_part(&entry.file) else {
        return false;
    };
    // The cause of a failure may have passed, so the trace is tried again.
    if trace.status == Status::Failed {
        return false;
    }
    let has_extras = trace.report.is_some() || trace.annotated.is_some();
    if !has_extras {
        return true;
    }
    let extras = folder.path.join(extras_folder(&entry.path));
    OwnFiles::new(&extras, OutputKind::Report, &[]).are_made_from(&entry.file)
}

/// The bytes of memory that analysing a trace may need.
fn estimated_memory(path: &str, stored_bytes: u64) -> u64 {
    /// The reader's buffers, which even the smallest trace needs.
    const BUFFER_BYTES: u64 = 8 << 20;
    /// A trace is allowed a fifth of the size of its JSON. No measured trace needs as much.
    const JSON_BYTES_PER_BYTE_OF_MEMORY: u64 = 5;
    /// A file that is not named `.json` or `.sqlite` is taken to be compressed by this factor.
    const USUAL_COMPRESSION: u64 = 20;
    /// An archive can claim any size for a member. The cap keeps the arithmetic from overflowing.
    const MAX_STORED_BYTES: u64 = 1 << 50;

    let mut json_bytes = stored_bytes.min(MAX_STORED_BYTES);
    let path = path.to_ascii_lowercase();
    if !path.ends_with(".json") && !path.ends_with(".sqlite") {
        json_bytes *= USUAL_COMPRESSION;
    }
    BUFFER_BYTES + json_bytes / JSON_BYTES_PER_BYTE_OF_MEMORY
}

/// The path that stands for a member in the tables. An archive may hold one name several times, so
/// from the second occurrence on, the path is numbered.
pub(super) fn member_path(archive_path: &str, name: &str, occurrence: usize) -> String {
    if occurrence > 1 {
        format!("{archive_path}!/{name}#{occurrence}")
    } else {
        format!("{archive_path}!/{name}")
    }
}

/// Copies a member out of its archive, so that the feeder can move on to the next one.
pub(super) fn load_member(
    path: &str,
    name: &str,
    size: u64,
    stream: io::Result<&mut dyn Read>,
) -> Result<Source> {
    if is_archive_name(name) {
        let problem = "it is an archive inside an archive; unpack the outer one";
        return Err(Error::input(path, problem));
    }
    let stream = stream.map_err(|error| Error::unreadable(path, &error))?;
    if size > MAX_MEMBER_BYTES_IN_MEMORY {
        return Source::spooled(path, stream);
    }
    let mut bytes = Vec::new();
    // Asking for one byte more than the size reaches the member's end, where a zip checks its CRC.
    let outcome = stream.take(size + 1).read_to_end(&mut bytes);
    // What there is of a cut-off member is read like any cut-off file.
    if let Err(error) = outcome
        && error.kind() != io::ErrorKind::UnexpectedEof
    {
        return Err(Error::unreadable(path, &error));
    }
    Ok(Source::from_bytes(path, bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compressed_trace_is_estimated_by_its_unpacked_size() {
        let buffers = 8 << 20;
        assert_eq!(estimated_memory("a.json", 1000), buffers + 1000 / 5);
        assert_eq!(estimated_memory("a.json.gz", 1000), buffers + 20_000 / 5);
    }
}
