//! One cell of a table: the text that people read, and the number that a page sorts by.

use crate::units;
use serde::{Serialize, Serializer};

/// What a cell shows in place of a number that is unknown.
const UNKNOWN: &str = "-";
/// A positive rate below this would need a row of zeros, so it is shown as `<0.001`.
const MIN_SPELLED_RATE: f64 = 0.001;

#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub text: String,
    /// The number that a page sorts by. It is `None` for text, and for an unknown number.
    pub value: Option<f64>,
    /// The cell's depth, in a table that shows a tree.
    pub indent: usize,
}

/// A cell is a list of its three fields. A page holds thousands of cells, and the template engine
/// needs far less memory for a list than for a map.
impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.text, self.value, self.indent).serialize(serializer)
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::text(text)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// A number that `spell` turns into text, or a dash if the number is unknown.
    pub fn number(value: impl Into<Option<f64>>, spell: impl Fn(f64) -> String) -> Self {
        match value.into() {
            Some(value) => Self::text(spell(value)).sorted_by(value),
            None => Self::text(UNKNOWN),
        }
    }

    /// A whole number with all of its digits.
    pub fn count(value: impl Into<Option<u64>>) -> Self {
        match value.into() {
            Some(count) => Self::text(count.to_string()).sorted_by(count as f64),
            None => Self::text(UNKNOWN),
        }
    }

    /// The number that names something, such as a rank or a GPU. Without one, the cell is empty.
    pub fn id(id: Option<impl ToString>) -> Self {
        Self::text(id.map(|id| id.to_string()).unwrap_or_default())
    }

    pub fn time(micros: impl Into<Option<f64>>) -> Self {
        Self::number(micros, units::duration)
    }

    pub fn percent(fraction: impl Into<Option<f64>>) -> Self {
        Self::number(fraction, units::percent)
    }

    /// A rate, whose unit the column's title gives.
    pub fn rate(value: Option<f64>) -> Self {
        Self::number(value, |rate| {
            if rate > 0.0 && rate < MIN_SPELLED_RATE {
                format!("<{MIN_SPELLED_RATE}")
            } else {
                units::figure(rate)
            }
        })
    }

    /// A count with a decimal prefix, such as `1.07 GB`.
    pub fn quantity(value: impl Into<Option<u64>>, unit: &str) -> Self {
        let value = value.into().map(|count| count as f64);
        Self::number(value, |count| units::quantity(count, unit))
    }

    pub fn sorted_by(self, value: f64) -> Self {
        Self {
            value: Some(value),
            ..self
        }
    }

    pub fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }

    /// Whether the cell tells a reader nothing.
    pub(super) fn is_blank(&self) -> bool {
        self.text.is_empty() || self.text == UNKNOWN
    }
}
