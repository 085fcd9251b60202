//! Times and periods as people ask for them.

use jiff::civil::{self, Date, ISOWeekDate, Weekday};

use super::Error;
use crate::model::time::{DAY, HOUR, clamp};
use crate::model::{Calendar, Every, Span, Time};

/// Reads a time in any of Slurm's forms, or RFC 3339. Unlike Slurm, it refuses days that do not exist.
pub fn time(text: &str, calendar: &Calendar, now: Time) -> Result<Time, Error> {
    let lower = text.trim().to_lowercase();
    let time = if let Some(offset) = lower.strip_prefix("now") {
        offset_seconds(offset).map(|seconds| clamp(i64::from(now).saturating_add(seconds)))
    } else if let Some(seconds) = lower.strip_prefix("uts") {
        seconds.parse().ok()
    } else if let Ok(instant) = text.trim().parse::<jiff::Timestamp>() {
        Some(clamp(instant.as_second()))
    } else {
        date_and_clock(&lower, calendar.zone.civil(now).date()).map(|civil| calendar.zone.instant(civil))
    };
    time.ok_or_else(|| Error::Time(text.to_owned()))
}

/// Reads a length of time such as `90`, `2hours` or `1d`.
pub fn seconds(text: &str) -> Option<u32> {
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let units = [("seconds", 1), ("minutes", 60), ("hours", HOUR), ("days", DAY), ("weeks", 7 * DAY)];
    let (_, length) = units.into_iter().find(|(name, _)| name.starts_with(unit.trim()))?;
    count.parse::<u32>().ok()?.checked_mul(length)
}

fn offset_seconds(text: &str) -> Option<i64> {
    match text.split_at_checked(1) {
        None => text.is_empty().then_some(0),
        Some(("+", length)) => seconds(length).map(i64::from),
        Some(("-", length)) => seconds(length).map(|seconds| -i64::from(seconds)),
        Some(_) => None,
    }
}

fn date_and_clock(text: &str, today: Date) -> Option<civil::DateTime> {
    let midnight = civil::Time::midnight();
    let whole = date(text, today).map(|date| (date, midnight)).or_else(|| Some((today, clock(text)?)));
    let split = |(at, _): (usize, &str)| Some((date(&text[..at], today)?, clock(&text[at + 1..])?));
    let (date, clock) = whole.or_else(|| text.rmatch_indices(['t', ' ', '-']).find_map(split))?;
    Some(date.at(clock.hour(), clock.minute(), clock.second(), 0))
}

fn numbers<'a>(parts: impl Iterator<Item = &'a str>) -> Option<Vec<i16>> {
    parts.map(|part| part.bytes().all(|byte| byte.is_ascii_digit()).then(|| part.parse().ok())?).collect()
}

fn date(text: &str, today: Date) -> Option<Date> {
    let build = |year, month: i16, day: i16| Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
    let parts = match text {
        "today" => return Some(today),
        "tomorrow" => return today.tomorrow().ok(),
        "yesterday" => return today.yesterday().ok(),
        _ if text.contains('-') => {
            let [year @ 1970..=9999, month, day] = numbers(text.split('-'))?[..] else { return None };
            return build(year, month, day);
        }
        _ if text.contains(['/', '.']) => numbers(text.split(['/', '.']))?,
        _ if matches!(text.len(), 4 | 6) => {
            numbers((0..text.len() / 2).map(|at| text.get(2 * at..2 * at + 2).unwrap_or("")))?
        }
        _ => return None,
    };
    match parts[..] {
        [month, day] => build(today.year() - i16::from(month > today.month().into()), month, day),
        [month, day, year @ ..100] => build(2000 + year, month, day),
        _ => None,
    }
}

fn clock(text: &str) -> Option<civil::Time> {
    let named = [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
    if let Some(&(_, hour)) = named.iter().find(|(name, _)| *name == text) {
        return Some(civil::time(hour, 0, 0, 0));
    }
    let digits = text.trim_end_matches("am").trim_end_matches("pm");
    let (hour, minute, second) = match numbers(digits.trim_end().split(':'))?[..] {
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match &text[digits.len()..] {
        "" => hour,
        half if (1..=12).contains(&hour) => hour % 12 + if half == "pm" { 12 } else { 0 },
        _ => return None,
    };
    civil::Time::new(hour.try_into().ok()?, minute.try_into().ok()?, second.try_into().ok()?, 0).ok()
}

/// Reads the name of a period. A fiscal year is named after the year in which it ends.
pub fn period(text: &str, calendar: &Calendar, now: Time) -> Result<Span, Error> {
    let lower = text.trim().to_lowercase();
    let period = relative_period(&lower, calendar, now).or_else(|| dated_period(&lower, calendar));
    period.filter(|period| !period.is_empty()).ok_or_else(|| Error::Period(text.to_owned()))
}

fn relative_period(text: &str, calendar: &Calendar, now: Time) -> Option<Span> {
    let (which, length) = match text {
        "today" => ("this", "day"),
        "yesterday" => ("last", "day"),
        _ => text.split_once(['-', ' ', '_'])?,
    };
    let ahead = [("this", 0), ("last", -1)].into_iter().find(|&(name, _)| name == which)?.1;
    let every = Every::NAMES.into_iter().find(|&(name, _)| name == length.replace("fy", "fiscal-year"))?.1;
    Some(Span::new(calendar.start(every, now, ahead), calendar.start(every, now, ahead + 1)))
}

fn dated_period(text: &str, calendar: &Calendar) -> Option<Span> {
    let fiscal = text.strip_prefix("fy");
    let (year, rest) = fiscal.unwrap_or(text).split_at_checked(4)?;
    let year: i16 = year.parse().ok().filter(|year| (1970..2106).contains(year))?;
    let rest = rest.trim_prefix('-');
    let first = |month: i8| Date::new(year, month, 1).ok();
    let quarter = || rest.strip_prefix('q')?.parse::<i8>().ok().filter(|quarter| (1..=4).contains(quarter));
    if fiscal.is_some() {
        let year = calendar.period(Every::FiscalYear, calendar.midnight(first(1)?));
        let after = |quarters: i8| calendar.start(Every::Month, year.start, 3 * i64::from(quarters));
        return if rest.is_empty() { Some(year) } else { quarter().map(|at| Span::new(after(at - 1), after(at))) };
    }
    let (every, day) = if rest.is_empty() {
        (Every::Year, first(1)?)
    } else if let Some(quarter) = quarter() {
        (Every::Quarter, first(3 * quarter - 2)?)
    } else if let Some(week) = rest.strip_prefix('w') {
        (Every::Week, ISOWeekDate::new(year, week.parse().ok()?, Weekday::Monday).ok()?.date())
    } else if let Some((month, day)) = rest.split_once('-') {
        (Every::Day, Date::new(year, month.parse().ok()?, day.parse().ok()?).ok()?)
    } else {
        (Every::Month, first(rest.parse().ok()?)?)
    };
    Some(calendar.period(every, calendar.midnight(day)))
}
