//! Booleans, integers and durations as Go writes them.

use std::time::Duration;

pub fn boolean(text: &str) -> Option<bool> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(false),
        _ => None,
    }
}

/// The prefix chooses the base, so `010` is eight. The result holds any `i64` and any `u64`.
pub(crate) fn integer(text: &str) -> Option<i128> {
    let (sign, unsigned) = split_sign(text);
    if unsigned.split('_').any(str::is_empty) {
        return None;
    }
    let number = unsigned.replace('_', "").to_ascii_lowercase();
    let (digits, radix) = [("0x", 16), ("0o", 8), ("0b", 2)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((number.strip_prefix(prefix)?, radix)))
        .unwrap_or((&number, if number.starts_with('0') { 8 } else { 10 }));
    if digits.starts_with('+') {
        return None;
    }
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

/// The signed nanoseconds in text such as `1h30m` or `-.5s`.
pub(crate) fn nanoseconds(text: &str) -> Option<i64> {
    let (sign, mut rest) = split_sign(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |character: char| character.is_ascii_digit() || character == '.';
    let mut total = 0i128;
    loop {
        let (number, tail) = rest.split_at(rest.find(|character| !is_numeric(character))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        total = total.checked_add(scale(number, unit_nanoseconds(unit)?)?)?;
        rest = tail;
        if rest.is_empty() {
            return i64::try_from(sign * total).ok();
        }
    }
}

/// etcd takes a negative interval to mean the same as zero.
pub(crate) fn duration(nanoseconds: i64) -> Duration {
    Duration::from_nanos(nanoseconds.try_into().unwrap_or(0))
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    nanoseconds(text).map(duration)
}

fn split_sign(text: &str) -> (i128, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    }
}

fn unit_nanoseconds(unit: &str) -> Option<i128> {
    match unit {
        "ns" => Some(1),
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1_000),
        "ms" => Some(1_000_000),
        "s" => Some(1_000_000_000),
        "m" => Some(60_000_000_000),
        "h" => Some(3_600_000_000_000),
        _ => None,
    }
}

/// Multiplies a decimal, made of ASCII digits and points, without the rounding of floats.
fn scale(decimal: &str, unit: i128) -> Option<i128> {
    let (whole, fraction) = decimal.split_once('.').unwrap_or((decimal, ""));
    if fraction.contains('.') {
        return None;
    }
    // Later digits are far below a nanosecond.
    let places = fraction.len().min(15);
    let digits: i128 = format!("{whole}{}", &fraction[..places]).parse().ok()?;
    Some(digits.checked_mul(unit)? / 10i128.pow(places as u32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers() {
        for (text, number) in [("0", 0), ("-1", -1), ("+7", 7), ("0x1F", 31), ("010", 8), ("10_000", 10_000)]
        {
            assert_eq!(integer(text), Some(number), "{text}");
        }
        for text in ["", "-", "08", "1.0", "_1", "1__0", "++1", "0x", "0x+1", "8Gi", "18446744073709551616"] {
            assert_eq!(integer(text), None, "{text}");
        }
    }

    #[test]
    fn durations() {
        for (text, expected) in [
            ("0", 0),
            ("5s", 5_000_000_000),
            ("1h0m0.25s", 3_600_250_000_000),
            ("-.5ms", -500_000),
            ("1.µs", 1_000),
            ("0.3333333333333333333333333333333333333333333333s", 333_333_333),
        ] {
            assert_eq!(nanoseconds(text), Some(expected), "{text}");
        }
        for text in ["", "5", "s", ".s", "1d", "1h5", "5 s", "1.2.3s", "1h-5m", "9999999h"] {
            assert_eq!(nanoseconds(text), None, "{text}");
        }
    }
}
