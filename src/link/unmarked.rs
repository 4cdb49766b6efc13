//! Infers the steps of a trace that has no `ProfilerStep` markers.
//!
//! Five kinds of evidence are tried in turn, and the first that gives two or more steps counts:
//!
//! 1. The ranges that a serving engine puts around its iterations.
//! 2. A range that the user has put around each step, which [`super::step_ranges`] finds.
//! 3. The optimizer's steps.
//! 4. A series of kernels that repeats exactly.
//! 5. Launches of CUDA graphs that hold a whole model.
//!
//! The layers of a model repeat too, so repetition alone proves nothing. Each repeat must also look
//! like a whole pass over the model. With one letter for each kernel:
//!
//! ```text
//! E abc abc abc H  E abc abc abc H     two steps: each repeat has three layers of its own
//! E abc abc abc H                      one step: E and H stand outside the repeats of "abc"
//! ```
//!
//! The functions here return *edges*: the host's time at the start of each step, and then the time
//! at the end of the last.

use super::Links;
use super::repetition::{Repetition, repetitions};
use super::step_ranges::edges_from_ranges;
use super::steps::{ALL_TIME, StepEvidence, Steps};
use crate::names::Tag;
use crate::trace::{GpuKind, NameId, Span, Trace};
use rayon::prelude::*;
use rustc_hash::FxHashSet;

/// A model has at least this many layers.
pub(crate) const MIN_LAYERS: usize = 3;

/// A shorter repeat, such as a matmul and its activation, is not taken for a layer.
const MIN_KERNELS_IN_LAYER: usize = 3;

/// A CUDA graph with fewer kernels is too small to be a whole model.
const MIN_KERNELS_IN_MODEL_GRAPH: usize = 4 * MIN_LAYERS + 1;

/// A training step launches at least this share of its kernels outside the backward pass. A repeat
/// with less is one layer of a backward pass.
const MIN_FORWARD_PERCENT: usize = 10;

/// Infers two or more steps, or returns `None` if no evidence is clear.
pub(super) fn infer_steps(trace: &Trace, links: &Links) -> Option<Steps> {
    let edges = edges_from_iterations(trace);
    if are_several_steps(&edges) {
        return Some(Steps::from_edges(&edges, StepEvidence::Iterations));
    }

    let series = LaunchSeries::new(trace, links);
    let edges = edges_from_ranges(trace, &series.times);
    if are_several_steps(&edges) {
        return Some(Steps::from_edges(&edges, StepEvidence::Ranges));
    }

    let backward_starts = sorted_starts(trace, Tag::InBackwardPass);
    let optimizer_steps = outermost_spans(trace, Tag::OptimizerStep);
    let edges = edges_from_optimizer(&optimizer_steps, &backward_starts);
    if are_several_steps(&edges) {
        return Some(Steps::from_edges(&edges, StepEvidence::OptimizerSteps));
    }

    if let Some(edges) = series.edges_from_repetition(trace, &backward_starts)
        && are_several_steps(&edges)
    {
        return Some(Steps::from_edges(&edges, StepEvidence::Repetition));
    }

    // In training, one graph launch need not be a whole step.
    if backward_starts.is_empty() {
        let edges = series.edges_from_graphs();
        if are_several_steps(&edges) {
            return Some(Steps::from_edges(&edges, StepEvidence::GraphLaunches));
        }
    }
    None
}

/// Whether the edges bound at least two steps, none of which is empty.
fn are_several_steps(edges: &[i64]) -> bool {
    edges.len() > 2 && edges.is_sorted_by(|earlier, later| earlier < later)
}

/// Begins a step at each iteration of a serving engine.
fn edges_from_iterations(trace: &Trace) -> Vec<i64> {
    let iterations = outermost_spans(trace, Tag::EngineIteration);
    let starts: Vec<i64> = iterations.iter().map(|span| span.start).collect();
    edges_from_starts(&starts)
}

/// Begins a step at each start. Whatever precedes the first start joins the first step, and the
/// last step runs to the end of the trace.
fn edges_from_starts(starts: &[i64]) -> Vec<i64> {
    let mut edges = vec![ALL_TIME.start];
    edges.extend(starts.iter().skip(1));
    edges.push(ALL_TIME.end);
    edges
}

/// Ends a step where the optimizer ends. Several optimizers with no backward pass between them end
/// one step together.
fn edges_from_optimizer(optimizer_steps: &[Span], backward_starts: &[i64]) -> Vec<i64> {
    let mut edges = vec![ALL_TIME.start];
    for pair in optimizer_steps.windows(2) {
        if any_between(backward_starts, pair[0].end, pair[1].start) {
            edges.push(pair[0].end);
        }
    }
    // A backward pass after the last optimizer belongs to an unfinished step, which is left out.
    if let Some(last) = optimizer_steps.last()
        && any_between(backward_starts, last.end, ALL_TIME.end)
    {
        edges.push(last.end);
    } else {
        edges.push(ALL_TIME.end);
    }
    edges
}

/// The spans of the operators and annotations with a tag, in order. Spans that overlap are joined,
/// but spans that merely touch stay apart.
fn outermost_spans(trace: &Trace, tag: Tag) -> Vec<Span> {
    let mut spans = trace.spans_of(&tag.among(trace));
    spans.par_sort_unstable();
    let mut outermost: Vec<Span> = Vec::new();
    for span in spans {
        if let Some(previous) = outermost.last_mut()
            && span.start < previous.end
        {
            *previous = previous.hull(span);
        } else {
            outermost.push(span);
        }
    }
    outermost
}

/// The starts of the operators and annotations with a tag, in order.
fn sorted_starts(trace: &Trace, tag: Tag) -> Vec<i64> {
    let spans = trace.spans_of(&tag.among(trace));
    let mut starts: Vec<i64> = spans.iter().map(|span| span.start).collect();
    starts.par_sort_unstable();
    starts
}

/// Whether any of the sorted times lies in `start..end`.
fn any_between(sorted_times: &[i64], start: i64, end: i64) -> bool {
    let first_from_start = sorted_times.partition_point(|&time| time < start);
    sorted_times
        .get(first_from_start)
        .is_some_and(|&time| time < end)
}

/// Whether every step but the first holds one of the sorted times.
fn occurs_in_every_later_step(sorted_times: &[i64], edges: &[i64]) -> bool {
    let mut later_steps = edges.windows(2).skip(1);
    later_steps.all(|step| any_between(sorted_times, step[0], step[1]))
}

/// Whether each step has an operator or annotation with a tag that comes once in each pass.
fn has_one_in_each_step(trace: &Trace, tag: Tag, edges: &[i64]) -> bool {
    // Such an operator starts just before the launch that begins a step, so its end is compared.
    let spans = outermost_spans(trace, tag);
    let ends: Vec<i64> = spans.iter().map(|span| span.end).collect();
    let step_count = edges.len() - 1;
    ends.len() >= step_count && occurs_in_every_later_step(&ends, edges)
}

/// Whether FSDP's ranges, which name their modules, show that the first two repeats are two layers.
fn visit_different_modules(trace: &Trace, edges: &[i64]) -> bool {
    let is_sharding = Tag::ShardingRange.among(trace);
    let names_between = |start: i64, end: i64| -> FxHashSet<NameId> {
        let names = trace.events.annotations.select(|id| {
            let range = trace.op(id);
            let is_inside = (start..end).contains(&range.span.start);
            (is_sharding[range.name] && is_inside).then_some(range.name)
        });
        names.into_iter().collect()
    };
    let &[first_start, second_start, second_end, ..] = edges else {
        return false;
    };
    let first = names_between(first_start, second_start);
    let second = names_between(second_start, second_end);
    // Where two steps divide, one may have a range that the other lacks, but they share most.
    let new_names = second.difference(&first).count();
    !first.is_empty() && 2 * new_names > second.len()
}

/// Whether a series of kernels consists mostly of equal layers.
fn has_layers(names: &[NameId]) -> bool {
    repetitions(names)
        .any(|layers| layers.count >= MIN_LAYERS && layers.period >= MIN_KERNELS_IN_LAYER)
}

/// The kernels in the order of their launch. In a trace without GPU events, the outermost operators
/// take their place.
struct LaunchSeries {
    names: Vec<NameId>,
    /// The time at which each kernel was launched. The kernels of one graph launch share a time.
    times: Vec<i64>,
}

impl LaunchSeries {
    fn new(trace: &Trace, links: &Links) -> Self {
        if trace.events.gpu.is_empty() {
            Self::of_outermost_operators(trace, links)
        } else {
            Self::of_kernels(trace, links)
        }
    }

    fn of_outermost_operators(trace: &Trace, links: &Links) -> Self {
        let roots = trace.events.operators.select(|id| {
            if links.tree.parent(id).is_some() {
                return None;
            }
            let op = trace.op(id);
            Some((op.name, op.span.start))
        });
        let (names, times) = roots.into_iter().unzip();
        Self { names, times }
    }

    fn of_kernels(trace: &Trace, links: &Links) -> Self {
        let gpu = &trace.events.gpu;
        let mut kernels = gpu.ids().select(|id| {
            let is_kernel = matches!(gpu.get(id).kind, GpuKind::Kernel | GpuKind::Graph);
            if !is_kernel || links.gpu.get(id).before_recording {
                return None;
            }
            Some((links.launched(trace, id), id))
        });
        // The kernels of one graph launch go by their order in the graph, where that was recorded.
        kernels.par_sort_unstable_by_key(|&(launched, id)| {
            let kernel = gpu.get(id);
            (launched, kernel.graph_node, kernel.span.start, id)
        });
        let (names, times) = kernels
            .into_iter()
            .map(|(launched, id)| (gpu.get(id).name, launched))
            .unzip();
        Self { names, times }
    }

    /// Makes a step of each repeat of the outermost repetition, if the repeats are whole passes
    /// over a model.
    fn edges_from_repetition(&self, trace: &Trace, backward_starts: &[i64]) -> Option<Vec<i64>> {
        let repetition = repetitions(&self.names).next()?;
        let edges: Vec<i64> = repetition
            .edges()
            .map(|index| self.edge_before(index))
            .collect();

        let are_training_steps = occurs_in_every_later_step(backward_starts, &edges)
            && self.has_forward_part(trace, repetition);
        let are_whole_passes = are_training_steps
            || has_one_in_each_step(trace, Tag::TokenLookup, &edges)
            || has_one_in_each_step(trace, Tag::DataLoading, &edges)
            || self.repeats_whole_model(repetition)
            || self.repeats_opaque_graph(trace, repetition);
        if !are_whole_passes {
            return None;
        }
        let splits_a_graph = repetition.edges().any(|index| self.is_inside_graph(index));
        if splits_a_graph
            || self.is_in_one_module_call(trace, repetition)
            || visit_different_modules(trace, &edges)
        {
            return None;
        }
        Some(edges)
    }

    /// The edge just before the kernel at `index`. The edges at both ends of the series are open.
    fn edge_before(&self, index: usize) -> i64 {
        if index == 0 {
            ALL_TIME.start
        } else if index < self.times.len() {
            self.times[index]
        } else {
            ALL_TIME.end
        }
    }

    /// Whether the kernel at `index` was launched by the same call as the kernel before it.
    fn is_inside_graph(&self, index: usize) -> bool {
        index > 0 && index < self.times.len() && self.times[index] == self.times[index - 1]
    }

    /// Whether enough of a repeat is launched outside the backward pass, whose layers repeat too.
    fn has_forward_part(&self, trace: &Trace, repetition: Repetition) -> bool {
        let backward = trace.time_in(&Tag::InBackwardPass.among(trace));
        let times = repetition.first_repeat(&self.times);
        let forward_count = times.iter().filter(|&&time| !backward.has(time)).count();
        forward_count * 100 >= times.len() * MIN_FORWARD_PERCENT
    }

    /// Whether each repeat has layers of its own or is one graph, and no other kernel runs before
    /// or after the repeats. Layers would have other kernels around them, such as an embedding's.
    fn repeats_whole_model(&self, repetition: Repetition) -> bool {
        let names = repetition.first_repeat(&self.names);
        let repeated_names: FxHashSet<&NameId> = names.iter().collect();
        let before = &self.names[..repetition.start];
        let after = &self.names[repetition.end()..];
        let mut surrounding_names = before.iter().chain(after);
        if !surrounding_names.all(|name| repeated_names.contains(name)) {
            return false;
        }
        let times = repetition.first_repeat(&self.times);
        let is_one_graph = times.len() > 1 && times.first() == times.last();
        is_one_graph || has_layers(names)
    }

    /// Whether each repeat replays a graph whose kernels were not recorded. The graphs of two layers
    /// would have different names.
    fn repeats_opaque_graph(&self, trace: &Trace, repetition: Repetition) -> bool {
        let names: FxHashSet<&NameId> = repetition.first_repeat(&self.names).iter().collect();
        let gpu = &trace.events.gpu;
        gpu.any(|event| event.kind == GpuKind::Graph && names.contains(&event.name))
    }

    /// Whether a single call of a module runs all the repeats, which makes them parts of one pass.
    fn is_in_one_module_call(&self, trace: &Trace, repetition: Repetition) -> bool {
        let launches = Span {
            start: self.times[repetition.start],
            end: self.times[repetition.end() - 1],
        };
        let is_module = Tag::ModuleFrame.among(trace);
        let frames = &trace.events.frames;
        frames.any(|frame| is_module[frame.name] && frame.span.contains(launches))
    }

    /// Begins a step at each launch of a graph that has layers in it, and so is a whole model. For
    /// prefills, servers capture one graph for each layer; those graphs begin no step.
    fn edges_from_graphs(&self) -> Vec<i64> {
        let mut starts = Vec::new();
        let mut first_kernel = 0;
        for launch_times in self.times.chunk_by(|a, b| a == b) {
            let graph = &self.names[first_kernel..first_kernel + launch_times.len()];
            if graph.len() >= MIN_KERNELS_IN_MODEL_GRAPH && has_layers(graph) {
                starts.push(launch_times[0]);
            }
            first_kernel += graph.len();
        }
        edges_from_starts(&starts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn optimizers_at(starts: &[i64]) -> Vec<Span> {
        let span_from = |&start: &i64| Span {
            start,
            end: start + 5,
        };
        starts.iter().map(span_from).collect()
    }

    #[test]
    fn optimizers_with_no_backward_pass_between_them_end_one_step() {
        let edges = edges_from_optimizer(&optimizers_at(&[20, 30, 120, 130]), &[10, 110]);
        assert_eq!(edges, [ALL_TIME.start, 35, ALL_TIME.end]);
    }

    #[test]
    fn a_backward_pass_after_the_last_optimizer_is_in_no_step() {
        let edges = edges_from_optimizer(&optimizers_at(&[20, 120]), &[10, 110, 210]);
        assert_eq!(edges, [ALL_TIME.start, 25, 125]);
    }
}
