//! Where in its chunk an event takes an annotation.

use crate::read::kineto::json::boundary::skip_blanks;
use crate::read::kineto::json::tape::Text;
use crate::trace::row;

/// An offset just after an opening brace, with its kind in the two lowest bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Anchor(u32);
row!(Anchor, |anchor| anchor.0.into(), |word| Self(word as u32));

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AnchorKind {
    /// `args` is no object, and changing it would lose the user's value.
    Nowhere = 0,
    Args = 1,
    EmptyArgs = 2,
    NoArgs = 3,
}

impl Anchor {
    /// Just inside the event's `args`, or inside the event itself when it has none.
    pub(crate) fn of(text: Text, first_key: &str, args_key: Option<&str>) -> Self {
        let (offset, kind) = match args_key.map(|key| text.value_start(key)) {
            Some(start) if text.bytes[start] != b'{' => (start, AnchorKind::Nowhere),
            Some(start) if text.bytes[skip_blanks(text.bytes, start + 1)] == b'}' => {
                (start + 1, AnchorKind::EmptyArgs)
            }
            Some(start) => (start + 1, AnchorKind::Args),
            None => (text.key_start(first_key), AnchorKind::NoArgs),
        };
        Self((offset as u32) << 2 | kind as u32)
    }

    pub fn offset(self) -> usize {
        (self.0 >> 2) as usize
    }

    pub fn kind(self) -> AnchorKind {
        match self.0 & 3 {
            0 => AnchorKind::Nowhere,
            1 => AnchorKind::Args,
            2 => AnchorKind::EmptyArgs,
            _ => AnchorKind::NoArgs,
        }
    }
}
