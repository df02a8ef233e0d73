//! When notices and briefs are due.

use std::time::Duration;

use inspan_config::QuietHours;
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;

/// Timers stop while the machine sleeps, so the wall clock is checked at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
/// A burst has ended once nothing has come for this long.
const BURST_GAP: Duration = Duration::from_secs(3);
const LONGEST_BURST: Duration = Duration::from_secs(20);

/// When the notices that came from `oldest` to `newest` are sent, as one message.
pub(super) fn end_of_burst(oldest: Timestamp, newest: Timestamp) -> Timestamp {
    (newest + BURST_GAP).min(oldest + LONGEST_BURST)
}

/// `None` outside the quiet hours.
pub(super) fn end_of_quiet(
    hours: QuietHours,
    now: Timestamp,
    zone: &TimeZone,
) -> Option<Timestamp> {
    next_of(&[hours.until], now, zone).filter(|_| hours.contains(zone.to_datetime(now).time()))
}

/// The first moment after `after` at which the clock shows one of `times`.
pub(super) fn next_of(times: &[Time], after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
    let today = zone.to_datetime(after).date();
    let days = [today, today.tomorrow().ok()?];
    let moments = days.iter().flat_map(|day| times.iter().map(|time| day.to_datetime(*time)));
    moments.filter_map(|moment| zone.to_timestamp(moment).ok()).filter(|time| *time > after).min()
}

/// It may return early, so the caller must look at the clock again.
pub(super) async fn sleep_towards(time: Option<Timestamp>) {
    let Some(time) = time else { return std::future::pending().await };
    let wait = Duration::try_from(time.duration_since(Timestamp::now())).unwrap_or_default();
    tokio::time::sleep(wait.min(LONGEST_SLEEP)).await;
}

#[cfg(test)]
mod tests {
    use jiff::civil::time;

    use super::*;

    fn end(from: i8, until: i8, now: &str) -> Option<String> {
        let hours = QuietHours { from: time(from, 0, 0, 0), until: time(until, 0, 0, 0) };
        let zone = TimeZone::get("America/New_York").unwrap();
        end_of_quiet(hours, now.parse().unwrap(), &zone).map(|end| end.to_string())
    }

    #[test]
    fn quiet_hours_may_cross_midnight_and_a_change_of_the_clocks() {
        assert_eq!(end(22, 7, "2027-03-13T21:59-05:00"), None);
        assert_eq!(end(22, 7, "2027-03-13T22:00-05:00").unwrap(), "2027-03-14T11:00:00Z");
        assert_eq!(end(22, 7, "2027-03-15T06:59-04:00").unwrap(), "2027-03-15T11:00:00Z");
        assert_eq!(end(22, 7, "2027-03-15T07:00-04:00"), None);
        assert_eq!(end(12, 13, "2027-03-15T12:30-04:00").unwrap(), "2027-03-15T17:00:00Z");
        assert_eq!(end(12, 13, "2027-03-15T23:00-04:00"), None);
    }

    #[test]
    fn a_burst_that_goes_on_is_sent_all_the_same() {
        let at = |second| Timestamp::from_second(second).unwrap();
        assert_eq!(end_of_burst(at(0), at(2)), at(5));
        assert_eq!(end_of_burst(at(0), at(19)), at(20));
    }
}
