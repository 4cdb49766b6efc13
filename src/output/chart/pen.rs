//! How text is written on a chart, and how it is measured, wrapped and shortened to fit.

use super::font::{self, Weight};
use super::theme::{Colour, INK, MUTED};
use crate::units::shortened;
use plotters::style::text_anchor::HPos;

/// Fitting tries one length after another, so a very long name is first cut to this many
/// characters.
const MAX_FITTED_CHARACTERS: usize = 240;

/// The size, colour and alignment of a text.
#[derive(Clone, Copy)]
pub(super) struct Pen {
    /// The font size, in pixels.
    pub size: f64,
    pub colour: Colour,
    /// Which part of the text lies at the position where it is written.
    pub align: HPos,
    pub weight: Weight,
    /// Whether the text reads from bottom to top, as the title of a vertical axis does.
    pub is_vertical: bool,
}

impl Pen {
    /// The pen for names and the titles of axes.
    pub const BODY: Self = Self {
        size: 15.0,
        colour: INK,
        align: HPos::Left,
        weight: Weight::Regular,
        is_vertical: false,
    };
    /// The smaller, grey pen for ticks and notes.
    pub const QUIET: Self = Self {
        size: 14.0,
        colour: MUTED,
        ..Self::BODY
    };

    pub const fn aligned(self, align: HPos) -> Self {
        Self { align, ..self }
    }

    pub const fn sized(self, size: f64) -> Self {
        Self { size, ..self }
    }

    pub const fn bold(self) -> Self {
        Self {
            weight: Weight::Bold,
            ..self
        }
    }

    /// The width of `text`, in pixels.
    pub fn width(self, text: &str) -> f64 {
        font::ems(text, self.weight) * self.size
    }

    /// The width of the widest of `texts`, or zero if there are none.
    pub fn widest(self, texts: impl Iterator<Item = impl AsRef<str>>) -> f64 {
        texts
            .map(|text| self.width(text.as_ref()))
            .fold(0.0, f64::max)
    }

    /// Breaks `text` at spaces into lines at most `room` wide. A wider word is shortened.
    pub fn wrapped(self, text: &str, room: f64) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split(' ') {
            if let Some(line) = lines.last_mut() {
                let extended = format!("{line} {word}");
                if self.width(&extended) <= room {
                    *line = extended;
                    continue;
                }
            }
            lines.push(self.fitted(word, room));
        }
        lines
    }

    /// Like [`Self::wrapped`], but the last of `max_lines` lines is shortened to hold all the rest.
    pub fn wrapped_in(self, max_lines: usize, text: &str, room: f64) -> Vec<String> {
        let mut lines = self.wrapped(text, room);
        if lines.len() > max_lines {
            let rest = lines.split_off(max_lines - 1).join(" ");
            lines.push(self.fitted(&rest, room));
        }
        lines
    }

    /// As much of `text` as fits in `room`. It is empty if not even two characters fit.
    pub fn fitted(self, text: &str, room: f64) -> String {
        let longest = text.chars().count().clamp(2, MAX_FITTED_CHARACTERS);
        for length in (2..=longest).rev() {
            let shown = shortened(text, length);
            if self.width(&shown) <= room {
                return shown;
            }
        }
        String::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_wraps_at_the_last_space_that_fits() {
        let room = Pen::BODY.width("one two");
        assert_eq!(
            Pen::BODY.wrapped("one two three", room),
            ["one two", "three"]
        );
    }

    #[test]
    fn text_without_room_is_left_out() {
        assert_eq!(Pen::BODY.fitted("matmul", 1000.0), "matmul");
        assert_eq!(Pen::BODY.fitted("matmul", 1.0), "");
    }
}
