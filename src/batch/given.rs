//! A record of the inputs that a shard was given, so that `merge` can compare the shards.
//!
//! Shards divide the files among themselves by their paths. If two shards saw different files, some
//! traces are in no shard's results, and nothing else would show that.

use super::digest::digest;
use crate::units::joined;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A message names this many inputs, and counts the rest.
const MAX_INPUTS_SHOWN: usize = 3;

/// The inputs of one shard, as its manifest stores them.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Given {
    /// The first inputs and the working folder, for messages.
    pub shown: String,
    /// A digest of the inputs, both as typed and as resolved.
    pub inputs: String,
    /// A digest of the paths and sizes of the files that were found under the inputs.
    pub files: String,
}

/// How the inputs of two shards compare.
#[derive(PartialEq)]
pub(super) enum Likeness {
    Same,
    /// The inputs are the same, but files came, went or changed between the two shards.
    Changed,
    /// The files have the same paths and sizes, but lie elsewhere, as with a copy on each node.
    Copied,
    Different,
}

impl Given {
    /// `inputs` are as the user typed them, and `files` are what was found under them.
    pub fn new(inputs: &[PathBuf], files: &[PathBuf]) -> Self {
        Self {
            shown: show_inputs(inputs),
            inputs: digest_in_any_order(inputs, describe_input),
            files: digest_in_any_order(files, describe_file),
        }
    }

    pub fn likeness(&self, other: &Self) -> Likeness {
        let same_inputs = self.inputs == other.inputs;
        let same_files = self.files == other.files;
        if same_inputs && same_files {
            Likeness::Same
        } else if same_inputs {
            Likeness::Changed
        } else if same_files {
            Likeness::Copied
        } else {
            Likeness::Different
        }
    }
}

/// The inputs in a few words, such as `a b c and 2 more (in /data)`.
fn show_inputs(inputs: &[PathBuf]) -> String {
    let first_inputs = inputs.iter().take(MAX_INPUTS_SHOWN);
    let first = joined(first_inputs.map(|input| input.display()), " ");
    let more = if inputs.len() > MAX_INPUTS_SHOWN {
        format!(" and {} more", inputs.len() - MAX_INPUTS_SHOWN)
    } else {
        String::new()
    };
    // The text is only for messages, so an unknown working folder is no reason to fail.
    let working_folder = std::env::current_dir().unwrap_or_default();
    format!("{first}{more} (in {})", working_folder.display())
}

/// A digest of the descriptions of some paths, which neither their order nor repeats change.
fn digest_in_any_order(paths: &[PathBuf], describe: fn(&Path) -> String) -> String {
    let sorted: BTreeSet<String> = paths.iter().map(|path| describe(path)).collect();
    let texts: Vec<&str> = sorted.iter().map(String::as_str).collect();
    digest(&texts)
}

/// An input as it was typed, and where it leads.
fn describe_input(input: &Path) -> String {
    // Going through the components drops differences such as a slash at the end.
    let typed: PathBuf = input.components().collect();
    // A pattern names no file and cannot be resolved, so it is only made absolute. If even that
    // fails, the typed form alone describes the input.
    let resolved = input
        .canonicalize()
        .or_else(|_| std::path::absolute(input))
        .unwrap_or_default();
    format!("{}\0{}", typed.display(), resolved.display())
}

/// A file's path and size.
fn describe_file(file: &Path) -> String {
    // A file that cannot be examined has no size here. Its error is reported when it is read.
    let size: Option<u64> = file.metadata().ok().map(|metadata| metadata.len());
    format!("{}\0{size:?}", file.display())
}
