//! Tables as sacct and sacctmgr print them: finding the header, and cutting lines into cells.

mod cells;
mod fit;
mod fixed;
mod layout;
mod noise;
mod scan;
mod split;

pub use cells::{Cell, Cells, Doubt, Row, text, trim};
pub use layout::{Layout, Syntax};
pub use noise::{OddRow, odd_row};
pub use split::split;

/// The lines of `text`, each with its offset and without its line end.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut start = 0;
    let unterminated = (!text.is_empty() && !text.ends_with(b"\n")).then_some(text.len());
    memchr::memchr_iter(b'\n', text).chain(unterminated).map(move |end| {
        let (offset, line) = (start, &text[start..end]);
        start = end + 1;
        (offset, line.trim_suffix(b"\r"))
    })
}
