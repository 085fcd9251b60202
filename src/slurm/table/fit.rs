//! Fitting a delimited record to its columns when it has more delimiters than they need. Slurm escapes nothing.

use std::ops::Range;

use super::{Layout, trim};
use crate::slurm::columns::{Evidence, Kind};

/// The text between delimiters. Quotes, and the commas inside Slurm's own lists, do not separate.
pub fn tokens(text: &[u8], delimiter: &[u8]) -> Vec<Range<usize>> {
    let find = |from: usize| match delimiter {
        [byte] => memchr::memchr(*byte, &text[from..]),
        _ => memchr::memchr_iter(delimiter[0], &text[from..]).find(|&at| text[from + at..].starts_with(delimiter)),
    };
    let mut tokens: Vec<Range<usize>> = Vec::with_capacity(32);
    let (mut start, mut quotes_close) = (0, true);
    loop {
        let opens = quotes_close && text[start..].iter().take(2).find(|&&byte| byte != b' ') == Some(&b'"');
        let closing = opens.then(|| closing_quote(text, start, delimiter, &mut quotes_close)).flatten();
        let from = closing.unwrap_or(start);
        let end = find(from).map_or(text.len(), |at| from + at);
        match tokens.last_mut() {
            Some(last)
                if delimiter == b"," && closing.is_none() && continues_list(&text[last.clone()], &text[start..end]) =>
            {
                last.end = end
            }
            _ => tokens.push(start..end),
        }
        if end == text.len() {
            return tokens;
        }
        start = end + delimiter.len();
    }
}

/// Where the quoted cell that opens at `start` closes, if a delimiter or the end of the text follows there.
fn closing_quote(text: &[u8], start: usize, delimiter: &[u8], any_left: &mut bool) -> Option<usize> {
    let mut at = start + memchr::memchr(b'"', &text[start..])? + 1;
    loop {
        let next = memchr::memchr(b'"', &text[at..]);
        *any_left = next.is_some();
        at += next? + 1;
        match &text[at..] {
            [b'"', ..] => at += 1,
            rest => return (rest.is_empty() || rest.starts_with(delimiter)).then_some(at),
        }
    }
}

/// Whether `next` goes on with a host list or a list of resources, as after `sacct --delimiter=,`.
fn continues_list(list: &[u8], next: &[u8]) -> bool {
    if list.len() > 65_536 || list.ends_with(b"\"") {
        return false;
    }
    let is_range = next.first().is_some_and(u8::is_ascii_digit);
    if is_range && list.iter().rfind(|byte| b"[]".contains(byte)) == Some(&b'[') {
        return true;
    }
    fn key(entry: &[u8]) -> Option<&[u8]> {
        let key = &entry[..memchr::memchr(b'=', entry)?];
        (!key.is_empty() && !key.contains(&b' ')).then_some(key)
    }
    // A list that names a resource again, or goes back to `billing`, is the next column's.
    key(next).is_some_and(|name| {
        name != b"billing" && list.split(|&byte| byte == b',').all(|entry| key(entry).is_some_and(|key| key != name))
    })
}

/// Whether more of the cells speak for their columns than against them.
pub fn is_supported<'a>(cells: impl Iterator<Item = (Kind, &'a [u8])>) -> bool {
    let mut balance = 0;
    for (kind, cell) in cells {
        balance += match kind.judge(cell) {
            Evidence::Against if kind == Kind::JobId && !cell.ends_with(b"+") => return false,
            Evidence::For => 1,
            Evidence::Against => -1,
            Evidence::None => 0,
        };
    }
    balance > 0
}

pub fn starts_record(layout: &Layout, line: &[u8]) -> bool {
    let tokens = tokens(line, layout.delimiter());
    let supported = |cells: &[Range<usize>]| {
        is_supported(layout.kinds.iter().copied().zip(cells.iter().map(|cell| &line[cell.clone()])))
    };
    if tokens.len() > layout.width() {
        return fit(layout, line, &tokens).is_some();
    }
    // In a short line, whatever follows the first text may be more of that text.
    let certain = layout.kinds.iter().position(|kind| kind.may_hold(layout.delimiter())).unwrap_or(layout.width());
    tokens.len() > 1
        && (supported(&tokens) || (tokens.len() < layout.width() && supported(&tokens[..certain.min(tokens.len())])))
}

pub struct Fit {
    pub cells: Vec<Range<usize>>,
    /// The columns that another reading, just as good, fills differently.
    pub doubtful: Vec<bool>,
}

/// Gives surplus tokens to the columns of free text, so that every other column holds what it should.
pub fn fit(layout: &Layout, text: &[u8], tokens: &[Range<usize>]) -> Option<Fit> {
    let width = layout.width();
    let free: Vec<usize> = (0..width).filter(|&column| layout.kinds[column].may_hold(layout.delimiter())).collect();
    let surplus = tokens.len() - width;
    let spread = |shifts: &[usize]| -> Vec<Range<usize>> {
        let shift_after = |count: usize| if count == 0 { 0 } else { shifts[count - 1] };
        let cell = |column: usize| {
            let first = column + shift_after(free.partition_point(|&other| other < column));
            let last = column + shift_after(free.partition_point(|&other| other <= column));
            tokens[first].start..tokens[last].end
        };
        (0..width).map(cell).collect()
    };
    let supported = |cells: &[Range<usize>]| {
        is_supported(layout.kinds.iter().copied().zip(cells.iter().map(|cell| &text[cell.clone()])))
    };
    let certain = |cells: Vec<Range<usize>>| supported(&cells).then(|| Fit { cells, doubtful: vec![false; width] });
    let only_trailing = tokens[width..].iter().all(|token| trim(&text[token.clone()]).is_empty());
    if surplus == 0 || (free.is_empty() && only_trailing) {
        return certain(tokens[..width].to_vec());
    }

    // The columns between two texts move as one. Of the shifts at which they fit, take the least and the greatest.
    let fits = |gap: usize, shift: usize| {
        let judge = |column: usize| layout.kinds[column].judge(&text[tokens[column + shift].clone()]);
        let opens_next = layout.kinds[free[gap + 1]] != Kind::State || judge(free[gap + 1]) == Evidence::For;
        opens_next && (free[gap] + 1..free[gap + 1]).all(|column| judge(column) != Evidence::Against)
    };
    let (mut least, mut greatest) = (vec![surplus; free.len()], vec![surplus; free.len()]);
    let gaps = free.len().checked_sub(1)?;
    for gap in 0..gaps {
        let from = if gap == 0 { 0 } else { least[gap - 1] };
        least[gap] = (from..=surplus).find(|&shift| fits(gap, shift))?;
    }
    for gap in (0..gaps).rev() {
        greatest[gap] = (0..=greatest[gap + 1]).rfind(|&shift| fits(gap, shift))?;
    }
    let (cells, other) = (spread(&least), spread(&greatest));
    let doubtful = cells.iter().zip(&other).map(|(a, b)| text[a.clone()] != text[b.clone()]).collect();
    match certain(cells) {
        Some(fit) => Some(Fit { doubtful, ..fit }),
        None => certain(tokens[..width].to_vec()).filter(|_| only_trailing),
    }
}
