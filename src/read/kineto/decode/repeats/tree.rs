//! Finds which of many patterns a text begins with, in one pass over the text.
//!
//! The patterns form a radix tree, in which they share their common beginnings. A slot can only be
//! at the start of a node. With `_` for a slot, `a=_,b=x` and `a=_,b=y` give:
//!
//! ```text
//! a= ── _,b= ─┬─ x
//!             └─ y
//! ```

use super::pattern::{Filled, Slot};
use std::num::NonZeroU32;
use std::ops::Range;

/// No more patterns are kept once they take about this much memory.
const MAX_BYTES: usize = 4 << 20;

struct Node {
    /// The slot that comes before the text, if there is one.
    slot: Option<Slot>,
    /// A range of [`PatternTree::texts`].
    text: Range<u32>,
    /// The first byte of each child, which may stand for its slot, and the child's index.
    children: Vec<(u8, u32)>,
    /// The child to try if no other begins with the next byte: the only one, or the one with a slot.
    usual_child: Option<NonZeroU32>,
    /// Where a pattern ends, the index of its value.
    value: Option<u32>,
}

pub(super) struct PatternTree<T> {
    /// The first node is the root, which has no text.
    nodes: Vec<Node>,
    texts: Vec<u8>,
    values: Vec<T>,
}

impl<T> PatternTree<T> {
    pub fn new() -> Self {
        let root = Node {
            slot: None,
            text: 0..0,
            children: Vec::new(),
            usual_child: None,
            value: None,
        };
        Self {
            nodes: vec![root],
            texts: Vec::new(),
            values: Vec::new(),
        }
    }

    #[inline]
    fn text_of(&self, node: &Node) -> &[u8] {
        &self.texts[node.text.start as usize..node.text.end as usize]
    }

    /// The value of the pattern that `text` has from `at` on, and what is in its slots.
    #[inline]
    pub fn find(&self, text: &[u8], mut at: usize) -> Option<(&T, Filled)> {
        let mut filled = Filled::default();
        let mut node = &self.nodes[0];
        loop {
            node = &self.nodes[child_for(node, *text.get(at)?)? as usize];
            if let Some(slot) = node.slot {
                at = slot.fill(text, at, &mut filled)?;
            }
            let length = node.text.len();
            if !begin_alike(&text[at..], &self.texts[node.text.start as usize..], length) {
                return None;
            }
            at += length;
            if let Some(value) = node.value {
                filled.end = at;
                return Some((&self.values[value as usize], filled));
            }
        }
    }

    /// No pattern may be the beginning of another, and no whole event is.
    pub fn insert(&mut self, mut pattern: &[u8], value: T) {
        let size =
            self.texts.len() + 2 * size_of_val(&self.nodes[..]) + size_of_val(&self.values[..]);
        if size + pattern.len() > MAX_BYTES {
            return;
        }
        let mut index = 0;
        while let Some(&first) = pattern.first() {
            let slot = Slot::of_byte(first);
            pattern = &pattern[usize::from(slot.is_some())..];
            let known_child = self.nodes[index]
                .children
                .iter()
                .find(|&&(byte, _)| byte == first);
            index = match known_child {
                Some(&(_, child)) => child as usize,
                None => self.add_child(index, first, pattern),
            };
            let text = self.text_of(&self.nodes[index]);
            let shared = text.iter().zip(pattern).take_while(|(a, b)| a == b).count();
            if shared < text.len() {
                self.split(index, shared);
            }
            pattern = &pattern[shared..];
        }
        if self.nodes[index].value.is_none() {
            self.nodes[index].value = Some(self.values.len() as u32);
            self.values.push(value);
        }
    }

    /// Adds a node with the text of `pattern` up to its next slot, and returns its index.
    fn add_child(&mut self, parent: usize, first: u8, pattern: &[u8]) -> usize {
        let start = self.texts.len() as u32;
        self.texts.extend(
            pattern
                .iter()
                .take_while(|&&byte| Slot::of_byte(byte).is_none()),
        );
        let index = self.nodes.len();
        self.nodes.push(Node {
            slot: Slot::of_byte(first),
            text: start..self.texts.len() as u32,
            children: Vec::new(),
            usual_child: None,
            value: None,
        });
        let parent = &mut self.nodes[parent];
        if parent.children.is_empty() || Slot::of_byte(first).is_some() {
            parent.usual_child = NonZeroU32::new(index as u32);
        }
        parent.children.push((first, index as u32));
        index
    }

    /// Moves all but the first `length` bytes of a node's text into a new child.
    fn split(&mut self, index: usize, length: usize) {
        let child_index = self.nodes.len() as u32;
        let node = &mut self.nodes[index];
        let middle = node.text.start + length as u32;
        let children = vec![(self.texts[middle as usize], child_index)];
        let child = Node {
            slot: None,
            text: middle..node.text.end,
            children: std::mem::replace(&mut node.children, children),
            usual_child: std::mem::replace(&mut node.usual_child, NonZeroU32::new(child_index)),
            value: node.value.take(),
        };
        node.text.end = middle;
        self.nodes.push(child);
    }
}

/// Whether both have the same first `length` bytes. Most nodes are short, and for those one
/// comparison of two wide numbers is much quicker than a call of `memcmp`.
#[inline(always)]
fn begin_alike(text: &[u8], expected: &[u8], length: usize) -> bool {
    if let (Some(&text), Some(&expected)) = (text.first_chunk(), expected.first_chunk())
        && length < size_of::<u128>()
    {
        let differing_bits = u128::from_le_bytes(text) ^ u128::from_le_bytes(expected);
        return differing_bits.trailing_zeros() as usize >= 8 * length;
    }
    text.get(..length) == Some(&expected[..length])
}

/// The only child that can match a text which begins with this byte.
#[inline]
fn child_for(node: &Node, byte: u8) -> Option<u32> {
    if node.children.len() > 1
        && let Some(&(_, child)) = node.children.iter().find(|&&(first, _)| first == byte)
    {
        return Some(child);
    }
    node.usual_child.map(NonZeroU32::get)
}
