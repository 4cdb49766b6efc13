//! Finds the steps of a trace that marks none. Layers repeat too, so repetition alone is no evidence.

use super::Links;
use super::repetition::{Repetition, repetitions};
use super::steps::ALL_TIME;
use crate::names::Tag;
use crate::trace::{GpuKind, NameId, Span, Trace};
use rayon::prelude::*;

/// A model has at least this many layers.
pub(crate) const LEAST_LAYERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evidence {
    Iterations,
    OptimizerSteps,
    GraphLaunches,
    Repetition,
}

impl Evidence {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Iterations => "the engine's iterations",
            Self::OptimizerSteps => "the optimizer's steps",
            Self::GraphLaunches => "the graph launches",
            Self::Repetition => "what repeats",
        }
    }
}

/// When each step begins on the host, and then when the last ends. There are at least two steps.
pub(super) fn inferred_steps(trace: &Trace, links: &Links) -> Option<(Vec<i64>, Evidence)> {
    let several = |edges: Vec<i64>, evidence| {
        (edges.len() > 2 && edges.is_sorted_by(|a, b| a < b)).then_some((edges, evidence))
    };
    let backward = starts_of(trace, Tag::InBackwardPass);
    let series = std::cell::LazyCell::new(|| Series::new(trace, links));
    let iterations = outermost(trace, Tag::EngineIteration)
        .iter()
        .map(|span| span.start)
        .collect();
    several(from_starts(iterations), Evidence::Iterations)
        .or_else(|| several(by_optimizer(trace, &backward), Evidence::OptimizerSteps))
        .or_else(|| {
            several(
                series.by_repetition(trace, &backward)?,
                Evidence::Repetition,
            )
        })
        .or_else(|| {
            several(
                series.by_graphs().filter(|_| backward.is_empty())?,
                Evidence::GraphLaunches,
            )
        })
}

/// Of the operators and ranges with a tag, in order, without those inside another.
fn outermost(trace: &Trace, tag: Tag) -> Vec<Span> {
    let mut spans = trace.spans_of(&tag.among(trace));
    spans.par_sort_unstable();
    // Those that merely touch stay apart.
    spans.dedup_by(|later, earlier| {
        let is_inside = later.start < earlier.end;
        *earlier = if is_inside {
            earlier.hull(*later)
        } else {
            *earlier
        };
        is_inside
    });
    spans
}

fn starts_of(trace: &Trace, tag: Tag) -> Vec<i64> {
    let mut starts: Vec<i64> = trace
        .spans_of(&tag.among(trace))
        .iter()
        .map(|span| span.start)
        .collect();
    starts.par_sort_unstable();
    starts
}

/// What precedes the first start, and follows the last, joins those steps.
fn from_starts(starts: Vec<i64>) -> Vec<i64> {
    [ALL_TIME.start]
        .into_iter()
        .chain(starts.into_iter().skip(1))
        .chain([ALL_TIME.end])
        .collect()
}

fn any_between(times: &[i64], start: i64, end: i64) -> bool {
    times
        .get(times.partition_point(|&time| time < start))
        .is_some_and(|&time| time < end)
}

/// Several optimizers in a row end one step. A backward pass after the last is an unfinished step.
fn by_optimizer(trace: &Trace, backward: &[i64]) -> Vec<i64> {
    let ranges = outermost(trace, Tag::OptimizerStep);
    let ends = ranges
        .windows(2)
        .filter(|pair| any_between(backward, pair[0].end, pair[1].start));
    let last = ranges
        .last()
        .map(|last| last.end)
        .filter(|&end| any_between(backward, end, ALL_TIME.end));
    [ALL_TIME.start]
        .into_iter()
        .chain(ends.map(|pair| pair[0].end))
        .chain([last.unwrap_or(ALL_TIME.end)])
        .collect()
}

/// The kernels in the order of their launch or, without any, the outermost operators.
struct Series {
    names: Vec<NameId>,
    /// Those of one graph launch share theirs.
    times: Vec<i64>,
}

impl Series {
    fn new(trace: &Trace, links: &Links) -> Self {
        let gpu = &trace.events.gpu;
        let mut kernels = gpu.ids().select(|id| {
            let is_own = gpu.get(id).kind == GpuKind::Kernel && !links.gpu.get(id).before_recording;
            is_own.then(|| (links.launched(trace, id), id))
        });
        kernels.par_sort_unstable_by_key(|&(time, id)| {
            (time, gpu.get(id).graph_node, gpu.get(id).span.start, id)
        });
        let if_outermost = |op| {
            links
                .tree
                .parent(op)
                .is_none()
                .then(|| (trace.op(op).name, trace.op(op).span.start))
        };
        let (names, times) = match gpu.is_empty() {
            true => trace
                .events
                .operators
                .select(if_outermost)
                .into_iter()
                .unzip(),
            false => kernels
                .into_iter()
                .map(|(time, id)| (gpu.get(id).name, time))
                .unzip(),
        };
        Self { names, times }
    }

    fn by_repetition(&self, trace: &Trace, backward: &[i64]) -> Option<Vec<i64>> {
        let found = repetitions(&self.names).next()?;
        let is_inside_graph =
            |edge: usize| edge > 0 && self.times.get(edge) == Some(&self.times[edge - 1]);
        let time = |edge| {
            if edge == 0 {
                ALL_TIME.start
            } else {
                *self.times.get(edge).unwrap_or(&ALL_TIME.end)
            }
        };
        let edges: Vec<i64> = found.edges().map(time).collect();
        let is_in_each = |times: &[i64]| {
            edges
                .windows(2)
                .skip(1)
                .all(|pair| any_between(times, pair[0], pair[1]))
        };
        let starts_passes = |tag| {
            // Such an operator begins just before the kernel that begins a stretch.
            let ends: Vec<i64> = outermost(trace, tag).iter().map(|span| span.end).collect();
            ends.len() >= found.count && is_in_each(&ends[..])
        };
        let are_passes = (is_in_each(backward) && self.has_forward_part(trace, found))
            || starts_passes(Tag::TokenLookup)
            || starts_passes(Tag::DataLoading)
            || self.are_whole_models(found);
        (are_passes && !found.edges().any(is_inside_graph) && !self.is_in_one_module(trace, found))
            .then_some(edges)
    }

    /// The layers of one backward pass repeat too.
    fn has_forward_part(&self, trace: &Trace, found: Repetition) -> bool {
        let backward = trace.time_in(&Tag::InBackwardPass.among(trace));
        let times = &self.times[found.start..][..found.period];
        times.iter().filter(|&&time| !backward.has(time)).count() * 10 >= found.period
    }

    /// Next to nothing stands around the stretches, and each has layers of its own, or is one graph.
    fn are_whole_models(&self, found: Repetition) -> bool {
        let stretch = &self.names[found.start..][..found.period];
        let known: rustc_hash::FxHashSet<&NameId> = stretch.iter().collect();
        let mut around = self.names[..found.start]
            .iter()
            .chain(&self.names[found.end()..]);
        let is_one_graph = found.period > 1
            && self.times[found.start] == self.times[found.start + found.period - 1];
        around.all(|name| known.contains(name)) && (is_one_graph || has_layers(stretch))
    }

    fn is_in_one_module(&self, trace: &Trace, found: Repetition) -> bool {
        let first = self.times[found.start];
        let last = self.times[found.end() - 1];
        let is_module = Tag::ModuleFrame.among(trace);
        trace.events.frames.any(|frame| {
            is_module[frame.name] && frame.span.start <= first && last <= frame.span.end
        })
    }

    /// A graph with layers in it is a whole model. One for each layer, as servers capture for prefills, is not.
    fn by_graphs(&self) -> Option<Vec<i64>> {
        let mut rest = &self.names[..];
        let whole_model = |times: &[i64]| {
            let graph = rest.split_off(..times.len())?;
            (graph.len() > 4 * LEAST_LAYERS && has_layers(graph)).then_some(times[0])
        };
        Some(from_starts(
            self.times
                .chunk_by(|a, b| a == b)
                .filter_map(whole_model)
                .collect(),
        ))
    }
}

fn has_layers(names: &[NameId]) -> bool {
    repetitions(names).any(|inner| inner.count >= LEAST_LAYERS && inner.period > 2)
}
