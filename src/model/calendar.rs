//! Where hours, days, weeks, months, quarters and years begin.

use jiff::ToSpan;
use jiff::civil::{Date, Weekday};

use super::time::{HOUR, clamp};
use super::{Span, Time, Zone};

/// The length of a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Every {
    Hour,
    Day,
    Week,
    Month,
    Quarter,
    Year,
    FiscalYear,
}

impl Every {
    pub const NAMES: [(&str, Every); 7] = [
        ("hour", Every::Hour),
        ("day", Every::Day),
        ("week", Every::Week),
        ("month", Every::Month),
        ("quarter", Every::Quarter),
        ("year", Every::Year),
        ("fiscal-year", Every::FiscalYear),
    ];

    pub fn name(self) -> &'static str {
        Every::NAMES[self as usize].0
    }
}

/// A site's calendar.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: Zone,
    pub week_start: Weekday,
    /// The month, from 1 to 12, in which the fiscal year begins.
    pub fiscal_year_start: i8,
}

impl Calendar {
    pub fn new(zone: Zone) -> Calendar {
        Calendar { zone, week_start: Weekday::Monday, fiscal_year_start: 1 }
    }

    pub fn midnight(&self, date: Date) -> Time {
        self.zone.instant(date.at(0, 0, 0, 0))
    }

    /// The whole period in which `time` lies.
    pub fn period(&self, every: Every, time: Time) -> Span {
        Span::new(self.start(every, time, 0), self.start(every, time, 1))
    }

    /// The start of the period that lies `ahead` periods after the one that holds `time`.
    pub fn start(&self, every: Every, time: Time, ahead: i64) -> Time {
        let date = self.zone.civil(time).date();
        let months = |length: i64, first: i8| {
            let into_period = i64::from(date.month() - first).rem_euclid(length);
            date.first_of_month().saturating_add((ahead * length - into_period).months())
        };
        self.midnight(match every {
            Every::Hour => {
                let into_hour = (i64::from(time) + self.zone.offset(time)).rem_euclid(HOUR.into());
                return clamp(i64::from(time) - into_hour + ahead * i64::from(HOUR));
            }
            Every::Day => date.saturating_add(ahead.days()),
            Every::Week => date.saturating_add((7 * ahead - i64::from(date.weekday().since(self.week_start))).days()),
            Every::Month => months(1, 1),
            Every::Quarter => months(3, 1),
            Every::Year => months(12, 1),
            Every::FiscalYear => months(12, self.fiscal_year_start),
        })
    }

    /// The same wall-clock time, moved along the calendar.
    pub fn shift(&self, time: Time, by: jiff::Span) -> Time {
        self.zone.instant(self.zone.civil(time).saturating_add(by))
    }

    /// How CSV names a period: its first day, or RFC 3339 for hours, since a wall-clock hour can occur twice.
    pub fn label(&self, every: Every, start: Time) -> String {
        match every {
            Every::Hour => self.zone.rfc3339(start),
            _ => self.zone.civil(start).date().to_string(),
        }
    }
}
