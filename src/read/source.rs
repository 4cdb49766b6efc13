//! Where bytes come from, and their compression and encoding, which are told by content.

use crate::disk::anchored;
use crate::error::{Error, Result};
use crate::parallel::lock;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;
use std::fs::File;
use std::io::{
    BufRead, BufReader, Cursor, Read, Seek, {self},
};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub(crate) type Stream<'a> = Box<dyn Read + Send + 'a>;

/// Told how many stored bytes were just read. It can stop the reading.
pub(crate) type Progress = Arc<dyn Fn(u64) -> ControlFlow<()> + Send + Sync>;

#[derive(Clone)]
enum Origin {
    /// It leads to the same file after the working folder has changed.
    Path(PathBuf),
    Stdin,
    Memory(Arc<[u8]>),
    /// A temporary file without a name, so that nothing is left behind.
    Spooled(Arc<Mutex<File>>),
}

#[derive(Clone)]
pub(crate) struct Source {
    name: String,
    origin: Origin,
}

impl Source {
    /// `-` is standard input.
    pub fn from_path(path: &Path) -> Self {
        match path.to_str() {
            Some("-") => Self {
                name: "standard input".to_owned(),
                origin: Origin::Stdin,
            },
            _ => Self {
                name: path.display().to_string(),
                origin: Origin::Path(anchored(path)),
            },
        }
    }

    pub fn from_bytes(name: &str, bytes: impl Into<Arc<[u8]>>) -> Self {
        Self {
            name: name.to_owned(),
            origin: Origin::Memory(bytes.into()),
        }
    }

    /// An open file that has no path.
    pub(crate) fn from_file(name: &str, file: File) -> Self {
        Self {
            name: name.to_owned(),
            origin: Origin::Spooled(Arc::new(Mutex::new(file))),
        }
    }

    /// Whether it is a pipe or standard input, whose name says nothing of what it holds.
    pub fn is_once_only(&self) -> bool {
        match &self.origin {
            Origin::Path(path) => path
                .metadata()
                .is_ok_and(|file| !file.is_file() && !file.is_dir()),
            origin => matches!(origin, Origin::Stdin),
        }
    }

    /// The same input, in a form that allows a second pass.
    pub fn rereadable(self) -> Result<Self> {
        if !self.is_once_only() {
            return Ok(self);
        }
        let mut stream = self
            .stored()
            .map_err(|error| Error::unreadable(&self.name, &error))?;
        Self::spooled(&self.name, &mut stream)
    }

    /// The same input under another name in messages and results.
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
        match &self.origin {
            Origin::Path(path) => Some(path),
            _ => None,
        }
    }

    pub fn stored_size(&self) -> Option<u64> {
        match &self.origin {
            Origin::Path(path) => path
                .metadata()
                .ok()
                .filter(|file| file.is_file())
                .map(|file| file.len()),
            Origin::Stdin => None,
            Origin::Memory(bytes) => Some(bytes.len() as u64),
            Origin::Spooled(file) => lock(file).metadata().ok().map(|file| file.len()),
        }
    }

    /// The bytes as they are, compressed or not.
    pub fn stored(&self) -> io::Result<Stream<'static>> {
        Ok(match &self.origin {
            Origin::Path(path) if path.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
            Origin::Path(path) => Box::new(File::open(path)?),
            Origin::Stdin => Box::new(io::stdin()),
            Origin::Memory(bytes) => Box::new(Cursor::new(Arc::clone(bytes))),
            Origin::Spooled(file) => Box::new(SharedFile {
                file: Arc::clone(file),
                position: 0,
            }),
        })
    }

    /// The text as UTF-8, without a byte-order mark.
    pub fn open(&self, progress: Option<Progress>) -> io::Result<Stream<'static>> {
        let stored = Box::new(Counted {
            inner: self.stored()?,
            progress,
        });
        // Downloads and upload tools sometimes compress a compressed trace again.
        let (start, stream) = peek(decompress(decompress(stored)?)?)?;
        let encoding = match start[..] {
            [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => None,
            [1..=127, 0, 1..=127, 0] => encoding_rs::UTF_16LE.into(),
            [0, 1..=127, 0, 1..=127] => encoding_rs::UTF_16BE.into(),
            _ => return Ok(stream),
        };
        let mut decoder = DecodeReaderBytesBuilder::new();
        Ok(Box::new(
            decoder
                .encoding(encoding)
                .utf8_passthru(true)
                .strip_bom(true)
                .build(stream),
        ))
    }
}

/// Each reader has its own position, since several threads may write outputs of one analysis.
struct SharedFile {
    file: Arc<Mutex<File>>,
    position: u64,
}

impl Read for SharedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.file);
        file.seek(io::SeekFrom::Start(self.position))?;
        file.read(buffer)
            .inspect(|&count| self.position += count as u64)
    }
}

/// Undoes one layer of gzip or zstd, if there is one.
pub(crate) fn decompress(stream: Stream<'_>) -> io::Result<Stream<'_>> {
    let (magic, stream) = peek(stream)?;
    let buffered = |stream| BufReader::with_capacity(64 << 10, stream);
    Ok(match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(GzipMembers(Some(GzDecoder::new(buffered(stream))))),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            Box::new(zstd::Decoder::with_buffer(buffered(stream))?)
        }
        _ => stream,
    })
}

fn peek(mut stream: Stream<'_>) -> io::Result<(Vec<u8>, Stream<'_>)> {
    let mut start = Vec::new();
    match stream.by_ref().take(4).read_to_end(&mut start) {
        Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
        _ => Ok((start.clone(), Box::new(Cursor::new(start).chain(stream)))),
    }
}

/// Reads member after member and, like gzip itself, ignores padding after the last.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let more = member.get_mut().fill_buf()?.first() == Some(&0x1f);
            self.0 = self
                .0
                .take()
                .filter(|_| more)
                .map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}

struct Counted {
    inner: Stream<'static>,
    progress: Option<Progress>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        match self
            .progress
            .as_ref()
            .map(|progress| progress(count as u64))
        {
            Some(ControlFlow::Break(())) => Err(io::Error::other("it was stopped")),
            _ => Ok(count),
        }
    }
}
