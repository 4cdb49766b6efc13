//! Collectives run with no compute beside them, and no more specific rule explains why.
//!
//! The advice follows from what the collectives' time is. If an all-reduce takes 900 µs, of which
//! the transfer is 200 µs and the rest is waiting for a straggler, a faster network would not help,
//! and the ranks have to be evened out.

use crate::advice::change::Change;
use crate::advice::evidence::{CollectiveCause, Evidence, Framework, InUse};
use crate::advice::rule::{Effect, Highlight, Manual, Rule, Shown};
use crate::advice::waste::Waste;
use crate::analysis::Network;
use crate::control::Control;
use crate::run::Engine;

pub(super) const RULE: Rule = Rule {
    find,
    shown: Shown::IfNotable,
    effects: &[Effect::SpeedsUpCollectives(CollectiveCause::Other)],
    highlight: Highlight::Collectives,
    manual: Manual {
        title: "Collectives have no compute beside them",
        looks_for: "The exposed communication of the [timeline](method.md#time), less what other \
                    findings count.",
        floor: "0.",
        change: "It depends on [the network](jobs.md#the-network): shrink a pipeline's bubble, \
                 even out the ranks, check the transport, or overlap the collectives with \
                 compute. In vLLM or SGLang, try less tensor parallelism.",
    },
};

fn find(evidence: &Evidence) -> Vec<Waste> {
    let exposed = &evidence.collectives[&CollectiveCause::Other];
    let change = match (evidence.engine, evidence.network) {
        (Some(engine), _) => Change::uncertain("Communicate less", advice_for_engine(engine)),
        (None, Some(network)) => change_for_pytorch(network, evidence.in_use),
        (None, None) => overlap(evidence.in_use),
    };
    vec![Waste::of_collectives(
        exposed,
        "collectives with no compute beside them",
        change,
    )]
}

fn change_for_pytorch(network: &Network, in_use: InUse) -> Change {
    const CHECK_TRANSPORT: &str = "see with NCCL_DEBUG=INFO which transport NCCL chose";
    if network.bubble_fraction.is_some() {
        return Change::uncertain(
            "Shrink the pipeline's bubble",
            "Use more micro-batches, even stages, or an interleaved schedule.",
        );
    }
    match network.waiting_us {
        // With the trace of only one rank, waiting cannot be told from a slow transfer.
        None if network.is_slow() => Change::uncertain(
            "Look at all ranks",
            format!(
                "Overlap cannot hide this. Run {} on all ranks to find any straggler, and \
                 {CHECK_TRANSPORT}.",
                Control::Comms
            ),
        ),
        Some(waiting_us) if waiting_us > network.transfer_us => Change::uncertain(
            "Speed up the slow ranks",
            format!(
                "Most of this is waiting for other ranks; {} shows for which.",
                Control::Comms
            ),
        ),
        Some(_) if network.is_slow() && network.missing_ranks.is_some() => Change::uncertain(
            "Look at all ranks",
            format!(
                "A missing rank may be the slow one, so add the traces of all ranks. If \
                 none is slow, {CHECK_TRANSPORT}."
            ),
        ),
        Some(_) if network.is_slow() => Change::uncertain(
            "Check NCCL's transport",
            format!("Unless they span nodes, the transfers are too slow: {CHECK_TRANSPORT}."),
        ),
        None | Some(_) => overlap(in_use),
    }
}

fn overlap(in_use: InUse) -> Change {
    Change::uncertain(
        "Overlap the collectives",
        "Start the collectives earlier, give each more compute to hide behind, or \
         send less, for example in a narrower dtype.",
    )
    .or_set(
        in_use,
        Framework::DeepSpeed,
        "zero_optimization.overlap_comm to true",
    )
}

fn advice_for_engine(engine: Engine) -> &'static str {
    match engine {
        Engine::Vllm => {
            "Try a smaller --tensor-parallel-size with more replicas, or \
             fuse_allreduce_rms under pass_config."
        }
        Engine::Sglang => "Try a smaller --tp-size with more replicas, or --enable-symm-mem.",
    }
}
