//! The state that a batch's threads share: the memory budget, the finished parts and any error.
//!
//! Memory for a trace is reserved before the trace is handed to a worker, and released when its
//! part is written. With a budget of 4 GB, and traces estimated at 3, 2 and 6 GB, the second waits
//! for the first to end. The third exceeds the budget, so it waits until it can run alone.

use super::analyse::{PartWriter, Settings};
use super::folder::Folder;
use super::manifest::PartEntry;
use super::{Advance, Batch};
use crate::analysis::summary::archive::Status;
use crate::error::{Error, Result};
use crate::parallel::{lock, unlocked};
use crate::read::Source;
use std::ops::ControlFlow;
use std::sync::{Condvar, Mutex, PoisonError};

/// One trace for a worker to analyse.
pub(super) struct Task {
    pub entry: PartEntry,
    /// The trace, or the reason why it cannot be read. That reason becomes the trace's row.
    pub source: Result<Source>,
    /// The bytes of the memory budget that are reserved for this trace.
    pub reserved_bytes: u64,
}

/// The result of going through all traces of a shard.
#[derive(Default)]
pub(super) struct Done {
    /// One entry for each trace, sorted by path.
    pub parts: Vec<PartEntry>,
    /// The number of parts that an earlier run had made.
    pub reused: usize,
    pub warnings: Vec<String>,
}

#[derive(Default)]
struct State {
    done: Done,
    reserved_bytes: u64,
    /// A failure to write. Once it is set, no more traces are begun.
    error: Option<Error>,
}

/// What the worker threads, and the thread that feeds them, have in common.
pub(super) struct Workers<'a> {
    pub batch: &'a Batch,
    settings: Settings<'a>,
    pub folder: &'a Folder,
    pub progress: &'a (dyn Fn(Advance) + Sync),
    state: Mutex<State>,
    memory_released: Condvar,
}

impl<'a> Workers<'a> {
    pub fn new(
        batch: &'a Batch,
        folder: &'a Folder,
        progress: &'a (dyn Fn(Advance) + Sync),
    ) -> Self {
        Self {
            batch,
            settings: batch.settings(),
            folder,
            progress,
            state: Mutex::default(),
            memory_released: Condvar::new(),
        }
    }

    /// Waits until the budget has room for `bytes`, and reserves them. Returns `Break`, and
    /// reserves nothing, if a worker has failed and the run must stop.
    pub fn reserve_memory(&self, bytes: u64) -> ControlFlow<()> {
        let mut state = lock(&self.state);
        // A trace that is larger than the whole budget gets its turn when nothing else is running.
        while state.reserved_bytes > 0 && state.reserved_bytes + bytes > self.batch.memory_budget {
            let woken = self.memory_released.wait(state);
            state = woken.unwrap_or_else(PoisonError::into_inner);
        }
        if state.error.is_some() {
            return ControlFlow::Break(());
        }
        state.reserved_bytes += bytes;
        ControlFlow::Continue(())
    }

    /// Analyses one trace and writes its part. Whatever happens, the trace's memory is released.
    pub fn work_on(&self, task: Task) {
        let mut entry = task.entry;
        let writer = PartWriter {
            settings: &self.settings,
            folder: self.folder,
            entry: &entry,
        };
        match writer.write(task.source.map(|source| vec![source])) {
            Ok(row) => {
                if row.status == Status::Failed {
                    let reason = row.reason.unwrap_or_default();
                    entry.failure = Some(format!("{}: {reason}", entry.path));
                }
                self.add_part(entry);
            }
            Err(error) => lock(&self.state).error = Some(error),
        }
        lock(&self.state).reserved_bytes -= task.reserved_bytes;
        self.memory_released.notify_all();
    }

    /// Counts a trace as finished whose part an earlier run wrote.
    pub fn reuse_part(&self, entry: PartEntry) {
        lock(&self.state).done.reused += 1;
        self.add_part(entry);
    }

    fn add_part(&self, entry: PartEntry) {
        lock(&self.state).done.parts.push(entry);
        (self.progress)(Advance::Finished);
    }

    pub fn warn(&self, warning: String) {
        lock(&self.state).done.warnings.push(warning);
    }

    /// The result of the run, once all threads have ended.
    pub fn finish(self) -> Result<Done> {
        let state = unlocked(self.state);
        if let Some(error) = state.error {
            return Err(error);
        }
        // The parts were finished in an order that depends on the threads.
        let mut done = state.done;
        done.parts.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(done)
    }
}
