//! A decoder-only transformer's sizes, as its Hugging Face configuration gives them.
//!
//! They stand in for shapes where a trace recorded none, as in a serving engine's CUDA graphs.

mod config;
mod decoder;
mod families;
mod fields;
mod quantisation;

pub use fields::used_fields;
pub(crate) use quantisation::{LayerFormats, Projection, Storage, Weights};

use crate::error::{Error, Result};
use crate::names::Reach;
use crate::trace::Dtype;
use std::num::NonZeroU32;

/// A result whose error says what is wrong, and does not yet name the file.
type Problem<T> = std::result::Result<T, String>;

/// The sizes of a whole model, before it is split among ranks.
#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub name: String,
    /// The path of its configuration, as messages give it.
    pub path: String,
    pub layers: Vec<Layer>,
    /// The width of a token's activations between layers.
    pub hidden: u64,
    pub vocabulary: u64,
    /// The number of query heads.
    pub heads: u64,
    pub attention: Attention,
    /// The sizes of the layers with linear attention, in a hybrid model.
    pub linear_attention: Option<LinearAttention>,
    /// The width of a dense layer's feed-forward part; 0 if every layer has experts.
    pub inner: u64,
    /// Whether the feed-forward part has a gate projection beside its up projection.
    pub is_gated: bool,
    pub experts: Option<Experts>,
    /// The type of the activations.
    pub dtype: Dtype,
    pub storage: Storage,
}

/// What differs from one layer to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layer {
    /// Whether the layer has linear attention in place of the model's [`Attention`].
    pub is_linear: bool,
    pub reach: Reach,
    pub has_experts: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Attention {
    /// Multi-head or grouped-query attention, with `size` elements in each head.
    Grouped {
        key_heads: u64,
        size: u64,
        /// Whether the query projection also computes a gate, which is as wide as the queries.
        has_output_gate: bool,
    },
    Latent(Latent),
}

/// Multi-head latent attention, as in DeepSeek. Queries and keys are projected up from a low rank.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Latent {
    /// `None` if queries are projected directly.
    pub query_rank: Option<u64>,
    pub key_rank: u64,
    /// The elements of a query or key head that get no rotary embedding.
    pub plain: u64,
    /// The elements of a query or key head that get a rotary embedding.
    pub rotary: u64,
    /// The elements of a value head.
    pub value: u64,
    pub indexer: Option<Indexer>,
}

/// The small attention that picks the keys for sparse attention, as in DeepSeek V3.2.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Indexer {
    pub heads: u64,
    /// The elements of each head, and of the one key that all heads share.
    pub size: u64,
}

/// Linear attention by the gated delta rule, as in Qwen3-Next. It keeps a state, and no KV cache.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LinearAttention {
    /// The elements of all key heads together. The queries have as many.
    pub key_width: u64,
    /// The elements of all value heads together. The gate of the result has as many.
    pub value_width: u64,
    pub value_heads: u64,
}

impl LinearAttention {
    /// What the input projections compute for each token: queries, keys, values, the gate of the
    /// result, and two rates for each value head.
    pub fn input_width(self) -> u64 {
        2 * self.key_width + 2 * self.value_width + 2 * self.value_heads
    }
}

/// The feed-forward part of a mixture-of-experts layer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Experts {
    pub count: u64,
    /// How many experts each token is routed to.
    pub per_token: u64,
    /// The width of one routed expert.
    pub inner: u64,
    /// The total width of the shared experts, which every token runs through; 0 without any.
    pub shared_inner: u64,
    /// Whether a gate scales the output of the shared experts.
    pub has_shared_gate: bool,
}

/// How a model was run. The parallelism and the cache's dtype replace what the trace suggests; the
/// sizes count only where the trace is silent.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Deployment {
    /// How many ranks split each matmul.
    pub tensor_parallel: Option<NonZeroU32>,
    /// How many ranks split the experts.
    pub expert_parallel: Option<NonZeroU32>,
    /// Whether the KV cache is in FP8, or else in the model's own dtype.
    pub(crate) fp8_cache: Option<bool>,
    /// The mean context length of a request.
    pub context: Option<NonZeroU32>,
    /// The tokens of each pass.
    pub tokens: Option<NonZeroU32>,
    /// The requests of each pass.
    pub requests: Option<NonZeroU32>,
}

impl Deployment {
    /// Sets the dtype of the KV cache: `fp8`, `bf16` or `fp16`.
    pub fn kv_cache_dtype(self, name: &str) -> Result<Self> {
        let is_fp8 = is_fp8_cache(name)
            .map_err(|advice| Error::usage(format!("'{name}' is no cache's dtype; {advice}")))?;
        Ok(Self {
            fp8_cache: Some(is_fp8),
            ..self
        })
    }
}

/// Whether a KV cache's dtype is FP8, or advice if it is no cache's dtype. Engines may add the
/// format, as in `fp8_e4m3`.
pub(crate) fn is_fp8_cache(dtype: &str) -> std::result::Result<bool, &'static str> {
    match dtype.split('_').next().and_then(Dtype::from_name) {
        Some(Dtype::Fp8) => Ok(true),
        Some(Dtype::Bf16 | Dtype::Fp16) => Ok(false),
        _ => Err("give fp8, bf16 or fp16; for auto, leave it out"),
    }
}

/// A field of a [`Deployment`] as a plain number.
pub(crate) fn count(given: Option<NonZeroU32>) -> Option<u64> {
    given.map(|count| count.get().into())
}
