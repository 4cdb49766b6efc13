//! Rewrites one damaged JSON object as valid JSON, by what its writer must have meant.
//!
//! This is a parser that never fails on syntax. It writes each value out as it goes, adds the
//! commas and brackets that are missing, and passes over bytes that fit nowhere:
//!
//! ```text
//! {"a": 1 "b": , "c": [1, 2, "d": inf}
//! {"a": 1, "b": null, "c": [1, 2], "d": null}
//! ```

use super::closing_quote::{Container, closing_quote, is_word_key_at};
use super::literals::{write_string, write_word};
use crate::read::kineto::json::{key_at, skip_blanks};
use crate::read::limits::MAX_DEPTH;
use memchr::{memchr, memchr_iter};

/// How many quotes are tried as the end of a key. The others would be bare quotes inside the key.
const MAX_QUOTES_IN_KEY: usize = 3;

/// Values nest deeper than the limit.
pub(crate) struct TooDeep;

pub(crate) struct Mended {
    pub json: Vec<u8>,
    /// How many bytes of the input the object took.
    pub consumed: usize,
    /// False when the bytes ran out first. The member that was cut is then left out.
    pub is_closed: bool,
}

/// Mends the event at the start of `bytes`, which must be a `{`.
pub(super) fn mend_event(bytes: &[u8]) -> Result<Mended, TooDeep> {
    mend(bytes, Container::Event)
}

/// Mends the top-level object of a trace, which must start at the first of the `bytes`.
pub(crate) fn mend_metadata(bytes: &[u8]) -> Result<Mended, TooDeep> {
    mend(bytes, Container::Object)
}

fn mend(bytes: &[u8], container: Container) -> Result<Mended, TooDeep> {
    let mut mender = Mender {
        bytes,
        at: 0,
        out: Vec::new(),
        in_event: container == Container::Event,
    };
    let is_closed = mender.object(container, 1)?;
    Ok(Mended {
        json: mender.out,
        consumed: mender.at.min(bytes.len()),
        is_closed,
    })
}

/// Each method that reads a value starts at that value, and returns whether the value was whole. A
/// value is not whole if the bytes run out inside it.
struct Mender<'a> {
    bytes: &'a [u8],
    /// The offset of the next byte to read.
    at: usize,
    out: Vec<u8>,
    /// Whether the outermost object is an event, and not the trace's metadata.
    in_event: bool,
}

impl Mender<'_> {
    /// Moves past blanks, and returns the next byte without taking it.
    fn peek(&mut self) -> Option<u8> {
        self.at = skip_blanks(self.bytes, self.at);
        self.bytes.get(self.at).copied()
    }

    /// Writes a comma, unless nothing has been written since the output had `opened_at` bytes.
    fn separate(&mut self, opened_at: usize) {
        if self.out.len() > opened_at {
            self.out.extend(b", ");
        }
    }

    fn object(&mut self, container: Container, depth: usize) -> Result<bool, TooDeep> {
        self.at += 1;
        self.out.push(b'{');
        let opened_at = self.out.len();
        let is_closed = loop {
            match self.peek() {
                None => break false,
                Some(b'}') => {
                    self.at += 1;
                    break true;
                }
                // The closing brace is missing, and this byte belongs to what encloses the object.
                Some(b'{' | b']') if self.in_event || depth > 1 => break true,
                Some(b'"') => {
                    let before = self.out.len();
                    self.separate(opened_at);
                    if !self.member(container, depth)? {
                        self.out.truncate(before);
                    }
                }
                // Commas are passed over with all else, and are written anew.
                Some(_) => self.at += 1,
            }
        };
        self.out.push(b'}');
        Ok(is_closed)
    }

    /// Writes a key and its value. Returns whether the member is worth keeping.
    fn member(&mut self, container: Container, depth: usize) -> Result<bool, TooDeep> {
        if !self.key() {
            return Ok(false);
        }
        let holds_values = matches!(self.peek(), Some(b'{' | b'['));
        let is_whole = self.value(container, depth)?;
        // An event that lacks only closing braces keeps what its `args` hold.
        Ok(is_whole || (self.in_event && holds_values))
    }

    /// Writes a key and its colon. If no colon follows, the string is passed over instead.
    fn key(&mut self) -> bool {
        let start = self.at + 1;
        let rest = &self.bytes[start..];
        for quote in memchr_iter(b'"', rest).take(MAX_QUOTES_IN_KEY) {
            let next = skip_blanks(rest, quote + 1);
            if rest.get(next) == Some(&b':') {
                write_string(&rest[..quote], &mut self.out);
                self.out.extend(b": ");
                self.at = start + next + 1;
                return true;
            }
        }
        self.at = match memchr(b'"', rest) {
            Some(quote) => start + quote + 1,
            None => self.bytes.len(),
        };
        false
    }

    fn array(&mut self, depth: usize) -> Result<bool, TooDeep> {
        self.at += 1;
        self.out.push(b'[');
        let opened_at = self.out.len();
        let mut expects_item = true;
        let is_closed = loop {
            match self.peek() {
                None => break false,
                Some(b']') => {
                    self.at += 1;
                    break true;
                }
                // A brace or a key inside an array means that the closing bracket is missing.
                Some(b'}') => break true,
                Some(b'"') if is_word_key_at(self.bytes, self.at) => break true,
                Some(b',') => {
                    self.at += 1;
                    // A missing item becomes `null`, so that the later ones keep their places.
                    if expects_item {
                        self.separate(opened_at);
                        self.out.extend(b"null");
                    }
                    expects_item = true;
                }
                Some(_) => {
                    expects_item = false;
                    let before = self.out.len();
                    let item_start = self.at;
                    self.separate(opened_at);
                    if !self.value(Container::Array, depth)? {
                        self.out.truncate(before);
                    }
                    // Every turn of the loop must take a byte, whatever the item was.
                    self.at = self.at.max(item_start + 1);
                }
            }
        };
        self.out.push(b']');
        Ok(is_closed)
    }

    /// Writes the next value, or `null` if the value is missing. `depth` is that of its container.
    fn value(&mut self, container: Container, depth: usize) -> Result<bool, TooDeep> {
        match self.peek() {
            None => Ok(false),
            Some(b'{' | b'[') if depth >= MAX_DEPTH => Err(TooDeep),
            Some(b'{') => self.object(Container::Object, depth + 1),
            Some(b'[') => self.array(depth + 1),
            Some(b',' | b'}' | b']') => Ok(self.missing_value()),
            Some(b'"') if container != Container::Array && self.is_at_next_key() => {
                Ok(self.missing_value())
            }
            Some(b'"') => Ok(self.string(container)),
            Some(_) => Ok(self.bare_word(container)),
        }
    }

    fn missing_value(&mut self) -> bool {
        self.out.extend(b"null");
        true
    }

    /// Whether a key starts here on a new line. Where a value is due, that means that both the
    /// value and its comma are missing.
    fn is_at_next_key(&self) -> bool {
        let mut blanks_before = self.bytes[..self.at]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_whitespace());
        key_at(self.bytes, self.at).is_some() && blanks_before.any(|&byte| byte == b'\n')
    }

    fn string(&mut self, container: Container) -> bool {
        let rest = &self.bytes[self.at + 1..];
        let Some(length) = closing_quote(rest, container) else {
            self.at = self.bytes.len();
            return false;
        };
        write_string(&rest[..length], &mut self.out);
        self.at += 1 + length;
        // The closing quote may be missing.
        if rest.get(length) == Some(&b'"') {
            self.at += 1;
        }
        true
    }

    /// Writes a value that has no quotes, such as a number, `True` or `N/A`.
    fn bare_word(&mut self, container: Container) -> bool {
        let rest = &self.bytes[self.at..];
        let Some(length) = (0..rest.len()).find(|&at| ends_word(rest, at, container)) else {
            self.at = self.bytes.len();
            return false;
        };
        self.at += length;
        let word = String::from_utf8_lossy(rest[..length].trim_ascii());
        write_word(&word, &mut self.out);
        true
    }
}

/// Whether the byte at `at` ends the bare word that starts `text`.
fn ends_word(text: &[u8], at: usize, container: Container) -> bool {
    match text[at] {
        b'}' | b']' | b'{' | b'"' | b'\n' | b'\r' => true,
        b',' | b' ' | b'\t' if container == Container::Array => true,
        // In an object, a comma between two digits is a decimal comma, or groups thousands.
        b',' => {
            let follows_digit = at > 0 && text[at - 1].is_ascii_digit();
            let precedes_digit = text.get(at + 1).is_some_and(u8::is_ascii_digit);
            !(follows_digit && precedes_digit)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn mended(text: &[u8]) -> Value {
        serde_json::from_slice(&mend_event(text).ok().unwrap().json).unwrap()
    }

    #[test]
    fn names_survive_whatever_they_hold() {
        for name in [
            r#"one " quote"#,
            r#"say "hi""#,
            r#"cfg = {"layout": "rows", "tile": "wide"}(7): build"#,
            r#"d = {"name": "x", "pid": "y"}"#,
            "load(\"a\", \"b\")\n(1): <module>",
            "tab\tbell\x07",
            r"D:\proj\nets\utils\train.py",
            r"D:\runs\",
            r#"x = [{"a": "b"}, {"c": "d"}]"#,
        ] {
            let event = format!(
                r#"{{"ph": "X", "name": "{name}", "pid": 1, "args": {{"n": "{name}", "k": 2}}}}"#
            );
            let want = json!({"ph": "X", "name": name, "pid": 1, "args": {"n": name, "k": 2}});
            assert_eq!(mended(event.as_bytes()), want, "{name}");
        }
    }

    #[test]
    fn values_and_commas_are_mended() {
        for (text, want) in [
            (r#"{"a": , "b": }"#, json!({"a": null, "b": null})),
            (
                r#"{"a": inf, "b": -nan(ind), "c": [NaN, 1], "d": N/A}"#,
                json!({"a": null, "b": null, "c": [null, 1], "d": null}),
            ),
            (
                r#"{"a": 0,5, "grid": [128,1,1], "b": 1.234,5}"#,
                json!({"a": 0.5, "grid": [128, 1, 1], "b": 1234.5}),
            ),
            (
                r#"{"a": 1 "b": "x" "c": [1, 2,],}"#,
                json!({"a": 1, "b": "x", "c": [1, 2]}),
            ),
            (
                r#"{"a": [1, 2, "b": True, "c": 1e999}"#,
                json!({"a": [1, 2], "b": true, "c": null}),
            ),
            (
                r#"{"a": ["x"y", "c\"], "b": 1}"#,
                json!({"a": ["x\"y", "c\\"], "b": 1}),
            ),
            (
                r#"{"name": "open, "pid": 1}"#,
                json!({"name": "open", "pid": 1}),
            ),
            (
                r#"{"a": "\"kept\" \u00e9", "b": nan}"#,
                json!({"a": "\"kept\" é", "b": null}),
            ),
        ] {
            assert_eq!(mended(text.as_bytes()), want, "{text}");
        }
        assert_eq!(
            mended(b"{\"a\": \"x\xe2\x82\", \"b\": 1}"),
            json!({"a": "x\u{fffd}", "b": 1})
        );
    }

    #[test]
    fn half_a_number_is_no_value() {
        assert_eq!(mended(br#"{"ts": 5, "dur": 1"#), json!({"ts": 5}));
    }
}
