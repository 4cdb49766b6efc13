//! Exposed communication, by what would remove it.

use super::reductions::Reductions;
use super::{Finding, FindingKind};
use crate::analysis::{Network, Timeline};
use crate::control::Control;
use crate::link::{Collective, Pace};
use crate::names::{CollectiveKind, Purpose, Tag};
use crate::run::{Phase, View};
use crate::trace::{Intervals, Span};
use crate::units::{micros, percent, ratio};

/// For each of the view's collectives, the kind of finding that it belongs to.
pub(super) fn kinds_of_collectives(view: &View) -> Vec<FindingKind> {
    if view.collectives().is_empty() {
        return Vec::new();
    }
    let calls = view.collectives();
    let stages = &view.phases;
    let purposes = view.purposes();
    let purpose = |call: &Collective| {
        purposes
            .get(&call.what.group_name)
            .map(|&(purpose, _)| purpose)
    };
    let reductions = Reductions::new(view, &purposes);
    // The advice names options of DDP and FSDP, so the calls must be theirs.
    let [in_ddp, in_fsdp] = [Tag::ReplicatedForward, Tag::ShardingRange]
        .map(|tag| view.trace.time_in(&tag.among(&view.trace)));
    let is_broadcast = |call: &Collective| {
        (call.what.kind, purpose(call), stages.at(call.launched))
            == (
                CollectiveKind::Broadcast,
                Some(Purpose::Data),
                Phase::Forward,
            )
            && in_ddp.has(call.launched)
    };
    let passes = stages
        .backward
        .iter()
        .filter(|pass| view.is_in_chosen_steps(pass.start))
        .count();
    let broadcasts_each_pass = calls.iter().filter(|call| is_broadcast(call)).count() >= passes;
    let kind = |call: &Collective| match (call.what.kind, purpose(call)) {
        _ if call.pace == Pace::StartUp => FindingKind::ColdStart,
        _ if reductions.is_repeated(call) => FindingKind::RepeatedReduction,
        _ if broadcasts_each_pass && is_broadcast(call) => FindingKind::BufferBroadcast,
        (CollectiveKind::AllGather, Some(Purpose::Sharded))
            if in_fsdp.has(call.launched) && stages.at(call.launched) != Phase::Optimizer =>
        {
            FindingKind::ExposedAllGather
        }
        _ => FindingKind::ExposedCommunication,
    };
    calls.iter().map(kind).collect()
}

pub(super) fn communication_findings(
    view: &View,
    timeline: Timeline,
    network: Option<&Network>,
) -> Vec<Finding> {
    let main = view.main_processor();
    let processor = view.processor(main);
    let kinds = kinds_of_collectives(view);
    let is_own = |call: &&Collective| {
        call.first_kernel()
            .is_none_or(|id| view.work(id).processor == main)
    };
    let mut left_us = timeline.exposed_comm_us;
    let window = processor.window.unwrap_or_default();
    let finding = |kind: FindingKind| {
        let calls = view
            .collectives()
            .iter()
            .zip(&kinds)
            .filter(|&(_, &own)| own == kind)
            .map(|(call, _)| call);
        let spans: Vec<Span> = calls.filter(is_own).map(|call| call.span).collect();
        let count = spans.len() as u64;
        let during = Intervals::union(spans);
        let hidden: i64 = during
            .parts_in(window)
            .map(|span| processor.compute.within(span))
            .sum();
        let own_us = micros(during.within(window) - hidden).min(left_us);
        let exposed_us = if kind == FindingKind::ExposedCommunication {
            left_us
        } else {
            own_us
        };
        left_us -= exposed_us;
        let (place, advice) = describe(kind, network);
        let note = format!(
            "{} hidden now",
            percent(ratio(hidden as f64, during.within(window) as f64).unwrap_or(0.0))
        );
        Finding::new(kind, place, count, exposed_us, 0.0).advising(note, advice)
    };
    use FindingKind::*;
    [
        ColdStart,
        RepeatedReduction,
        BufferBroadcast,
        ExposedAllGather,
        ExposedCommunication,
    ]
    .map(finding)
    .into()
}

fn describe(kind: FindingKind, network: Option<&Network>) -> (&'static str, String) {
    let (place, advice) = match kind {
        FindingKind::ColdStart => (
            "first collectives, which connect or wait for a rank",
            "Later steps do not repeat this: run a few steps, and a barrier, before recording.",
        ),
        FindingKind::RepeatedReduction => (
            "gradients reduced on every micro-batch",
            "Run all but a step's last micro-batch under no_sync(); with FSDP2, set_requires_gradient_sync(False).",
        ),
        FindingKind::BufferBroadcast => (
            "buffers broadcast before each forward pass",
            "Pass broadcast_buffers=False to DistributedDataParallel, unless the ranks must share running statistics.",
        ),
        FindingKind::ExposedAllGather => (
            "sharded parameters gathered with no compute beside them",
            "Prefetch (set_modules_to_forward_prefetch, or forward_prefetch=True), keep them (reshard_after_forward=False), or \
             raise the batch size.",
        ),
        _ => {
            return (
                "collectives with no compute beside them",
                network.map(general_advice).unwrap_or_default(),
            );
        }
    };
    (place, advice.to_owned())
}

fn general_advice(network: &Network) -> String {
    const TRANSPORT: &str = "see which transport NCCL chose (NCCL_DEBUG=INFO)";
    let advice = match network.waiting_us {
        _ if network.bubble_fraction.is_some() => {
            "Shrink the pipeline's bubble: more micro-batches, even stages, or an interleaved schedule."
        }
        None if network.is_slow() => {
            return format!(
                "Overlap cannot hide this: run {} on all ranks to find a late one, and {TRANSPORT}.",
                Control::Comms
            );
        }
        Some(waiting) if waiting > network.transfer_us => {
            "Most of it is waiting for other ranks: even out their work and their hosts."
        }
        Some(_) if network.is_slow() => {
            return format!("Unless they span nodes, the transfers are too slow: {TRANSPORT}.");
        }
        _ => {
            "Start collectives earlier, give each more compute to hide behind, or send less (bf16 gradients)."
        }
    };
    advice.to_owned()
}
