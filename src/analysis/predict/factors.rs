//! Turns the user's scales into a scenario: a factor for each part of each rank's time.
//!
//! Factors that meet on one kernel multiply. With `matmul=0.5` and `aten::bmm=0.8`, the kernel of
//! an `aten::bmm` takes 0.4 of its time, and that of an `aten::mm` takes 0.5.

use super::scale::Scale;
use crate::names::{Family, aten_name};
use crate::run::dependencies::{Activity, Graph, Node, Scenario};
use crate::run::{Price, PriceId, View};
use crate::trace::{IdVec, WorkId};
use glob::{MatchOptions, Pattern};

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
                .map(|rank| RankFactors::new(&rank.view))
                .collect(),
        )
    }

    /// Multiplies the scale's factor in, on every rank that it is meant for. Its target must exist
    /// on at least one of them.
    pub fn apply(&mut self, scale: &Scale) -> Result<(), Unmatched> {
        let mut has_rank = false;
        let mut has_target = false;
        for rank in &mut self.0 {
            if scale.rank.is_none() || scale.rank == rank.view.trace.metadata.rank {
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

    /// The largest factor of any single target on any rank.
    pub fn largest(&self) -> f64 {
        self.0.iter().map(RankFactors::largest).fold(0.0, f64::max)
    }
}

impl Scenario for Factors<'_> {
    fn own_time(&self, rank: usize, node: &Node) -> f64 {
        node.own_time as f64 * self.0[rank].factor_of(node)
    }
}

/// What each part of one rank's time is multiplied by.
struct RankFactors<'a> {
    view: &'a View,
    communication: f64,
    transfer: f64,
    data_loading: f64,
    host: f64,
    families: [f64; Family::ALL.len()],
    /// The factors for operators. All calls with one price have the same operator, so they are kept
    /// by price.
    operators: IdVec<PriceId, f64>,
}

impl<'a> RankFactors<'a> {
    fn new(view: &'a View) -> Self {
        Self {
            view,
            communication: 1.0,
            transfer: 1.0,
            data_loading: 1.0,
            host: 1.0,
            families: [1.0; _],
            operators: IdVec::filled(1.0, view.prices().len()),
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
        for (id, price) in self.view.prices().entries() {
            if pattern.fits(self.view, price) {
                self.operators[id] *= factor;
                found_any = true;
            }
        }
        found_any
    }

    fn largest(&self) -> f64 {
        [
            self.communication,
            self.transfer,
            self.data_loading,
            self.host,
        ]
        .iter()
        .chain(&self.families)
        .chain(self.operators.iter())
        .copied()
        .fold(0.0, f64::max)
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
        let view = self.view;
        let Some(call) = view.work(work).call else {
            return 1.0;
        };
        let call = view.call(call);
        let kernel = view.on_gpu().then(|| view.trace.events.gpu.get(work).name);
        let family = view.family_in(&call, kernel);
        self.operators[call.price] * self.families[family as usize]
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

    /// Whether the pattern fits any name under which the user may have seen the operator: the name
    /// in the trace, that name without `aten::`, a kernel's short title, or the label in tables.
    fn fits(&self, view: &View, price: &Price) -> bool {
        let name = view.trace.name(price.name);
        let short_name = match aten_name(name) {
            None if price.is_kernel => Some(view.kernel_title(price.name)),
            without_prefix => without_prefix,
        };
        self.fits_name(name)
            || short_name.is_some_and(|short_name| self.fits_name(short_name))
            || self.fits_name(&price.label(&view.trace))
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
