//! The largest piece of work always gets a word, even if no rule finds fault with it.
//!
//! If matmuls take 70% of a step at 85% of their roof, the user should hear that they are fine, and
//! that only less work would help. Without shapes, the finding says that their roof is unknown.

use crate::advice::change::Change;
use crate::advice::engine_advice;
use crate::advice::evidence::{Evidence, NEAR_ROOF, time_of_calls};
use crate::advice::rule::{Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::analysis::host::gaps::largest;
use crate::control::Control;
use crate::names::{Family, Role, Tag};
use crate::run::{Call, CallId, View};
use crate::trace::FastIndexMap;
use crate::units::{micros, percent, ratio};

/// A smaller piece of work needs no word.
const MIN_SHARE_OF_SPAN: f64 = 0.3;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::Always,
    effects: &[],
    highlight: Highlight::Calls,
    manual: Manual {
        title: "The largest piece of work has no other finding",
        looks_for: "The kind of work with the most time, if it takes 30% of the span and \
             other findings count under half of it.",
        floor: "The time that it takes now: no saving is claimed.",
        change: "Do less of that work, or do it in a narrower dtype.",
    },
};

/// A family of work. The experts of a mixture-of-experts model are a kind of their own.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind {
    family: Family,
    is_experts: bool,
    /// Replays of graphs whose kernels were not recorded.
    is_opaque: bool,
}

impl Kind {
    fn of(view: &View, call: &Call) -> Self {
        let family = view.family(call);
        let is_experts = family == Family::Matmul
            && view
                .kernel_facts(call)
                .is_some_and(|facts| facts.role == Some(Role::Experts));
        let is_opaque = family == Family::Other
            && call
                .kernel
                .is_some_and(|name| Tag::OpaqueGraph.fits(view.trace.name(name)));
        Self {
            family,
            is_experts,
            is_opaque,
        }
    }

    fn in_words(self) -> String {
        match self.family {
            _ if self.is_experts => "the experts' matmuls".to_owned(),
            _ if self.is_opaque => "replays of CUDA graphs".to_owned(),
            Family::Matmul => "matmuls".to_owned(),
            Family::Convolution => "convolutions".to_owned(),
            Family::Compiled => "generated kernels".to_owned(),
            family => format!("{} operators", family.name().replace('_', " ")),
        }
    }
}

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let processor = view.main_processor();
    let times = view.fold_calls(|times: &mut FastIndexMap<Kind, i64>, _, call| {
        if call.processor == processor {
            *times.entry(Kind::of(view, call)).or_default() += call.time;
        }
    });
    let Some(kind) = largest(times.iter().map(|(&kind, &time)| (kind, time))) else {
        return Vec::new();
    };
    if micros(times[&kind]) < MIN_SHARE_OF_SPAN * evidence.timeline.span_us {
        return Vec::new();
    }
    let calls = view.call_ids().select(|id| {
        let call = view.call(id);
        let is_wanted = call.processor == processor
            && !evidence.in_findings.has(id)
            && Kind::of(view, &call) == kind;
        is_wanted.then_some(id)
    });
    let time = time_of_calls(view, &calls);
    if 2 * time <= times[&kind] || micros(time) < MIN_SHARE_OF_SPAN * evidence.timeline.span_us {
        return Vec::new();
    }

    let roof_share = share_of_roof(view, &calls, time);
    vec![Waste {
        place: kind.in_words(),
        count: calls.len() as u64,
        now_us: micros(time),
        floor_us: micros(time),
        note: match roof_share {
            Some(share) => format!("at {} of their roof", percent(share)),
            None => "with an unknown roof".to_owned(),
        },
        change: Change::none(advice(evidence, kind, roof_share)),
        location: None,
        remedy: Remedy::new(calls, 1.0, 1.0),
    }]
}

/// It is `None` unless most of the calls' `time` has a roof.
fn share_of_roof(view: &View, calls: &[CallId], time: i64) -> Option<f64> {
    let mut floor = 0.0;
    let mut time_with_roof = 0;
    for call in calls.iter().map(|&id| view.call(id)) {
        if let Some(roof) = view.roof(&call) {
            floor += roof.floor();
            time_with_roof += call.time;
        }
    }
    if 2 * time_with_roof <= time {
        return None;
    }
    ratio(floor, time_with_roof as f64)
}

fn advice(evidence: &Evidence, kind: Kind, roof_share: Option<f64>) -> String {
    let view = evidence.view;
    match (roof_share, evidence.engine) {
        (Some(share), _) if share >= NEAR_ROOF => {
            "No kernel is much faster, so only less work or a narrower dtype would \
             help."
                .to_owned()
        }
        (_, Some(engine)) if kind.is_experts => engine_advice::tune_experts(engine).advice,
        (Some(_), _) => format!("No one shape stands out; {} lists them all.", Control::Ops),
        (None, _) if kind.is_opaque => {
            "Record their kernels with nsys profile --cuda-graph-trace=node to judge them."
                .to_owned()
        }
        (None, _) if view.trace.metadata.is_other_program => {
            format!(
                "Give their FLOPs and bytes with {} to judge them.",
                Control::Formulas
            )
        }
        (None, _) if view.device().is_none() => {
            format!("Give the peaks with {} to judge them.", Control::Device)
        }
        (None, Some(_)) if view.fit.model_name.is_none() => format!(
            "Give the model's config.json with {} to judge them.",
            Control::Model
        ),
        (None, _) if evidence.in_use.replays_graphs => format!(
            "A replayed graph has no shapes; take them from another trace with {}.",
            Control::ShapesFrom
        ),
        (None, _) if !view.trace.has_shapes() => {
            format!(
                "Record with {} to judge them.",
                view.trace.metadata.setting_for_shapes()
            )
        }
        (None, _) => format!("{} says why they have no cost.", Control::Ops),
    }
}
