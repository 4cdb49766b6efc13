//! Guesses where a string ends, when its writer did not escape the quotes inside it.
//!
//! Each quote is judged by how well the text after it goes on as JSON. The first quote that is
//! certain wins, or else the first of those that fit best:
//!
//! ```text
//! "name": "say "hi" twice", "pid": 1
//!              ^  ^      ^ certain: a comma and one of an event's keys follow
//!              no no
//! ```

use super::literals::has_valid_escapes;
use crate::read::kineto::json::{is_event_key, key_at, skip_blanks, skip_comma};

/// How far past a fitting quote to look for one that fits better. The limit keeps mending linear.
const MAX_LOOKAHEAD_BYTES: usize = 2048;

/// What a value is directly inside of, which decides what may follow the value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Container {
    /// An event itself, whose keys are few and known.
    Event,
    /// Any other object.
    Object,
    Array,
}

/// How likely a quote is to be the closing one.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Fit {
    No,
    Possible,
    Likely,
    Certain,
}

/// The length of a string. `text` starts just after the opening quote, and runs on past the string.
/// `None` if no quote could close the string.
pub(super) fn closing_quote(text: &[u8], container: Container) -> Option<usize> {
    let mut search = Search {
        text,
        container,
        open_braces: 0,
        has_passed_bare_quote: false,
    };
    let mut best = None;
    let mut best_fit = Fit::No;
    let mut is_escaped = false;
    for (at, &byte) in text.iter().enumerate() {
        if best.is_some_and(|best| at > best + MAX_LOOKAHEAD_BYTES) {
            break;
        }
        match byte {
            b'{' => search.open_braces += 1,
            b'}' => search.open_braces -= 1,
            b'"' => {
                let mut fit = Fit::No;
                if !is_escaped || ends_windows_path(text, at, container) {
                    fit = search.fit_of(at);
                    if fit != Fit::Certain
                        && let Some(length) = search.length_if_unclosed(at)
                    {
                        return Some(length);
                    }
                }
                if fit > best_fit {
                    best = Some(at);
                    best_fit = fit;
                }
                // Past the end of the enclosing object, later quotes belong to other strings.
                let has_left_object = search.open_braces < 0 && container != Container::Event;
                if best_fit == Fit::Certain || (best.is_some() && has_left_object) {
                    break;
                }
                search.has_passed_bare_quote |= !is_escaped;
            }
            _ => {}
        }
        is_escaped = byte == b'\\' && !is_escaped;
    }
    best
}

/// What is known about the text before the quote that is being judged.
struct Search<'a> {
    text: &'a [u8],
    container: Container,
    /// How many more braces have opened than closed. A name can hold a Python dict, whose quotes
    /// are followed by what looks like keys.
    open_braces: i64,
    /// Whether an earlier quote without a backslash was taken to be part of the string.
    has_passed_bare_quote: bool,
}

impl Search<'_> {
    fn fit_of(&self, quote: usize) -> Fit {
        let fit = match self.container {
            Container::Array => fit_in_array(self.text, quote),
            container => fit_in_object(self.text, quote, container),
        };
        // Most strings are not damaged, so the first quote is believed if it fits at all.
        let is_first_and_fits =
            fit > Fit::No && !self.has_passed_bare_quote && !self.is_doubtful_in_event(quote);
        let is_likely_outside_braces = fit == Fit::Likely && self.open_braces == 0;
        if is_first_and_fits || is_likely_outside_braces {
            return Fit::Certain;
        }
        fit
    }

    /// Whether closing the string here would also end its event, as no further key follows. That is
    /// a guess, which a later quote that fits better overrules.
    fn is_doubtful_in_event(&self, quote: usize) -> bool {
        self.container == Container::Event
            && !is_word_key_at(self.text, skip_comma(self.text, quote + 1))
    }

    /// The length of the string, if its closing quote is missing and this quote opens the event's
    /// next key, as in `"name": "open, "pid": 1`.
    fn length_if_unclosed(&self, quote: usize) -> Option<usize> {
        if self.container != Container::Event || self.has_passed_bare_quote || self.open_braces != 0
        {
            return None;
        }
        let string = self.text[..quote].trim_ascii_end().strip_suffix(b",")?;
        if !key_at(self.text, quote).is_some_and(is_event_key) {
            return None;
        }
        Some(string.len())
    }
}

/// How well the two tokens after a quote fit the end of an array's item.
fn fit_in_array(text: &[u8], quote: usize) -> Fit {
    let first = skip_blanks(text, quote + 1);
    let second = skip_blanks(text, first + 1);
    match (text.get(first), text.get(second)) {
        // The text runs out.
        (None, _) | (Some(b',' | b']' | b'}'), None) => Fit::Possible,
        // The array ends, and what encloses it goes on or ends too.
        (Some(b']'), Some(b',' | b']' | b'}')) => Fit::Likely,
        // Another item starts, or the array ends after a trailing comma.
        (Some(b','), Some(b'"' | b'[' | b'{' | b']' | b'-' | b'0'..=b'9')) => Fit::Likely,
        (Some(b',' | b']'), _) => Fit::Possible,
        // Another string starts after a blank, and the comma is missing.
        (Some(b'"'), _) if first > quote + 1 => Fit::Possible,
        _ => Fit::No,
    }
}

/// How well the two tokens after a quote fit the end of an object's member.
fn fit_in_object(text: &[u8], quote: usize, container: Container) -> Fit {
    let first = skip_blanks(text, quote + 1);
    let second = skip_blanks(text, first + 1);
    match (text.get(first), text.get(second)) {
        // The text runs out.
        (None, _) | (Some(b',' | b']' | b'}'), None) => Fit::Possible,
        // The object ends, and what encloses it goes on or ends too.
        (Some(b'}'), Some(b',' | b']' | b'}' | b'{')) => match container {
            Container::Object => Fit::Likely,
            _ => Fit::Possible,
        },
        // The object ends, and the comma before the next key is missing.
        (Some(b'}'), Some(b'"')) if key_at(text, second).is_some() => Fit::Possible,
        // A comma is trailing or doubled, or the closing brace is missing.
        (Some(b','), Some(b'}' | b',' | b'{')) => Fit::Possible,
        (Some(b','), _) => fit_of_next_key(text, second, container),
        _ => fit_of_next_key(text, first, container),
    }
}

/// How well the text at `at` fits the start of the object's next member.
fn fit_of_next_key(text: &[u8], at: usize, container: Container) -> Fit {
    match key_at(text, at) {
        None => Fit::No,
        Some(key) if container == Container::Event && !is_event_key(key) => Fit::Possible,
        Some(_) => Fit::Likely,
    }
}

/// Whether a key that starts with a letter is at `at`. Punctuation between two strings can look
/// like a key too.
pub(super) fn is_word_key_at(text: &[u8], at: usize) -> bool {
    key_at(text, at).is_some_and(|key| key.first().is_some_and(u8::is_ascii_alphabetic))
}

/// Whether a backslash and a quote end the string, as in `"D:\runs\"`, and are not an escape.
fn ends_windows_path(text: &[u8], quote: usize, container: Container) -> bool {
    let next = skip_blanks(text, quote + 1);
    let after_next = skip_blanks(text, next + 1);
    match text.get(next) {
        Some(b',') if container == Container::Array => {
            text.get(after_next) == Some(&b'"') && is_unescaped_path(text, quote)
        }
        Some(b',') => key_at(text, after_next).is_some(),
        Some(b'}' | b']') => {
            let key_follows = text.get(after_next) == Some(&b',')
                && is_word_key_at(text, skip_blanks(text, after_next + 1));
            let closes_on_new_line = text[quote..next].contains(&b'\n');
            key_follows || closes_on_new_line || is_unescaped_path(text, quote)
        }
        _ => false,
    }
}

/// Whether the text before the backslash at `quote - 1` has another backslash that is no escape.
/// Only a short text is checked, to keep mending linear.
fn is_unescaped_path(text: &[u8], quote: usize) -> bool {
    quote < MAX_LOOKAHEAD_BYTES && !has_valid_escapes(&text[..quote - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The string that is found at the start of the text.
    fn string_in(text: &str, container: Container) -> &str {
        &text[..closing_quote(text.as_bytes(), container).unwrap()]
    }

    #[test]
    fn bare_quotes_stay_inside_the_string() {
        let text = r#"say "hi" twice", "pid": 1}"#;
        assert_eq!(string_in(text, Container::Event), r#"say "hi" twice"#);
    }

    #[test]
    fn a_backslash_before_the_closing_quote_can_end_a_path() {
        let text = r#"D:\runs\", "k": 2}"#;
        assert_eq!(string_in(text, Container::Object), r"D:\runs\");
    }
}
