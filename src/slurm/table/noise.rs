//! Telling apart the lines of a table that are no record.

use super::cells::Row;
use super::{Cells, Layout, Syntax, fit, fixed, trim};
use crate::slurm::columns::Kind;

pub fn is_slurm_error(line: &[u8]) -> bool {
    line.starts_with(b"sacct: error") || line.starts_with(b"sacctmgr: error")
}

/// Whether a line has nothing but delimiters, spaces and the dashes of a rule.
pub fn is_blank(layout: &Layout, line: &[u8]) -> bool {
    let is_filler = |byte: &u8| b" \t\r\n\"->:\x1a".contains(byte);
    line.iter().all(is_filler)
        || line.iter().all(|byte| is_filler(byte) || layout.delimiter().contains(byte))
            && !line.iter().any(u8::is_ascii_alphanumeric)
}

/// Whether a line repeats the table's header.
pub fn is_header(layout: &Layout, line: &[u8]) -> bool {
    let letters = |text: &[u8]| {
        text.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect::<Vec<_>>()
    };
    let first =
        layout.titles.iter().find(|title| !title.is_empty()).map_or(Vec::new(), |title| letters(title.as_bytes()));
    let joined = || letters(layout.titles.join(&String::from_utf8_lossy(layout.delimiter())).as_bytes());
    let same_widths = || match &layout.syntax {
        Syntax::Fixed(spans) => {
            spans.iter().zip(&layout.titles).all(|(span, title)| trim(fixed::cut_out(line, span)) == title.as_bytes())
        }
        Syntax::Delimited(_) => true,
    };
    letters(&line[..line.len().min(256)]).starts_with(&first) && letters(line) == joined() && same_widths()
}

/// Whether a line is the row of sums that somebody added in a spreadsheet.
fn is_total(layout: &Layout, line: &[u8]) -> bool {
    let tokens = if layout.delimiter().is_empty() { Vec::new() } else { fit::tokens(line, layout.delimiter()) };
    let cells = || tokens.iter().map(|token| trim(&line[token.clone()])).filter(|cell| !cell.is_empty());
    let label = cells().next().unwrap_or_default().to_ascii_lowercase();
    matches!(label.trim_suffix(b":"), b"total" | b"totals" | b"grand total" | b"sum")
        && !layout.starts_record(line)
        && layout
            .columns_of(Kind::Time)
            .all(|column| layout.peek(line, column).is_none_or(|cell| !cell.contains(&b':')))
}

/// Whether a line is blank, a repeated header, a row of sums, a shell prompt or a code fence.
pub fn is_noise(layout: &Layout, line: &[u8]) -> bool {
    let bare = line.trim_ascii();
    let is_alone = layout.delimiter().is_empty() || memchr::memmem::find(bare, layout.delimiter()).is_none();
    let is_command = [&b"$ sacct "[..], b"# sacct ", b"% sacct ", b"> sacct "]
        .iter()
        .any(|prompt| memchr::memmem::find(&bare[..bare.len().min(120)], prompt).is_some());
    let is_prompt = bare.len() < 100 && matches!(bare.last(), Some(b'$' | b'#' | b'%'));
    is_blank(layout, line)
        || is_header(layout, line)
        || is_total(layout, line)
        || bare.starts_with(b"```")
        || (is_alone && is_prompt)
        || (is_command && !layout.starts_record(line))
}

/// What a row with the right number of cells is, when it cannot be read.
pub enum OddRow {
    Noise,
    OtherHeader(Vec<u8>),
    Record,
}

pub fn odd_row(layout: &Layout, cells: &Cells, row: Row) -> OddRow {
    let each: Vec<&[u8]> = (0..layout.width()).map(|column| cells.get(row, column)).collect();
    let line = each.join(if layout.delimiter().is_empty() { &b" "[..] } else { layout.delimiter() });
    if is_noise(layout, &line) {
        OddRow::Noise
    } else if Layout::from_header_line(&line).is_some() {
        OddRow::OtherHeader(line)
    } else {
        OddRow::Record
    }
}
