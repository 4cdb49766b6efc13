//! Operators over lists of tensors: `_foreach_*` and the fused optimizers.

use super::Family::Optimizer;
use super::rule::Formula;
use super::shapes::LIST_SHAPES;
use super::{Assumption, Cost, Count, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::{ParameterKind, Tag};

const fn rule(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Optimizer, names, formula).needing(Needs::Gradients)
}

/// On a CPU, a `_foreach_*` operator loops over its lists through other operators, which are
/// counted instead.
const fn foreach(names: &'static str, formula: Formula) -> Rule {
    rule(names, formula).nested(Nesting::Wrapper)
}

pub(super) const RULES: &[Rule] = &[
    rule("_fused_adam _fused_adamw", adam),
    rule("_fused_sgd", sgd),
    rule("_fused_adagrad", |op| {
        over_lists(
            op,
            "7 per parameter",
            PerElement {
                flops: 7,
                reads: 3,
                writes: 2,
            },
        )
    }),
    rule("_amp_foreach_non_finite_check_and_unscale", |op| {
        over_lists(
            op,
            "1 per element",
            PerElement {
                flops: 1,
                reads: 1,
                writes: 1,
            },
        )
    }),
    foreach("_foreach_add", add),
    foreach("_foreach_copy", |op| {
        over_lists(
            op,
            "0 FLOPs",
            PerElement {
                flops: 0,
                reads: 1,
                writes: 1,
            },
        )
    }),
    foreach("_foreach_zero", |op| {
        over_lists(
            op,
            "0 FLOPs",
            PerElement {
                flops: 0,
                reads: 0,
                writes: 1,
            },
        )
    }),
    foreach("_foreach_norm _foreach_max _foreach_powsum", |op| {
        over_lists(
            op,
            "1 per element",
            PerElement {
                flops: 1,
                reads: 1,
                writes: 0,
            },
        )
    }),
    foreach("_foreach_addcmul _foreach_addcdiv _foreach_lerp", |op| {
        over_lists(
            op,
            "3 per element",
            PerElement {
                flops: 3,
                reads: list_count(op),
                writes: 1,
            },
        )
    }),
];

/// The rule for any `_foreach_*` operator that `RULES` does not list.
pub(super) fn foreach_rule(name: &str) -> Option<Rule> {
    if !Tag::OverLists.fits(name) {
        return None;
    }
    Some(foreach("", elementwise))
}

/// The work for each element of the first list. All of a call's lists have the same shapes.
struct PerElement {
    flops: u64,
    /// How many lists are read.
    reads: u64,
    /// How many lists are written.
    writes: u64,
}

/// Adam reads the parameters, the gradients and its states, and writes all but the gradients.
fn adam(op: &Inputs) -> Result<Cost, Unmodeled> {
    // The states are two moments; amsgrad adds a running maximum.
    let states = 2 + u64::from(op.flag("amsgrad") == Some(true));
    let work = PerElement {
        flops: 12,
        reads: 2 + states,
        writes: 1 + states,
    };
    over_lists(op, "12 per parameter", work)
}

fn sgd(op: &Inputs) -> Result<Cost, Unmodeled> {
    let work = if op.number("momentum") == Some(0.0) {
        PerElement {
            flops: 2,
            reads: 2,
            writes: 1,
        }
    } else {
        PerElement {
            flops: 4,
            reads: 3,
            writes: 2,
        }
    };
    over_lists(op, "2 per parameter, 4 with momentum", work)
}

/// How many of the call's arguments are tensor lists.
fn list_count(op: &Inputs) -> u64 {
    op.arguments
        .all()
        .filter(|(parameter, _)| parameter.kind == ParameterKind::TensorList)
        .count() as u64
}

fn elementwise(op: &Inputs) -> Result<Cost, Unmodeled> {
    over_lists(
        op,
        "1 per element",
        PerElement {
            flops: 1,
            reads: list_count(op),
            writes: 1,
        },
    )
}

/// Adding 1 to a list is as likely to count steps as to touch the parameters, so a list without
/// shapes is not taken to be the parameters here.
fn add(op: &Inputs) -> Result<Cost, Unmodeled> {
    let is_shapeless = op.tensor_list("self").is_some_and(<[_]>::is_empty);
    if list_count(op) == 1 && is_shapeless && op.number("scalar").is_none_or(|number| number == 1.0)
    {
        return Err(Unmodeled::NotRecorded(LIST_SHAPES));
    }
    elementwise(op)
}

/// The cost of doing `work` for each element of a list. The profiler records no shapes for a long
/// list, which is then taken to be as large as the gradients of the latest backward pass.
fn over_lists(op: &Inputs, formula: &'static str, work: PerElement) -> Result<Cost, Unmodeled> {
    let list = op
        .tensor_list("self|tensors")
        .ok_or(Unmodeled::UnexpectedArguments)?;
    let elements: Count;
    let cost = if list.is_empty() {
        let gradients = op
            .context
            .related
            .iter()
            .filter_map(|node| node.signature.tensor(0));
        let first = gradients
            .clone()
            .next()
            .ok_or(Unmodeled::NotRecorded(LIST_SHAPES))?;
        elements = gradients.map(|gradient| gradient.numel()).sum();
        Cost::new(formula, op.context.kernel_dtype.unwrap_or(first.dtype))
            .assuming(Assumption::ListsHoldAllGradients)
    } else {
        let (dtype, is_dtype_assumed) = op.list_dtype(list);
        elements = list.iter().map(|dims| Count::of(dims)).sum();
        Cost::new(formula, dtype).assuming_if(is_dtype_assumed, Assumption::ListDtype)
    };
    let bytes = cost.dtype.bytes(elements);
    Ok(cost
        .flops(elements * work.flops)
        .reads(bytes * work.reads)
        .writes(bytes * work.writes)
        .in_place(op.is_in_place()))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    #[test]
    fn lists_are_summed() {
        check(&[
            ("_foreach_add_", "([4,8],[8]) ([4,8],[8]) 0.1", 40, 3 * 160),
            ("_foreach_norm", "([4,8],[8]) 2", 40, 160),
            ("_fused_sgd_", "([40]) ([40]) () 0.0 0.0 0.1", 80, 3 * 160),
        ]);
    }

    #[test]
    fn a_shapeless_optimizer_takes_its_sizes_from_the_gradients() {
        let args = "() () () () () () 0.1 0.9 0.9 0.0 0.1 0 0";
        let nodes = [("AccumulateGrad", "f32[4,8]"), ("AccumulateGrad", "f32[8]")];
        let found = cost("_fused_adamw_", args, &nodes).unwrap();
        assert_eq!((found.byte_count(), found.assumptions.len()), (7 * 160, 1));
        assert!(cost("_fused_adamw_", args, &[]).is_err());
        assert!(cost("_foreach_add_", "() 1", &nodes).is_err());
    }
}
