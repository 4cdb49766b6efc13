//! One thread lists the work and streams archives; the others analyse, within a memory budget.

use super::archive::{is_archive_name, visit_members};
use super::folder::{Folder, PartName, digest, extras_of};
use super::part::{Part, PartHead};
use super::{Advance, Batch};
use crate::analysis::summary::archive::Status;
use crate::disk::{OwnFiles, Product, checksum};
use crate::error::{Error, ErrorKind, Result};
use crate::parallel::lock;
use crate::read::Source;
use rustc_hash::FxHashMap;
use std::io::{
    Read, {self},
};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Condvar, Mutex, PoisonError};

/// A larger member waits for its turn in a temporary file.
const MEMBER_IN_MEMORY: u64 = 16 << 20;
const NO_MEMBER: &str = "the archive holds no .json, .gz, .zst or .trace file";

struct Task {
    name: PartName,
    source: Result<Source>,
    memory: u64,
}

#[derive(Default)]
pub(super) struct Done {
    /// By path.
    pub parts: Vec<PartName>,
    /// How many of them an earlier run had made.
    pub reused: usize,
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct State {
    done: Done,
    memory_in_use: u64,
    error: Option<Error>,
}

struct Scheduler<'a> {
    batch: &'a Batch,
    folder: &'a Folder,
    settings: String,
    progress: &'a (dyn Fn(Advance) + Sync),
    state: Mutex<State>,
    memory_freed: Condvar,
}

pub(super) fn run(
    batch: &Batch,
    folder: &Folder,
    files: &[PathBuf],
    progress: &(dyn Fn(Advance) + Sync),
) -> Result<Done> {
    let run = Scheduler {
        batch,
        folder,
        settings: batch.settings(),
        progress,
        state: Mutex::default(),
        memory_freed: Condvar::new(),
    };
    let (archives, plain): (Vec<&PathBuf>, Vec<&PathBuf>) = files
        .iter()
        .partition(|file| is_archive_name(&file.to_string_lossy()));
    let plain: Vec<&PathBuf> = plain
        .into_iter()
        .filter(|file| batch.shard.owns(&file.display().to_string()))
        .collect();
    progress(Advance::Found(plain.len() as u64));
    let threads = batch.options.pool.size();
    let workers = if archives.is_empty() {
        threads.min(plain.len()).max(1)
    } else {
        threads
    };
    let (sender, receiver) = sync_channel::<Task>(0);
    let receiver = Mutex::new(receiver);
    let next_task = || lock(&receiver).recv().ok();
    std::thread::scope(|scope| {
        // These only hand traces to the pool and wait, so that no thread of the pool waits for input.
        for _ in 0..workers {
            scope.spawn(|| std::iter::from_fn(next_task).for_each(|task| run.work(task)));
        }
        // It breaks off only after a failure to write, which the state holds.
        let _ = plain.iter().chain(&archives).try_for_each(|file| {
            match is_archive_name(&file.to_string_lossy()) {
                true => run.offer_archive(&sender, file),
                false => run.offer_file(&sender, file),
            }
        });
        drop(sender);
    });
    let State {
        mut done, error, ..
    } = std::mem::take(&mut *lock(&run.state));
    done.parts.sort_by(|a, b| a.path.cmp(&b.path));
    error.map_or(Ok(done), Err)
}

/// Changes when the file does, even if a tool such as `cp -p` puts its modification time back.
fn stamp(file: &Path) -> String {
    let Ok(file) = file.metadata() else {
        return String::new();
    };
    #[cfg(unix)]
    let changed = (
        std::os::unix::fs::MetadataExt::ctime(&file),
        std::os::unix::fs::MetadataExt::ctime_nsec(&file),
    );
    #[cfg(not(unix))]
    let changed = ();
    format!("{:?}", (file.len(), file.modified().ok(), changed))
}

/// A pipe has no size or time to go by, so it is kept, and known by what came through it.
fn stamped(file: &Path) -> Result<(Source, String)> {
    let source = Source::from_path(file);
    if !source.is_once_only() {
        return Ok((source, stamp(file)));
    }
    let source = source.rereadable()?.named(&file.display().to_string());
    let sum = source
        .stored()
        .and_then(checksum)
        .map_err(|error| Error::unreadable(file.display(), &error))?;
    Ok((source, sum))
}

/// A fifth of the JSON's size, which no measured trace reaches, and the buffers.
fn memory_needed(path: &str, stored_bytes: u64) -> u64 {
    const USUAL_COMPRESSION: u64 = 20;
    let is_plain = path.to_ascii_lowercase().ends_with(".json");
    (8 << 20) + stored_bytes.min(1 << 50) * if is_plain { 1 } else { USUAL_COMPRESSION } / 5
}

impl Scheduler<'_> {
    fn offer_file(&self, sender: &SyncSender<Task>, file: &Path) -> ControlFlow<()> {
        let path = file.display().to_string();
        match stamped(file) {
            Ok((source, stamp)) => self.offer(
                sender,
                path,
                &stamp,
                source.stored_size().unwrap_or(0),
                |_| Ok(source),
            ),
            Err(error) => self.offer(sender, path, "", 0, |_| Err(error)),
        }
    }

    fn offer_archive(&self, sender: &SyncSender<Task>, archive: &Path) -> ControlFlow<()> {
        let name = archive.display().to_string();
        let stamp = stamp(archive);
        let mut counts: FxHashMap<String, usize> = FxHashMap::default();
        let offer_if_owned =
            |path: String, size: u64, load: &mut dyn FnMut(&str) -> Result<Source>| match self
                .batch
                .shard
                .owns(&path)
            {
                true => {
                    (self.progress)(Advance::Found(1));
                    self.offer(sender, path, &stamp, size, load)
                }
                false => ControlFlow::Continue(()),
            };
        let visited = visit_members(archive, &mut |member, size, mut bytes| {
            // An archive may hold one name twice.
            let count = *counts
                .entry(member.to_owned())
                .and_modify(|count| *count += 1)
                .or_insert(1);
            let path = format!(
                "{name}!/{member}{}",
                if count > 1 {
                    format!("#{count}")
                } else {
                    String::new()
                }
            );
            offer_if_owned(path, size, &mut |path| match &mut bytes {
                _ if is_archive_name(member) => Err(Error::input(
                    path,
                    "it is an archive inside an archive; unpack the outer one",
                )),
                Ok(stream) => load_member(path, size, stream),
                Err(error) => Err(Error::unreadable(path, error)),
            })
        });
        if visited.is_ok() && counts.is_empty() {
            lock(&self.state)
                .done
                .warnings
                .push(format!("{name}: {NO_MEMBER}"));
        }
        match visited {
            Ok(()) if counts.is_empty() => offer_if_owned(name.clone(), 0, &mut |path| {
                Err(Error::new(ErrorKind::NotATrace, path, NO_MEMBER))
            }),
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => offer_if_owned(name.clone(), 0, &mut |path| {
                Err(Error::input(
                    path,
                    format!(
                        "not all of the archive can be read ({error}); copy it again, or unpack it"
                    ),
                ))
            }),
        }
    }

    fn offer(
        &self,
        sender: &SyncSender<Task>,
        path: String,
        stamp: &str,
        size: u64,
        load: impl FnOnce(&str) -> Result<Source>,
    ) -> ControlFlow<()> {
        let name = PartName {
            file: format!("{}.json", digest(&[&path, stamp, &self.settings])),
            path,
            failure: None,
        };
        if self.is_done(&name) {
            lock(&self.state).done.reused += 1;
            self.record(name);
            return ControlFlow::Continue(());
        }
        // A trace larger than the whole budget runs alone.
        let memory = memory_needed(&name.path, size);
        let is_full = |state: &mut State| {
            state.memory_in_use > 0 && state.memory_in_use + memory > self.batch.memory_budget
        };
        let mut state = self
            .memory_freed
            .wait_while(lock(&self.state), is_full)
            .unwrap_or_else(PoisonError::into_inner);
        if state.error.is_some() {
            return ControlFlow::Break(());
        }
        state.memory_in_use += memory;
        drop(state);
        sender
            .send(Task {
                source: load(&name.path),
                name,
                memory,
            })
            .map_or(ControlFlow::Break(()), ControlFlow::Continue)
    }

    /// A failure may have been passing, so it is tried again.
    fn is_done(&self, name: &PartName) -> bool {
        self.folder
            .read_part::<PartHead>(&name.file)
            .is_ok_and(|PartHead { trace }| {
                let has_extras = trace.report.is_some() || trace.annotated.is_some();
                let extras = self.folder.path.join(extras_of(&name.path));
                let are_extras_current =
                    || OwnFiles::new(&extras, Product::Report, &[]).are_made_from(&name.file);
                trace.status != Status::Failed && (!has_extras || are_extras_current())
            })
    }

    fn work(
        &self,
        Task {
            name,
            source,
            memory,
        }: Task,
    ) {
        match Part::write(self.batch, self.folder, &name, source) {
            Ok(row) => {
                let reason = row.reason.unwrap_or_default();
                let failure =
                    (row.status == Status::Failed).then(|| format!("{}: {reason}", name.path));
                self.record(PartName { failure, ..name });
            }
            Err(error) => lock(&self.state).error = Some(error),
        }
        lock(&self.state).memory_in_use -= memory;
        self.memory_freed.notify_all();
    }

    fn record(&self, part: PartName) {
        lock(&self.state).done.parts.push(part);
        (self.progress)(Advance::Finished);
    }
}

fn load_member(path: &str, size: u64, stream: &mut dyn Read) -> Result<Source> {
    if size > MEMBER_IN_MEMORY {
        return Source::spooled(path, stream);
    }
    let mut bytes = Vec::new();
    match stream.take(size + 1).read_to_end(&mut bytes) {
        // What there is of a cut-off member is read like any cut-off file.
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
            Err(Error::unreadable(path, &error))
        }
        _ => Ok(Source::from_bytes(path, bytes)),
    }
}
