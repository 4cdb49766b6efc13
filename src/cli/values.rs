//! Parsers for the values of options.

use crate::named::Named;
use crate::output::chart::Style;
use crate::trace::Dtype;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::ops::RangeInclusive;

/// For public enums, since deriving their parsers would make clap part of the API.
pub(super) fn one_of<T: Named + Default + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::NAMES.iter().map(|&(name, _)| name))
        .map(|text| T::named(&text).unwrap_or_default())
}

pub(super) fn steps(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first
        .trim()
        .parse()
        .ok()
        .zip(last.trim().parse().ok())
        .map(|(first, last)| first..=last);
    range
        .filter(|range| !range.is_empty())
        .ok_or("give a number, such as 5, or a range, such as 5-7")
}

pub(super) fn dtype(text: &str) -> Result<Dtype, &'static str> {
    Dtype::from_name(text).ok_or("give a dtype such as bf16, fp16 or fp32")
}

pub(super) fn bytes(text: &str) -> Result<u64, &'static str> {
    crate::units::parse_bytes(text).ok_or("give a size such as 500MB, 20GB or 16GiB")
}

pub(super) fn size(text: &str) -> Result<(u32, u32), &'static str> {
    let pixels = match text.to_ascii_lowercase().as_str() {
        "slide" => Some(Style::SLIDE),
        "paper" => Some(Style::PAPER),
        text => text
            .split_once(['x', '×'])
            .and_then(|(width, height)| width.parse().ok().zip(height.parse().ok())),
    };
    let is_sane = |&(width, height): &(u32, u32)| {
        (200..=6000).contains(&width)
            && (200..=6000).contains(&height)
            && width.max(height) <= 4 * width.min(height)
    };
    pixels
        .filter(is_sane)
        .ok_or("give slide, paper, or WIDTHxHEIGHT: each from 200 to 6000, and neither over four times the other")
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_decimal_unless_marked() {
        assert_eq!(
            ["1.5GB", "2 KiB", "700", "3m"].map(super::bytes),
            [Ok(1_500_000_000), Ok(2048), Ok(700), Ok(3_000_000)]
        );
        assert!(super::bytes("lots").is_err());
    }
}
