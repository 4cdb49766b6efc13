//! Formulas from a user's file: the name or pattern of an operator or a kernel, and
//! expressions over its inputs.
//!
//! ```toml
//! [[operator]]
//! name = "my::scale*"
//! flops = "inputs[0].numel"
//! bytes = "2 * inputs[0].bytes"
//! ```
//!
//! Each expression is split by `tokens` and compiled by `parser` when the file is read. The
//! resulting `expression` tree is evaluated for a call, with the arithmetic in `value`.

mod expression;
mod parser;
mod tokens;
mod value;

use super::{Assumption, Cost, Count, Event, Family, Nesting, Rule, Unmodeled};
use crate::error::Result;
use crate::names::{kernel_facts, kernel_function};
use crate::settings_file::{MAX_TOML_BYTES, SettingsFile};
use crate::trace::{Dtype, Geometry};
use expression::{Node, Scope};
use glob::{MatchOptions, Pattern};
use rustc_hash::FxHashSet;
use serde::Deserialize;
use std::path::Path;
use std::sync::Arc;
use toml::Spanned;
use value::Value;

/// Every operator is matched against every formula. PyTorch itself has fewer operators than this.
const MAX_FORMULAS: usize = 4000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FormulaFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    #[serde(default)]
    operator: Vec<Entry>,
}

/// One `[[operator]]` table, as it is written in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Spanned<String>,
    family: Option<Spanned<String>>,
    dtype: Option<Spanned<String>>,
    flops: Option<Spanned<toml::Value>>,
    matmul_flops: Option<Spanned<toml::Value>>,
    bytes: Spanned<toml::Value>,
    assumes: Option<String>,
    #[serde(default)]
    constants: toml::Table,
}

#[derive(Clone, Debug)]
struct Expression {
    text: String,
    compiled: Node,
    /// The file and line, for errors that show only on real inputs.
    location: String,
}

/// An entry that has been checked and compiled.
#[derive(Clone, Debug)]
struct Formula {
    pattern: Pattern,
    family: Family,
    dtype: Option<Dtype>,
    flops: Option<Expression>,
    matmul_flops: Option<Expression>,
    bytes: Expression,
    assumes: Option<String>,
}

/// The first formula whose pattern matches wins, also over a built-in one.
#[derive(Clone, Debug, Default)]
pub(crate) struct UserFormulas {
    formulas: Arc<[Formula]>,
    checksum: u64,
}

impl UserFormulas {
    pub fn open(path: &Path) -> Result<Self> {
        Self::parse(&SettingsFile::open(path, MAX_TOML_BYTES)?)
    }

    fn parse(source: &SettingsFile) -> Result<Self> {
        let entries = source.parse::<FormulaFile>()?.operator;
        if entries.is_empty() {
            return Err(source.error_at(0, "there is no formula; each starts with [[operator]]"));
        }
        if let Some(extra) = entries.get(MAX_FORMULAS) {
            let problem = format!(
                "there are over {MAX_FORMULAS} formulas; let a pattern with * stand for several"
            );
            return Err(source.error_at(extra.name.span().start, &problem));
        }
        let formulas = entries
            .into_iter()
            .map(|entry| Formula::new(entry, source))
            .collect::<Result<_>>()?;
        Ok(Self {
            formulas,
            checksum: xxhash_rust::xxh3::xxh3_64(source.text().as_bytes()),
        })
    }

    /// A hash of the file's text, which changes whenever a formula does.
    pub fn fingerprint(&self) -> u64 {
        self.checksum
    }

    pub fn is_empty(&self) -> bool {
        self.formulas.is_empty()
    }

    fn find(&self, operator: &str) -> Option<&Formula> {
        let mut formulas = self.formulas.iter();
        formulas.find(|formula| formula.fits(operator))
    }

    /// A kernel is known by its whole name, and by its function with or without the namespaces. So
    /// `scale` names `void my::scale<float>(float*)`.
    fn find_for_kernel(&self, kernel: &str) -> Option<&Formula> {
        let function = kernel_function(kernel);
        let bare_function = function.rsplit("::").next().unwrap_or_default();
        let names = [kernel, &function, bare_function];
        let mut formulas = self.formulas.iter();
        formulas.find(|formula| names.iter().any(|name| formula.fits(name)))
    }

    /// The patterns that match none of these operators and kernels.
    pub fn unused(&self, operators: FxHashSet<&str>, kernels: FxHashSet<&str>) -> Vec<&str> {
        let of_operators = operators.into_iter().map(|name| self.find(name));
        let of_kernels = kernels.into_iter().map(|name| self.find_for_kernel(name));
        let used: FxHashSet<&str> = of_operators
            .chain(of_kernels)
            .flatten()
            .map(|formula| formula.pattern.as_str())
            .collect();
        self.formulas
            .iter()
            .map(|formula| formula.pattern.as_str())
            .filter(|pattern| !used.contains(pattern))
            .collect()
    }

    /// The family of the formula that matches a kernel's name, or `None` if no formula does.
    pub fn family_of_kernel(&self, kernel: &str) -> Option<Family> {
        Some(self.find_for_kernel(kernel)?.family)
    }

    /// The cost of one launch of a kernel. The event has the kernel's name, and the inputs of any
    /// operator that launched it.
    pub fn evaluate_kernel(
        &self,
        kernel: Event,
        geometry: Geometry,
    ) -> std::result::Result<Cost, Unmodeled> {
        let formula = self
            .find_for_kernel(kernel.name)
            .ok_or(Unmodeled::NoFormula)?;
        let dtype_in_name = kernel_facts(kernel.name).dtype;
        formula.evaluate(kernel, geometry, dtype_in_name)?.checked()
    }

    /// The rule of the formula that matches this name. It gives only the family and the nesting:
    /// the cost comes from [`Self::evaluate`], so the rule's own formula is a placeholder.
    pub(super) fn rule(&self, name: &str) -> Option<Rule> {
        self.find(name).map(|formula| {
            Rule::new(formula.family, "", |_| Err(Unmodeled::NoFormula)).nested(Nesting::Everything)
        })
    }

    /// The cost of a call, or `None` if no formula matches its name.
    pub fn evaluate(&self, op: Event) -> Option<std::result::Result<Cost, Unmodeled>> {
        let formula = self.find(op.name)?;
        Some(formula.evaluate(op, Geometry::default(), None))
    }
}

impl Formula {
    fn new(entry: Entry, source: &SettingsFile) -> Result<Self> {
        let name_offset = entry.name.span().start;
        if entry.constants.contains_key("inputs") {
            return Err(source.error_at(
                name_offset,
                "a constant is called `inputs`; give it another name",
            ));
        }
        let name = entry.name.get_ref().trim();
        if name.is_empty() {
            return Err(source.error_at(
                name_offset,
                "`name` is empty; give an operator's name or pattern",
            ));
        }
        let pattern =
            Pattern::new(name).map_err(|error| source.error_at(name_offset, error.msg))?;
        let family = match &entry.family {
            Some(name) => parse_family(name, source)?,
            None => Family::Other,
        };
        let dtype = entry
            .dtype
            .map(|name| parse_dtype(&name, source))
            .transpose()?;

        let constants = Value::of_constant(&toml::Value::Table(entry.constants));
        let compile = |value| Expression::compile(&value, &constants, source);
        Ok(Self {
            pattern,
            family,
            dtype,
            flops: entry.flops.map(compile).transpose()?,
            matmul_flops: entry.matmul_flops.map(compile).transpose()?,
            bytes: compile(entry.bytes)?,
            assumes: entry.assumes,
        })
    }

    fn fits(&self, name: &str) -> bool {
        let any_case = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        self.pattern.as_str() == name || self.pattern.matches_with(name, any_case)
    }

    /// `geometry` and `dtype_in_name` are known only for a kernel.
    fn evaluate(
        &self,
        op: Event,
        geometry: Geometry,
        dtype_in_name: Option<Dtype>,
    ) -> std::result::Result<Cost, Unmodeled> {
        let scope = Scope {
            inputs: Value::List(op.signature.args.iter().map(Value::of_input).collect()),
            geometry,
        };
        let first_float_dtype = op
            .signature
            .tensors()
            .map(|tensor| tensor.dtype)
            .find(|dtype| !dtype.is_integral());
        let known_dtype = self.dtype.or(first_float_dtype).or(dtype_in_name);
        let dtype = known_dtype.unwrap_or(Dtype::Fp32);

        // An entry may give only one of its two FLOP counts, which then stands for the other.
        let flops = self.flops.as_ref().or(self.matmul_flops.as_ref());
        let matmul_flops = match &self.matmul_flops {
            None if self.family.is_matmul_like() => flops,
            given => given.as_ref(),
        };

        let formula = format!(
            "FLOPs = {}; bytes = {}",
            flops.map_or("unknown", |flops| &flops.text),
            self.bytes.text
        );
        let mut cost = Cost::new(formula, dtype).reads(self.bytes.count(&scope)?);
        cost.flops = flops.map(|flops| flops.count(&scope)).transpose()?;
        if let Some(matmul_flops) = matmul_flops {
            cost.matmul_flops = matmul_flops.count(&scope)?;
            // Only a matmul's roof depends on its dtype.
            if known_dtype.is_none() {
                cost.assumptions.push(Assumption::FormulaInFp32);
            }
        }
        if let Some(text) = &self.assumes {
            cost.assumptions.push(Assumption::Stated(text.clone()));
        }
        Ok(cost)
    }
}

fn parse_family(name: &Spanned<String>, source: &SettingsFile) -> Result<Family> {
    Family::from_name(name.get_ref()).ok_or_else(|| {
        let families = crate::units::joined(Family::ALL.map(Family::name), ", ");
        source.error_at(name.span().start, &format!("`family` is one of {families}"))
    })
}

fn parse_dtype(name: &Spanned<String>, source: &SettingsFile) -> Result<Dtype> {
    Dtype::from_name(name.get_ref()).ok_or_else(|| {
        source.error_at(
            name.span().start,
            "`dtype` is a name such as bf16, fp8 or fp32",
        )
    })
}

impl Expression {
    /// Compiles a value of the file, which is an expression in quotes or a bare number.
    fn compile(
        value: &Spanned<toml::Value>,
        constants: &Value,
        source: &SettingsFile,
    ) -> Result<Self> {
        let offset = value.span().start;
        let text = match value.get_ref().as_str() {
            Some(text) => text.to_lowercase(),
            None => value.get_ref().to_string(),
        };
        let compiled = parser::compile(&text, constants).map_err(|problem| {
            source.error_at(offset, &format!("cannot read the expression: {problem}"))
        })?;
        Ok(Self {
            text,
            compiled,
            // An error without a message prints as its file and line alone.
            location: source.error_at(offset, "").to_string(),
        })
    }

    /// The expression's value for a call's inputs, as a number of FLOPs or bytes.
    fn count(&self, scope: &Scope) -> std::result::Result<Count, Unmodeled> {
        let value = self
            .compiled
            .value(scope)
            .map_err(|problem| self.failure(&format!("it fails on these inputs: {problem}")))?;
        match value.count() {
            Some(count) => Ok(Count::from(count)),
            None => Err(self.failure("it gives no number from 0 to 1.8e19 for these inputs")),
        }
    }

    fn failure(&self, problem: &str) -> Unmodeled {
        Unmodeled::UserFormula(format!("{}{problem}", self.location))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cost::CostModel;
    use crate::cost::testing::cost_with;

    fn model(text: &str) -> std::result::Result<CostModel, String> {
        let user = UserFormulas::parse(&SettingsFile::from_text("f.toml".into(), text))
            .map_err(|error| error.to_string())?;
        Ok(CostModel {
            user,
            ..CostModel::default()
        })
    }

    #[test]
    fn expressions_see_dims_sizes_scalars_and_constants() {
        let text = "[[Operator]]\r\nNAME = 'my::*'\r\nfamily = 'Matmul'\r\nconstants = { K = 3 }\r\nflops = '2 * inputs[0].dims[-1] * K * min(inputs[1].value, 5)'\r\nbytes = 'inputs[0].numel * inputs[0].itemsize / 2'";
        let cost = cost_with(&model(text).unwrap(), "my::op", "bf16[4,8] 7", &[]).unwrap();
        assert_eq!(
            (cost.matmul_flop_count(), cost.byte_count()),
            (2 * 8 * 3 * 5, 32)
        );
    }

    #[test]
    fn keys_fold_and_text_keeps_its_case() {
        let text = "[[operator]]\nname = 'a'\nbytes = 1\n[[Operator]]\nname = '*'\nbytes = 2\nassumes = '''\n[Top] K = 2'''\n\
                    [[operator]]\nname = 'my::op'\nbytes = 3";
        let cost = cost_with(&model(text).unwrap(), "my::op", "f32[1]", &[]).unwrap();
        assert_eq!(
            (cost.byte_count(), &*cost.assumptions[0].to_string()),
            (2, "[Top] K = 2")
        );
        assert!(
            model("[[operator]]\nname = 'a'\nbytes = 1\nBytes = 2")
                .err()
                .unwrap()
                .contains("given twice")
        );
    }

    #[test]
    fn mistakes_name_their_line() {
        let with_bytes = |bytes: &str| {
            model(&format!(
                "[[operator]]\nname = 'aten::mm'\nbytes = '{bytes}'"
            ))
        };
        assert!(
            with_bytes("2 * (3")
                .err()
                .unwrap()
                .starts_with("f.toml: line 3: cannot read")
        );
        assert!(
            with_bytes("tokens")
                .err()
                .unwrap()
                .starts_with("f.toml: line 3: cannot read the expression: `tokens`")
        );
        assert!(
            model("[[operator]]\nname = 'x'\nbites = 1")
                .err()
                .unwrap()
                .starts_with("f.toml: line 3: unknown field")
        );
        for fails_later in [
            "inputs[0].dims[5]",
            "max(inputs[0].value, 2)",
            "0 - 1",
            "1 / 0",
        ] {
            let reason =
                cost_with(&with_bytes(fails_later).unwrap(), "mm", "f32[2,2]", &[]).unwrap_err();
            assert!(
                reason.to_string().starts_with("f.toml: line 3: it "),
                "{reason}"
            );
        }
    }
}
