//! Decimal units, and quantities in words. Messages and tables share these spellings.

/// Converts nanoseconds to microseconds, the unit of all results.
pub(crate) fn micros(ns: i64) -> f64 {
    ns as f64 / 1e3
}

/// Divides two numbers. It gives `None` where the quotient would be infinite or meaningless.
pub(crate) fn ratio(top: f64, bottom: f64) -> Option<f64> {
    if bottom > 0.0 {
        Some(top / bottom)
    } else {
        None
    }
}

/// Writes a number with three significant digits, or two below 1. It never uses an exponent.
pub(crate) fn figure(value: f64) -> String {
    // Each limit is the smallest number that would round up to one more digit.
    let decimals = match value.abs() {
        size if size == 0.0 || size >= 99.95 => 0,
        size if size >= 9.995 => 1,
        size if size >= 0.1 => 2,
        size => (1.0 - size.log10().floor()).min(9.0) as usize,
    };
    format!("{value:.decimals$}")
}

/// Writes a number with commas between its thousands, as in `3,060`. A fraction below 100 is
/// written by [`figure`].
pub(crate) fn grouped(value: f64) -> String {
    if value < 99.95 && value.fract() != 0.0 {
        return figure(value);
    }
    let digits = format!("{value:.0}");
    let thousands = digits.as_bytes().rchunks(3).rev();
    joined(thousands.map(String::from_utf8_lossy), ",")
}

/// Writes a value with the first prefix that brings it below 1,000. Each prefix stands for 1,000
/// times the one before it.
fn scaled(mut value: f64, prefixes: &[&str], unit: &str) -> String {
    let mut index = 0;
    while value.abs() >= 999.5 && index + 1 < prefixes.len() {
        value /= 1e3;
        index += 1;
    }
    let is_exact = index == 0 && value.fract() == 0.0;
    let digits = if is_exact {
        format!("{value}")
    } else {
        figure(value)
    };
    let text = format!("{digits} {}{unit}", prefixes[index]);
    text.trim_end().to_owned()
}

/// Writes a time in µs, ms or s.
pub(crate) fn duration(micros: f64) -> String {
    scaled(micros, &["µ", "m", ""], "s")
}

/// Writes a value with a decimal prefix, as in `1.07 GB`.
pub(crate) fn quantity(value: f64, unit: &str) -> String {
    scaled(value, &["", "k", "M", "G", "T", "P", "E"], unit)
}

pub(crate) fn bytes(count: u64) -> String {
    quantity(count as f64, "B")
}

/// Parses a size above zero, such as `500MB` or `16GiB`.
pub(crate) fn parse_bytes(text: &str) -> Option<u64> {
    const PREFIXES: [&str; 5] = ["", "k", "m", "g", "t"];
    let text = text.to_ascii_lowercase();
    let unit_start = text.find(['k', 'm', 'g', 't', 'b']).unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let prefix = unit.trim().trim_end_matches('b');
    let base: f64 = if prefix.ends_with('i') { 1024.0 } else { 1e3 };
    let power = PREFIXES
        .iter()
        .position(|known| *known == prefix.trim_end_matches('i'))?;
    match number.trim().parse::<f64>() {
        Ok(size) if size > 0.0 => Some((size * base.powi(power as i32)) as u64),
        _ => None,
    }
}

/// Parses a time such as `50ms`, and gives it in microseconds.
pub(crate) fn parse_duration(text: &str) -> Option<f64> {
    for (unit, micros_per_unit) in [("us", 1.0), ("µs", 1.0), ("ms", 1e3), ("s", 1e6)] {
        if let Some(number) = text.strip_suffix(unit) {
            return match number.parse::<f64>() {
                Ok(number) if number.is_finite() => Some(number * micros_per_unit),
                _ => None,
            };
        }
    }
    None
}

/// Writes a fraction in whole percent, with a decimal where rounding would claim none or all.
pub(crate) fn percent(fraction: f64) -> String {
    let percent = fraction * 100.0;
    if percent > 0.0 && percent < 0.1 {
        "<0.1%".to_owned()
    } else if percent > 0.0 && percent < 1.0 {
        format!("{percent:.1}%")
    } else if percent > 99.0 && percent < 100.0 {
        format!("{:.1}%", percent.min(99.9))
    } else {
        format!("{percent:.0}%")
    }
}

/// Writes `1 step` or `3 steps`. The noun must form its plural with an `s`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

pub(crate) fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(separator)
}

/// Cuts a text to at most `limit` characters. It keeps both ends, since generated names differ at
/// their tails.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let tail_length = limit / 3;
    let head = text.chars().take(limit.saturating_sub(tail_length + 1));
    let tail = text.chars().skip(length - tail_length);
    head.chain(['…']).chain(tail).collect()
}

/// The middle value, or the mean of the two middle values.
pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    if values.is_empty() {
        return None;
    }
    values.sort_by(f64::total_cmp);
    let upper = values[values.len() / 2];
    let lower = values[(values.len() - 1) / 2];
    Some((upper + lower) / 2.0)
}

/// Writes ascending numbers as `0-3, 7`. Three or more consecutive numbers make a range.
pub(crate) fn ranges(numbers: &[u64]) -> String {
    let mut parts = Vec::new();
    for consecutive in numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)) {
        parts.push(match consecutive {
            [first, _, .., last] => format!("{first}-{last}"),
            _ => joined(consecutive, ", "),
        });
    }
    parts.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_decimal_with_three_digits() {
        assert_eq!(duration(34_892.4), "34.9 ms");
        assert_eq!(duration(999.7), "1.00 ms");
        assert_eq!(bytes(1 << 30), "1.07 GB");
        assert_eq!(bytes(12), "12 B");
        assert_eq!(figure(0.00432), "0.0043");
    }

    #[test]
    fn nearly_all_is_not_all() {
        assert_eq!(
            [0.0, 0.0001, 0.9999, 1.0].map(percent),
            ["0%", "<0.1%", "99.9%", "100%"]
        );
    }
}
