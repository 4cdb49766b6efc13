//! Tells a file's format from its first bytes, and never from its name.
//!
//! A format that has no reader is still recognised where possible, so that the message can say what
//! the file is and what to do with it.

use super::input::Input;
use super::limits::MAX_EVENT_BYTES;
use super::problem::Problem;
use memchr::memmem;

/// How much of a file's start is searched for signs of what it is.
pub(super) const IDENTIFYING_BYTES: usize = 4096;

/// The formats that have a reader.
pub(super) enum Format {
    /// Any JSON object or array. The reader refuses JSON that turns out to be no trace.
    Kineto,
    /// Any SQLite database. The reader refuses one that is no export of Nsight Systems.
    NsightExport,
    NsightReport,
}

/// The format of a file that has a reader, and is not JSON.
pub(super) fn of_binary(start: &[u8]) -> Option<Format> {
    if start.starts_with(b"SQLite format 3") {
        Some(Format::NsightExport)
    } else if start.starts_with(b"NVIDIA Tegra Profiler") {
        Some(Format::NsightReport)
    } else {
        None
    }
}

/// Reads ahead until the format shows. No byte is taken from the input.
pub(super) fn recognise(input: &mut Input) -> Result<Format, Problem> {
    loop {
        input.read_more()?;
        let start = input.pending();
        match start.trim_ascii_start().first() {
            Some(b'{' | b'[') => return Ok(Format::Kineto),
            Some(_) if input.has_ended() || start.len() >= IDENTIFYING_BYTES => {
                return of_binary(start).ok_or_else(|| without_reader(start));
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
        Some(_) if of_binary(start).is_some() => Ok(()),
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
    } else if start.starts_with(b"NVR") {
        "it is a report of Nsight Compute; record with Nsight Systems or with torch.profiler"
    } else if is_rocprof_csv(start) {
        return Problem::Rocprof;
    } else if is_xplane(start) {
        return Problem::Xla;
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

/// The tables of kernels that each version of rocprof writes have one of these columns.
fn is_rocprof_csv(start: &[u8]) -> bool {
    let header = start
        .split(|&byte| byte == b'\n')
        .next()
        .unwrap_or_default();
    ["KernelName", "Kernel_Name"]
        .iter()
        .any(|column| memmem::find(header, column.as_bytes()).is_some())
}

/// An XPlane file is a list of planes. Each has its name, such as `/host:CPU`, near its start.
fn is_xplane(start: &[u8]) -> bool {
    const NAME_WITHIN_BYTES: usize = 48;
    let opening = &start[..start.len().min(NAME_WITHIN_BYTES)];
    let has = |name: &&str| memmem::find(opening, name.as_bytes()).is_some();
    start.starts_with(b"\n") && ["/host:", "/device:", "Task Environment"].iter().any(has)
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
