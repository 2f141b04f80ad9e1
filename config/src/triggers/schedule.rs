//! When a schedule's goals are due.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::document::{Node, Result, Table};
use crate::{settings, time_zone};

pub(super) const KEYS: &[&str] = &["time_zone", "overlap", "missed"];
/// A tick that is later than this was missed.
const GRACE_MS: u64 = 60_000;
const MOST_MISSED: usize = 1000;

#[derive(Clone, Debug)]
pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
    /// Changes whenever the ticks do.
    pub identity: String,
    pub overlap: Overlap,
    missed: Missed,
}

/// What becomes of a tick while the goal of the last one is open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Overlap {
    Skip,
    Wait,
    Cancel,
    Allow,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Missed {
    Skip,
    Latest,
    All,
}

pub(super) fn read(cron: Node<'_>, table: &Table<'_>) -> Result<Schedule> {
    let text = settings::expanded(cron)?;
    // As in Vixie cron, so that `30 1,2 * * *` is neither doubled nor lost when the clocks change.
    let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let overlaps =
        [("skip", Overlap::Skip), ("wait", Overlap::Wait), ("cancel", Overlap::Cancel), ("allow", Overlap::Allow)];
    let misses = [("skip", Missed::Skip), ("latest", Missed::Latest), ("all", Missed::All)];
    let zone =
        table.optional("time_zone", |node| time_zone(&settings::expanded(node)?).map_err(|fault| node.error(fault)))?;
    let schedule = Schedule {
        cron: parser.parse(&text).map_err(|fault| cron.error(format!("this is not a cron expression: {fault}")))?,
        identity: format!("{text} {}", zone.as_ref().and_then(TimeZone::iana_name).unwrap_or("UTC")),
        zone: zone.unwrap_or(TimeZone::UTC),
        overlap: table.optional("overlap", |node| node.choice(&overlaps))?.unwrap_or(Overlap::Skip),
        missed: table.optional("missed", |node| node.choice(&misses))?.unwrap_or(Missed::Latest),
    };
    schedule.after(0).map(|_| schedule).ok_or_else(|| cron.error("no date fits this, so it would never fire."))
}

impl Schedule {
    fn zoned(&self, ms: u64) -> Option<jiff::ZonedDateTime> {
        Some(Timestamp::from_second(i64::try_from(ms / 1000).ok()?).ok()?.to_zoned_datetime(self.zone.clone()))
    }

    pub fn after(&self, ms: u64) -> Option<u64> {
        self.cron.find_next_occurrence(&self.zoned(ms)?, false).ok()?.timestamp().as_millisecond().try_into().ok()
    }

    fn up_to(&self, ms: u64) -> Option<u64> {
        self.cron.find_previous_occurrence(&self.zoned(ms)?, true).ok()?.timestamp().as_millisecond().try_into().ok()
    }

    /// The ticks after `through_ms` that should have a goal by now, oldest first.
    pub fn due(&self, through_ms: u64, now_ms: u64) -> Vec<u64> {
        let ticks = std::iter::successors(self.up_to(now_ms), |tick| self.up_to(tick.checked_sub(1)?));
        let is_wanted = |(later_ones, tick): &(usize, u64)| {
            *tick > through_ms
                && (now_ms - tick <= GRACE_MS
                    || match self.missed {
                        Missed::Skip => false,
                        Missed::Latest => *later_ones == 0,
                        Missed::All => *later_ones < MOST_MISSED,
                    })
        };
        let mut due: Vec<u64> = ticks.enumerate().take_while(is_wanted).map(|(_, tick)| tick).collect();
        due.reverse();
        due
    }

    /// In RFC 3339, with the zone's offset.
    pub fn local_time(&self, ms: u64) -> String {
        self.zoned(ms).map(|time| time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;
    use crate::triggers::Source;

    fn schedule(keys: &str) -> Schedule {
        let project =
            format!("[agents.a]\nexternal = true\n[triggers.t]\ninput = 'x'\ntime_zone = 'Europe/Oslo'\n{keys}");
        match Config::parse(&project, "muster.toml").unwrap().triggers.swap_remove("t").unwrap().source {
            Source::Cron(schedule) => *schedule,
            _ => unreachable!(),
        }
    }

    fn ms(time: &str) -> u64 {
        time.parse::<Timestamp>().unwrap().as_millisecond() as u64
    }

    /// As a coordinator takes them: it sleeps until the next tick, and wakes a little late.
    fn fired(cron: &str, from: &str, until: &str) -> Vec<String> {
        let (schedule, mut through, mut fired) = (schedule(&format!("cron = '{cron}'")), ms(from), Vec::new());
        while let Some(now) = schedule.after(through).filter(|&tick| tick < ms(until)).map(|tick| tick + 17) {
            fired.extend(schedule.due(through, now).into_iter().map(|tick| schedule.local_time(tick)[8..].to_owned()));
            through = now;
        }
        fired
    }

    #[test]
    fn a_fixed_time_fires_once_a_day_across_both_changes_of_the_clocks() {
        let spring = fired("30 2 * * *", "2027-03-26T12:00Z", "2027-03-29T12:00Z");
        assert_eq!(spring, ["27T02:30:00+01:00", "28T03:00:00+02:00", "29T02:30:00+02:00"]);
        let autumn = fired("30 2 * * *", "2027-10-29T12:00Z", "2027-11-01T12:00Z");
        assert_eq!(autumn, ["30T02:30:00+02:00", "31T02:30:00+02:00", "01T02:30:00+01:00"]);
        assert_eq!(
            fired("30 1,2 * * *", "2027-10-30T12:00Z", "2027-10-31T12:00Z"),
            ["31T01:30:00+02:00", "31T02:30:00+02:00"]
        );
    }

    #[test]
    fn an_hourly_schedule_follows_real_hours_across_both_changes() {
        assert_eq!(
            fired("0 * * * *", "2027-03-27T23:30Z", "2027-03-28T01:30Z"),
            ["28T01:00:00+01:00", "28T03:00:00+02:00"]
        );
        let autumn = fired("0 * * * *", "2027-10-30T23:30Z", "2027-10-31T02:30Z");
        assert_eq!(autumn, ["31T02:00:00+02:00", "31T02:00:00+01:00", "31T03:00:00+01:00"]);
    }

    #[test]
    fn missed_ticks_follow_the_rule_and_the_repeated_hour_is_no_missed_tick() {
        let due = |missed: &str| {
            schedule(&format!("cron = '0 * * * *'\nmissed = '{missed}'"))
                .due(ms("2027-01-01T00:00Z"), ms("2027-01-01T03:30Z"))
        };
        assert_eq!((due("skip").len(), due("latest"), due("all").len()), (0, vec![ms("2027-01-01T03:00Z")], 3));
        assert_eq!(schedule("cron = '30 2 * * *'").due(ms("2027-10-31T00:30Z"), ms("2027-10-31T01:45Z")), [0; 0]);
        assert_eq!(
            schedule("cron = '30 2 * * *'").due(ms("2027-03-27T12:00Z"), ms("2027-03-28T12:00Z")),
            [ms("2027-03-28T01:00Z")]
        );
    }
}
