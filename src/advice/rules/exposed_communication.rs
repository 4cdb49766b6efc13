//! Collectives run with no compute beside them, and no more specific rule explains why.
//!
//! The advice follows from what the collectives' time is. If an all-reduce takes 900 µs, of which
//! the transfer is 200 µs and the rest is waiting for a straggler, a faster network would not help,
//! and the ranks have to be evened out.

use crate::advice::evidence::{CollectiveCause, Evidence};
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
    let advice = match evidence.engine {
        Some(engine) => advice_for_engine(engine).to_owned(),
        None => evidence.network.map(advice_for_pytorch).unwrap_or_default(),
    };
    let place = "collectives with no compute beside them";
    vec![Waste::of_collectives(exposed, place, &advice)]
}

fn advice_for_pytorch(network: &Network) -> String {
    const CHECK_TRANSPORT: &str = "see which transport NCCL chose (NCCL_DEBUG=INFO)";
    if network.bubble_fraction.is_some() {
        return "Shrink the pipeline's bubble: more micro-batches, even stages, or an interleaved \
                schedule."
            .to_owned();
    }
    match network.waiting_us {
        // With the trace of only one rank, waiting cannot be told from a slow transfer.
        None if network.is_slow() => format!(
            "Overlap cannot hide this: run {} on all ranks to find a late one, and \
             {CHECK_TRANSPORT}.",
            Control::Comms
        ),
        Some(waiting_us) if waiting_us > network.transfer_us => {
            "Most of it is waiting for other ranks: even out their work and their hosts.".to_owned()
        }
        Some(_) if network.is_slow() && network.missing_ranks.is_some() => format!(
            "A missing rank may be the slow one, so add the traces of all ranks. If none is slow, \
             {CHECK_TRANSPORT}."
        ),
        Some(_) if network.is_slow() => {
            format!("Unless they span nodes, the transfers are too slow: {CHECK_TRANSPORT}.")
        }
        None | Some(_) => {
            let advice = "Start collectives earlier, give each more compute to hide behind, or \
                          send less (bf16 gradients).";
            advice.to_owned()
        }
    }
}

fn advice_for_engine(engine: Engine) -> &'static str {
    match engine {
        Engine::Vllm => {
            "Try a smaller --tensor-parallel-size with more replicas, or fuse_allreduce_rms under \
             pass_config."
        }
        Engine::Sglang => "Try a smaller --tp-size with more replicas, or --enable-symm-mem.",
    }
}
