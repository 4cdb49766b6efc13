//! Finds the sizes of a forward pass that the model's configuration cannot give.
//!
//! The most important one is the number of tokens. The first of these sources that has it counts:
//!
//! 1. The serving engine's annotation around the pass.
//! 2. The grid of a kernel that runs one block for each token.
//! 3. The recorded shapes of the pass's first matmul.
//! 4. The user's `--tokens`.
//! 5. The count that rooftrace's recorder stored.
//!
//! An engine has CUDA graphs for only some batch sizes, and pads a batch up to the next. So the
//! matmuls can have more *rows* than the batch has tokens: a decode of 5 tokens runs on 8 rows.

use super::Fitter;
use super::padding::Graphs;
use super::parallelism::Parallelism;
use super::parts::{AssignedPart, Layout};
use crate::cost::{Part, PassSizes};
use crate::link::Links;
use crate::model::count;
use crate::names::{BatchKind, RequestBatch, Tag};
use crate::run::Pass;
use crate::run::timeline::iterations::{blocks_on_first_axis, is_replayed};
use crate::trace::{Dtype, Trace, WorkId};
use crate::units::joined;

/// The major compute capability of NVIDIA's Blackwell GPUs for data centres.
const BLACKWELL: u64 = 10;

/// The sizes of one pass, and how they were found.
pub(super) struct SizedPass<'a> {
    pub sizes: PassSizes<'a>,
    /// The reasoning in words, which `explain` shows as the assumption behind a cost.
    pub reasoning: String,
}

/// The tokens of each pass, as rooftrace's recorder counted them.
///
/// The recorder counts the tokens of a step, and a step may hold several passes. Each pass looks up
/// its tokens once, so the count is used only if there are as many lookups as steps.
pub(super) fn tokens_from_recorder(trace: &Trace, links: &Links) -> Option<u64> {
    let tokens = trace.metadata.recording.tokens_of_every_step()?;
    let lookups = trace.time_in(&Tag::TokenLookup.among(trace));
    if lookups.iter().count() != links.steps.all.len() {
        return None;
    }
    Some(tokens)
}

impl<'a> Fitter<'a> {
    /// The sizes of a pass. `None` if nothing gives its number of tokens.
    pub(super) fn size_pass(
        &self,
        pass: &Pass,
        layout: &Layout,
        parallelism: &Parallelism,
    ) -> Option<SizedPass<'a>> {
        // The sizes of the weights are known from here on. Those of the batch are filled in below.
        let mut sizes = PassSizes {
            model: self.model,
            batch: self.batch_of(pass),
            rows: 0,
            head_rows: None,
            tensor_parallel: parallelism.tensor.ranks,
            expert_parallel: parallelism.expert.ranks,
            cache_dtype: self.cache_dtype(pass),
            is_absorbed: layout.is_absorbed,
            has_shared_among_routed: layout.has_shared_among_routed,
        };

        let first_part = &layout.parts[0];
        let first_matmul = pass.first_work_of(first_part.units[0]);
        let layers_are_in_graph = self.is_in_graph(first_matmul);
        let rows_by_grid = self.rows_by_grid(pass, layers_are_in_graph);
        let rows_by_shape = self.rows_by_shape(&sizes, pass, first_part);
        let tokens = sizes
            .batch
            .tokens()
            .or(rows_by_grid)
            .or(rows_by_shape)
            .or(count(self.deployment.tokens))
            .or(self.tokens_from_recorder)?;

        sizes.rows = match self.iterations.engine {
            Some(engine) if layers_are_in_graph => {
                let on_blackwell = self.is_on_blackwell();
                let graphs = Graphs {
                    engine,
                    on_blackwell,
                };
                graphs.padded_rows(&sizes.batch, tokens, rows_by_shape.or(rows_by_grid))
            }
            _ => tokens,
        };
        sizes.batch = self.completed_batch(sizes.batch, tokens);
        sizes.head_rows = match sizes.batch.kind {
            Some(BatchKind::Decode) if self.is_head_in_graph(pass, layout) => Some(sizes.rows),
            Some(BatchKind::Decode) => Some(tokens),
            // A prefill needs logits only for the last token of each request.
            Some(_) => sizes.batch.requests(),
            None => None,
        };

        let mut reasons = parallelism.reasons();
        if sizes.rows > tokens {
            let rows = sizes.rows;
            reasons.push(format!("a graph pads the {tokens} tokens to {rows}"));
        }
        Some(SizedPass {
            sizes,
            reasoning: joined(reasons, "; "),
        })
    }

    fn is_on_blackwell(&self) -> bool {
        let version = self
            .trace
            .metadata
            .devices
            .first()
            .and_then(|gpu| gpu.version);
        version.is_some_and(|(major, _)| major == BLACKWELL)
    }

    fn is_in_graph(&self, kernel: WorkId) -> bool {
        is_replayed(self.trace, self.links, kernel)
    }

    fn is_head_in_graph(&self, pass: &Pass, layout: &Layout) -> bool {
        layout.parts.last().is_some_and(|last| {
            last.part == Part::Head && self.is_in_graph(pass.first_work_of(last.units[0]))
        })
    }

    /// The dtype of the KV cache: as the user says, or else as the configuration or the kernel that
    /// writes the cache shows.
    fn cache_dtype(&self, pass: &Pass) -> Dtype {
        let is_fp8 = self.deployment.fp8_cache.unwrap_or_else(|| {
            let mut kernels = pass.work_in(pass.inner_layer());
            self.model.storage.has_fp8_cache
                || kernels.any(|kernel| Tag::Fp8CacheWrite.fits(self.kernel_name(kernel)))
        });
        if is_fp8 { Dtype::Fp8 } else { self.model.dtype }
    }

    /// The rows of the pass, from the grid of a kernel that runs one block for each token.
    ///
    /// Only kernels inside a graph see the padded batch, so the kernel must be in a graph if, and
    /// only if, the layers' matmuls are.
    fn rows_by_grid(&self, pass: &Pass, layers_are_in_graph: bool) -> Option<u64> {
        pass.work_in(pass.inner_layer())
            .filter(|&kernel| Tag::BlockForEachToken.fits(self.kernel_name(kernel)))
            .filter(|&kernel| self.is_in_graph(kernel) == layers_are_in_graph)
            .find_map(|kernel| blocks_on_first_axis(self.trace, kernel))
    }

    /// The rows of the pass, from the recorded FLOPs of the matmuls of one part.
    fn rows_by_shape(
        &self,
        sizes: &PassSizes,
        pass: &Pass,
        assigned: &AssignedPart,
    ) -> Option<u64> {
        let mut flops: u64 = 0;
        for &unit in &assigned.units {
            let recorded = self.recorded_cost(pass.first_work_of(unit))?;
            flops = flops.checked_add(recorded.matmul_flop_count())?;
        }
        let flops_per_row = (sizes.matrix(assigned.part)?.elements() * 2).get()?;
        match flops / flops_per_row.max(1) {
            0 => None,
            rows => Some(rows),
        }
    }

    /// Adds the tokens to what the engine recorded of a batch, and fills the gaps from the user's
    /// options.
    fn completed_batch(&self, recorded: RequestBatch, tokens: u64) -> RequestBatch {
        let batch = match count(self.deployment.requests) {
            Some(requests) if recorded.requests().is_none() => RequestBatch::of(requests, tokens),
            _ => recorded.with_tokens(tokens),
        };
        match count(self.deployment.context) {
            Some(length) => batch.with_context(length),
            None => batch,
        }
    }
}
