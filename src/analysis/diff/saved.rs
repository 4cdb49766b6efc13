//! The side of a comparison that is a saved summary. Only the fields that a comparison needs are kept.

use super::figures::{RankFigures, RunFigures};
use crate::analysis::steps::mean_step::{MeanStep, WorkloadMean};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::error::{Error, Result};
use crate::names::BatchKind;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// The newest that is read.
const SCHEMA_VERSION: u64 = 1;
/// Summaries did not yet name their definitions when the first ones were in use.
const FIRST_DEFINITIONS: u32 = 1;

/// The fields by which a summary is told from other JSON.
#[derive(Deserialize)]
struct Signature {
    schema_version: u64,
    #[serde(rename = "timeline")]
    _timeline: IgnoredAny,
}

#[derive(Deserialize)]
struct SavedSummary {
    rank: Option<u64>,
    world_size: Option<u64>,
    timed_on: String,
    device: Option<SavedDevice>,
    per_step: Option<MeanStep>,
    diagnostics: Vec<SavedDiagnostic>,
    #[serde(default)]
    ranks: Vec<RankFigures>,
    #[serde(default, deserialize_with = "present")]
    replicas: Option<Option<u64>>,
    #[serde(default)]
    step_kinds: Vec<SavedKind>,
    definitions: Option<u32>,
    peak_memory_bytes: Option<u64>,
    #[serde(default)]
    workloads: Vec<WorkloadMean>,
}

/// Tells a field that is null from one that is missing.
fn present<'de, D: Deserializer<'de>>(
    field: D,
) -> std::result::Result<Option<Option<u64>>, D::Error> {
    Option::deserialize(field).map(Some)
}

impl SavedSummary {
    /// A summary from release 0.2.0 does not state them. They are then known only for one trace, and for an engine.
    fn replicas(&self) -> Option<u64> {
        if let Some(stated) = self.replicas {
            return stated;
        }
        let is_engine = self
            .step_kinds
            .iter()
            .any(|saved| BatchKind::ALL.iter().any(|kind| saved.kind == kind.name()));
        (self.ranks.len() <= 1 || is_engine).then_some(1)
    }
}

#[derive(Deserialize)]
struct SavedKind {
    kind: String,
}

#[derive(Deserialize)]
struct SavedDevice {
    id: String,
}

#[derive(Deserialize)]
struct SavedDiagnostic {
    code: String,
    severity: String,
    count: u64,
    message: String,
}

impl SavedDiagnostic {
    /// `None` for those that do not bear on a comparison, and for codes that only a later release knows.
    fn restored(self) -> Option<Diagnostic> {
        let code = Code::ALL
            .into_iter()
            .find(|code| code.name() == self.code)?;
        let severity = match code {
            // These concern the rows of the operator table, which a comparison does not use.
            Code::AboveRoof | Code::NoPeak => return None,
            Code::StepsInferred => Severity::Note,
            _ if self.severity == "note" => return None,
            _ => Severity::Warning,
        };
        Some(Diagnostic {
            code: code.name(),
            severity,
            count: self.count,
            message: self.message,
        })
    }
}

impl RunFigures {
    /// Whether the text is a document that `summary` wrote.
    pub fn is_saved_summary(text: &[u8]) -> bool {
        serde_json::from_slice::<Signature>(text).is_ok()
    }

    pub fn of_saved_summary(path: &str, text: &[u8]) -> Result<Self> {
        let damaged = |error| {
            let advice = format!("save it again, as the summary in {}", Control::Json);
            Error::input(path, format!("the summary is damaged ({error}); {advice}"))
        };
        let signature: Signature = serde_json::from_slice(text).map_err(damaged)?;
        if signature.schema_version > SCHEMA_VERSION {
            let problem = format!(
                "it has schema version {}; upgrade rooftrace to read it",
                signature.schema_version
            );
            return Err(Error::input(path, problem));
        }
        let summary: SavedSummary = serde_json::from_slice(text).map_err(damaged)?;
        let replicas = summary.replicas();
        let mut ranks = summary.ranks;
        if ranks.is_empty() {
            ranks.push(RankFigures {
                rank: summary.rank,
                per_step: summary.per_step,
                workloads: summary.workloads,
            });
        }
        Ok(Self {
            input: path.to_owned(),
            path: path.to_owned(),
            device: summary.device.map(|device| device.id),
            timed_on: summary.timed_on,
            world_size: summary.world_size,
            replicas,
            definitions: summary.definitions.unwrap_or(FIRST_DEFINITIONS),
            peak_memory_bytes: summary.peak_memory_bytes,
            ranks,
            diagnostics: summary
                .diagnostics
                .into_iter()
                .filter_map(SavedDiagnostic::restored)
                .collect(),
        })
    }
}
