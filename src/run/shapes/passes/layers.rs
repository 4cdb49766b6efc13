//! Divides a pass into layers: around its attention or, without any, by what repeats.

use super::{Pass, Piece};
use crate::link::{LEAST_LAYERS, repetitions};
use std::ops::Range;

/// From one layer's attention to the next's: the output, two of the feed-forward part, and the next input.
const LEAST_PRODUCTS: usize = 4;

/// Both are places among the pass's units.
#[derive(Clone)]
pub(crate) struct Layer {
    pub units: Range<usize>,
    /// Empty in a model without any.
    pub attention: Range<usize>,
}

impl Pass {
    /// Whether its layers are all that the model has. Several models, layers without attention and a benchmark's loop
    /// all show as uneven gaps, or as a pass with no beginning and end of its own.
    pub fn is_one_stack(&self) -> bool {
        let count = |piece, pair: &[Layer]| {
            self.find(piece, pair[0].attention.end..pair[1].attention.start)
                .count()
        };
        let mut products = [None; 2];
        let is_even = self.layers.windows(2).all(|pair| {
            let own = count(Piece::Product, pair);
            *products[usize::from(count(Piece::Experts, pair) > 0)].get_or_insert(own) == own
        });
        let first = &self.layers[0];
        let last = &self.layers[self.layers.len() - 1];
        is_even
            && (!first.attention.is_empty()
                || (first.units.start > 0 && last.units.end < self.units.len()))
    }

    pub(super) fn find_layers(&mut self) {
        self.join_unfused_attention();
        let attentions = self.attentions();
        self.layers = if attentions.len() < 2 {
            self.repeating()
        } else {
            self.around(&attentions)
        };
    }

    /// A product, a softmax and a product, with no norm between them.
    fn join_unfused_attention(&mut self) {
        let all = 0..self.units.len();
        if self.find(Piece::Attention, all.clone()).next().is_some() {
            return;
        }
        let is_landmark =
            |&unit: &usize| !matches!(self.units[unit].piece, Piece::Other | Piece::Helper(_));
        let landmarks: Vec<usize> = all.filter(is_landmark).collect();
        for three in landmarks.windows(3) {
            if three.iter().map(|&unit| self.units[unit].piece).eq([
                Piece::Product,
                Piece::Softmax,
                Piece::Product,
            ]) {
                three
                    .iter()
                    .for_each(|&unit| self.units[unit].piece = Piece::Attention);
            }
        }
    }

    /// One for each layer, which may run several kernels, or attend to an encoder too.
    fn attentions(&self) -> Vec<Range<usize>> {
        let found: Vec<usize> = self.find(Piece::Attention, 0..self.units.len()).collect();
        let count = |piece, pair: &[usize]| self.find(piece, pair[0]..pair[1]).count();
        // Most models norm twice in a layer, and so once between its two kinds of attention.
        let norms_twice = found
            .windows(2)
            .filter(|pair| count(Piece::Norm, pair) == 2)
            .count()
            * 4
            >= found.len();
        let is_one_layer = |&first: &usize, &second: &usize| {
            let pair = &[first, second];
            count(Piece::Product, pair) + 2 * count(Piece::Experts, pair) < LEAST_PRODUCTS
                || (norms_twice
                    && count(Piece::Norm, pair) == 1
                    && count(Piece::Activation, pair) == 0)
        };
        found
            .chunk_by(is_one_layer)
            .map(|units| units[0]..units[units.len() - 1] + 1)
            .collect()
    }

    /// How many products lead up to attention: those that precede the first layer's and the second's alike.
    pub fn leading_products(&self, first: usize, second: usize) -> usize {
        let before = |units: Range<usize>| {
            self.find(Piece::Product, units)
                .rev()
                .map(|unit| self.units[unit].name)
        };
        let alike = before(0..first)
            .zip(before(first..second))
            .take_while(|(a, b)| a == b)
            .count();
        alike
            .min(before(first..second).count().saturating_sub(2))
            .max(1)
    }

    fn around(&self, attentions: &[Range<usize>]) -> Vec<Layer> {
        let leading = self.leading_products(attentions[0].start, attentions[1].start);
        let ends_layer = |&unit: &usize| {
            matches!(
                self.units[unit].piece,
                Piece::Product | Piece::Experts | Piece::Helper(_) | Piece::Collective
            )
        };
        let start = |earliest: usize, attention: usize| {
            let product = self
                .find(Piece::Product, earliest..attention)
                .rev()
                .take(leading)
                .last();
            (earliest..product.unwrap_or(attention))
                .rfind(ends_layer)
                .map_or(earliest, |last| last + 1)
        };
        let mut edges = vec![start(0, attentions[0].start)];
        edges.extend(
            attentions
                .windows(2)
                .map(|pair| start(pair[0].end, pair[1].start)),
        );
        // The first and the last layer reach as far from their attention as their neighbours do.
        let last = attentions.len() - 1;
        edges[0] = edges[0].max(
            attentions[0]
                .start
                .saturating_sub(attentions[1].start - edges[1]),
        );
        edges.push(
            (attentions[last].end + edges[last] - attentions[last - 1].end).min(self.units.len()),
        );
        let layer = |(pair, attention): (&[usize], &Range<usize>)| Layer {
            units: pair[0]..pair[1],
            attention: attention.clone(),
        };
        edges.windows(2).zip(attentions).map(layer).collect()
    }

    fn repeating(&self) -> Vec<Layer> {
        let names: Vec<_> = self.units.iter().map(|unit| unit.name).collect();
        let multiplies = |start: usize, period: usize| {
            self.find(Piece::Product, start..start + period)
                .next()
                .is_some()
        };
        let found = repetitions(&names).find(|it| {
            it.count >= LEAST_LAYERS && it.period > 1 && multiplies(it.start, it.period)
        });
        let edges: Vec<usize> = found.iter().flat_map(|found| found.edges()).collect();
        edges
            .windows(2)
            .map(|pair| Layer {
                units: pair[0]..pair[1],
                attention: pair[0]..pair[0],
            })
            .collect()
    }
}
