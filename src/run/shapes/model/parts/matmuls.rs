//! Names the matmuls of one layer, from their number and from what the model's layers contain.
//!
//! The configuration limits the possible readings, and the number of matmuls picks one. In a model
//! with a gated feed-forward block, for example, the matmuls after attention are read like this:
//!
//! ```text
//! dense layer, 3 matmuls          output, gate and up, down
//! dense layer, 4 matmuls          output, gate, up, down
//! layer with experts, 2 matmuls   output, router (the experts run in fused kernels)
//! ```

use super::Assigner;
use crate::cost::Part;
use crate::model::Attention;
use crate::run::Piece;

impl Assigner<'_> {
    /// Assigns the matmuls that lead up to attention, and returns whether they fit.
    pub(super) fn assign_inputs(&mut self, matmuls: &[usize]) -> bool {
        if self.layer_is_linear() {
            // Engines merge and order these projections in many ways, so they are costed together.
            self.add(Part::LinearInputs, matmuls.to_vec());
            return true;
        }
        let Attention::Latent(latent) = self.model.attention else {
            return self.try_add_each(&[Part::Qkv], matmuls)
                || self.try_add_each(&[Part::Query, Part::Key, Part::Value], matmuls);
        };
        let last = if self.layout.is_absorbed {
            Part::KeyAbsorb
        } else {
            Part::KvUp
        };
        if latent.indexer.is_some() {
            return self.assign_inputs_with_indexer(matmuls, last);
        }
        let parts: &[Part] = if latent.query_rank.is_none() {
            &[Part::Query, Part::KvDown, last]
        } else if matmuls.len() == 3 {
            &[Part::QkvDown, Part::QueryUp, last]
        } else if self.pass.has(Piece::Norm, matmuls[0]..matmuls[1]) {
            // The queries are normed between their two matmuls.
            &[Part::QueryDown, Part::QueryUp, Part::KvDown, last]
        } else {
            &[Part::QueryDown, Part::KvDown, Part::QueryUp, last]
        };
        self.try_add_each(parts, matmuls)
    }

    /// Engines run the indexer's projections just before the `last` matmul of latent attention.
    fn assign_inputs_with_indexer(&mut self, matmuls: &[usize], last: Part) -> bool {
        let [down, up, indexer @ .., last_matmul] = matmuls else {
            return false;
        };
        self.try_add_each(
            &[Part::QkvDown, Part::QueryUp, last],
            &[*down, *up, *last_matmul],
        );
        // For a short prefill, the indexer only stores its keys. That one matmul stays unmodeled.
        if indexer.len() > 1 {
            self.add(Part::Indexer, indexer.to_vec());
        }
        true
    }

    /// Assigns the dense matmuls that follow attention, and returns whether they fit.
    pub(super) fn assign_outputs(&mut self, matmuls: &[usize]) -> bool {
        let projections: &[Part] = if self.layer_is_linear() {
            &[Part::LinearOutput]
        } else if self.layout.is_absorbed {
            &[Part::ValueAbsorb, Part::Output]
        } else {
            &[Part::Output]
        };
        let Some((projecting, feed_forward)) = matmuls.split_at_checked(projections.len()) else {
            return false;
        };
        self.try_add_each(projections, projecting) && self.assign_feed_forward(feed_forward)
    }

    /// Assigns the dense matmuls of the feed-forward block, and returns whether they fit.
    fn assign_feed_forward(&mut self, matmuls: &[usize]) -> bool {
        let experts = match self.model.experts {
            Some(experts) if self.layer_has_experts() => experts,
            _ => return self.assign_dense_feed_forward(matmuls),
        };
        let has_shared_experts = experts.shared_inner > 0;
        // If only the router and perhaps a gate are dense, any shared experts run among the routed
        // ones.
        if self.try_add_each(&[Part::Router], matmuls)
            || (experts.has_shared_gate && self.assign_router_and_gate(matmuls))
        {
            self.layout.has_shared_among_routed = has_shared_experts;
            return true;
        }
        // These are the router and two matmuls of the shared experts. A gate that weighs their
        // result is a fourth, unless the engine fuses it into another kernel.
        let max_matmuls = 3 + usize::from(experts.has_shared_gate);
        if !has_shared_experts || !(3..=max_matmuls).contains(&matmuls.len()) {
            return false;
        }
        self.assign_shared_experts(matmuls);
        true
    }

    /// Returns whether there are two matmuls. SGLang runs the gate after the router.
    fn assign_router_and_gate(&mut self, matmuls: &[usize]) -> bool {
        self.try_add_each(&[Part::Router, Part::SharedGate], matmuls)
    }

    fn assign_dense_feed_forward(&mut self, matmuls: &[usize]) -> bool {
        let may_be_split = matches!(self.model.attention, Attention::Grouped { .. });
        let parts: &[Part] = if !self.model.is_gated {
            &[Part::Up, Part::Down]
        } else if may_be_split && matmuls.len() == 3 {
            &[Part::Gate, Part::Up, Part::Down]
        } else {
            &[Part::GateAndUp, Part::Down]
        };
        self.try_add_each(parts, matmuls)
    }

    /// Engines run the shared experts before the router, after it, or beside it. The activation
    /// between their two matmuls shows where. If it does not, all these matmuls stay unmodeled.
    fn assign_shared_experts(&mut self, matmuls: &[usize]) {
        use Part::{Router, SharedDown, SharedGate, SharedUp};

        let followed_by_activation: Vec<usize> = (0..matmuls.len() - 1)
            .filter(|&index| {
                let up_to_next = matmuls[index]..matmuls[index + 1];
                self.pass.has(Piece::Activation, up_to_next)
            })
            .collect();
        let has_gate = matmuls.len() == 4;
        let parts: &[Part] = match followed_by_activation[..] {
            [0] if has_gate => &[SharedUp, SharedDown, SharedGate, Router],
            [0] => &[SharedUp, SharedDown, Router],
            [1] if has_gate => &[Router, SharedUp, SharedDown, SharedGate],
            [1] => &[Router, SharedUp, SharedDown],
            _ => return,
        };
        self.try_add_each(parts, matmuls);
    }

    /// The kernels of linear attention have no formula, and stay unmodeled.
    pub(super) fn assign_attention(&mut self) {
        if self.layer_is_linear() {
            return;
        }
        let attention = self.pass.layers[self.layer].attention.clone();
        self.add(Part::Attention, self.units_of(Piece::Attention, attention));
    }

    /// Two kernels are the experts' two matmuls. Any other number is costed as one part.
    pub(super) fn assign_experts(&mut self, units: Vec<usize>) {
        if !self.try_add_each(&[Part::ExpertsUp, Part::ExpertsDown], &units) {
            self.add(Part::Experts, units);
        }
    }
}
