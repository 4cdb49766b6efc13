//! Finds over how many ranks the model is split, from the collectives inside its layers.
//!
//! Ranks that split attention must add up the results of its output projection, with an all-reduce
//! or a reduce-scatter. So such a collective among 4 ranks, right after that matmul, means that this
//! rank holds a quarter of the layer's weights. A collective elsewhere does not prove it: ranks
//! that share only the experts gather their tokens, and return them with a reduce-scatter.
//!
//! ```text
//! tensor-parallel   attention  output  ALL-REDUCE  norm  experts  ALL-REDUCE
//! expert-parallel   attention  output  norm  ALL-GATHER  experts  REDUCE-SCATTER
//! ```
//!
//! Under tensor parallelism, only an all-to-all shows expert parallelism. With an all-reduce, a
//! rank's share of the experts' work is the same whether it holds whole experts or slices of all.
//!
//! A number that the user gives replaces what the trace suggests.

use super::Fitter;
use super::parts::Layout;
use crate::control::Control;
use crate::cost::Part;
use crate::link::Description;
use crate::model::count;
use crate::names::{CollectiveKind, ranks_of_all_reduce};
use crate::run::{Pass, Piece};
use std::num::NonZeroU32;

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
            reasons.push("no dense matmul is split over ranks".to_owned());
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
    /// An error says that the model is split, and that the trace does not tell over how many ranks.
    pub(super) fn parallelism(&self, pass: &Pass, layout: &Layout) -> Result<Parallelism, String> {
        // The last layers are the ones to look at, since a model's first layers may have no
        // experts.
        let last = pass.layers.len() - 1;
        let sum = layout
            .parts
            .iter()
            .rfind(|assigned| matches!(assigned.part, Part::Output | Part::LinearOutput))
            .and_then(|output| pass.collective_after(output.units[0]))
            .filter(|&unit| self.kind_of(pass, unit).may_be_sum());
        let tensor = self.split(
            pass,
            sum,
            Control::TensorParallel,
            self.deployment.tensor_parallel,
        )?;

        // With whole attention on each rank, any collective in a layer serves its experts.
        let last_two_layers = pass.layers[last - 1].units.start..pass.layers[last].units.end;
        let exchange = pass
            .find(Piece::Collective, last_two_layers)
            .find(|&unit| sum.is_none() || self.kind_of(pass, unit) == CollectiveKind::AllToAll);
        let exchange = exchange.filter(|_| self.model.experts.is_some());
        let expert = self.split(
            pass,
            exchange,
            Control::ExpertParallel,
            self.deployment.expert_parallel,
        )?;
        Ok(Parallelism { tensor, expert })
    }

    fn description_of(&self, pass: &Pass, collective: usize) -> Option<&Description> {
        self.collectives
            .get(&pass.first_work_of(collective))
            .copied()
    }

    /// An engine calls NCCL directly, so often only the kernel's name tells a collective's kind.
    fn kind_of(&self, pass: &Pass, collective: usize) -> CollectiveKind {
        if let Some(description) = self.description_of(pass, collective)
            && description.kind != CollectiveKind::Unknown
        {
            return description.kind;
        }
        let kernel_name = self.trace.name(pass.units[collective].name);
        CollectiveKind::suggested_by_kernel(kernel_name).unwrap_or_default()
    }

    /// The split that the user gave with `option`, or else the split that the collective shows.
    fn split(
        &self,
        pass: &Pass,
        collective: Option<usize>,
        option: Control,
        given_ranks: Option<NonZeroU32>,
    ) -> Result<Split, String> {
        if let Some(ranks) = count(given_ranks) {
            return Ok(Split::new(ranks, "as given"));
        }
        let Some(collective) = collective else {
            return Ok(Split::new(1, ""));
        };
        let recorded_ranks = self
            .description_of(pass, collective)
            .and_then(Description::member_count);
        let kernel_name = self.trace.name(pass.units[collective].name);
        if let Some(ranks) = recorded_ranks.or(ranks_of_all_reduce(kernel_name)) {
            return Ok(Split::new(ranks, "by the layers' collectives"));
        }
        match self.trace.metadata.world_size {
            Some(ranks) => Ok(Split::new(ranks, "taken to be all of the job's")),
            None => Err(format!(
                "the layers run collectives, but the trace does not say among how many ranks; \
                 give {option}"
            )),
        }
    }
}
