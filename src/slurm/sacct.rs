//! sacct's text, delimited or of fixed width.

use std::io::Read;

use super::blocks::{self, BLOCK, Blocks, Stop};
use super::columns::Kind;
use super::input::{Input, Position, Stream};
use super::records::{self, Decoder, Reading, Remarks};
use super::table::{self, Cells, Layout};
use super::{DateOrder, Error, Fault, MAX_RECORD, Problem};
use crate::model::JobId;

/// A job stays in one block with its steps, unless they are longer than this.
const MAX_JOB: usize = 4 * MAX_RECORD;
/// How much is read to find where a block of a plain file ends.
const PROBE: usize = 8 << 10;

pub fn read(input: Input, layout: &Layout, reading: Reading) -> Result<Remarks, Error> {
    let file = input.name.clone();
    records::check_columns(layout, &file)?;
    let sample = &input.head[layout.body.0..];
    let reading = Reading { date_order: reading.date_order.or_else(|| date_order(layout, sample)), ..reading };
    let ends_with_nodes = ends_with_node_count(layout, sample);
    let position = input.plain.clone().map(|file| Position { file, offset: layout.body.0 as u64 });
    let blocks =
        Lines { layout, position, stream: input.stream_from(layout.body.0), carried: Vec::new(), finished: false };
    let name = &file;
    blocks::read(blocks, (name, layout.body.1), &reading, || {
        let mut decoder = Decoder::new(layout, reading);
        move |Block { cells, unread }: &mut Block| {
            if let Some(mut position) = unread.take() {
                position.read_exact(&mut cells.bytes).map_err(Error::io(name))?;
            }
            let unterminated = !cells.bytes.ends_with(b"\n");
            table::split(layout, cells);
            if unterminated && ends_with_nodes {
                refuse_cut_allocation(layout, cells);
            }
            Ok((decoder.decode(cells)?, cells.line_count))
        }
    })
}

/// The order of day and month, if a date near the start of the file proves it.
fn date_order(layout: &Layout, sample: &[u8]) -> Option<DateOrder> {
    let dates = |(_, line)| layout.columns_of(Kind::Time).filter_map(move |column| layout.peek(line, column));
    let is_iso = |date: &&[u8]| date.get(4) == Some(&b'-') || date.len() == 10;
    table::lines(sample).flat_map(dates).take_while(|date| !is_iso(date)).find_map(DateOrder::shown_by)
}

/// Whether the records end with an AllocTRES that counts nodes, as any that Slurm prints does.
fn ends_with_node_count(layout: &Layout, sample: &[u8]) -> bool {
    layout.find(&["alloctres"]) == Some(layout.width() - 1) && memchr::memmem::find(sample, b"node=").is_some()
}

/// A file that stops inside its last cell looks whole, but that AllocTRES has lost its node count.
fn refuse_cut_allocation(layout: &Layout, cells: &mut Cells) {
    let Some(&row) = cells.rows.last().filter(|row| row.line as usize + 1 == cells.line_count) else { return };
    let cell = table::trim(cells.get(row, layout.width() - 1));
    if !cell.is_empty() && memchr::memmem::find(cell, b"node=").is_none() && table::Doubt::of(cell).0.is_none() {
        cells.faults.push(Fault::new(row.line as usize, "AllocTRES", cell, Problem::Unfinished));
    }
}

struct Lines<'a> {
    layout: &'a Layout,
    /// In a plain file, where the next block begins. The stream is then not used.
    position: Option<Position>,
    stream: Stream,
    /// What was read beyond the last block.
    carried: Vec<u8>,
    finished: bool,
}

#[derive(Default)]
struct Block {
    cells: Cells,
    /// Where the bytes of `cells` are yet to be read from, by the thread that decodes them.
    unread: Option<Position>,
}

impl Blocks for Lines<'_> {
    type Block = Block;

    fn next(&mut self, Block { cells, unread }: &mut Block) -> Result<bool, Stop> {
        if let Some((position, length)) = self.position.clone().zip(self.probe()) {
            let mut bytes = std::mem::take(&mut cells.bytes);
            cells.clear();
            bytes.resize(length, 0);
            self.position = Some(Position { offset: position.offset + length as u64, ..position.clone() });
            (cells.bytes, *unread) = (bytes, Some(position));
            return Ok(true);
        }
        let has_more = self.read_block(cells)?;
        if let Some(position) = &mut self.position {
            position.offset -= std::mem::take(&mut self.carried).len() as u64;
        }
        Ok(has_more)
    }
}

impl Lines<'_> {
    /// The length of a plain file's next block, if a look at its end shows where a job begins.
    fn probe(&self) -> Option<usize> {
        let (position, mut text) = (self.position.as_ref()?, [0; PROBE]);
        Position { offset: position.offset + BLOCK as u64, ..position.clone() }.read_exact(&mut text).ok()?;
        Some(BLOCK + self.last_starts(&text[..=memchr::memrchr(b'\n', &text)?], 0).0?)
    }

    fn read_block(&mut self, cells: &mut Cells) -> Result<bool, Stop> {
        let mut bytes = std::mem::take(&mut cells.bytes);
        cells.clear();
        // The old contents are overwritten rather than cleared, which saves zeroing the buffer for every block.
        let mut filled = self.carried.len();
        bytes.resize(bytes.len().max(filled), 0);
        bytes[..filled].copy_from_slice(&self.carried);
        self.carried.clear();
        let (mut searched, mut last_record) = (0, 0);
        while !self.finished {
            let wanted = filled + BLOCK.max(filled / 2);
            bytes.resize(bytes.len().max(wanted), 0);
            while filled < wanted && !self.finished {
                let stream = self.position.as_mut().map_or(&mut self.stream as &mut dyn Read, |position| position);
                let read = stream.read(&mut bytes[filled..wanted]).map_err(Stop::Io)?;
                (filled, self.finished) = (filled + read, read == 0);
            }
            let whole_lines = memchr::memrchr(b'\n', &bytes[..filled]).map_or(0, |at| at + 1);
            let (job, record) = self.last_starts(&bytes[..whole_lines], searched);
            (searched, last_record) = (whole_lines, record.unwrap_or(last_record));
            if job.is_none() && filled - last_record > MAX_RECORD {
                let line = memchr::memchr_iter(b'\n', &bytes[..last_record]).count();
                let start = if filled - whole_lines > MAX_RECORD { whole_lines } else { last_record };
                let line = line + memchr::memchr_iter(b'\n', &bytes[last_record..start]).count();
                return Err(Stop::Fault(Fault::new(line, "", &bytes[start..filled], Problem::TooLong)));
            }
            if let Some(end) = job.or((filled > MAX_JOB).then_some(last_record)).filter(|_| !self.finished) {
                self.carried.extend_from_slice(&bytes[end..filled]);
                filled = end;
                break;
            }
        }
        bytes.truncate(filled);
        if let Some((line, text)) = overlong_line(&bytes) {
            return Err(Stop::Fault(Fault::new(line, "", text, Problem::TooLong)));
        }
        cells.bytes = bytes;
        Ok(filled > 0)
    }

    /// Where the last job and the last record of any kind begin, after the first line and not before `from`.
    fn last_starts(&self, text: &[u8], from: usize) -> (Option<usize>, Option<usize>) {
        let layout = self.layout;
        let (id, owner) = (layout.find(&["jobid", "jobidraw"]).unwrap_or(0), layout.find(&["user", "partition"]));
        let (mut record, mut unowned_job, mut end) = (None, None, text.len().saturating_sub(1));
        for start in memchr::memrchr_iter(b'\n', &text[..end]).map(|at| at + 1).take_while(|&start| start >= from) {
            let line = &text[start..std::mem::replace(&mut end, start - 1)];
            if line.len() > MAX_RECORD || !layout.starts_record(line) {
                continue;
            }
            record.get_or_insert(start);
            if layout.peek(line, id).and_then(JobId::parse_prefix).is_some_and(|(_, step)| step.is_empty()) {
                if owner.is_none_or(|column| layout.peek(line, column).is_some_and(|cell| !cell.is_empty())) {
                    return (Some(start), record);
                }
                unowned_job.get_or_insert(start);
            }
        }
        (unowned_job, record)
    }
}

fn overlong_line(block: &[u8]) -> Option<(usize, &[u8])> {
    let block = if block.len() > MAX_RECORD { block } else { b"" };
    table::lines(block).map(|(_, text)| text).enumerate().find(|(_, text)| text.len() > MAX_RECORD)
}
