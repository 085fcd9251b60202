//! Finding every delimiter and line end, 64 bytes at a time.

use wide::u8x16;

use super::Cells;

/// A line's end.
#[derive(Clone, Copy, Debug)]
pub struct LineEnd {
    /// The index in `Cells::starts` of the start of the next line.
    pub next: u32,
}

/// Fills `cells.starts` with the offset after each delimiter and newline, and returns where the lines end.
pub fn scan(cells: &mut Cells, delimiter: u8) -> Vec<LineEnd> {
    let (blocks, tail) = cells.bytes.as_chunks::<64>();
    let mut last = [delimiter ^ 1; 64];
    last[..tail.len()].copy_from_slice(tail);
    last[tail.len()..].fill(if delimiter == 0 { 1 } else { 0 });

    let starts = &mut cells.starts;
    let mut ends = Vec::with_capacity(cells.bytes.len() / 128);
    let mut used = 1;
    for (index, block) in blocks.iter().chain([&last]).enumerate() {
        if starts.len() < used + 72 {
            starts.resize(used * 2 + 72, 0);
        }
        let (mut breaks, mut newlines) = masks(block, delimiter);
        while newlines != 0 {
            let before = breaks & (newlines - 1) & !newlines;
            ends.push(LineEnd { next: used as u32 + before.count_ones() });
            newlines &= newlines - 1;
        }
        // Writing eight at a time, some of them junk, avoids a branch that could not be predicted.
        let (after_block, count) = (index as u32 * 64 + 1, breaks.count_ones() as usize);
        for slots in starts[used..used + 72].as_chunks_mut::<8>().0 {
            for slot in slots {
                *slot = after_block + breaks.trailing_zeros();
                breaks &= breaks.wrapping_sub(1);
            }
            if breaks == 0 {
                break;
            }
        }
        used += count;
    }
    (starts[0], cells.used) = (0, used);
    ends
}

/// One bit for each delimiter or newline, and one for each newline.
#[inline(always)]
fn masks(block: &[u8; 64], delimiter: u8) -> (u64, u64) {
    let (mut delimiters, mut newlines) = (0, 0);
    for (index, &lane) in block.as_chunks::<16>().0.iter().enumerate() {
        let bits = |byte: u8| u64::from(u8x16::from(lane).simd_eq(u8x16::splat(byte)).to_bitmask()) << (16 * index);
        delimiters |= bits(delimiter);
        newlines |= bits(b'\n');
    }
    (delimiters | newlines, newlines)
}
