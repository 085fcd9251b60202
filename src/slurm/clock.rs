//! Timestamps as Slurm prints them, and as spreadsheets save them again.

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset};

use super::Problem;
use super::table::{Cell, trim};
use super::values::{digits, ungrouped};
use crate::model::{Time, Zone, leading_digits};

/// How to read `01/02/2026`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
    YearFirst,
}

impl DateOrder {
    pub const NAMES: [(&str, DateOrder); 3] =
        [("dmy", DateOrder::DayFirst), ("mdy", DateOrder::MonthFirst), ("ymd", DateOrder::YearFirst)];

    /// The order that a date such as `31/01/2026` proves.
    pub fn shown_by(cell: &[u8]) -> Option<DateOrder> {
        let mut parts = trim(cell).split(|byte| b"/-".contains(byte)).map(digits);
        let may_open_with_year = matches!(trim(cell), [_, _, b'-', _, _, b'-', _, _, rest @ ..] if !rest.first().is_some_and(u8::is_ascii_digit));
        match (parts.next()??, parts.next()??) {
            (13..=31, 1..=12) if !may_open_with_year => Some(DateOrder::DayFirst),
            (1..=12, 13..=31) => Some(DateOrder::MonthFirst),
            _ => None,
        }
    }
}

/// What a cell says of a moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stamp {
    Blank,
    /// `Unknown` or `None`.
    Never,
    /// The two readings differ in the hour that occurs twice. `coarse` means that the seconds were dropped.
    At {
        earlier: Time,
        later: Time,
        coarse: bool,
    },
}

impl Stamp {
    fn exactly(time: Time) -> Stamp {
        Stamp::At { earlier: time, later: time, coarse: false }
    }

    /// The earlier reading, or zero.
    pub fn time(self) -> Time {
        if let Stamp::At { earlier, .. } = self { earlier } else { 0 }
    }
}

/// When each day of a month begins. Zero for a day that does not exist, or on which the clocks change.
#[derive(Clone, Copy, Default)]
struct Month {
    spelling: u64,
    midnights: [Time; 32],
}

/// Reads timestamps in one zone.
pub struct Clock {
    zone: Zone,
    order: Option<DateOrder>,
    months: Box<[Month; 128]>,
}

impl Clock {
    pub fn new(zone: Zone, order: Option<DateOrder>) -> Clock {
        Clock { zone, order, months: Box::new([Month::default(); 128]) }
    }

    /// Reads Slurm's own spellings quickly, and gives up on anything else or in any doubt.
    #[inline(always)]
    pub fn usual(&mut self, cell: Cell) -> Option<Time> {
        if let Some(text) = cell.exactly() {
            return self.standard(text);
        }
        match *cell.bytes() {
            [a, b, c, d, e, f, g, h, tens @ b'0'..=b'9', ones @ b'0'..=b'9'] => {
                let (hundreds, count) = leading_digits([a, b, c, d, e, f, g, h]);
                let seconds = hundreds * 100 + u64::from((tens - b'0') * 10 + (ones - b'0'));
                seconds.try_into().ok().filter(|_| count == 8)
            }
            ref text => self.standard(text.try_into().ok()?),
        }
    }

    #[inline(always)]
    fn standard(&mut self, text: &[u8; 19]) -> Option<Time> {
        let word = |at: usize| u64::from_le_bytes(*text[at..].first_chunk().expect("19 bytes hold the word"));
        // Two bits of the year, and the month's two digits.
        let slot = usize::from(text[3] & 3) << 5 | usize::from(text[5] & 1) << 4 | usize::from(text[6] & 15);
        if self.months[slot].spelling != word(0) {
            self.months[slot] = self.month(word(0))?;
        }
        // Digits become their values and colons become zero. Adding the limits then sets no high bit.
        let clock = word(11) ^ u64::from_le_bytes(*b"00:00:00");
        let limits = u64::from_le_bytes([0x7d, 0x76, 0x7f, 0x7a, 0x76, 0x7f, 0x7a, 0x76]);
        let (tens, ones) = (text[8] ^ b'0', text[9] ^ b'0');
        let malformed = (clock.wrapping_add(limits) | clock) & 0x8080_8080_8080_8080 != 0;
        if malformed || ones > 9 || !matches!(text[10], b'T' | b' ') {
            return None;
        }
        let pairs = clock * 10 + (clock >> 8);
        let (hour, minute, second) = (pairs as u32 & 0xff, (pairs >> 24) as u32 & 0xff, (pairs >> 48) as u32 & 0xff);
        let midnight = *self.months[slot].midnights.get(usize::from(tens) * 10 + usize::from(ones))?;
        (midnight != 0 && hour < 24).then(|| midnight + hour * 3600 + minute * 60 + second)
    }

    #[cold]
    fn month(&self, spelling: u64) -> Option<Month> {
        let text = spelling.to_le_bytes();
        let (year, number) = (digits(&text[..4])?, digits(&text[5..7])?);
        let is_month = text[4] == b'-' && text[7] == b'-' && (1971..2106).contains(&year);
        let first = Date::new(year as i16, number as i8, 1).ok().filter(|_| is_month)?;
        let mut month = Month { spelling, ..Month::default() };
        for date in first.series(1.day()).take(first.days_in_month() as usize) {
            let certain = |civil| self.local(civil, false).ok().filter(|&stamp| stamp == Stamp::exactly(stamp.time()));
            if let (Some(first), Some(last)) = (certain(date.at(0, 0, 0, 0)), certain(date.at(23, 59, 59, 0)))
                && last.time() - first.time() == 86_399
            {
                month.midnights[date.day() as usize] = first.time();
            }
        }
        Some(month)
    }

    /// Reads any spelling.
    pub fn read(&mut self, cell: &[u8]) -> Result<Stamp, Problem> {
        let cell = trim(cell);
        if let Some(time) = self.usual(Cell { onwards: cell, length: cell.len() }) {
            return Ok(Stamp::exactly(time));
        }
        match Spelling::parse(cell, self.order)? {
            Spelling::Stamp(stamp) => Ok(stamp),
            Spelling::Local { civil, coarse } => self.local(civil, coarse),
        }
    }

    fn local(&self, civil: DateTime, coarse: bool) -> Result<Stamp, Problem> {
        let at = |offset: Offset| in_range(offset.to_timestamp(civil).map_err(|_| Problem::Time)?.as_second());
        match self.zone.rules().to_ambiguous_timestamp(civil).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                Ok(Stamp::At { earlier: at(offset)?, later: at(offset)?, coarse })
            }
            AmbiguousOffset::Fold { before, after } => {
                Ok(Stamp::At { earlier: at(before)?, later: at(after)?, coarse })
            }
            AmbiguousOffset::Gap { .. } => Err(Problem::SkippedTime(self.zone.name().to_owned())),
        }
    }
}

fn in_range(seconds: i64) -> Result<Time, Problem> {
    Time::try_from(seconds).map_err(|_| Problem::Time)
}

pub fn looks_like_time(cell: &[u8]) -> bool {
    is_iso(cell)
        || matches!(
            Spelling::parse(cell, None),
            Err(Problem::DateOrder) | Ok(Spelling::Local { .. } | Spelling::Stamp(Stamp::Never | Stamp::At { .. }))
        ) && cell != b"0"
}

/// Whether the cell begins like `2026-03-14`.
pub fn looks_like_date(cell: &[u8]) -> bool {
    matches!(cell, [b'1' | b'2', _, _, _, b'-', b'0' | b'1', _, b'-', b'0'..=b'3', _, b'T', ..])
}

fn is_iso(cell: &[u8]) -> bool {
    cell.len() == 19 && looks_like_date(cell)
}

enum Spelling {
    Stamp(Stamp),
    Local { civil: DateTime, coarse: bool },
}

impl Spelling {
    fn parse(cell: &[u8], order: Option<DateOrder>) -> Result<Spelling, Problem> {
        let text = str::from_utf8(cell).ok().filter(|text| text.len() < 64).ok_or(Problem::Time)?;
        if text.is_empty() {
            return Ok(Spelling::Stamp(Stamp::Blank));
        }
        if ["unknown", "none", "n/a", "0"].iter().any(|word| word.eq_ignore_ascii_case(text)) {
            return Ok(Spelling::Stamp(Stamp::Never));
        }
        // A spreadsheet may group the digits of seconds since 1970.
        let number = match ungrouped(&text.replace('.', ",")) {
            Some((digits, 4)) => digits,
            _ => text.replace(',', "."),
        };
        match number.parse::<f64>() {
            // A spreadsheet's days since 1899. With fewer than five decimals they cannot tell the second.
            Ok(days @ 30_000.0..70_000.0) => {
                let seconds = ((days - 25_569.0) * 86_400.0).round() as Time;
                return Ok(Spelling::Local { civil: Zone::UTC.civil(seconds), coarse: false });
            }
            Ok(seconds @ 1e8..4e9) if !text.contains(['e', 'E']) => {
                return Ok(Spelling::Stamp(Stamp::exactly(seconds as Time)));
            }
            Ok(_) => return Err(Problem::Time),
            Err(_) => {}
        }
        if let Ok(instant) = text.replace(" UTC", "Z").parse::<jiff::Timestamp>() {
            return in_range(instant.as_second()).map(|time| Spelling::Stamp(Stamp::exactly(time)));
        }
        Spelling::written_out(text, order)
    }

    /// A date in any order, with numbers or a month's name, then a time of day.
    fn written_out(text: &str, order: Option<DateOrder>) -> Result<Spelling, Problem> {
        let colon = text.find(':').ok_or(Problem::Time)?;
        let date = text[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
        let clock = text[date.len()..].to_ascii_uppercase().replace([' ', '\u{202f}'], "");
        let formats = [("%H:%M:%S%.f", false), ("%I:%M:%S%p", false), ("%H:%M", true), ("%I:%M%p", true)];
        let time = |(format, coarse)| Some((jiff::civil::Time::strptime(format, &clock).ok()?, coarse));
        let (time, coarse) = formats.into_iter().find_map(time).ok_or(Problem::Time)?;
        let date = written_date(date.trim_end_matches(['T', 't', ' ', ',', '-', '_']), order)?;
        Ok(Spelling::Local { civil: date.at(time.hour(), time.minute(), time.second(), 0), coarse })
    }
}

fn written_date(text: &str, order: Option<DateOrder>) -> Result<Date, Problem> {
    const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let words: Vec<&str> = text.split(['-', '/', '.', ' ', ',']).filter(|word| !word.is_empty()).collect();
    let [first, second, third] = words[..] else { return Err(Problem::Time) };
    let named = |word: &str| {
        MONTHS.iter().position(|month| word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(month)))
    };
    let (year, month, day) = if first.len() == 4 && named(first).is_none() {
        (first, second, third)
    } else if named(first).is_some() {
        (third, first, second)
    } else if named(second).is_some() && order != Some(DateOrder::YearFirst) {
        (third, second, first)
    } else {
        let usual = (text.contains('.') || first == second).then_some(DateOrder::DayFirst);
        match order.or(usual).or_else(|| DateOrder::shown_by(text.as_bytes())).ok_or(Problem::DateOrder)? {
            DateOrder::YearFirst => (first, second, third),
            DateOrder::DayFirst => (third, second, first),
            DateOrder::MonthFirst => (third, first, second),
        }
    };
    let build = || {
        let year = year.parse::<i16>().ok()? + if year.len() == 2 { 2000 } else { 0 };
        let month = named(month).map(|index| index as i8 + 1).or_else(|| month.parse().ok())?;
        Date::new(year, month, day.parse().ok()?).ok()
    };
    build().ok_or(Problem::Time)
}
