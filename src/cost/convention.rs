//! Other tools' ways of counting FLOPs, quirks included. Bytes are the same in all.

use super::{Cost, Count, Inputs, Nesting, Rule, Unmodeled, norm, reduction, standard_rule};
use serde::Serialize;

/// Whose FLOP counts to reproduce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Convention {
    /// The work that really ran, counted once.
    #[default]
    Standard,
    /// The PyTorch profiler's `with_flops`: seven operators, nested or not.
    Pytorch,
    /// ColossalAI's fx profiler.
    Colossalai,
}

impl Convention {
    pub(super) fn rule(self, name: &str) -> Option<Rule> {
        const PROFILED: [&str; 7] =
            ["aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::conv2d", "aten::add", "aten::mul"];
        match self {
            Self::Pytorch => {
                standard_rule(name).filter(|_| PROFILED.contains(&name)).map(|rule| rule.nested(Nesting::Always))
            }
            _ => standard_rule(name),
        }
    }

    pub(super) fn why_no_rule(self) -> Unmodeled {
        if self == Self::Pytorch { Unmodeled::NotInConvention } else { Unmodeled::NoFormula }
    }

    pub(super) fn adjust(self, op: &Inputs, cost: Cost) -> Result<Cost, Unmodeled> {
        let recount =
            |formula: &'static str, flops: Count| Ok(Cost { formula: formula.into(), ..cost.clone().flops(flops) });
        let is_batch_norm =
            op.name.contains("batch_norm") && !["backward", "stats", "elemt"].iter().any(|part| op.name.contains(part));
        match (self, op.name) {
            (Self::Pytorch, "aten::add" | "aten::mul") => {
                recount("the elements of the first operand", op.tensor(0)?.numel())
            }
            (Self::Pytorch, "aten::conv2d") if op.tensor(0)?.dims.len() != 4 || op.signature.ints(4).is_none() => {
                Err(Unmodeled::NotInConvention)
            }
            (Self::Colossalai, "aten::where") => recount("the elements of the condition", op.tensor(0)?.numel()),
            (Self::Colossalai, "aten::max") if op.signature.int(1).is_some() => {
                recount("the output elements", reduction::remaining(op, 1)?.unwrap_or_default())
            }
            (Self::Colossalai, _) if is_batch_norm => {
                let per_element =
                    norm::per_element(norm::batch_norm_trains(op) == Some(false), op.optional(1)?.is_some());
                recount("training 1 or 2 per element; evaluation 4 or 5", op.tensor(0)?.numel() * per_element)
            }
            _ => Ok(cost),
        }
    }
}
