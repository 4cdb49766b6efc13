//! Tells whether a trace has changed since an earlier run, without reading it where possible.
//!
//! A *stamp* is a text that changes when the file does. It goes into the name of the trace's part,
//! so a rerun finds the part only while the file is the same. Any change to the text of a stamp
//! makes every rerun analyse all its traces again.

use crate::disk::checksum;
use crate::error::{Error, Result};
use crate::read::Source;
use std::fs::Metadata;
use std::path::Path;

/// A trace that is ready to be read, with its stamp.
pub(super) struct StampedSource {
    pub source: Source,
    pub stamp: String,
}

impl StampedSource {
    pub fn open(file: &Path) -> Result<Self> {
        let source = Source::from_path(file);
        if !source.is_once_only() {
            let stamp = file_stamp(file);
            return Ok(Self { source, stamp });
        }
        // A pipe has no size or time to go by. So its bytes are kept, and their checksum is the
        // stamp.
        let source = source.rereadable()?.named(&file.display().to_string());
        let stamp = source
            .stored()
            .and_then(checksum)
            .map_err(|error| Error::unreadable(file.display(), &error))?;
        Ok(Self { source, stamp })
    }
}

/// The stamp of an ordinary file: its size and its times.
pub(super) fn file_stamp(file: &Path) -> String {
    // A file that cannot be examined cannot be read either, and that error becomes its row.
    let Ok(metadata) = file.metadata() else {
        return String::new();
    };
    // Not every platform records a modification time.
    let modified = metadata.modified().ok();
    format!("{:?}", (metadata.len(), modified, change_time(&metadata)))
}

/// The seconds and nanoseconds of the inode's last change. This time moves on even if a tool such
/// as `cp -p` puts the modification time back.
#[cfg(unix)]
fn change_time(metadata: &Metadata) -> (i64, i64) {
    use std::os::unix::fs::MetadataExt;
    (metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(not(unix))]
fn change_time(_metadata: &Metadata) {}
