//! Writes a damaged string, or a value without quotes, as valid JSON.

use serde::de::IgnoredAny;

/// A number of this many characters or more is written anew from its value.
const MAX_NUMBER_LENGTH: usize = 64;

/// The length of an escape such as `\u00e9`.
const UNICODE_ESCAPE_LENGTH: usize = 6;

/// Writes the bytes between a string's quotes as a JSON string.
///
/// One backslash that is no escape shows that the writer escaped none, so all are then literal. In
/// `D:\proj\nets`, the `\n` is no line feed.
pub(super) fn write_string(text: &[u8], out: &mut Vec<u8>) {
    let keep_escapes = has_valid_escapes(text);
    let mut is_escaped = false;
    out.push(b'"');
    for &byte in String::from_utf8_lossy(text).as_bytes() {
        match byte {
            b'\\' if !keep_escapes => out.extend(b"\\\\"),
            b'"' if !is_escaped => out.extend(b"\\\""),
            b'\n' => out.extend(b"\\n"),
            0..0x20 => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
        is_escaped = keep_escapes && byte == b'\\' && !is_escaped;
    }
    out.push(b'"');
}

/// Whether every backslash in the text starts an escape that JSON allows.
pub(super) fn has_valid_escapes(mut text: &[u8]) -> bool {
    while let Some(backslash) = memchr::memchr(b'\\', text) {
        let Some(length) = escape_length(&text[backslash..]) else {
            return false;
        };
        text = &text[backslash + length..];
    }
    true
}

/// The length of the escape that starts the text, if it is valid.
fn escape_length(text: &[u8]) -> Option<usize> {
    if let Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') = text.get(1) {
        return Some(2);
    }
    match utf16_unit(text)? {
        // The two halves of a surrogate pair are valid only together, and in this order.
        0xd800..=0xdbff => match utf16_unit(&text[UNICODE_ESCAPE_LENGTH..])? {
            0xdc00..=0xdfff => Some(2 * UNICODE_ESCAPE_LENGTH),
            _ => None,
        },
        0xdc00..=0xdfff => None,
        _ => Some(UNICODE_ESCAPE_LENGTH),
    }
}

/// The number in the `\uXXXX` that starts the text.
fn utf16_unit(text: &[u8]) -> Option<u32> {
    let digits = text.get(..UNICODE_ESCAPE_LENGTH)?.strip_prefix(b"\\u")?;
    let mut unit = 0;
    for &digit in digits {
        unit = unit * 16 + char::from(digit).to_digit(16)?;
    }
    Some(unit)
}

/// Writes a value that had no quotes: as a number, a boolean or `null` if it is one in any common
/// spelling, and otherwise as a string.
pub(super) fn write_word(word: &str, out: &mut Vec<u8>) {
    let lower = word.to_ascii_lowercase();
    let number = with_decimal_point(&lower);
    if let Ok(value) = number.parse::<f64>() {
        write_number(&number, value, out);
    } else if lower == "true" || lower == "false" {
        out.extend(lower.bytes());
    } else if means_no_value(&lower) {
        out.extend(b"null");
    } else {
        write_string(word.as_bytes(), out);
    }
}

/// Keeps the digits where JSON allows them, since a float would lose some of a timestamp's.
fn write_number(digits: &str, value: f64, out: &mut Vec<u8>) {
    let is_json = serde_json::from_str::<IgnoredAny>(digits).is_ok();
    if !value.is_finite() {
        out.extend(b"null");
    } else if is_json && digits.len() < MAX_NUMBER_LENGTH {
        out.extend(digits.bytes());
    } else {
        out.extend(serde_json::Value::from(value).to_string().bytes());
    }
}

/// Whether a word in lower case is empty, a name for nothing, or a float that is no number. Windows
/// prints such floats as `-nan(ind)` and `1.#INF`.
fn means_no_value(word: &str) -> bool {
    let unsigned = word.trim_start_matches(['+', '-']);
    matches!(unsigned, "" | "null" | "none" | "n/a")
        || unsigned.starts_with("nan")
        || unsigned.starts_with("1.#")
}

/// Rewrites a number from any locale with a decimal point, and without marks between thousands.
///
/// The last comma or point is the decimal mark, unless that same mark comes earlier too. A mark
/// that repeats groups thousands.
fn with_decimal_point(number: &str) -> String {
    let Some(last_mark) = number.rfind([',', '.']) else {
        return number.to_owned();
    };
    let before = &number[..last_mark];
    let mark = &number[last_mark..=last_mark];
    let after = &number[last_mark + 1..];
    let point = if before.contains(mark) { "" } else { "." };
    format!("{}{point}{after}", before.replace([',', '.'], ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_mark_is_the_decimal_one_unless_it_repeats() {
        assert_eq!(with_decimal_point("0,5"), "0.5");
        assert_eq!(with_decimal_point("1.234,5"), "1234.5");
        assert_eq!(with_decimal_point("1,234,567"), "1234567");
    }

    #[test]
    fn half_a_surrogate_pair_is_no_valid_escape() {
        assert!(has_valid_escapes(br"\ud83d\ude00 \u00e9 \n"));
        assert!(!has_valid_escapes(br"\ud83d"));
        assert!(!has_valid_escapes(br"\ude00"));
    }
}
