//! Says which part of the model each unit of a pass is, by its place in its layer.
//!
//! Attention is the landmark. The matmuls just before it project its inputs, and those after it are
//! its output projection and the feed-forward block. Engines merge some of these matmuls, so the
//! number of matmuls decides between the ways of reading a layer:
//!
//! ```text
//! merged    gemm                attention   gemm     gemm          gemm
//!           qkv                             output   gate and up   down
//!
//! split     gemm   gemm  gemm   attention   gemm     gemm   gemm   gemm
//!           query  key   value              output   gate   up     down
//! ```
//!
//! Nothing marks where one layer's matmuls end and the next layer's begin. So each possible number
//! of input matmuls is tried, until one of them explains every layer.
//!
//! This module walks the layers. Within each, [`matmuls`] names the matmuls and attention, and
//! [`small_kernels`] names what lies between them.

mod matmuls;
mod small_kernels;

use crate::cost::Part;
use crate::model::{Attention, Layer, Model};
use crate::names::BatchKind;
use crate::run::{Pass, Piece};
use crate::units::counted;
use std::ops::Range;

/// One part of one layer, and the units of the pass that run it.
pub(super) struct AssignedPart {
    pub part: Part,
    /// The index of the layer.
    pub layer: usize,
    /// Indices into the units of the pass. There is at least one.
    pub units: Vec<usize>,
}

/// Where the model's parts lie in one pass.
#[derive(Default)]
pub(super) struct Layout {
    /// The parts, layer by layer. The first is a matmul, and the last is the head if the pass has
    /// one.
    pub parts: Vec<AssignedPart>,
    /// Whether latent attention works on the compressed cache as it is stored. Its up-projections
    /// are then absorbed into the queries and the output.
    pub is_absorbed: bool,
    /// Whether the shared experts run inside the kernels of the routed experts.
    pub has_shared_among_routed: bool,
}

/// One way in which an engine may run the matmuls around attention.
#[derive(Clone, Copy)]
struct Variant {
    /// How many matmuls lead up to attention.
    input_matmuls: usize,
    /// How many matmuls lead up to linear attention, in a hybrid model.
    linear_input_matmuls: usize,
    /// See [`Layout::is_absorbed`].
    is_absorbed: bool,
}

impl Variant {
    /// The variants that engines have for this model, with the commonest first.
    fn all_for(model: &Model) -> Vec<Self> {
        let (input_counts, absorptions): (&[usize], &[bool]) = match model.attention {
            Attention::Grouped { .. } => (&[1, 3], &[false]),
            // An indexer adds up to three matmuls.
            Attention::Latent(latent) if latent.indexer.is_some() => (&[5, 6, 4], &[true, false]),
            Attention::Latent(_) => (&[3, 4], &[false, true]),
        };
        let linear_input_counts: &[usize] = match model.linear_attention {
            Some(_) => &[2, 4, 3, 1],
            None => &[0],
        };
        let mut variants = Vec::new();
        for &input_matmuls in input_counts {
            for &linear_input_matmuls in linear_input_counts {
                for &is_absorbed in absorptions {
                    variants.push(Self {
                        input_matmuls,
                        linear_input_matmuls,
                        is_absorbed,
                    });
                }
            }
        }
        variants
    }

    fn input_matmuls_of(self, layer: &Layer) -> usize {
        if layer.is_linear {
            self.linear_input_matmuls
        } else {
            self.input_matmuls
        }
    }
}

/// Assigns the model's parts to the units of a pass. An error tells the user what does not fit.
pub(super) fn assign(
    model: &Model,
    pass: &Pass,
    batch_kind: Option<BatchKind>,
) -> Result<Layout, String> {
    let [first, second, ..] = &pass.layers[..] else {
        return Err("the trace has no layers".to_owned());
    };
    let expected_layers = counted(model.layers.len(), "layer");
    if first.attention.is_empty() {
        return Err(format!(
            "it has {expected_layers}, and the trace none with attention"
        ));
    }
    if pass.layers.len() != model.layers.len() {
        let found_layers = pass.layers.len();
        return Err(format!(
            "it has {expected_layers}, and the trace {found_layers}"
        ));
    }

    // The likeliest variant has as many input matmuls as the kernels' names suggest, and is
    // absorbed only in a decode. `false` sorts first.
    let likely_inputs = pass.input_matmul_count(first.attention.start, second.attention.start);
    let is_decode = batch_kind == Some(BatchKind::Decode);
    let mut variants = Variant::all_for(model);
    variants.sort_by_key(|variant| {
        (
            variant.input_matmuls_of(&model.layers[0]) != likely_inputs,
            variant.is_absorbed != is_decode,
        )
    });

    // If no variant fits, the user is told what is wrong with the likeliest.
    let mut first_error = None;
    for variant in variants {
        match Assigner::new(model, pass, variant).assign_layers() {
            Ok(layout) => return Ok(layout),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    Err(first_error.unwrap_or_default())
}

/// The matmuls on both sides of one layer's attention, as indices into the units of the pass.
struct Surroundings {
    /// The dense matmuls between the previous layer's last matmul and this layer's attention.
    before: Vec<usize>,
    /// The dense matmuls up to the next attention. They end with the next layer's input matmuls.
    after: Vec<usize>,
    /// The fused matmuls of experts up to the next attention.
    experts: Vec<usize>,
}

/// Tries one variant on one pass.
struct Assigner<'a> {
    model: &'a Model,
    pass: &'a Pass,
    variant: Variant,
    layout: Layout,
    /// The index of the layer that is being assigned.
    layer: usize,
    /// The unit after the last matmul of the previous layer.
    next_free_unit: usize,
    /// How many matmuls followed attention in the latest layer without experts.
    outputs_of_dense_layer: Option<usize>,
    /// How many matmuls followed attention in the latest layer with experts.
    outputs_of_expert_layer: Option<usize>,
}

impl<'a> Assigner<'a> {
    fn new(model: &'a Model, pass: &'a Pass, variant: Variant) -> Self {
        Self {
            model,
            pass,
            variant,
            layout: Layout {
                is_absorbed: variant.is_absorbed,
                ..Layout::default()
            },
            layer: 0,
            next_free_unit: 0,
            outputs_of_dense_layer: None,
            outputs_of_expert_layer: None,
        }
    }

    fn assign_layers(mut self) -> Result<Layout, String> {
        for layer in 0..self.pass.layers.len() {
            self.layer = layer;
            self.assign_layer()?;
        }
        Ok(self.layout)
    }

    fn assign_layer(&mut self) -> Result<(), String> {
        let layer = self.layer;
        let Surroundings {
            before,
            after,
            experts,
        } = self.surroundings();
        self.check_experts(!experts.is_empty())?;
        self.check_kind_of_attention()?;

        let earlier_output_count = *self.outputs_of_same_kind();
        let output_count = self.output_matmul_count(after.len());
        let input_count = self.variant.input_matmuls_of(&self.model.layers[layer]);
        let inputs = &before[before.len().saturating_sub(input_count)..];
        // A hybrid has two counts of inputs to choose, and only even layers tell the right pair.
        let is_uneven_hybrid = self.model.linear_attention.is_some()
            && earlier_output_count.is_some_and(|count| count != output_count);
        let fits = inputs.len() == input_count
            && !is_uneven_hybrid
            && output_count <= after.len()
            && self.assign_inputs(inputs)
            && self.assign_outputs(&after[..output_count]);
        if !fits {
            let matmuls = counted(inputs.len() + output_count, "dense matmul");
            return Err(format!(
                "the trace runs {matmuls} in layer {layer}, which no way of merging its \
                 projections gives"
            ));
        }
        self.assign_attention();
        self.assign_experts(experts);
        self.next_free_unit = after[output_count - 1] + 1;

        // The layer's edges were estimated without the model, so its matmuls may lie beyond them.
        let estimated = &self.pass.layers[layer].units;
        let start = estimated.start.min(inputs[0]);
        let end = estimated.end.max(self.next_free_unit);
        self.assign_small_kernels(start..end, inputs[0]..after[0]);

        if self.is_last_layer()
            && let Some(&head) = after.get(output_count)
        {
            self.add(Part::Head, vec![head]);
        }
        Ok(())
    }

    fn is_last_layer(&self) -> bool {
        self.layer + 1 == self.pass.layers.len()
    }

    fn layer_is_linear(&self) -> bool {
        self.model.layers[self.layer].is_linear
    }

    fn layer_has_experts(&self) -> bool {
        self.model.layers[self.layer].has_experts
    }

    fn units_of(&self, piece: Piece, units: Range<usize>) -> Vec<usize> {
        self.pass.find(piece, units).collect()
    }

    fn surroundings(&self) -> Surroundings {
        let attention = &self.pass.layers[self.layer].attention;
        let next_attention = match self.pass.layers.get(self.layer + 1) {
            Some(next_layer) => next_layer.attention.start,
            None => self.pass.units.len(),
        };
        Surroundings {
            before: self.units_of(Piece::Matmul, self.next_free_unit..attention.start),
            after: self.units_of(Piece::Matmul, attention.end..next_attention),
            experts: self.units_of(Piece::Experts, attention.end..next_attention),
        }
    }

    /// Checks that the trace and the model agree on whether this layer has experts.
    fn check_experts(&self, trace_runs_experts: bool) -> Result<(), String> {
        let layer = self.layer;
        if self.layer_has_experts() && !trace_runs_experts {
            return Err(format!(
                "its layer {layer} has experts, but the trace runs no fused kernels for them"
            ));
        }
        if !self.layer_has_experts() && trace_runs_experts {
            return Err(format!(
                "its layer {layer} has no experts, but the trace runs fused kernels for them"
            ));
        }
        Ok(())
    }

    /// Checks that the trace and the model agree on whether this layer has linear attention.
    fn check_kind_of_attention(&self) -> Result<(), String> {
        let layer = self.layer;
        match (self.layer_is_linear(), self.pass.layers[layer].is_linear) {
            (true, false) => Err(format!(
                "its layer {layer} has linear attention, but the trace runs none there"
            )),
            (false, true) => Err(format!(
                "the trace runs linear attention in layer {layer}, where the model has none"
            )),
            _ => Ok(()),
        }
    }

    /// How many matmuls followed attention in the latest layer that, like this one, has experts or
    /// has none.
    fn outputs_of_same_kind(&mut self) -> &mut Option<usize> {
        if self.layer_has_experts() {
            &mut self.outputs_of_expert_layer
        } else {
            &mut self.outputs_of_dense_layer
        }
    }

    /// How many of the dense matmuls after this layer's attention belong to this layer.
    fn output_matmul_count(&mut self, matmuls_after: usize) -> usize {
        let Some(next_layer) = self.model.layers.get(self.layer + 1) else {
            // No attention follows, so an earlier layer of the same kind must tell. Without one,
            // all matmuls but the head are taken.
            return self
                .outputs_of_same_kind()
                .unwrap_or(matmuls_after.saturating_sub(1));
        };
        let count = matmuls_after.saturating_sub(self.variant.input_matmuls_of(next_layer));
        *self.outputs_of_same_kind() = Some(count);
        count
    }

    /// Adds one part that all the `units` run together. Without any units, it adds nothing.
    fn add(&mut self, part: Part, units: Vec<usize>) {
        if !units.is_empty() {
            let layer = self.layer;
            self.layout.parts.push(AssignedPart { part, layer, units });
        }
    }

    /// Pairs the parts with the units, and returns true, if there are equally many of both.
    fn try_add_each(&mut self, parts: &[Part], units: &[usize]) -> bool {
        if parts.len() != units.len() {
            return false;
        }
        for (&part, &unit) in parts.iter().zip(units) {
            self.add(part, vec![unit]);
        }
        true
    }
}
