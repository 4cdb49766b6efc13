//! The values of an expression, with Python's arithmetic.

use crate::cost::Count;
use crate::trace::{Arg, element_count};
use std::cmp::Ordering;
use std::sync::Arc;

/// The fields that an input can have, as in `inputs[0].dims`.
pub(super) const INPUT_FIELDS: [&str; 5] = ["dims", "numel", "itemsize", "bytes", "value"];

/// The value of an expression. A truth value is the integer 0 or 1, as in Python.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Int(i128),
    Float(f64),
    Text(Arc<str>),
    List(Arc<[Value]>),
    Table(Arc<[(String, Value)]>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
}

/// A result whose error is a message for the formula's author.
pub(super) type Outcome<T = Value> = Result<T, String>;

impl Value {
    /// One argument of a call, as a table. A field that the trace does not give is left out.
    pub fn of_input(arg: &Arg) -> Self {
        let fields = match arg {
            Arg::Tensor(tensor) => vec![
                ("dims", Some(Self::of_shape(&tensor.dims))),
                ("numel", element_count(&tensor.dims).map(Self::of_size)),
                ("itemsize", tensor.dtype.size().map(Self::of_size)),
                ("bytes", tensor.stored_bytes().get().map(Self::of_size)),
            ],
            Arg::TensorList(list) if !list.is_empty() => {
                let shapes = list.iter().map(|dims| Self::of_shape(dims)).collect();
                let elements: Count = list.iter().map(|dims| Count::of(dims)).sum();
                vec![
                    ("dims", Some(Self::List(shapes))),
                    ("numel", elements.get().map(Self::of_size)),
                ]
            }
            Arg::Int(value) => vec![("value", Some(Self::Int((*value).into())))],
            Arg::Float(bits) => vec![("value", Some(Self::Float(f64::from_bits(*bits))))],
            Arg::IntList(values) => {
                let items = values.iter().map(|&value| Self::Int(value.into()));
                vec![("value", Some(Self::List(items.collect())))]
            }
            Arg::Absent => vec![("numel", Some(Self::Int(0))), ("bytes", Some(Self::Int(0)))],
            Arg::TensorList(_) | Arg::Unrecorded => Vec::new(),
        };
        Self::Table(
            fields
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value?)))
                .collect(),
        )
    }

    fn of_size(size: u64) -> Self {
        Self::Int(size.into())
    }

    fn of_shape(dims: &[u64]) -> Self {
        Self::List(dims.iter().copied().map(Self::of_size).collect())
    }

    /// A constant of the formula file. Text is put in lower case, like the expressions that use it.
    pub fn of_constant(constant: &toml::Value) -> Self {
        match constant {
            toml::Value::Integer(number) => Self::Int((*number).into()),
            toml::Value::Float(number) => Self::Float(*number),
            toml::Value::Boolean(truth) => Self::Int((*truth).into()),
            toml::Value::String(text) => Self::Text(text.to_lowercase().into()),
            toml::Value::Datetime(date) => Self::Text(date.to_string().into()),
            toml::Value::Array(items) => Self::List(items.iter().map(Self::of_constant).collect()),
            toml::Value::Table(table) => Self::Table(
                table
                    .iter()
                    .map(|(key, value)| (key.clone(), Self::of_constant(value)))
                    .collect(),
            ),
        }
    }

    /// The number, rounded to a whole one, or `None` if it is negative or does not fit in 64 bits.
    pub fn count(&self) -> Option<u64> {
        match *self {
            Self::Int(number) => number.try_into().ok(),
            Self::Float(number) if (0.0..u64::MAX as f64).contains(&number) => {
                Some(number.round() as u64)
            }
            _ => None,
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
            Self::Table(fields) => !fields.is_empty(),
        }
    }

    /// Whether a table in this value, at any depth, has this key.
    pub fn has_key(&self, name: &str) -> bool {
        match self {
            Self::List(items) => items.iter().any(|item| item.has_key(name)),
            Self::Table(fields) => fields
                .iter()
                .any(|(key, value)| key == name || value.has_key(name)),
            _ => false,
        }
    }

    pub fn items(&self) -> Outcome<&[Value]> {
        match self {
            Self::List(items) => Ok(items),
            _ => Err(format!("{} is no list", self.described())),
        }
    }

    /// The value as an index, which must be an integer.
    pub fn whole(&self) -> Outcome<i128> {
        match *self {
            Self::Int(number) => Ok(number),
            _ => Err(format!("{} is no index", self.described())),
        }
    }

    fn float(&self) -> Outcome<f64> {
        match *self {
            Self::Int(number) => Ok(number as f64),
            Self::Float(number) => Ok(number),
            _ => Err(format!("{} is no number", self.described())),
        }
    }

    fn described(&self) -> String {
        match self {
            Self::Int(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
            Self::Text(text) => format!("'{text}'"),
            Self::List(_) => "a list".to_owned(),
            Self::Table(_) => "an input or table".to_owned(),
        }
    }

    /// `self[key]`, and `self.key`.
    pub fn at(&self, key: &Self) -> Outcome {
        if let Self::Text(name) = key {
            let found = match self {
                Self::Table(fields) => fields.iter().find(|(field, _)| **field == **name),
                _ => None,
            };
            return found
                .map(|(_, value)| value.clone())
                .ok_or_else(|| format!("there is no `{name}` here"));
        }
        let items = self.items()?;
        let index = key.whole()?;
        let from_start = if index < 0 {
            index + items.len() as i128
        } else {
            index
        };
        let item = usize::try_from(from_start)
            .ok()
            .and_then(|index| items.get(index));
        item.cloned()
            .ok_or_else(|| format!("there is no [{index}] in a list of {}", items.len()))
    }

    pub fn contains(&self, wanted: &Self) -> Outcome<bool> {
        match self {
            Self::Table(_) => Ok(self.at(wanted).is_ok()),
            _ => Ok(self.items()?.iter().any(|item| item.equals(wanted))),
        }
    }

    pub fn equals(&self, other: &Self) -> bool {
        self == other || self.order(other) == Ok(Ordering::Equal)
    }

    pub fn order(&self, other: &Self) -> Outcome<Ordering> {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => Ok(a.cmp(b)),
            _ => self
                .float()?
                .partial_cmp(&other.float()?)
                .ok_or_else(|| "a value is not a number".to_owned()),
        }
    }
}

/// The remainder with the divisor's sign, as in Python. Rust's has the dividend's sign.
fn python_remainder(a: i128, b: i128) -> Option<i128> {
    a.checked_rem(b)?.checked_add(b)?.checked_rem(b)
}

impl Arithmetic {
    pub fn apply(self, left: &Value, right: &Value) -> Outcome {
        let a = left.float()?;
        let b = right.float()?;
        if b == 0.0 && matches!(self, Self::Divide | Self::FloorDivide | Self::Remainder) {
            return Err("it divides by zero".to_owned());
        }
        let is_fraction = self == Self::Divide || (self == Self::Power && b < 0.0);
        let result = match (left, right) {
            (&Value::Int(a), &Value::Int(b)) if !is_fraction => {
                self.of_integers(a, b).map(Value::Int)
            }
            _ => {
                let number = self.of_floats(a, b);
                number.is_finite().then_some(Value::Float(number))
            }
        };
        result.ok_or_else(|| "a result is too large, or no real number".to_owned())
    }

    fn of_integers(self, a: i128, b: i128) -> Option<i128> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::FloorDivide => {
                a.checked_sub(python_remainder(a, b)?)?.checked_div(b)
            }
            Self::Remainder => python_remainder(a, b),
            Self::Power => a.checked_pow(b.try_into().ok()?),
        }
    }

    fn of_floats(self, a: f64, b: f64) -> f64 {
        let remainder = if a % b != 0.0 && (a < 0.0) != (b < 0.0) {
            a % b + b
        } else {
            a % b
        };
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::FloorDivide => ((a - remainder) / b).round(),
            Self::Remainder => remainder,
            Self::Power => a.powf(b),
        }
    }
}
