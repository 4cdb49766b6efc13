//! Other tools' ways of counting FLOPs, quirks included. Bytes are the same in all.

use super::{Cost, Inputs, Nesting, Rule, Unmodeled, norm, reduction, standard_rule};
use crate::names::aten_name;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// Whose FLOP counts to reproduce.
    #[derive(Default)]
    #[non_exhaustive]
    pub enum Convention {
        /// The work that really ran, counted once.
        #[default]
        Standard = "standard",
        /// The PyTorch profiler's `with_flops`: seven operators, nested or not.
        Pytorch = "pytorch",
        /// ColossalAI's fx profiler.
        Colossalai = "colossalai",
    }
}

/// The names of some operators, and the function that turns our cost into another tool's.
type Recount = (&'static str, fn(&Inputs, Cost) -> Result<Cost, Unmodeled>);

/// The only operators that the PyTorch profiler counts.
const PYTORCH: &[Recount] = &[
    ("mm addmm bmm baddbmm", |_, cost| Ok(cost)),
    ("add mul", |op, cost| {
        Ok(cost.recounted("the elements of the first operand", op.input()?.numel()))
    }),
    ("conv2d", |op, cost| {
        let is_counted = op.input()?.dims.len() == 4 && op.ints("padding").is_some();
        if is_counted {
            Ok(cost)
        } else {
            Err(Unmodeled::NotInConvention)
        }
    }),
];

/// The operators that ColossalAI counts differently from us.
const COLOSSALAI: &[Recount] = &[
    ("where", |op, cost| {
        Ok(cost.recounted(
            "the elements of the condition",
            op.tensor("condition")?.numel(),
        ))
    }),
    ("max", |op, cost| match reduction::remaining(op)? {
        Some(outputs) if op.has("dim") => Ok(cost.recounted("the output elements", outputs)),
        _ => Ok(cost),
    }),
    (norm::BATCH_NORMS, swapped_batch_norm),
    (norm::TRAINING_BATCH_NORMS, swapped_batch_norm),
    (norm::EVALUATING_BATCH_NORMS, |op, cost| {
        batch_norm(op, cost, false)
    }),
];

fn swapped_batch_norm(op: &Inputs, cost: Cost) -> Result<Cost, Unmodeled> {
    batch_norm(op, cost, norm::batch_norm_trains(op) != Some(false))
}

/// ColossalAI has the counts of training and evaluation the wrong way round.
fn batch_norm(op: &Inputs, cost: Cost, trains: bool) -> Result<Cost, Unmodeled> {
    let per_element = norm::per_element(!trains, op.optional("weight")?.is_some());
    Ok(cost.recounted(
        "training 1 or 2 per element; evaluation 4 or 5",
        op.input()?.numel() * per_element,
    ))
}

impl Convention {
    fn recount(self, name: &str) -> Option<&'static Recount> {
        let table = match self {
            Self::Standard => &[],
            Self::Pytorch => PYTORCH,
            Self::Colossalai => COLOSSALAI,
        };
        let bare = aten_name(name)?;
        table
            .iter()
            .find(|(names, _)| names.split_whitespace().any(|listed| listed == bare))
    }

    /// The built-in rule for an operator, if this convention counts the operator.
    pub(super) fn rule(self, name: &str) -> Option<Rule> {
        let rule = standard_rule(name)?;
        if self == Self::Pytorch {
            self.recount(name)?;
            Some(rule.nested(Nesting::Always))
        } else {
            Some(rule)
        }
    }

    pub(super) fn why_no_rule(self) -> Unmodeled {
        if self == Self::Pytorch {
            Unmodeled::NotInConvention
        } else {
            Unmodeled::NoFormula
        }
    }

    /// Turns the standard cost of a call into this convention's.
    pub(super) fn adjust(self, op: &Inputs, cost: Cost) -> Result<Cost, Unmodeled> {
        match self.recount(op.event.name) {
            Some((_, recount)) => recount(op, cost),
            None => Ok(cost),
        }
    }
}
