//! Operators over lists of tensors: `_foreach_*` and the fused optimizers.

use super::Family::Optimizer;
use super::rule::Formula;
use super::shapes::LIST_SHAPES;
use super::{Assumption, Cost, Count, Inputs, Needs, Nesting, Rule, Unmodeled};
use crate::names::{Kind, Tag};

const fn rule(names: &'static str, formula: Formula) -> Rule {
    Rule::new(Optimizer, names, formula).needing(Needs::Gradients)
}

/// On a CPU these loop over their lists, through operators that are counted instead.
const fn foreach(names: &'static str, formula: Formula) -> Rule {
    rule(names, formula).nested(Nesting::Wrapper)
}

pub(super) const RULES: &[Rule] = &[
    // Parameters, gradients and two moments; amsgrad adds a running maximum.
    rule("_fused_adam _fused_adamw", |op| {
        let states = 2 + u64::from(op.flag("amsgrad") == Some(true));
        over_lists(op, "12 per parameter", 12, 2 + states, 1 + states)
    }),
    rule("_fused_sgd", |op| {
        let momentum = u64::from(op.number("momentum") != Some(0.0));
        over_lists(
            op,
            "2 per parameter, 4 with momentum",
            2 + 2 * momentum,
            2 + momentum,
            1 + momentum,
        )
    }),
    rule("_fused_adagrad", |op| {
        over_lists(op, "7 per parameter", 7, 3, 2)
    }),
    rule("_amp_foreach_non_finite_check_and_unscale", |op| {
        over_lists(op, "1 per element", 1, 1, 1)
    }),
    foreach("_foreach_add", add),
    foreach("_foreach_copy", |op| over_lists(op, "0 FLOPs", 0, 1, 1)),
    foreach("_foreach_zero", |op| over_lists(op, "0 FLOPs", 0, 0, 1)),
    foreach("_foreach_norm _foreach_max _foreach_powsum", |op| {
        over_lists(op, "1 per element", 1, 1, 0)
    }),
    foreach("_foreach_addcmul _foreach_addcdiv _foreach_lerp", |op| {
        over_lists(op, "3 per element", 3, lists(op), 1)
    }),
];

/// For every other operator over lists.
pub(super) fn foreach_rule(name: &str) -> Option<Rule> {
    Tag::OverLists
        .fits(name)
        .then_some(foreach("", elementwise))
}

fn lists(op: &Inputs) -> u64 {
    op.arguments
        .all()
        .filter(|(parameter, _)| parameter.kind == Kind::TensorList)
        .count() as u64
}

fn elementwise(op: &Inputs) -> Result<Cost, Unmodeled> {
    over_lists(op, "1 per element", 1, lists(op), 1)
}

/// Adding 1 to a list is as likely to count steps as to touch the parameters.
fn add(op: &Inputs) -> Result<Cost, Unmodeled> {
    let is_shapeless = op.tensor_list("self").is_some_and(<[_]>::is_empty);
    if lists(op) == 1 && is_shapeless && op.number("scalar").is_none_or(|number| number == 1.0) {
        return Err(Unmodeled::NotRecorded(LIST_SHAPES));
    }
    elementwise(op)
}

/// Each of `reads` and `writes` lists has the shapes of the first.
fn over_lists(
    op: &Inputs,
    formula: &'static str,
    flops: u64,
    reads: u64,
    writes: u64,
) -> Result<Cost, Unmodeled> {
    let list = op
        .tensor_list("self|tensors")
        .ok_or(Unmodeled::UnexpectedArguments)?;
    let gradients = || {
        op.context
            .related
            .iter()
            .filter_map(|node| node.signature.tensor(0))
    };
    let (dtype, dtype_assumed) = op.list_dtype(list);
    let (elements, cost) = match gradients().next() {
        _ if !list.is_empty() => (
            list.iter().map(|dims| Count::of(dims)).sum(),
            Cost::new(formula, dtype).assuming_if(dtype_assumed, Assumption::ListDtype),
        ),
        None => return Err(Unmodeled::NotRecorded(LIST_SHAPES)),
        Some(first) => {
            let cost = Cost::new(formula, op.context.kernel_dtype.unwrap_or(first.dtype));
            (
                gradients().map(|gradient| gradient.numel()).sum::<Count>(),
                cost.assuming(Assumption::ListsHoldAllGradients),
            )
        }
    };
    let bytes = cost.dtype.bytes(elements);
    Ok(cost
        .flops(elements * flops)
        .reads(bytes * reads)
        .writes(bytes * writes)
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
