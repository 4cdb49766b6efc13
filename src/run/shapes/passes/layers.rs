//! Divides a forward pass into layers: around its attention or, without any, by what repeats.
//!
//! A transformer's layer has one attention, so counting layers is easy. The harder question is
//! where between two attentions one layer ends. The matmuls that come just before both of the first
//! two attentions must be the input projections. A layer begins after the last matmul or collective
//! before those:
//!
//! ```text
//! embedding | norm qkv ATTN out norm up act down | norm qkv ATTN out norm up act down | norm head
//!           └───────────── layer 0 ──────────────┴───────────── layer 1 ──────────────┘
//! ```
//!
//! In a hybrid model, linear attention is a landmark too. Its layers have other input projections.
//!
//! The first layer's start and the last layer's end have no such landmark. They are put as far from
//! their attention as the edges of the neighbouring layer are from its own.

use super::{Pass, Piece};
use crate::link::{MIN_LAYERS, repetitions};
use crate::trace::NameId;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// Between the attentions of two layers lie at least this many matmuls: the output projection, two
/// of the feed-forward block, and the next layer's input projection.
const MIN_MATMULS_BETWEEN_LAYERS: usize = 4;

/// One fused kernel for experts may run both matmuls of the feed-forward block.
const MATMULS_PER_EXPERTS_KERNEL: usize = 2;

/// Of the matmuls between two attentions, at least this many are left to the earlier layer.
const MIN_MATMULS_AFTER_ATTENTION: usize = 2;

/// Most models norm twice in a layer: before attention, and before the feed-forward block.
const USUAL_NORMS_PER_LAYER: usize = 2;

/// A model is taken to have the usual norms if they follow at least one in this many attention
/// kernels. The other kernels may be followed by more attention of their own layer.
const MAX_ATTENTIONS_PER_USUAL_GAP: usize = 4;

/// One layer of a pass. Both ranges are indices into the units of the pass.
#[derive(Clone)]
pub(crate) struct Layer {
    pub units: Range<usize>,
    /// From the layer's first attention kernel to its last. It is empty in a model without any.
    pub attention: Range<usize>,
    /// Whether that attention is linear attention.
    pub is_linear: bool,
}

impl Pass {
    /// Whether the layers of this pass are all the layers of one model, so that their number can be
    /// reported.
    ///
    /// Several models in a row, layers without attention among the others, and a benchmark's loop
    /// all show as uneven gaps, or as a pass with no beginning and end of its own.
    pub fn is_one_stack(&self) -> bool {
        let first = &self.layers[0];
        let last = &self.layers[self.layers.len() - 1];
        let has_attention = !first.attention.is_empty();
        let has_work_around_layers = first.units.start > 0 && last.units.end < self.units.len();
        self.has_even_gaps() && (has_attention || has_work_around_layers)
    }

    /// Whether equally many matmuls lie between any two attentions. A gap is compared only with
    /// those that agree with it in having experts, and in the kind of attention that follows.
    fn has_even_gaps(&self) -> bool {
        let mut matmuls_by_kind_of_gap = FxHashMap::default();
        for pair in self.layers.windows(2) {
            let gap = pair[0].attention.end..pair[1].attention.start;
            let matmuls = self.count(Piece::Matmul, gap.clone());
            let kind = (self.has(Piece::Experts, gap), pair[1].is_linear);
            if matmuls != *matmuls_by_kind_of_gap.entry(kind).or_insert(matmuls) {
                return false;
            }
        }
        true
    }

    /// Fills `layers`. It stays empty if the pass has no layers.
    pub(super) fn find_layers(&mut self) {
        self.mark_unfused_attention();
        let attentions = self.attention_of_each_layer();
        self.layers = if attentions.len() >= 2 {
            self.layers_around(&attentions)
        } else {
            self.repeating_layers()
        };
    }

    /// In a pass without attention kernels, marks as attention each matmul, softmax and matmul that
    /// follow each other with no norm or other known piece between them.
    fn mark_unfused_attention(&mut self) {
        const UNFUSED_ATTENTION: [Piece; 3] = [Piece::Matmul, Piece::Softmax, Piece::Matmul];

        let all_units = 0..self.units.len();
        if self.has(Piece::Attention, all_units.clone()) {
            return;
        }
        let landmarks: Vec<usize> = all_units
            .filter(|&unit| !matches!(self.units[unit].piece, Piece::Other | Piece::Helper(_)))
            .collect();
        for window in landmarks.windows(UNFUSED_ATTENTION.len()) {
            let pieces = window.iter().map(|&unit| self.units[unit].piece);
            if pieces.eq(UNFUSED_ATTENTION) {
                for &unit in window {
                    self.units[unit].piece = Piece::Attention;
                }
            }
        }
    }

    /// One range of units for each layer, from its first attention kernel to its last. A layer's
    /// attention may run several kernels, and a decoder's layer may attend to an encoder too.
    fn attention_of_each_layer(&self) -> Vec<Range<usize>> {
        let all_units = 0..self.units.len();
        let mut attentions: Vec<usize> = self.find(Piece::Attention, all_units.clone()).collect();
        if !attentions.is_empty() {
            attentions.extend(self.find(Piece::LinearAttention, all_units));
            attentions.sort_unstable();
        }
        let usual_gaps = attentions
            .windows(2)
            .filter(|pair| self.count(Piece::Norm, pair[0]..pair[1]) == USUAL_NORMS_PER_LAYER)
            .count();
        let has_usual_norms = usual_gaps * MAX_ATTENTIONS_PER_USUAL_GAP >= attentions.len();
        attentions
            .chunk_by(|&first, &second| self.is_within_one_layer(first..second, has_usual_norms))
            .map(|units| units[0]..units[units.len() - 1] + 1)
            .collect()
    }

    /// Whether the gap between two attention kernels holds no feed-forward block.
    fn is_within_one_layer(&self, gap: Range<usize>, has_usual_norms: bool) -> bool {
        let matmuls = self.count(Piece::Matmul, gap.clone())
            + MATMULS_PER_EXPERTS_KERNEL * self.count(Piece::Experts, gap.clone());
        if matmuls < MIN_MATMULS_BETWEEN_LAYERS {
            return true;
        }
        // The projections between self-attention and cross-attention can be as many as those of a
        // feed-forward block. But they have only one norm among them, and no activation.
        has_usual_norms
            && self.count(Piece::Norm, gap.clone()) == 1
            && !self.has(Piece::Activation, gap)
    }

    /// How many matmuls lead up to a layer's attention, given the units at which the first two
    /// layers' attentions begin. They are those whose kernels precede both attentions alike.
    pub fn input_matmul_count(&self, first_attention: usize, second_attention: usize) -> usize {
        let between = first_attention..second_attention;
        let alike = self
            .matmul_names_backwards(0..first_attention)
            .zip(self.matmul_names_backwards(between.clone()))
            .take_while(|(before_first, before_second)| before_first == before_second)
            .count();
        let matmuls_between = self.count(Piece::Matmul, between);
        let at_most = matmuls_between.saturating_sub(MIN_MATMULS_AFTER_ATTENTION);
        alike.min(at_most).max(1)
    }

    fn matmul_names_backwards(&self, units: Range<usize>) -> impl Iterator<Item = NameId> {
        self.find(Piece::Matmul, units)
            .rev()
            .map(|unit| self.units[unit].name)
    }

    /// One layer around each of the attentions, of which there are at least two.
    fn layers_around(&self, attentions: &[Range<usize>]) -> Vec<Layer> {
        let input_matmuls = self.input_matmul_count(attentions[0].start, attentions[1].start);
        let first_gap = attentions[0].end..attentions[1].start;
        let output_matmuls = self
            .count(Piece::Matmul, first_gap)
            .saturating_sub(input_matmuls);
        // Layer `n` reaches from `edges[n]` to `edges[n + 1]`.
        let mut edges = Vec::new();
        let mut previous_attention_end = 0;
        for attention in attentions {
            let gap = previous_attention_end..attention.start;
            // Layers with the other kind of attention are taken to end like the first layer.
            let inputs = if self.is_linear(attention) == self.is_linear(&attentions[0]) {
                input_matmuls
            } else {
                let matmuls = self.count(Piece::Matmul, gap.clone());
                matmuls.saturating_sub(output_matmuls).max(1)
            };
            edges.push(self.layer_start_in(gap, inputs));
            previous_attention_end = attention.end;
        }

        // The first and the last layer reach as far from their attention as their neighbours do.
        let reach_before = attentions[1].start - edges[1];
        edges[0] = edges[0].max(attentions[0].start.saturating_sub(reach_before));
        let last = attentions.len() - 1;
        let is_like_last = |&layer: &usize| {
            self.is_linear(&attentions[layer]) == self.is_linear(&attentions[last])
        };
        let neighbour = (0..last).rev().find(is_like_last).unwrap_or(last - 1);
        let reach_after = edges[neighbour + 1] - attentions[neighbour].end;
        edges.push((attentions[last].end + reach_after).min(self.units.len()));

        edges
            .windows(2)
            .zip(attentions)
            .map(|(pair, attention)| Layer {
                units: pair[0]..pair[1],
                attention: attention.clone(),
                is_linear: self.is_linear(attention),
            })
            .collect()
    }

    fn is_linear(&self, attention: &Range<usize>) -> bool {
        self.has(Piece::LinearAttention, attention.clone())
    }

    /// The unit at which a layer begins, within the gap that ends at the layer's attention.
    fn layer_start_in(&self, gap: Range<usize>, input_matmuls: usize) -> usize {
        let matmuls_backwards = self.find(Piece::Matmul, gap.clone()).rev();
        let first_input = matmuls_backwards.take(input_matmuls).last();
        let before_inputs = gap.start..first_input.unwrap_or(gap.end);
        for unit in before_inputs.rev() {
            let ends_previous_layer = matches!(
                self.units[unit].piece,
                Piece::Matmul | Piece::Experts | Piece::Helper(_) | Piece::Collective
            );
            if ends_previous_layer {
                return unit + 1;
            }
        }
        gap.start
    }

    /// The layers of a model without attention: the repeats of a series of several kernels, of
    /// which at least one is a matmul.
    fn repeating_layers(&self) -> Vec<Layer> {
        let names: Vec<NameId> = self.units.iter().map(|unit| unit.name).collect();
        let repetition = repetitions(&names).find(|repetition| {
            let first_repeat = repetition.start..repetition.start + repetition.period;
            repetition.count >= MIN_LAYERS
                && repetition.period > 1
                && self.has(Piece::Matmul, first_repeat)
        });
        let Some(repetition) = repetition else {
            return Vec::new();
        };
        let edges: Vec<usize> = repetition.edges().collect();
        edges
            .windows(2)
            .map(|pair| Layer {
                units: pair[0]..pair[1],
                attention: pair[0]..pair[0],
                is_linear: false,
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::shapes::passes::PassUnit;
    use crate::trace::Id;

    /// A pass with one unit for each word. Equal words are equal kernels.
    fn pass_of(kernels: &str) -> Pass {
        let words: Vec<&str> = kernels.split_whitespace().collect();
        let mut pass = Pass::default();
        for word in &words {
            let piece = match *word {
                "attention" => Piece::Attention,
                "linear" => Piece::LinearAttention,
                "softmax" => Piece::Softmax,
                "norm" => Piece::Norm,
                "act" => Piece::Activation,
                "embedding" => Piece::Outside,
                _ => Piece::Matmul,
            };
            let name = NameId::from_index(words.iter().position(|other| other == word).unwrap());
            let work = 0..0;
            pass.units.push(PassUnit { piece, name, work });
        }
        pass.find_layers();
        pass
    }

    fn units_of_layers(pass: &Pass) -> Vec<Range<usize>> {
        let layers = pass.layers.iter();
        layers.map(|layer| layer.units.clone()).collect()
    }

    #[test]
    fn a_layer_begins_after_the_last_matmul_of_the_one_before() {
        let layers = "norm qkv attention out norm up act down ".repeat(2);
        let pass = pass_of(&format!("embedding {layers} norm head"));
        assert_eq!(units_of_layers(&pass), [1..9, 9..17]);
        assert!(pass.is_one_stack());
    }

    #[test]
    fn linear_attention_layers_count_in_a_hybrid() {
        let linear = "norm qkvz ba linear norm out norm up act down ";
        let full = "norm qkv attention out norm up act down ";
        let pass = pass_of(&format!(
            "embedding {linear}{linear}{full}{linear}{linear}{full} norm head"
        ));
        assert_eq!(
            units_of_layers(&pass),
            [1..11, 11..21, 21..29, 29..39, 39..49, 49..57]
        );
        assert!(pass.is_one_stack());
    }

    #[test]
    fn a_matmul_a_softmax_and_a_matmul_are_attention() {
        let pass = pass_of(&"norm qkv scores softmax values out norm up act down ".repeat(2));
        assert_eq!(units_of_layers(&pass), [0..10, 10..20]);
        assert_eq!(pass.layers[1].attention, 12..15);
    }

    #[test]
    fn cross_attention_belongs_to_the_layer_of_its_self_attention() {
        let layer = "norm q k v attention out norm q k v attention out norm up act down ";
        let pass = pass_of(&layer.repeat(3));
        assert_eq!(units_of_layers(&pass), [0..16, 16..32, 32..48]);
    }
}
