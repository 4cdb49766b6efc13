//! Parses a chunk with simd-json, walks the result, and maps its keys back to the text.
//!
//! simd-json gives a *tape*: one flat list of nodes in the order of the text, in which an object or
//! array says how many of the following nodes lie inside it. Walking the tape allocates nothing.
//!
//! ```text
//! {"a": [1, 2]}     Object(4 inside)  "a"  Array(2 inside)  1  2
//! ```

use super::number::nanoseconds;
use super::scan::{leading_comma, skip_blanks};
use crate::read::limits::MAX_DEPTH;
use crate::trace::Label;
use simd_json::{Buffers, INPUT_PADDING, Node, StaticNode, Tape};
use std::ops::Range;

/// Above this, a float no longer holds every whole number.
const MAX_EXACT_IN_FLOAT: i128 = 1 << 53;

/// simd-json's working memory, for values that nest at most `max_depth` deep.
pub(crate) fn parser_buffers(max_depth: usize) -> Buffers {
    // The buffers grow as needed.
    const INITIAL_BYTES: usize = 1024;
    Buffers::with_max_depth(INITIAL_BYTES, max_depth)
}

/// The memory that parsing needs, kept from chunk to chunk.
pub(crate) struct TapeBuffers {
    /// The parser unescapes strings in place, so it gets a copy of the text.
    copy: Vec<u8>,
    buffers: Buffers,
    /// An empty tape, kept for its capacity.
    tape: Option<Tape<'static>>,
}

impl TapeBuffers {
    pub fn new() -> Self {
        Self {
            copy: Vec::new(),
            // The brackets that are put around a chunk take one more level.
            buffers: parser_buffers(MAX_DEPTH + 1),
            tape: None,
        }
    }

    /// Parses the text of a chunk, and hands `visit` the array of its events. Returns `None` if the
    /// text is not valid JSON.
    pub fn with_events<T>(
        &mut self,
        text: &[u8],
        visit: impl FnOnce(Value, Text) -> T,
    ) -> Option<T> {
        self.with_events_in(text, 0..text.len(), visit)
    }

    /// Likewise for some of the events of a chunk. Offsets still count from the start of the chunk.
    pub fn with_events_in<T>(
        &mut self,
        chunk: &[u8],
        part: Range<usize>,
        visit: impl FnOnce(Value, Text) -> T,
    ) -> Option<T> {
        let text = &chunk[part.clone()];
        // Between brackets, and without its leading comma, a chunk is a JSON array.
        self.copy.clear();
        self.copy.push(b'[');
        self.copy.extend_from_slice(text);
        if let Some(comma) = leading_comma(text) {
            self.copy[comma + 1] = b' ';
        }
        self.copy.push(b']');
        let length = self.copy.len();
        self.copy.resize(length + INPUT_PADDING, b' ');

        let text = Text {
            bytes: chunk,
            copy_address: (self.copy.as_ptr() as usize + 1).wrapping_sub(part.start),
        };
        let mut tape = self.tape.take().unwrap_or_else(Tape::null).reset();
        let parsed =
            simd_json::fill_tape_padded(&mut self.copy, length, &mut self.buffers, &mut tape);
        let result = match parsed {
            Ok(()) => Some(visit(Value(&tape.0), text)),
            // Repair finds the fault again, and reports its position.
            Err(_) => None,
        };
        self.tape = Some(tape.reset());
        result
    }
}

/// One value on the tape: its node, and the nodes of everything inside it.
#[derive(Clone, Copy)]
pub(crate) struct Value<'t>(&'t [Node<'t>]);

/// Splits nodes into their first value and the rest.
fn split_value<'t>(nodes: &'t [Node<'t>]) -> Option<(Value<'t>, &'t [Node<'t>])> {
    let length = match nodes.first()? {
        Node::Object { count, .. } | Node::Array { count, .. } => count + 1,
        _ => 1,
    };
    let (value, rest) = nodes.split_at_checked(length)?;
    Some((Value(value), rest))
}

impl<'t> Value<'t> {
    /// Stands in for a value that is not there. It has no items, members or text.
    pub const MISSING: Self = Self(&[]);

    pub fn is_array(self) -> bool {
        matches!(self.0.first(), Some(Node::Array { .. }))
    }

    fn is_object(self) -> bool {
        matches!(self.0.first(), Some(Node::Object { .. }))
    }

    fn is_float(self) -> bool {
        matches!(self.0.first(), Some(Node::Static(StaticNode::F64(_))))
    }

    /// The items of an array. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Value<'t>> {
        let mut rest = if self.is_array() { &self.0[1..] } else { &[] };
        std::iter::from_fn(move || {
            let (item, after) = split_value(rest)?;
            rest = after;
            Some(item)
        })
    }

    /// The keys and values of an object. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (&'t str, Value<'t>)> {
        let mut rest = if self.is_object() { &self.0[1..] } else { &[] };
        std::iter::from_fn(move || {
            let (Node::String(key), after_key) = rest.split_first()? else {
                return None;
            };
            let (value, after) = split_value(after_key)?;
            rest = after;
            Some((*key, value))
        })
    }

    /// The text of an object's first member with the given key, if that member is a string.
    pub fn text_of(self, wanted_key: &str) -> Option<&'t str> {
        let (_, value) = self.members().find(|(key, _)| *key == wanted_key)?;
        value.text()
    }

    pub fn text(self) -> Option<&'t str> {
        match self.0.first()? {
            Node::String(text) => Some(text),
            _ => None,
        }
    }

    /// Any number, quoted or not.
    pub fn float(self) -> Option<f64> {
        match self.0.first()? {
            Node::Static(StaticNode::F64(value)) => Some(*value),
            Node::String(text) => text.trim().parse().ok(),
            _ => self.integer().map(|value| value as f64),
        }
    }

    /// A whole number, even if it is quoted, or if a tool has saved it again as a float.
    pub fn integer(self) -> Option<i128> {
        match self.0.first()? {
            Node::Static(StaticNode::I64(value)) => Some(i128::from(*value)),
            Node::Static(StaticNode::U64(value)) => Some(i128::from(*value)),
            Node::Static(StaticNode::F64(value)) if value.fract() == 0.0 => Some(*value as i128),
            Node::String(text) => text.trim().parse().ok(),
            _ => None,
        }
    }

    pub fn unsigned(self) -> Option<u64> {
        self.integer()?.try_into().ok()
    }

    /// Appends bytes that tell this value from every other, to key a cache. Booleans and `null`,
    /// which no accessor reads, all count as one value.
    pub fn fingerprint(self, out: &mut Vec<u8>) {
        for node in self.0 {
            match *node {
                Node::String(text) => {
                    push_tagged(0, text.len() as u64, out);
                    out.extend_from_slice(text.as_bytes());
                }
                Node::Array { count, .. } | Node::Object { count, .. } => {
                    push_tagged(1, count as u64, out)
                }
                Node::Static(StaticNode::I64(value)) => push_tagged(2, value as u64, out),
                Node::Static(StaticNode::U64(value)) => push_tagged(3, value, out),
                Node::Static(StaticNode::F64(value)) => push_tagged(4, value.to_bits(), out),
                Node::Static(_) => push_tagged(5, 0, out),
            }
        }
    }
}

/// Appends a byte for the type of a node, and eight for its number, in a single write.
#[inline]
fn push_tagged(tag: u8, number: u64, out: &mut Vec<u8>) {
    let tagged = u128::from(number) << 8 | u128::from(tag);
    out.extend_from_slice(&tagged.to_le_bytes()[..9]);
}

/// The text of a chunk, with the means to find a member of the tape in it.
///
/// The tape has no offsets, but its strings point into the copy that was parsed. So the address of
/// a key gives its offset. Every `key` passed to these methods must be a key from the tape itself,
/// and not merely an equal string.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub bytes: &'a [u8],
    /// The address that `bytes[0]` would have in the copy.
    copy_address: usize,
}

impl Text<'_> {
    /// The offset of a key's opening quote.
    pub fn key_start(self, key: &str) -> usize {
        (key.as_ptr() as usize).wrapping_sub(self.copy_address) - 1
    }

    /// The offset of the value that follows a key.
    pub fn value_start(self, key: &str) -> usize {
        // A key with escapes is longer in the text, so the colon is searched for. No key that is
        // read here holds a colon itself.
        let after_quotes = self.key_start(key) + key.len() + 2;
        let before_colon = self.bytes[after_quotes..]
            .iter()
            .take_while(|&&byte| byte != b':')
            .count();
        skip_blanks(self.bytes, after_quotes + before_colon + 1)
    }

    /// A member's time in nanoseconds. It is read from the text, as the tape's float is too coarse.
    pub fn time(self, key: &str) -> Option<i64> {
        nanoseconds(&self.bytes[self.value_start(key)..])
    }

    /// A member's id, which may be a number of any size or a string.
    pub fn label(self, key: &str, value: Value) -> Option<Label> {
        let Some(mut number) = value.integer() else {
            return value.text().map(Label::text);
        };
        // Beyond 64 bits the tape holds a float, which has lost the digits that tell ids apart.
        if value.is_float() && number > MAX_EXACT_IN_FLOAT {
            number = wrapping_integer(&self.bytes[self.value_start(key)..]);
        }
        Some(Label::number(number as i64))
    }
}

/// The number that the leading digits spell. Its lowest bits are right however long it is.
fn wrapping_integer(text: &[u8]) -> i128 {
    let mut number = 0_i128;
    for digit in text.iter().take_while(|byte| byte.is_ascii_digit()) {
        number = number
            .wrapping_mul(10)
            .wrapping_add(i128::from(digit - b'0'));
    }
    number
}
