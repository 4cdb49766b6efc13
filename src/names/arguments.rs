//! A call's recorded arguments, bound to names by the schema that fits them best.

use super::schema::{Kind, Parameter, Schema, is_parameter_anywhere, schemas_of};
use crate::trace::{Arg, Signature, Tensor};

#[derive(Clone, Copy)]
pub(crate) struct Arguments<'a> {
    parameters: &'static [Parameter],
    args: &'a [Arg],
    /// False when they only begin like a known list, or stop short of its end.
    pub fits: bool,
}

/// The least is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Misfit {
    is_wrong_length: bool,
    strain: usize,
    unexplained: usize,
}

fn misfit(schema: &Schema, args: &[Arg]) -> Option<Misfit> {
    let strains = schema
        .parameters
        .iter()
        .zip(args)
        .map(|(parameter, arg)| parameter.strain(arg));
    let strain = strains.sum::<Option<usize>>()?;
    let missing = schema.parameters.get(args.len()..).unwrap_or_default();
    let extra = args.len().saturating_sub(schema.parameters.len());
    let missing_inputs = missing
        .iter()
        .filter(|parameter| !matches!(parameter.kind, Kind::Out | Kind::OutList));
    Some(Misfit {
        is_wrong_length: (extra > 0 && !schema.takes_more)
            || missing.iter().any(|left| !left.may_be_missing),
        strain,
        unexplained: extra + missing_inputs.count(),
    })
}

impl<'a> Arguments<'a> {
    /// `None` unless the operator has a schema whose types agree with those recorded.
    pub fn bind(operator: &str, signature: &'a Signature) -> Option<Self> {
        let args = &signature.args[..];
        let candidates = schemas_of(operator)
            .iter()
            .filter_map(|schema| Some((misfit(schema, args)?, schema)));
        let (misfit, schema) = candidates.min_by(|(a, _), (b, _)| a.cmp(b))?;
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
        let meant = move |(parameter, arg): (&'static Parameter, &'a Arg)| {
            // Versions that record no values record no list either, so it looks like None.
            let is_hidden = match parameter.kind {
                Kind::List => lacks_values || !parameter.is_optional,
                Kind::Int | Kind::Bool | Kind::Float | Kind::Scalar | Kind::Dtype => {
                    !parameter.is_optional
                }
                _ => false,
            };
            (
                parameter,
                if *arg == Arg::Absent && is_hidden {
                    &Arg::Unrecorded
                } else {
                    arg
                },
            )
        };
        self.parameters.iter().zip(self.args).map(meant)
    }

    /// `names` are the spellings of one argument, joined by `|`. `None` where this version has no such argument.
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
