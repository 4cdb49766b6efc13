//! Series of operators that a known kernel does in one pass: attention written out, and the loss over a vocabulary.

use super::likely::Remedy;
use super::{Finding, FindingKind};
use crate::link::AutogradPass;
use crate::names::{Family, Tag};
use crate::run::{Call, CallId, Price, PriceId, View};
use crate::trace::{Id, IdVec, Ids, Marks, Tensor, element_count};
use crate::units::micros;
use rustc_hash::FxHashSet;

/// Masks, scales, casts and dropout stand between attention's products and its softmax.
const MOST_BETWEEN: usize = 8;
const LEAST_VOCABULARY: u64 = 8192;
/// A fused loss still writes the logits' gradient, and reads them.
const LEAST_PASSES: usize = 3;
/// Between a loss and the product before or after it.
const MOST_AROUND_LOSS: usize = 64;
/// Without shapes: a softmax that takes less is over few classes, and its time is that of any small operator.
const LEAST_GPU_SOFTMAX_NS: i64 = 50_000;
const LEAST_CPU_SOFTMAX_NS: i64 = 1_000_000;

struct Finder<'a> {
    view: &'a View,
    taken: &'a Marks<CallId>,
}

/// Marks the calls that the findings cover.
pub(super) fn pattern_findings(view: &View, taken: &Marks<CallId>) -> [Finding; 2] {
    let finder = Finder { view, taken };
    [finder.written_attention(), finder.passes_over_logits()]
}

impl Finder<'_> {
    fn call(&self, id: CallId) -> Call {
        self.view.call(id)
    }

    fn is_product(&self, id: CallId) -> bool {
        self.view.family(&self.call(id)).is_product()
    }

    fn prices_with(&self, tag: Tag) -> IdVec<PriceId, bool> {
        self.view
            .prices()
            .iter()
            .map(|price| tag.fits(self.view.trace.name(price.name)))
            .collect()
    }

    fn calls_of(&self, is_wanted: &IdVec<PriceId, bool>) -> Vec<CallId> {
        let main = self.view.main_processor();
        let ids = self.view.call_ids();
        let wanted = |id| {
            Some(id).filter(|&id| {
                is_wanted[self.call(id).price]
                    && self.call(id).processor == main
                    && !self.taken.has(id)
            })
        };
        if is_wanted.contains(&true) {
            ids.select(wanted)
        } else {
            Vec::new()
        }
    }

    /// Those of the same device before `id`, nearest first; and from `id` on.
    fn neighbours(&self, id: CallId, reach: usize) -> [Vec<CallId>; 2] {
        let processor = self.call(id).processor;
        let view = self.view;
        let is_own = |&other: &CallId| self.call(other).processor == processor;
        // Other devices' calls lie between them.
        let most = reach * view.processors().len();
        let before = Ids::below(id.index())
            .iter()
            .rev()
            .take(most)
            .filter(is_own);
        let after = Ids::new(id.index()..self.view.call_count())
            .iter()
            .take(most)
            .filter(is_own);
        [before.take(reach).collect(), after.take(reach).collect()]
    }

    /// The calls between the products before and after `id`, if those are within `reach`; and the two products.
    fn between_products(&self, id: CallId, reach: usize) -> Option<(Vec<CallId>, [CallId; 2])> {
        let [before, after] = self.neighbours(id, reach);
        let [first, last] =
            [&before, &after].map(|calls| calls.iter().position(|&other| self.is_product(other)));
        let (first, last) = first.zip(last)?;
        Some((
            before[..first]
                .iter()
                .rev()
                .chain(&after[..last])
                .copied()
                .collect(),
            [before[first], after[last]],
        ))
    }

    /// The calls on either side of a loss, as far as the next product or the end of the recording.
    fn around_loss(&self, id: CallId) -> impl Iterator<Item = CallId> {
        let sides = self.neighbours(id, MOST_AROUND_LOSS).into_iter();
        sides.flat_map(|calls| {
            calls
                .into_iter()
                .take_while(|&other| !self.is_product(other))
        })
    }

    fn finding(
        &self,
        kind: FindingKind,
        place: &str,
        mut calls: Vec<CallId>,
        floor: f64,
    ) -> Finding {
        calls.sort_unstable();
        calls.dedup();
        calls.retain(|&id| !self.taken.has(id));
        calls.iter().for_each(|&id| self.taken.set(id));
        let now_us = micros(calls.iter().map(|&id| self.call(id).time).sum());
        let finding = Finding::new(
            kind,
            place,
            calls.len() as u64,
            now_us,
            now_us.min(floor / 1e3),
        );
        Finding {
            remedy: Remedy::of_parts(self.view, calls, finding.saves_us),
            ..finding
        }
    }

    /// A fused kernel keeps the products, and drops the passes over the scores.
    fn written_attention(&self) -> Finding {
        let is_batched = self.prices_with(Tag::BatchedProduct);
        let is_loss = self.prices_with(Tag::TokenLoss);
        let passes = self
            .calls_of(&self.prices_with(Tag::Softmax))
            .into_iter()
            .filter_map(|id| {
                let (between, products) = self.between_products(id, MOST_BETWEEN + 1)?;
                (!is_loss[self.call(id).price]
                    && products
                        .iter()
                        .all(|&product| is_batched[self.call(product).price]))
                .then_some(between)
            });
        let calls = passes.flatten().collect();
        self.finding(FindingKind::UnfusedAttention, "attention written as product, softmax, product", calls, 0.0)
            .advising("if fused", "Call scaled_dot_product_attention, or flex_attention for a mask of your own: neither writes the scores out.")
    }

    fn passes_over_logits(&self) -> Finding {
        let view = self.view;
        let is_loss = self.prices_with(Tag::TokenLoss);
        let losses = self.calls_of(&is_loss);
        let tensors =
            |price: PriceId| view.trace.symbols.signatures[view.price(price).signature].tensors();
        let size = |tensor: &Tensor| {
            element_count(&tensor.dims)
                .filter(|_| tensor.dims.len() > 1 && tensor.dims.last() >= Some(&LEAST_VOCABULARY))
        };
        let sizes: FxHashSet<u64> = losses
            .iter()
            .filter_map(|&id| tensors(self.call(id).price).filter_map(size).max())
            .collect();
        let forward: Vec<CallId> = losses
            .iter()
            .copied()
            .filter(|&id| view.phase(&self.call(id)) == AutogradPass::Forward)
            .collect();
        let groups: Vec<_> = forward
            .iter()
            .filter_map(|&id| self.between_products(id, MOST_AROUND_LOSS))
            .collect();
        let time = |&id: &CallId| self.call(id).time;
        let (calls, floor) = if view.trace.has_shapes() {
            let touches = |(id, price): (PriceId, &Price)| {
                !price.family.is_product()
                    && price.family != Family::Optimizer
                    && tensors(id)
                        .filter_map(size)
                        .any(|size| sizes.contains(&size))
            };
            // Read once and written once, in half precision.
            let each = view.device().map(|device| {
                4.0 * sizes.iter().max().copied().unwrap_or(0) as f64 / device.memory_gb_s
            });
            let mut calls = self.calls_of(&view.prices().entries().map(touches).collect());
            // A layer can be as wide as the vocabulary, but a product lies between it and the loss.
            let near: FxHashSet<CallId> =
                losses.iter().flat_map(|&id| self.around_loss(id)).collect();
            calls.retain(|id| near.contains(id));
            (calls, each)
        } else {
            // Only a vocabulary's passes take as long as the product that makes them.
            let least = if view.on_gpu() {
                LEAST_GPU_SOFTMAX_NS
            } else {
                LEAST_CPU_SOFTMAX_NS
            };
            let long = |(calls, [product, _]): &&(Vec<CallId>, [CallId; 2])| {
                calls.iter().map(time).sum::<i64>() > time(product)
                    && calls
                        .iter()
                        .any(|id| is_loss[self.call(*id).price] && time(id) >= least)
            };
            (
                groups
                    .iter()
                    .filter(long)
                    .flat_map(|(calls, _)| calls)
                    .copied()
                    .collect(),
                None,
            )
        };
        let passes = groups
            .iter()
            .filter_map(|(calls, _)| calls.first())
            .collect::<FxHashSet<_>>()
            .len()
            .max(1);
        let calls = if calls.len() >= LEAST_PASSES * passes {
            calls
        } else {
            Vec::new()
        };
        let longest = calls.iter().map(time).max().unwrap_or(0) as f64;
        let advice = "Fuse the loss with the head's product (a linear cross-entropy, as in Liger or Cut Cross-Entropy), and keep the \
                      logits in bf16.";
        self.finding(
            FindingKind::Logits,
            "many passes over the logits",
            calls,
            passes as f64 * floor.unwrap_or(longest),
        )
        .advising(
            if floor.is_some() {
                "if fused"
            } else {
                "if fused; estimated"
            },
            advice,
        )
    }
}
