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
use super::factors::{Factors, RankFactors, Scaled};
use super::scale::{MAX_FACTOR, Target, Word};
use crate::diagnostic::{Code, Diagnostic};
use crate::error::{Error, Result};
use crate::names::{Family, NamePattern};
use crate::run::View;
use crate::run::dependencies::Graph;
use crate::table::{no_column, table_row};
use crate::units::{duration, micros, ranges};
use serde::Serialize;

/// Each scale is matched against every name of every rank, so their number is limited.
const MAX_SCALES: usize = 1000;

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
/// run, and `shown` the rank whose names they suggest. `view_of_rank` gives a rank by its number.
/// `diagnostics` are those about the input, and are passed on.
pub(crate) fn whatif(
    graph: &Graph,
    shown: &View,
    view_of_rank: &dyn Fn(Option<u64>) -> Result<View>,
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

    let is_known = |number| graph.ranks.iter().any(|rank| rank.number == Some(number));
    if !scales.iter().filter_map(|scale| scale.rank).all(is_known) {
        return Err(Error::usage(no_such_rank(graph, input)));
    }
    let (factors, meanings) = factors(graph, view_of_rank, scales)?;
    for (scale, meaning) in scales.iter().zip(meanings) {
        match (&scale.target, meaning) {
            (Target::Word(Word::Family(Family::Optimizer)), _) => {
                diagnostics.push(optimizer_is_the_family())
            }
            (Target::Word(_), _) => {}
            (_, Some(scaled)) => diagnostics.push(what_was_scaled(shown, scale, &scaled)),
            (Target::Name(pattern) | Target::OnHost(pattern), None) => {
                return Err(Error::usage(no_such_target(shown, pattern)));
            }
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

/// The factors of all ranks, and for each scale what its name stands for on the first rank that has
/// the name.
fn factors<'a>(
    graph: &'a Graph,
    view_of_rank: &dyn Fn(Option<u64>) -> Result<View>,
    scales: &[Scale],
) -> Result<(Factors<'a>, Vec<Option<Scaled>>)> {
    let mut of_ranks = Vec::new();
    let mut meanings: Vec<Option<Scaled>> = scales.iter().map(|_| None).collect();
    for rank in &graph.ranks {
        let mut factors = RankFactors::new(rank);
        // Only names need the rank's trace, which may have to be read again.
        let mut view = None;
        for (scale, meaning) in scales.iter().zip(&mut meanings) {
            if scale.rank.is_some() && scale.rank != rank.number {
                continue;
            }
            if let Target::Word(word) = scale.target {
                factors.scale_word(word, scale.factor);
            } else {
                let view = match &view {
                    Some(view) => view,
                    None => view.insert(view_of_rank(rank.number)?),
                };
                let scaled = factors.scale_name(view, &scale.target, scale.factor);
                *meaning = meaning.take().or(scaled);
            }
            if scale.factor > 1.0 && factors.extreme(f64::max) > MAX_FACTOR {
                return Err(Error::usage(format!(
                    "the factors for '{}' multiply to over a million; give smaller ones",
                    scale.text
                )));
            }
        }
        of_ranks.push(factors);
    }
    Ok((Factors(of_ranks), meanings))
}

/// A name can stand for several things, so the user is told which one was scaled.
fn what_was_scaled(shown: &View, scale: &Scale, scaled: &Scaled) -> Diagnostic {
    let work_time = duration(micros(scaled.work_time));
    let host_time = duration(micros(scaled.host_time));
    let times = match (scaled.work_time, scaled.host_time) {
        (0, 0) => "no time in what is selected".to_owned(),
        (_, 0) => format!("{work_time} of work in all"),
        (1.., _) if shown.on_gpu() => {
            format!("{work_time} on the GPU and {host_time} on the CPU in all")
        }
        _ => format!("{host_time} of the CPU's time in all"),
    };
    let message = format!("'{}' is {}, with {times}", scale.text, scaled.meaning);
    Diagnostic::note(Code::Scaled, 1, message)
}

/// `optimizer` is the one word that names both a family and a phase.
fn optimizer_is_the_family() -> Diagnostic {
    let message = "'optimizer' is the family of fused and foreach operators, and not the phase; to scale \
        the whole phase, with the CPU's time in it, select the phase 'optimizer' and scale 'selection'";
    Diagnostic::note(Code::Scaled, 1, message)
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
fn no_such_target(view: &View, pattern: &NamePattern) -> String {
    format!(
        "nothing is called '{}'; the nearest names are {}. You can also scale compute, comm, \
         transfer, data, host, selection, or a pattern with *",
        pattern.text(),
        pattern.nearest(view.all_names())
    )
}
