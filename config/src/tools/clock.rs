//! `clock`

use jiff::tz::{TimeZone, TimeZoneDatabase};
use muster_agent::text::{excerpt, nearest};
use muster_proto::EffectClass::Read;
use serde_json::json;

use super::{Kit, Member, ToolKind};
use crate::document::{Node, Result, Table};
use crate::settings;

#[derive(Clone, Debug)]
pub struct ClockSettings {
    /// For a call that names none.
    pub zone: TimeZone,
}

impl ClockSettings {
    pub(super) fn describe(&self) -> String {
        format!("clock, in {}", self.zone.iana_name().unwrap_or_default())
    }
}

/// From the database in the binary, so that all workers agree whatever their systems have.
pub fn time_zone(name: &str) -> std::result::Result<TimeZone, String> {
    let database = TimeZoneDatabase::bundled();
    database.get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| {
        let names: Vec<String> = database.available().map(|name| name.to_string()).collect();
        let city = name.rsplit('/').next().unwrap_or_default().trim().replace(' ', "_");
        let is_city = |name: &&str| name.rsplit('/').next().is_some_and(|last| last.eq_ignore_ascii_case(&city));
        let names = || names.iter().map(String::as_str);
        let advice = match names().find(is_city).or_else(|| nearest(name, names())) {
            Some(near) => format!("Did you mean `{near}`?"),
            None => "Use an IANA name, such as `Europe/Oslo`.".to_owned(),
        };
        format!("there is no time zone `{}`. {advice}", excerpt(name, 100))
    })
}

pub(super) fn read(node: Node<'_>, _: &Table<'_>) -> Result<Kit> {
    let zone = |node| time_zone(&settings::expanded(node)?).map_err(|fault| Node::error(node, fault));
    let zone = node.table(&["zone"])?.optional("zone", zone)?.unwrap_or(TimeZone::UTC);
    let description = format!("An IANA time zone. Default: {}", zone.iana_name().unwrap_or_default());
    let named = json!({"type": "string", "description": description});
    let time = json!({"type": "string", "description": "Such as 2026-03-01T15:00, or with an offset: …T15:00+01:00"});
    let conversion = json!({"time": time, "from": named, "to": named});
    let members = vec![
        Member::built_in("now", "Get the current date and time.", Read, json!({"zone": named}), &[]),
        Member::built_in("convert", "Convert a date and time to another time zone.", Read, conversion, &["time"]),
    ];
    Ok(Kit { kind: ToolKind::Clock(ClockSettings { zone }), members })
}
