//! What a formula returns: a cost, or the reason that there is none.

use super::{Assumption, Count};
use crate::control::Control;
use crate::trace::{Dtype, Tensor};
use std::borrow::Cow;

/// Why a call has no cost. The messages are shown to users; in them, "it" is the operator.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub(crate) enum Unmodeled {
    #[error("no formula; add one with {}", Control::Formulas)]
    NoFormula,
    #[error("not counted by this convention")]
    NotInConvention,
    #[error("no shapes were recorded")]
    NoShapes,
    #[error("the trace does not record {0}")]
    NotRecorded(&'static str),
    #[error(
        "the trace does not record the experts' weights; give the model's configuration with {}",
        Control::Model
    )]
    NoExpertWeights,
    #[error(
        "no context lengths; give {}, or record with vLLM's detailed_trace_annotation",
        Control::Context
    )]
    NoContextLengths,
    #[error("neither the trace nor the model's configuration gives its sizes")]
    NotInModel,
    #[error("its arguments are not the ones that its formula expects")]
    UnexpectedArguments,
    #[error("its shapes do not fit together")]
    InconsistentShapes,
    #[error("its sizes overflow")]
    Overflow,
    #[error("an input has an unknown dtype")]
    UnknownDtype,
    #[error("a compiled graph's own kernels, whose inputs are not recorded")]
    CompiledGraph,
    #[error("launched outside any operator")]
    NoOperator,
    #[error(
        "replayed from a graph, which records no shapes; see {}",
        Control::ShapesFrom
    )]
    GraphReplay,
    #[error("its own work, beside the operators inside it that are counted")]
    Wrapper,
    #[error("{0}")]
    UserFormula(String),
}

/// The arithmetic and memory traffic of one call. A formula builds it in a chain, such as
/// `Cost::new(text, dtype).flops(n).reads(bytes).writes(bytes)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cost {
    /// `None` where only the traffic is known.
    pub flops: Option<Count>,
    /// The part of `flops` that is done in matmuls, including convolutions and attention.
    pub matmul_flops: Count,
    /// The bytes read from memory.
    pub read: Count,
    /// The bytes written to memory.
    pub written: Count,
    /// Whether what is written is a new tensor, and not one that was passed in.
    pub allocates: bool,
    /// The dtype of the arithmetic. With mixed operands it is the wider one.
    pub dtype: Dtype,
    /// The formula in words, as users see it.
    pub formula: Cow<'static, str>,
    /// What is computed, in words that no back end changes: `matmul 8×64×32`.
    pub label: Option<Box<str>>,
    pub assumptions: Vec<Assumption>,
    /// The leading dimensions of a matmul's two operands and its result, which fast kernels need
    /// aligned. They are 0 for other operators.
    pub leading_dims: [u64; 3],
    /// The length of a matmul's sums, K.
    pub depth: Option<u64>,
}

impl Cost {
    pub(super) fn new(formula: impl Into<Cow<'static, str>>, dtype: Dtype) -> Self {
        Self {
            flops: Some(Count::ZERO),
            matmul_flops: Count::ZERO,
            read: Count::ZERO,
            written: Count::ZERO,
            allocates: true,
            dtype,
            formula: formula.into(),
            label: None,
            assumptions: Vec::new(),
            leading_dims: [0; 3],
            depth: None,
        }
    }

    /// A copy or memset that no operator accounts for, by the size that it records itself.
    pub fn of_bytes(bytes: u64, is_copy: bool) -> Result<Self, Unmodeled> {
        let cost = Self::new("0 FLOPs; the size recorded on the GPU event", Dtype::U8);
        cost.reads(Count::from(bytes) * u64::from(is_copy))
            .writes(bytes.into())
            .in_place(true)
            .checked()
    }

    pub(super) fn flops(self, flops: Count) -> Self {
        Self {
            flops: Some(flops),
            ..self
        }
    }

    /// For work that is a fixed number of FLOPs for each element of `x`.
    pub(super) fn per_element(formula: &'static str, x: &Tensor, flops: u64) -> Self {
        Self::new(formula, x.dtype).flops(x.numel() * flops)
    }

    /// Keeps the traffic, but replaces the FLOPs and the formula's text.
    pub(super) fn recounted(self, formula: &'static str, flops: Count) -> Self {
        Self {
            formula: formula.into(),
            ..self.flops(flops)
        }
    }

    /// Sets the FLOPs, all of which are the multiply-adds of matmuls.
    pub(super) fn all_matmul_flops(self, flops: Count) -> Self {
        Self {
            matmul_flops: flops,
            ..self.flops(flops)
        }
    }

    /// Adds to the bytes read.
    pub(super) fn reads(self, bytes: Count) -> Self {
        Self {
            read: self.read + bytes,
            ..self
        }
    }

    /// Adds to the bytes written.
    pub(super) fn writes(self, bytes: Count) -> Self {
        Self {
            written: self.written + bytes,
            ..self
        }
    }

    pub(super) fn in_place(self, in_place: bool) -> Self {
        Self {
            allocates: !in_place,
            ..self
        }
    }

    pub(super) fn labelled(self, label: String) -> Self {
        Self {
            label: Some(label.into()),
            ..self
        }
    }

    pub fn assuming(mut self, assumption: Assumption) -> Self {
        self.assumptions.push(assumption);
        self
    }

    pub(super) fn assuming_if(self, applies: bool, assumption: Assumption) -> Self {
        if applies {
            self.assuming(assumption)
        } else {
            self
        }
    }

    /// Refuses a cost in which any count has overflowed.
    pub(crate) fn checked(self) -> Result<Self, Unmodeled> {
        let counts = [
            self.flops.unwrap_or_default(),
            self.matmul_flops,
            self.read + self.written,
        ];
        if counts.iter().all(|count| count.get().is_some()) {
            Ok(self)
        } else {
            Err(Unmodeled::Overflow)
        }
    }

    pub fn flop_count(&self) -> Option<u64> {
        self.flops?.get()
    }

    pub fn matmul_flop_count(&self) -> u64 {
        self.matmul_flops.get().unwrap_or(0)
    }

    pub fn byte_count(&self) -> u64 {
        (self.read + self.written).get().unwrap_or(0)
    }
}
