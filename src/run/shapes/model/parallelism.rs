//! Finds over how many ranks the model is split, from the collectives inside its layers.
//!
//! Ranks that split a matmul must add up their results, with an all-reduce or a reduce-scatter.
//! Ranks that split the experts exchange tokens, with an all-to-all. So an all-reduce among 4 ranks
//! in a layer means that this rank holds a quarter of that layer's weights. A number that the user
//! gives replaces what the trace suggests.

use super::Fitter;
use crate::link::Description;
use crate::model::count;
use crate::names::CollectiveKind;
use crate::run::{Pass, Piece};

/// How the model is spread over ranks.
pub(super) struct Parallelism {
    /// How each dense matmul is split.
    pub tensor: Split,
    /// How the experts are split.
    pub expert: Split,
}

/// One way of splitting the model.
pub(super) struct Split {
    /// Over how many ranks the model is split in this way; 1 if it is not.
    pub ranks: u64,
    /// Where the number comes from, in words for the user.
    evidence: &'static str,
}

impl Parallelism {
    /// The findings and their evidence, as phrases for the user.
    pub fn reasons(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        if self.tensor.ranks > 1 {
            reasons.push(self.tensor.describe("tensor-parallel"));
        } else {
            reasons.push("no product is split over ranks".to_owned());
        }
        if self.expert.ranks > 1 {
            reasons.push(self.expert.describe("expert-parallel"));
        }
        reasons
    }
}

impl Split {
    fn new(ranks: u64, evidence: &'static str) -> Self {
        Self {
            ranks: ranks.max(1),
            evidence,
        }
    }

    fn describe(&self, way: &str) -> String {
        format!("{way} over {} ranks, {}", self.ranks, self.evidence)
    }
}

impl Fitter<'_> {
    pub(super) fn parallelism(&self, pass: &Pass) -> Parallelism {
        // The last layers are the ones to look at, since a model's first layers may have no
        // experts.
        let last = pass.layers.len() - 1;
        let last_two_layers = pass.layers[last - 1].units.start..pass.layers[last].units.end;
        let collectives: Vec<&Description> = pass
            .find(Piece::Collective, last_two_layers)
            .filter_map(|unit| self.collectives.get(&pass.first_work_of(unit)).copied())
            .collect();

        let all_reduce = collectives.iter().copied().find(|collective| {
            matches!(
                collective.kind,
                CollectiveKind::AllReduce | CollectiveKind::ReduceScatter
            )
        });
        let all_to_all = collectives
            .iter()
            .copied()
            .find(|collective| collective.kind == CollectiveKind::AllToAll);
        Parallelism {
            tensor: self.split(count(self.deployment.tensor_parallel), all_reduce),
            expert: self.split(count(self.deployment.expert_parallel), all_to_all),
        }
    }

    /// The split that the user gave, or else the split that the layers' collective shows.
    fn split(&self, given_ranks: Option<u64>, collective: Option<&Description>) -> Split {
        if let Some(ranks) = given_ranks {
            return Split::new(ranks, "as given");
        }
        let Some(collective) = collective else {
            return Split::new(1, "");
        };
        if let Some(ranks) = collective.group_size
            && !collective.group_size_assumed
        {
            return Split::new(ranks, "by the layers' collectives");
        }
        let world_size = self.trace.metadata.world_size.unwrap_or(1);
        Split::new(world_size, "taken to be all of the job's")
    }
}
