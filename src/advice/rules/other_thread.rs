//! The device is idle while another Python thread holds the GIL.
//!
//! Only one thread runs Python at a time. A thread that saves a checkpoint or decodes data in Python
//! therefore holds up the thread that launches the GPU's work.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, GapCause};
use crate::advice::location::Location;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::run::Chore;
use crate::run::dependencies::Activity;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Chore(Chore::OtherThread))],
    highlight: Highlight::Gaps(GapCause::Chore(Chore::OtherThread)),
    manual: Manual {
        title: "Another thread holds the GIL",
        looks_for: "Idle time during pauses of the main thread in which another thread runs \
             Python. It needs Python stacks.",
        floor: "0.",
        change: "Run that thread's work in a process of its own.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some(gaps) = evidence.gaps.get(&GapCause::Chore(Chore::OtherThread)) else {
        return Vec::new();
    };
    let view = evidence.view;
    let change = Change::new(
        "Move that thread to a process",
        "Run that thread's work in a process of its own, so that it does not hold \
         the GIL.",
    )
    .with_code(&[
        "- threading.Thread(target=work).start()",
        "+ multiprocessing.Process(target=work).start()",
    ]);
    let longest = gaps
        .samples
        .iter()
        .copied()
        .max_by_key(|span| span.length());
    let frame = longest.and_then(|span| view.host.function_of_other_thread(&view.trace, span));
    let location = Location {
        frame: frame.map(|name| view.trace.name(name).to_owned()),
        start: longest.map(|span| span.start),
        ..Location::default()
    };
    let place = match location.function_in_words() {
        Some(function) => format!("another thread holds the GIL in {function}"),
        None => "another thread holds the GIL".to_owned(),
    };
    vec![Waste::of_gaps_at(view, gaps, Some(location), place, change)]
}
