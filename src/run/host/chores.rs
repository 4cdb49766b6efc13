//! Finds the host's *chores*: kinds of work that the trace names, and that one change would remove.
//!
//! A cause says how the host spends a moment, and a chore says what for. DDP's broadcast of its
//! buffers, for example, is ordinary Python and dispatch, and all of it goes with one option. Each
//! chore gets nodes of its own in the dependency graph, so that its removal can be simulated.

use super::profiler::count_in;
use crate::link::Links;
use crate::names::Tag;
use crate::trace::{FastIndexMap, Intervals, OpId, Span, Trace};

/// A convolution that times at least this many kernels is being tuned.
const MIN_TIMED_KERNELS: usize = 2;
/// A graph's launch takes well under this, unless something is wrong with it.
const MIN_SLOW_GRAPH_LAUNCH_NS: i64 = 1_000_000;

/// Where two chores meet, the earlier one has the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Chore {
    /// cuDNN times its kernels for a convolution.
    Tuning,
    /// The driver allocates or frees pinned memory.
    PinnedAllocation,
    /// Anomaly detection saves a traceback, or checks a gradient.
    AnomalyDetection,
    /// The data loader starts or stops its worker processes.
    WorkerRestart,
    /// DDP broadcasts the model's buffers.
    BufferBroadcast,
    /// DDP searches the autograd graph for unused parameters.
    UnusedSearch,
    /// An optimizer's `zero_grad` runs operators.
    ZeroGrad,
    /// A convolution runs as many small kernels of PyTorch's own.
    ConvolutionFallback,
    /// `torch.tensor` reads a Python list.
    TensorFromList,
    SlowGraphLaunch,
    /// An optimizer's step computes on the CPU, beside a GPU.
    CpuOptimizer,
    /// Other operators compute on the CPU, beside a GPU.
    CpuCompute,
    /// `nn.DataParallel` runs a forward pass.
    DataParallel,
    /// The host waits for the GIL.
    OtherThread,
    /// An optimizer prepares to read a value from the GPU. The graph marks this, from the syncs.
    ReadingStepCounts,
}

impl Chore {
    pub const ALL: [Self; 15] = [
        Self::Tuning,
        Self::PinnedAllocation,
        Self::AnomalyDetection,
        Self::WorkerRestart,
        Self::BufferBroadcast,
        Self::UnusedSearch,
        Self::ZeroGrad,
        Self::ConvolutionFallback,
        Self::TensorFromList,
        Self::SlowGraphLaunch,
        Self::CpuOptimizer,
        Self::CpuCompute,
        Self::DataParallel,
        Self::OtherThread,
        Self::ReadingStepCounts,
    ];
}

pub(super) struct ChoreFinder<'a> {
    pub trace: &'a Trace,
    pub links: &'a Links,
    pub on_gpu: bool,
    /// When operators computed on the CPU, beside a GPU.
    pub cpu_compute: &'a Intervals,
    pub other_threads: &'a Intervals,
}

impl ChoreFinder<'_> {
    /// When the host was in a chore. The spans may hold waiting, and other chores.
    pub fn spans_of(&self, chore: Chore) -> Vec<Span> {
        match chore {
            Chore::Tuning => self.tuned_convolutions(),
            Chore::PinnedAllocation => self.calls(Tag::PinnedAllocation, 0),
            Chore::AnomalyDetection => self.anomaly_detection(),
            Chore::WorkerRestart => self.worker_restarts(),
            Chore::BufferBroadcast => self.buffer_broadcasts(),
            Chore::UnusedSearch => self.operators(Tag::UnusedSearch),
            Chore::ZeroGrad => self.zero_grads_with_operators(),
            Chore::ConvolutionFallback if self.on_gpu => self.operators(Tag::FallbackConvolution),
            Chore::ConvolutionFallback | Chore::ReadingStepCounts => Vec::new(),
            Chore::TensorFromList => self.frames(Tag::TensorConstructor),
            Chore::SlowGraphLaunch => self.calls(Tag::GraphLaunch, MIN_SLOW_GRAPH_LAUNCH_NS),
            Chore::CpuOptimizer => self.optimizers_on_cpu(),
            Chore::CpuCompute => self.cpu_compute.iter().collect(),
            Chore::DataParallel => self.operators(Tag::DataParallelForward),
            Chore::OtherThread => self.other_threads.iter().collect(),
        }
    }

    /// The spans of the operators and ranges with a tag.
    fn operators(&self, tag: Tag) -> Vec<Span> {
        self.trace.spans_of(&tag.among(self.trace))
    }

    fn frames(&self, tag: Tag) -> Vec<Span> {
        let time = self.trace.time_in_frames(&tag.among(self.trace));
        time.iter().collect()
    }

    fn calls(&self, tag: Tag, least_time: i64) -> Vec<Span> {
        let time = self.trace.time_in_calls(&tag.among(self.trace), least_time);
        time.iter().collect()
    }

    /// cuDNN waits for an event after each kernel that it times. A tuned convolution never waits.
    fn tuned_convolutions(&self) -> Vec<Span> {
        let calls = &self.trace.events.launches;
        let is_timing = Tag::EventSync.among(self.trace);
        if !is_timing.contains(&true) {
            return Vec::new();
        }
        let is_convolution = Tag::LibraryConvolution.among(self.trace);
        let convolutions = calls.ids().select(|id| {
            if !is_timing[calls.get(id).name] {
                return None;
            }
            let mut around = self.links.tree.lineage(self.links.launches.get(id).op);
            around.find(|&op| is_convolution[self.trace.op(op).name])
        });
        let mut waits: FastIndexMap<OpId, usize> = FastIndexMap::default();
        for op in convolutions {
            *waits.entry(op).or_default() += 1;
        }
        waits.retain(|_, count| *count >= MIN_TIMED_KERNELS);
        waits.keys().map(|&op| self.trace.op(op).span).collect()
    }

    /// The engine itself checks each gradient, with an `isnan` and the operators that read its
    /// result. The forward pass also saves a traceback for each operator.
    fn anomaly_detection(&self) -> Vec<Span> {
        const OPERATORS_AFTER_CHECK: usize = 2;
        const MIN_TRACEBACKS: usize = 4;

        let trace = self.trace;
        let tree = &self.links.tree;
        let is_check = Tag::NanCheck.among(trace);
        // The compiler saves tracebacks too, while it compiles.
        let mut tracebacks = self.frames(Tag::TracebackFrame);
        if tracebacks.len() < MIN_TRACEBACKS || Tag::Compilation.occurs_in(trace) {
            tracebacks.clear();
        }
        if !is_check.contains(&true) {
            return tracebacks;
        }
        let mut spans = trace.events.operators.select(|id| {
            if !is_check[trace.op(id).name]
                || !Tag::EngineNode.fits(trace.op_name(tree.parent(id)?))
            {
                return None;
            }
            let readers = tree.later_siblings(id).take(OPERATORS_AFTER_CHECK);
            Some(readers.fold(trace.op(id).span, |span, op| span.hull(trace.op(op).span)))
        });
        spans.extend(tracebacks);
        spans
    }

    /// DDP's forward pass begins by flattening the buffers, broadcasting them, and copying them back.
    fn buffer_broadcasts(&self) -> Vec<Span> {
        let trace = self.trace;
        let mut spans = Vec::new();
        for pass in self.operators(Tag::ReplicatedForward) {
            let operators = trace.events.operators;
            let (_, since) = operators.partition(|id| trace.op(id).span.start <= pass.start);
            let outermost = since
                .iter()
                .take_while(|&id| trace.op(id).span.start < pass.end)
                .filter(|&id| self.links.tree.parent(id).is_none());
            let mut found: Option<Span> = None;
            let mut has_broadcast = false;
            for id in outermost {
                let name = trace.op_name(id);
                if Tag::BufferPacking.fits(name) || (found.is_some() && Tag::BufferCopy.fits(name))
                {
                    let span = trace.op(id).span;
                    found = Some(found.map_or(span, |found| found.hull(span)));
                } else if found.is_some() && Tag::ProcessGroupCall.fits(name) {
                    has_broadcast = true;
                } else if found.is_some() {
                    break;
                }
            }
            if has_broadcast {
                spans.extend(found);
            }
        }
        spans
    }

    /// A loader without workers makes its iterator in the same function, and one start is no restart.
    fn worker_restarts(&self) -> Vec<Span> {
        let mut spans = self.frames(Tag::WorkerControl);
        let batches = Intervals::union(self.operators(Tag::LoaderWithWorkers));
        if spans.len() < 2 || batches.hull().is_none() {
            return Vec::new();
        }
        // New workers are still starting while the first batch is awaited.
        for start in self.frames(Tag::WorkerStart) {
            let afterwards = Span {
                start: start.end,
                end: i64::MAX,
            };
            spans.extend(batches.parts_in(afterwards).next());
        }
        spans
    }

    /// With `set_to_none=True`, `zero_grad` runs no operator.
    fn zero_grads_with_operators(&self) -> Vec<Span> {
        let trace = self.trace;
        let mut spans = self.operators(Tag::ZeroGradRange);
        // Old formats file the range itself among the operators.
        spans.retain(|&span| {
            count_in(trace.events.operators, span, |id| trace.op(id).span.start) > 1
        });
        spans
    }

    fn optimizers_on_cpu(&self) -> Vec<Span> {
        if self.cpu_compute.hull().is_none() {
            return Vec::new();
        }
        let mut steps = self.operators(Tag::OptimizerStep);
        steps.retain(|&step| 2 * self.cpu_compute.within(step) > step.length());
        steps
    }
}
