//! Takes the fields that we do not read out of a recording's model configuration.
//!
//! The recorder of release 0.2.0 stored all of it, with any local path or access token. The text
//! around the events is copied into every annotated trace, so those fields must also go from that
//! text.

use crate::model::used_fields;
use memchr::memmem;
use serde_json::Value;

const KEY: &[u8] = b"\"rooftrace_recording\"";

/// Leaves only the fields that we read. Returns whether the configuration had any others.
pub(super) fn remove_from_recording(recording: &mut Value) -> bool {
    let Some(config) = recording.get_mut("config") else {
        return false;
    };
    let used = used_fields(config);
    let has_changed = used != *config;
    *config = used;
    has_changed
}

/// Removes the fields that we do not read from the valid JSON before or after the events. Every
/// byte outside the recording stays as it is.
pub(super) fn remove_from_text(text: &[u8]) -> Vec<u8> {
    let mut cleaned = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some(key) = memmem::find(rest, KEY) {
        let (before, after_key) = rest.split_at(key + KEY.len());
        cleaned.extend_from_slice(before);
        rest = after_key;
        let Some(after_colon) = after_key.trim_ascii_start().strip_prefix(b":") else {
            continue;
        };
        let mut values = serde_json::Deserializer::from_slice(after_colon).into_iter::<Value>();
        let Some(Ok(mut recording)) = values.next() else {
            continue;
        };
        rest = &after_colon[values.byte_offset()..];
        if remove_from_recording(&mut recording) {
            cleaned.extend_from_slice(format!(": {recording}").as_bytes());
        } else {
            let colon_and_value = &after_key[..after_key.len() - rest.len()];
            cleaned.extend_from_slice(colon_and_value);
        }
    }
    cleaned.extend_from_slice(rest);
    cleaned
}
