//! Copies to or from the host, or another GPU, run with nothing beside them.
//!
//! The GPU can copy while it computes, but only from pinned memory and on another stream. A batch
//! that takes 600 µs to copy, while no kernel runs, gives a finding of 600 µs. If copies of
//! pageable memory take over half as long as that, the advice begins with pinning it.

use crate::advice::change::Change;
use crate::advice::evidence::Evidence;
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::{Remedy, Waste};
use crate::names::Tag;
use crate::run::Bucket;
use crate::run::dependencies::Activity;
use crate::units::micros;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::Removes(Activity::Transfer)],
    highlight: Highlight::Transfers,
    manual: Manual {
        title: "Copies between host and device have nothing beside them",
        looks_for: "The exposed copies of the [timeline](method.md#time): those between host and \
                    device, or between devices, while neither compute nor communication runs.",
        floor: "0.",
        change: "Pin the memory and copy on a side stream, or keep the data on the device.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let view = evidence.view;
    let processor = view.main_processor();
    let is_pageable = Tag::PageableCopy.among(&view.trace);
    let (count, pageable_time): (u64, i64) = view.work_ids().sum(|id| {
        let work = view.work(id);
        if work.bucket != Bucket::Transfer || work.processor != processor {
            return None;
        }
        if is_pageable[view.trace.events.gpu.get(id).name] {
            Some((1, work.span.length()))
        } else {
            Some((1, 0))
        }
    });

    let exposed_us = evidence.timeline.exposed_transfer_us;
    let advice = if micros(pageable_time) > exposed_us / 2.0 {
        "Most copies use pageable memory. Pin it with pin_memory=True and copy \
             with non_blocking=True on a side stream, or keep the data on the GPU."
    } else {
        "Copy with non_blocking=True on a side stream, or keep the data on the GPU."
    };
    vec![Waste {
        place: "copies to or from the GPU, with no compute beside them".to_owned(),
        count,
        now_us: exposed_us,
        floor_us: 0.0,
        note: "if overlapped".to_owned(),
        change: Change::uncertain("Overlap the copies", advice),
        location: None,
        remedy: Remedy::NO_CALLS,
    }]
}
