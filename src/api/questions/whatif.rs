//! `whatif`: how long the run would take if some of its work took more or less time.

use super::arguments::parsed_list;
use crate::analysis::predict::whatif::{Prediction, Scale, whatif};
use crate::api::reply::{Ask, Reply, Request};
use crate::api::{Analysis, Scope};
use crate::diagnostic::Diagnostic;
use crate::error::Result;
use crate::output::document::Document;
use crate::output::views;
use serde::{Deserialize, Serialize};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WhatIfQuestion {
    /// The changes to simulate together, such as `matmul=0.5`.
    #[serde(deserialize_with = "parsed_list")]
    pub scales: Vec<Scale>,
}

impl Ask for WhatIfQuestion {
    type Reply = Prediction;

    fn ask(&self, analysis: &Analysis, _: Request) -> Result<Prediction> {
        whatif(
            analysis.graph(),
            &analysis.view,
            &|number| analysis.view_of_rank(number),
            &self.scales,
            &analysis.first_input,
            analysis.diagnostics(Scope::AllRanks),
        )
    }
}

impl Reply for Prediction {
    type Row = Prediction;

    /// The prediction is the only row of its table.
    fn rows(&self) -> &[Prediction] {
        std::slice::from_ref(self)
    }

    fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    fn document(&self) -> Document {
        views::path::prediction(self)
    }

    fn json(&self) -> impl Serialize {
        self
    }
}
