//! A private folder for files that never become outputs. It is removed even if a run is interrupted.

use super::temporary::Registration;
use std::io;
use std::path::Path;
use tempfile::TempDir;

pub(crate) struct ScratchFolder {
    folder: TempDir,
    /// This field comes after `folder`, so that the folder is gone before it is taken off the list.
    _registration: Registration,
}

impl ScratchFolder {
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("rooftrace-");
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.tempdir()?;
        Ok(Self {
            _registration: Registration::of(folder.path()),
            folder,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
