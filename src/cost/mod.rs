//! The cost model: pure functions from an operator's recorded inputs to its FLOPs and bytes.
//!
//! Each family of operators has one file, which holds its formulas, a `RULES` table that registers
//! them by operator name, and their tests. [`CostModel::evaluate`] finds the [`Rule`] for a call,
//! binds the call's arguments to their names as [`Inputs`], and runs the formula. The answer is a
//! [`Cost`], with any [`Assumption`]s that it rests on, or an [`Unmodeled`] reason. An unknown cost
//! is never zero.
//!
//! ```text
//! aten::mm  bf16[8,32] bf16[32,64]
//!   FLOPs    2·8·64·32
//!   read     (8·32 + 32·64) · 2 bytes
//!   written  8·64 · 2 bytes
//! ```

mod assumption;
mod attention;
mod convention;
mod convolution;
mod count;
mod ctc;
mod elementwise;
mod experts;
mod fourier;
mod indexing;
mod inputs;
mod label;
mod linalg;
mod matmul;
mod movement;
mod norm;
mod optimizer;
mod paged_attention;
mod pooling;
mod quantised;
mod recommendation;
mod recurrent;
mod reduction;
mod rule;
mod serving;
mod shapes;
mod statistics;
mod training;
mod transformer;
mod triton;
mod user;
mod value;
mod visibility;

pub(crate) use crate::names::Family;
pub(crate) use assumption::Assumption;
pub use convention::Convention;
pub(crate) use count::Count;
pub(crate) use inputs::{Context, Event};
pub(crate) use label::label;
pub(crate) use rule::{Needs, Nesting, Rule};
pub(crate) use transformer::{Matrix, Part, PartInLayer, PassSizes};
pub(crate) use user::UserFormulas;
pub(crate) use value::{Cost, Unmodeled};

use crate::names::{Arguments, Tag, aten_name, is_class_name, listed_name};
use inputs::Inputs;
use rule::Work;
use rustc_hash::FxHashMap;
use std::sync::LazyLock;

const FAMILIES: &[&[Rule]] = &[
    matmul::RULES,
    convolution::RULES,
    attention::RULES,
    recurrent::RULES,
    norm::RULES,
    elementwise::RULES,
    reduction::RULES,
    pooling::RULES,
    indexing::RULES,
    movement::RULES,
    optimizer::RULES,
    serving::RULES,
    experts::RULES,
    ctc::RULES,
    fourier::RULES,
    linalg::RULES,
    quantised::RULES,
    recommendation::RULES,
    statistics::RULES,
    training::RULES,
];

static BY_NAME: LazyLock<FxHashMap<&str, Rule>> = LazyLock::new(|| {
    let rules = FAMILIES.iter().copied().flatten();
    rules
        .flat_map(|rule| rule.names.split_whitespace().map(|name| (name, *rule)))
        .collect()
});

/// The rule for an ATen operator, whose name is given without `aten::`.
fn aten_rule(bare: &str) -> Option<&'static Rule> {
    // An in-place form, such as `add_`, has the formula of `add`.
    BY_NAME
        .get(bare)
        .or_else(|| BY_NAME.get(bare.strip_suffix('_')?))
}

/// The rule that the tables list under this name, or else the rule for a generated kernel or for a
/// `_foreach_*` operator, which are known by the pattern of their names.
fn built_in_rule(name: &str) -> Option<Rule> {
    let is_from_other_library = name.contains("::") || is_class_name(name);
    let rule = match aten_name(name) {
        Some(bare) => aten_rule(bare),
        None if is_from_other_library => BY_NAME.get(listed_name(name)),
        None => None,
    };
    rule.copied()
        .or_else(|| triton::rule(name))
        .or_else(|| optimizer::foreach_rule(name))
}

/// The built-in rule for this name, if the rule has a formula.
fn standard_rule(name: &str) -> Option<Rule> {
    built_in_rule(name).filter(|rule| matches!(rule.work, Work::Formula(_)))
}

/// Whether the operator only makes a view or allocates. Autograd records some such operators
/// without their namespace.
pub(crate) fn is_free(name: &str) -> bool {
    aten_rule(aten_name(name).unwrap_or(name)).is_some_and(|rule| matches!(rule.work, Work::Free))
}

/// Whether this operator allocates its result, so that an in-place operator inside it is filling a
/// new tensor.
pub(crate) fn fills_new(name: &str) -> bool {
    built_in_rule(name).is_some_and(|rule| rule.fills_new)
}

/// The bytes of the model's parameters among a call's arguments, or 0 if none are recognised.
pub(crate) fn parameter_bytes(event: Event) -> u64 {
    let Some(weight_bytes) = built_in_rule(event.name).and_then(|rule| rule.weights) else {
        return 0;
    };
    let Some(arguments) = event.arguments() else {
        return 0;
    };
    let op = Inputs::new(event, Context::default(), arguments);
    weight_bytes(&op).get().unwrap_or(0)
}

/// The formulas in force for one run.
#[derive(Clone, Default)]
pub(crate) struct CostModel {
    pub convention: Convention,
    pub user: UserFormulas,
}

impl CostModel {
    /// The rule for an operator's name. A user's formula wins over a built-in one.
    pub fn rule(&self, name: &str) -> Option<Rule> {
        self.user.rule(name).or_else(|| self.convention.rule(name))
    }

    /// The cost of one call, or the reason why it has none.
    pub fn evaluate(&self, event: Event, context: Context) -> Result<Cost, Unmodeled> {
        let cost = match self.user.evaluate(event) {
            Some(cost) => cost?,
            None => self.built_in(event, context)?,
        };
        cost.assuming_if(event.signature.dtype_assumed, Assumption::Fp32)
            .assuming_if(
                event.signature.is_dtype_of_kernel,
                Assumption::DtypeOfKernel,
            )
            .checked()
    }

    fn built_in(&self, event: Event, context: Context) -> Result<Cost, Unmodeled> {
        let Some(Rule {
            work: Work::Formula(formula),
            ..
        }) = self.convention.rule(event.name)
        else {
            return Err(self.convention.why_no_rule());
        };
        if event.signature.args.is_empty() {
            return Err(Unmodeled::NoShapes);
        }
        let is_sparse =
            event.signature.has_sparse_tensor && !Tag::TakesOpaqueLayout.fits(event.name);
        if is_sparse && self.convention != Convention::Pytorch {
            return Err(Unmodeled::NotRecorded(
                "how many elements a sparse tensor stores",
            ));
        }
        let arguments = if Tag::Generated.fits(event.name) {
            Arguments::unnamed(event.signature)
        } else {
            event.arguments().ok_or(Unmodeled::UnexpectedArguments)?
        };
        let op = Inputs::new(event, context, arguments);
        let mut cost = self.convention.adjust(&op, formula(&op)?)?;
        // A formula's own assumptions say more than the general note about an unrecorded argument.
        if cost.assumptions.is_empty()
            && let Some(argument) = op.unrecorded.get()
        {
            cost.assumptions.push(Assumption::DefaultOf(argument));
        }
        Ok(cost.assuming_if(!arguments.fits, Assumption::ClosestSchema))
    }
}

#[cfg(test)]
pub(crate) mod testing {
    use super::*;
    use crate::trace::Signature;

    pub fn cost_with(
        model: &CostModel,
        name: &str,
        args: &str,
        related: &[(&str, &str)],
    ) -> Result<Cost, Unmodeled> {
        let signatures: Vec<Signature> = related
            .iter()
            .map(|(_, args)| Signature::parse(args))
            .collect();
        let related: Vec<Event> = related
            .iter()
            .zip(&signatures)
            .map(|((name, _), signature)| Event { name, signature })
            .collect();
        let event = Event {
            name: &full_name(name),
            signature: &Signature::parse(args),
        };
        model.evaluate(
            event,
            Context {
                related: &related,
                kernel_dtype: None,
            },
        )
    }

    pub fn full_name(name: &str) -> String {
        let is_whole = name.contains("::") || is_class_name(name) || Tag::Generated.fits(name);
        if is_whole {
            name.to_owned()
        } else {
            format!("aten::{name}")
        }
    }

    pub fn cost(name: &str, args: &str, related: &[(&str, &str)]) -> Result<Cost, Unmodeled> {
        cost_with(&CostModel::default(), name, args, related)
    }

    /// Each case is an operator, its arguments, and the FLOPs and bytes worked out by arithmetic.
    pub fn check(cases: &[(&str, &str, u64, u64)]) {
        for &(name, args, flops, bytes) in cases {
            let got = cost(name, args, &[]).map(|cost| (cost.flop_count(), cost.byte_count()));
            assert_eq!(got, Ok((Some(flops), bytes)), "{name} {args}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::testing::{cost, full_name};
    use super::*;
    use crate::names::{ParameterKind, kinds_of};
    use proptest::prelude::*;

    #[test]
    fn no_name_is_registered_twice() {
        let names: Vec<&str> = FAMILIES
            .iter()
            .copied()
            .flatten()
            .flat_map(|rule| rule.names.split_whitespace())
            .collect();
        let repeated: Vec<_> = names
            .iter()
            .filter(|name| names.iter().filter(|other| other == name).count() > 1)
            .collect();
        assert_eq!(repeated, Vec::<&&str>::new());
    }

    #[test]
    fn unknown_is_a_reason_and_never_zero() {
        assert_eq!(cost("my::op", "f32[4]", &[]), Err(Unmodeled::NoFormula));
        assert_eq!(cost("mm", "", &[]), Err(Unmodeled::NoShapes));
        assert_eq!(cost("relu", "odd[4]", &[]), Err(Unmodeled::UnknownDtype));
        assert_eq!(
            cost("mm", "f32[4294967296,4294967296] f32[4294967296,2]", &[]),
            Err(Unmodeled::Overflow)
        );
    }

    #[test]
    fn what_the_trace_leaves_open_is_never_exact() {
        let assumptions = |name, args| cost(name, args, &[]).map(|cost| cost.assumptions);
        assert_eq!(assumptions("mse_loss", "f32[4] f32[4] 0"), Ok(vec![]));
        assert_eq!(
            assumptions("mse_loss", "f32[4] f32[4] ?"),
            Ok(vec![Assumption::DefaultOf("reduction")])
        );
        assert_eq!(
            assumptions("mse_loss", "f32[4] f32[4] 0 f32[4] 1"),
            Ok(vec![Assumption::ClosestSchema])
        );
        assert_eq!(
            assumptions("mse_loss", "f32[4] 0.5"),
            Err(Unmodeled::UnexpectedArguments)
        );
    }

    /// The kinds of the arguments in each schema of an operator and of its in-place form.
    fn schemas(name: &str) -> Vec<(String, Vec<ParameterKind>)> {
        let forms = [full_name(name), full_name(name) + "_"];
        forms
            .iter()
            .flat_map(|form| {
                kinds_of(form)
                    .into_iter()
                    .map(|kinds| (form.clone(), kinds))
            })
            .collect()
    }

    #[test]
    fn every_formula_has_a_schema() {
        let needs_one =
            |rule: &Rule| matches!(rule.work, Work::Formula(_)) || rule.weights.is_some();
        let lacking: Vec<_> = BY_NAME
            .iter()
            .filter(|(name, rule)| needs_one(rule) && schemas(name).is_empty())
            .collect();
        assert_eq!(
            lacking.iter().map(|(name, _)| **name).collect::<Vec<_>>(),
            [""; 0]
        );
    }

    /// Extreme values for an argument of this kind, separated by blanks.
    fn hostile(kind: ParameterKind) -> &'static str {
        match kind {
            ParameterKind::Tensor | ParameterKind::Out => {
                "_ f32[] f32[0] int64[4] bf16[4,4] bf16[4,4] f32[0,0] f32[2,4,4] f32[4,4,4,4] f32[4,4,4,4] f32[4,0,4,0] \
                 int32[1] int64[3] f32[18446744073709551615,2,2,2] f32[3,3]/[0,-9223372036854775808]"
            }
            ParameterKind::TensorList | ParameterKind::OutList => {
                "() ([2,2],[]) ([18446744073709551615,4])"
            }
            ParameterKind::Int | ParameterKind::Dtype => {
                "_ ? 0 1 -1 2 9223372036854775807 -9223372036854775808"
            }
            ParameterKind::Bool => "? 0 1",
            ParameterKind::Float | ParameterKind::Scalar => "? 0 1 0.5 -1e300",
            ParameterKind::List => {
                "? [] [0] [1] [1,1] [-7,9223372036854775807] [9223372036854775807]"
            }
            ParameterKind::Any => "_",
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]
        #[test]
        fn no_formula_panics_on_any_inputs(picks in prop::collection::vec(any::<prop::sample::Index>(), 40)) {
            let unnamed = ["triton_poi_x", "triton_red_x", "triton_tem_mm"]
                .map(|name| (name.to_owned(), vec![ParameterKind::Tensor, ParameterKind::Tensor, ParameterKind::Tensor, ParameterKind::Int]));
            for (name, kinds) in BY_NAME.keys().chain(&["_foreach_mul"]).flat_map(|name| schemas(name)).chain(unnamed) {
                let word = |(kind, pick): (ParameterKind, &prop::sample::Index)| {
                    *pick.get(&hostile(kind).split_whitespace().collect::<Vec<_>>())
                };
                let args = kinds.into_iter().zip(&picks).map(word).collect::<Vec<_>>().join(" ");
                if let Ok(cost) = cost(&name, &args, &[("aten::view", &args)]) {
                    prop_assert!(cost.byte_count() <= i64::MAX as u64, "{name} {args}");
                }
            }
        }
    }
}
