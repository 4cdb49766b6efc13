//! Lists the traces in a folder, going by their names.
//!
//! A report is often written beside the trace that it describes, and some of its files look like
//! traces. They are left out, so that the folder means the same before and after:
//!
//! ```text
//! rank0.json.gz, rank1.json.gz       listed
//! annotated.json.gz, summary.json    left out, if rooftrace's record shows that it wrote them
//! notes.txt, .hidden.json            left out
//! ```

use super::folder_of;
use super::own_files::{OutputKind, OwnFiles};
use crate::error::{Error, Result};
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

const TRACE_ENDINGS: [&str; 6] = [".json", ".gz", ".zst", ".trace", ".sqlite", ".nsys-rep"];

/// Whether a file that was found in a folder or an archive is worth opening. Hidden files are not.
pub(crate) fn may_be_trace(path: &str) -> bool {
    let name = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let name = name.to_ascii_lowercase();
    !name.starts_with('.') && TRACE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The traces that a path stands for. A file stands for itself, and a folder for the traces
/// directly in it, sorted by name.
pub(crate) fn trace_files(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = paths_in(path).map_err(|error| Error::unreadable(path.display(), &error))?;
    files.retain(|file| {
        // A link that leads nowhere is listed, so that reading it says which rank is missing.
        let is_file_or_broken_link = file.is_file() || !file.exists();
        is_file_or_broken_link && may_be_trace(&file.to_string_lossy())
    });
    files.sort();
    if files.is_empty() {
        let problem =
            "it holds no .json, .gz, .zst, .sqlite or .nsys-rep file; name the traces themselves";
        return Err(Error::input(path.display(), problem));
    }
    Ok(without_reports(files))
}

fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        paths.push(entry?.path());
    }
    Ok(paths)
}

/// Leaves out the files of any report that was written beside traces, since it repeats one of them.
/// A folder that holds nothing but a report keeps its files, and so stands for its annotated trace.
pub(crate) fn without_reports(files: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut files_by_folder: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for file in files {
        let folder = folder_of(&file).to_owned();
        files_by_folder.entry(folder).or_default().push(file);
    }
    for (folder, files) in &mut files_by_folder {
        // An export is quicker to read than the report of Nsight Systems from which it was made.
        files.retain(|file| {
            super::ending(file) != "nsys-rep" || !file.with_extension("sqlite").is_file()
        });
        let report_files = OwnFiles::new(folder, OutputKind::Report, &[]).paths();
        let has_other_files = files.iter().any(|file| !is_among(file, &report_files));
        if has_other_files {
            files.retain(|file| !is_among(file, &report_files));
        }
    }
    files_by_folder.into_values().flatten().collect()
}

/// Whether a file is one of `neighbours`, which lie in its folder. Only the names are compared,
/// since the folder may be spelt differently.
fn is_among(file: &Path, neighbours: &[PathBuf]) -> bool {
    neighbours
        .iter()
        .any(|neighbour| neighbour.file_name() == file.file_name())
}
