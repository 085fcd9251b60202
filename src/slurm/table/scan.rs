//! Finding every delimiter and line end, 64 bytes at a time.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

use super::Cells;

/// In blocks of 64 bytes.
const STRETCH: usize = 64;

/// A line's end.
#[derive(Clone, Copy, Debug)]
pub struct LineEnd {
    /// The index in `Cells::starts` of the start of the next line.
    pub next: u32,
}

/// Fills `cells.starts` with the offset after each delimiter and newline, and returns where the lines end.
pub fn scan(cells: &mut Cells, delimiter: u8) -> Vec<LineEnd> {
    dispatch!(Level::new(), simd => scan_with(simd, cells, delimiter))
}

#[inline(always)]
fn scan_with(simd: impl Simd, cells: &mut Cells, delimiter: u8) -> Vec<LineEnd> {
    let (blocks, tail) = cells.bytes.as_chunks::<64>();
    let mut last = [delimiter ^ 1; 64];
    last[..tail.len()].copy_from_slice(tail);
    last[tail.len()..].fill(if delimiter == 0 { 1 } else { 0 });

    let mut ends = Vec::with_capacity(cells.bytes.len() / 128);
    let (mut used, mut after_block) = (1, 1);
    for blocks in blocks.chunks(STRETCH).chain([&[last][..]]) {
        // With room for any stretch made first, the loop over it has little to check.
        if cells.starts.len() < used + 64 * (STRETCH + 1) {
            cells.starts.resize(used * 2 + 64 * (STRETCH + 1), 0);
        }
        let starts = &mut cells.starts[..];
        for block in blocks {
            let (mut breaks, mut newlines) = masks(simd, block, delimiter);
            while newlines != 0 {
                let before = breaks & (newlines - 1) & !newlines;
                ends.push(LineEnd { next: used as u32 + before.count_ones() });
                newlines &= newlines - 1;
            }
            let room: &mut [u32; 64] = starts[used..].first_chunk_mut().expect("room was made");
            used += breaks.count_ones() as usize;
            // Writing eight at a time, some of them junk, avoids a branch that could not be predicted.
            for slots in room.as_chunks_mut::<8>().0 {
                for slot in slots {
                    *slot = after_block + breaks.trailing_zeros();
                    breaks &= breaks.wrapping_sub(1);
                }
                if breaks == 0 {
                    break;
                }
            }
            after_block += 64;
        }
    }
    (cells.starts[0], cells.used) = (0, used);
    ends
}

/// One bit for each delimiter or newline, and one for each newline.
#[inline(always)]
fn masks(simd: impl Simd, block: &[u8; 64], delimiter: u8) -> (u64, u64) {
    let block = u8x64::from_slice(simd, block);
    let newlines = block.simd_eq(b'\n').to_bitmask();
    (block.simd_eq(delimiter).to_bitmask() | newlines, newlines)
}
