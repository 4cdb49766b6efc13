//! Gives names to a call's recorded arguments, so that a formula can ask for `weight` or `dim`.
//!
//! A trace records arguments by position only, and an operator's argument list differs between
//! overloads and between versions. So every known schema of the operator is compared with what was
//! recorded, and the one that fits best supplies the names. For example, `aten::sum` with a tensor
//! and one number fits `(self, dtype)` better than `(self, dim, keepdim, dtype)`.

use super::schema::{Parameter, ParameterKind, Schema, is_parameter_anywhere, schemas_of};
use crate::trace::{Arg, Signature, Tensor};

#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    parameters: &'static [Parameter],
    args: &'a [Arg],
    /// False when the arguments only begin like a known list, or stop short of its end.
    pub fits: bool,
}

/// How badly a schema fits the recorded arguments. The fields are compared in this order, and the
/// smallest misfit wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Misfit {
    is_wrong_length: bool,
    /// The sum of [`Parameter::strain`] over the arguments.
    strain: usize,
    /// Arguments without a parameter, and input parameters without an argument.
    unexplained: usize,
}

/// Gives `None` if some argument has a type that its parameter cannot have.
fn misfit(schema: &Schema, args: &[Arg]) -> Option<Misfit> {
    let mut strain = 0;
    for (parameter, arg) in schema.parameters.iter().zip(args) {
        strain += parameter.strain(arg)?;
    }
    let extra_count = args.len().saturating_sub(schema.parameters.len());
    let missing = schema.parameters.get(args.len()..).unwrap_or_default();
    let missing_inputs = missing
        .iter()
        .filter(|parameter| !matches!(parameter.kind, ParameterKind::Out | ParameterKind::OutList));
    let is_too_long = extra_count > 0 && !schema.takes_more;
    let is_too_short = missing.iter().any(|parameter| !parameter.may_be_missing);
    Some(Misfit {
        is_wrong_length: is_too_long || is_too_short,
        strain,
        unexplained: extra_count + missing_inputs.count(),
    })
}

/// Versions of PyTorch that record no values write a number or a list as if it were None. This
/// tells such an argument from one that really was None.
fn as_meant<'a>(parameter: &Parameter, arg: &'a Arg, lacks_values: bool) -> &'a Arg {
    let was_surely_passed = match parameter.kind {
        ParameterKind::List => lacks_values || !parameter.is_optional,
        ParameterKind::Int
        | ParameterKind::Bool
        | ParameterKind::Float
        | ParameterKind::Scalar
        | ParameterKind::Dtype => !parameter.is_optional,
        _ => false,
    };
    if *arg == Arg::Absent && was_surely_passed {
        &Arg::Unrecorded
    } else {
        arg
    }
}

impl<'a> Arguments<'a> {
    /// Gives `None` unless the operator has a schema whose types agree with those recorded.
    pub fn bind(operator: &str, signature: &'a Signature) -> Option<Self> {
        let args = &signature.args[..];
        let (misfit, schema) = schemas_of(operator)
            .iter()
            .filter_map(|schema| Some((misfit(schema, args)?, schema)))
            .min_by_key(|&(misfit, _)| misfit)?;
        Some(Self {
            parameters: &schema.parameters,
            args,
            fits: !misfit.is_wrong_length,
        })
    }

    /// For an operator whose arguments have no names, such as a generated kernel.
    pub fn unnamed(signature: &'a Signature) -> Self {
        Self {
            parameters: &[],
            args: &signature.args,
            fits: true,
        }
    }

    /// Each parameter that was passed, in order.
    pub fn all(&self) -> impl Iterator<Item = (&'static Parameter, &'a Arg)> + use<'a> {
        let lacks_values = self.args.contains(&Arg::Unrecorded);
        let pairs = self.parameters.iter().zip(self.args);
        pairs.map(move |(parameter, arg)| (parameter, as_meant(parameter, arg, lacks_values)))
    }

    /// Finds an argument by its spellings, which are joined by `|`. It gives `None` where this
    /// version of the operator has no such argument.
    pub fn find(&self, names: &str) -> Option<(&'static Parameter, &'a Arg)> {
        debug_assert!(names.split('|').all(is_parameter_anywhere), "{names}");
        self.all()
            .find(|(parameter, _)| names.split('|').any(|name| name == parameter.name))
    }

    pub fn tensor(&self, names: &str) -> Option<&'a Tensor> {
        self.find(names)?.1.as_tensor()
    }

    /// Whether its first argument is changed in place.
    pub fn is_in_place(&self) -> bool {
        self.parameters
            .first()
            .is_some_and(|first| first.is_changed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(operator: &str, args: &str, name: &str) -> Option<(Option<String>, bool)> {
        let signature = Signature::parse(args);
        let arguments = Arguments::bind(operator, &signature)?;
        Some((
            arguments.find(name).map(|(_, arg)| arg.to_string()),
            arguments.fits,
        ))
    }

    #[test]
    fn each_version_puts_an_argument_in_its_own_place() {
        let fifteen = Some((Some("15".to_owned()), true));
        assert_eq!(
            bound(
                "aten::_scaled_mm",
                "fp8[2,2] fp8[2,2] f32[] f32[] _ _ 15 0",
                "out_dtype"
            ),
            fifteen
        );
        assert_eq!(
            bound(
                "aten::_scaled_mm",
                "fp8[2,2] fp8[2,2] _ 15 f32[] f32[] _ 0",
                "out_dtype"
            ),
            fifteen
        );
        assert_eq!(bound("aten::sum", "f32[2,2] 15", "dtype"), fifteen);
        assert_eq!(bound("aten::sum", "f32[2,2] 15", "dim"), Some((None, true)));
    }

    #[test]
    fn a_list_of_another_length_does_not_fit_and_one_of_other_types_is_not_bound() {
        assert_eq!(
            bound("aten::mm", "f32[2,2] f32[2,2] f32[2,2] 7", "mat2"),
            Some((Some("fp32[2,2]".into()), false))
        );
        assert_eq!(bound("aten::topk", "f32[2,2]", "k"), Some((None, false)));
        assert_eq!(bound("aten::mm", "f32[2,2] 0.5", "mat2"), None);
        assert_eq!(bound("my::op", "f32[2,2]", "self"), None);
    }

    #[test]
    fn a_list_that_old_versions_hide_is_unrecorded_and_not_none() {
        assert_eq!(
            bound("aten::sum", "f32[2,2] _ ? _", "dim"),
            Some((Some("?".to_owned()), true))
        );
        assert_eq!(
            bound("aten::sum", "f32[2,2] _ 0 _", "dim"),
            Some((Some("_".to_owned()), true))
        );
    }
}
