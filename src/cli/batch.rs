//! The `batch` and `merge` commands, which turn an archive of traces into tables.

use super::Status;
use super::args::BatchArgs;
use super::console::Console;
use crate::batch::{self, Advance, Batch, Outcome, Shard};
use crate::error::{Error, Result};
use crate::limits::read_at_most;
use crate::read::Source;
use crate::units::{self, counted, grouped};
use std::path::{Path, PathBuf};

/// Only this many failures are printed. The last line counts them all.
const MAX_SHOWN_FAILURES: usize = 10;

/// Every path of a `--list` stays in memory until the tables are written, so both their number and
/// the size of the list are limited.
const MAX_LISTED_PATHS: usize = 1_000_000;
const MAX_LIST_BYTES: u64 = 256_000_000;

pub(super) fn batch(console: &Console, args: BatchArgs) -> Result<Status> {
    let mut inputs = args.inputs;
    if let Some(list) = &args.list {
        inputs.extend(listed_paths(list)?);
    }
    let shard = match args.shard {
        Some(shard) => shard,
        None => shard_of_slurm_task()?.unwrap_or(Shard::WHOLE),
    };
    let batch = Batch {
        inputs,
        output: args.output,
        shard,
        options: console.options_without_progress()?,
        list: args.list,
        with_reports: args.report,
        with_annotated: args.annotate,
        memory_budget: args.memory,
    };
    if console.common.selection.rank.is_some() {
        let warning =
            "--rank chooses only within merged traces; each rank's own file still gets a row";
        console.warn(&[warning.to_owned()]);
    }

    console.progress.count_files();
    let outcome = batch.run(&|advance| match advance {
        Advance::Found(count) => console.progress.expect(count),
        Advance::Finished => console.progress.advance(1),
    })?;
    let closing = match batch.shard {
        Shard { count: 1, .. } => wrote_index(&batch.output),
        Shard { index, count } => format!(
            "Shard {index}/{count} is done; when all are, run `rooftrace merge {}`",
            batch.output.display()
        ),
    };
    Ok(report_outcome(console, &outcome, &closing))
}

pub(super) fn merge(console: &Console, folder: &Path, allow_missing: bool) -> Result<Status> {
    let outcome = batch::merge(folder, allow_missing, &console.options_without_progress()?)?;
    Ok(report_outcome(console, &outcome, &wrote_index(folder)))
}

/// The shard of this process, if it is a task of a Slurm job array.
fn shard_of_slurm_task() -> Result<Option<Shard>> {
    Shard::from_slurm(|name| std::env::var(name).ok()).map_err(Error::usage)
}

fn wrote_index(folder: &Path) -> String {
    format!("Wrote {}", folder.join("index.html").display())
}

/// Prints the warnings, the first failures, and a line of counts that ends with `closing`.
fn report_outcome(console: &Console, outcome: &Outcome, closing: &str) -> Status {
    console.warn(&outcome.warnings);
    for failure in outcome.failures.iter().take(MAX_SHOWN_FAILURES) {
        console.tell(&format!("failed: {failure}"));
    }

    let mut counts = counted(outcome.files, "file");
    if outcome.reused > 0 {
        counts += &format!(", {} done before", outcome.reused);
    }
    let failed = outcome.failures.len();
    console.tell(&format!("{counts}, {failed} failed. {closing}"));

    if failed == 0 {
        Status::Done
    } else {
        Status::BadInput
    }
}

/// Reads the file of `--list`. Paths may be quoted, and may end in a NUL as `find -print0` writes.
fn listed_paths(list: &Path) -> Result<Vec<PathBuf>> {
    let bytes = Source::from_path(list)
        .open(None)
        .and_then(|stream| read_at_most(stream, MAX_LIST_BYTES))
        .map_err(|error| Error::unreadable(list.display(), &error))?;
    let Some(bytes) = bytes else {
        return Err(list_too_long(list));
    };
    let Ok(text) = String::from_utf8(bytes) else {
        let problem = "it is not valid UTF-8 text; save it as UTF-8";
        return Err(Error::input(list.display(), problem));
    };

    let mut paths = Vec::new();
    for line in text.split(['\n', '\r', '\0']) {
        let line = line.trim().trim_matches('"');
        // A file's name may start with `#` too.
        let is_comment = line.starts_with('#') && !Path::new(line).exists();
        if line.is_empty() || is_comment {
            continue;
        }
        if paths.len() == MAX_LISTED_PATHS {
            return Err(list_too_long(list));
        }
        paths.push(PathBuf::from(line));
    }
    Ok(paths)
}

fn list_too_long(list: &Path) -> Error {
    let problem = format!(
        "a list may have at most {} paths in {}; name their folders instead",
        grouped(MAX_LISTED_PATHS as f64),
        units::bytes(MAX_LIST_BYTES)
    );
    Error::input(list.display(), problem)
}
