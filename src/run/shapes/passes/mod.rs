//! Finds the forward passes of a model among a run's work, and the layers of each pass.
//!
//! This needs no operators, modules or shapes, and so works inside CUDA graphs too. A [`Pass`] is a
//! series of *units*. A unit is one step of the model: usually one kernel, but also a matmul
//! together with the kernels that finish it. Each unit has a [`Piece`], which says what it does.
//!
//! ```text
//! work     norm   gemm   split-K reduce   attention   gemm      silu         gemm
//! unit     0      1 ─────────────────┘    2           3         4            5
//! piece    Norm   Matmul                  Attention   Matmul    Activation   Matmul
//! ```
//!
//! [`finder`] cuts the work into passes and units, and [`layers`] divides each pass into layers.
//! The passes serve to cost kernels from a model's configuration, for `ops --by layer`, and for the
//! advice on serving.

mod finder;
mod layers;

pub(crate) use finder::PassFinder;
pub(crate) use layers::Layer;

use crate::names::Family;
use crate::trace::{NameId, WorkId};
use std::ops::Range;

/// What a unit does in a transformer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Piece {
    /// A dense matmul.
    Matmul,
    /// A fused matmul over the experts of a mixture.
    Experts,
    Attention,
    /// The main kernel of linear attention, which a hybrid model has in most of its layers.
    LinearAttention,
    Softmax,
    /// A kernel that picks the experts for the tokens, or sorts the tokens by expert.
    Routing,
    Norm,
    /// The rotary position embedding.
    Rotary,
    /// The write of new keys and values into the KV cache.
    CacheWrite,
    Activation,
    Collective,
    /// A kernel that finishes the work of an earlier kernel of this family.
    Helper(Family),
    /// Work that no layer holds, such as an embedding, sampling or a loss.
    Outside,
    Other,
}

/// One step of a pass: a kernel with its helpers, or all kernels of one matmul.
#[derive(Clone)]
pub(crate) struct PassUnit {
    pub piece: Piece,
    /// The name of the unit's main kernel or, on a CPU, of its operator.
    pub name: NameId,
    /// The unit's work, as a range of [`Pass::work`].
    work: Range<usize>,
}

/// One forward pass through a model, on one processor.
#[derive(Default)]
pub(crate) struct Pass {
    /// All work of the pass, in the order of its launch.
    work: Vec<WorkId>,
    /// The steps of the pass, in order. Other code refers to a unit by its index here.
    pub units: Vec<PassUnit>,
    pub layers: Vec<Layer>,
}

impl Pass {
    /// The work of one unit. It is never empty.
    pub fn work_of(&self, unit: usize) -> &[WorkId] {
        &self.work[self.units[unit].work.clone()]
    }

    /// The piece of work with which a unit begins.
    pub fn first_work_of(&self, unit: usize) -> WorkId {
        self.work_of(unit)[0]
    }

    /// The work of a range of units, in order.
    pub fn work_in(&self, units: Range<usize>) -> impl Iterator<Item = WorkId> + Clone {
        units.flat_map(|unit| self.work_of(unit)).copied()
    }

    /// The indices of those among `units` that are this piece, in order.
    pub fn find(
        &self,
        piece: Piece,
        units: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = usize> + Clone {
        units.filter(move |&unit| self.units[unit].piece == piece)
    }

    /// Whether any of `units` is this piece.
    pub fn has(&self, piece: Piece, units: Range<usize>) -> bool {
        self.find(piece, units).next().is_some()
    }

    /// How many of `units` are this piece.
    fn count(&self, piece: Piece, units: Range<usize>) -> usize {
        self.find(piece, units).count()
    }

    /// The units of a typical layer, in a pass that has at least two. It is the first layer with a
    /// KV cache after the very first layer, whose start is only an estimate.
    pub fn inner_layer(&self) -> Range<usize> {
        let with_cache = self.layers[1..].iter().find(|layer| !layer.is_linear);
        with_cache.unwrap_or(&self.layers[1]).units.clone()
    }

    /// The collective that takes a matmul's result, before any norm or other matmul does.
    pub fn collective_after(&self, matmul: usize) -> Option<usize> {
        for unit in matmul + 1..self.units.len() {
            match self.units[unit].piece {
                Piece::Collective => return Some(unit),
                Piece::Other | Piece::Helper(_) => {}
                _ => return None,
            }
        }
        None
    }

    /// Whether each rank runs whole attention on requests of its own, and the ranks share only the
    /// experts. Such layers have collectives, but none after the output projection of attention.
    pub fn has_data_parallel_attention(&self) -> bool {
        let Some(layer) = self.layers.last() else {
            return false;
        };
        let after_attention = layer.attention.end..layer.units.end;
        let is_summed = after_attention
            .clone()
            .map(|unit| self.units[unit].piece)
            .find(|piece| !matches!(piece, Piece::Matmul | Piece::Other | Piece::Helper(_)))
            == Some(Piece::Collective);
        !is_summed
            && self.has(Piece::Experts, after_attention.clone())
            && self.has(Piece::Collective, after_attention)
    }
}
