//! What a shard was given. Shards split the files by their paths, so all must have seen the same ones.

use super::folder::digest;
use crate::units::joined;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

const INPUTS_SHOWN: usize = 3;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Given {
    /// The first inputs and the working folder, for messages.
    pub shown: String,
    /// A digest of the inputs, as typed and as resolved.
    pub inputs: String,
    /// A digest of the paths and sizes of the files found under them.
    pub files: String,
}

#[derive(PartialEq)]
pub(super) enum Likeness {
    Same,
    /// The same inputs, but files came, went or changed in between.
    Changed,
    /// Files of the same paths and sizes, but elsewhere, as with a copy on each node.
    Copied,
    Different,
}

impl Given {
    pub fn new(inputs: &[PathBuf], files: &[PathBuf]) -> Self {
        let place = |input: &PathBuf| {
            let typed: PathBuf = input.components().collect();
            // A pattern resolves to nothing.
            let resolved = input
                .canonicalize()
                .or_else(|_| std::path::absolute(input))
                .unwrap_or_default();
            format!("{}\0{}", typed.display(), resolved.display())
        };
        let sized = |file: &PathBuf| {
            format!(
                "{}\0{:?}",
                file.display(),
                file.metadata().ok().map(|file| file.len())
            )
        };
        let digest_of =
            |items: BTreeSet<String>| digest(&items.iter().map(String::as_str).collect::<Vec<_>>());
        let first = joined(
            inputs
                .iter()
                .take(INPUTS_SHOWN)
                .map(|input| input.display()),
            " ",
        );
        let more = if inputs.len() > INPUTS_SHOWN {
            format!(" and {} more", inputs.len() - INPUTS_SHOWN)
        } else {
            String::new()
        };
        Self {
            shown: format!(
                "{first}{more} (in {})",
                std::env::current_dir().unwrap_or_default().display()
            ),
            inputs: digest_of(inputs.iter().map(place).collect()),
            files: digest_of(files.iter().map(sized).collect()),
        }
    }

    pub fn likeness(&self, other: &Self) -> Likeness {
        match (self.inputs == other.inputs, self.files == other.files) {
            (true, true) => Likeness::Same,
            (true, false) => Likeness::Changed,
            (false, true) => Likeness::Copied,
            (false, false) => Likeness::Different,
        }
    }
}
