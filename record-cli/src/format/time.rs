//! Dates, times and durations, as ISO 8601.
//!
//! Some Rust types reach beyond the years -9999 to 9999. Such a value is `@` and its stored number.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::{DateTimeParser, Pieces, PiecesOffset};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};
use record_layer::dynamic::Value;
use record_layer::schema::Scalar;

use super::{ParseOptions, append};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const NANOS_PER_DAY: i128 = 86_400 * 1_000_000_000;

pub fn parse_time_zone(name: &str) -> Result<TimeZone, jiff::Error> {
    DateTimeParser::new().parse_time_zone(name)
}

/// Appends `value`, if it is a date, a time or a duration.
pub fn write(value: &Value<'_>, out: &mut Vec<u8>) -> Option<()> {
    let span = SignedDuration::try_from_nanos_i128;
    let civil = |nanos| EPOCH.checked_add(span(nanos)?).ok();
    let (count, written) = match *value {
        Value::Timestamp(nanos) => {
            let instant = span(nanos).and_then(|span| Timestamp::from_duration(span).ok());
            (nanos, instant.map(|instant| append(out, instant)))
        }
        Value::Date(days) => {
            let start = days.checked_mul(NANOS_PER_DAY).and_then(civil);
            (days, start.map(|start| append(out, start.date())))
        }
        Value::Time(nanos) => {
            let datetime = civil(nanos).filter(|datetime| datetime.date() == EPOCH.date());
            (nanos, datetime.map(|datetime| append(out, datetime.time())))
        }
        Value::DateTime(nanos) => (nanos, civil(nanos).map(|datetime| append(out, datetime))),
        Value::Duration(nanos) => (nanos, span(nanos).map(|span| append(out, span))),
        _ => return None,
    };
    if written.is_none() {
        append(out, format_args!("@{count}"));
    }
    Some(())
}

pub fn parse(scalar: Scalar, text: &str, parse_options: &ParseOptions) -> Result<Value<'static>> {
    type Read = fn(&str, &ParseOptions) -> Result<i128>;
    let (make, read): (fn(_) -> _, Read) = match scalar {
        Scalar::Timestamp => (Value::Timestamp, parse_timestamp),
        Scalar::Date => (Value::Date, parse_date),
        Scalar::Time => (Value::Time, parse_time),
        Scalar::DateTime => (Value::DateTime, parse_civil_datetime),
        _ => (Value::Duration, parse_duration),
    };
    Ok(make(match text.strip_prefix('@') {
        Some(count) => count.parse()?,
        None => read(text, parse_options)?,
    }))
}

fn parse_timestamp(text: &str, parse_options: &ParseOptions) -> Result<i128> {
    let ParsedDateTime { civil, offset, zone } = parse_datetime(text, parse_options)?;
    let instant = match (offset, zone.as_ref().or(parse_options.time_zone.as_ref())) {
        (Some(offset), _) => offset.to_timestamp(civil)?,
        (None, Some(zone)) => zone.to_ambiguous_timestamp(civil).unambiguous()?,
        _ => bail!("the offset is missing; add one such as Z or +01:00, or pass --time-zone"),
    };
    if let (Some(offset), Some(zone)) = (offset, zone) {
        // RFC 9557 rounds an offset to minutes.
        let expected = zone.to_offset(instant);
        let is_consistent = (offset.seconds() - expected.seconds()).abs() <= 30;
        ensure!(is_consistent, "the offset {offset} does not match the zone's offset {expected}");
    }
    Ok(instant.as_nanosecond())
}

fn parse_civil_datetime(text: &str, parse_options: &ParseOptions) -> Result<i128> {
    let ParsedDateTime { civil, offset: None, zone: None } = parse_datetime(text, parse_options)?
    else {
        bail!("the field has no zone, so the offset would be lost");
    };
    Ok(civil.duration_since(EPOCH).as_nanos())
}

fn parse_date(text: &str, parse_options: &ParseOptions) -> Result<i128> {
    let civil = parse_datetime(text, parse_options)?.civil;
    ensure!(civil.time() == Time::midnight(), "the time of day would be lost");
    Ok(civil.duration_since(EPOCH).as_nanos() / NANOS_PER_DAY)
}

fn parse_time(text: &str, _: &ParseOptions) -> Result<i128> {
    let formats = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];
    let parse = |text: &str| formats.iter().find_map(|format| Time::strptime(format, text).ok());
    let time = parse(text).context("write it as 13:45:00")?;
    reject_leap_second(text, time, parse)?;
    Ok(time.duration_since(Time::midnight()).as_nanos())
}

fn parse_duration(text: &str, _: &ParseOptions) -> Result<i128> {
    let duration = text.parse().ok().map(|duration: SignedDuration| duration.as_nanos());
    duration
        .or_else(|| parse_interval(text))
        .context("write it as PT1H30M, 1h 30m or 2 days 01:30:00; months have no fixed length")
}

/// Parses PostgreSQL's `3 days -01:30:00`, in which each part has its own sign, to nanoseconds.
fn parse_interval(text: &str) -> Option<i128> {
    let (days, rest) = text.split_once(" day")?;
    let clock = match rest.strip_prefix('s').unwrap_or(rest).trim_start() {
        "" => SignedDuration::ZERO,
        clock if clock.contains(':') && !clock.contains(' ') => clock.parse().ok()?,
        _ => return None,
    };
    Some(i128::from(days.parse::<i64>().ok()?) * NANOS_PER_DAY + clock.as_nanos())
}

/// jiff parses second 60 as 59. To find out whether it did, in any format, this replaces each `60`
/// in `text` with `58` and checks whether the parsed second follows.
fn reject_leap_second(text: &str, time: Time, parse: impl Fn(&str) -> Option<Time>) -> Result<()> {
    let is_second = |(offset, _)| {
        let changed = format!("{}58{}", &text[..offset], &text[offset + 2..]);
        parse(&changed).is_some_and(|time| time.second() == 58)
    };
    let is_leap_second = time.second() == 59 && text.match_indices("60").any(is_second);
    ensure!(!is_leap_second, "a leap second cannot be stored");
    Ok(())
}

struct ParsedDateTime {
    /// At midnight if the text has no time of day.
    civil: DateTime,
    offset: Option<Offset>,
    zone: Option<TimeZone>,
}

fn parse_datetime(text: &str, parse_options: &ParseOptions) -> Result<ParsedDateTime> {
    for format in &parse_options.date_format {
        let Ok(parts) = BrokenDownTime::parse(format, text) else { continue };
        if let Some(instant) = parts.timestamp() {
            let civil = Offset::UTC.to_datetime(instant);
            return Ok(ParsedDateTime { civil, offset: Some(Offset::UTC), zone: None });
        }
        // `%Y` also takes two digits, which nobody means as the first century.
        ensure!(parts.year().is_none_or(|year| year >= 100), "use %y for a year of two digits");
        let (civil, zone) =
            (parts.to_datetime()?, parts.iana_time_zone().map(parse_time_zone).transpose()?);
        reject_leap_second(text, civil.time(), |text| Time::strptime(format, text).ok())?;
        return Ok(ParsedDateTime { civil, offset: parts.offset(), zone });
    }
    let text = &*convert_era(text);
    let pieces = Pieces::parse(text).ok().context(
        "write a real date as 2027-01-31 or 2027-01-31T13:45:00Z, or describe its form with \
         --date-format, such as '%d/%m/%Y %H:%M'",
    )?;
    let time = pieces.time().unwrap_or(Time::midnight());
    reject_leap_second(text, time, |text| Pieces::parse(text).ok()?.time())?;
    // `Z` gives the instant and leaves the local offset open, so it matches any zone.
    let is_zulu = matches!(pieces.offset(), Some(PiecesOffset::Zulu));
    let zone = if is_zulu { None } else { pieces.to_time_zone()? };
    let civil = pieces.date().to_datetime(time);
    Ok(ParsedDateTime { civil, offset: pieces.to_numeric_offset(), zone })
}

/// Rewrites PostgreSQL's `0044-03-15 BC` in ISO 8601, where 1 BC is year 0.
fn convert_era(text: &str) -> Cow<'_, str> {
    let converted = text.strip_suffix(" BC").and_then(|date| {
        let (year, rest) = date.split_once('-')?;
        let year = 1 - i32::from(year.parse::<std::num::NonZero<u16>>().ok()?.get());
        Some(format!("{year:+07}-{rest}"))
    });
    converted.map_or(text.into(), Cow::Owned)
}
