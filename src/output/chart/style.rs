//! How a chart should look: its size, its theme, and whether it is laid out for a phone.

use super::theme::Theme;

/// The widths and heights, in pixels, that a chart may have.
const SIDE_PIXELS: std::ops::RangeInclusive<u32> = 200..=6000;
/// The longer side of a chart may be at most this many times the shorter one.
const MAX_ASPECT_RATIO: u32 = 4;
/// The width of a chart for a phone, in pixels.
const NARROW_WIDTH: u32 = 420;
/// A chart of bars or lanes grows with its rows up to this many. Further rows make all thinner.
const MAX_FULL_ROWS: usize = 30;
/// The limit that replaces [`MAX_FULL_ROWS`] on a phone, where each row is higher.
const MAX_FULL_NARROW_ROWS: usize = 16;

/// The choices that a user or a page makes about a chart's appearance.
#[derive(Clone)]
pub(crate) struct Style {
    /// A title to show in place of the chart's usual title.
    pub title: Option<String>,
    /// The run that the chart shows, if its title has to tell it from other runs.
    pub run_name: Option<String>,
    /// The width and height in pixels. A PNG has twice as many pixels each way.
    pub size: (u32, u32),
    pub theme: Theme,
    /// How many operators are named.
    pub labels: usize,
    /// Whether the chart is laid out for a phone.
    pub is_narrow: bool,
}

impl Style {
    /// The size for a 16:9 slide.
    pub const SLIDE: (u32, u32) = (1280, 720);
    /// The size for a 4:3 figure in a paper.
    pub const PAPER: (u32, u32) = (960, 720);

    /// Parses `slide`, `paper`, or a width and a height in pixels.
    pub fn parse_size(text: &str) -> Result<(u32, u32), &'static str> {
        if let Some((width, height)) = pixels(&text.to_ascii_lowercase())
            && SIDE_PIXELS.contains(&width)
            && SIDE_PIXELS.contains(&height)
            && width.max(height) <= MAX_ASPECT_RATIO * width.min(height)
        {
            return Ok((width, height));
        }
        Err(
            "give slide, paper, or WIDTHxHEIGHT: each from 200 to 6000, and neither over four times \
             the other",
        )
    }

    /// The style for a phone.
    pub fn narrow() -> Self {
        Self {
            size: (NARROW_WIDTH, 660),
            labels: 3,
            is_narrow: true,
            ..Self::default()
        }
    }

    /// This style for a roofline, which is higher on a phone because its two panels are stacked.
    pub fn for_roofline(&self) -> Self {
        if self.is_narrow {
            self.with_height(980)
        } else {
            self.clone()
        }
    }

    /// This style with the height that the frame and `count` bars or lanes need.
    pub fn for_rows(&self, count: usize) -> Self {
        let height = if self.is_narrow {
            330 + 44 * count.min(MAX_FULL_NARROW_ROWS)
        } else {
            215 + 34 * count.min(MAX_FULL_ROWS)
        };
        self.with_height(height as u32)
    }

    fn with_height(&self, height: u32) -> Self {
        Self {
            size: (self.size.0, height),
            ..self.clone()
        }
    }
}

impl Default for Style {
    fn default() -> Self {
        Self {
            title: None,
            run_name: None,
            size: Self::SLIDE,
            theme: Theme::Light,
            labels: 8,
            is_narrow: false,
        }
    }
}

fn pixels(text: &str) -> Option<(u32, u32)> {
    match text {
        "slide" => Some(Style::SLIDE),
        "paper" => Some(Style::PAPER),
        _ => {
            let (width, height) = text.split_once(['x', '×'])?;
            Some((width.parse().ok()?, height.parse().ok()?))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chart_is_at_most_four_times_as_wide_as_it_is_high() {
        assert_eq!(Style::parse_size("1200X300"), Ok((1200, 300)));
        assert!(Style::parse_size("1201x300").is_err());
        assert!(Style::parse_size("199x199").is_err());
    }
}
