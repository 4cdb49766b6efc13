//! `host` and `gaps`: where the host's time goes, and why the GPU is idle. Of a job, they describe
//! the shown rank.

use crate::analysis::host::{GapRow, HostGroupBy, HostRow, gaps, host_table};
use crate::api::reply::{Ask, Audience, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use crate::output::views::Per;
use serde::Deserialize;

/// People see this many rows, unless they ask for another number.
const DEFAULT_SHOWN_ROWS: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HostQuestion {
    #[serde(deserialize_with = "super::arguments::choice")]
    pub by: HostGroupBy,
}

pub(crate) struct HostReply {
    rows: Vec<HostRow>,
    document: Document,
    diagnostics: Vec<Diagnostic>,
}

impl Ask for HostQuestion {
    type Reply = HostReply;
    const NEEDS_WORK: bool = false;

    fn ask(&self, analysis: &Analysis, request: Request) -> Result<HostReply> {
        let view = &analysis.view;
        let rows = host_table(view, self.by);
        let shown = request.top.unwrap_or(DEFAULT_SHOWN_ROWS);
        let document = views::host::document(&rows, self.by, shown, view.on_gpu(), Per::RUN);
        Ok(HostReply {
            rows,
            document,
            diagnostics: analysis.diagnostics_without_costs(Scope::ShownRank),
        })
    }
}

impl Reply for HostReply {
    type Row = HostRow;

    fn rows(&self) -> &[HostRow] {
        &self.rows
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        self.document.clone()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GapsQuestion {}

pub(crate) struct GapsReply {
    rows: Vec<GapRow>,
    /// How many of the rows the document shows.
    shown: usize,
    /// The number of all gaps, and their time.
    count: usize,
    idle_us: f64,
    on_gpu: bool,
    diagnostics: Vec<Diagnostic>,
}

impl Ask for GapsQuestion {
    type Reply = GapsReply;
    const NEEDS_WORK: bool = false;

    fn ask(&self, analysis: &Analysis, request: Request) -> Result<GapsReply> {
        let view = &analysis.view;
        let shown = request.top.unwrap_or(DEFAULT_SHOWN_ROWS);
        let needed = if request.audience == Audience::Programs {
            request.top
        } else {
            Some(shown)
        };
        let (rows, count) = gaps(view, needed);
        let timeline = view
            .processor(view.main_processor())
            .timeline()
            .unwrap_or_default();
        Ok(GapsReply {
            rows,
            shown,
            count,
            idle_us: timeline.idle_us,
            on_gpu: analysis.view.on_gpu(),
            diagnostics: analysis.diagnostics_without_costs(Scope::ShownRank),
        })
    }
}

impl Reply for GapsReply {
    type Row = GapRow;

    fn rows(&self) -> &[GapRow] {
        &self.rows
    }

    fn all_rows(&self) -> usize {
        self.count
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        let shown = &self.rows[..self.rows.len().min(self.shown)];
        views::host::gaps_document(shown, self.count, self.idle_us, self.on_gpu, Per::RUN)
    }
}
