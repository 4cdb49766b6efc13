//! The cost of each part of a transformer's forward pass, from the model's configuration and the
//! batch, for kernels whose shapes the trace does not record.
//!
//! All sizes are those of one rank. For example, with a hidden size of 4096, an inner size of 14336
//! and 2-way tensor parallelism, the down projection has weights of 4096×7168, and 8 tokens take
//! 2·8·4096·7168 FLOPs.

mod matrices;

pub(crate) use matrices::Matrix;

use super::experts::share_in_use;
use super::{Assumption, Cost, Count, Family, Unmodeled};
use crate::model::{Attention, Model, Weights};
use crate::names::{Reach, RequestBatch};
use crate::trace::Dtype;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// What a kernel does in a transformer's pass.
    pub(crate) enum Part {
        Qkv = "qkv",
        Query = "query",
        Key = "key",
        Value = "value",
        QkvDown = "qkv down",
        QueryDown = "query down",
        QueryUp = "query up",
        KvDown = "kv down",
        KvUp = "kv up",
        KeyAbsorb = "key absorb",
        ValueAbsorb = "value absorb",
        /// All projections of sparse attention's indexer.
        Indexer = "indexer",
        Output = "attention output",
        /// All projections that lead up to linear attention.
        LinearInputs = "linear attention inputs",
        LinearOutput = "linear attention output",
        GateAndUp = "gate and up",
        Gate = "gate",
        Up = "up",
        Down = "down",
        Router = "router",
        SharedUp = "shared gate and up",
        SharedDown = "shared down",
        SharedGate = "shared weight",
        Head = "head",
        Experts = "experts",
        ExpertsUp = "experts gate and up",
        ExpertsDown = "experts down",
        Attention = "attention",
        Norm = "norm",
        ResidualNorm = "add and norm",
        QueryNorm = "query norm",
        KeyNorm = "key norm",
        Rotary = "rotary",
        CacheWrite = "cache write",
        Activation = "activation",
    }
}

impl Part {
    /// Whether it is the routed experts, or one of their two matmuls.
    pub fn is_experts(self) -> bool {
        matches!(self, Self::Experts | Self::ExpertsUp | Self::ExpertsDown)
    }

    pub fn family(self) -> Family {
        match self {
            Self::Attention => Family::Attention,
            Self::Norm | Self::ResidualNorm | Self::QueryNorm | Self::KeyNorm => Family::Norm,
            Self::Rotary | Self::Activation => Family::Elementwise,
            Self::CacheWrite => Family::DataMovement,
            _ => Family::Matmul,
        }
    }
}

/// One pass, as one rank runs it.
#[derive(Clone, Copy)]
pub(crate) struct PassSizes<'a> {
    pub model: &'a Model,
    pub batch: RequestBatch,
    /// The tokens, with any that pad a graph's batch.
    pub rows: u64,
    /// The tokens for which the head computes logits, if that is known.
    pub head_rows: Option<u64>,
    pub tensor_parallel: u64,
    /// How many ranks share the experts, each with its part of them.
    pub expert_parallel: u64,
    pub cache_dtype: Dtype,
    /// Latent attention works on the cache as it is stored.
    pub is_absorbed: bool,
    /// The shared experts run among the routed ones.
    pub has_shared_among_routed: bool,
}

/// All that a part's cost depends on besides the sizes of its pass. Most layers agree in this.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct PartInLayer {
    pub part: Part,
    pub reach: Reach,
    /// How the checkpoint quantises the part's weights, or `None` if it does not.
    pub stored: Option<Weights>,
    /// The dtype in the kernel's name, which can overrule the configuration's.
    pub kernel_dtype: Option<Dtype>,
    /// Whether the kernel is of cuBLAS or Tensile, whose weights have the kernel's dtype.
    pub is_blas_kernel: bool,
}

/// The elements that attention handles for each token on one rank.
struct Widths {
    queries: u64,
    /// What the cache keeps: keys and values, or their latent form.
    cached: u64,
    result: u64,
}

impl PassSizes<'_> {
    /// One rank's part of a size that tensor parallelism splits.
    fn per_rank(&self, size: u64) -> u64 {
        size.div_ceil(self.tensor_parallel)
    }

    fn widths(&self) -> Widths {
        let heads = self.per_rank(self.model.heads);
        match self.model.attention {
            Attention::Grouped {
                key_heads, size, ..
            } => Widths {
                queries: heads * size,
                cached: 2 * self.per_rank(key_heads) * size,
                result: heads * size,
            },
            Attention::Latent(latent) => Widths {
                queries: heads * (latent.plain + latent.rotary),
                cached: latent.key_rank + latent.rotary,
                result: heads * latent.value,
            },
        }
    }

    /// The cost of one part in one layer.
    pub fn cost(&self, in_layer: PartInLayer) -> Result<Cost, Unmodeled> {
        let PartInLayer {
            part,
            reach,
            mut stored,
            kernel_dtype,
            is_blas_kernel,
        } = in_layer;
        // A plain matmul in 16 bits or more cannot be reading quantised weights.
        let is_plain = is_blas_kernel && kernel_dtype.is_some_and(|dtype| dtype >= Dtype::Fp16);
        if let Some(matrix) = self.matrix(part) {
            if is_plain {
                stored = None;
            }
            let rows = if part == Part::Head {
                self.head_rows.ok_or(Unmodeled::NotRecorded(
                    "for how many tokens logits are made",
                ))?
            } else {
                self.rows
            };
            // A matmul keeps the label that its recorded shapes would give it.
            return self.matmul(rows, matrix, stored, kernel_dtype).checked();
        }
        let cost = match part {
            Part::Attention => self.attention(reach, kernel_dtype)?,
            Part::Indexer => self.indexer(stored.filter(|_| !is_plain), kernel_dtype)?,
            Part::Experts | Part::ExpertsUp | Part::ExpertsDown => {
                self.experts(part, stored, kernel_dtype)?
            }
            _ => self.streaming(part),
        };
        let label = format!(
            "{} {}",
            part.name(),
            cost.label.as_deref().unwrap_or_default()
        );
        cost.labelled(label).checked()
    }

    /// The dtype of a matmul's arithmetic, and the bytes of its `count` weights with their scales.
    fn precision(
        &self,
        count: Count,
        stored: Option<Weights>,
        kernel_dtype: Option<Dtype>,
    ) -> (Dtype, Count) {
        let dtype = kernel_dtype
            .or(stored.and_then(|weights| weights.arithmetic))
            .unwrap_or(self.model.dtype);
        // Weights are taken to have at most 16 bits, unless the kernel's name says fp32.
        let max_bits = if kernel_dtype == Some(Dtype::Fp32) {
            32
        } else {
            16
        };
        // A narrow kernel reveals weights that were quantised on loading.
        let mut weight_bits = bits(dtype).min(max_bits);
        let mut scale_bytes = Count::ZERO;
        if let Some(weights) = stored {
            weight_bits = weight_bits.min(weights.bits);
            if let Some(group) = weights.per_scale_byte {
                scale_bytes = count / group;
            }
        }
        (dtype, count * weight_bits / 8 + scale_bytes)
    }

    /// The dtype that a matmul in `dtype` writes. A quantised matmul writes the model's dtype.
    fn result_dtype(&self, dtype: Dtype) -> Dtype {
        if bits(dtype) < 16 {
            self.model.dtype
        } else {
            dtype
        }
    }

    fn matmul(
        &self,
        rows: u64,
        matrix: Matrix,
        stored: Option<Weights>,
        kernel_dtype: Option<Dtype>,
    ) -> Cost {
        let Matrix { batch, n, k } = matrix;
        let all_rows = Count::from(rows) * batch;
        let (dtype, weights) = self.precision(matrix.elements(), stored, kernel_dtype);
        let batches = if batch > 1 {
            format!("{batch}×")
        } else {
            String::new()
        };
        let cost = Cost::new(
            format!("2·M·N·K, for {rows} tokens and weights of {batches}{n}×{k}"),
            dtype,
        )
        .all_matmul_flops(matrix.elements() * rows * 2)
        .reads(all_rows * k * bits(dtype) / 8 + weights)
        .writes(self.result_dtype(dtype).bytes(all_rows * n))
        .labelled(format!("matmul {batches}{rows}×{n}×{k}"));
        Cost {
            depth: Some(k),
            ..cost
        }
    }

    /// The cost of the indexer's projections. Engines keep the second, small one unquantised.
    fn indexer(
        &self,
        stored: Option<Weights>,
        kernel_dtype: Option<Dtype>,
    ) -> Result<Cost, Unmodeled> {
        let [queries, key] = self
            .indexer_matrices()
            .ok_or(Unmodeled::InconsistentShapes)?;
        let rows = Count::from(self.rows);
        let (dtype, query_weights) = self.precision(queries.elements(), stored, kernel_dtype);
        let model_dtype = self.model.dtype;
        let formula = format!(
            "2·M·N·K, for {} tokens and weights of {}×{} and {}×{}",
            self.rows, queries.n, queries.k, key.n, key.k
        );
        let query_bytes = query_weights + rows * queries.k * bits(dtype) / 8;
        let key_bytes = model_dtype.bytes(key.elements() + rows * key.k);
        Ok(Cost::new(formula, dtype)
            .all_matmul_flops((queries.elements() + key.elements()) * self.rows * 2)
            .reads(query_bytes + key_bytes)
            .writes(model_dtype.bytes(rows * (queries.n + key.n)))
            .labelled(format!("{}×{}", self.rows, queries.n + key.n)))
    }

    /// The cost of the routed experts, or of their first or second matmul, under even routing.
    fn experts(
        &self,
        part: Part,
        stored: Option<Weights>,
        kernel_dtype: Option<Dtype>,
    ) -> Result<Cost, Unmodeled> {
        let experts = self.model.experts.ok_or(Unmodeled::InconsistentShapes)?;
        let hidden = self.model.hidden;
        let shared = if self.has_shared_among_routed {
            experts.shared_inner / experts.inner
        } else {
            0
        };
        // Ranks that split the experts further than the attention bring tokens of their own.
        let ranks = self.expert_parallel.max(self.tensor_parallel);
        let tokens = Count::from(self.rows) * ranks / self.tensor_parallel;
        // Padding is one token over and over, which picks no further experts.
        let distinct =
            Count::from(self.batch.tokens().unwrap_or(self.rows)) * ranks / self.tensor_parallel;
        let picked = share_in_use(
            experts.per_token,
            experts.count,
            distinct.get().unwrap_or(0),
        );
        let active = (experts.count as f64 * picked).round() as u64;
        // An expert has three matrices: gate, up and down. Only the first matmul reads the layer's
        // input, and only the second writes its output.
        let (matrices, rows_read, rows_written) = match part {
            Part::ExpertsUp => (2, 1, 0),
            Part::ExpertsDown => (1, 0, 1),
            _ => (3, 1, 1),
        };
        let per_expert = Count::from(hidden) * experts.inner * matrices;
        let in_use = per_expert * (active + shared) / ranks;
        let (dtype, weights) = self.precision(in_use, stored, kernel_dtype);
        let formula = format!(
            "2·tokens·top_k·(one expert's weights), {matrices} of {}×{hidden}; the weights of each expert in use are read once",
            experts.inner
        );
        let activations = Count::from(self.rows) * hidden;
        Ok(Cost::new(formula, dtype)
            .all_matmul_flops(per_expert * tokens * (experts.per_token + shared) * 2 / ranks)
            .reads(weights + activations * rows_read * bits(dtype) / 8)
            .writes(self.result_dtype(dtype).bytes(activations * rows_written))
            .labelled(format!(
                "{} of {} on {}×{hidden}",
                experts.per_token, experts.count, self.rows
            ))
            .assuming(Assumption::EvenRouting {
                active,
                experts: experts.count,
            }))
    }

    fn attention(&self, reach: Reach, kernel_dtype: Option<Dtype>) -> Result<Cost, Unmodeled> {
        let lengths = self
            .batch
            .lengths(reach)
            .ok_or(Unmodeled::NoContextLengths)?;
        let heads = self.per_rank(self.model.heads);
        let Widths {
            queries,
            cached,
            result,
        } = self.widths();
        // These are the multiply-adds of each query-key pair, and the bytes read for each key.
        let (per_query, per_key) = match self.model.attention {
            Attention::Latent(latent) if self.is_absorbed => (
                heads * (cached + latent.key_rank),
                self.cache_dtype.bytes(cached.into()),
            ),
            Attention::Latent(_) => (
                queries + result,
                self.model.dtype.bytes((queries + result).into()),
            ),
            Attention::Grouped { .. } => (queries + result, self.cache_dtype.bytes(cached.into())),
        };
        let dtype = kernel_dtype
            .filter(|&dtype| dtype != Dtype::Fp32)
            .unwrap_or(self.model.dtype);
        let formula = format!(
            "2·pairs·(the widths of the queries and the result, {per_query}), for {} causal pairs on {} keys",
            lengths.causal_pairs, lengths.keys
        );
        let limit = match reach {
            Reach::All => String::new(),
            Reach::Window(keys) => format!(" in a window of {keys}"),
            Reach::Chunk(keys) => format!(" in chunks of {keys}"),
            Reach::Picked(keys) => format!(" on {keys} picked keys"),
        };
        Ok(Cost::new(formula, dtype)
            .all_matmul_flops(Count::from(lengths.causal_pairs) * per_query * 2)
            .reads(dtype.bytes(Count::from(lengths.queries) * queries) + per_key * lengths.keys)
            .writes(
                self.result_dtype(dtype)
                    .bytes(Count::from(lengths.queries) * result),
            )
            .labelled(format!("{}×{heads} heads{limit}", lengths.queries))
            .assuming_if(reach != Reach::All, Assumption::MeanLengths)
            .assuming_if(!lengths.is_exact, Assumption::NothingCached))
    }

    /// The cost of a part that streams through its rows once, such as a norm or an activation.
    fn streaming(&self, part: Part) -> Cost {
        let Model {
            hidden,
            dtype,
            attention,
            ..
        } = self.model;
        let Widths {
            queries, cached, ..
        } = self.widths();
        let (normed_queries, normed_keys) = match *attention {
            Attention::Grouped { .. } => (queries, cached / 2),
            Attention::Latent(latent) => (latent.query_rank.unwrap_or(0), latent.key_rank),
        };
        let rotated = match *attention {
            Attention::Grouped { .. } => queries + cached / 2,
            // Each query head has a rotary part, and all heads share one rotary key.
            Attention::Latent(latent) => (self.per_rank(self.model.heads) + 1) * latent.rotary,
        };
        // For each element of the width: FLOPs, and elements read and written.
        let (width, flops, read, written) = match part {
            Part::ResidualNorm => (*hidden, 6, 2, 2),
            Part::QueryNorm => (normed_queries, 5, 1, 1),
            Part::KeyNorm => (normed_keys, 5, 1, 1),
            Part::Rotary => (rotated, 3, 1, 1),
            Part::CacheWrite => (cached, 0, 1, 1),
            Part::Activation => (self.per_rank(self.model.inner), 2, 2, 1),
            _ => (*hidden, 5, 1, 1),
        };
        let elements = Count::from(self.rows) * width;
        let result = if part == Part::CacheWrite {
            self.cache_dtype
        } else {
            *dtype
        };
        Cost::new(
            format!("{flops} per element; each reads {read} and writes {written}"),
            *dtype,
        )
        .flops(elements * flops)
        .reads(dtype.bytes(elements * read))
        .writes(result.bytes(elements * written))
        .labelled(format!("{}×{width}", self.rows))
    }
}

/// The bits of one value. An unknown dtype is taken to have 16.
fn bits(dtype: Dtype) -> u64 {
    if dtype == Dtype::Fp4x2 {
        4
    } else {
        8 * dtype.size().unwrap_or(2)
    }
}
