//! What pages are made of: sections, whose parts hold figures and documents.

use crate::output::chart::{Chart, Style};
use crate::output::document::Document;
use crate::parallel;
use serde::Serialize;

/// No table of a page has more rows, so that the page stays small enough to mail.
const MAX_TABLE_ROWS: usize = 800;
/// Deeper levels of a tree are never shown.
const MAX_LEVELS: usize = 31;

/// A chart on a page.
#[derive(Serialize)]
pub(super) struct Figure {
    /// The name of the chart's file, without its ending.
    pub name: &'static str,
    pub chart: Chart,
    /// The chart once more, laid out for a phone.
    narrow: Option<Chart>,
}

impl Figure {
    /// Calls `draw` twice, once for a wide screen and once for a phone.
    pub fn new(name: &'static str, draw: impl Fn(&Style) -> Chart + Sync) -> Self {
        let (chart, narrow) = parallel::join(|| draw(&Style::default()), || draw(&Style::narrow()));
        Self {
            name,
            chart,
            narrow: Some(narrow),
        }
    }

    /// Like [`Figure::new`], for a chart that may have nothing to show.
    pub fn if_drawn(name: &'static str, draw: impl Fn(&Style) -> Option<Chart>) -> Option<Self> {
        Some(Self {
            name,
            chart: draw(&Style::default())?,
            narrow: draw(&Style::narrow()),
        })
    }

    /// A figure without a version for phones, because the page's script redraws it to fit.
    pub fn wide(name: &'static str, chart: Chart) -> Self {
        Self {
            name,
            chart,
            narrow: None,
        }
    }
}

#[derive(Serialize)]
pub(super) struct Part {
    /// If the part has this title, it stays closed until the reader clicks the title.
    pub folded_under: Option<&'static str>,
    pub figures: Vec<Figure>,
    pub document: Document,
}

#[derive(Serialize)]
pub(super) struct Section {
    /// The anchor on the page. Templates and scripts treat some sections specially by it.
    pub id: &'static str,
    pub title: &'static str,
    /// Empty parts are never added, so a section without parts has nothing to say.
    pub parts: Vec<Part>,
}

impl Section {
    pub fn new(id: &'static str, title: &'static str) -> Self {
        Self {
            id,
            title,
            parts: Vec::new(),
        }
    }

    /// Adds a part that is always visible.
    pub fn showing(self, figure: Option<Figure>, document: Document) -> Self {
        self.with_part(None, figure, document)
    }

    /// Adds a part that opens on demand. If it turns out to be the first, it is always visible.
    pub fn folding(self, title: &'static str, figure: Option<Figure>, document: Document) -> Self {
        if self.parts.is_empty() {
            return self.showing(figure, document);
        }
        self.with_part(Some(title), figure, document)
    }

    fn with_part(
        mut self,
        folded_under: Option<&'static str>,
        figure: Option<Figure>,
        document: Document,
    ) -> Self {
        if figure.is_some() || !document.blocks.is_empty() {
            self.parts.push(Part {
                folded_under,
                figures: Vec::from_iter(figure),
                document: document.cut_to(MAX_TABLE_ROWS),
            });
        }
        self
    }
}

/// How many whole levels of a tree fit into `max_rows` rows, given the depth of each row. The top
/// level, at depth 0, always counts as fitting.
pub(super) fn levels_that_fit(
    depths: impl Iterator<Item = usize> + Clone,
    max_rows: usize,
) -> usize {
    let mut levels = 1;
    while levels < MAX_LEVELS {
        let rows_with_next_level = depths.clone().filter(|&depth| depth <= levels).count();
        if rows_with_next_level > max_rows {
            break;
        }
        levels += 1;
    }
    levels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_cut_between_whole_levels() {
        // One root, two children and three grandchildren.
        let depths = [0, 1, 2, 2, 1, 2];
        assert_eq!(levels_that_fit(depths.into_iter(), 0), 1);
        assert_eq!(levels_that_fit(depths.into_iter(), 2), 1);
        assert_eq!(levels_that_fit(depths.into_iter(), 5), 2);
        assert_eq!(levels_that_fit(depths.into_iter(), 6), MAX_LEVELS);
    }
}
