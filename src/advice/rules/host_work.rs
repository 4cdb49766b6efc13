//! The device is idle while the host does something other than launching.
//!
//! On a GPU, these are the gaps of over 1 ms before a launch. A gap of 5 ms that the range
//! `prepare_batch` covers reads "idle, host busy, as in prepare_batch". A trace without a GPU has
//! no launches, so there the rule counts the time between operators that has no other cause.

use crate::advice::engine_advice;
use crate::advice::evidence::{
    Evidence, GapCause, Gaps, host_activity, name_of_work, with_example,
};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::units::micros;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::RemovesHostWork],
    highlight: Highlight::Gaps(GapCause::HostWork),
    manual: Manual {
        title: "The device waits while the host does other work",
        looks_for: "Gaps of over 1 ms before the next launch. The finding names the operator, \
                    range or Python frame that covers most of the longest gap. On a CPU, it \
                    counts Python and dispatch between the operators instead.",
        floor: "0.",
        change: "Speed that work up, move it out of the step, or overlap it with the GPU's. On a \
                 CPU, run fewer and larger operators. In vLLM or SGLang, let the scheduler work \
                 during the previous iteration.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    if !view.on_gpu() && view.call_count() > 0 {
        return vec![between_cpu_operators(evidence)];
    }
    match evidence.gaps.get(&GapCause::HostWork) {
        Some(gaps) => vec![in_long_gaps(evidence, gaps)],
        None => Vec::new(),
    }
}

fn in_long_gaps(evidence: &Evidence, gaps: &Gaps) -> Waste {
    const PLACE: &str = "idle, host busy";
    let view = evidence.view;
    let activity = host_activity(view, gaps.longest.span);
    let place = if let Some(activity) = &activity {
        with_example(PLACE, "as in", activity)
    } else if let Some(next) = gaps.longest.next {
        with_example(PLACE, "as before", name_of_work(view, next))
    } else {
        PLACE.to_owned()
    };
    let advice = match evidence.engine {
        Some(engine) => engine_advice::overlap_scheduling(engine),
        None if activity.is_some() => {
            "Speed that work up, move it out of the step, or overlap it with the GPU's."
        }
        None => {
            "No operator or range covers that time; record with with_stack=True to get the source \
             line."
        }
    };
    let mut waste = Waste::of_gaps(gaps, place, advice);
    if gaps.count == 1 && view.links.steps.all.len() == 1 {
        waste.note = "once; the trace cannot tell if it recurs".to_owned();
    }
    waste
}

fn between_cpu_operators(evidence: &Evidence) -> Waste {
    let compiles = evidence.in_use.compiles;
    let note = if compiles {
        "outside the graphs"
    } else {
        "if compiled"
    };
    let advice = match evidence.engine {
        Some(engine) => engine_advice::overlap_scheduling(engine),
        None if compiles => {
            "Raise the batch size, or remove graph breaks (TORCH_LOGS=graph_breaks)."
        }
        None => "Run fewer, larger operators: raise the batch size, or use torch.compile.",
    };
    let with_other_causes_us: f64 = evidence.gaps.values().map(|gaps| micros(gaps.time)).sum();
    Waste {
        place: "Python and dispatch between operators".to_owned(),
        count: evidence.view.call_count() as u64,
        now_us: evidence.timeline.idle_us - with_other_causes_us,
        floor_us: 0.0,
        note: note.to_owned(),
        advice: advice.to_owned(),
        remedy: Remedy::NO_CALLS,
    }
}
