//! Measures how unevenly a job's work is spread over its ranks.
//!
//! The ranks meet at each collective, so the work is compared *stretch* by stretch: a stretch is what
//! a rank launches between two collectives. That also finds a job whose slow rank changes from step to
//! step, and whose totals are even.
//!
//! ```text
//! stretch     1     2        ms of computing
//! rank 0     30    10
//! rank 1     10    30
//! mean       20    20        even work would save 10 ms in each stretch
//! ```

use super::graph::Graph;
use super::nodes::{Activity, Node};
use super::rank::RankGraph;
use crate::trace::Id;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// A stretch is uneven if its slowest rank takes this many times the mean. Less is noise.
const MIN_RATIO_TO_MEAN: f64 = 1.15;

/// What one rank computes in one stretch.
#[derive(Clone, Copy, Default)]
struct Stretch {
    time: f64,
    /// A digest of the operators and their shapes.
    calls: u64,
}

/// The work of each rank in each stretch. Times are in nanoseconds.
pub(crate) struct Balance {
    by_rank: Vec<Vec<Stretch>>,
    /// The mean over the ranks for each uneven stretch, and `None` for the others.
    means: Vec<Option<f64>>,
    /// For each rank, by how much it exceeds the mean in the selected stretches where it is slowest.
    pub excess_by_rank: Vec<f64>,
    /// How many selected stretches are uneven.
    pub uneven_count: u64,
    /// Whether all ranks call the same operators and shapes in most of the uneven stretches.
    pub has_same_calls: bool,
}

impl Balance {
    /// It is `None` unless the graph has several ranks, with equally many collectives.
    pub fn of(graph: &Graph) -> Option<Self> {
        let [first, others @ ..] = &graph.ranks[..] else {
            return None;
        };
        let collective_count = first.collectives.len();
        let are_alike = others
            .iter()
            .all(|rank| rank.collectives.len() == collective_count);
        if others.is_empty() || collective_count == 0 || !are_alike {
            return None;
        }
        let by_rank: Vec<Vec<Stretch>> = graph
            .ranks
            .par_iter()
            .map(|rank| stretches_of(rank))
            .collect();

        let mut means = vec![None; collective_count + 1];
        let mut excess_by_rank = vec![0.0; by_rank.len()];
        let mut uneven_count = 0;
        let mut with_same_calls = 0;
        // No one waits for the stretch after the last collective.
        for (stretch, collective) in first.collectives.iter().enumerate() {
            let times = by_rank.iter().map(|of_rank| of_rank[stretch].time);
            let mean = times.clone().sum::<f64>() / by_rank.len() as f64;
            let (slowest, longest) = times.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
            if longest <= MIN_RATIO_TO_MEAN * mean {
                continue;
            }
            means[stretch] = Some(mean);
            if collective.is_selected {
                excess_by_rank[slowest] += longest - mean;
                uneven_count += 1;
                let is_same = by_rank
                    .iter()
                    .all(|of_rank| of_rank[stretch].calls == by_rank[0][stretch].calls);
                with_same_calls += u64::from(is_same);
            }
        }
        Some(Self {
            by_rank,
            means,
            excess_by_rank,
            uneven_count,
            has_same_calls: 2 * with_same_calls > uneven_count,
        })
    }

    /// The index of the rank that has nearly all of the excess, if one has.
    pub fn straggler(&self) -> Option<usize> {
        const MIN_SHARE: f64 = 0.8;

        let excess: f64 = self.excess_by_rank.iter().sum();
        self.excess_by_rank
            .iter()
            .position(|&own| own > MIN_SHARE * excess)
    }

    /// What a computing node's time is multiplied by when every rank has the mean work.
    pub fn evening_factor(&self, graph: &Graph, rank: usize, node: &Node) -> f64 {
        let Some(work) = node.work else {
            return 1.0;
        };
        let stretch = graph.ranks[rank].labels.of(work).stretch.index();
        let own_time = self.by_rank[rank][stretch].time;
        match self.means[stretch] {
            Some(mean) if own_time > 0.0 => mean / own_time,
            _ => 1.0,
        }
    }
}

fn stretches_of(rank: &RankGraph) -> Vec<Stretch> {
    let operators = rank.labels.operators().iter();
    let digests: Vec<u64> = operators
        .map(|operator| FxBuildHasher.hash_one(&operator.key))
        .collect();
    let mut stretches = vec![Stretch::default(); rank.collectives.len() + 1];
    for node in rank.nodes.ids().iter().map(|id| rank.nodes.get(id)) {
        if node.activity == Activity::Compute
            && let Some(work) = node.work
        {
            let label = rank.labels.of(work);
            let stretch = &mut stretches[label.stretch.index()];
            stretch.time += node.own_time as f64;
            if let Some(operator) = label.operator {
                stretch.calls = stretch.calls.wrapping_add(digests[operator.index()]);
            }
        }
    }
    stretches
}
