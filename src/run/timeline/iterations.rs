//! A serving engine's iterations, and the batch of each.

use crate::link::Links;
use crate::names::{Batch, Tag};
use crate::trace::{FastIndexMap, OpId, Trace, WorkId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Engine {
    Vllm,
    Sglang,
}

#[derive(Clone, Copy)]
pub(crate) struct Iteration {
    /// On the host.
    pub start: i64,
    pub batch: Batch,
}

pub(crate) struct Iterations {
    pub engine: Option<Engine>,
    /// In order of time.
    pub all: Vec<Iteration>,
}

impl Iterations {
    pub(crate) fn new(trace: &Trace, links: &Links) -> Self {
        let has = |tag: Tag| trace.symbols.names.values().any(|name| tag.fits(name));
        // SGLang borrows kernels from vLLM.
        let engine = has(Tag::OfSglang)
            .then_some(Engine::Sglang)
            .or_else(|| has(Tag::OfVllm).then_some(Engine::Vllm));
        let is_iteration = Tag::EngineIteration.among(trace);
        let ranges: Vec<OpId> = trace
            .events
            .annotations
            .select(|id| is_iteration[trace.op(id).name].then_some(id));
        let mut all = Vec::<Iteration>::new();
        let mut end = i64::MIN;
        for range in ranges {
            let span = trace.op(range).span;
            let batch = Batch::parse(trace.op_name(range)).unwrap_or_default();
            match all.last_mut().filter(|_| span.start < end) {
                // Of two ranges around one iteration, the one that says more counts.
                Some(outer) if outer.batch.lengths(None).is_none() && batch.tokens().is_some() => {
                    outer.batch = batch
                }
                Some(_) => {}
                None => all.push(Iteration {
                    start: span.start,
                    batch,
                }),
            }
            end = end.max(span.end);
        }
        let mut iterations = Self { engine, all };
        iterations.count_tokens(trace, links);
        iterations
    }

    /// Of those whose range gives only their requests.
    fn count_tokens(&mut self, trace: &Trace, links: &Links) {
        if self
            .all
            .iter()
            .all(|iteration| iteration.batch.tokens().is_some())
        {
            return;
        }
        let gpu = &trace.events.gpu;
        let counts = Tag::BlockForEachToken.among(trace);
        let found = gpu.ids().select(|id| {
            // A graph's batch is padded.
            (counts[gpu.get(id).name] && !is_replayed(trace, links, id)).then_some(())?;
            self.index_at(links.launched(trace, id))
                .zip(first_axis(trace, id))
        });
        for (index, tokens) in found.into_iter().collect::<FastIndexMap<_, _>>() {
            self.all[index].batch = self.all[index].batch.with_tokens(tokens);
        }
    }

    /// The last to begin by then.
    pub fn index_at(&self, time: i64) -> Option<usize> {
        self.all
            .partition_point(|iteration| iteration.start <= time)
            .checked_sub(1)
    }
}

pub(crate) fn is_replayed(trace: &Trace, links: &Links, event: WorkId) -> bool {
    links
        .gpu
        .get(event)
        .launch
        .is_some_and(|id| Tag::GraphLaunch.fits(trace.name(trace.events.launches.get(id).name)))
}

pub(crate) fn first_axis(trace: &Trace, event: WorkId) -> Option<u64> {
    let geometry = trace.symbols.geometries[trace.events.gpu.get(event).geometry?];
    // Some ROCm versions write the block under `grid`, and all of the launch's threads under `block`.
    let ([blocks, ..], [threads, ..]) = (geometry.grid?, geometry.block?);
    (blocks > 0 && threads <= 1024).then_some(blocks.into())
}
