//! Generates `docs/findings.md` from the rules. Its test fails when the page is stale, and
//! `UPDATE_FINDINGS=1 cargo test findings` writes the page again.

use super::rule::{Effect, Highlight, Shown};
use super::rules::FindingKind;
use crate::run::dependencies::Activity;

const PAGE: &str = "docs/findings.md";

const INTRODUCTION: &str = "\
# Findings

<!-- Generated from src/advice/rules by `UPDATE_FINDINGS=1 cargo test findings`. Do not edit. -->

A finding is something slow on the busiest device, with a change to try. `now_us` is the time that
it takes over the whole trace, and its floor, `floor_us`, is the least that it could take after the
change. Their difference, `saves_us`, is an upper bound, and no time is in two findings. Savings
under 0.25% of the span are left out, unless a section below says otherwise.

Each finding has its place in your code, as far as the trace holds it, and a change to make.
`rooftrace explain TRACE --fix N` shows both in full. A simulation of the run with the change made
gives the [likely saving](prediction.md#the-plan). Where the gain depends on something that the trace
does not show, there is only the bound. For [vLLM and SGLang](serving.md), Hugging Face's Trainer,
Lightning and DeepSpeed, the advice names their own options. `testdata/findings` has an example of
each kind.
";

fn page() -> String {
    let mut kinds = FindingKind::ALL;
    kinds.sort_by_key(|kind| kind.name());

    let mut page = format!("{INTRODUCTION}\n| Kind | What is slow |\n|---|---|\n");
    for kind in kinds {
        let name = kind.name();
        let title = kind.rule().manual.title;
        page += &format!("| [`{name}`](#{name}) | {title} |\n");
    }
    for kind in kinds {
        page += &section(kind);
    }
    page
}

fn section(kind: FindingKind) -> String {
    let rule = kind.rule();
    let manual = &rule.manual;
    let mut lines = vec![
        format!("\n## {}\n", kind.name()),
        format!("{}\n", manual.looks_for),
        format!("- **Floor:** {}", manual.floor),
        format!("- **Change:** {}", manual.change),
        format!("- **Simulation:** {}", describe_effects(rule.effects)),
        format!("- **Timeline:** {}", describe_highlight(rule.highlight)),
    ];
    match rule.shown {
        Shown::IfNotable => {}
        Shown::IfAnySaving => lines.push("- **Shown** however small its saving is.".to_owned()),
        Shown::Always => lines.push("- **Shown** although it claims no saving.".to_owned()),
    }
    lines.join("\n") + "\n"
}

fn describe_effects(effects: &[Effect]) -> String {
    if effects.is_empty() {
        return "Nothing changes.".to_owned();
    }
    let sentences: Vec<&str> = effects.iter().copied().map(describe_effect).collect();
    sentences.join(" ")
}

fn describe_effect(effect: Effect) -> &'static str {
    match effect {
        Effect::SpeedsUpCalls => "These calls, and the like calls of other ranks, get quicker.",
        Effect::Removes(Activity::Capturable) => {
            "The host takes no time between launches that [one graph could \
                 hold](prediction.md#what-a-change-does)."
        }
        Effect::Removes(_) => "This activity takes no time, wherever it occurs.",
        Effect::RemovesLongHostWork => "The host's periods of work of over 1 ms take no time.",
        Effect::RemovesShortHostWork => "The host's periods of work of up to 1 ms take no time.",
        Effect::DropsSyncs(_) => "The host goes on without waiting in these syncs.",
        Effect::EvensOutRanks => {
            "Between two collectives, each rank computes for the ranks' mean time."
        }
        Effect::ClosesKernelGaps | Effect::ClosesStreamWaits => {
            "The gaps before queued kernels shrink to 1 µs."
        }
        Effect::RemovesCollectives(_) => "These collectives take no time.",
        Effect::SpeedsUpCollectives(_) => {
            "These collectives take their attainable time, or none if that is unknown."
        }
    }
}

fn describe_highlight(highlight: Highlight) -> &'static str {
    match highlight {
        Highlight::Calls => "The report highlights the calls.",
        Highlight::Gaps(_) => "The report highlights the idle time.",
        Highlight::Collectives => "The report highlights all collectives.",
        Highlight::Transfers => "The report highlights the copies.",
        Highlight::Nothing => "The report highlights nothing.",
    }
}

#[test]
fn the_page_of_findings_is_up_to_date() {
    let generated = page();
    if std::env::var_os("UPDATE_FINDINGS").is_some() {
        std::fs::write(PAGE, &generated).unwrap();
    }
    assert!(
        generated == std::fs::read_to_string(PAGE).unwrap(),
        "{PAGE} is stale: run `UPDATE_FINDINGS=1 cargo test findings`"
    );
}
