//! Undoes compression and text encodings, which are told by content and not by a file's name.

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::GzDecoder;
use std::io::{self, BufRead, BufReader, Cursor, Read};

pub(crate) type Stream<'a> = Box<dyn Read + Send + 'a>;

/// How many bytes it takes to tell the compression or the encoding.
const MAGIC_BYTES: u64 = 4;
/// How much compressed data is read at a time.
const BUFFER_BYTES: usize = 64 << 10;
/// The first byte of every member of a gzip file.
const GZIP_FIRST_BYTE: u8 = 0x1f;

/// Undoes one layer of gzip or zstd, if there is one.
pub(crate) fn decompress(stream: Stream<'_>) -> io::Result<Stream<'_>> {
    let (magic, stream) = peek(stream)?;
    match magic[..] {
        [GZIP_FIRST_BYTE, 0x8b, ..] => {
            let first_member = GzDecoder::new(BufReader::with_capacity(BUFFER_BYTES, stream));
            Ok(Box::new(GzipMembers {
                current: Some(first_member),
            }))
        }
        // Zstd opens with either a frame of data or a skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => {
            let buffered = BufReader::with_capacity(BUFFER_BYTES, stream);
            Ok(Box::new(zstd::Decoder::with_buffer(buffered)?))
        }
        _ => Ok(stream),
    }
}

/// Turns UTF-16 into UTF-8, and removes a byte-order mark. Any other stream stays as it is.
pub(super) fn to_utf8(stream: Stream<'_>) -> io::Result<Stream<'_>> {
    let (start, stream) = peek(stream)?;
    let encoding = match start[..] {
        // The decoder tells the encoding from a byte-order mark itself.
        [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => None,
        // JSON opens with ASCII, and in UTF-16 every second byte of ASCII is zero.
        [1..=127, 0, 1..=127, 0] => Some(encoding_rs::UTF_16LE),
        [0, 1..=127, 0, 1..=127] => Some(encoding_rs::UTF_16BE),
        _ => return Ok(stream),
    };
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(stream);
    Ok(Box::new(decoder))
}

/// Returns the first bytes of a stream, and a stream that still starts with them.
fn peek(mut stream: Stream<'_>) -> io::Result<(Vec<u8>, Stream<'_>)> {
    let mut start = Vec::new();
    // Compressed data that is cut off is left for the reader to report.
    if let Err(error) = stream.by_ref().take(MAGIC_BYTES).read_to_end(&mut start)
        && error.kind() != io::ErrorKind::UnexpectedEof
    {
        return Err(error);
    }
    Ok((start.clone(), Box::new(Cursor::new(start).chain(stream))))
}

/// Reads member after member and, like gzip itself, ignores padding after the last.
struct GzipMembers<R> {
    /// `None` after the last member.
    current: Option<GzDecoder<R>>,
}

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.current {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let another_follows = member.get_mut().fill_buf()?.first() == Some(&GZIP_FIRST_BYTE);
            if let Some(finished) = self.current.take()
                && another_follows
            {
                self.current = Some(GzDecoder::new(finished.into_inner()));
            }
        }
        Ok(0)
    }
}
