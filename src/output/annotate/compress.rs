//! Compresses pieces on any thread, and joins them into one stream.
//!
//! Gzip output is a single member: each piece is deflated alone and ends on a byte boundary.
//! Perfetto does read many members, but allocates 32 MB for each.

use crate::error::Result;
use flate2::{Compress, Crc, FlushCompress};
use std::io;
use std::path::Path;

/// Level 3 makes files a tenth smaller, and takes nearly twice as long.
const GZIP_LEVEL: u32 = 2;
const ZSTD_LEVEL: i32 = 1;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(path: &Path) -> Self {
        match crate::disk::ending(path).as_str() {
            "gz" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            _ => Self::None,
        }
    }
}

pub(super) struct Compressed {
    bytes: Vec<u8>,
    checksum: Crc,
}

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
                Self::Gzip(Compress::new(flate2::Compression::new(GZIP_LEVEL), false))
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
                deflater.reset();
                let mut bytes = Vec::with_capacity(text.len() / 6 + 256);
                loop {
                    deflater.compress_vec(
                        &text[deflater.total_in() as usize..],
                        &mut bytes,
                        FlushCompress::Sync,
                    )?;
                    if deflater.total_in() as usize == text.len() && bytes.len() < bytes.capacity()
                    {
                        break bytes;
                    }
                    bytes.reserve(bytes.capacity());
                }
            }
        };
        Ok(Compressed { bytes, checksum })
    }
}

pub(super) type Sink<'a> = dyn FnMut(&[u8]) -> Result<()> + Send + 'a;

pub(super) struct Joiner<'a> {
    sink: &'a mut Sink<'a>,
    gzip_checksum: Option<Crc>,
}

impl<'a> Joiner<'a> {
    pub fn start(compression: Compression, sink: &'a mut Sink<'a>) -> Result<Self> {
        const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];
        let is_gzip = compression == Compression::Gzip;
        sink(if is_gzip { &GZIP_HEADER } else { &[] })?;
        Ok(Self {
            sink,
            gzip_checksum: is_gzip.then(Crc::new),
        })
    }

    pub fn append(&mut self, piece: &Compressed) -> Result<()> {
        if let Some(checksum) = &mut self.gzip_checksum {
            checksum.combine(&piece.checksum);
        }
        (self.sink)(&piece.bytes)
    }

    pub fn finish(self) -> Result<()> {
        const EMPTY_FINAL_BLOCK: [u8; 2] = [3, 0];
        let Some(checksum) = self.gzip_checksum else {
            return Ok(());
        };
        (self.sink)(
            &[
                &EMPTY_FINAL_BLOCK[..],
                &checksum.sum().to_le_bytes(),
                &checksum.amount().to_le_bytes(),
            ]
            .concat(),
        )
    }
}
