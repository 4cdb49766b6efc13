//! Turns the text that Python and the Rust API pass into the typed options of a question.

use crate::analysis::ops::given_cost::GivenCost;
use crate::error::{Error, Result};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use std::str::FromStr;

/// Builds a question from a JSON object of its options.
pub(in crate::api) fn from_json<Q: DeserializeOwned>(options: &str) -> Result<Q> {
    // Going through a `Value` keeps "at line 1 column 9" out of the message about a bad option.
    let options: serde_json::Value = serde_json::from_str(options).map_err(Error::usage)?;
    serde_json::from_value(options).map_err(Error::usage)
}

/// Parses scales or rules. An error quotes the text that is at fault.
pub(in crate::api) fn parse_each<T: FromStr<Err = String>>(texts: &[String]) -> Result<Vec<T>> {
    let mut values = Vec::new();
    for text in texts {
        match text.parse() {
            Ok(value) => values.push(value),
            Err(problem) => return Err(Error::usage(format!("'{text}': {problem}"))),
        }
    }
    Ok(values)
}

/// For serde's `deserialize_with`: a list of texts, as [`parse_each`] takes them.
pub(in crate::api) fn parsed_list<'de, D, T>(field: D) -> std::result::Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = String>,
{
    let texts = Vec::<String>::deserialize(field)?;
    parse_each(&texts).map_err(D::Error::custom)
}

/// For serde's `deserialize_with`: a choice, by the name that the command has for it.
pub(in crate::api) fn choice<'de, D, T>(field: D) -> std::result::Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = Error>,
{
    let name = String::deserialize(field)?;
    name.parse().map_err(D::Error::custom)
}

/// For serde's `deserialize_with`: a [`choice`], or null.
pub(in crate::api) fn optional_choice<'de, D, T>(
    field: D,
) -> std::result::Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = Error>,
{
    match Option::<String>::deserialize(field)? {
        Some(name) => name.parse().map(Some).map_err(D::Error::custom),
        None => Ok(None),
    }
}

/// For serde's `deserialize_with`: a count of FLOPs or bytes as text, or null.
pub(in crate::api) fn optional_count<'de, D>(field: D) -> std::result::Result<Option<u64>, D::Error>
where
    D: Deserializer<'de>,
{
    let text = Option::<String>::deserialize(field)?;
    let count = text.map(|text| GivenCost::parse_count(&text));
    count.transpose().map_err(D::Error::custom)
}
