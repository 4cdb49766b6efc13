//! The span if some things took longer or less long.

use super::path::{Causes, assumptions};
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::names::{Family, aten_name};
use crate::run::dependencies::{Activity, Graph, Node, Scenario};
use crate::run::{PriceId, View};
use crate::table::{no_column, table_row};
use crate::trace::{IdVec, WorkId};
use crate::units::{joined, micros};
use glob::{MatchOptions, Pattern};
use serde::Serialize;

/// `WHAT=F`, or `WHAT@RANK=F`.
#[derive(Clone, Debug)]
pub(crate) struct Scale {
    what: String,
    rank: Option<u64>,
    factor: f64,
}

/// For one factor, and for all that apply to the same work multiplied together.
const MAX_FACTOR: f64 = 1e6;
/// Each scale is matched against every operator of every rank.
const MAX_SCALES: usize = 1000;

impl std::str::FromStr for Scale {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        const FORM: &str = "write it as matmul=0.5, or for one rank as host@3=0.5";
        let (what, factor) = text.rsplit_once('=').ok_or(FORM)?;
        let factor = factor
            .trim()
            .parse()
            .ok()
            .filter(|factor| (0.0..=MAX_FACTOR).contains(factor));
        let factor =
            factor.ok_or("the factor is a number from 0 to a million; 0.5 halves the time")?;
        let (what, rank) = match what.rsplit_once('@') {
            Some((what, rank)) => (what, Some(rank.trim().parse().map_err(|_| FORM)?)),
            None => (what, None),
        };
        Ok(Self {
            what: what.trim().to_owned(),
            rank,
            factor,
        })
    }
}

table_row! {
    #[derive(Serialize)]
    pub(crate) struct Prediction {
        pub span_us: f64,
        pub predicted_span_us: f64,
        pub steps: usize,
        /// The spans over the number of steps.
        pub step_us: f64,
        pub predicted_step_us: f64,
        pub limit: Option<&'static str>,
        pub predicted_limit: Option<&'static str>,
        /// Of the new critical path.
        pub causes: Causes,
        pub diagnostics: Vec<Diagnostic>,
    }
}
no_column!(Causes, Vec<Diagnostic>);

/// What each part of one rank's time is multiplied by.
struct Factors<'a> {
    view: &'a View,
    communication: f64,
    transfer: f64,
    data: f64,
    host: f64,
    families: [f64; Family::ALL.len()],
    prices: IdVec<PriceId, f64>,
}

impl<'a> Factors<'a> {
    fn new(view: &'a View) -> Self {
        let families = [1.0; _];
        let prices = IdVec::filled(1.0, view.prices().len());
        Self {
            view,
            communication: 1.0,
            transfer: 1.0,
            data: 1.0,
            host: 1.0,
            families,
            prices,
        }
    }

    /// Tells whether the name means anything here.
    fn apply(&mut self, Scale { what, factor, .. }: &Scale) -> bool {
        let part = match (&*what.to_ascii_lowercase(), Family::from_name(what)) {
            ("comm" | "communication", _) => &mut self.communication,
            ("transfer", _) => &mut self.transfer,
            ("data" | "data_loading", _) => &mut self.data,
            ("host", _) => &mut self.host,
            (_, Some(family)) => &mut self.families[family as usize],
            _ => return self.apply_to_operators(what, *factor),
        };
        *part *= factor;
        true
    }

    fn apply_to_operators(&mut self, what: &str, factor: f64) -> bool {
        let view = self.view;
        let pattern = Pattern::new(what).ok();
        let any_case = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        let fits = |name: &str| {
            name == what
                || pattern
                    .as_ref()
                    .is_some_and(|it| it.matches_with(name, any_case))
        };
        let mut found = false;
        for (id, price) in view.prices().entries() {
            let name = view.trace.name(price.name);
            let title = price.is_kernel.then(|| view.kernel_title(price.name));
            if fits(name)
                || aten_name(name).or(title).is_some_and(fits)
                || fits(&price.label(&view.trace))
            {
                self.prices[id] *= factor;
                found = true;
            }
        }
        found
    }

    /// The most that any part is multiplied by so far.
    fn largest(&self) -> f64 {
        let parts = [self.communication, self.transfer, self.data, self.host];
        parts
            .iter()
            .chain(&self.families)
            .chain(self.prices.iter())
            .copied()
            .fold(0.0, f64::max)
    }

    fn of_work(&self, work: WorkId) -> Option<f64> {
        let view = self.view;
        let call = view.call(view.work(work).call?);
        let kernel = view
            .on_gpu()
            .then(|| self.view.trace.events.gpu.get(work).name);
        Some(self.prices[call.price] * self.families[view.family_in(&call, kernel) as usize])
    }
}

impl Scenario for Vec<Factors<'_>> {
    fn own(&self, rank: usize, node: &Node) -> f64 {
        let factors = &self[rank];
        node.own as f64
            * match node.activity {
                Activity::Compute => node
                    .work
                    .and_then(|work| factors.of_work(work))
                    .unwrap_or(1.0),
                Activity::Communication => factors.communication,
                Activity::Transfer => factors.transfer,
                Activity::DataLoading => factors.data,
                _ => factors.host,
            }
    }
}

/// `diagnostics` are those about the input, whose name is `input`.
pub(crate) fn whatif(
    graph: &Graph,
    scales: &[Scale],
    input: &str,
    mut diagnostics: Vec<Diagnostic>,
) -> Result<Prediction> {
    if scales.len() > MAX_SCALES {
        let problem = format!(
            "there are over {MAX_SCALES} scales; let a family or a pattern with * stand for several"
        );
        return Err(Error::usage(problem));
    }
    let Some(longest) = graph.ranks.iter().max_by_key(|rank| rank.span) else {
        return Err(Error::input(
            input,
            "it times no work, so there is nothing to replay; record the GPU's activity too",
        ));
    };
    let mut scenario: Vec<Factors> = graph
        .ranks
        .iter()
        .map(|rank| Factors::new(&rank.view))
        .collect();
    for scale in scales {
        let is_meant = |factors: &&mut Factors| {
            scale
                .rank
                .is_none_or(|rank| factors.view.trace.metadata.rank == Some(rank))
        };
        match scenario
            .iter_mut()
            .filter(is_meant)
            .map(|factors| factors.apply(scale))
            .max()
        {
            Some(true) => {}
            Some(false) => return Err(Error::usage(no_such_name(&longest.view, &scale.what))),
            None => {
                let ranks = joined(
                    graph
                        .ranks
                        .iter()
                        .filter_map(|rank| rank.view.trace.metadata.rank),
                    ", ",
                );
                let choices = if ranks.is_empty() {
                    String::new()
                } else {
                    format!(", or pick from [{ranks}]")
                };
                return Err(Error::usage(format!(
                    "{input} has no such rank; leave it out{choices}"
                )));
            }
        }
        if scenario
            .iter()
            .any(|factors| factors.largest() > MAX_FACTOR)
        {
            let problem = format!(
                "the factors for '{}' multiply to over a million; give smaller ones",
                scale.what
            );
            return Err(Error::usage(problem));
        }
    }
    let replay = graph.simulate(&scenario);
    let span_us = micros(graph.span());
    let predicted_span_us = replay.span().round() / 1e3;
    let causes = Causes::of(&replay);
    let limit = |causes: Causes| {
        causes
            .limit(graph.is_on_gpu())
            .map(|(limit, _)| limit.name())
    };
    let steps = longest.steps.max(1);
    diagnostics.extend(assumptions(graph));
    Ok(Prediction {
        span_us,
        predicted_span_us,
        steps,
        step_us: span_us / steps as f64,
        predicted_step_us: predicted_span_us / steps as f64,
        limit: limit(Causes::of(&graph.as_recorded())),
        predicted_limit: limit(causes),
        causes,
        diagnostics,
    })
}

fn no_such_name(view: &View, what: &str) -> String {
    let longest = crate::analysis::ops(view, crate::analysis::GroupBy::Name);
    let operators = joined(
        longest
            .iter()
            .take(3)
            .map(|row| crate::units::shortened(&row.name, 40)),
        ", ",
    );
    let examples = if operators.is_empty() {
        operators
    } else {
        format!(", such as {operators}")
    };
    format!(
        "nothing is called '{what}'; choose comm, transfer, data, host, a family ({}), or an operator or a pattern with *\
         {examples}",
        joined(Family::ALL.map(Family::name), ", ")
    )
}
