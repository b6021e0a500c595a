//! Sizes as people write them: `4096`, `64KiB`, `1.5 GB`.

const UNITS: [(&str, u64); 11] = [
    ("", 1),
    ("b", 1),
    ("k", 1 << 10),
    ("kib", 1 << 10),
    ("kb", 1_000),
    ("m", 1 << 20),
    ("mib", 1 << 20),
    ("mb", 1_000_000),
    ("g", 1 << 30),
    ("gib", 1 << 30),
    ("gb", 1_000_000_000),
];

/// The largest size that is accepted, so that sums of sizes cannot overflow.
const LIMIT: u64 = 1 << 40;

pub(super) fn parse(text: &str) -> Result<u64, String> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = UNITS.iter().find(|(name, _)| unit.trim().eq_ignore_ascii_case(name));
    match (number.parse::<f64>(), unit) {
        (Ok(number), Some(&(_, unit))) if unit > 1 || number.fract() == 0.0 => {
            Some((number * unit as f64) as u64).filter(|&bytes| bytes <= LIMIT).ok_or("the limit is 1024GiB".to_owned())
        }
        _ => Err("expected a number of bytes, or a size such as `256MiB`".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn units_are_binary_or_decimal() {
        assert_eq!(
            ["4096", "64KiB", "2m", " 1.5 GB "].map(parse),
            [Ok(4096), Ok(64 << 10), Ok(2 << 20), Ok(1_500_000_000)]
        );
        assert!(["", "MiB", "-1", "1.5", "1,000", "3 apples", "9999GiB"].map(parse).iter().all(Result::is_err));
    }
}
