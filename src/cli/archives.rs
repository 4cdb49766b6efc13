//! `batch` and `merge`.

use super::Status;
use super::args::BatchArgs;
use super::console::Console;
use crate::batch::{
    Advance, Batch, Outcome, Shard, {self},
};
use crate::error::{Error, Result};
use crate::limits::read_at_most;
use crate::read::Source;
use crate::units::{
    counted, grouped, {self},
};
use std::path::{Path, PathBuf};

const FAILURES_SHOWN: usize = 10;
/// Every path stays in memory until the tables are written.
const MAX_LISTED_PATHS: usize = 1_000_000;
const MAX_LIST_BYTES: u64 = 256_000_000;

pub(super) fn batch(console: &Console, mut args: BatchArgs) -> Result<Status> {
    args.inputs.extend(
        args.list
            .as_deref()
            .map(listed_paths)
            .transpose()?
            .unwrap_or_default(),
    );
    let from_slurm = || Shard::from_slurm(|name| std::env::var(name).ok()).map_err(Error::usage);
    let batch = Batch {
        inputs: args.inputs,
        output: args.output,
        shard: args
            .shard
            .map_or_else(from_slurm, |shard| Ok(Some(shard)))?
            .unwrap_or(Shard::WHOLE),
        options: console.quiet_options()?,
        list: args.list,
        with_reports: args.report,
        with_annotated: args.annotate,
        memory_budget: args.memory,
    };
    if console.common.rank.is_some() {
        console.warn_of(&[
            "--rank chooses only within merged traces; each rank's own file still gets a row"
                .to_owned(),
        ]);
    }
    console.bar.count_files();
    let outcome = batch.run(&|advance| match advance {
        Advance::Found(count) => console.bar.expect(count),
        Advance::Finished => console.bar.advance(1),
    })?;
    let next = match batch.shard {
        Shard { count: 1, .. } => format!("Wrote {}", batch.output.join("index.html").display()),
        Shard { index, count } => {
            format!(
                "Shard {index}/{count} is done; when all are, run `rooftrace merge {}`",
                batch.output.display()
            )
        }
    };
    Ok(conclude(console, &outcome, &next))
}

pub(super) fn merge(console: &Console, folder: &Path, allow_missing: bool) -> Result<Status> {
    let outcome = batch::merge(folder, allow_missing)?;
    Ok(conclude(
        console,
        &outcome,
        &format!("Wrote {}", folder.join("index.html").display()),
    ))
}

fn conclude(console: &Console, outcome: &Outcome, next: &str) -> Status {
    console.warn_of(&outcome.warnings);
    outcome
        .failures
        .iter()
        .take(FAILURES_SHOWN)
        .for_each(|failure| console.tell(&format!("failed: {failure}")));
    let reused = if outcome.reused > 0 {
        format!(", {} done before", outcome.reused)
    } else {
        String::new()
    };
    console.tell(&format!(
        "{}{reused}, {} failed. {next}",
        counted(outcome.files, "file"),
        outcome.failures.len()
    ));
    if outcome.failures.is_empty() {
        Status::Done
    } else {
        Status::BadInput
    }
}

fn listed_paths(list: &Path) -> Result<Vec<PathBuf>> {
    let too_long = || {
        let problem = format!(
            "a list may have at most {} paths in {}; name their folders instead",
            grouped(MAX_LISTED_PATHS as f64),
            units::bytes(MAX_LIST_BYTES)
        );
        Error::input(list.display(), problem)
    };
    let bytes = Source::from_path(list)
        .open(None)
        .and_then(|stream| read_at_most(stream, MAX_LIST_BYTES));
    let bytes = bytes
        .map_err(|error| Error::unreadable(list.display(), &error))?
        .ok_or_else(too_long)?;
    let text = String::from_utf8(bytes).map_err(|_| {
        Error::input(
            list.display(),
            "it is not valid UTF-8 text; save it as UTF-8",
        )
    })?;
    let mut paths = Vec::new();
    for line in text.split(['\n', '\r', '\0']) {
        let line = line.trim().trim_matches('"');
        let is_comment = line.starts_with('#') && !Path::new(line).exists();
        if line.is_empty() || is_comment {
            continue;
        }
        if paths.len() == MAX_LISTED_PATHS {
            return Err(too_long());
        }
        paths.push(PathBuf::from(line));
    }
    Ok(paths)
}
