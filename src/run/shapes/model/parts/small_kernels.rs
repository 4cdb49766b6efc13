//! Names the kernels between a layer's matmuls: norms, the rotary embedding, the write to the KV
//! cache and the activation.
//!
//! A kernel's name says that it is a norm, but only its place says what it norms, and so how many
//! bytes it moves:
//!
//! ```text
//! norm           qkv   norm         norm       attention   output   norm           gate and up
//! add and norm         query norm   key norm                        add and norm
//!                └───────── attention block ───────────┘
//! ```

use super::Assigner;
use crate::cost::Part;
use crate::run::Piece;
use std::ops::Range;

/// A layer norms its input before attention and before the feed-forward block. A layer with more
/// norms than this also norms results, and its norms do not add the residual.
const MAX_RESIDUAL_NORMS_PER_LAYER: usize = 2;
/// How many units before a norm are searched for a collective.
const MAX_UNITS_FROM_COLLECTIVE_TO_NORM: usize = 2;
/// How many units before a norm are searched for the experts' matmul.
const MAX_UNITS_FROM_EXPERTS_TO_NORM: usize = 3;

impl Assigner<'_> {
    /// Assigns the kernels that only stream their input, such as norms and activations.
    ///
    /// `attention_block` is the part of the layer from its first matmul up to the first matmul
    /// after attention. A kernel that cannot be told for certain is left unassigned.
    pub(super) fn assign_small_kernels(
        &mut self,
        layer_units: Range<usize>,
        attention_block: Range<usize>,
    ) {
        let before_block = layer_units.start..attention_block.start;
        let after_block = attention_block.end..layer_units.end;

        let mut norms = self.units_of(Piece::Norm, before_block);
        norms.extend(self.units_of(Piece::Norm, after_block.clone()));
        for &norm in &norms {
            // An engine adds the residual inside the norm. The model's very first norm has no
            // residual yet.
            let is_first_of_model = self.layer == 0 && norm < attention_block.start;
            let is_plain = is_first_of_model
                || norms.len() > MAX_RESIDUAL_NORMS_PER_LAYER
                || self.follows_residual_add(norm);
            let part = if is_plain {
                Part::Norm
            } else {
                Part::ResidualNorm
            };
            self.add(part, vec![norm]);
        }

        if !self.layer_is_linear() {
            self.assign_within_attention_block(attention_block);
        }
        // The activation's cost is that of one kernel that reads both the gate and the up halves.
        if self.layer_has_part(Part::GateAndUp) {
            let activations = self.units_of(Piece::Activation, after_block);
            self.try_add_each(&[Part::Activation], &activations);
        }
    }

    fn assign_within_attention_block(&mut self, attention_block: Range<usize>) {
        let head_norms = self.units_of(Piece::Norm, attention_block.clone());
        self.try_add_each(&[Part::QueryNorm, Part::KeyNorm], &head_norms);
        let rotary = self.units_of(Piece::Rotary, attention_block.clone());
        self.add(Part::Rotary, rotary);
        let cache_writes = self.units_of(Piece::CacheWrite, attention_block);
        self.add(Part::CacheWrite, cache_writes);
    }

    /// Whether the kernel just before a norm has added the residual already.
    ///
    /// Any kernel of no known kind is taken for that addition, unless it comes right after a
    /// collective or the experts, whose work it probably finishes.
    fn follows_residual_add(&self, norm: usize) -> bool {
        let pass = self.pass;
        if norm == 0 || pass.units[norm - 1].piece != Piece::Other {
            return false;
        }
        let near_collective = norm.saturating_sub(MAX_UNITS_FROM_COLLECTIVE_TO_NORM)..norm;
        let near_experts = norm.saturating_sub(MAX_UNITS_FROM_EXPERTS_TO_NORM)..norm;
        !pass.has(Piece::Collective, near_collective) && !pass.has(Piece::Experts, near_experts)
    }

    fn layer_has_part(&self, part: Part) -> bool {
        let latest_first = self.layout.parts.iter().rev();
        latest_first
            .take_while(|assigned| assigned.layer == self.layer)
            .any(|assigned| assigned.part == part)
    }
}
