//! The dates and times of `jiff`.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::between;
use crate::codec::row::{Decoder, Encoder};
use crate::codec::time_zone::parse_time_zone;
use crate::error::{Result, error};
use crate::field::Field;
use crate::field::shape_builder::ShapeBuilder;
use crate::types::descriptor::{Domain, Member, Members, Node};
use crate::types::scalar::Scalar;

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const HOURS_PER_DAY: i64 = 24;

scalar! {
    Timestamp as i128, Timestamp,
    domain: between(Timestamp::MIN, Timestamp::MAX),
    encode: |instant| Ok(instant.as_nanosecond()),
    decode: |nanos| Timestamp::from_duration(SignedDuration::try_from_nanos_i128(nanos)?).ok(),
}

scalar! {
    Date as i128, Date,
    domain: between(Date::MIN, Date::MAX),
    encode: |date| Ok((date.duration_since(EPOCH.date()).as_hours() / HOURS_PER_DAY).into()),
    decode: |days| {
        let hours = i64::try_from(days).ok()?.checked_mul(HOURS_PER_DAY)?;
        EPOCH.date().checked_add(SignedDuration::try_from_hours(hours)?).ok()
    },
}

scalar! {
    Time as i128, Time,
    domain: between(Time::MIN, Time::MAX),
    encode: |time| Ok(time.duration_since(Time::midnight()).as_nanos()),
    decode: |nanos| Time::midnight().checked_add(SignedDuration::try_from_nanos_i128(nanos)?).ok(),
}

scalar! {
    DateTime as i128, DateTime,
    domain: between(DateTime::MIN, DateTime::MAX),
    encode: |moment| Ok(moment.duration_since(EPOCH).as_nanos()),
    decode: |nanos| EPOCH.checked_add(SignedDuration::try_from_nanos_i128(nanos)?).ok(),
}

scalar! {
    SignedDuration as i128, Duration + Summable,
    domain: between(SignedDuration::MIN, SignedDuration::MAX),
    encode: |duration| Ok(duration.as_nanos()),
    decode: SignedDuration::try_from_nanos_i128,
}

// The instant and the zone are stored, and not the offset, so a change in a zone's rules leaves
// every value readable.
impl Field for ZonedDateTime {
    fn shape(shapes: &mut ShapeBuilder) -> Node {
        zoned_shape(shapes)
    }

    fn encode(&self, out: &mut Encoder) -> Result<()> {
        (self.timestamp(), zone_name(self.time_zone())?).encode(out)
    }

    fn decode(input: &mut Decoder<'_>) -> Result<Self> {
        let (instant, name) = <(Timestamp, String)>::decode(input)?;
        let zone = parse_time_zone(&name).map_err(|cause| {
            error!(
                SchemaMismatch,
                "the stored time zone {name:?} is unknown; update tzdata: {cause}"
            )
        })?;
        Ok(Self::new(instant, zone))
    }
}

fn zoned_shape(shapes: &mut ShapeBuilder) -> Node {
    let zone = shapes.limited(Scalar::String, Domain::TimeZone);
    let zone = shapes.add(zone);
    let fields = vec![
        Member::new("timestamp", shapes.of::<Timestamp>(), &[]),
        Member::new("time_zone", zone, &[]),
    ];
    Node::Struct(Members::new(fields, &[]))
}

/// The text from which `zone` can be found again.
fn zone_name(zone: &TimeZone) -> Result<String> {
    let name = DateTimePrinter::new().time_zone_to_string(zone);
    name.and_then(|name| parse_time_zone(&name).map(|_| name))
        .map_err(|cause| error!(InvalidInput, "this time zone could not be read back: {cause}"))
}
