//! `clock` tools: the current time, and times in other zones.

use async_trait::async_trait;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, ZonedDateTime};
use muster_agent::text::excerpt;
use muster_config::{ClockSettings, time_zone};
use muster_proto::{Failure, ToolOutput, ToolWork};
use serde::Deserialize;
use serde_json::json;

use super::Tool;

pub(super) struct Clock(pub(super) ClockSettings);

#[derive(Deserialize)]
struct Arguments {
    time: Option<String>,
    from: Option<String>,
    #[serde(alias = "zone")]
    to: Option<String>,
}

#[async_trait]
impl Tool for Clock {
    async fn call(&self, work: ToolWork) -> Result<ToolOutput, Failure> {
        let time = self.time(super::arguments(&work)?).map_err(Failure::permanent)?;
        let result = json!({
            "time": time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
            "zone": time.time_zone().iana_name(),
            "weekday": time.strftime("%A").to_string(),
            "unix": time.timestamp().as_second(),
        });
        Ok(ToolOutput { text: result.to_string(), ..ToolOutput::default() })
    }
}

impl Clock {
    fn time(&self, Arguments { time, from, to }: Arguments) -> Result<ZonedDateTime, String> {
        let instant = match time {
            Some(time) => self.instant(time.trim(), from.as_deref())?,
            None => Timestamp::now(),
        };
        Ok(instant.to_zoned_datetime(self.zone(to.as_deref())?))
    }

    fn zone(&self, name: Option<&str>) -> Result<TimeZone, String> {
        name.map_or(Ok(self.0.zone.clone()), time_zone)
    }

    fn instant(&self, text: &str, from: Option<&str>) -> Result<Timestamp, String> {
        let unreadable = || format!("`{}` is not a date and time such as 2026-03-01T15:00", excerpt(text, 100));
        let pieces = Pieces::parse(text).ok().filter(|pieces| pieces.time_zone_annotation().is_none());
        let pieces = pieces.ok_or_else(unreadable)?;
        let (local, zone) = (pieces.date().to_datetime(pieces.time().ok_or_else(unreadable)?), self.zone(from)?);
        let name = zone.iana_name().unwrap_or_default();
        let offset = match (pieces.to_numeric_offset(), zone.to_ambiguous_timestamp(local).offset()) {
            (Some(offset), _) | (None, AmbiguousOffset::Unambiguous { offset }) => offset,
            (None, AmbiguousOffset::Gap { before, after }) => {
                return Err(format!(
                    "{local} does not exist in {name}: clocks go forward from UTC{before} to UTC{after}"
                ));
            }
            (None, AmbiguousOffset::Fold { before, after }) => {
                return Err(format!(
                    "{local} comes twice in {name}, as clocks go back. Write {local}{before} or {local}{after}"
                ));
            }
        };
        let instant = offset.to_timestamp(local).map_err(|error| error.to_string())?;
        match zone.to_offset(instant) {
            real if from.is_some() && real != offset => {
                Err(format!("{name} is at UTC{real} then, not UTC{offset}. Leave out the offset, or `from`"))
            }
            _ => Ok(instant),
        }
    }
}
