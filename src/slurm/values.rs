//! Numbers and durations as Slurm prints them, and as spreadsheets save them again.

use super::Problem;
use super::table::trim;
use crate::model::resources::parse_amount;

/// The value of a short run of digits.
#[inline]
pub fn digits(text: &[u8]) -> Option<u64> {
    let sum = |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    matches!(text.len(), 1..=19).then(|| text.iter().try_fold(0, sum))?
}

/// A whole number: `5400`, `5400.0`, `5.4E+03`, `5,400` or sacct's `2K`.
#[inline]
pub fn whole(cell: &[u8]) -> Result<u64, Problem> {
    digits(cell).or_else(|| respelled_whole(str::from_utf8(trim(cell)).ok()?)).ok_or(Problem::Number)
}

/// What may stand between groups of three digits, besides a point.
const GROUP_MARKS: [char; 5] = [',', ' ', '\u{a0}', '\u{202f}', '\''];

/// The digits of a number such as `5,400`, and how many groups they were in.
pub fn ungrouped(text: &str) -> Option<(String, usize)> {
    let groups = || text.split(GROUP_MARKS);
    groups().skip(1).all(|group| group.len() == 3).then(|| (groups().collect(), groups().count()))
}

fn respelled_whole(text: &str) -> Option<u64> {
    if text.contains(GROUP_MARKS) {
        return digits(ungrouped(text)?.0.as_bytes());
    }
    // 5.000 may be five or five thousand.
    if text.rsplit_once('.').is_some_and(|(_, decimals)| decimals == "000") {
        return None;
    }
    let exponent = || text.parse::<f64>().ok().filter(|number| number.fract() == 0.0 && (0.0..1e15).contains(number));
    parse_amount(text, false).or_else(|| exponent().map(|number| number as u64))
}

pub fn count(cell: &[u8]) -> Result<u32, Problem> {
    whole(cell)?.try_into().map_err(|_| Problem::Number)
}

/// The seconds in `[D-]HH:MM:SS` or `MM:SS[.mmm]`. A bare number is seconds.
#[inline]
pub fn duration(cell: &[u8]) -> Result<u32, Problem> {
    (milliseconds(cell)? / 1000).try_into().map_err(|_| Problem::Duration)
}

/// Whether a duration is like `10:30`, which is minutes and seconds to Slurm, and hours and minutes to a spreadsheet.
#[inline]
pub fn is_short(cell: &[u8]) -> bool {
    cell.iter().filter(|byte| b":-.".contains(byte)).eq(b":") && cell.iter().any(|byte| matches!(byte, b'1'..=b'9'))
}

pub fn milliseconds(cell: &[u8]) -> Result<u64, Problem> {
    let text = trim(cell);
    let parse = || {
        if !text.contains(&b':') {
            return whole(text).ok()?.checked_mul(1000);
        }
        let (days, clock) = split(text, b'-').map_or((None, text), |(days, clock)| (Some(days), clock));
        let (clock, fraction) = split(clock, b'.').unwrap_or((clock, b"0"));
        let fraction = &fraction[..fraction.len().min(3)];
        let mut parts = clock.split(|&byte| byte == b':').map(|part| digits(part).filter(|_| part.len() < 10));
        let (hours, minutes, seconds) = match (parts.next()??, parts.next()??, parts.next(), days) {
            (first, second, Some(third), _) => (first, second, third?),
            (first, second, None, Some(_)) => (first, second, 0),
            (first, second, None, None) => (0, first, second),
        };
        let days = days.map_or(Some(0), digits).filter(|&days| days < 1 << 30)?;
        let thousandths = digits(fraction)? * 10u64.pow(3 - fraction.len() as u32);
        let sensible = parts.next().is_none() && seconds < 60 && (minutes < 60 || hours + days == 0);
        sensible.then_some((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000 + thousandths)
    };
    parse().ok_or(Problem::Duration)
}

fn split(text: &[u8], at: u8) -> Option<(&[u8], &[u8])> {
    let index = text.iter().position(|&byte| byte == at)?;
    Some((&text[..index], &text[index + 1..]))
}
