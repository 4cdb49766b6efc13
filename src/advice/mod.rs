//! What to fix, ranked by the time that each fix is likely to save.
//!
//! ```text
//! evidence/   what several rules need, computed once: gaps, collectives, slow rows, ...
//!     |
//! rules/      one file for each kind of finding; each rule reports the `Waste` that it sees
//!     |
//! findings()  keeps the waste that is worth showing, as `Finding`s
//!     |
//! likely.rs   simulates each fix on the dependency graph, and ranks the findings by their gain
//! ```
//!
//! No time is counted in two findings. Idle time, exposed communication and exposed copies are
//! disjoint, and the evidence divides the first two among their causes. A rule about calls claims
//! the calls that it counts, so that later rules pass them by.
//!
//! `rule.rs` says what a rule consists of. `docs/findings.md` is generated from the rules.

mod engine_advice;
mod evidence;
mod finding;
#[cfg(feature = "charts")]
mod highlights;
mod likely;
#[cfg(test)]
mod manual;
mod rule;
mod rules;
mod scenario;
mod waste;

pub use finding::Finding;
#[cfg(feature = "charts")]
pub(crate) use highlights::idle_spans;
pub(crate) use likely::rank_by_likely_saving;
pub(crate) use rules::FindingKind;

use crate::analysis::{Network, StepRow};
use crate::run::View;
use crate::units::micros;
use evidence::{Evidence, GapCause};
use rule::Effect;
use waste::Waste;

/// Runs every rule on the busiest device. The largest `saves_us` comes first. The likely savings
/// are still 0, until [`rank_by_likely_saving`] fills them in.
pub(crate) fn findings(view: &View, steps: &[StepRow], network: Option<&Network>) -> Vec<Finding> {
    if !view.times_measure_real_work() {
        return Vec::new();
    }
    let evidence = Evidence::new(view, steps, network);
    // A long cold start must not make what slows the warm steps seem negligible.
    let cold_us = evidence
        .gaps
        .get(&GapCause::ColdStart)
        .map_or(0.0, |gaps| micros(gaps.time));
    let span_us = evidence.timeline.span_us - cold_us;
    let processor = view.processor(view.main_processor());
    let has_wrong_roofs = processor.other_real_device.is_some();

    let mut shown: Vec<(FindingKind, Waste)> = Vec::new();
    for kind in FindingKind::ALL {
        let rule = kind.rule();
        // Against another device's roofs, good kernels would look slow.
        if has_wrong_roofs && rule.effects.contains(&Effect::SpeedsUpCalls) {
            continue;
        }
        for waste in (rule.find)(&evidence) {
            if rule.shown.admits(waste.saves_us(), span_us) {
                shown.push((kind, waste));
            }
        }
    }
    shown.sort_by(|(_, a), (_, b)| Waste::largest_first(a, b));
    shown
        .into_iter()
        .map(|(kind, waste)| Finding::new(kind, waste))
        .collect()
}
