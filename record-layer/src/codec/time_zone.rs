//! Resolving the name of a stored time zone.

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{TimeZone, TimeZoneDatabase};

use crate::error::Result;

/// Parses an IANA name, a fixed offset or a POSIX rule.
///
/// The system's database takes precedence, since it receives rule updates. The bundled one keeps
/// records readable on a system that lacks a zone, as minimal container images do.
pub(crate) fn parse_time_zone(name: &str) -> Result<TimeZone, jiff::Error> {
    let parser = DateTimeParser::new();
    parser
        .parse_time_zone(name)
        .or_else(|_| parser.parse_time_zone_with(&TimeZoneDatabase::bundled(), name))
}
