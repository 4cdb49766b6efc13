//! Reads the JSON that `summary` saved, so that it can be one side of a comparison.
//!
//! Only the fields that a comparison needs are read. A baseline may have been saved by an earlier
//! release, so the fields that were added since then are optional.

use super::figures::{RankFigures, RunFigures};
use super::warm::WarmFigures;
use crate::analysis::steps::kinds::is_engine_kind;
use crate::analysis::steps::mean_step::{MeanStep, WorkloadMean};
use crate::control::Control;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::error::{Error, Result};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

/// The newest version of the JSON schema that this release can read.
const MAX_SCHEMA_VERSION: u64 = 1;
/// The version of the figures' definitions in a summary so old that it does not state one.
const FIRST_DEFINITIONS: u32 = 1;

/// The fields by which a summary is told from other JSON.
#[derive(Deserialize)]
struct Signature {
    schema_version: u64,
    #[serde(rename = "timeline")]
    _timeline: IgnoredAny,
}

/// The fields of a summary that a comparison needs.
#[derive(Deserialize)]
struct SavedSummary {
    rank: Option<u64>,
    world_size: Option<u64>,
    timed_on: String,
    device: Option<SavedDevice>,
    per_step: Option<MeanStep>,
    diagnostics: Vec<SavedDiagnostic>,
    /// A job's ranks. The summary of a single trace has none, and has its figures at the top level.
    #[serde(default)]
    ranks: Vec<RankFigures>,
    /// `None` if the field is missing, and `Some(None)` if the summary says that it is unknown.
    #[serde(default, deserialize_with = "present")]
    replicas: Option<Option<u64>>,
    #[serde(default)]
    step_kinds: Vec<SavedKind>,
    definitions: Option<u32>,
    selection: Option<String>,
    peak_memory_bytes: Option<u64>,
    #[serde(default)]
    workloads: Vec<WorkloadMean>,
    warm_steps: Option<WarmFigures>,
}

/// Tells a field that is null from one that is missing.
fn present<'de, D: Deserializer<'de>>(
    field: D,
) -> std::result::Result<Option<Option<u64>>, D::Error> {
    Option::deserialize(field).map(Some)
}

impl SavedSummary {
    /// The number of data-parallel replicas. A summary from release 0.2.0 does not state it. It is
    /// then known only for a single trace and for a serving engine, which are one replica.
    fn replicas(&self) -> Option<u64> {
        if let Some(stated) = self.replicas {
            return stated;
        }
        let is_engine = self
            .step_kinds
            .iter()
            .any(|saved| is_engine_kind(&saved.kind));
        if self.ranks.len() <= 1 || is_engine {
            Some(1)
        } else {
            None
        }
    }
}

/// A kind of step. Kinds such as `decode` show that the run is a serving engine.
#[derive(Deserialize)]
struct SavedKind {
    kind: String,
}

#[derive(Deserialize)]
struct SavedDevice {
    id: String,
}

/// A diagnostic as JSON holds it. Its code stays text, since a later release may add codes.
#[derive(Deserialize)]
struct SavedDiagnostic {
    code: String,
    severity: String,
    count: u64,
    message: String,
}

impl SavedDiagnostic {
    /// The diagnostic as a comparison reports it. Returns `None` if it does not bear on a
    /// comparison, or if only a later release knows its code.
    fn restored(self) -> Option<Diagnostic> {
        let code: Code = self.code.parse().ok()?;
        let severity = match code {
            // These concern the rows of the operator table, which a comparison does not use.
            Code::AboveRoof | Code::NoPeak => return None,
            // This one note is kept, because it decides which figures compare across releases.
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

    /// Reads the figures from `text`, which is the content of the file at `path`.
    pub fn of_saved_summary(name: &str, path: &str, text: &[u8]) -> Result<Self> {
        // The version is read first, so that a newer schema is not reported as damage.
        let signature: Signature =
            serde_json::from_slice(text).map_err(|error| damaged_summary(path, &error))?;
        if signature.schema_version > MAX_SCHEMA_VERSION {
            let problem = format!(
                "it has schema version {}; upgrade rooftrace to read it",
                signature.schema_version
            );
            return Err(Error::input(path, problem));
        }
        let summary: SavedSummary =
            serde_json::from_slice(text).map_err(|error| damaged_summary(path, &error))?;
        let replicas = summary.replicas();
        let mut ranks = summary.ranks;
        if ranks.is_empty() {
            ranks.push(RankFigures {
                rank: summary.rank,
                per_step: summary.per_step,
                workloads: summary.workloads,
            });
        }
        let whole_run = Self {
            name: name.to_owned(),
            first_warm_step: None,
            input: path.to_owned(),
            path: path.to_owned(),
            device: summary.device.map(|device| device.id),
            recorded_device: None,
            timed_on: summary.timed_on,
            world_size: summary.world_size,
            replicas,
            definitions: summary.definitions.unwrap_or(FIRST_DEFINITIONS),
            selection: summary.selection,
            peak_memory_bytes: summary.peak_memory_bytes,
            ranks,
            diagnostics: summary
                .diagnostics
                .into_iter()
                .filter_map(SavedDiagnostic::restored)
                .collect(),
        };
        Ok(whole_run.narrowed_to(summary.warm_steps))
    }
}

fn damaged_summary(path: &str, error: &serde_json::Error) -> Error {
    let advice = format!("save it again, as the summary in {}", Control::Json);
    Error::input(path, format!("the summary is damaged ({error}); {advice}"))
}
