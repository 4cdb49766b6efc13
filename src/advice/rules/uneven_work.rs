//! The ranks of a job have unequal work, and all wait for the one with the most.
//!
//! The slow rank may be another one in each step, as with sequences of different lengths.
//! `run/dependencies/balance.rs` measures this between the collectives. A rank that always takes
//! longer for the same shapes has a slow GPU instead.

use crate::advice::change::Change;
use crate::advice::evidence::{Evidence, Framework, has_all_to_all, has_equal_work};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::names::Tag;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::EvensOutRanks],
    highlight: Highlight::Collectives,
    manual: Manual {
        title: "The ranks have unequal work",
        looks_for: "Stretches between two collectives in which one rank computes for over \
             1.15 times the ranks' mean. It counts that rank's time above the mean, and \
             needs the traces of two or more ranks.",
        floor: "0.",
        change: "Give each rank the same number of tokens, or balance the experts. If one \
             rank is slower for the same shapes, check its GPU.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let Some((graph, balance)) = &evidence.balance else {
        return Vec::new();
    };
    let excess: f64 = balance.excess_by_rank.iter().sum();
    let mut place = "uneven work, with the most on a different rank each time".to_owned();
    let mut change = even_out(evidence);
    if let Some(rank) = balance.straggler() {
        let number = graph.ranks[rank].number.unwrap_or_default();
        place = format!("uneven work: rank {number} has the most");
        if has_equal_work(evidence.view, balance) {
            place = format!("rank {number} is slower for the same shapes");
            change = Change::uncertain(
                "Check that rank's GPU",
                "Compare its clocks, temperature and power limit with those of the other \
                 GPUs, and see what else runs on it.",
            );
        }
    }
    vec![Waste {
        place,
        count: balance.uneven_count,
        now_us: excess / 1e3,
        floor_us: 0.0,
        note: "above the ranks' mean".to_owned(),
        change,
        location: None,
        remedy: Remedy::NO_CALLS,
    }]
}

fn even_out(evidence: &Evidence) -> Change {
    const TITLE: &str = "Even out the ranks' work";

    let view = evidence.view;
    let exchanges_tokens = has_all_to_all(view);
    let advice = if evidence.engine.is_some() && exchanges_tokens {
        "Some experts get more tokens than others. Try --enable-eplb."
    } else if evidence.engine.is_some() {
        "Spread the requests evenly over the ranks."
    } else if exchanges_tokens && Tag::EmbeddingBag.occurs_in(&view.trace) {
        "Shard the embedding tables so that each rank has as many lookups."
    } else if exchanges_tokens {
        "The all-to-all sends some ranks more tokens, as when their experts are \
             hot. Balance the router with an auxiliary loss or a capacity factor, or \
             spread the hot experts over the ranks."
    } else {
        return Change::new(
            TITLE,
            "Give each rank the same number of tokens in a step: pack the sequences, \
             or group them by length.",
        )
        .or_set(
            evidence.in_use,
            Framework::Trainer,
            "train_sampling_strategy=\"group_by_length\"",
        );
    };
    Change::new(TITLE, advice)
}
