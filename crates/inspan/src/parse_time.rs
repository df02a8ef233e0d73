//! Parses the times of `--at` and `--since`.

use inspan_config::parse_duration;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

const FORMS: &str =
    "expected a time such as 02:30, \"tomorrow 9:00\", \"2027-01-31 18:00\", \"in 2h\" or now";

pub(crate) fn parse(text: &str) -> Result<Timestamp, String> {
    read(text, Timestamp::now(), &TimeZone::system())
}

fn read(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
    let text = text.trim();
    let lower = text.to_lowercase();
    let today = zone.to_datetime(now).date();
    let local =
        |time: DateTime, zone: &TimeZone| zone.to_ambiguous_timestamp(time).compatible().ok();
    let on_day = |days: u8, clock: &str| {
        let date = if days == 0 { today } else { today.tomorrow().ok()? };
        local(date.to_datetime(clock_time(clock)?), zone)
    };
    let dated = || {
        let zone = Pieces::parse(text).ok()?.to_time_zone().ok()?.unwrap_or_else(|| zone.clone());
        text.parse().ok().or_else(|| local(text.parse().ok()?, &zone))
    };
    let duration = lower.strip_prefix("in ").or(lower.strip_prefix('+')).unwrap_or(&lower);
    let time = match lower.split_once(' ') {
        _ if lower == "now" => return Ok(now),
        Some(("today", clock)) => on_day(0, clock),
        Some(("tomorrow", clock)) => on_day(1, clock),
        _ if clock_time(&lower).is_some() => {
            on_day(0, &lower).filter(|time| *time > now).or(on_day(1, &lower))
        }
        // A bare number could be an hour, or seconds.
        _ if duration.ends_with(char::is_alphabetic) && parse_duration(duration).is_ok() => {
            parse_duration(duration).ok().and_then(|duration| now.checked_add(duration).ok())
        }
        _ => dated(),
    };
    match time.ok_or(FORMS)? {
        time if now.duration_since(time).as_secs() > 60 => Err("that time has passed".to_owned()),
        time => Ok(time),
    }
}

pub(crate) fn past(text: &str) -> Result<Timestamp, String> {
    read_past(text, Timestamp::now(), &TimeZone::system())
}

fn read_past(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
    let text = text.trim();
    let lower = text.to_lowercase();
    let today = zone.to_datetime(now).date();
    let local = |time: DateTime| zone.to_ambiguous_timestamp(time).compatible().ok();
    let at = |date: Option<Date>, clock: &str| {
        let time = if clock.is_empty() { Time::midnight() } else { clock_time(clock)? };
        local(date?.to_datetime(time))
    };
    let duration = lower.trim_end_matches(" ago");
    let time = if let Some(clock) = lower.strip_prefix("yesterday") {
        at(today.yesterday().ok(), clock)
    } else if let Some(clock) = lower.strip_prefix("today") {
        at(Some(today), clock)
    } else if clock_time(&lower).is_some() {
        at(Some(today), &lower).filter(|time| *time <= now).or(at(today.yesterday().ok(), &lower))
    } else if duration.ends_with(char::is_alphabetic)
        && let Ok(ago) = parse_duration(duration)
    {
        Some(now.checked_sub(ago).unwrap_or(Timestamp::UNIX_EPOCH))
    } else {
        text.parse().ok().or_else(|| local(text.parse().ok()?))
    };
    match time.ok_or("expected a time such as 8h, 22:00, yesterday or \"2027-01-31 18:00\"")? {
        time if time > now => Err("that time is in the future".to_owned()),
        time => Ok(time),
    }
}

fn clock_time(text: &str) -> Option<Time> {
    let text = text.trim().trim_start_matches("at ").replace(' ', "");
    let formats = ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I%p"];
    formats.into_iter().find_map(|format| Time::strptime(format, &text).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_past_time_is_the_most_recent_one_that_fits() {
        let now = "2027-01-10T12:00Z".parse().unwrap();
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let read =
            |text| read_past(text, now, &zone).map(|time| time.strftime("%d %H:%M").to_string());
        let cases = [
            ("8h", "10 04:00"),
            ("2d ago", "08 12:00"),
            ("22:00", "09 21:00"),
            ("9am", "10 08:00"),
            ("Yesterday", "08 23:00"),
            ("2027-01-05", "04 23:00"),
        ];
        cases
            .into_iter()
            .for_each(|(text, expected)| assert_eq!(read(text).unwrap(), expected, "{text}"));
        assert!(["", "8", "today 23:00", "2030-01-01"].map(read).iter().all(Result::is_err));
    }

    #[test]
    fn a_time_is_read_in_the_local_zone_and_must_be_in_the_future() {
        let now = "2027-01-10T12:00Z".parse().unwrap();
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        let cases = [
            ("14:30", "01-10 13:30"),
            ("2:30", "01-11 01:30"),
            ("9pm", "01-10 20:00"),
            ("Tomorrow at 9:00", "01-11 08:00"),
            ("in 90m", "01-10 13:30"),
            ("2h", "01-10 14:00"),
            ("2027-01-31 18:00", "01-31 17:00"),
            ("2027-01-31", "01-30 23:00"),
            ("2027-01-31T18:00Z", "01-31 18:00"),
            ("2027-01-31T18:00[Asia/Tokyo]", "01-31 09:00"),
        ];
        for (text, expected) in cases {
            assert_eq!(
                read(text, now, &zone).unwrap().strftime("%m-%d %H:%M").to_string(),
                expected,
                "{text}"
            );
        }
        for text in
            ["", "9", "25:00", "today 9:00", "2026-01-01", "soon", "2027-01-31T18:00[Mars/Base]"]
        {
            assert!(read(text, now, &zone).is_err(), "{text}");
        }
    }
}
