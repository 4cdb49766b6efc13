//! Damaged strings and bare words: where they end, and how to write them as JSON.

use crate::read::kineto::json::boundary::{is_event_key, key_at, skip_blanks};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Place {
    /// A member of an event itself, whose keys are few and known.
    Event,
    Object,
    Array,
}

/// How far past a likely closing quote to look for a likelier one. It keeps mending linear.
const QUOTE_LOOKAHEAD: usize = 2048;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Likelihood {
    No,
    Possible,
    Likely,
    Certain,
}

/// How well what follows a quote fits its being the closing one.
fn fit_after(rest: &[u8], quote: usize, place: Place) -> Likelihood {
    let next = skip_blanks(rest, quote + 1);
    let beyond = skip_blanks(rest, next + 1);
    let of_key = |at: usize| match key_at(rest, at) {
        Some(key) if place != Place::Event || is_event_key(key) => Likelihood::Likely,
        Some(_) => Likelihood::Possible,
        None => Likelihood::No,
    };
    match (rest.get(next), rest.get(beyond), place) {
        (None, ..) | (Some(b',' | b']' | b'}'), None, _) => Likelihood::Possible,
        (Some(b']'), Some(b',' | b']' | b'}'), Place::Array) => Likelihood::Likely,
        (Some(b','), Some(b'"' | b'[' | b'{' | b']' | b'-' | b'0'..=b'9'), Place::Array) => {
            Likelihood::Likely
        }
        (Some(b',' | b']'), _, Place::Array) => Likelihood::Possible,
        (Some(b'"'), _, Place::Array) if next > quote + 1 => Likelihood::Possible,
        (_, _, Place::Array) => Likelihood::No,
        (Some(b'}'), Some(b',' | b']' | b'}' | b'{'), Place::Object) => Likelihood::Likely,
        (Some(b'}'), Some(b',' | b']' | b'}' | b'{'), _)
        | (Some(b','), Some(b'}' | b',' | b'{'), _) => Likelihood::Possible,
        (Some(b'}'), Some(b'"'), _) if key_at(rest, beyond).is_some() => Likelihood::Possible,
        (Some(b','), ..) => of_key(beyond),
        _ => of_key(next),
    }
}

/// The length of the string whose text starts `rest`.
pub(crate) fn closing_quote(rest: &[u8], place: Place) -> Option<usize> {
    let mut best = None;
    let mut best_fit = Likelihood::No;
    let mut open_braces = 0_i64;
    let mut seen_bare_quote = false;
    let mut escaped = false;
    for (at, &byte) in rest.iter().enumerate() {
        match byte {
            _ if best.is_some_and(|best| at > best + QUOTE_LOOKAHEAD) => break,
            b'{' => open_braces += 1,
            b'}' => open_braces -= 1,
            b'"' => {
                let mut fit = fit_after(rest, at, place);
                if escaped && !ends_windows_path(rest, at, place) {
                    fit = Likelihood::No;
                } else if (fit > Likelihood::No
                    && !seen_bare_quote
                    && !may_end_early(rest, at, place))
                    || (fit == Likelihood::Likely && open_braces == 0)
                {
                    fit = Likelihood::Certain;
                } else if !seen_bare_quote
                    && place == Place::Event
                    && at > 0
                    && rest[..at].trim_ascii_end().ends_with(b",")
                {
                    // The closing quote is missing, and this one opens the next key.
                    if key_at(rest, at).is_some_and(is_event_key) && open_braces == 0 {
                        return Some(rest[..at].trim_ascii_end().len() - 1);
                    }
                }
                if fit > best_fit {
                    (best, best_fit) = (Some(at), fit);
                }
                // Past the end of the enclosing object, later quotes belong to other strings.
                if best_fit == Likelihood::Certain
                    || (best.is_some() && open_braces < 0 && place != Place::Event)
                {
                    break;
                }
                seen_bare_quote |= !escaped;
            }
            _ => {}
        }
        escaped = byte == b'\\' && !escaped;
    }
    best
}

/// Ending an event at a quote is a guess, which a later quote that fits better overrules.
fn may_end_early(rest: &[u8], quote: usize, place: Place) -> bool {
    let next = skip_blanks(rest, quote + 1);
    let key = if rest.get(next) == Some(&b',') {
        skip_blanks(rest, next + 1)
    } else {
        next
    };
    place == Place::Event && !key_at(rest, key).is_some_and(starts_with_letter)
}

pub(crate) fn starts_with_letter(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphabetic)
}

/// Whether a backslash and a quote end the string, as in `"D:\runs\"`, instead of escaping.
fn ends_windows_path(rest: &[u8], quote: usize, place: Place) -> bool {
    let next = skip_blanks(rest, quote + 1);
    let is_unescaped_path = || quote < QUOTE_LOOKAHEAD && !has_valid_escapes(&rest[..quote - 1]);
    match rest.get(next) {
        Some(b',') if place == Place::Array => {
            rest.get(skip_blanks(rest, next + 1)) == Some(&b'"') && is_unescaped_path()
        }
        Some(b',') => key_at(rest, skip_blanks(rest, next + 1)).is_some(),
        Some(b'}' | b']') => {
            let comma = skip_blanks(rest, next + 1);
            let key_follows = rest.get(comma) == Some(&b',')
                && key_at(rest, skip_blanks(rest, comma + 1)).is_some_and(starts_with_letter);
            key_follows || rest[quote..next].contains(&b'\n') || is_unescaped_path()
        }
        _ => false,
    }
}

fn has_valid_escapes(text: &[u8]) -> bool {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit * 16 + char::from(digit).to_digit(16)?)
        })
    };
    let mut at = 0;
    while let Some(found) = memchr::memchr(b'\\', &text[at..]) {
        at += found;
        at += match (text.get(at + 1), unit(at)) {
            (Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'), _) => 2,
            (_, Some(0xd800..=0xdbff)) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => 12,
            (_, Some(0..=0xd7ff | 0xe000..)) => 6,
            _ => return false,
        };
    }
    true
}

/// One backslash that is no escape shows that the writer escaped none, so all are then literal.
pub(crate) fn write_string(text: &[u8], out: &mut Vec<u8>) {
    let keep_escapes = has_valid_escapes(text);
    let mut escaped = false;
    out.push(b'"');
    for &byte in String::from_utf8_lossy(text).as_bytes() {
        match byte {
            b'\\' if !keep_escapes => out.extend(b"\\\\"),
            b'"' if !escaped => out.extend(b"\\\""),
            b'\n' => out.extend(b"\\n"),
            0..0x20 => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
        escaped = keep_escapes && byte == b'\\' && !escaped;
    }
    out.push(b'"');
}

pub(crate) fn write_word(word: &str, out: &mut Vec<u8>) {
    let lower = word.to_ascii_lowercase();
    let number = with_decimal_point(&lower);
    let unsigned = lower.trim_start_matches(['+', '-']);
    let is_not_a_number = unsigned.starts_with("nan") || unsigned.starts_with("1.#");
    match number.parse::<f64>() {
        Ok(value) if !value.is_finite() => out.extend(b"null"),
        Ok(_)
            if serde_json::from_str::<serde::de::IgnoredAny>(&number).is_ok()
                && number.len() < 64 =>
        {
            out.extend(number.bytes())
        }
        Ok(value) => out.extend(serde_json::Value::from(value).to_string().bytes()),
        Err(_) if lower == "true" || lower == "false" => out.extend(lower.bytes()),
        Err(_) if is_not_a_number || matches!(unsigned, "" | "null" | "none" | "n/a") => {
            out.extend(b"null")
        }
        Err(_) => write_string(word.as_bytes(), out),
    }
}

/// Of two kinds of mark the last is the decimal one; a mark that repeats groups thousands.
fn with_decimal_point(number: &str) -> String {
    let Some(last) = number.rfind([',', '.']) else {
        return number.to_owned();
    };
    let (whole, rest) = number.split_at(last);
    let point = if whole.contains(&rest[..1]) { "" } else { "." };
    format!("{}{point}{}", whole.replace([',', '.'], ""), &rest[1..])
}
