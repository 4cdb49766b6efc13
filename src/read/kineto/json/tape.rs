//! Walks simd-json's tape, and maps its keys back to the text.

use crate::read::kineto::json::boundary::skip_blanks;
use crate::trace::Label;
use simd_json::{Node, StaticNode};

/// One value: its node and those of everything inside it.
#[derive(Clone, Copy)]
pub(crate) struct Value<'t>(pub &'t [Node<'t>]);

fn split_value<'t>(nodes: &'t [Node<'t>]) -> Option<(Value<'t>, &'t [Node<'t>])> {
    let length = match nodes.first()? {
        Node::Object { count, .. } | Node::Array { count, .. } => count + 1,
        _ => 1,
    };
    nodes
        .split_at_checked(length)
        .map(|(value, rest)| (Value(value), rest))
}

impl<'t> Value<'t> {
    pub fn is_array(self) -> bool {
        matches!(self.0.first(), Some(Node::Array { .. }))
    }

    pub fn items(self) -> impl Iterator<Item = Value<'t>> {
        let mut rest = if self.is_array() { &self.0[1..] } else { &[] };
        std::iter::from_fn(move || {
            let (item, after) = split_value(rest)?;
            rest = after;
            Some(item)
        })
    }

    pub fn members(self) -> impl Iterator<Item = (&'t str, Value<'t>)> {
        let mut rest = if matches!(self.0.first(), Some(Node::Object { .. })) {
            &self.0[1..]
        } else {
            &[]
        };
        std::iter::from_fn(move || {
            let (Node::String(key), after_key) = rest.split_first()? else {
                return None;
            };
            let (value, after) = split_value(after_key)?;
            rest = after;
            Some((*key, value))
        })
    }

    pub fn text(self) -> Option<&'t str> {
        match self.0.first()? {
            Node::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn float(self) -> Option<f64> {
        match self.0.first()? {
            Node::Static(StaticNode::F64(value)) => Some(*value),
            Node::String(text) => text.trim().parse().ok(),
            _ => self.integer().map(|value| value as f64),
        }
    }

    /// Also from a quoted number, or a whole one that a tool re-saved as a float.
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

    /// Appends bytes that tell this value from every other, to key a cache.
    pub fn fingerprint(self, out: &mut Vec<u8>) {
        let mut tagged = |tag: u8, number: u64, text: &str| {
            out.extend_from_slice(&(u128::from(number) << 8 | u128::from(tag)).to_le_bytes()[..9]);
            out.extend_from_slice(text.as_bytes());
        };
        for node in self.0 {
            match *node {
                Node::String(text) => tagged(0, text.len() as u64, text),
                Node::Array { count, .. } | Node::Object { count, .. } => {
                    tagged(1, count as u64, "")
                }
                Node::Static(StaticNode::I64(value)) => tagged(2, value as u64, ""),
                Node::Static(StaticNode::U64(value)) => tagged(3, value, ""),
                Node::Static(StaticNode::F64(value)) => tagged(4, value.to_bits(), ""),
                Node::Static(_) => tagged(5, 0, ""),
            }
        }
    }
}

/// A chunk's text, and the address of the copy that the tape's strings point into.
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    pub bytes: &'a [u8],
    pub parsed_at: usize,
}

impl Text<'_> {
    /// The offset of a key's opening quote.
    pub fn key_start(self, key: &str) -> usize {
        key.as_ptr() as usize - self.parsed_at - 1
    }

    pub fn value_start(self, key: &str) -> usize {
        // An escaped key is longer in the text, but no key that is read here holds a colon.
        let after = self.key_start(key) + key.len() + 2;
        let colon = after
            + self.bytes[after..]
                .iter()
                .take_while(|&&byte| byte != b':')
                .count();
        skip_blanks(self.bytes, colon + 1)
    }

    pub fn time(self, key: &str) -> Option<i64> {
        crate::read::kineto::json::number::nanoseconds(&self.bytes[self.value_start(key)..])
    }

    pub fn label(self, key: &str, value: Value) -> Option<Label> {
        let number = match value.0.first()? {
            // Beyond 64 bits the tape holds a float, which has lost the digits that differ.
            Node::Static(StaticNode::F64(_)) => {
                let digits = self.bytes[self.value_start(key)..]
                    .iter()
                    .take_while(|byte| byte.is_ascii_digit());
                let exact = digits.fold(0_i128, |sum, digit| {
                    sum.wrapping_mul(10).wrapping_add(i128::from(digit - b'0'))
                });
                value
                    .integer()
                    .map(|rounded| if rounded > 1 << 53 { exact } else { rounded })
            }
            _ => value.integer(),
        };
        match number {
            Some(number) => Some(Label::number(number as i64)),
            None => value.text().map(Label::text),
        }
    }
}
