//! Reads the values of flags.

use std::time::Duration;

/// JSON would turn `inf` and `nan` into no limit at all.
pub(super) fn dollars(text: &str) -> Result<f64, &'static str> {
    let usd = text.parse().ok().filter(|usd: &f64| usd.is_finite() && *usd >= 0.0);
    usd.ok_or("give a number of US dollars, such as 0.50")
}

pub(super) fn variable(text: &str) -> Result<(String, String), &'static str> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts.map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("give a name and its value, such as city=Oslo")
}

pub(super) fn positive() -> clap::builder::RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(1..)
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    const CENTURY: Duration = Duration::from_secs(100 * 31_557_600);
    // To the parser "5M" is months, which hardly anyone means.
    let parsed = humantime::parse_duration(text).ok().filter(|time| *time <= CENTURY && !text.contains('M'));
    parsed.ok_or("give a duration with its unit, such as 90s, 5m or 2h")
}
