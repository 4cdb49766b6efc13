//! What to fix, ranked by the time that each fix is likely to save.
//!
//! ```text
//! evidence/   what several rules need, computed once: gaps, collectives, slow rows, ...
//!     |
//! rules/      one file for each kind of finding; each rule reports the `Waste` that it sees
//!     |
//! findings()  keeps the waste that is worth showing, as `Finding`s
//!     |
//! likely.rs   simulates each change on the dependency graph, and ranks the findings by their gain
//!     |
//! plan.rs     puts the best changes in order, each simulated on top of those before it
//! ```
//!
//! No time is counted in two findings. Idle time, exposed communication and exposed copies are
//! disjoint, and the evidence divides the first two among their causes. A rule about calls claims
//! the calls that it counts, so that later rules pass them by.
//!
//! `rule.rs` says what a rule consists of. `docs/findings.md` is generated from the rules.

mod change;
mod common_changes;
mod engine_advice;
mod evidence;
mod finding;
#[cfg(feature = "charts")]
mod highlights;
mod likely;
mod location;
#[cfg(test)]
mod manual;
mod other_programs;
mod plan;
mod rule;
mod rules;
mod scenario;
mod waste;

pub use finding::Finding;
#[cfg(feature = "charts")]
pub(crate) use highlights::idle_spans;
pub(crate) use likely::rank_and_plan;
pub use plan::PlannedChange;
pub(crate) use rules::FindingKind;

use crate::analysis::{Network, StepRow};
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::units::micros;
use evidence::{Evidence, GapCause};
use location::Location;
use rule::Effect;
use waste::Waste;

/// Runs every rule on the busiest device. The largest `saves_us` comes first. The likely savings
/// are still 0, until [`rank_and_plan`] fills them in. The job's `graph` shows what other ranks do.
pub(crate) fn findings(
    view: &View,
    steps: &[StepRow],
    network: Option<&Network>,
    graph: Option<&Graph>,
) -> Vec<Finding> {
    if !view.times_measure_real_work() {
        return Vec::new();
    }
    let evidence = Evidence::new(view, steps, network, graph);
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
        if has_wrong_roofs
            && (rule.effects == [Effect::SpeedsUpCalls] || kind == FindingKind::LargestWork)
        {
            continue;
        }
        for mut waste in (rule.find)(&evidence) {
            if view.trace.metadata.is_other_program {
                let Some(change) = other_programs::translate(kind, waste.change) else {
                    continue;
                };
                waste.change = change;
            }
            if rule.shown.admits(waste.saves_us(), span_us) {
                for &call in &waste.remedy.calls {
                    evidence.in_findings.set(call);
                }
                shown.push((kind, waste));
            }
        }
    }
    shown.sort_by(|(_, a), (_, b)| Waste::largest_first(a, b));
    locate_calls(view, &mut shown);

    let run_start = view.run_start();
    shown
        .into_iter()
        .map(|(kind, waste)| Finding::new(kind, waste, run_start))
        .collect()
}

/// Gives each waste that has calls and no location yet the location of its longest call.
fn locate_calls(view: &View, found: &mut [(FindingKind, Waste)]) {
    let mut longest_calls = Vec::new();
    for (_, waste) in found.iter() {
        let calls = waste.remedy.calls.iter().copied();
        longest_calls.push(calls.rev().max_by_key(|&call| view.call(call).time));
    }
    let locations = Location::of_calls(view, &longest_calls.iter().flatten().copied().collect());
    for ((_, waste), call) in found.iter_mut().zip(longest_calls) {
        if waste.location.is_none() {
            waste.location = call.and_then(|call| locations.get(&call).cloned());
        }
    }
}
