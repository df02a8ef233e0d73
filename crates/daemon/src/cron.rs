//! When a schedule's rule next fires.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use inspan_core::schedule::CronRule;
use inspan_core::{UserError, text};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use jiff::tz::TimeZoneDatabase;

const EXAMPLE: &str = "give five fields in quotes (minute, hour, day, month, weekday), such as \
    \"30 2 * * mon-fri\"; or @hourly, @daily, @weekly, @monthly or @yearly";

const FIELDS: [&str; 5] = [
    "a minute (0 to 59)",
    "an hour (0 to 23)",
    "a day (1 to 31)",
    "a month (1 to 12)",
    "a weekday (0 to 7)",
];

/// A parsed cron rule, with its time zone.
pub(crate) struct CronSchedule {
    cron: Cron,
    pub(crate) zone: TimeZone,
}

impl CronSchedule {
    pub(crate) fn of(rule: &CronRule) -> Result<Self, UserError> {
        let refuse = |why: String| {
            UserError::bad_input(
                format!("`{}` is not a rule: {why}", text::subject(&rule.cron)),
                EXAMPLE,
            )
        };
        let fields = rule.cron.split_whitespace().count();
        if fields != 5 && !rule.cron.trim().starts_with('@') || rule.cron.len() > 1_000 {
            return Err(refuse(format!("it has {}", text::count(fields, "field"))));
        }
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let parser = parser.sloppy_ranges(true).build();
        let text = normalised(&rule.cron);
        let cron = parser.parse(&text).map_err(|_| {
            let mut fields = text.split_whitespace().zip(FIELDS).enumerate();
            let is_valid = |at: usize, field| {
                let mut alone = ["*"; 5];
                alone[at] = field;
                parser.parse(&alone.join(" ")).is_ok()
            };
            refuse(match fields.find(|(at, (field, _))| !is_valid(*at, field)) {
                Some((_, (field, what))) if !field.starts_with('@') => {
                    format!("`{field}` is not {what}, or a rising range, list or step of them")
                }
                _ => "there is no such name".to_owned(),
            })
        })?;
        let zone = match &rule.zone {
            None => TimeZone::system(),
            Some(name) => zone_named(name).map_err(|_| {
                let message = format!("there is no time zone `{}`", text::subject(name));
                UserError::bad_input(message, "give --tz a name such as Europe/Lisbon or UTC")
            })?,
        };
        Ok(Self { cron, zone })
    }

    /// The rule is read on the wall clock. A time that the clocks skip fires as much later as they
    /// jump, and one that they repeat fires the first time.
    pub(crate) fn after(&self, now: Timestamp) -> Option<Timestamp> {
        // A skipped time that has yet to fire is behind the wall clock, by at most the jump.
        let earlier = now.checked_sub(std::time::Duration::from_secs(3 * 3_600)).ok()?;
        let mut wall = self.zone.to_datetime(earlier);
        let times = std::iter::from_fn(|| {
            wall = self.cron.find_next_occurrence(&wall, false).ok()?;
            Some((wall, self.zone.to_ambiguous_timestamp(wall).compatible().ok()?))
        });
        let mut soonest: Option<Timestamp> = None;
        for (wall, time) in times.filter(|(_, time)| *time > now) {
            soonest = Some(soonest.map_or(time, |soonest| soonest.min(time)));
            if self.zone.to_datetime(time) == wall {
                break;
            }
        }
        soonest
    }

    pub(crate) fn describe(&self) -> String {
        self.cron.describe().trim_end_matches('.').replace("At every", "Every")
    }
}

pub(crate) fn first_firing(rule: &CronRule) -> Result<Timestamp, UserError> {
    CronSchedule::of(rule)?.after(Timestamp::now()).ok_or_else(|| {
        UserError::bad_input(
            format!("`{}` can never fire", rule.cron),
            "choose a day that exists in those months",
        )
    })
}

/// Shortens the names of days and months to the three letters that cron uses.
fn normalised(rule: &str) -> String {
    const NAMES: &str = "sunday monday tuesday wednesday thursday friday saturday january february \
        march april june july august september october november december";
    let rule = rule.to_lowercase().replace("@midnight", "@daily");
    NAMES.split(' ').fold(rule, |rule, name| rule.replace(name, &name[..3]))
}

/// Browsers still give some zones their old names, which many systems no longer install.
fn zone_named(name: &str) -> Result<TimeZone, jiff::Error> {
    TimeZone::get(name).or_else(|_| TimeZoneDatabase::bundled().get(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(cron: &str, from: &str, count: usize) -> Vec<String> {
        let recurrence = CronSchedule::of(&CronRule {
            cron: cron.into(),
            zone: Some("America/New_York".into()),
        });
        let recurrence = recurrence.unwrap();
        let times = std::iter::successors(from.parse().ok(), |now| recurrence.after(*now));
        times.skip(1).take(count).map(|time| time.strftime("%m-%d %H:%M").to_string()).collect()
    }

    #[test]
    fn a_time_that_the_clocks_skip_fires_once() {
        // At 07:00 UTC on 14 March 2027, 02:00 becomes 03:00.
        assert_eq!(
            firings("30 2 * * *", "2027-03-13T00:00Z", 3),
            ["03-13 07:30", "03-14 07:30", "03-15 06:30"]
        );
        assert_eq!(firings("30 2 * * *", "2027-03-14T07:10Z", 1), ["03-14 07:30"]);
        assert_eq!(firings("30 2,3 * * *", "2027-03-14T00:00Z", 2), ["03-14 07:30", "03-15 06:30"]);
        assert_eq!(
            firings("*/30 * * * *", "2027-03-14T06:00Z", 4),
            ["03-14 06:30", "03-14 07:00", "03-14 07:30", "03-14 08:00"]
        );
    }

    #[test]
    fn a_time_that_the_clocks_repeat_fires_once() {
        // At 06:00 UTC on 7 November 2027, 02:00 becomes 01:00.
        assert_eq!(firings("30 1 * * *", "2027-11-07T00:00Z", 2), ["11-07 05:30", "11-08 06:30"]);
        assert_eq!(firings("30 1 * * *", "2027-11-07T06:10Z", 1), ["11-08 06:30"]);
    }

    #[test]
    fn names_are_read_in_any_case_and_length() {
        for rule in ["0 9 * jan MON", "0 9 * January monday", "0 9 * 1 1", " 0  9 * JAN Mon-mon"] {
            assert_eq!(firings(rule, "2026-12-25T00:00Z", 1), ["01-04 14:00"], "{rule}");
        }
        for rule in ["@daily", "@DAILY", "@midnight"] {
            assert_eq!(firings(rule, "2026-12-25T00:00Z", 1), ["12-25 05:00"], "{rule}");
        }
        assert_eq!(firings("0 0 * * 7", "2026-12-25T00:00Z", 1), ["12-27 05:00"]);
        assert_eq!(
            firings("0 0 * * fri-sun", "2026-12-25T06:00Z", 2),
            ["12-26 05:00", "12-27 05:00"]
        );
    }

    #[test]
    fn a_rare_day_is_found_and_an_impossible_one_is_not() {
        assert_eq!(firings("0 0 29 2 *", "2026-12-25T00:00Z", 1), ["02-29 05:00"]);
        assert_eq!(firings("0 0 30 2 *", "2026-12-25T00:00Z", 1), [""; 0]);
    }
}
