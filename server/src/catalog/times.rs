//! Times as agents write them.

use std::time::{Duration, SystemTime};

use jiff::fmt::strtime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

/// As seconds this is the year 5138, and as milliseconds 1973.
const LEAST_MILLISECONDS: f64 = 1e11;

/// RFC 3339, or seconds or milliseconds since 1970.
pub fn parse_time(text: &str) -> Option<SystemTime> {
    let from_number = |number: f64| {
        let millis = if number < LEAST_MILLISECONDS { number * 1000.0 } else { number };
        Timestamp::from_millisecond(millis as i64).ok()
    };
    let time = text.parse().ok().map_or_else(|| text.parse().ok(), from_number)?;
    time.try_into().ok().filter(|_| time > Timestamp::UNIX_EPOCH)
}

/// Such as `34.5s`, `1m 30s` or `2 hours`.
pub fn parse_span(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|span| span.as_secs() < u32::MAX.into())
}

/// The next time after `now` that the clock shows `3pm` or `3:45 PM`, on a `date` such as `Dec 31` if one is given.
pub fn parse_clock(clock: &str, date: Option<&str>, zone: Option<&str>, now: SystemTime) -> Option<SystemTime> {
    let zone = zone.map_or_else(|| Some(TimeZone::system()), |name| TimeZone::get(name).ok())?;
    let (now, clock) = (Timestamp::try_from(now).ok()?.to_zoned_datetime(zone), clock.replace(' ', ""));
    let time = ["%I:%M%p", "%I%p"].iter().find_map(|format| strtime::parse(format, &clock).ok()?.to_time().ok())?;
    let (day, period) = match date {
        Some(date) => (strtime::parse("%Y %b %d", format!("{} {date}", now.year())).ok()?.to_date().ok()?, 1.year()),
        None => (now.date(), 1.day()),
    };
    let then = now.with().date(day).time(time).build().ok()?;
    // Seconds are left out, so a time just past is this very minute.
    let is_past = then.checked_add(1.minute()).ok()? < now;
    if is_past { then.checked_add(period).ok()? } else { then }.timestamp().try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_text_as_seconds_and_as_milliseconds() {
        let expected = Some(SystemTime::UNIX_EPOCH + Duration::from_millis(1_798_592_906_500));
        for text in ["2026-12-30T01:08:26.500Z", "2026-12-30T02:08:26.5+01:00", "1798592906.5", "1798592906500"] {
            assert_eq!(parse_time(text), expected, "{text}");
        }
        assert_eq!(["soon", "1e300", "-1", "NaN", "0"].map(parse_time), [None; 5]);
    }

    #[test]
    fn a_clock_is_the_next_time_that_it_shows() {
        let now = parse_time("2026-12-30T15:30:20Z").unwrap();
        let cases = [
            ("4pm", None, "2026-12-30T16:00:00Z"),
            ("3:30 PM", None, "2026-12-30T15:30:00Z"),
            ("12am", None, "2026-12-31T00:00:00Z"),
            ("9am", Some("Jan 2"), "2027-01-02T09:00:00Z"),
        ];
        for (clock, date, expected) in cases {
            assert_eq!(parse_clock(clock, date, Some("UTC"), now), parse_time(expected), "{clock}");
        }
        assert_eq!(parse_clock("4pm", None, Some("No/Where"), now), None);
    }
}
