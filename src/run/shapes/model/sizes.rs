//! What a trace tells about a pass's batch, and about how the model is spread over ranks.

use super::Fitter;
use super::parts::Layout;
use crate::cost::{Part, PassSizes};
use crate::link::Links;
use crate::model::count;
use crate::names::{Batch, BatchKind, CollectiveKind, Tag};
use crate::run::timeline::iterations::{first_axis, is_replayed};
use crate::run::{Engine, Pass, Piece};
use crate::trace::{Dtype, Trace, WorkId};
use crate::units::joined;

/// The recorder counts those of a step, which may hold several passes.
pub(super) fn recorded_tokens(trace: &Trace, links: &Links) -> Option<u64> {
    let lookups = || trace.time_in(&Tag::TokenLookup.among(trace)).iter().count();
    trace
        .metadata
        .recording
        .tokens_of_every_step()
        .filter(|_| lookups() == links.steps.all.len())
}

impl<'a> Fitter<'a> {
    pub(super) fn launched(&self, pass: &Pass) -> i64 {
        self.ledger
            .work
            .get(pass.work_of(pass.layers[0].units.start)[0])
            .launched
    }

    pub(super) fn batch_of(&self, pass: &Pass) -> Batch {
        self.iterations
            .index_at(self.launched(pass))
            .map(|index| self.iterations.all[index].batch)
            .unwrap_or_default()
    }

    /// With the reasoning, in words. `None` if nothing gives the number of tokens.
    pub(super) fn sizes(&self, pass: &Pass, layout: &Layout) -> Option<(PassSizes<'a>, String)> {
        let trace = self.trace;
        let told = self.deployment;
        let layer = pass.work_in(pass.layers[1].units.clone());
        let name = |id: WorkId| trace.name(trace.events.gpu.get(id).name);
        let (tensor_parallel, expert_parallel, mut reasons) = self.parallelism(pass);
        let has_fp8_cache = self.model.storage.has_fp8_cache
            || layer.clone().any(|id| Tag::Fp8CacheWrite.fits(name(id)));
        let mut sizes = PassSizes {
            model: self.model,
            batch: self.batch_of(pass),
            rows: 0,
            head_rows: None,
            tensor_parallel,
            expert_parallel,
            cache_dtype: if told.fp8_cache.unwrap_or(has_fp8_cache) {
                Dtype::Fp8
            } else {
                self.model.dtype
            },
            is_absorbed: layout.is_absorbed,
            has_shared_among_routed: layout.has_shared_among_routed,
        };
        let first = &layout.parts[0];
        let product = pass.work_of(first.units[0])[0];
        let in_graph = |id| is_replayed(trace, self.links, id);
        let counts_rows = |&id: &WorkId| {
            Tag::BlockForEachToken.fits(name(id)) && in_graph(id) == in_graph(product)
        };
        let by_grid = layer
            .filter(counts_rows)
            .find_map(|id| first_axis(trace, id));
        let by_shape = || {
            Some(
                self.recorded(product)?.matmul_flop_count()
                    / (sizes.matrix(first.part)?.elements() * 2).get()?.max(1),
            )
        };
        let by_shape = by_shape().filter(|&rows| rows > 0);
        let tokens = sizes
            .batch
            .tokens()
            .or(by_grid)
            .or(by_shape)
            .or(count(told.tokens))
            .or(self.recorded_tokens)?;
        let is_padded = in_graph(product) && self.iterations.engine.is_some();
        // Anything else would be a sign of another model, which the check of shapes reports.
        let is_padding = |rows: &u64| (tokens..=tokens.saturating_mul(2).max(16)).contains(rows);
        sizes.rows = match by_shape
            .or(by_grid)
            .filter(|rows| is_padded && is_padding(rows))
        {
            Some(rows) => rows,
            None if is_padded => self.captured_size(tokens),
            None => tokens,
        };
        if sizes.rows > tokens {
            reasons.push(format!(
                "a graph pads the {tokens} tokens to {}",
                sizes.rows
            ));
        }
        sizes.batch = match count(told.requests).filter(|_| sizes.batch.requests().is_none()) {
            Some(requests) => Batch::of(requests, tokens),
            None => sizes.batch.with_tokens(tokens),
        };
        sizes.batch =
            count(told.context).map_or(sizes.batch, |length| sizes.batch.with_context(length));
        let head = layout
            .parts
            .last()
            .filter(|last| last.part == Part::Head)
            .map(|head| pass.work_of(head.units[0])[0]);
        sizes.head_rows = match sizes.batch.kind {
            Some(BatchKind::Decode) => Some(if head.is_some_and(in_graph) {
                sizes.rows
            } else {
                tokens
            }),
            Some(_) => sizes.batch.requests(),
            None => None,
        };
        Some((sizes, joined(reasons, "; ")))
    }

    /// The next of the batch sizes that the engine captures by default.
    fn captured_size(&self, tokens: u64) -> u64 {
        match tokens {
            ..=8 => tokens.next_power_of_two(),
            9..=12 if self.iterations.engine == Some(Engine::Sglang) => 12,
            9..=256 => tokens.next_multiple_of(8),
            _ => tokens.checked_next_multiple_of(16).unwrap_or(tokens),
        }
    }

    /// Ranks that split a product sum its result, and ranks that split the experts exchange tokens.
    fn parallelism(&self, pass: &Pass) -> (u64, u64, Vec<String>) {
        let layers = &pass.layers[pass.layers.len() - 2..];
        let inside = pass.find(
            Piece::Collective,
            layers[0].units.start..layers[1].units.end,
        );
        let calls: Vec<_> = inside
            .filter_map(|unit| self.collectives.get(&pass.work_of(unit)[0]))
            .collect();
        let ranks = |kinds: &[CollectiveKind], told: Option<u64>, what: &str| {
            let call = calls.iter().find(|call| kinds.contains(&call.kind));
            let (ranks, evidence) = match (told, call) {
                (Some(given), _) => (given, "as given"),
                (None, Some(call)) if call.group_size.is_some() && !call.group_size_assumed => {
                    (call.group_size.unwrap_or(1), "by the layers' collectives")
                }
                (None, Some(_)) => (
                    self.trace.metadata.world_size.unwrap_or(1),
                    "taken to be all of the job's",
                ),
                (None, None) => (1, ""),
            };
            (
                ranks.max(1),
                (ranks > 1).then(|| format!("{what} over {ranks} ranks, {evidence}")),
            )
        };
        let sums = [CollectiveKind::AllReduce, CollectiveKind::ReduceScatter];
        let (tensor, first) = ranks(
            &sums,
            count(self.deployment.tensor_parallel),
            "tensor-parallel",
        );
        let (expert, second) = ranks(
            &[CollectiveKind::AllToAll],
            count(self.deployment.expert_parallel),
            "expert-parallel",
        );
        let first = first.unwrap_or_else(|| "no product is split over ranks".to_owned());
        (tensor, expert, [first].into_iter().chain(second).collect())
    }
}
