//! A block of records, cut into cells.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

use crate::slurm::{Fault, Problem};

/// Why a cell cannot be taken as it stands. That is a fault only if the question needs the cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// Longer than its column of fixed width.
    Cut = 1,
    /// A surplus delimiter may lie before or after it.
    Shifted = 2,
}

impl Doubt {
    /// What a doubtful cell begins with. No text does.
    pub(super) fn prefix(self) -> [u8; 3] {
        [0xff, 0, self as u8]
    }

    /// The doubt about a cell, if any, and the cell's own bytes.
    pub fn of(cell: &[u8]) -> (Option<Doubt>, &[u8]) {
        match cell {
            [0xff, 0, 1, rest @ ..] => (Some(Doubt::Cut), rest),
            [0xff, 0, 2, rest @ ..] => (Some(Doubt::Shifted), rest),
            _ => (None, cell),
        }
    }

    pub fn problem(self) -> Problem {
        match self {
            Doubt::Cut => Problem::Cut,
            Doubt::Shifted => Problem::Shifted,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// Where the row's cells begin in `Cells::starts`.
    pub(super) first: u32,
    /// The row's first line within the block.
    pub line: u32,
}

/// A cell in its block. Readers can take whole words from it, and ignore what lies beyond its end.
#[derive(Clone, Copy)]
pub struct Cell<'a> {
    pub onwards: &'a [u8],
    /// With any carriage return.
    pub length: usize,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    fn at(bytes: &'a [u8], starts: &[u32], row: Row) -> Cell<'a> {
        let (next, start) = (starts[row.first as usize + 1], starts[row.first as usize]);
        Cell { onwards: &bytes[start as usize..], length: (next - start - 1) as usize }
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        let cell = &self.onwards[..self.length];
        cell.trim_suffix(b"\r")
    }

    /// The cell, if it is exactly so long.
    #[inline(always)]
    pub fn exactly<const LENGTH: usize>(self) -> Option<&'a [u8; LENGTH]> {
        self.onwards.first_chunk().filter(|_| self.length == LENGTH)
    }
}

/// Ordinary rows point into the text as it was read. Any other row is copied to the end of it.
#[derive(Debug, Default)]
pub struct Cells {
    pub bytes: Vec<u8>,
    /// A cell lies from one of these up to the byte before the next. Only the first `used` count.
    pub(super) starts: Vec<u32>,
    pub(super) used: usize,
    pub rows: Vec<Row>,
    pub line_count: usize,
    /// Lines that are no row.
    pub faults: Vec<Fault>,
}

impl Cells {
    /// Empties the block but keeps its memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.rows.clear();
        self.faults.clear();
        (self.used, self.line_count) = (0, 0);
    }

    #[inline(always)]
    pub fn get(&self, row: Row, column: usize) -> &[u8] {
        Cell::at(&self.bytes, &self.starts[column..], row).bytes()
    }

    /// One column of these rows.
    #[inline(always)]
    pub fn column<'a>(&'a self, rows: &'a [Row], column: usize) -> impl Iterator<Item = Cell<'a>> {
        let (bytes, starts) = (&self.bytes[..], self.starts.get(column..).unwrap_or_default());
        rows.iter().map(move |&row| Cell::at(bytes, starts, row))
    }

    /// A cell of a column that the table may lack.
    pub fn optional(&self, row: Row, column: Option<usize>) -> &[u8] {
        column.map_or(b"", |column| trim(self.get(row, column)))
    }

    pub fn push_row<T: AsRef<[u8]>>(&mut self, line: usize, cells: impl IntoIterator<Item = T>) {
        self.rows.push(Row { first: self.used as u32, line: line as u32 });
        self.mark();
        for cell in cells {
            self.bytes.extend_from_slice(cell.as_ref());
            self.bytes.push(b'\n');
            self.mark();
        }
    }

    fn mark(&mut self) {
        if self.starts.len() <= self.used {
            self.starts.resize(self.used * 2 + 64, 0);
        }
        self.starts[self.used] = self.bytes.len() as u32;
        self.used += 1;
    }
}

/// A cell without the spaces and quotes around it.
#[inline]
pub fn trim(cell: &[u8]) -> &[u8] {
    match cell.trim_ascii() {
        [b'"', inner @ .., b'"'] => inner.trim_ascii(),
        bare => bare,
    }
}

/// A cell as text.
pub fn text(cell: &[u8]) -> Result<Cow<'_, str>, Problem> {
    if let (Some(doubt), _) = Doubt::of(cell) {
        return Err(doubt.problem());
    }
    let (quoted, bare) = (cell.trim_ascii().starts_with(b"\""), trim(cell));
    let text = String::from_utf8_lossy(bare);
    let text = if quoted && text.contains("\"\"") { text.replace("\"\"", "\"").into() } else { text };
    Ok(if text.is_ascii() { text } else { text.nfc().collect::<String>().into() })
}
