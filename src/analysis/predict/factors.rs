//! Turns the user's scales into a scenario: a factor for each part of each rank's time.
//!
//! Factors that meet on one kernel multiply. With `matmul=0.5` and `aten::bmm=0.8`, the kernel of
//! an `aten::bmm` takes 0.4 of its time, and that of an `aten::mm` takes 0.5.

use super::scale::Scale;
use crate::names::Family;
use crate::run::dependencies::{Activity, Graph, Node, Operator, OperatorId, RankGraph, Scenario};
use crate::trace::{IdVec, WorkId};
use glob::{MatchOptions, Pattern};
use std::ops::RangeInclusive;

/// The factors of all ranks, in the order of [`Graph::ranks`].
pub(super) struct Factors<'a>(Vec<RankFactors<'a>>);

/// Why a scale applies to nothing.
pub(super) enum Unmatched {
    Rank,
    Target,
}

impl<'a> Factors<'a> {
    /// Factors that change nothing yet.
    pub fn new(graph: &'a Graph) -> Self {
        Self(
            graph
                .ranks
                .iter()
                .map(|rank| RankFactors::new(rank))
                .collect(),
        )
    }

    /// Multiplies the scale's factor in, on every rank that it is meant for. Its target must exist
    /// on at least one of them.
    pub fn apply(&mut self, scale: &Scale) -> Result<(), Unmatched> {
        let mut has_rank = false;
        let mut has_target = false;
        for rank in &mut self.0 {
            if scale.rank.is_none() || scale.rank == rank.graph.number {
                has_rank = true;
                has_target |= rank.apply(&scale.target, scale.factor);
            }
        }
        if !has_rank {
            return Err(Unmatched::Rank);
        }
        if !has_target {
            return Err(Unmatched::Target);
        }
        Ok(())
    }
}

impl Scenario for Factors<'_> {
    fn own_time(&self, rank: usize, node: &Node) -> f64 {
        node.own_time as f64 * self.0[rank].factor_of(node)
    }

    fn factors(&self) -> RangeInclusive<f64> {
        let least = self.0.iter().map(|rank| rank.extreme(f64::min));
        let most = self.0.iter().map(|rank| rank.extreme(f64::max));
        least.fold(1.0, f64::min)..=most.fold(1.0, f64::max)
    }
}

/// What each part of one rank's time is multiplied by.
struct RankFactors<'a> {
    graph: &'a RankGraph,
    communication: f64,
    transfer: f64,
    data_loading: f64,
    host: f64,
    families: [f64; Family::ALL.len()],
    operators: IdVec<OperatorId, f64>,
}

impl<'a> RankFactors<'a> {
    fn new(graph: &'a RankGraph) -> Self {
        Self {
            graph,
            communication: 1.0,
            transfer: 1.0,
            data_loading: 1.0,
            host: 1.0,
            families: [1.0; _],
            operators: IdVec::filled(1.0, graph.labels.operators().len()),
        }
    }

    /// Multiplies the factor of `target` by `factor`, and tells whether this rank has such a
    /// target.
    fn apply(&mut self, target: &str, factor: f64) -> bool {
        match target.to_ascii_lowercase().as_str() {
            "comm" | "communication" => self.communication *= factor,
            "transfer" => self.transfer *= factor,
            "data" | "data_loading" => self.data_loading *= factor,
            "host" => self.host *= factor,
            _ => match Family::from_name(target) {
                Some(family) => self.families[family as usize] *= factor,
                None => return self.apply_to_operators(target, factor),
            },
        }
        true
    }

    /// Scales the operators that `target` names, and tells whether there are any.
    fn apply_to_operators(&mut self, target: &str, factor: f64) -> bool {
        let pattern = OperatorPattern::new(target);
        let mut found_any = false;
        for (id, operator) in self.graph.labels.operators().entries() {
            if pattern.fits(operator) {
                self.operators[id] *= factor;
                found_any = true;
            }
        }
        found_any
    }

    /// The least or the most that any node's time is multiplied by, as `pick` chooses.
    fn extreme(&self, pick: fn(f64, f64) -> f64) -> f64 {
        let family = self.families.iter().copied().fold(1.0, pick);
        let operator = self.operators.iter().copied().fold(1.0, pick);
        let others = [
            self.communication,
            self.transfer,
            self.data_loading,
            self.host,
        ];
        others.into_iter().fold(family * operator, pick)
    }

    fn factor_of(&self, node: &Node) -> f64 {
        match node.activity {
            Activity::Compute => node.work.map_or(1.0, |work| self.factor_of_work(work)),
            Activity::Communication => self.communication,
            Activity::Transfer => self.transfer,
            Activity::DataLoading => self.data_loading,
            _ => self.host,
        }
    }

    /// The factor of the work's operator, times the factor of its family.
    fn factor_of_work(&self, work: WorkId) -> f64 {
        let label = self.graph.labels.of(work);
        match label.operator {
            Some(operator) => self.operators[operator] * self.families[label.family as usize],
            None => 1.0,
        }
    }
}

/// An operator's name as the user wrote it, which may be a pattern with `*`.
struct OperatorPattern<'a> {
    text: &'a str,
    glob: Option<Pattern>,
}

impl<'a> OperatorPattern<'a> {
    fn new(text: &'a str) -> Self {
        // A text that is no valid pattern, such as one with a lone `[`, can still be an exact name.
        let glob = Pattern::new(text).ok();
        Self { text, glob }
    }

    fn fits(&self, operator: &Operator) -> bool {
        let names = operator.names_of_calls();
        names.iter().any(|name| self.fits_name(name))
    }

    fn fits_name(&self, name: &str) -> bool {
        let any_case = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        name == self.text
            || self
                .glob
                .as_ref()
                .is_some_and(|glob| glob.matches_with(name, any_case))
    }
}
