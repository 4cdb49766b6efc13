//! The weights that each dense matmul of a transformer multiplies, on one rank.

use super::{Part, PassSizes, Widths};
use crate::cost::Count;
use crate::model::{Attention, Latent, LayerFormats, Projection, Weights};

/// A matmul's weights: `batch` matrices of `n` by `k`.
#[derive(Clone, Copy)]
pub(crate) struct Matrix {
    pub(super) batch: u64,
    pub(super) n: u64,
    pub k: u64,
}

impl Matrix {
    pub(super) fn single(n: u64, k: u64) -> Self {
        Self { batch: 1, n, k }
    }

    pub fn elements(&self) -> Count {
        Count::from(self.batch) * self.n * self.k
    }

    /// The columns of the result, unless this is a batch of matrices.
    pub fn columns_if_single(&self) -> Option<u64> {
        (self.batch == 1).then_some(self.n)
    }
}

impl Part {
    /// How the part's weights are quantised in a layer, or `None` if they are not. An engine merges
    /// only projections of one format.
    pub fn format_in(self, formats: &LayerFormats) -> Option<Weights> {
        let projection = match self {
            Self::Qkv | Self::Query => Projection::Query,
            Self::Key => Projection::Key,
            Self::Value => Projection::Value,
            Self::Output => Projection::Output,
            Self::QkvDown | Self::QueryDown => Projection::QueryDown,
            Self::QueryUp => Projection::QueryUp,
            Self::KvDown => Projection::KvDown,
            Self::KvUp => Projection::KvUp,
            Self::Indexer => Projection::Indexer,
            Self::LinearInputs => Projection::LinearInputs,
            Self::LinearOutput => Projection::LinearOutput,
            Self::Gate => Projection::Gate,
            Self::GateAndUp | Self::Up => Projection::Up,
            Self::Down => Projection::Down,
            Self::Experts | Self::ExpertsUp => Projection::ExpertsUp,
            Self::ExpertsDown => Projection::ExpertsDown,
            Self::SharedUp => Projection::SharedUp,
            Self::SharedDown => Projection::SharedDown,
            // Engines keep the absorbed weights of latent attention apart, in a precision that only
            // the kernel shows.
            _ => return None,
        };
        formats.of(projection)
    }
}

impl PassSizes<'_> {
    /// The weights of a part, or `None` for a part that is not one dense matmul.
    pub fn matrix(&self, part: Part) -> Option<Matrix> {
        let model = self.model;
        let hidden = model.hidden;
        let Widths {
            queries,
            cached,
            result,
        } = self.widths();
        let queries_and_gate = match model.attention {
            Attention::Grouped {
                has_output_gate: true,
                ..
            } => 2 * queries,
            _ => queries,
        };
        let inner = self.per_rank(model.inner);
        let shared = self.per_rank(model.experts.map_or(0, |experts| experts.shared_inner));
        let (n, k) = match part {
            Part::Qkv => (queries_and_gate + cached, hidden),
            Part::Query => (queries_and_gate, hidden),
            Part::Key | Part::Value => (cached / 2, hidden),
            Part::Output => (hidden, result),
            Part::LinearInputs => (self.per_rank(model.linear_attention?.input_width()), hidden),
            Part::LinearOutput => (hidden, self.per_rank(model.linear_attention?.value_width)),
            Part::GateAndUp => (2 * inner, hidden),
            Part::Gate | Part::Up => (inner, hidden),
            Part::Down => (hidden, inner),
            Part::Router => (model.experts?.count, hidden),
            Part::SharedUp => (2 * shared, hidden),
            Part::SharedDown => (hidden, shared),
            Part::SharedGate => (1, hidden),
            Part::Head => (self.per_rank(model.vocabulary), hidden),
            _ => return self.latent_matrix(part),
        };
        Some(Matrix::single(n, k))
    }

    /// The weights of a part that only latent attention (MLA) has.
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
        let hidden = self.model.hidden;
        let heads = self.per_rank(self.model.heads);
        let Widths {
            queries, cached, ..
        } = self.widths();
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
        Some(Matrix { batch, n, k })
    }

    /// The weights of sparse attention's indexer, which every rank holds whole. The first matrix
    /// gives its queries, and the second its key and a weight for each of its heads.
    pub(super) fn indexer_matrices(&self) -> Option<[Matrix; 2]> {
        let Attention::Latent(latent) = self.model.attention else {
            return None;
        };
        let indexer = latent.indexer?;
        Some([
            Matrix::single(indexer.heads * indexer.size, latent.query_rank?),
            Matrix::single(indexer.size + indexer.heads, self.model.hidden),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Layer, Model};
    use crate::names::{Reach, RequestBatch};
    use crate::trace::Dtype;
    use serde_json::{Value, json};

    fn weights_of_parts(sizes: &PassSizes, parts: &[Part]) -> u64 {
        let weights = |&part| sizes.matrix(part).unwrap().elements().get().unwrap();
        parts.iter().map(weights).sum()
    }

    fn weights_of_layer(sizes: &PassSizes, layer: &Layer) -> u64 {
        use Part::{Down, GateAndUp, KvUp, LinearInputs, LinearOutput, Output, Qkv, QkvDown};
        use Part::{QueryUp, Router, SharedDown, SharedGate, SharedUp, Up};
        let model = sizes.model;
        let mut parts = match model.attention {
            _ if layer.is_linear => vec![LinearInputs, LinearOutput],
            Attention::Grouped { .. } => vec![Qkv, Output],
            Attention::Latent(_) => vec![QkvDown, QueryUp, KvUp, Output],
        };
        let indexer = sizes.indexer_matrices().into_iter().flatten();
        let mut weights: u64 = indexer.map(|matrix| matrix.elements().get().unwrap()).sum();
        match model.experts {
            Some(experts) if layer.has_experts => {
                parts.extend([Router, SharedUp, SharedDown]);
                parts.extend(experts.has_shared_gate.then_some(SharedGate));
                weights += experts.count * 3 * experts.inner * model.hidden;
            }
            _ if model.is_gated => parts.extend([GateAndUp, Down]),
            _ => parts.extend([Up, Down]),
        }
        weights + weights_of_parts(sizes, &parts)
    }

    fn type_of(layer: &Layer) -> &'static str {
        match layer.reach {
            _ if layer.is_linear => "linear_attention",
            Reach::All => "full_attention",
            Reach::Window(_) => "sliding_attention",
            Reach::Chunk(_) => "chunked_attention",
            Reach::Picked(_) => "indexed_attention",
        }
    }

    #[test]
    fn every_family_has_the_weights_and_layers_that_transformers_builds() {
        let recorded = include_str!("../../../testdata/serving/model_weights.json");
        let recorded: Value = serde_json::from_str(recorded).unwrap();
        let families = recorded["families"].as_object().unwrap();
        let listed: toml::Table =
            toml::from_str(include_str!("../../model/families.toml")).unwrap();
        assert_eq!(families.len(), listed.len());
        for (model_type, expected) in families {
            let config = json!({"model_type": model_type, "text_config": expected["stated"]});
            let model = Model::recorded(&config, "").unwrap();
            let sizes = PassSizes {
                model: &model,
                batch: RequestBatch::default(),
                rows: 1,
                head_rows: None,
                tensor_parallel: 1,
                expert_parallel: 1,
                cache_dtype: Dtype::Bf16,
                is_absorbed: false,
                has_shared_among_routed: false,
            };
            let layers = model.layers.iter();
            let weights: u64 = layers.map(|layer| weights_of_layer(&sizes, layer)).sum();
            assert_eq!(weights, expected["layer_weights"], "{model_type}");
            let head = weights_of_parts(&sizes, &[Part::Head]);
            assert_eq!(head, expected["head_weights"], "{model_type}");
            for (layer_type, count) in expected["layer_types"].as_object().into_iter().flatten() {
                let of_type = model
                    .layers
                    .iter()
                    .filter(|layer| type_of(layer) == layer_type);
                assert_eq!(of_type.count(), *count, "{model_type}");
            }
        }
    }
}
