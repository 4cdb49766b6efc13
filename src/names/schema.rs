//! The argument lists that an operator has had, from the tables in `schemas/`.
//!
//! A line reads `library::operator(Tensor input, Tensor? bias, bool flag=, ...)`, and several
//! operators may share one. `?` marks an argument that may be None, `!` one that is changed in
//! place, and `=` one that older versions lack. `...` says that further arguments leave the work as
//! it is.

use super::listed_name;
use crate::trace::Arg;
use rustc_hash::FxHashMap;
use std::sync::{LazyLock, OnceLock};

const TABLES: &[&str] = &[
    include_str!("schemas/aten.txt"),
    include_str!("schemas/aiter.txt"),
    include_str!("schemas/fbgemm.txt"),
    include_str!("schemas/flash_attention.txt"),
    include_str!("schemas/liger.txt"),
    include_str!("schemas/pytorch_other.txt"),
    include_str!("schemas/sglang.txt"),
    include_str!("schemas/transformer_engine.txt"),
    include_str!("schemas/vllm.txt"),
];

/// The type of a parameter, as a schema declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ParameterKind {
    Tensor,
    TensorList,
    /// A tensor that is passed in only to be written.
    Out,
    OutList,
    Int,
    Bool,
    Float,
    Scalar,
    Dtype,
    /// A list of numbers.
    List,
    /// The profiler records nothing of it: text, a tuple, a device or a function.
    Any,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: ParameterKind,
    /// Whether the operator changes it in place.
    pub is_changed: bool,
    /// Whether it may be None.
    pub(super) is_optional: bool,
    /// Whether older versions of the operator lack it.
    pub(super) may_be_missing: bool,
}

#[derive(Debug)]
pub(super) struct Schema {
    pub parameters: Vec<Parameter>,
    /// Whether further arguments may follow, which leave the work as it is.
    pub takes_more: bool,
}

impl Parameter {
    fn parse(text: &'static str) -> Self {
        let (marked_kind, name) = text.split_once(' ').unwrap_or(("Any", text));
        let kind = match marked_kind.trim_end_matches(['?', '!']) {
            "Tensor" => ParameterKind::Tensor,
            "Tensor[]" => ParameterKind::TensorList,
            "Out" => ParameterKind::Out,
            "Out[]" => ParameterKind::OutList,
            "int" => ParameterKind::Int,
            "bool" => ParameterKind::Bool,
            "float" => ParameterKind::Float,
            "Scalar" => ParameterKind::Scalar,
            "dtype" => ParameterKind::Dtype,
            "list" => ParameterKind::List,
            other => {
                debug_assert_eq!(other, "Any");
                ParameterKind::Any
            }
        };
        Self {
            name: name.trim_end_matches('='),
            kind,
            is_changed: marked_kind.contains('!'),
            is_optional: marked_kind.contains('?'),
            may_be_missing: name.ends_with('='),
        }
    }

    /// How odd it would be to record `arg` for this parameter: 0 is normal, 1 happens, and 3 is
    /// rare. It gives `None` where that cannot happen at all.
    pub(super) fn strain(&self, arg: &Arg) -> Option<usize> {
        use ParameterKind::*;
        Some(match (arg, self.kind) {
            (Arg::Absent, Any) => 0,
            (Arg::Absent, _) if self.is_optional => 0,
            // An undefined tensor, or a list in a version that recorded none.
            (Arg::Absent, Tensor | TensorList | Out | OutList | List) => 1,
            (Arg::Absent, _) => 3,
            // Sources without dtypes cannot tell a scalar from None or a 0-dim tensor.
            (Arg::Unrecorded, Tensor | TensorList | Out | OutList | Any) => 1,
            (Arg::Unrecorded, _) => 0,
            (Arg::Tensor(_), Tensor) | (Arg::TensorList(_), TensorList) => 0,
            (Arg::Tensor(_), Out) | (Arg::TensorList(_), OutList | Any) => 1,
            (Arg::Int(0 | 1), Bool) | (Arg::Int(_), Int | Dtype | Scalar) => 0,
            (Arg::Int(_), Float | List) => 1,
            (Arg::Float(_), Float | Scalar) | (Arg::IntList(_), List) => 0,
            (Arg::IntList(_), Any) => 1,
            // An empty list does not say what it would hold.
            (Arg::IntList(list), TensorList) if list.is_empty() => 1,
            (Arg::TensorList(list), List) if list.is_empty() => 1,
            _ => return None,
        })
    }
}

impl Schema {
    fn parse(parameters: &'static str) -> Self {
        let named = parameters
            .split(", ")
            .filter(|&part| !part.is_empty() && part != "...");
        Self {
            parameters: named.map(Parameter::parse).collect(),
            takes_more: parameters.ends_with("..."),
        }
    }
}

/// A run meets few of the operators, so their lines are parsed on first use.
#[derive(Default)]
struct Entry {
    lines: Vec<&'static str>,
    parsed: OnceLock<Vec<Schema>>,
}

static BY_NAME: LazyLock<FxHashMap<&str, Entry>> = LazyLock::new(|| {
    let mut by_name: FxHashMap<&str, Entry> = FxHashMap::default();
    for line in TABLES.iter().flat_map(|table| table.lines()) {
        if !line.starts_with('#')
            && let Some(line) = line.strip_suffix(')')
            && let Some((operators, parameters)) = line.split_once('(')
        {
            for operator in operators.split(' ') {
                by_name.entry(operator).or_default().lines.push(parameters);
            }
        }
    }
    by_name
});

/// The argument lists that an operator has had, in the order of their table.
pub(super) fn schemas_of(operator: &str) -> &'static [Schema] {
    let Some(entry) = BY_NAME.get(listed_name(operator)) else {
        return &[];
    };
    entry
        .parsed
        .get_or_init(|| entry.lines.iter().map(|line| Schema::parse(line)).collect())
}

/// Guards against a misspelt name, which would read as an argument that was not passed.
pub(super) fn is_parameter_anywhere(name: &str) -> bool {
    static NAMES: LazyLock<rustc_hash::FxHashSet<&str>> = LazyLock::new(|| {
        let schemas = BY_NAME.keys().flat_map(|operator| schemas_of(operator));
        schemas
            .flat_map(|schema| &schema.parameters)
            .map(|parameter| parameter.name)
            .collect()
    });
    NAMES.contains(name)
}

/// The kinds of each of an operator's argument lists, for tests that make up calls.
#[cfg(test)]
pub(crate) fn kinds_of(operator: &str) -> Vec<Vec<ParameterKind>> {
    let mut lists = Vec::new();
    for schema in schemas_of(operator) {
        let kinds = schema.parameters.iter().map(|parameter| parameter.kind);
        lists.push(kinds.collect());
    }
    lists
}
