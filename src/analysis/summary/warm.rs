//! The summary of a run's warm steps, which the first screen shows in place of a cold start.

use super::Summary;
use crate::analysis::Finding;
use crate::analysis::diagnostics::cold_start::ColdStart;
use crate::units::{duration, micros};
use rustc_hash::FxHashMap;

/// The warm steps of a run that began cold.
#[derive(Clone, Debug)]
pub(crate) struct WarmSteps {
    pub summary: Summary,
    /// The numbers of the warm steps.
    #[cfg(feature = "charts")]
    pub steps: std::ops::RangeInclusive<u64>,
    /// The line that says what is left out.
    pub cold_start_line: String,
}

impl WarmSteps {
    /// `warm` is the summary of the steps after the `cold` start, and `whole` that of the whole run.
    /// The findings keep the numbers that they have in the whole run.
    pub fn new(mut warm: Summary, whole: &Summary, cold: &ColdStart) -> Self {
        let mut numbers = FxHashMap::default();
        warm.findings.retain_mut(|finding| {
            let Some(in_whole_run) = counterpart(finding, &whole.findings, &numbers) else {
                return false;
            };
            numbers.insert(finding.number, in_whole_run.number);
            finding.number = in_whole_run.number;
            true
        });
        for entry in &mut warm.plan {
            entry.findings = entry
                .findings
                .iter()
                .filter_map(|number| numbers.get(number).copied())
                .collect();
        }
        let left_out = if cold.is_only_set_up {
            "the set-up before the steps".to_owned()
        } else {
            format!("the steps before step {}", cold.warm_steps.start())
        };
        let cold_start_line = format!(
            "Left out: {left_out}, with a cold start of {}.",
            duration(micros(cold.time))
        );
        Self {
            summary: warm,
            #[cfg(feature = "charts")]
            steps: cold.warm_steps.clone(),
            cold_start_line,
        }
    }
}

/// The same finding among those of the whole run. A finding about idle time may name another place
/// there. `taken` has the numbers in the whole run of the findings that were matched before.
fn counterpart<'a>(
    finding: &Finding,
    of_whole_run: &'a [Finding],
    taken: &FxHashMap<usize, usize>,
) -> Option<&'a Finding> {
    let of_same_kind = of_whole_run
        .iter()
        .filter(|other| other.kind == finding.kind);
    if let Some(at_same_place) = of_same_kind
        .clone()
        .find(|other| other.place == finding.place)
    {
        return Some(at_same_place);
    }
    let mut free =
        of_same_kind.filter(|other| !taken.values().any(|&number| number == other.number));
    free.find(|other| {
        other.change == finding.change
            && other.remedy.calls.is_empty() == finding.remedy.calls.is_empty()
    })
}
