//! One rank's part of the graph.
//!
//! A job can have thousands of ranks, whose traces do not fit in memory together. So a rank's graph
//! is built while its trace is open, and then stands alone: it holds all that a simulation asks
//! about the rank, in a few dozen bytes for each kernel.

use super::clock::RankClock;
use super::host::HostChain;
use super::labels::{SharedOperators, WorkLabels};
use super::nodes::{CollectiveNodes, Node, NodeBuilder, NodeEnd, Nodes};
use super::part::GraphPart;
use super::period::{Period, PeriodMarker};
use super::{cpu, gpu};
use crate::link::Collective;
use crate::parallel;
use crate::run::host::ProfilerShare;
use crate::run::job::{CollectiveCause, causes_of_collectives};
use crate::run::{ProcessorId, View};
use crate::trace::Span;
use std::collections::BTreeMap;

/// The nodes of one rank, and what they stand for. Times are in nanoseconds.
///
/// It has nodes for all of the rank's steps, even if only some are selected. The host runs ahead of
/// the GPU, and a change to the earlier steps can use up that lead before the selected ones begin.
pub(crate) struct RankGraph {
    /// The rank's number, as its trace's metadata gives it.
    pub number: Option<u64>,
    pub world_size: Option<u64>,
    pub on_gpu: bool,
    pub has_python_stacks: bool,
    /// The share of the host's plain work that a run without the profiler has too. It is 1 unless
    /// the recorder measured that.
    pub unprofiled_host_share: f64,
    /// For how long the rank had been recording when its span began.
    pub recorded_before_start: i64,
    /// For how long the GPU was stalled in the selection, with work queued.
    pub stalled_time: i64,
    /// All that is selected. Without a choice of steps, this includes work outside any step.
    pub selection: Period,
    /// The selected steps, or all that is selected if no work lies in a step.
    pub steps: Period,
    /// The number of selected steps, which is at least 1.
    pub step_count: usize,
    /// How many waits of one stream for another were inferred, because the profiler did not record
    /// them.
    pub inferred_waits: usize,
    /// The collectives of all steps. A node's `collective` is an index into this list.
    pub collectives: Vec<RankCollective>,
    /// The selected part of the steps, if less than whole steps is selected.
    pub part: Option<GraphPart>,
    pub labels: WorkLabels,
    pub(super) nodes: Nodes,
}

/// One rank's side of a collective.
pub(crate) struct RankCollective {
    pub cause: CollectiveCause,
    /// The time that a good library would take for the transfer, or 0 if that is unknown.
    pub attainable_time: f64,
    pub(super) is_selected: bool,
    /// How many ranks take part, if that is known.
    pub(super) member_count: Option<u32>,
    /// It is `None` for a collective that the trace does not time.
    pub(super) nodes: Option<CollectiveNodes>,
}

/// What adding the nodes of a rank, with all of its steps, leaves behind.
pub(super) struct AddedNodes {
    /// The nodes with which the rank may end, such as the last kernel of each stream.
    pub last_nodes: Vec<NodeEnd>,
    /// The host's nodes that end where the first step begins and where each step ends, by that time.
    pub host_at_step_edges: BTreeMap<i64, NodeEnd>,
    /// The nodes of each of the rank's collectives, or `None` for one without nodes.
    pub collectives: Vec<Option<CollectiveNodes>>,
    pub inferred_waits: usize,
}

impl RankGraph {
    /// Builds the graph of the rank that `narrowest` is a view of. Returns `None` if the rank times
    /// no work.
    pub fn new(narrowest: &View) -> Option<Self> {
        // A part of the steps takes as long as it does because of all that is around it.
        let selected = narrowest
            .part()
            .map_or(narrowest, |part| &part.surroundings);
        if !selected.times_measure_real_work() {
            return None;
        }
        let processor = selected.busiest()?;
        let selected_window = selected.processor(processor).window?;
        let whole = selected.whole_run();
        let whole_window = whole.processor(processor).window?;
        let clock = RankClock::of(&whole, processor);

        // The nodes can only be added on one thread, so the labels are made beside them.
        let mut nodes = NodeBuilder::default();
        let (added, labels) = parallel::join(
            || add_nodes(&mut nodes, &whole, processor, clock),
            || WorkLabels::new(&whole),
        );

        let mut marker = PeriodMarker {
            nodes: &mut nodes,
            view: &whole,
            clock,
            whole_window,
            host_edges: host_edges(selected, &whole, processor),
            added: &added,
        };
        let selection = marker.mark(selected_window);
        let selected_steps = &selected.processor(processor).steps;
        let step_spans = selected_steps.iter().map(|&(_, span)| span);
        let steps = match step_spans.reduce(Span::hull) {
            Some(window) if window != selected_window => marker.mark(window),
            _ => selection,
        };

        let metadata = &whole.trace.metadata;
        let nodes = nodes.finish();
        Some(Self {
            number: metadata.rank,
            world_size: metadata.world_size,
            on_gpu: whole.on_gpu(),
            has_python_stacks: metadata.has_python_stacks,
            unprofiled_host_share: unprofiled_host_share(&whole, processor, &nodes),
            recorded_before_start: whole_window.start
                - whole.first_host_event().min(whole_window.start),
            stalled_time: narrowest
                .processor(processor)
                .unrecorded_time
                .stalled
                .within(selected_window),
            selection,
            steps,
            step_count: selected_steps.len().max(1),
            inferred_waits: added.inferred_waits,
            collectives: describe_collectives(selected, &whole, &added.collectives),
            part: GraphPart::of(narrowest, clock),
            labels,
            nodes,
        })
    }

    /// The share of the node that is selected. With whole steps, that is all of every node.
    #[inline(always)]
    pub fn selected_share(&self, node: &Node) -> f64 {
        match &self.part {
            Some(part) => part.share_of(node),
            None => 1.0,
        }
    }

    /// Lets this rank share the descriptions of its operators with the job's other ranks.
    pub fn share_operators(&mut self, shared: &SharedOperators) {
        self.labels.share_operators(shared);
    }
}

fn add_nodes(
    nodes: &mut NodeBuilder,
    whole: &View,
    processor: ProcessorId,
    clock: RankClock,
) -> AddedNodes {
    let mut step_edges = Vec::from_iter(first_marker(whole, processor));
    // Without launch calls, the host's waits are unknown, and its time cannot be followed.
    if whole.host.has_launch_calls {
        let steps = whole.processor(processor).steps.iter();
        step_edges.extend(steps.filter_map(|&(step, _)| whole.ledger.host_ends[step]));
    }
    let host = HostChain::new(nodes, whole, clock, step_edges);
    if whole.on_gpu() {
        gpu::add_nodes(nodes, whole, host)
    } else {
        cpu::add_nodes(nodes, whole, host)
    }
}

/// When the host began the `selected` steps, and when it ended them.
fn host_edges(selected: &View, whole: &View, processor: ProcessorId) -> [Option<i64>; 2] {
    let steps = &selected.processor(processor).steps;
    let (Some(&(first, _)), Some(&(last, _))) = (steps.first(), steps.last()) else {
        return [None, None];
    };
    let all_steps = whole.processor(processor).steps.iter();
    let start = match all_steps.take_while(|&&(step, _)| step < first).last() {
        Some(&(previous, _)) => whole.ledger.host_ends[previous],
        None => first_marker(whole, processor),
    };
    [start, whole.ledger.host_ends[last]]
}

/// The profiler's measured time is taken to be spread evenly over the host's plain work.
fn unprofiled_host_share(whole: &View, processor: ProcessorId, nodes: &Nodes) -> f64 {
    if whole.trace.metadata.recording.unprofiled_step_us.is_none() {
        return 1.0;
    }
    let share = ProfilerShare::of(whole);
    let (Some(in_step), Some(median_step)) = (share.measured_in_step(), share.median_step) else {
        return 1.0;
    };
    let mut plain_work = 0;
    let mut special_work = 0;
    for node in nodes.ids().iter().map(|id| nodes.get(id)) {
        if node.activity.is_python_or_dispatch() {
            plain_work += node.own_time;
        } else if node.activity.is_host_time() {
            special_work += node.own_time;
        }
    }
    // A stall in one step has no events, so the profiler adds nothing to it.
    let step_count = share.step_count as f64;
    let processor = whole.processor(processor);
    let steps = processor.steps.iter();
    let all_steps: i64 = steps.map(|&(_, span)| processor.span_of(span)).sum();
    let plain_stalls = ((all_steps - special_work) as f64 - median_step * step_count).max(0.0);
    let steady_work = (plain_work as f64 - plain_stalls).max(1.0);
    (1.0 - in_step * step_count / steady_work).max(0.0)
}

/// When the first step starts, if a marker on the host starts it.
fn first_marker(whole: &View, processor: ProcessorId) -> Option<i64> {
    let &(step, span) = whole.processor(processor).steps.first()?;
    let marker = whole.links.steps.marked_start(step)?;
    if span.start > marker {
        return None;
    }
    Some(span.start)
}

/// `nodes` has an entry for each collective of the `whole` run.
fn describe_collectives(
    selected: &View,
    whole: &View,
    nodes: &[Option<CollectiveNodes>],
) -> Vec<RankCollective> {
    let causes = causes_of_collectives(whole);
    let mut collectives = Vec::with_capacity(causes.len());
    for (index, call) in whole.collectives().iter().enumerate() {
        let attainable_time = whole
            .device()
            .and_then(|device| device.attainable_collective(&call.description));
        let member_count = call.description.member_count();
        collectives.push(RankCollective {
            cause: causes[index],
            attainable_time: attainable_time.unwrap_or(0.0),
            is_selected: has_collective(selected, call),
            member_count: member_count.map(|count| count.try_into().unwrap_or(u32::MAX)),
            nodes: nodes.get(index).copied().flatten(),
        });
    }
    collectives
}

fn has_collective(view: &View, wanted: &Collective) -> bool {
    view.collectives()
        .binary_search_by_key(&(wanted.span, &wanted.events), |call| {
            (call.span, &call.events)
        })
        .is_ok()
}
