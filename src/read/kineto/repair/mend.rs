//! Rewrites one damaged JSON object as valid JSON, by what its writer must have meant.

use crate::read::MAX_DEPTH;
use crate::read::kineto::json::boundary::{key_at, skip_blanks};
use crate::read::kineto::repair::mend_text::{
    Place, closing_quote, starts_with_letter, write_string, write_word,
};
use memchr::memchr_iter;

pub(crate) struct TooDeep;

pub(crate) struct Mended {
    pub json: Vec<u8>,
    pub consumed: usize,
    /// False when the bytes ran out first; the member that was cut is then left out.
    pub closed: bool,
}

/// `bytes` start with `{`.
pub(crate) fn mend_event(bytes: &[u8]) -> Result<Mended, TooDeep> {
    mend(bytes, Place::Event)
}

pub(crate) fn mend_metadata(bytes: &[u8]) -> Result<Mended, TooDeep> {
    mend(bytes, Place::Object)
}

fn mend(bytes: &[u8], place: Place) -> Result<Mended, TooDeep> {
    let mut mender = Mender {
        bytes,
        at: 0,
        out: Vec::new(),
        in_event: place == Place::Event,
    };
    let closed = mender.object(place, 1)?;
    Ok(Mended {
        json: mender.out,
        consumed: mender.at.min(bytes.len()),
        closed,
    })
}

/// Its methods return whether their value was whole.
struct Mender<'a> {
    bytes: &'a [u8],
    at: usize,
    out: Vec<u8>,
    in_event: bool,
}

impl Mender<'_> {
    fn peek(&mut self) -> Option<u8> {
        self.at = skip_blanks(self.bytes, self.at);
        self.bytes.get(self.at).copied()
    }

    fn separate(&mut self, opened_at: usize) {
        if self.out.len() > opened_at {
            self.out.extend(b", ");
        }
    }

    fn object(&mut self, place: Place, depth: usize) -> Result<bool, TooDeep> {
        self.at += 1;
        self.out.push(b'{');
        let opened_at = self.out.len();
        let closed = loop {
            match self.peek() {
                None => break false,
                Some(b'}') => {
                    self.at += 1;
                    break true;
                }
                // The closing brace is missing, and this belongs to what encloses the object.
                Some(b'{' | b']') if self.in_event || depth > 1 => break true,
                Some(b'"') => {
                    let before = self.out.len();
                    self.separate(opened_at);
                    let is_container = self.key().then(|| matches!(self.peek(), Some(b'{' | b'[')));
                    let whole = is_container.is_some() && self.value(place, depth)?;
                    // An event that lacks only closing braces keeps what its `args` hold.
                    let keeps_part = self.in_event && is_container == Some(true);
                    if !whole && !keeps_part {
                        self.out.truncate(before);
                    }
                }
                Some(_) => self.at += 1,
            }
        };
        self.out.push(b'}');
        Ok(closed)
    }

    fn key(&mut self) -> bool {
        let start = self.at + 1;
        let rest = &self.bytes[start..];
        let before_colon = |&quote: &usize| rest.get(skip_blanks(rest, quote + 1)) == Some(&b':');
        let Some(length) = memchr_iter(b'"', rest).take(3).find(before_colon) else {
            self.at = memchr_iter(b'"', rest)
                .next()
                .map_or(self.bytes.len(), |quote| start + quote + 1);
            return false;
        };
        write_string(&rest[..length], &mut self.out);
        self.out.extend(b": ");
        self.at = start + skip_blanks(rest, length + 1) + 1;
        true
    }

    fn array(&mut self, depth: usize) -> Result<bool, TooDeep> {
        self.at += 1;
        self.out.push(b'[');
        let opened_at = self.out.len();
        let mut commas = 1;
        let closed = loop {
            match self.peek() {
                None => break false,
                Some(b']') => {
                    self.at += 1;
                    break true;
                }
                Some(b'}') => break true,
                // A key inside an array means that the bracket is missing.
                Some(b'"') if key_at(self.bytes, self.at).is_some_and(starts_with_letter) => {
                    break true;
                }
                Some(b',') => {
                    self.at += 1;
                    commas += 1;
                    if commas > 1 {
                        self.separate(opened_at);
                        self.out.extend(b"null");
                    }
                }
                Some(_) => {
                    commas = 0;
                    let before = self.out.len();
                    let from = self.at;
                    self.separate(opened_at);
                    if !self.value(Place::Array, depth)? {
                        self.out.truncate(before);
                    }
                    self.at = self.at.max(from + 1);
                }
            }
        };
        self.out.push(b']');
        Ok(closed)
    }

    fn value(&mut self, place: Place, depth: usize) -> Result<bool, TooDeep> {
        let next = self.peek();
        let is_next_key = place != Place::Array && self.is_next_key();
        match next {
            None => return Ok(false),
            Some(b'{' | b'[') if depth >= MAX_DEPTH => return Err(TooDeep),
            Some(b'{') => return self.object(Place::Object, depth + 1),
            Some(b'[') => return self.array(depth + 1),
            Some(b',' | b'}' | b']') => self.out.extend(b"null"),
            Some(b'"') if is_next_key => self.out.extend(b"null"),
            Some(b'"') => return Ok(self.string(place)),
            Some(_) => return Ok(self.bare_word(place)),
        }
        Ok(true)
    }

    /// Both the value and its comma are missing, and the next member starts a line.
    fn is_next_key(&self) -> bool {
        let mut blanks = self.bytes[..self.at]
            .iter()
            .rev()
            .take_while(|byte| byte.is_ascii_whitespace());
        key_at(self.bytes, self.at).is_some() && blanks.any(|&byte| byte == b'\n')
    }

    fn string(&mut self, place: Place) -> bool {
        let rest = &self.bytes[self.at + 1..];
        let Some(length) = closing_quote(rest, place) else {
            self.at = self.bytes.len();
            return false;
        };
        write_string(&rest[..length], &mut self.out);
        self.at += length + 1 + usize::from(rest.get(length) == Some(&b'"'));
        true
    }

    fn bare_word(&mut self, place: Place) -> bool {
        let rest = &self.bytes[self.at..];
        let digit_at = |at: usize| rest.get(at).is_some_and(u8::is_ascii_digit);
        let ends_word = |at: usize| match rest[at] {
            b',' => place == Place::Array || at == 0 || !digit_at(at - 1) || !digit_at(at + 1),
            b' ' | b'\t' => place == Place::Array,
            byte => matches!(byte, b'}' | b']' | b'{' | b'"' | b'\n' | b'\r'),
        };
        let Some(length) = (0..rest.len()).find(|&at| ends_word(at)) else {
            self.at = self.bytes.len();
            return false;
        };
        self.at += length;
        write_word(
            &String::from_utf8_lossy(rest[..length].trim_ascii()),
            &mut self.out,
        );
        true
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
