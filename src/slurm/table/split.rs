//! Cutting a block of lines into rows.
//!
//! A line with the right number of delimiters is a row as it stands. The others have their home here too: records
//! that span lines, short ones, those with surplus delimiters or quotes, and lines that are no record at all.

use std::borrow::Cow;
use std::ops::Range;

use super::cells::Row;
use super::noise::{is_blank, is_header, is_noise, is_slurm_error};
use super::{Cells, Doubt, Layout, Syntax, fit, fixed, scan};
use crate::slurm::columns::Kind;
use crate::slurm::{Fault, Problem};

/// How often a record that has enough delimiters but does not fit is tried again with one more line.
const RETRIES: usize = 16;

/// Fills `cells.rows` from `cells.bytes`, which begin at the start of a record.
pub fn split(layout: &Layout, cells: &mut Cells) {
    let terminated = cells.bytes.last().is_none_or(|&byte| byte == b'\n');
    if !terminated {
        cells.bytes.push(b'\n');
    }
    let single_byte = <[u8; 1]>::try_from(layout.delimiter()).ok();
    let ends = scan::scan(cells, single_byte.map_or(b'\n', |[byte]| byte));
    cells.line_count = ends.len();
    let first_cell = |line: usize| line.checked_sub(1).map_or(0, |before| ends[before].next);

    let mut odd_rows = Vec::new();
    let block = Block { layout, cells, ends: &ends, terminated };
    let (mut rows, mut faults) = (Vec::with_capacity(ends.len()), Vec::new());
    let mut line = 0;
    while line < ends.len() {
        let first = first_cell(line);
        if ends[line].next - first == layout.width() as u32 && single_byte.is_some() {
            rows.push(Row { first, line: line as u32 });
            line += 1;
            continue;
        }
        let mut outcome = block.record_at(line);
        if let (Outcome::Stray, Some(previous)) = (&outcome, rows.last())
            && let Some(longer) = block.lengthened(previous.line as usize, line)
        {
            (line, outcome) = (previous.line as usize, longer);
            rows.pop();
        }
        match outcome {
            Outcome::Record { cells, next } => {
                rows.push(Row { first: u32::MAX - odd_rows.len() as u32, line: line as u32 });
                odd_rows.push(cells);
                line = next;
                continue;
            }
            Outcome::Stray => faults.extend(block.stray(line)),
            Outcome::Unfinished => faults.push(Fault::new(line, "", block.line(line), Problem::Unfinished)),
        }
        line += 1;
    }

    let mut copies = Cells::default();
    odd_rows.iter().for_each(|row| copies.push_row(0, row));
    drop(odd_rows);
    let (bytes, used) = (cells.bytes.len() as u32, cells.used as u32);
    for row in rows.iter_mut().filter(|row| row.first >= used) {
        row.first = used + copies.rows[(u32::MAX - row.first) as usize].first;
    }
    if copies.used > 0 {
        cells.starts.truncate(cells.used);
        cells.starts.extend(copies.starts[..copies.used].iter().map(|start| start + bytes));
        cells.used = cells.starts.len();
        cells.bytes.extend(copies.bytes);
    }
    (cells.rows, cells.faults) = (rows, faults);
}

enum Outcome<'a> {
    Record {
        cells: Vec<Cow<'a, [u8]>>,
        next: usize,
    },
    /// The line begins no record.
    Stray,
    /// The input stops in the middle of the record.
    Unfinished,
}

struct Block<'a> {
    layout: &'a Layout,
    cells: &'a Cells,
    ends: &'a [scan::LineEnd],
    terminated: bool,
}

impl<'a> Block<'a> {
    /// These lines, with the line ends between them.
    fn text(&self, lines: Range<usize>) -> &'a [u8] {
        let start = |line: usize| {
            line.checked_sub(1).map_or(0, |before| self.cells.starts[self.ends[before].next as usize] as usize)
        };
        let text = &self.cells.bytes[start(lines.start)..start(lines.end) - 1];
        text.trim_suffix(b"\r")
    }

    fn line(&self, line: usize) -> &'a [u8] {
        self.text(line..line + 1)
    }

    /// Whether `line` can be more of the record before it.
    fn may_continue(&self, line: usize) -> bool {
        line < self.ends.len()
            && !self.layout.starts_record(self.line(line))
            && !is_header(self.layout, self.line(line))
    }

    fn record_at(&self, first: usize) -> Outcome<'a> {
        if is_blank(self.layout, self.line(first)) {
            return Outcome::Stray;
        }
        if let Some(whole) = self.whole_record(first, first + 1) {
            return whole;
        }
        // A short record, whose last columns are empty.
        let line = self.line(first);
        let Syntax::Delimited(delimiter) = &self.layout.syntax else { return Outcome::Stray };
        let tokens = fit::tokens(line, delimiter);
        if tokens.len() >= self.layout.width() || !self.layout.starts_record(line) {
            return Outcome::Stray;
        }
        let lacks_only_final_delimiter =
            tokens.len() + 1 == self.layout.width() && self.layout.names[tokens.len()].is_empty();
        if !self.terminated && first + 1 == self.ends.len() && !lacks_only_final_delimiter {
            return Outcome::Unfinished;
        }
        let cells = tokens
            .into_iter()
            .map(|token| Cow::Borrowed(&line[token]))
            .chain(std::iter::repeat(Cow::Borrowed(&b""[..])));
        Outcome::Record { cells: cells.take(self.layout.width()).collect(), next: first + 1 }
    }

    /// The record that takes at least the lines from `first` up to `next`, if it fills every column.
    fn whole_record(&self, first: usize, mut next: usize) -> Option<Outcome<'a>> {
        let layout = self.layout;
        for _ in 0..RETRIES {
            let text = self.text(first..next);
            let (cells, lacking) = match &layout.syntax {
                Syntax::Delimited(delimiter) => {
                    let tokens = fit::tokens(text, delimiter);
                    (self.fitted(text, &tokens, next == first + 1), layout.width().saturating_sub(tokens.len()))
                }
                Syntax::Fixed(spans) => {
                    let reaches_last = spans.last().is_some_and(|last| text.len() >= last.start);
                    let goes_on = !reaches_last && self.may_continue(next) && !is_blank(layout, self.line(next));
                    if !reaches_last && !self.terminated && next == self.ends.len() && layout.starts_record(text) {
                        return Some(Outcome::Unfinished);
                    }
                    let is_record = !goes_on && !is_noise(layout, text) && (reaches_last || layout.starts_record(text));
                    (fixed::cells(text, spans).filter(|_| is_record), 0)
                }
            };
            if let Some(cells) = cells {
                return Some(Outcome::Record { cells, next });
            }
            // Lines without a delimiter belong to a script or a comment, however many there are.
            let has_delimiter = |line| memchr::memmem::find(self.line(line), layout.delimiter()).is_some();
            if next == first + 1 && lacking > 0 && !has_delimiter(first) {
                return None;
            }
            loop {
                if !self.may_continue(next) {
                    return None;
                }
                next += 1;
                if lacking == 0 || has_delimiter(next - 1) {
                    break;
                }
            }
        }
        None
    }

    fn fitted(&self, text: &'a [u8], tokens: &[Range<usize>], one_line: bool) -> Option<Vec<Cow<'a, [u8]>>> {
        if one_line && tokens.len() == self.layout.width() {
            return Some(tokens.iter().map(|token| Cow::Borrowed(&text[token.clone()])).collect());
        }
        let fit = (tokens.len() >= self.layout.width()).then(|| fit::fit(self.layout, text, tokens))??;
        let may_break = |(cell, kind): (&Range<usize>, &Kind)| {
            matches!(kind, Kind::Free | Kind::Other)
                || !text[cell.clone()].contains(&b'\n')
                || text[cell.clone()].starts_with(b"\"")
        };
        let cell = |(cell, doubtful): (&Range<usize>, bool)| match doubtful {
            true => [&Doubt::Shifted.prefix(), &text[cell.clone()]].concat().into(),
            false => Cow::Borrowed(&text[cell.clone()]),
        };
        let sound = fit.cells.iter().zip(&self.layout.kinds).all(may_break);
        sound.then(|| fit.cells.iter().zip(fit.doubtful).map(cell).collect())
    }

    /// The row that begins at `first` seemed whole. If its text can go on into the `stray` line, the longer row.
    fn lengthened(&self, first: usize, stray: usize) -> Option<Outcome<'a>> {
        let (layout, line) = (self.layout, self.line(stray));
        let is_damaged_record = || {
            fit::tokens(line, layout.delimiter()).len() * 2 > layout.width() && layout.kinds.last() == Some(&Kind::Free)
        };
        if layout.delimiter().is_empty()
            || is_noise(layout, line)
            || is_slurm_error(line)
            || is_damaged_record()
            || !self.may_continue(stray)
        {
            return None;
        }
        let is_text = |line: usize| {
            self.may_continue(line) && memchr::memmem::find(self.line(line), layout.delimiter()).is_none()
        };
        let text_end = (stray + 1..).find(|&line| !is_text(line))?;
        let cut_off = !self.terminated && text_end == self.ends.len();
        (!cut_off).then(|| self.whole_record(first, text_end))?
    }

    /// What is wrong with a line that belongs to no record, if anything.
    fn stray(&self, line: usize) -> Option<Fault> {
        let text = self.line(line);
        let titles_next_export =
            || (line + 1..self.ends.len().min(line + 4)).any(|next| is_header(self.layout, self.line(next)));
        let is_alone = self.layout.delimiter().is_empty() || fit::tokens(text, self.layout.delimiter()).len() == 1;
        let begins_text = is_alone
            && self.layout.kinds[0] == Kind::Free
            && !self.layout.delimiter().is_empty()
            && line + 1 < self.ends.len();
        let problem = if is_slurm_error(text) {
            Problem::SlurmError
        } else if is_noise(self.layout, text) || begins_text {
            return None;
        } else if Layout::from_header_line(text).is_some() {
            Problem::OtherHeader
        } else if is_alone && titles_next_export() {
            return None;
        } else if !self.terminated && line + 1 == self.ends.len() {
            Problem::Unfinished
        } else {
            Problem::Misfit(self.layout.names.iter().filter(|name| !name.is_empty()).count())
        };
        Some(Fault::new(line, "", text, problem))
    }
}
