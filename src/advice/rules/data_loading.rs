//! The device is idle while the host waits for the next batch.
//!
//! Only loading that the device feels is counted. If the loader takes 800 µs, and the GPU still has
//! earlier work for the first 500 µs of them, the finding has 300 µs.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, GapCause, Gaps};
use crate::advice::location::Location;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::HostCause;
use crate::run::dependencies::Activity;
use crate::units::micros;

/// Few machines have more free cores than this for each GPU.
const MAX_WORKERS: u64 = 16;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::DataLoading)],
    highlight: Highlight::Gaps(GapCause::DataLoading),
    manual: Manual {
        title: "The device waits for the data loader",
        looks_for: "Idle time during the data loader's range.",
        floor: "0.",
        change: "Load in as many worker processes as it takes to hide the loading behind \
             the rest of the step. If the loader has workers already, the gain cannot \
             be predicted.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::DataLoading) else {
        return Vec::new();
    };
    let mut waste = Waste::of_gaps(
        evidence,
        gaps,
        "waiting for the data loader",
        change(evidence, gaps),
    );
    // The function that merely iterates over the loader is no place inside it.
    let is_inside = evidence
        .whereabouts(gaps)
        .is_some_and(|found| found.share < 0.99);
    if is_inside
        && let Some(function) = waste
            .location
            .as_ref()
            .and_then(Location::function_in_words)
    {
        waste.place += &format!(", chiefly in {function}");
    }
    vec![waste]
}

fn change(evidence: &Evidence, gaps: &Gaps) -> Change {
    if evidence.in_use.loads_in_workers {
        return Change::uncertain(
            "Add loader workers",
            "The loader's workers fall behind. Add more if cores are free, or \
             make each sample cheaper to read and decode.",
        );
    }
    let workers = workers_needed(evidence, gaps);
    if workers > MAX_WORKERS {
        return Change::uncertain(
            "Load in worker processes",
            format!(
                "Pass num_workers to the DataLoader, as many as you have cores. To keep \
             up, it would need {workers}, so also make each sample cheaper to read and \
             decode."
            ),
        );
    }
    Change::new(
        "Load in worker processes",
        format!(
            "Pass num_workers={workers} to the DataLoader. That many can keep up with \
         the step, if each has a free core."
        ),
    )
    .with_code(&[&format!(
        "loader = DataLoader(dataset, ..., num_workers={workers}, \
             persistent_workers=True)"
    )])
    .or_set(
        evidence.in_use,
        Framework::Trainer,
        &format!("dataloader_num_workers={workers}"),
    )
}

/// Workers overlap the loading with the rest of the step, and do not remove it. With 90 ms of loading
/// and 30 ms of other work, three of them just keep up, and a fourth leaves a margin.
fn workers_needed(evidence: &Evidence, gaps: &Gaps) -> u64 {
    let view = evidence.view;
    let loading = view
        .host
        .time_in(HostCause::DataLoading)
        .within(view.host_window());
    let loading_us = micros(loading.max(gaps.time));
    let rest_us = (evidence.timeline.span_us - micros(gaps.time)).max(1.0);
    (loading_us / rest_us).ceil() as u64 + 1
}
