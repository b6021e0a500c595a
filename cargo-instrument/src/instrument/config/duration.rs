//! Durations as people write them: `100us`, `1.5 ms`, `2s`.

use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(3600);

/// Gives nanoseconds.
pub(super) fn parse(text: &str) -> Result<u64, String> {
    match humantime::parse_duration(text.trim()) {
        Ok(duration) if duration <= LIMIT => Ok(duration.as_nanos() as u64),
        Ok(_) => Err("the limit is 1h".to_owned()),
        Err(_) => Err("expected a duration such as `100us`, in `ns`, `us`, `ms` or `s`".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn a_duration_needs_its_unit() {
        assert_eq!(["0", "100us", "100µs", " 1.5 ms "].map(parse), [Ok(0), Ok(100_000), Ok(100_000), Ok(1_500_000)]);
        assert!(["", "100", "ms", "-1s", "2h", "3 apples"].map(parse).iter().all(Result::is_err));
    }
}
