//! A decoder-only transformer's sizes, as its Hugging Face configuration gives them.

mod config;
mod fields;
mod quantisation;

pub use fields::used_fields;
pub(crate) use quantisation::{Storage, Weights};

use crate::error::{Error, Result};
use crate::trace::Dtype;
use std::num::NonZeroU32;

#[derive(Clone, Debug)]
pub(crate) struct Model {
    pub name: String,
    /// Of its configuration, as messages call it.
    pub path: String,
    pub layers: Vec<Layer>,
    pub hidden: u64,
    pub vocabulary: u64,
    pub heads: u64,
    pub attention: Attention,
    /// The width of a dense layer's feed-forward part.
    pub inner: u64,
    pub is_gated: bool,
    pub experts: Option<Experts>,
    /// Of the activations.
    pub dtype: Dtype,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layer {
    pub window: Option<u64>,
    pub has_experts: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Attention {
    Grouped { key_heads: u64, size: u64 },
    Latent(Latent),
}

/// Queries and keys have a `plain` and a `rotary` part, and are projected up from their ranks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Latent {
    pub query_rank: Option<u64>,
    pub key_rank: u64,
    pub plain: u64,
    pub rotary: u64,
    pub value: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Experts {
    pub count: u64,
    pub per_token: u64,
    pub inner: u64,
    /// The width of those that every token runs through; 0 without any.
    pub shared_inner: u64,
    pub has_shared_gate: bool,
}

/// How a model was run. Parallelism and the cache's dtype replace what the trace suggests; the sizes count only where
/// it is silent.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Deployment {
    /// How many ranks split each product.
    pub tensor_parallel: Option<NonZeroU32>,
    /// How many ranks split the experts.
    pub expert_parallel: Option<NonZeroU32>,
    /// Whether the KV cache is in FP8, or else in the model's own dtype.
    pub(crate) fp8_cache: Option<bool>,
    /// The mean context length of a request.
    pub context: Option<NonZeroU32>,
    /// Of each pass.
    pub tokens: Option<NonZeroU32>,
    /// Of each pass.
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

/// Engines add the format: `fp8_e4m3`.
pub(crate) fn is_fp8_cache(dtype: &str) -> std::result::Result<bool, &'static str> {
    match dtype.split('_').next().and_then(Dtype::from_name) {
        Some(Dtype::Fp8) => Ok(true),
        Some(Dtype::Bf16 | Dtype::Fp16) => Ok(false),
        _ => Err("give fp8, bf16 or fp16; for auto, leave it out"),
    }
}

pub(crate) fn count(given: Option<NonZeroU32>) -> Option<u64> {
    given.map(|count| count.get().into())
}
