//! Where the bytes of a trace come from: a file, standard input or memory.

use super::unpack::{Stream, decompress, to_utf8};
use crate::disk::anchored;
use crate::parallel::lock;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// A function that is told how many stored bytes were just read. It can stop the reading.
pub(crate) type Progress = Arc<dyn Fn(u64) -> ControlFlow<()> + Send + Sync>;

/// An input, and its name in messages and results. Making one opens nothing.
#[derive(Clone)]
pub(crate) struct Source {
    name: String,
    storage: Storage,
}

#[derive(Clone)]
enum Storage {
    /// A path that leads to the same file after the working folder has changed.
    Path(PathBuf),
    Stdin,
    Memory(Arc<[u8]>),
    /// A temporary file without a name, so that nothing is left behind.
    Spooled(Arc<Mutex<File>>),
}

impl Source {
    /// The path `-` stands for standard input.
    pub fn from_path(path: &Path) -> Self {
        match path.to_str() {
            Some("-") => Self {
                name: "standard input".to_owned(),
                storage: Storage::Stdin,
            },
            _ => Self {
                name: path.display().to_string(),
                storage: Storage::Path(anchored(path)),
            },
        }
    }

    pub fn from_bytes(name: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self {
            name: name.to_owned(),
            storage: Storage::Memory(bytes.into()),
        }
    }

    /// A source for an open file that has no path.
    pub(super) fn from_file(name: &str, file: File) -> Self {
        Self {
            name: name.to_owned(),
            storage: Storage::Spooled(Arc::new(Mutex::new(file))),
        }
    }

    /// Whether the source is a pipe or standard input. Such a source can be read only once, and its
    /// name says nothing of what it holds.
    pub fn is_once_only(&self) -> bool {
        match &self.storage {
            // A path that cannot be examined gives its error when it is opened.
            Storage::Path(path) => path
                .metadata()
                .is_ok_and(|file| !file.is_file() && !file.is_dir()),
            Storage::Stdin => true,
            Storage::Memory(_) | Storage::Spooled(_) => false,
        }
    }

    /// This input under another name in messages and results.
    pub fn named(self, name: &str) -> Self {
        Self {
            name: name.to_owned(),
            ..self
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.storage {
            Storage::Path(path) => Some(path),
            _ => None,
        }
    }

    /// The number of bytes that [`Self::stored`] gives, if it is known beforehand. A file that
    /// cannot be examined has no size here, and gives its error when it is opened.
    pub fn stored_size(&self) -> Option<u64> {
        match &self.storage {
            Storage::Path(path) => match path.metadata() {
                Ok(file) if file.is_file() => Some(file.len()),
                _ => None,
            },
            Storage::Stdin => None,
            Storage::Memory(bytes) => Some(bytes.len() as u64),
            Storage::Spooled(file) => lock(file).metadata().ok().map(|file| file.len()),
        }
    }

    /// Opens the bytes as they are stored, compressed or not.
    pub fn stored(&self) -> io::Result<Stream<'static>> {
        Ok(match &self.storage {
            Storage::Path(path) if path.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Storage::Path(path) => Box::new(File::open(path)?),
            Storage::Stdin => Box::new(io::stdin()),
            Storage::Memory(bytes) => Box::new(Cursor::new(Arc::clone(bytes))),
            Storage::Spooled(file) => Box::new(SharedFile {
                file: Arc::clone(file),
                position: 0,
            }),
        })
    }

    /// Opens the text, as UTF-8 without a byte-order mark.
    pub fn open(&self, progress: Option<Progress>) -> io::Result<Stream<'static>> {
        let stored = Box::new(WithProgress {
            inner: self.stored()?,
            progress,
        });
        // Downloads and upload tools sometimes compress a compressed trace again.
        to_utf8(decompress(decompress(stored)?)?)
    }
}

/// One reader of a spooled file. Each has its own position, since several threads may write outputs
/// of one analysis.
struct SharedFile {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.file);
        file.seek(io::SeekFrom::Start(self.position))?;
        let count = file.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

/// Reports each read to a [`Progress`] function, and fails once that function asks to stop.
struct WithProgress {
    inner: Stream<'static>,
    progress: Option<Progress>,
}

impl Read for WithProgress {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if let Some(progress) = &self.progress
            && progress(count as u64).is_break()
        {
            return Err(io::Error::other("it was stopped"));
        }
        Ok(count)
    }
}
