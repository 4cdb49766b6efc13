//! Text from a trace stays text: never an escape sequence, markup or a spreadsheet formula.

#[cfg(feature = "charts")]
use std::io::{self, Write};

/// Whether the character is a control character, or one that reorders or hides the text around it.
fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// The text as one line that a terminal or an XML parser shows as it is.
pub(crate) fn printable(text: &str) -> String {
    text.chars()
        .map(|c| match c {
            '\n' | '\t' | '\r' => ' ',
            _ if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
            _ => c,
        })
        .collect()
}

/// Passes JSON on, with every unprintable character written as an escape such as `\u202e`. JSON
/// itself escapes only the control characters below a blank. Each write must hold whole characters.
#[cfg(feature = "charts")]
pub(super) struct JsonForTerminal<W>(pub W);

#[cfg(feature = "charts")]
impl<W: Write> Write for JsonForTerminal<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        if json.iter().all(|&byte| byte < 0x7f) {
            self.0.write_all(json)?;
            return Ok(json.len());
        }
        for c in String::from_utf8_lossy(json).chars() {
            // The line breaks that lay the JSON out are unprintable too, and have to stay.
            if c >= '\u{7f}' && is_unprintable(c) {
                write!(self.0, "\\u{:04x}", c as u32)?;
            } else {
                write!(self.0, "{c}")?;
            }
        }
        Ok(json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// Escapes the text for Markdown, where it can then make no markup, formula, mention or link.
#[cfg(feature = "charts")]
pub(super) fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    // A space without width keeps a URL from turning into a link.
    for c in printable(text).replace("://", ":\u{200b}//").chars() {
        match c {
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '&' => escaped.push_str("&amp;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => {
                escaped.extend(['\\', c])
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Escapes the text for an element, or for an attribute's value in double quotes.
pub(super) fn xml(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
#[cfg(feature = "charts")]
pub(super) fn spreadsheet(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text
    }
}
