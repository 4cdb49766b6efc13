//! `rooftrace whatif`: how long the run would take if some things took more or less time.
//!
//! The user's scales become factors on the nodes of the dependency graph, and the graph is
//! simulated with them. The gain can be less than the time that was removed, because another chain
//! may become the critical path. For example, a GPU computes for 80 ms a step, while the host needs
//! 60 ms to launch that work. Halving all kernels gives a step of about 60 ms and not 40 ms, and
//! the limit moves from `gpu` to `host`.

pub(crate) use super::scale::Scale;

use super::assumptions::assumptions;
use super::causes::{Causes, rounded_micros};
use super::factors::{Factors, Unmatched};
use super::scale::MAX_FACTOR;
use crate::analysis::{GroupBy, ops};
use crate::diagnostic::Diagnostic;
use crate::error::{Error, Result};
use crate::names::Family;
use crate::run::View;
use crate::run::dependencies::{Graph, Scenario};
use crate::table::{no_column, table_row};
use crate::units::{joined, ranges, shortened};
use serde::Serialize;

/// Each scale is matched against every operator of every rank, so their number is limited.
const MAX_SCALES: usize = 1000;
/// The message about an unknown target suggests this many of the operators with the most time.
const MAX_SUGGESTED_OPERATORS: usize = 3;
/// A suggested operator's name is shortened to this many characters.
const MAX_SUGGESTED_NAME_LENGTH: usize = 40;

table_row! {
    /// The recorded run beside the simulated one. For a job, the spans are the longest rank's.
    /// Where the recorder measured the profiler's own time, both runs are without it.
    #[derive(Serialize)]
    pub(crate) struct Prediction {
        pub span_us: f64,
        pub predicted_span_us: f64,
        pub steps: usize,
        /// The length of a mean step. Time outside the steps is part of the span, but of no step.
        pub step_us: f64,
        pub predicted_step_us: f64,
        /// What holds most of the critical path.
        pub limit: Option<&'static str>,
        pub predicted_limit: Option<&'static str>,
        /// The simulated critical path, by cause.
        pub causes: Causes,
        pub diagnostics: Vec<Diagnostic>,
    }
}
no_column!(Causes, Vec<Diagnostic>);

/// Predicts the run with all of the `scales` applied. `input` is the name by which errors call the
/// run, and `shown` the rank whose operators they suggest. `diagnostics` are those about the input,
/// and are passed on.
pub(crate) fn whatif(
    graph: &Graph,
    shown: &View,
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
    let Some(longest_rank) = graph.ranks.iter().max_by_key(|rank| rank.selection.length) else {
        return Err(Error::input(
            input,
            "it times no work, so there is nothing to simulate; record the GPU's activity too",
        ));
    };

    let mut factors = Factors::new(graph);
    for scale in scales {
        if let Err(unmatched) = factors.apply(scale) {
            return Err(Error::usage(match unmatched {
                Unmatched::Rank => no_such_rank(graph, input),
                Unmatched::Target => no_such_target(shown, &scale.target),
            }));
        }
        if *factors.factors().end() > MAX_FACTOR {
            let problem = format!(
                "the factors for '{}' multiply to over a million; give smaller ones",
                scale.target
            );
            return Err(Error::usage(problem));
        }
    }

    let simulation = graph.simulate(&factors);
    let baseline = graph.baseline();
    let span_us = rounded_micros(baseline.span());
    let predicted_span_us = rounded_micros(simulation.span());
    let recorded_causes = Causes::of_unchanged(&baseline);
    let predicted_causes = Causes::of(&simulation);
    diagnostics.extend(assumptions(graph, graph.knows_profilers_share()));
    Ok(Prediction {
        span_us,
        predicted_span_us,
        steps: longest_rank.step_count,
        step_us: baseline.step() / 1e3,
        predicted_step_us: rounded_micros(simulation.step()),
        limit: recorded_causes.limit_name(graph),
        predicted_limit: predicted_causes.limit_name(graph),
        causes: predicted_causes,
        diagnostics,
    })
}

/// The message for a scale whose rank is not in the graph.
fn no_such_rank(graph: &Graph, input: &str) -> String {
    let numbers: Vec<u64> = graph.ranks.iter().filter_map(|rank| rank.number).collect();
    let mut message = format!("{input} has no such rank; leave it out");
    if !numbers.is_empty() {
        message += &format!(", or pick from {}", ranges(&numbers));
    }
    message
}

/// The message for a scale whose target names nothing.
fn no_such_target(view: &View, target: &str) -> String {
    let families = joined(Family::ALL.map(Family::name), ", ");
    let mut message = format!(
        "nothing is called '{target}'; choose comm, transfer, data, host, a family ({families}), \
         or an operator or a pattern with *"
    );
    let operators = ops(view, GroupBy::Name);
    let names = operators
        .iter()
        .take(MAX_SUGGESTED_OPERATORS)
        .map(|row| shortened(&row.name, MAX_SUGGESTED_NAME_LENGTH));
    let examples = joined(names, ", ");
    if !examples.is_empty() {
        message += &format!(", such as {examples}");
    }
    message
}
