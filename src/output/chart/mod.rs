//! Charts. Each is drawn once, as SVG with its font embedded; PNG and PDF are made from that.

mod axis;
mod bars;
mod canvas;
mod comparison;
mod draw;
mod export;
mod font;
mod memory;
mod roofline;
mod scatter;
mod svg;
mod theme;
mod timeline;

pub(crate) use bars::{LEAST_BARS, families, step_times, top_operators, waiting};
pub(crate) use comparison::{operators_of_diff, steps_of_diff};
pub use draw::ChartKind;
pub(crate) use draw::Plotted;
pub(crate) use export::Picture;
pub(crate) use memory::memory_over_time;
pub(crate) use roofline::{LINKED_ROWS, Series, roofline};
pub(crate) use scatter::{Trend, TrendPoint, bandwidth, trend};
pub(crate) use theme::{Theme, dark_mode_css};
pub(crate) use timeline::{colours_of, timeline};

const NARROW: u32 = 420;

#[derive(Clone)]
pub(crate) struct Style {
    pub title: Option<String>,
    /// In pixels; a PNG has twice as many each way.
    pub size: (u32, u32),
    pub theme: Theme,
    /// How many operators are named.
    pub labels: usize,
    /// Laid out for a phone.
    pub is_narrow: bool,
}

impl Style {
    pub const SLIDE: (u32, u32) = (1280, 720);
    pub const PAPER: (u32, u32) = (960, 720);

    pub fn narrow() -> Self {
        Self {
            size: (NARROW, 620),
            labels: 3,
            is_narrow: true,
            ..Self::default()
        }
    }

    /// On a phone, its two panels stand one above the other.
    pub fn for_roofline(&self) -> Self {
        Self {
            size: (self.size.0, if self.is_narrow { 900 } else { self.size.1 }),
            ..self.clone()
        }
    }

    /// As high as this many bars or lanes need.
    pub fn for_rows(&self, count: usize) -> Self {
        let height = if self.is_narrow {
            290 + 44 * count.min(16)
        } else {
            215 + 34 * count.min(30)
        };
        Self {
            size: (self.size.0, height as u32),
            ..self.clone()
        }
    }
}

impl Default for Style {
    fn default() -> Self {
        Self {
            title: None,
            size: Self::SLIDE,
            theme: Theme::Light,
            labels: 8,
            is_narrow: false,
        }
    }
}

/// A finished chart.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Chart {
    pub(crate) title: String,
    pub(crate) svg: String,
}
