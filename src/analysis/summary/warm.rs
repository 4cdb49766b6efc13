//! The summary of a run's warm steps, which the first screen shows in place of a cold start.

use super::Summary;
use crate::analysis::Finding;
use crate::analysis::diagnostics::cold_start::ColdStart;
use crate::units::{duration, micros};

/// The warm steps of a run that began cold.
#[derive(Clone, Debug)]
pub(crate) struct WarmSteps {
    pub summary: Summary,
    /// The line that says what is left out.
    pub cold_start_line: String,
}

impl WarmSteps {
    /// `warm` is the summary of the steps after the `cold` start, and `whole` that of the whole run.
    /// The findings keep the numbers that they have in the whole run.
    pub fn new(mut warm: Summary, whole: &Summary, cold: &ColdStart) -> Self {
        warm.findings
            .retain_mut(|finding| match counterpart(finding, &whole.findings) {
                Some(in_whole_run) => {
                    finding.number = in_whole_run.number;
                    true
                }
                None => false,
            });
        let cold_start_line = format!(
            "Left out: the steps before step {}, with a cold start of {}.",
            cold.warm_steps.start(),
            duration(micros(cold.time))
        );
        Self {
            summary: warm,
            cold_start_line,
        }
    }
}

/// The same finding among those of the whole run. A finding about idle time is the only one of its
/// kind, and may give another example there.
fn counterpart<'a>(finding: &Finding, of_whole_run: &'a [Finding]) -> Option<&'a Finding> {
    let mut of_same_kind = of_whole_run
        .iter()
        .filter(|other| other.kind == finding.kind);
    let at_same_place = of_same_kind
        .clone()
        .find(|other| other.place == finding.place);
    at_same_place.or_else(|| of_same_kind.find(|other| other.remedy.calls.is_empty()))
}
