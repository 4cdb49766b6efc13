//! The cost of each part of a transformer's pass, from its configuration and its batch.

use super::experts::share_in_use;
use super::{Assumption, Cost, Count, Family, Unmodeled};
use crate::model::{Attention, Latent, Layer, Model, Weights};
use crate::names::Batch;
use crate::trace::Dtype;
use crate::vocabulary::vocabulary;

vocabulary! {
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
        Output = "attention output",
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
    pub batch: Batch,
    /// The tokens, with any that pad a graph's batch.
    pub rows: u64,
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

/// A product's weights: `batch` matrices of `n` by `k`.
#[derive(Clone, Copy)]
pub(crate) struct Matrix {
    batch: u64,
    n: u64,
    pub k: u64,
    stored: Option<Weights>,
}

impl Matrix {
    pub fn elements(&self) -> Count {
        Count::from(self.batch) * self.n * self.k
    }
}

impl PassSizes<'_> {
    fn share(&self, size: u64) -> u64 {
        size.div_ceil(self.tensor_parallel)
    }

    /// For each token on this rank: the widths of its queries, of what the cache keeps, and of attention's result.
    fn widths(&self) -> [u64; 3] {
        let heads = self.share(self.model.heads);
        match self.model.attention {
            Attention::Grouped { key_heads, size } => {
                [heads * size, 2 * self.share(key_heads) * size, heads * size]
            }
            Attention::Latent(it) => [
                heads * (it.plain + it.rotary),
                it.key_rank + it.rotary,
                heads * it.value,
            ],
        }
    }

    /// `None` for a part that is no dense product.
    pub fn matrix(&self, part: Part) -> Option<Matrix> {
        let Model {
            hidden,
            storage,
            experts,
            ..
        } = *self.model;
        let ([queries, cached, result], inner) = (self.widths(), self.share(self.model.inner));
        let shared = self.share(experts.map_or(0, |experts| experts.shared_inner));
        let (n, k, stored) = match part {
            Part::Qkv => (queries + cached, hidden, storage.attention),
            Part::Query => (queries, hidden, storage.attention),
            Part::Key | Part::Value => (cached / 2, hidden, storage.attention),
            Part::Output => (hidden, result, storage.attention),
            Part::GateAndUp => (2 * inner, hidden, storage.feed_forward),
            Part::Gate | Part::Up => (inner, hidden, storage.feed_forward),
            Part::Down => (hidden, inner, storage.feed_forward),
            Part::Router => (experts?.count, hidden, None),
            Part::SharedUp => (2 * shared, hidden, storage.shared_experts),
            Part::SharedDown => (hidden, shared, storage.shared_experts),
            Part::SharedGate => (1, hidden, None),
            Part::Head => (self.share(self.model.vocabulary), hidden, None),
            _ => return self.latent_matrix(part),
        };
        Some(Matrix {
            batch: 1,
            n,
            k,
            stored,
        })
    }

    fn latent_matrix(&self, part: Part) -> Option<Matrix> {
        let Attention::Latent(Latent {
            query_rank,
            key_rank,
            plain,
            value,
            ..
        }) = self.model.attention
        else {
            return None;
        };
        let (hidden, heads, [queries, cached, _]) = (
            self.model.hidden,
            self.share(self.model.heads),
            self.widths(),
        );
        let (batch, n, k) = match part {
            Part::QkvDown => (1, query_rank? + cached, hidden),
            Part::QueryDown => (1, query_rank?, hidden),
            Part::QueryUp => (1, queries, query_rank?),
            Part::KvDown => (1, cached, hidden),
            Part::KvUp => (1, heads * (plain + value), key_rank),
            Part::KeyAbsorb => (heads, key_rank, plain),
            Part::ValueAbsorb => (heads, value, key_rank),
            _ => return None,
        };
        // Engines keep the absorbed weights apart, in a precision that only the kernel shows.
        let is_absorbed = matches!(part, Part::KeyAbsorb | Part::ValueAbsorb);
        Some(Matrix {
            batch,
            n,
            k,
            stored: self.model.storage.attention.filter(|_| !is_absorbed),
        })
    }

    /// By its kernel's name: what that multiplies in, and whether its weights must be of that type too.
    pub fn cost(
        &self,
        part: Part,
        layer: Layer,
        (kernel_dtype, is_plain): (Option<Dtype>, bool),
    ) -> Result<Cost, Unmodeled> {
        let cost = match (self.matrix(part), part) {
            (Some(matrix), _) => {
                let matrix = Matrix {
                    stored: matrix
                        .stored
                        .filter(|_| !is_plain || kernel_dtype < Some(Dtype::Fp16)),
                    ..matrix
                };
                let rows = if part == Part::Head {
                    self.head_rows
                } else {
                    Some(self.rows)
                };
                self.product(
                    rows.ok_or(Unmodeled::NotRecorded(
                        "for how many tokens logits are made",
                    ))?,
                    &matrix,
                    kernel_dtype,
                )
            }
            (_, Part::Attention) => self.attention(layer.window, kernel_dtype)?,
            (_, Part::Experts | Part::ExpertsUp | Part::ExpertsDown) => {
                self.experts(part, kernel_dtype)?
            }
            _ => self.streaming(part),
        };
        // A product keeps the label that its recorded shapes would give it.
        let label = cost.label.as_deref().unwrap_or_default();
        let label = if self.matrix(part).is_some() {
            label.to_owned()
        } else {
            format!("{} {label}", part.name())
        };
        cost.labelled(label).checked()
    }

    /// The arithmetic's dtype, and the bytes of that many weights. A kernel shows weights that were quantised on loading.
    fn precision(
        &self,
        count: Count,
        stored: Option<Weights>,
        kernel_dtype: Option<Dtype>,
    ) -> (Dtype, Count) {
        let dtype = kernel_dtype
            .or(stored.and_then(|it| it.arithmetic))
            .unwrap_or(self.model.dtype);
        let in_kernel = bits(dtype).min(if kernel_dtype == Some(Dtype::Fp32) {
            32
        } else {
            16
        });
        let scales = stored
            .and_then(|it| it.per_scale_byte)
            .map_or(Count::ZERO, |group| count / group);
        (
            dtype,
            count * stored.map_or(in_kernel, |it| it.bits.min(in_kernel)) / 8 + scales,
        )
    }

    /// Of the result of a product in `dtype`.
    fn wide(&self, dtype: Dtype) -> Dtype {
        if bits(dtype) < 16 {
            self.model.dtype
        } else {
            dtype
        }
    }

    fn product(&self, rows: u64, matrix: &Matrix, kernel_dtype: Option<Dtype>) -> Cost {
        let (
            Matrix {
                batch,
                n,
                k,
                stored,
            },
            all_rows,
        ) = (*matrix, Count::from(rows) * matrix.batch);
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
        .products(matrix.elements() * rows * 2)
        .reads(all_rows * k * bits(dtype) / 8 + weights)
        .writes(self.wide(dtype).bytes(all_rows * n))
        .labelled(format!("matmul {batches}{rows}×{n}×{k}"));
        Cost {
            depth: Some(k),
            ..cost
        }
    }

    fn experts(&self, part: Part, kernel_dtype: Option<Dtype>) -> Result<Cost, Unmodeled> {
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
        let (matrices, rows_read, rows_written) = match part {
            Part::ExpertsUp => (2, 1, 0),
            Part::ExpertsDown => (1, 0, 1),
            _ => (3, 1, 1),
        };
        let each = Count::from(hidden) * experts.inner * matrices;
        let in_use = each * (active + shared) / ranks;
        let (dtype, weights) =
            self.precision(in_use, self.model.storage.feed_forward, kernel_dtype);
        let formula = format!(
            "2·tokens·top_k·(one expert's weights), {matrices} of {}×{hidden}; the weights of each expert in use are read once",
            experts.inner
        );
        let activations = Count::from(self.rows) * hidden;
        Ok(Cost::new(formula, dtype)
            .products(each * tokens * (experts.per_token + shared) * 2 / ranks)
            .reads(weights + activations * rows_read * bits(dtype) / 8)
            .writes(self.wide(dtype).bytes(activations * rows_written))
            .labelled(format!(
                "{} of {} on {}×{hidden}",
                experts.per_token, experts.count, self.rows
            ))
            .assuming(Assumption::EvenRouting {
                active,
                experts: experts.count,
            }))
    }

    fn attention(
        &self,
        window: Option<u64>,
        kernel_dtype: Option<Dtype>,
    ) -> Result<Cost, Unmodeled> {
        let lengths = self
            .batch
            .lengths(window)
            .ok_or(Unmodeled::NoContextLengths)?;
        let (heads, [queries, cached, result]) = (self.share(self.model.heads), self.widths());
        let (per_query, per_key) = match self.model.attention {
            Attention::Latent(it) if self.is_absorbed => (
                heads * (cached + it.key_rank),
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
        let sliding = window
            .map(|window| format!(" in a window of {window}"))
            .unwrap_or_default();
        Ok(Cost::new(formula, dtype)
            .products(Count::from(lengths.causal_pairs) * per_query * 2)
            .reads(dtype.bytes(Count::from(lengths.queries) * queries) + per_key * lengths.keys)
            .writes(
                self.wide(dtype)
                    .bytes(Count::from(lengths.queries) * result),
            )
            .labelled(format!("{}×{heads} heads{sliding}", lengths.queries))
            .assuming_if(window.is_some(), Assumption::MeanLengths)
            .assuming_if(!lengths.is_exact, Assumption::NothingCached))
    }

    fn streaming(&self, part: Part) -> Cost {
        let (
            Model {
                hidden,
                dtype,
                attention,
                ..
            },
            [queries, cached, _],
        ) = (self.model, self.widths());
        let (normed, rotated) = match *attention {
            Attention::Grouped { .. } => ([queries, cached / 2], queries + cached / 2),
            Attention::Latent(it) => (
                [it.query_rank.unwrap_or(0), it.key_rank],
                (self.share(self.model.heads) + 1) * it.rotary,
            ),
        };
        // For each element of the width: FLOPs, and elements read and written.
        let (width, flops, read, written) = match part {
            Part::ResidualNorm => (*hidden, 6, 2, 2),
            Part::QueryNorm => (normed[0], 5, 1, 1),
            Part::KeyNorm => (normed[1], 5, 1, 1),
            Part::Rotary => (rotated, 3, 1, 1),
            Part::CacheWrite => (cached, 0, 1, 1),
            Part::Activation => (self.share(self.model.inner), 2, 2, 1),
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

fn bits(dtype: Dtype) -> u64 {
    if dtype == Dtype::Fp4x2 {
        4
    } else {
        8 * dtype.size().unwrap_or(2)
    }
}
