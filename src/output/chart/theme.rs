//! The colours and markers of the charts, for a light and for a dark background.
//!
//! The hues are Okabe and Ito's and Paul Tol's, which colour-blind readers can tell apart.

use crate::cost::Family;
use crate::run::Phase;
use crate::vocabulary::vocabulary;
use plotters::style::RGBColor;

vocabulary! {
    /// Whether a chart has a light or a dark background.
    #[derive(Default)]
    pub(crate) enum Theme {
        #[default]
        Light = "light",
        Dark = "dark",
    }
}

/// A colour as `0xRRGGBB`: first on a light background, and then on a dark one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Colour(u32, u32);

/// The background.
pub(super) const PAPER: Colour = Colour(0xFFFFFF, 0x14181F);
/// Text, and lines that matter.
pub(super) const INK: Colour = Colour(0x1B2029, 0xE9EDF2);
/// Notes, ticks and axes.
pub(super) const MUTED: Colour = Colour(0x5B6573, 0x9FA9B7);
pub(super) const GRID: Colour = Colour(0xE7EAEE, 0x2A313C);
/// Idle time, and whatever else should not draw the eye.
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

/// Communication on a timeline. It stands beside the families, so no family has this colour.
pub(super) const RED: Colour = Colour(0xEE3377, 0xFF5C93);
/// Copies on a timeline. No family has this colour either.
pub(super) const TEAL: Colour = Colour(0x66CCBB, 0x5FD3C0);
/// Idle gaps on a timeline. It is pale, so that a cause can stand on it.
pub(super) const SAND: Colour = Colour(0xF7CDB0, 0x7A4A28);

/// The colour of each [`Phase`], in their order. They are pale, so that a name can stand on them.
const PHASE_TINTS: [Colour; 4] = [
    Colour(0xF6E08F, 0x756218),
    Colour(0xBFDCF2, 0x27506F),
    Colour(0xDACBF0, 0x54437A),
    Colour(0xBFE6C8, 0x2B5E3C),
];

/// The colour of each [`Family`], in their order.
const FAMILY_HUES: [Colour; 11] = [
    BLUE, SKY, VERMILION, WINE, PINK, ORANGE, GREEN, GREY, OLIVE, INDIGO, BROWN,
];

/// The colours for things that have none of their own, such as the runs of an overlay.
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

/// The symbol for a data point, or for an entry of the legend.
#[derive(Clone, Copy)]
pub(super) struct Marker(pub Colour, pub Shape);

impl Marker {
    /// The shapes for series. A dash is not among them, since it stands for a line.
    const SHAPES: [Shape; 5] = [
        Shape::Disc,
        Shape::Square,
        Shape::Triangle,
        Shape::Diamond,
        Shape::Ring,
    ];
    /// How many series can have markers that differ.
    pub const DISTINCT: usize = Self::SHAPES.len() * SERIES.len();

    /// The marker of the series at `index`. The shape changes each time that the colours run out.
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
        FAMILY_HUES[family as usize]
    }

    pub fn of_phase(phase: Phase) -> Self {
        PHASE_TINTS[phase as usize]
    }

    pub fn of_series(index: usize) -> Self {
        SERIES[index % SERIES.len()]
    }

    /// The colour as CSS, for a light page and for a dark page.
    pub fn css(self) -> [String; 2] {
        [self.0, self.1].map(|colour| format!("#{colour:06X}"))
    }

    /// The colour on a theme's background.
    pub fn on(self, theme: Theme) -> RGBColor {
        let Self(light, dark) = self;
        let rgb = match theme {
            Theme::Light => light,
            Theme::Dark => dark,
        };
        let [_, red, green, blue] = rgb.to_be_bytes();
        RGBColor(red, green, blue)
    }
}

/// CSS rules that turn a light chart inside a page into a dark one, by replacing each colour.
pub(crate) fn dark_mode_css() -> String {
    let other_colours = [PAPER, INK, MUTED, GRID, IDLE, RED, TEAL, SAND];
    let mut css = String::new();
    for colour in other_colours
        .into_iter()
        .chain(FAMILY_HUES)
        .chain(PHASE_TINTS)
    {
        let [light, dark] = colour.css();
        for paint in ["fill", "stroke"] {
            css += &format!(r#"svg [{paint}="{light}"]{{{paint}:{dark}}}"#);
        }
    }
    css
}
