//! Colours. The hues are Okabe and Ito's and Paul Tol's, which colour-blind readers can tell apart.

use crate::cost::Family;
use crate::run::Phase;
use plotters::style::RGBColor;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum Theme {
    #[default]
    Light,
    Dark,
}

/// On a light ground, and on a dark one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Colour(u32, u32);

pub(super) const PAPER: Colour = Colour(0xFFFFFF, 0x14181F);
pub(super) const INK: Colour = Colour(0x1B2029, 0xE9EDF2);
pub(super) const MUTED: Colour = Colour(0x5B6573, 0x9FA9B7);
pub(super) const GRID: Colour = Colour(0xE7EAEE, 0x2A313C);
pub(super) const IDLE: Colour = Colour(0xC9CFD8, 0x4A5462);
pub(super) const BLUE: Colour = Colour(0x0072B2, 0x3C9BE0);
pub(super) const ORANGE: Colour = Colour(0xE69F00, 0xE69F00);
pub(super) const GREEN: Colour = Colour(0x009E73, 0x1DBD91);
pub(super) const VERMILION: Colour = Colour(0xD55E00, 0xF0732A);
pub(super) const PINK: Colour = Colour(0xCC79A7, 0xDB8FB9);
const SKY: Colour = Colour(0x56B4E9, 0x9AD8F7);
const INDIGO: Colour = Colour(0x332288, 0x9485E8);
const WINE: Colour = Colour(0x882255, 0xC4558C);
const OLIVE: Colour = Colour(0x999933, 0xC5C557);
pub(super) const GREY: Colour = Colour(0x7C8694, 0x8A94A3);
const BROWN: Colour = Colour(0x663311, 0xB98A62);

/// These two are the families' neighbours on a timeline.
pub(super) const RED: Colour = Colour(0xEE3377, 0xFF5C93);
pub(super) const TEAL: Colour = Colour(0x66CCBB, 0x5FD3C0);

/// Pale, so that a name can stand on them. In the order of the phases.
const TINTS: [Colour; 4] = [
    Colour(0xF6E08F, 0x756218),
    Colour(0xBFDCF2, 0x27506F),
    Colour(0xDACBF0, 0x54437A),
    Colour(0xBFE6C8, 0x2B5E3C),
];

/// In the order of the families.
const HUES: [Colour; 11] = [
    BLUE, SKY, VERMILION, WINE, PINK, ORANGE, GREEN, GREY, OLIVE, INDIGO, BROWN,
];

const SERIES: [Colour; 8] = [BLUE, VERMILION, GREEN, PINK, ORANGE, INDIGO, SKY, OLIVE];

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Disc,
    Square,
    Triangle,
    Diamond,
    Ring,
    Dash,
}

#[derive(Clone, Copy)]
pub(super) struct Marker(pub Colour, pub Shape);

impl Marker {
    const SHAPES: [Shape; 5] = [
        Shape::Disc,
        Shape::Square,
        Shape::Triangle,
        Shape::Diamond,
        Shape::Ring,
    ];
    pub const DISTINCT: usize = Self::SHAPES.len() * SERIES.len();

    /// The shape changes when the colours run out.
    pub fn of_series(index: usize) -> Self {
        Self(
            Colour::of_series(index),
            Self::SHAPES[index / SERIES.len() % Self::SHAPES.len()],
        )
    }
}

impl From<Colour> for Marker {
    fn from(colour: Colour) -> Self {
        Self(colour, Shape::Disc)
    }
}

impl Colour {
    pub fn of_family(family: Family) -> Self {
        HUES[family as usize]
    }

    pub fn of_stage(stage: Phase) -> Self {
        TINTS[stage as usize]
    }

    pub fn of_series(index: usize) -> Self {
        SERIES[index % SERIES.len()]
    }

    /// For a light page, and a dark one.
    pub fn css(self) -> [String; 2] {
        [self.0, self.1].map(|colour| format!("#{colour:06X}"))
    }

    pub fn on(self, theme: Theme) -> RGBColor {
        let [_, red, green, blue] = if theme == Theme::Light {
            self.0
        } else {
            self.1
        }
        .to_be_bytes();
        RGBColor(red, green, blue)
    }
}

/// Rules that turn a light chart inside a page into a dark one.
pub(crate) fn dark_mode_css() -> String {
    let rules = |Colour(light, dark)| {
        ["fill", "stroke"]
            .map(|paint| format!("svg [{paint}=\"#{light:06X}\"]{{{paint}:#{dark:06X}}}"))
            .concat()
    };
    [PAPER, INK, MUTED, GRID, IDLE, RED, TEAL]
        .into_iter()
        .chain(HUES)
        .chain(TINTS)
        .map(rules)
        .collect()
}
