//! Short, fixed-length names for long texts, such as a trace's path together with the options.
//!
//! Digests are stored in a batch's folder, and name its files. If the hash changed, no rerun would
//! find the parts of an earlier run.

/// The number of hexadecimal digits in a digest.
pub(super) const DIGEST_DIGITS: usize = 32;

/// A digest of several texts, in their order.
pub(super) fn digest(texts: &[&str]) -> String {
    // The separator keeps `["ab", "c"]` apart from `["a", "bc"]`.
    let hash = xxhash_rust::xxh3::xxh3_128(texts.join("\0").as_bytes());
    format!("{hash:0DIGEST_DIGITS$x}")
}

/// Whether `text` could be the first `digits` digits of a digest.
pub(super) fn is_digest(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
