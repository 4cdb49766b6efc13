//! Splits an expression's text into words, literals and symbols.

use super::value::Value;

/// Longer symbols come first, so that `**` is not read as two `*`.
const SYMBOLS: [&str; 20] = [
    "**", "//", "<=", ">=", "==", "!=", "+", "-", "*", "/", "%", "<", ">", "(", ")", "[", "]", ",",
    ":", ".",
];

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub kind: TokenKind,
}

#[derive(Clone, Debug)]
pub(super) enum TokenKind {
    Literal(Value),
    Word,
    Symbol,
}

pub(super) fn tokens(text: &str) -> Result<Vec<Token<'_>>, String> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let token = first_token(rest)?;
        rest = rest[token.text.len()..].trim_start();
        tokens.push(token);
    }
    Ok(tokens)
}

fn first_token(rest: &str) -> Result<Token<'_>, String> {
    let first = rest.chars().next().unwrap_or_default();
    // A number may start with its decimal point, as in `.5`.
    let after_point = rest.strip_prefix('.').unwrap_or(rest);
    if after_point.starts_with(|c: char| c.is_ascii_digit()) {
        let text = &rest[..number_length(rest)];
        let value = number(text).ok_or_else(|| format!("`{text}` is no number"))?;
        return Ok(Token {
            text,
            kind: TokenKind::Literal(value),
        });
    }
    if is_in_word(first) {
        return Ok(Token {
            text: rest.split(|c| !is_in_word(c)).next().unwrap_or(rest),
            kind: TokenKind::Word,
        });
    }
    if first == '\'' || first == '"' {
        let (inside, _) = rest[1..].split_once(first).ok_or("a quote is not closed")?;
        return Ok(Token {
            text: &rest[..inside.len() + 2],
            kind: TokenKind::Literal(Value::Text(inside.into())),
        });
    }
    match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        Some(symbol) => Ok(Token {
            text: symbol,
            kind: TokenKind::Symbol,
        }),
        None if first == '^' => Err("`^` is no operator here; a power is written `**`".to_owned()),
        None => Err(format!("`{first}` is no operator; use + - * / // % or **")),
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the number at the start of `rest`. The sign in `1e+3` is a part of the number,
/// but the sign in `0x1e+1` is an addition.
fn number_length(rest: &str) -> usize {
    let is_hexadecimal = rest.starts_with("0x");
    let mut previous = ' ';
    for (offset, c) in rest.char_indices() {
        let is_exponent_sign = matches!(c, '+' | '-') && previous == 'e' && !is_hexadecimal;
        if !(c.is_ascii_alphanumeric() || c == '_' || c == '.' || is_exponent_sign) {
            return offset;
        }
        previous = c;
    }
    rest.len()
}

fn number(text: &str) -> Option<Value> {
    let digits = text.replace('_', "");
    for (prefix, radix) in [("0x", 16), ("0o", 8), ("0b", 2)] {
        if let Some(digits) = digits.strip_prefix(prefix) {
            return i128::from_str_radix(digits, radix).ok().map(Value::Int);
        }
    }
    digits
        .parse()
        .map(Value::Int)
        .or_else(|_| digits.parse().map(Value::Float))
        .ok()
}
