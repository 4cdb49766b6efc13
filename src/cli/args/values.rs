//! Parsers for the values of flags. Each error says what to give instead.

use crate::trace::Dtype;
use crate::vocabulary::Vocabulary;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::ops::RangeInclusive;

/// Parses a public enum by name. Deriving clap's parser for it would make clap part of the API.
pub(super) fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: Vocabulary + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::NAMES).try_map(|word| word.parse::<T>())
}

/// Parses `5` or `5-7`, for steps and ranks.
pub(super) fn number_range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    if let Ok(first) = first.trim().parse()
        && let Ok(last) = last.trim().parse()
        && first <= last
    {
        return Ok(first..=last);
    }
    Err("give a number, such as 5, or a range, such as 5-7")
}

pub(super) fn dtype(text: &str) -> Result<Dtype, &'static str> {
    Dtype::from_name(text).ok_or("give a dtype such as bf16, fp16 or fp32")
}

pub(super) fn bytes(text: &str) -> Result<u64, &'static str> {
    crate::units::parse_bytes(text).ok_or("give a size such as 500MB, 20GB or 16GiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_decimal_unless_marked() {
        assert_eq!(
            ["1.5GB", "2 KiB", "700", "3m"].map(bytes),
            [Ok(1_500_000_000), Ok(2048), Ok(700), Ok(3_000_000)]
        );
        assert!(bytes("lots").is_err());
    }

    #[test]
    fn a_range_includes_both_ends_and_never_runs_backwards() {
        assert_eq!(number_range("5"), Ok(5..=5));
        assert_eq!(number_range("5 - 7"), Ok(5..=7));
        assert!(number_range("7-5").is_err());
    }
}
