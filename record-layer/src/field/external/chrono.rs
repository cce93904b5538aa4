//! The dates and times of `chrono`.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};

use super::{NANOS_PER_SECOND, between, join_nanos, split_nanos};
use crate::error::{Result, error};
use crate::types::descriptor::Domain;

/// Refuses a leap second, which would otherwise be read back as the second after it.
fn to_nanos(seconds: i64, time: &(impl Timelike + std::fmt::Debug)) -> Result<i128> {
    if i128::from(time.nanosecond()) >= NANOS_PER_SECOND {
        return Err(error!(InvalidInput, "{time:?} is in a leap second, which cannot be stored"));
    }
    Ok(join_nanos(seconds, time.nanosecond()))
}

fn instant(nanos: i128) -> Option<DateTime<Utc>> {
    let (seconds, nanos) = split_nanos(nanos)?;
    DateTime::from_timestamp(seconds, nanos)
}

scalar! {
    DateTime<Utc> as i128, Timestamp,
    domain: between(DateTime::<Utc>::MIN_UTC, DateTime::<Utc>::MAX_UTC),
    encode: |instant| to_nanos(instant.timestamp(), instant),
    decode: instant,
}

scalar! {
    NaiveDate as i128, Date,
    domain: between(NaiveDate::MIN, NaiveDate::MAX),
    encode: |date| Ok(date.to_epoch_days().into()),
    decode: |days| NaiveDate::from_epoch_days(days.try_into().ok()?),
}

scalar! {
    NaiveTime as i128, Time,
    domain: Domain::Between(0, 86_400 * NANOS_PER_SECOND - 1),
    encode: |time| to_nanos(time.num_seconds_from_midnight().into(), time),
    decode: |nanos| {
        let (seconds, nanos) = split_nanos(nanos)?;
        NaiveTime::from_num_seconds_from_midnight_opt(seconds, nanos)
    },
}

scalar! {
    NaiveDateTime as i128, DateTime,
    domain: between(NaiveDateTime::MIN, NaiveDateTime::MAX),
    encode: |moment| to_nanos(moment.and_utc().timestamp(), moment),
    decode: |nanos| Some(instant(nanos)?.naive_utc()),
}

scalar! {
    TimeDelta as i128, Duration + Summable,
    domain: between(TimeDelta::MIN, TimeDelta::MAX),
    encode: |delta| Ok(join_nanos(delta.num_seconds(), delta.subsec_nanos())),
    decode: |nanos| {
        let (seconds, nanos) = split_nanos(nanos)?;
        TimeDelta::new(seconds, nanos)
    },
}
