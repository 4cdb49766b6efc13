//! The argument lists that an operator has had, from the tables in `schemas/`.
//!
//! A line reads `library::operator(Tensor input, Tensor? bias, bool flag=, ...)`, and several operators may
//! share one. `?` marks an argument that may be None, `!` one that is changed in place, and `=` one that older
//! versions lack. `...` says that further arguments leave the work as it is.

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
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
    /// Of numbers.
    List,
    /// The profiler records nothing of it: text, a tuple, a device or a function.
    Any,
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub is_changed: bool,
    pub(super) is_optional: bool,
    pub(super) may_be_missing: bool,
}

#[derive(Debug)]
pub(super) struct Schema {
    pub parameters: Vec<Parameter>,
    pub takes_more: bool,
}

impl Parameter {
    fn parse(text: &'static str) -> Self {
        let (marked_kind, name) = text.split_once(' ').unwrap_or(("Any", text));
        let kind = match marked_kind.trim_end_matches(['?', '!']) {
            "Tensor" => Kind::Tensor,
            "Tensor[]" => Kind::TensorList,
            "Out" => Kind::Out,
            "Out[]" => Kind::OutList,
            "int" => Kind::Int,
            "bool" => Kind::Bool,
            "float" => Kind::Float,
            "Scalar" => Kind::Scalar,
            "dtype" => Kind::Dtype,
            "list" => Kind::List,
            other => {
                debug_assert_eq!(other, "Any");
                Kind::Any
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

    /// How odd it would be to record `arg` for this parameter; `None` where that cannot be.
    pub(super) fn strain(&self, arg: &Arg) -> Option<usize> {
        use Kind::*;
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
    let lines = TABLES
        .iter()
        .flat_map(|table| table.lines())
        .filter(|line| !line.starts_with('#'));
    for (names, parameters) in lines.filter_map(|line| line.strip_suffix(')')?.split_once('(')) {
        names
            .split(' ')
            .for_each(|name| by_name.entry(name).or_default().lines.push(parameters));
    }
    by_name
});

/// In the order of their table.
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
pub(crate) fn kinds_of(operator: &str) -> Vec<Vec<Kind>> {
    let kinds = |schema: &Schema| {
        schema
            .parameters
            .iter()
            .map(|parameter| parameter.kind)
            .collect()
    };
    schemas_of(operator).iter().map(kinds).collect()
}
