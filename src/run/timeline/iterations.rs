//! A serving engine's iterations, and the batch of each.
//!
//! vLLM and SGLang put a range around each iteration, whose name describes the batch. The name
//! `execute_new_2_cached_2` from an older vLLM gives only requests: two new and two cached. The
//! tokens then come from a kernel that has one block for each token, such as the one that writes
//! the KV cache. If its grid is `[130, 1, 1]`, the iteration has 130 tokens.

use crate::link::Links;
use crate::names::{RequestBatch, Tag};
use crate::trace::{FastIndexMap, OpId, Trace, WorkId};

/// No GPU runs more threads than this in one block.
const MAX_THREADS_PER_BLOCK: u64 = 1024;

/// The serving engine that a trace is from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Engine {
    Vllm,
    Sglang,
}

/// One iteration of an engine, in which the model runs on one batch of requests.
#[derive(Clone, Copy)]
pub(crate) struct Iteration {
    /// When the iteration began on the host, in nanoseconds.
    pub start: i64,
    pub batch: RequestBatch,
}

/// What a trace shows of a serving engine. A training run has no engine and no iterations.
pub(crate) struct Iterations {
    pub engine: Option<Engine>,
    /// The iterations, in order of time.
    pub all: Vec<Iteration>,
}

impl Iterations {
    pub(crate) fn new(trace: &Trace, links: &Links) -> Self {
        let mut iterations = Self {
            engine: detect_engine(trace),
            all: marked_iterations(trace),
        };
        iterations.count_tokens_from_grids(trace, links);
        iterations
    }

    /// The index of the last iteration to have begun by `time`, which is a time on the host.
    pub fn index_at(&self, time: i64) -> Option<usize> {
        self.all
            .partition_point(|iteration| iteration.start <= time)
            .checked_sub(1)
    }

    /// Fills in the tokens of the iterations whose ranges give only their requests.
    fn count_tokens_from_grids(&mut self, trace: &Trace, links: &Links) {
        if self
            .all
            .iter()
            .all(|iteration| iteration.batch.tokens().is_some())
        {
            return;
        }
        let gpu_events = &trace.events.gpu;
        let has_block_per_token = Tag::BlockForEachToken.among(trace);
        let counts = gpu_events.ids().select(|id| {
            // A CUDA graph's batch is padded, so its grids overstate the tokens.
            if !has_block_per_token[gpu_events.get(id).name] || is_replayed(trace, links, id) {
                return None;
            }
            let iteration = self.index_at(links.launched(trace, id))?;
            Some((iteration, blocks_on_first_axis(trace, id)?))
        });
        // Each layer has such a kernel, and the last one of an iteration decides.
        let tokens_by_iteration: FastIndexMap<usize, u64> = counts.into_iter().collect();
        for (index, tokens) in tokens_by_iteration {
            let iteration = &mut self.all[index];
            iteration.batch = iteration.batch.with_tokens(tokens);
        }
    }
}

fn detect_engine(trace: &Trace) -> Option<Engine> {
    // SGLang uses some of vLLM's kernels, so it is tried first.
    if Tag::OfSglang.occurs_in(trace) {
        Some(Engine::Sglang)
    } else if Tag::OfVllm.occurs_in(trace) {
        Some(Engine::Vllm)
    } else {
        None
    }
}

/// The iterations that the engine's ranges mark. Ranges that overlap are around one iteration.
fn marked_iterations(trace: &Trace) -> Vec<Iteration> {
    let is_iteration = Tag::EngineIteration.among(trace);
    let ranges: Vec<OpId> = trace
        .events
        .annotations
        .select(|id| is_iteration[trace.op(id).name].then_some(id));

    let mut iterations = Vec::<Iteration>::new();
    let mut covered_until = i64::MIN;
    for range in ranges {
        let span = trace.op(range).span;
        let batch = RequestBatch::parse(trace.op_name(range)).unwrap_or_default();
        if let Some(outer) = iterations.last_mut()
            && span.start < covered_until
        {
            // Of two ranges around one iteration, the one that says more counts.
            if !outer.batch.has_lengths() && batch.tokens().is_some() {
                outer.batch = batch;
            }
        } else {
            iterations.push(Iteration {
                start: span.start,
                batch,
            });
        }
        covered_until = covered_until.max(span.end);
    }
    iterations
}

/// Whether the GPU event is part of a replay of a CUDA graph.
pub(crate) fn is_replayed(trace: &Trace, links: &Links, event: WorkId) -> bool {
    let Some(launch) = links.gpu.get(event).launch else {
        return false;
    };
    Tag::GraphLaunch.fits(trace.name(trace.events.launches.get(launch).name))
}

/// The number of blocks along the first axis of a kernel's grid, if the trace gives it reliably.
pub(crate) fn blocks_on_first_axis(trace: &Trace, event: WorkId) -> Option<u64> {
    let geometry = trace.symbols.geometries[trace.events.gpu.get(event).geometry?];
    let blocks = u64::from(geometry.grid?[0]);
    let threads = u64::from(geometry.block?[0]);
    // Some ROCm versions write the block under `grid`, and all of the launch's threads under
    // `block`. An impossible block size gives them away.
    if blocks == 0 || threads > MAX_THREADS_PER_BLOCK {
        return None;
    }
    Some(blocks)
}
