//! Slurm's lists of hosts, such as `cpu[01-02,07],login`. They are counted before they are expanded.

use std::fmt::Write;

/// The most hosts that one list may name.
pub const MAX_HOSTS: u64 = 1_000_000;
const MAX_NAME: usize = 255;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostlistError {
    #[error("is not a list of hosts, such as cpu[01-04],gpu1")]
    Malformed,
    #[error("names more hosts than the limit of 1,000,000")]
    TooMany,
}

/// Literal text, and the ranges in the brackets after it, if any.
struct Piece<'a> {
    text: &'a str,
    ranges: Vec<Range>,
}

struct Range {
    first: u64,
    last: u64,
    width: usize,
}

/// The number of hosts in `list`.
pub fn count(list: &str) -> Result<u64, HostlistError> {
    let mut total = 0u64;
    for pattern in patterns(list) {
        let choices = |piece: &Piece| {
            piece.ranges.iter().fold(0u64, |sum, range| sum.saturating_add(range.last - range.first + 1))
        };
        total = total.saturating_add(
            pieces(pattern)?.iter().fold(1, |hosts, piece| choices(piece).max(1).saturating_mul(hosts)),
        );
        if total > MAX_HOSTS {
            return Err(HostlistError::TooMany);
        }
    }
    Ok(total)
}

/// The hosts in `list`, in order.
///
/// ```
/// assert_eq!(sledger::model::hostlist::expand("big,n[09-10]").unwrap(), ["big", "n09", "n10"]);
/// ```
pub fn expand(list: &str) -> Result<Vec<String>, HostlistError> {
    let mut hosts = Vec::with_capacity(count(list)? as usize);
    for pattern in patterns(list) {
        spell(&pieces(pattern)?, &mut String::new(), &mut hosts);
    }
    Ok(hosts)
}

/// The hosts of a list that was checked when it was read.
pub fn hosts(list: &str) -> Vec<String> {
    expand(list).unwrap_or_default()
}

/// The parts of `list` between the commas outside brackets.
pub fn patterns(list: &str) -> impl Iterator<Item = &str> {
    let list = if matches!(list, "None assigned" | "(null)" | "None") { "" } else { list };
    let mut bracketed = false;
    let separates = move |character| {
        bracketed = (bracketed || character == '[') && character != ']';
        !bracketed && (character == ',' || character == ' ')
    };
    list.split(separates).filter(|pattern| !pattern.is_empty())
}

fn pieces(pattern: &str) -> Result<Vec<Piece<'_>>, HostlistError> {
    let (mut pieces, mut name_length) = (Vec::new(), 0);
    for piece in pattern.split_inclusive(']') {
        let (text, ranges) = match piece.strip_suffix(']').and_then(|piece| piece.split_once('[')) {
            Some((text, ranges)) => (text, ranges.split(',').map(range).collect::<Option<Vec<_>>>()),
            None => (piece, Some(Vec::new())),
        };
        name_length += text.len() + 1;
        let is_name = !text.contains(['[', ']', '=', '|', ';']) && name_length <= MAX_NAME;
        pieces.push(Piece { text, ranges: ranges.filter(|_| is_name).ok_or(HostlistError::Malformed)? });
    }
    Ok(pieces)
}

fn range(text: &str) -> Option<Range> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = Range { first: first.parse().ok()?, last: last.parse().ok()?, width: first.len() };
    (range.first <= range.last && range.last < u64::MAX && range.width <= 20).then_some(range)
}

fn spell(pieces: &[Piece], name: &mut String, hosts: &mut Vec<String>) {
    let Some((piece, rest)) = pieces.split_first() else { return hosts.push(name.clone()) };
    name.push_str(piece.text);
    if piece.ranges.is_empty() {
        return spell(rest, name, hosts);
    }
    let length = name.len();
    for &Range { first, last, width } in &piece.ranges {
        for number in first..=last {
            name.truncate(length);
            write!(name, "{number:0width$}").expect("a String takes any text");
            spell(rest, name, hosts);
        }
    }
}
