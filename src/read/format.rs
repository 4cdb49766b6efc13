//! Tells a file's format from its first bytes, and never from its name.
//!
//! A format that has no reader is still recognised where possible, so that the message can say what
//! the file is and what to do with it.

use super::input::Input;
use super::limits::MAX_EVENT_BYTES;
use super::problem::Problem;

/// How much of a file's start is searched for signs of what it is.
pub(super) const IDENTIFYING_BYTES: usize = 4096;

/// The formats that have a reader.
pub(super) enum Format {
    /// Any JSON object or array. The reader refuses JSON that turns out to be no trace.
    Kineto,
}

/// Reads ahead until the format shows. No byte is taken from the input.
pub(super) fn recognise(input: &mut Input) -> Result<Format, Problem> {
    loop {
        input.read_more()?;
        let start = input.pending();
        match start.trim_ascii_start().first() {
            Some(b'{' | b'[') => return Ok(Format::Kineto),
            Some(_) if input.has_ended() || start.len() >= IDENTIFYING_BYTES => {
                return Err(without_reader(start));
            }
            None if start.len() > MAX_EVENT_BYTES => return Err(Problem::TooLarge(0)),
            None if input.was_cut_off() => return Err(Problem::CutOffEarly),
            None if input.has_ended() => return Err(Problem::Empty),
            _ => {}
        }
    }
}

/// Refuses a file whose first bytes already show that no reader takes it.
pub(super) fn check_start(start: &[u8]) -> Result<(), Problem> {
    match start.trim_ascii_start().first() {
        None | Some(b'{' | b'[') => Ok(()),
        Some(_) => Err(without_reader(start)),
    }
}

/// Says what a file is that is neither JSON nor blank.
fn without_reader(bytes: &[u8]) -> Problem {
    let start = &bytes[..bytes.len().min(IDENTIFYING_BYTES)];
    let is_zip = start.starts_with(b"PK\x03\x04");
    let is_tar = start.get(257..262) == Some(b"ustar");
    if is_zip || is_tar {
        return Problem::Archive;
    }
    let advice = if start.starts_with(b"version https://git-lfs") {
        "it is a Git LFS pointer, not the trace; run `git lfs pull`"
    } else if start.starts_with(b"NVIDIA Tegra Profiler") || start.starts_with(b"NVR") {
        "it is an Nsight report; convert it to Chrome JSON, or record with torch.profiler"
    } else if start.starts_with(b"SQLite format 3") {
        "it is an SQLite database, such as an Nsight or rocprof export; convert it to Chrome JSON, \
         or record with torch.profiler"
    } else if is_pickle(start) {
        "it is a Python pickle, such as a memory snapshot; open that at pytorch.org/memory_viz, or \
         record with torch.profiler and profile_memory=True"
    } else if start.starts_with(b"BZh") || start.starts_with(b"\xfd7zXZ") {
        "it is compressed with bzip2 or xz; decompress it, or use gzip or zstd"
    } else if is_perfetto_protobuf(start) {
        "it is a Perfetto protobuf trace; use the JSON that PyTorch wrote, or convert it with \
         `traceconv json`"
    } else {
        return Problem::Unrecognised;
    };
    Problem::OtherFormat(advice)
}

/// A pickle opens with the byte 0x80 and the number of its protocol.
fn is_pickle(start: &[u8]) -> bool {
    matches!(start, [0x80, 2..=5, ..])
}

/// The tag of the first packet happens to be a line feed. Bytes that are no ASCII text tell such a
/// trace from a text file that starts with an empty line.
fn is_perfetto_protobuf(start: &[u8]) -> bool {
    let is_text = |byte: &u8| (b'\t'..=127).contains(byte);
    start.starts_with(b"\n") && !start.iter().all(is_text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognised(bytes: &'static [u8]) -> Result<Format, Problem> {
        recognise(&mut Input::new(Box::new(bytes), 2))
    }

    #[test]
    fn json_is_found_after_any_blanks() {
        assert!(matches!(recognised(b" \n\n\n {}"), Ok(Format::Kineto)));
        assert!(matches!(recognised(b" \n\n\n"), Err(Problem::Empty)));
    }

    #[test]
    fn text_after_an_empty_line_is_no_protobuf() {
        assert!(matches!(recognised(b"\nhello"), Err(Problem::Unrecognised)));
        assert!(matches!(
            recognised(b"\n\x05\x01"),
            Err(Problem::OtherFormat(_))
        ));
    }
}
