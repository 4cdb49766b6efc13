//! Finds the operators that a CPU trace records, but that did no work.
//!
//! Fake and meta tensors have shapes but no data. `torch.compile` and DTensor run operators on them
//! to work out the shapes of results, and the profiler records those operators like real ones.
//! Python code can also answer in an operator's place, as selective checkpointing does. On a GPU
//! such operators launch nothing, which gives them away. On a CPU they would be charged FLOPs that
//! never ran, so this file looks for the signs that they leave in the operator tree:
//!
//! ```text
//! aten::mm                  no work: Python answered for it
//!   PythonDispatchMode
//!     aten::mm              real work, if Python runs the operator again
//!
//! aten::add                 no work: a `prims::` operator works out shapes for meta tensors
//!   prims::add              no work, like everything else inside
//! ```
//!
//! Most operators on meta tensors leave no sign but their speed. [`without_impossible_cost`]
//! catches the large ones.

use super::pricing::{Basis, Case, Counts, Pricer, Quote};
use crate::cost::Unmodeled;
use crate::device::Unit;
use crate::names::Tag;
use crate::trace::{IdVec, Ids, Intervals, NameId, OpId, Trace};

/// What an operator's name suggests about the tensors around it.
#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// A tensor subclass, such as DTensor, took over the parent operator.
    Subclass,
    /// A dispatch mode, such as the one for fake tensors, took over the parent operator.
    DispatchMode,
    /// A `prims::` operator, which works out a result's shape for tensors without data.
    MetaReference,
    /// `aten::new_empty`, by which a matmul on meta tensors makes its result.
    MetaAllocation,
    /// `aten::empty` or `aten::empty_strided`.
    Allocation,
    /// `aten::detach`.
    Detach,
    /// Any other of PyTorch's own operators.
    OtherAten,
    Nothing,
}

impl Sign {
    fn of_name(name: &str) -> Self {
        // The first tag that fits decides, so the general `Aten` comes last.
        const SIGNS: [(Tag, Sign); 7] = [
            (Tag::PythonSubclass, Sign::Subclass),
            (Tag::PythonDispatchMode, Sign::DispatchMode),
            (Tag::MetaReference, Sign::MetaReference),
            (Tag::MetaAllocation, Sign::MetaAllocation),
            (Tag::Allocation, Sign::Allocation),
            (Tag::Detach, Sign::Detach),
            (Tag::Aten, Sign::OtherAten),
        ];
        SIGNS
            .iter()
            .find(|(tag, _)| tag.fits(name))
            .map_or(Self::Nothing, |&(_, sign)| sign)
    }

    /// Whether this is an ATen operator whose children can show that it did no work.
    fn is_judged_by_children(self) -> bool {
        matches!(self, Self::OtherAten | Self::Allocation | Self::Detach)
    }
}

/// What an operator's children show about it.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// The operator ran on tensors without data.
    is_meta: bool,
    /// Python took the operator over. Any real work shows as other operators inside it.
    is_handed_to_python: bool,
}

/// What an operator passes on to all operators inside it.
#[derive(Clone, Copy, Default)]
struct Scope {
    is_in_subclass: bool,
    has_no_data: bool,
}

/// The signs of fake and meta tensors in one trace.
pub(super) struct FakeTensors {
    signs: IdVec<NameId, Sign>,
    /// When the compiler was running. It runs the model on fake tensors.
    pub compiling: Intervals,
}

impl FakeTensors {
    pub fn new(trace: &Trace) -> Self {
        Self {
            signs: trace.by_name(Sign::of_name),
            compiling: trace.time_in(&Tag::Compilation.among(trace)),
        }
    }

    /// For each operator of a forest of the operator tree, whether it did no work itself.
    pub fn ops_without_work(&self, forest: Ids<OpId>, pricer: &Pricer) -> Vec<bool> {
        let trace = pricer.trace;
        let evidence = self.evidence_from_children(forest, pricer);
        let scopes = pricer.links.tree.inherit(forest, |op, outer| {
            let is_meta = evidence[forest.offset(op)].is_meta;
            self.scope_of(trace, op, is_meta, outer.unwrap_or_default())
        });
        scopes
            .into_iter()
            .zip(evidence)
            .map(|(scope, evidence)| scope.has_no_data || evidence.is_handed_to_python)
            .collect()
    }

    fn sign(&self, trace: &Trace, op: OpId) -> Sign {
        self.signs[trace.op(op).name]
    }

    /// Passes the signs up the tree, from each operator to the ATen operator around it.
    fn evidence_from_children(&self, forest: Ids<OpId>, pricer: &Pricer) -> Vec<Evidence> {
        let trace = pricer.trace;
        let mut evidence = vec![Evidence::default(); forest.len()];
        // Children come after their parents, so in reverse each child is judged first.
        for op in forest.iter().rev() {
            let Some(parent) = pricer.links.tree.parent(op) else {
                continue;
            };
            let parent_sign = self.sign(trace, parent);
            if !parent_sign.is_judged_by_children() {
                continue;
            }
            let sign = self.sign(trace, op);
            // Any mode may make a new tensor when it is asked for an allocation, so a new tensor
            // is only a sign under other operators.
            if sign == Sign::DispatchMode
                && parent_sign == Sign::OtherAten
                && self.ends_with_new_fake_tensor(op, pricer)
            {
                evidence[forest.offset(op)].is_meta = true;
            }
            let shows_meta_tensors = evidence[forest.offset(op)].is_meta
                || sign == Sign::MetaReference
                || (sign == Sign::MetaAllocation && pricer.ownership.is_matmul_like(trace, parent));

            let of_parent = &mut evidence[forest.offset(parent)];
            of_parent.is_meta |= shows_meta_tensors;
            of_parent.is_handed_to_python |= matches!(sign, Sign::Subclass | Sign::DispatchMode);
        }
        evidence
    }

    /// The fake mode ends by wrapping a new tensor, which shows as an allocation and a detach.
    fn ends_with_new_fake_tensor(&self, mode: OpId, pricer: &Pricer) -> bool {
        let mut second_last = Sign::Nothing;
        let mut last = Sign::Nothing;
        for child in pricer.links.tree.children(mode) {
            second_last = last;
            last = self.sign(pricer.trace, child);
        }
        second_last == Sign::Allocation && last == Sign::Detach
    }

    /// The scope inside `op`, given the scope around it.
    fn scope_of(&self, trace: &Trace, op: OpId, is_meta: bool, outer: Scope) -> Scope {
        let sign = self.sign(trace, op);
        let span = trace.op(op).span;
        // PyTorch asks modes before subclasses, so a mode inside a subclass was started by that
        // subclass. DTensor works out shapes in this way.
        let is_propagating_shapes = outer.is_in_subclass && sign == Sign::DispatchMode;
        let is_within_compilation = self.compiling.parts_in(span).next() == Some(span);
        Scope {
            is_in_subclass: outer.is_in_subclass || sign == Sign::Subclass,
            has_no_data: outer.has_no_data
                || is_propagating_shapes
                || is_within_compilation
                || is_meta,
        }
    }
}

// These limits are several times what two of the largest CPUs reach together.
/// 10 TB/s.
const MAX_CPU_BYTES_PER_NS: f64 = 10e3;
/// 200 TFLOP/s.
const MAX_CPU_FLOPS_PER_NS: f64 = 200e3;
/// 2000 TFLOP/s, for matmuls in types of 16 bits or fewer.
const MAX_CPU_NARROW_FLOPS_PER_NS: f64 = 2000e3;

/// Old traces round to microseconds, so an operator may have taken this much longer than recorded.
const ROUNDING_NS: f64 = 1e3;

/// Takes the cost away from an operator that ran faster than any CPU can. Costs that rest on an
/// assumption are kept, since the assumption may be what is wrong.
pub(super) fn without_impossible_cost(quote: Quote, op: OpId, pricer: &Pricer) -> Quote {
    let Some(counts) = quote.exact_counts else {
        return quote;
    };
    let op = pricer.trace.op(op);
    if least_cpu_time(counts, quote.unit) <= op.span.length() as f64 + ROUNDING_NS {
        return quote;
    }
    let reason = Unmodeled::NotRecorded(
        "its work: no CPU is that fast, so its tensors are meta or on another device",
    );
    let case = Case {
        name: op.name,
        signature: op.signature,
        basis: Basis::Unknown(reason),
    };
    pricer.quote_case(case, None)
}

/// A time, in nanoseconds, in which no CPU could do so much work.
fn least_cpu_time(counts: Counts, unit: Option<Unit>) -> f64 {
    let max_flops_per_ns = match unit {
        Some(Unit::Fp16 | Unit::Bf16 | Unit::Fp8 | Unit::Fp4 | Unit::Int8) => {
            MAX_CPU_NARROW_FLOPS_PER_NS
        }
        _ => MAX_CPU_FLOPS_PER_NS,
    };
    let compute_time = counts.flops as f64 / max_flops_per_ns;
    let memory_time = counts.bytes as f64 / MAX_CPU_BYTES_PER_NS;
    compute_time.max(memory_time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrow_types_may_be_ten_times_as_fast() {
        let counts = Counts {
            flops: 2_000_000_000,
            bytes: 1_000_000,
        };
        // 2 GFLOP take 10 µs at 200 TFLOP/s, and 1 µs at 2000 TFLOP/s.
        assert_eq!(least_cpu_time(counts, Some(Unit::Fp32Matrix)), 10_000.0);
        assert_eq!(least_cpu_time(counts, Some(Unit::Bf16)), 1_000.0);
    }
}
