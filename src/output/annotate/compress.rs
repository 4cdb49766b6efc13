//! Compresses pieces of text on any thread, and joins them into one stream.
//!
//! Zstd frames can simply follow one another. So can the members of a gzip file, and Perfetto does
//! read many members, but it allocates 32 MB for each. Our gzip output is therefore a single
//! member: each piece is deflated alone and ends on a byte boundary, and the [`Joiner`] writes one
//! header and one trailer around them all.

use crate::error::Result;
use flate2::{Compress, Crc, FlushCompress};
use std::io;
use std::path::Path;

/// Level 3 makes files a tenth smaller, and takes nearly twice as long.
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;

/// The magic number and the deflate method, then no flags, no time and an unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
/// A deflate block without data that is marked as the last. No piece has that mark.
const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    /// The compression that the ending of a file's name asks for.
    pub fn of(path: &Path) -> Self {
        match crate::disk::ending(path).as_str() {
            "gz" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            _ => Self::None,
        }
    }
}

/// One compressed piece.
pub(super) struct Compressed {
    bytes: Vec<u8>,
    /// The checksum of the piece's text. Only gzip fills it in.
    checksum: Crc,
}

/// One thread's compressor, which is reused from piece to piece.
pub(super) enum Compressor {
    None,
    Gzip(Compress),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    pub fn new(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::None,
            Compression::Gzip => {
                let level = flate2::Compression::new(GZIP_LEVEL);
                let with_zlib_header = false;
                Self::Gzip(Compress::new(level, with_zlib_header))
            }
            Compression::Zstd => Self::Zstd(zstd::bulk::Compressor::default()),
        }
    }

    pub fn compress(&mut self, text: Vec<u8>) -> io::Result<Compressed> {
        let mut checksum = Crc::new();
        let bytes = match self {
            Self::None => text,
            Self::Zstd(compressor) => {
                compressor.set_compression_level(ZSTD_LEVEL)?;
                compressor.compress(&text)?
            }
            Self::Gzip(deflater) => {
                checksum.update(&text);
                deflate(&text, deflater)?
            }
        };
        Ok(Compressed { bytes, checksum })
    }
}

/// Deflates text into blocks that refer to no earlier piece, and that end on a byte boundary.
fn deflate(text: &[u8], deflater: &mut Compress) -> io::Result<Vec<u8>> {
    deflater.reset();
    // The deflater writes only into spare capacity. This is a guess, and is doubled if too small.
    let mut bytes = Vec::with_capacity(text.len() / 6 + 256);
    loop {
        let rest = &text[deflater.total_in() as usize..];
        deflater.compress_vec(rest, &mut bytes, FlushCompress::Sync)?;
        // If the output is full, the deflater may still hold some back.
        let has_read_all = deflater.total_in() as usize == text.len();
        if has_read_all && bytes.len() < bytes.capacity() {
            return Ok(bytes);
        }
        bytes.reserve(bytes.capacity());
    }
}

/// Takes the bytes of the output, in order.
pub(super) type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + Send + 'a;

/// Writes compressed pieces to a sink, as one stream.
pub(super) struct Joiner<'a> {
    sink: &'a mut Sink<'a>,
    /// For gzip, the checksum and length of all text so far.
    gzip_checksum: Option<Crc>,
}

impl<'a> Joiner<'a> {
    pub fn start(compression: Compression, sink: &'a mut Sink<'a>) -> Result<Self> {
        let mut gzip_checksum = None;
        if compression == Compression::Gzip {
            sink(&GZIP_HEADER)?;
            gzip_checksum = Some(Crc::new());
        }
        Ok(Self {
            sink,
            gzip_checksum,
        })
    }

    pub fn append(&mut self, piece: &Compressed) -> Result<()> {
        if let Some(checksum) = &mut self.gzip_checksum {
            checksum.combine(&piece.checksum);
        }
        (self.sink)(&piece.bytes)
    }

    pub fn finish(self) -> Result<()> {
        let Some(checksum) = self.gzip_checksum else {
            return Ok(());
        };
        let mut trailer = EMPTY_FINAL_BLOCK.to_vec();
        trailer.extend(checksum.sum().to_le_bytes());
        trailer.extend(checksum.amount().to_le_bytes());
        (self.sink)(&trailer)
    }
}
