//! Operators that a CPU trace records, but that did no work: those on fake or meta tensors, and
//! those that Python answered for. On a GPU they launch nothing, which gives them away.

use super::pricing::{Basis, Case, Pricer, Quote};
use crate::cost::Unmodeled;
use crate::device::Unit;
use crate::names::Tag;
use crate::trace::{IdVec, Ids, Intervals, NameId, OpId, Trace};

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    None,
    Aten,
    Subclass,
    DispatchMode,
    MetaReference,
    MetaAllocation,
    Allocation,
    Detach,
}

/// What encloses an operator.
#[derive(Clone, Copy, Default)]
struct Around {
    subclass: bool,
    /// Nothing inside holds data.
    no_data: bool,
}

pub(crate) struct FakeTensors {
    signs: IdVec<NameId, Sign>,
    /// The compiler runs the model on fake tensors.
    pub compiling: Intervals,
}

impl FakeTensors {
    pub fn new(trace: &Trace) -> Self {
        const SIGNS: [(Tag, Sign); 7] = [
            (Tag::PythonSubclass, Sign::Subclass),
            (Tag::PythonDispatchMode, Sign::DispatchMode),
            (Tag::MetaReference, Sign::MetaReference),
            (Tag::MetaAllocation, Sign::MetaAllocation),
            (Tag::Allocation, Sign::Allocation),
            (Tag::Detach, Sign::Detach),
            (Tag::Aten, Sign::Aten),
        ];
        let sign = |name: &str| {
            SIGNS
                .iter()
                .find(|(tag, _)| tag.fits(name))
                .map_or(Sign::None, |&(_, sign)| sign)
        };
        Self {
            signs: trace.by_name(sign),
            compiling: trace.time_in(&Tag::Compilation.among(trace)),
        }
    }

    /// For each operator of a stretch, whether its own work is a fake_tensors.
    pub fn within(&self, stretch: Ids<OpId>, pricer: &Pricer) -> Vec<bool> {
        let trace = pricer.trace;
        let tree = &pricer.links.tree;
        let sign = |op: OpId| self.signs[trace.op(op).name];
        let is_aten = |op: OpId| matches!(sign(op), Sign::Aten | Sign::Allocation | Sign::Detach);
        let mut is_meta = vec![false; stretch.len()];
        let mut is_handed_over = vec![false; stretch.len()];
        for op in stretch.iter().rev() {
            let Some(parent) = tree.parent(op).filter(|&parent| is_aten(parent)) else {
                continue;
            };
            // The fake mode ends by wrapping a new tensor. Any mode may do that when asked for an allocation.
            let fakes_result = || {
                let last_two = tree
                    .children(op)
                    .fold([Sign::None; 2], |[_, last], child| [last, sign(child)]);
                last_two == [Sign::Allocation, Sign::Detach]
            };
            is_meta[stretch.offset(op)] |=
                sign(op) == Sign::DispatchMode && sign(parent) == Sign::Aten && fakes_result();
            let is_product = || {
                pricer.ownership.rules[trace.op(parent).name]
                    .is_some_and(|rule| rule.family.is_product())
            };
            is_handed_over[stretch.offset(parent)] |=
                matches!(sign(op), Sign::Subclass | Sign::DispatchMode);
            is_meta[stretch.offset(parent)] |= is_meta[stretch.offset(op)]
                || sign(op) == Sign::MetaReference
                || (sign(op) == Sign::MetaAllocation && is_product());
        }
        let around = tree.inherit(stretch, |op, outer: Option<Around>| {
            let outer = outer.unwrap_or_default();
            // Modes come before subclasses, so a mode inside one is its own: DTensor works out shapes that way.
            let is_propagating = outer.subclass && sign(op) == Sign::DispatchMode;
            let is_compiling =
                self.compiling.parts_in(trace.op(op).span).next() == Some(trace.op(op).span);
            Around {
                subclass: outer.subclass || sign(op) == Sign::Subclass,
                no_data: outer.no_data
                    || is_propagating
                    || is_compiling
                    || is_meta[stretch.offset(op)],
            }
        });
        around
            .into_iter()
            .zip(is_handed_over)
            .map(|(around, is_handed_over)| around.no_data || is_handed_over)
            .collect()
    }
}

/// Most operators on meta tensors leave no sign but their speed. Those lose their cost.
pub(crate) fn if_possible(quote: Quote, op: OpId, pricer: &Pricer) -> Quote {
    // For each nanosecond, and several times what two of the largest CPUs reach.
    const MOST_BYTES: f64 = 10e3;
    const MOST_FLOPS: f64 = 200e3;
    const MOST_NARROW_FLOPS: f64 = 2000e3;
    /// Old traces round to microseconds.
    const ROUNDING_NS: f64 = 1e3;
    let (op, Some([flops, bytes])) = (pricer.trace.op(op), quote.exact_counts) else {
        return quote;
    };
    let is_narrow = matches!(
        quote.unit,
        Some(Unit::Fp16 | Unit::Bf16 | Unit::Fp8 | Unit::Fp4 | Unit::Int8)
    );
    let least = (flops as f64
        / if is_narrow {
            MOST_NARROW_FLOPS
        } else {
            MOST_FLOPS
        })
    .max(bytes as f64 / MOST_BYTES);
    if least <= op.span.length() as f64 + ROUNDING_NS {
        return quote;
    }
    let reason = Unmodeled::NotRecorded(
        "its work: no CPU is that fast, so its tensors are meta or on another device",
    );
    pricer.of_case(
        Case {
            name: op.name,
            signature: op.signature,
            basis: Basis::Unknown(reason),
        },
        None,
    )
}
