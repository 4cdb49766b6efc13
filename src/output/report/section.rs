//! What pages are made of.

use crate::output::chart::{Chart, Style};
use crate::output::document::Document;
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct Figure {
    pub name: &'static str,
    pub chart: Chart,
    /// The same, laid out for a phone.
    narrow: Option<Chart>,
}

impl Figure {
    pub fn new(name: &'static str, draw: impl Fn(&Style) -> Chart + Sync) -> Self {
        let (chart, narrow) = rayon::join(|| draw(&Style::default()), || draw(&Style::narrow()));
        Self {
            name,
            chart,
            narrow: Some(narrow),
        }
    }

    pub fn if_drawn(name: &'static str, draw: impl Fn(&Style) -> Option<Chart>) -> Option<Self> {
        Some(Self {
            name,
            chart: draw(&Style::default())?,
            narrow: draw(&Style::narrow()),
        })
    }

    /// For one that a script redraws to fit.
    pub fn wide(name: &'static str, chart: Chart) -> Self {
        Self {
            name,
            chart,
            narrow: None,
        }
    }
}

#[derive(Default, Serialize)]
pub(super) struct Part {
    /// With it, the part stays closed until the reader asks.
    pub folded_under: Option<&'static str>,
    pub figures: Vec<Figure>,
    pub document: Document,
}

#[derive(Serialize)]
pub(super) struct Section {
    pub id: &'static str,
    pub title: &'static str,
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

    pub fn showing(self, figures: impl IntoIterator<Item = Figure>, document: Document) -> Self {
        self.with(Part {
            folded_under: None,
            figures: figures.into_iter().collect(),
            document,
        })
    }

    pub fn folding(
        self,
        title: &'static str,
        figures: impl IntoIterator<Item = Figure>,
        document: Document,
    ) -> Self {
        let folded_under = Some(title).filter(|_| !self.parts.is_empty());
        self.with(Part {
            folded_under,
            figures: figures.into_iter().collect(),
            document,
        })
    }

    fn with(mut self, part: Part) -> Self {
        self.parts.extend(
            Some(part).filter(|part| !part.figures.is_empty() || !part.document.0.is_empty()),
        );
        self
    }
}

/// The greatest depth at which a tree has no more than `limit` rows.
pub(super) fn depth_within(depths: impl Iterator<Item = usize> + Clone, limit: usize) -> usize {
    (1..32)
        .take_while(|&depth| depths.clone().filter(|&own| own < depth).count() <= limit)
        .last()
        .unwrap_or(1)
}
