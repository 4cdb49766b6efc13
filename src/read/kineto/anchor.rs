//! Where in its chunk's text an event takes an annotation. Here, `^` marks the anchor:
//!
//! ```text
//! {"ph": "X", "args": {^"External id": 7}}     Args
//! {"ph": "X", "args": {^}}                     EmptyArgs
//! {^"ph": "X"}                                 NoArgs
//! ```

use super::json::{Text, skip_blanks};
use crate::trace::{Subject, row};

/// An offset in the text of a chunk, with its [`AnchorKind`] in the lowest bits. One is kept for
/// every operator and GPU event, so it is packed into four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Anchor(u32);
row!(Anchor, |anchor| anchor.0.into(), |word| Self(word as u32));

const KIND_BITS: u32 = 2;
const KIND_MASK: u32 = (1 << KIND_BITS) - 1;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AnchorKind {
    /// The event's `args` is no object, and changing it would lose the user's value.
    Nowhere = 0,
    /// The anchor is inside `args`, before other members.
    Args = 1,
    /// The anchor is inside `args`, which has no members.
    EmptyArgs = 2,
    /// The anchor is before the first key of an event that has no `args`.
    NoArgs = 3,
}

/// An operator or GPU event, and its place in the text.
pub(super) struct AnchoredEvent {
    pub anchor: Anchor,
    pub subject: Subject,
}

impl Anchor {
    /// The anchor of an event. Both keys must come from the tape of `text`.
    pub fn of(text: Text, first_key: &str, args_key: Option<&str>) -> Self {
        let Some(args_key) = args_key else {
            return Self::new(text.key_start(first_key), AnchorKind::NoArgs);
        };
        let args = text.value_start(args_key);
        if text.bytes[args] != b'{' {
            Self::new(args, AnchorKind::Nowhere)
        } else if text.bytes[skip_blanks(text.bytes, args + 1)] == b'}' {
            Self::new(args + 1, AnchorKind::EmptyArgs)
        } else {
            Self::new(args + 1, AnchorKind::Args)
        }
    }

    pub fn new(offset: usize, kind: AnchorKind) -> Self {
        Self((offset as u32) << KIND_BITS | kind as u32)
    }

    pub fn offset(self) -> usize {
        (self.0 >> KIND_BITS) as usize
    }

    pub fn kind(self) -> AnchorKind {
        match self.0 & KIND_MASK {
            0 => AnchorKind::Nowhere,
            1 => AnchorKind::Args,
            2 => AnchorKind::EmptyArgs,
            _ => AnchorKind::NoArgs,
        }
    }
}
