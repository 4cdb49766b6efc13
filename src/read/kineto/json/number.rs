//! Reads times from their digits.
//!
//! A trace gives times in microseconds, and an `f64` resolves only 0.25 µs at the size of an epoch
//! timestamp. So the digits go straight to integer nanoseconds.

/// A time past this is folded back below it. Differences stay exact, and a sum of two times fits.
const TIME_RANGE_NS: i128 = 1 << 61;

/// The powers of ten, up to the one that makes room for eight more digits.
const POWERS_OF_TEN: [u64; 9] = [
    1,
    10,
    100,
    1000,
    10_000,
    100_000,
    1_000_000,
    10_000_000,
    100_000_000,
];

/// Further decimals are far below a nanosecond, and are dropped so that the digits fit an `i128`.
const MAX_DECIMALS: usize = 12;

/// Turns microseconds as text, quoted or not, into nanoseconds. Whatever follows the number is
/// ignored.
pub(crate) fn nanoseconds(text: &[u8]) -> Option<i64> {
    let text = text.strip_prefix(b"\"").unwrap_or(text);
    match plain_time(text) {
        Some((ns, length)) if !number_goes_on(&text[length..]) => Some(ns),
        _ => any_number(text),
    }
}

fn number_goes_on(rest: &[u8]) -> bool {
    // A comma before a digit is a decimal comma.
    matches!(
        rest,
        [b'0'..=b'9' | b'.' | b'e' | b'E', ..] | [b',', b'0'..=b'9', ..]
    )
}

/// The quick way, for what Kineto writes: some digits, and then up to three decimals. It gives
/// the nanoseconds, and the length of that text, which is a valid number of JSON.
#[inline]
pub(crate) fn plain_time(text: &[u8]) -> Option<(i64, usize)> {
    let (micros, mut at) = whole_number(text)?;
    let mut ns = micros * 1000;
    if let [b'.', b'0'..=b'9', ..] = text[at..] {
        at += 1;
        for weight in [100, 10, 1] {
            let Some(digit @ b'0'..=b'9') = text.get(at) else {
                break;
            };
            ns += weight * u64::from(digit - b'0');
            at += 1;
        }
    }
    (i128::from(ns) < TIME_RANGE_NS).then_some((ns as i64, at))
}

/// The value and the length of the first digits, up to 16 of them. The microseconds since the epoch
/// have that many, and in nanoseconds they still fit a `u64`. JSON allows no leading zero.
#[inline(always)]
pub(crate) fn whole_number(text: &[u8]) -> Option<(u64, usize)> {
    let (mut value, mut length) = up_to_eight_digits(text);
    if length == 8 {
        let (lower, more) = up_to_eight_digits(&text[8..]);
        value = value * POWERS_OF_TEN[more] + lower;
        length += more;
    }
    let is_plain = length == 1 || (length > 1 && text[0] != b'0');
    is_plain.then_some((value, length))
}

/// Reads eight bytes as one number, and works on all of them at once. A loop over the digits would
/// make the CPU guess where each number ends.
#[inline(always)]
fn up_to_eight_digits(text: &[u8]) -> (u64, usize) {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let bytes = match text.first_chunk() {
        Some(&bytes) => bytes,
        None => std::array::from_fn(|index| text.get(index).copied().unwrap_or(b' ')),
    };
    // A digit becomes its value, and any other byte becomes more than 9.
    let values = u64::from_le_bytes(bytes) ^ (EACH_BYTE * u64::from(b'0'));
    let above_nine = (values.wrapping_add(EACH_BYTE * 0x76) | values) & (EACH_BYTE * 0x80);
    let length = above_nine.trailing_zeros() / 8;
    // Zeros are put in front, and then neighbours are joined: into pairs, fours, and all eight.
    let digits = values.unbounded_shl(64 - 8 * length);
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let all = fours.wrapping_mul(10_000).wrapping_add(fours >> 32) & 0xffff_ffff;
    (all, length as usize)
}

/// The slow way, which also takes a sign, an exponent, a decimal comma and more digits.
fn any_number(text: &[u8]) -> Option<i64> {
    let length = text
        .iter()
        .take_while(|byte| b"0123456789+-.,eE".contains(byte))
        .count();
    let text = std::str::from_utf8(&text[..length])
        .ok()?
        .trim_end_matches(',');
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let fraction = &fraction[..fraction.len().min(MAX_DECIMALS)];

    // In nanoseconds, the time is `digits` times ten to the power of `shift`.
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let shift = i32::from(exponent.parse::<i16>().ok()?) + 3 - fraction.len() as i32;
    let ns = match 10_i128.checked_pow(shift.unsigned_abs()) {
        Some(scale) if shift >= 0 => digits.checked_mul(scale)?,
        // Adding half of the divisor rounds to the nearest nanosecond.
        Some(scale) => digits.checked_add(digits.signum() * scale / 2)? / scale,
        None if shift < 0 => 0,
        None => return None,
    };
    Some((ns % TIME_RANGE_NS) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whole_numbers_of_every_length_are_read() {
        for length in 1..=16 {
            for digits in ["1234567890123456", "9999999999999999", "1000000000000000"] {
                let value = digits[..length].parse().unwrap();
                for rest in ["", ", \"dur\": 17", ":", "/", "é"] {
                    assert_eq!(
                        whole_number(format!("{value}{rest}").as_bytes()),
                        Some((value, length))
                    );
                }
            }
        }
        assert_eq!(
            [whole_number(b""), whole_number(b"-1"), whole_number(b"01")],
            [None; 3]
        );
    }

    #[test]
    fn every_digit_counts() {
        for (text, want) in [
            ("1712195495519689.047,", Some(1_712_195_495_519_689_047)),
            ("12.71}", Some(12_710)),
            ("\"40\"", Some(40_000)),
            ("-1.5", Some(-1_500)),
            ("1.5e3,", Some(1_500_000)),
            ("2.9999999999999996", Some(3_000)),
            ("null", None),
            ("1e400", None),
        ] {
            assert_eq!(nanoseconds(text.as_bytes()), want, "{text}");
        }
    }

    #[test]
    fn differences_survive_times_beyond_i64() {
        let time = |text: &str| nanoseconds(text.as_bytes()).unwrap();
        assert_eq!(
            time("1712195495519689057") - time("1712195495519689047"),
            10_000
        );
    }
}
