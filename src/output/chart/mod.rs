//! Charts. Each is drawn once, as SVG with its font embedded. PNG and PDF are made from the SVG.
//!
//! The modules form four layers, each built on those below it:
//!
//! ```text
//! choosing and saving    kind, export
//! the charts             roofline, breakdowns, comparison, waterfall, timeline, memory,
//!                        bandwidth, trend
//! shared parts           bars, axis, frame, panels
//! drawing                canvas, pen, geometry, theme, font, svg
//! ```
//!
//! Positions and lengths are in layout pixels, from the top left corner. The finished chart is
//! scaled from its layout to the size that the [`Style`] asks for.

mod axis;
mod bandwidth;
mod bars;
mod breakdowns;
mod canvas;
mod comparison;
mod export;
mod font;
mod frame;
mod geometry;
mod kind;
mod memory;
mod panels;
mod pen;
mod roofline;
mod series;
mod style;
mod svg;
mod theme;
mod timeline;
mod trend;
mod waterfall;

pub(crate) use bandwidth::bandwidth;
pub(crate) use breakdowns::{MIN_BARS, families, step_times, top_operators, waiting};
pub(crate) use comparison::operators_of_diff;
pub(crate) use export::Picture;
pub use kind::ChartKind;
pub(crate) use kind::Plot;
pub(crate) use memory::memory_over_time;
pub(crate) use roofline::roofline;
pub(crate) use series::{LINKED_ROWS, Series};
pub(crate) use style::Style;
pub(crate) use theme::{Theme, dark_mode_css};
pub(crate) use timeline::{colours_of, timeline};
pub(crate) use trend::{Trend, TrendPoint, trend};
pub(crate) use waterfall::waterfall;

/// A finished chart.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Chart {
    pub(crate) title: String,
    pub(crate) svg: String,
}
