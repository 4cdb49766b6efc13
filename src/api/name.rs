//! What an input is called in titles.

use super::Analysis;
use std::path::Path;

/// A file's name without its folder and endings.
pub(crate) fn short_name(path: &str) -> &str {
    let name = path
        .trim_end_matches('/')
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(path);
    [".gz", ".zst", ".json", ".trace", ".pt"]
        .iter()
        .fold(name, |name, ending| {
            name.strip_suffix(ending).unwrap_or(name)
        })
}

impl Analysis {
    /// Its file's or, for a job, its folder's. One rank of a job has both, since every job has a `rank0`.
    pub(crate) fn name(&self) -> String {
        let own = short_name(self.file.source.name());
        let source = Path::new(self.file.source.name());
        let folder = self
            .file
            .source
            .path()
            .unwrap_or(source)
            .parent()
            .and_then(|folder| folder.file_name()?.to_str());
        match folder.filter(|_| self.file.runs.len() == 1) {
            Some(folder) if self.ranks.is_some() => folder.to_owned(),
            Some(folder) if own.to_lowercase().starts_with("rank") => format!("{folder}/{own}"),
            _ => own.to_owned(),
        }
    }
}
