//! Gets an input onto the disk, where SQLite and `nsys` need it, and has `nsys` export a report.

use crate::disk::ScratchFolder;
use crate::read::problem::Problem;
use crate::read::spool::copy_within_limit;
use crate::read::unpack::Stream;
use crate::read::{Source, format};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The options of `nsys` that give an export with all that we read.
pub(super) const EXPORT_OPTIONS: [&str; 5] =
    ["export", "--type", "sqlite", "--include-json", "true"];

/// The user's own file, or a private copy that is removed when this is dropped.
pub(super) struct LocalFile {
    path: PathBuf,
    _folder: Option<ScratchFolder>,
}

impl LocalFile {
    /// A file that is compressed, or that comes from a pipe or an archive, is copied under `name`.
    pub fn of(source: &Source, bytes: Stream, name: &str) -> Result<Self, Problem> {
        if let Some(path) = source.path()
            && !source.is_once_only()
        {
            let mut start = Vec::new();
            source
                .stored()?
                .take(format::IDENTIFYING_BYTES as u64)
                .read_to_end(&mut start)?;
            if format::of_binary(&start).is_some() {
                return Ok(Self {
                    path: path.to_owned(),
                    _folder: None,
                });
            }
        }
        let copy = Self::temporary(name)?;
        copy_within_limit(bytes, &copy.path)?;
        Ok(copy)
    }

    fn temporary(name: &str) -> Result<Self, Problem> {
        let folder = ScratchFolder::new().map_err(Problem::NoCopy)?;
        Ok(Self {
            path: folder.path().join(name),
            _folder: Some(folder),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// Runs the `nsys` that is on the PATH. `shown_name` is the report's name in messages.
pub(super) fn export_with_nsys(report: &Path, shown_name: &str) -> Result<LocalFile, Problem> {
    let export = LocalFile::temporary("export.sqlite")?;
    let command = format!(
        "nsys {} '{}'",
        EXPORT_OPTIONS.join(" "),
        shown_name.replace('\'', r"'\''")
    );
    // What nsys prints is not passed on, since it could quote the recorded program.
    let status = Command::new("nsys")
        .args(EXPORT_OPTIONS)
        .arg("--output")
        .args([export.path(), report])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    match status {
        Ok(status) if status.success() && export.path().is_file() => Ok(export),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Problem::NoNsys(command)),
        _ => Err(Problem::NsysFailed(command)),
    }
}
