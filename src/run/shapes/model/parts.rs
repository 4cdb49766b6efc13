//! Says which part of the model each unit of a pass is, by its place in its layer.

use crate::cost::Part::{
    *, {self},
};
use crate::model::{Attention, Model};
use crate::names::BatchKind;
use crate::run::{Pass, Piece};
use crate::units::counted;
use std::ops::Range;

pub(super) struct Placed {
    pub part: Part,
    pub layer: usize,
    pub units: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Layout {
    pub parts: Vec<Placed>,
    pub is_absorbed: bool,
    pub has_shared_among_routed: bool,
}

struct Placer<'a> {
    model: &'a Model,
    pass: &'a Pass,
    layout: Layout,
}

/// The error says what does not fit.
pub(super) fn place(model: &Model, pass: &Pass, kind: Option<BatchKind>) -> Result<Layout, String> {
    let [first, second, ..] = &pass.layers[..] else {
        return Err("the trace has no layers".to_owned());
    };
    if pass.layers.len() != model.layers.len() || first.attention.is_empty() {
        let found = if first.attention.is_empty() {
            "none with attention".to_owned()
        } else {
            pass.layers.len().to_string()
        };
        return Err(format!(
            "it has {}, and the trace {found}",
            counted(model.layers.len(), "layer")
        ));
    }
    let mut choices = match model.attention {
        Attention::Grouped { .. } => vec![(1, false), (3, false)],
        Attention::Latent(_) => vec![(3, false), (3, true), (4, false), (4, true)],
    };
    let seen = pass.leading_products(first.attention.start, second.attention.start);
    choices.sort_by_key(|&(leading, is_absorbed)| {
        (
            leading != seen,
            is_absorbed != (kind == Some(BatchKind::Decode)),
        )
    });
    let attempts = choices.into_iter().map(|(leading, is_absorbed)| {
        Placer {
            model,
            pass,
            layout: Layout {
                is_absorbed,
                ..Layout::default()
            },
        }
        .place_all(leading)
    });
    attempts
        .reduce(|best, other| {
            if best.is_err() && other.is_ok() {
                other
            } else {
                best
            }
        })
        .unwrap_or(Err(String::new()))
}

impl Placer<'_> {
    fn place_all(mut self, leading: usize) -> Result<Layout, String> {
        let pass = self.pass;
        // For dense layers and for those with experts: how many products follow attention.
        let mut trailing = [None; 2];
        let mut start = 0;
        for (layer, (found, wanted)) in pass.layers.iter().zip(&self.model.layers).enumerate() {
            let before: Vec<usize> = pass
                .find(Piece::Product, start..found.attention.start)
                .collect();
            let next = pass.layers.get(layer + 1).map(|next| next.attention.start);
            let rest = found.attention.end..next.unwrap_or(pass.units.len());
            let after: Vec<usize> = pass.find(Piece::Product, rest.clone()).collect();
            let experts: Vec<usize> = pass.find(Piece::Experts, rest).collect();
            if experts.is_empty() == wanted.has_experts {
                let (has, runs) = if wanted.has_experts {
                    ("has", "runs no")
                } else {
                    ("has no", "runs")
                };
                return Err(format!(
                    "its layer {layer} {has} experts, but the trace {runs} fused kernels for them"
                ));
            }
            let known = &mut trailing[usize::from(wanted.has_experts)];
            let count = match next {
                Some(_) => *known.insert(after.len().saturating_sub(leading)),
                None => known.unwrap_or(after.len().saturating_sub(1)),
            };
            let mut products = || {
                let inputs = &before[before.len().checked_sub(leading)?..];
                self.place_inputs(layer, inputs)?;
                self.place_outputs(layer, after.get(..count)?, wanted.has_experts)?;
                Some(inputs[0])
            };
            let first_product = products().ok_or_else(|| {
                let total = counted(leading.min(before.len()) + count, "dense product");
                format!("the trace runs {total} in layer {layer}, which no way of merging its projections gives")
            })?;
            self.place_attention_and_experts(layer, experts);
            start = after[count - 1] + 1;
            let own = found.units.start.min(first_product)..found.units.end.max(start);
            self.place_small(layer, own, first_product, after[0]);
            if let Some(&head) = after.get(count).filter(|_| next.is_none()) {
                self.put(Head, layer, head);
            }
        }
        Ok(self.layout)
    }

    fn put(&mut self, part: Part, layer: usize, unit: usize) {
        self.layout.parts.push(Placed {
            part,
            layer,
            units: vec![unit],
        });
    }

    fn put_each(&mut self, parts: &[Part], layer: usize, units: &[usize]) -> Option<()> {
        (parts.len() == units.len()).then(|| {
            parts
                .iter()
                .zip(units)
                .for_each(|(&part, &unit)| self.put(part, layer, unit))
        })
    }

    fn has(&self, piece: Piece, units: Range<usize>) -> bool {
        self.pass.find(piece, units).next().is_some()
    }

    fn place_inputs(&mut self, layer: usize, units: &[usize]) -> Option<()> {
        let last = if self.layout.is_absorbed {
            KeyAbsorb
        } else {
            KvUp
        };
        let parts = match (self.model.attention, units) {
            (Attention::Grouped { .. }, [_]) => &[Qkv][..],
            (Attention::Grouped { .. }, _) => &[Query, Key, Value],
            (Attention::Latent(latent), _) if latent.query_rank.is_none() => &[Query, KvDown, last],
            (_, [_, _, _]) => &[QkvDown, QueryUp, last],
            // The queries are normed between their two products.
            _ if self.has(Piece::Norm, units[0]..units[1]) => &[QueryDown, QueryUp, KvDown, last],
            _ => &[QueryDown, KvDown, QueryUp, last],
        };
        self.put_each(parts, layer, units)
    }

    fn place_outputs(&mut self, layer: usize, units: &[usize], has_experts: bool) -> Option<()> {
        let first = if self.layout.is_absorbed {
            &[ValueAbsorb, Output][..]
        } else {
            &[Output]
        };
        let (outputs, rest) = units.split_at_checked(first.len())?;
        self.put_each(first, layer, outputs)?;
        let may_split = matches!(self.model.attention, Attention::Grouped { .. });
        match (self.model.experts.filter(|_| has_experts), rest) {
            (None, _) if !self.model.is_gated => self.put_each(&[Up, Down], layer, rest),
            (None, [_, _, _]) if may_split => self.put_each(&[Gate, Up, Down], layer, rest),
            (None, _) => self.put_each(&[GateAndUp, Down], layer, rest),
            (Some(experts), [_]) if !experts.has_shared_gate => {
                self.layout.has_shared_among_routed = experts.shared_inner > 0;
                self.put_each(&[Router], layer, rest)
            }
            (Some(experts), _)
                if experts.shared_inner > 0
                    && rest.len() == 3 + usize::from(experts.has_shared_gate) =>
            {
                self.place_shared(layer, rest);
                Some(())
            }
            _ => None,
        }
    }

    /// Engines run the shared experts before the router, after it, or beside it. Their activation shows where; if it
    /// does not, these products stay unmodeled.
    fn place_shared(&mut self, layer: usize, units: &[usize]) {
        let pairs = units
            .windows(2)
            .enumerate()
            .filter(|(_, pair)| self.has(Piece::Activation, pair[0]..pair[1]));
        let parts = match (
            &pairs.map(|(place, _)| place).collect::<Vec<_>>()[..],
            units.len(),
        ) {
            ([0], 3) => &[SharedUp, SharedDown, Router][..],
            ([1], 3) => &[Router, SharedUp, SharedDown],
            ([0], 4) => &[SharedUp, SharedDown, SharedGate, Router],
            ([1], 4) => &[Router, SharedUp, SharedDown, SharedGate],
            _ => &[],
        };
        self.put_each(parts, layer, units);
    }

    fn place_attention_and_experts(&mut self, layer: usize, experts: Vec<usize>) {
        let units = self
            .pass
            .find(Piece::Attention, self.pass.layers[layer].attention.clone())
            .collect();
        self.layout.parts.push(Placed {
            part: Part::Attention,
            layer,
            units,
        });
        if self
            .put_each(&[ExpertsUp, ExpertsDown], layer, &experts)
            .is_none()
            && !experts.is_empty()
        {
            self.layout.parts.push(Placed {
                part: Experts,
                layer,
                units: experts,
            });
        }
    }

    /// What only streams its input. The layer's first product and its output product divide `units`.
    fn place_small(
        &mut self,
        layer: usize,
        units: Range<usize>,
        first_product: usize,
        output: usize,
    ) {
        let pass = self.pass;
        let all = |piece, units: Range<usize>| pass.find(piece, units).collect::<Vec<usize>>();
        let mut norms = all(Piece::Norm, units.start..first_product);
        norms.extend(all(Piece::Norm, output..units.end));
        for &unit in &norms {
            // An engine adds the residual in the norm, unless a kernel just before has, or it norms results too.
            let follows_sum = unit
                .checked_sub(1)
                .is_some_and(|before| pass.units[before].piece == Piece::Other)
                && !self.has(Piece::Collective, unit.saturating_sub(2)..unit)
                && !self.has(Piece::Experts, unit.saturating_sub(3)..unit);
            let is_plain = follows_sum || norms.len() > 2 || (layer == 0 && unit < first_product);
            self.put(if is_plain { Norm } else { ResidualNorm }, layer, unit);
        }
        self.put_each(
            &[QueryNorm, KeyNorm],
            layer,
            &all(Piece::Norm, first_product..output),
        );
        for (piece, part) in [(Piece::Rotary, Rotary), (Piece::CacheWrite, CacheWrite)] {
            let units = all(piece, first_product..output);
            self.layout
                .parts
                .extend((!units.is_empty()).then_some(Placed { part, layer, units }));
        }
        let is_merged = self
            .layout
            .parts
            .iter()
            .rev()
            .take_while(|it| it.layer == layer)
            .any(|it| it.part == GateAndUp);
        if is_merged {
            self.put_each(
                &[Activation],
                layer,
                &all(Piece::Activation, output..units.end),
            );
        }
    }
}
