//! Columns of fixed width, which a rule of dashes under the header marks.

use std::borrow::Cow;
use std::ops::Range;

use super::Doubt;

/// The columns that a rule marks, if `line` is one. A mail's quote marks may stand before it.
pub fn spans(line: &[u8]) -> Option<Vec<Range<usize>>> {
    let first = line.iter().position(|byte| !b"> ".contains(byte))?;
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (at, &byte) in line.iter().enumerate().skip(first) {
        match (byte, spans.last_mut()) {
            (b'-', Some(last)) if last.end == at => last.end += 1,
            (b'-', _) => spans.push(at..at + 1),
            (b' ', _) => {}
            _ => return None,
        }
    }
    (spans.len() > 1).then_some(spans)
}

pub fn cut_out<'a>(line: &'a [u8], span: &Range<usize>) -> &'a [u8] {
    &line[span.start.min(line.len())..span.end.min(line.len())]
}

/// The cells of a record, if it has a space between each column and the next.
pub fn cells<'a>(record: &'a [u8], spans: &[Range<usize>]) -> Option<Vec<Cow<'a, [u8]>>> {
    aligned(record, spans).or_else(|| {
        // Slurm pads by bytes, but editors and mail programs pad by characters.
        let offsets: Vec<usize> = str::from_utf8(record).ok()?.char_indices().map(|(offset, _)| offset).collect();
        let offset = |character: usize| offsets.get(character).copied().unwrap_or(record.len());
        aligned(record, &spans.iter().map(|span| offset(span.start)..offset(span.end)).collect::<Vec<_>>())
    })
}

fn aligned<'a>(record: &'a [u8], spans: &[Range<usize>]) -> Option<Vec<Cow<'a, [u8]>>> {
    let last = spans.last()?;
    let separated = spans.iter().all(|span| record.get(span.end).is_none_or(|&byte| byte == b' '));
    let cell = |span: &Range<usize>| match cut_out(record, span) {
        [first, .., b'+'] if *first != b' ' && span.end <= record.len() => {
            [&Doubt::Cut.prefix(), cut_out(record, span)].concat().into()
        }
        whole => Cow::Borrowed(whole),
    };
    (separated && record.trim_ascii_end().len() <= last.end).then(|| spans.iter().map(cell).collect())
}
