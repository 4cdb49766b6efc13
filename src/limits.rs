//! Ways to refuse an input before it costs much time or memory. `docs/inputs.md` states every
//! limit.

use std::io::{
    Read, {self},
};

/// A job's summary takes up to about 8 kB and 300 values for each rank, so these leave room for
/// over 25,000 ranks.
pub(crate) const MAX_SUMMARY_BYTES: u64 = 256_000_000;
pub(crate) const MAX_SUMMARY_VALUES: usize = 8_000_000;

/// All bytes of a stream, or `None` as soon as there are more than `limit`.
pub(crate) fn read_at_most(stream: impl Read, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    stream.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Ok(None);
    }
    Ok(Some(bytes))
}

/// Whether JSON text may hold more than `limit` values.
///
/// A value can take two bytes of text and two hundred of memory, so a limit on bytes is not enough.
/// Every value but the outermost follows a comma or an opening bracket, and those are counted. They
/// also count inside strings, since traces keep some lists there.
pub(crate) fn has_more_values(text: &[u8], limit: usize) -> bool {
    if text.len() <= limit {
        return false;
    }
    let count: usize = [b',', b'[', b'{']
        .into_iter()
        .map(|byte| memchr::memchr_iter(byte, text).count())
        .sum();
    count > limit
}
