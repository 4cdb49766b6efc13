//! Decimal units, and quantities in words. Messages and tables share these spellings.

pub(crate) fn micros(ns: i64) -> f64 {
    ns as f64 / 1e3
}

/// `None` where the quotient would be infinite or meaningless.
pub(crate) fn ratio(top: f64, bottom: f64) -> Option<f64> {
    (bottom > 0.0).then(|| top / bottom)
}

/// Three significant digits, and never an exponent.
pub(crate) fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        v if v == 0.0 || v >= 99.95 => 0,
        v if v >= 9.995 => 1,
        v if v >= 0.1 => 2,
        v => (1.0 - v.log10().floor()).min(9.0) as usize,
    };
    format!("{value:.decimals$}")
}

/// `3,060`; under 100, three significant digits.
pub(crate) fn grouped(value: f64) -> String {
    if value < 99.95 && value.fract() != 0.0 {
        return figure(value);
    }
    let digits = format!("{value:.0}");
    joined(
        digits
            .as_bytes()
            .rchunks(3)
            .rev()
            .map(String::from_utf8_lossy),
        ",",
    )
}

fn scaled(mut value: f64, prefixes: &[&str], unit: &str) -> String {
    let mut index = 0;
    while value.abs() >= 999.5 && index + 1 < prefixes.len() {
        value /= 1e3;
        index += 1;
    }
    let whole = index == 0 && value.fract() == 0.0;
    let digits = if whole {
        format!("{value}")
    } else {
        figure(value)
    };
    format!("{digits} {}{unit}", prefixes[index])
        .trim_end()
        .to_owned()
}

pub(crate) fn duration(micros: f64) -> String {
    scaled(micros, &["µ", "m", ""], "s")
}

pub(crate) fn quantity(value: f64, unit: &str) -> String {
    scaled(value, &["", "k", "M", "G", "T", "P", "E"], unit)
}

pub(crate) fn bytes(count: u64) -> String {
    quantity(count as f64, "B")
}

/// `500MB` or `16GiB`
pub(crate) fn parse_bytes(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(
        text.find(|c: char| "kmgtb".contains(c))
            .unwrap_or(text.len()),
    );
    let unit = unit.trim().trim_end_matches('b');
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| *prefix == unit.trim_end_matches('i'))?;
    let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
    number
        .trim()
        .parse()
        .ok()
        .filter(|size: &f64| *size > 0.0)
        .map(|size| (size * base.powi(power as i32)) as u64)
}

/// `50ms`, in microseconds.
pub(crate) fn parse_duration(text: &str) -> Option<f64> {
    let units = [("us", 1.0), ("µs", 1.0), ("ms", 1e3), ("s", 1e6)];
    let (number, scale) = units
        .into_iter()
        .find_map(|(unit, scale)| Some((text.strip_suffix(unit)?, scale)))?;
    number
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())
        .map(|number| number * scale)
}

/// Whole percent, with a decimal where rounding would claim none or all.
pub(crate) fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        p if p > 0.0 && p < 0.1 => "<0.1%".to_owned(),
        p if p > 0.0 && p < 1.0 => format!("{p:.1}%"),
        p if p > 99.0 && p < 100.0 => format!("{:.1}%", p.min(99.9)),
        p => format!("{p:.0}%"),
    }
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn joined<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(separator)
}

/// At most `limit` characters, keeping both ends, since generated names differ at their tails.
pub(crate) fn shortened(text: &str, limit: usize) -> String {
    let length = text.chars().count();
    if length <= limit {
        return text.to_owned();
    }
    let tail = limit / 3;
    let head = text.chars().take(limit.saturating_sub(tail + 1));
    head.chain(['…'])
        .chain(text.chars().skip(length - tail))
        .collect()
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}

/// `0-3, 7`
pub(crate) fn ranges(numbers: &[u64]) -> String {
    let runs = numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    let range = |run: &[u64]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => joined(run, ", "),
    };
    joined(runs.map(range), ", ")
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
