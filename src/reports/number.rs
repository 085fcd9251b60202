//! Numbers as text.

use core::fmt::NumBuffer;

use super::{Cell, Kind};

/// Appends `value / divisor` with up to six decimals and no trailing zeros.
pub fn push_plain(text: &mut Vec<u8>, value: i128, divisor: i128) {
    const MILLION: u64 = 1_000_000;
    if value == 0 {
        return text.push(b'0');
    }
    let (size, divisor) = (value.unsigned_abs(), divisor.unsigned_abs());
    // Nearly every figure fits 64 bits, in which division is many times quicker.
    let (mut whole, mut millionths) = match (u64::try_from(size), u32::try_from(divisor).map(u64::from)) {
        (Ok(size), Ok(1)) => (size.into(), 0),
        (Ok(size), Ok(divisor)) => ((size / divisor).into(), (size % divisor * MILLION + divisor / 2) / divisor),
        _ => (size / divisor, ((size % divisor * u128::from(MILLION) + divisor / 2) / divisor) as u64),
    };
    if millionths == MILLION {
        (whole, millionths) = (whole + 1, 0);
    }
    if value < 0 && (whole, millionths) != (0, 0) {
        text.push(b'-');
    }
    let mut digits = NumBuffer::new();
    match u64::try_from(whole) {
        Ok(short) => text.extend_from_slice(short.format_into(&mut digits).as_bytes()),
        Err(_) => text.extend_from_slice(whole.to_string().as_bytes()),
    }
    if millionths > 0 {
        text.push(b'.');
        text.extend_from_slice(&(MILLION + millionths).format_into(&mut digits).as_bytes()[1..]);
        text.truncate(text.len() - text.iter().rev().take_while(|&&digit| digit == b'0').count());
    }
}

/// Appends a cell that holds a number, as programs get it.
pub fn push_cell(text: &mut Vec<u8>, cell: &Cell, kind: Kind) {
    match *cell {
        Cell::Integer(value) => push_plain(text, value, kind.divisor()),
        Cell::Real(value) => push_plain(text, i128::from((value * 1e6).round() as i64), 1_000_000),
        Cell::Money(value) => text.extend(value.to_string().bytes()),
        Cell::Empty | Cell::Text(_) => {}
    }
}

/// `value / divisor` with up to six decimals, and commas between the thousands.
pub fn exact(value: i128, divisor: i128) -> String {
    let mut text = Vec::new();
    push_plain(&mut text, value, divisor);
    with_commas(&String::from_utf8_lossy(&text))
}

pub fn whole(value: impl Into<i128>) -> String {
    exact(value.into(), 1)
}

/// `value / divisor` with exactly so many decimals, and commas between the thousands.
pub fn rounded(value: i128, divisor: i128, decimals: u32) -> String {
    let (size, divisor, scale) = (value.unsigned_abs(), divisor.unsigned_abs(), 10u128.pow(decimals));
    let fraction = (size % divisor * scale + divisor / 2) / divisor;
    let (whole, fraction) = (size / divisor + fraction / scale, fraction % scale);
    let sign = if value < 0 && (whole, fraction) != (0, 0) { "-" } else { "" };
    with_commas(&match decimals {
        0 => format!("{sign}{whole}"),
        _ => format!("{sign}{whole}.{fraction:00$}", decimals as usize),
    })
}

/// A figure for a headline or a chart, with about four significant digits at least.
pub fn brief(value: f64) -> String {
    let decimals = [1000.0, 10.0, 0.1].iter().position(|&limit| value.abs() >= limit).unwrap_or(4);
    with_commas(&format!("{value:.0$}", if value.fract() == 0.0 { 0 } else { decimals }))
}

pub fn with_commas(number: &str) -> String {
    let (start, end) = (usize::from(number.starts_with('-')), number.find('.').unwrap_or(number.len()));
    let mut text = String::with_capacity(number.len() + 8);
    for (index, character) in number.char_indices() {
        if start < index && index < end && (end - index) % 3 == 0 {
            text.push(',');
        }
        text.push(character);
    }
    text
}
