//! Output files that appear whole or not at all, and never in place of an input.
//!
//! The bytes go to a hidden [`TemporaryFile`], which is renamed over the destination at the end. So
//! a full disk, an error or Ctrl-C leaves an earlier file as it was. Pipes and devices cannot be
//! replaced in that way, and are written to directly.

use super::destination::{Destination, refuse_input, refuse_read_only};
use super::temporary::TemporaryFile;
use crate::error::{Error, Result};
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Where the bytes of an [`OutputFile`] go while it is being written.
enum Target {
    Temporary(TemporaryFile),
    Stream(Box<dyn Write + Send>),
}

/// An output that is being written. A file appears only with [`Self::commit`]; dropping it before
/// then leaves no file behind.
pub(crate) struct OutputFile {
    /// The path as the user gave it, for messages.
    path: PathBuf,
    target: Target,
}

impl OutputFile {
    /// Begins an output at `path`, where `-` is standard output. Fails if the path leads to one of
    /// the `inputs`, or to a read-only file.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        Self::tagged(path, inputs, "")
    }

    /// Like [`Self::create`], with `tag` in the name of the temporary file. If the process is
    /// killed, a later run can find that file by its tag, with [`super::remove_leftovers`].
    pub fn tagged(path: &Path, inputs: &[PathBuf], tag: &str) -> Result<Self> {
        let unwritable = |error: io::Error| Error::unwritable(path.display(), &error);
        refuse_input(path, inputs)?;
        let mut shown_path = path;
        let target = match Destination::of(path).map_err(unwritable)? {
            Destination::StandardOutput => {
                shown_path = Path::new("standard output");
                Target::Stream(Box::new(io::stdout()))
            }
            Destination::StandardError => Target::Stream(Box::new(io::stderr())),
            Destination::Stream => {
                let stream = File::options().append(true).open(path);
                Target::Stream(Box::new(stream.map_err(unwritable)?))
            }
            Destination::File(destination) => {
                refuse_read_only(path)?;
                Target::Temporary(TemporaryFile::beside(destination, tag).map_err(unwritable)?)
            }
        };
        Ok(Self {
            path: shown_path.to_owned(),
            target,
        })
    }

    /// The file's name, without its folder.
    pub(super) fn name(&self) -> String {
        let name = self.path.file_name().unwrap_or_default();
        name.to_string_lossy().into_owned()
    }

    /// Where the bytes lie until the file is committed, or `None` if they go to a stream.
    pub(super) fn temporary_path(&self) -> Option<&Path> {
        match &self.target {
            Target::Temporary(temporary) => Some(temporary.path()),
            Target::Stream(_) => None,
        }
    }

    /// Turns an I/O error from writing this file into a message that names the file.
    pub fn error(&self, error: &io::Error) -> Error {
        Error::unwritable(self.path.display(), error)
    }

    /// Appends `bytes`. Unlike [`Write::write_all`], it fails with an error that names the file.
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|error| self.error(&error))
    }

    /// Appends `bytes` and returns the file, so that a small output takes only one expression.
    #[cfg(feature = "charts")]
    pub fn holding(mut self, bytes: impl AsRef<[u8]>) -> Result<Self> {
        self.put(bytes.as_ref())?;
        Ok(self)
    }

    /// Finishes the output. A file appears under its name only now.
    pub fn commit(mut self) -> Result<()> {
        self.flush().map_err(|error| self.error(&error))?;
        match self.target {
            Target::Temporary(temporary) => temporary
                .rename_to_destination()
                .map_err(|error| Error::unwritable(self.path.display(), &error)),
            Target::Stream(_) => Ok(()),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.target {
            Target::Temporary(temporary) => temporary.file_mut(),
            Target::Stream(stream) => stream,
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
