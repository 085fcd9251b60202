//! Checksums, which the Parquet library does not write. A flipped bit would otherwise change a figure unnoticed.
//!
//! They lie between the last row group and the footer, where other programs never look: a CRC-32 for each column
//! chunk, then their number, the span of the file's runs, and a CRC-32 of all that and the footer.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::Error;
use crate::model::Span;

const WORD: usize = 4;
const FIXED: usize = 4 * WORD;
/// The footer's length, and Parquet's magic number.
const TAIL: usize = 8;

/// Inserts the checksums of `chunks` into a finished Parquet file.
pub fn add(file: &mut Vec<u8>, chunks: impl Iterator<Item = Range<usize>>, extent: Span) {
    let footer = file.split_off(file.len() - TAIL - word(file, file.len() - TAIL) as usize);
    let mut words: Vec<u32> = chunks.map(|chunk| crc32fast::hash(&file[chunk])).collect();
    words.extend([words.len() as u32, extent.start, extent.end]);
    let table: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    file.extend(&table);
    file.extend(seal(&table, &footer).to_le_bytes());
    file.extend(footer);
}

fn seal(table: &[u8], footer: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(table);
    hasher.update(footer);
    hasher.finalize()
}

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*bytes[at..].first_chunk().expect("the caller checked the length"))
}

/// The end of a file, checked.
pub struct Trailer {
    /// By row group, then by column.
    pub chunks: Vec<u32>,
    pub extent: Span,
    pub footer: Vec<u8>,
}

pub fn read(file: &File, path: &Path) -> Result<Trailer, Error> {
    let mut end = file.metadata().map_err(Error::io(path))?.len();
    let mut before = |length: usize| {
        end = end.checked_sub(length as u64).ok_or_else(|| Error::damaged(path, "it is cut off"))?;
        let mut bytes = vec![0; length];
        file.read_exact_at(&mut bytes, end).map(|()| bytes).map_err(Error::io(path))
    };
    let tail = before(TAIL)?;
    if !tail.ends_with(b"PAR1") {
        return Err(Error::damaged(path, "it is cut off, or is not Parquet"));
    }
    let mut footer = before(word(&tail, 0) as usize)?;
    let fixed = before(FIXED)?;
    let mut table = before(word(&fixed, 0) as usize * WORD)?;
    let chunks = (0..table.len() / WORD).map(|index| word(&table, index * WORD)).collect();
    table.extend(&fixed[..FIXED - WORD]);
    footer.extend(tail);
    if seal(&table, &footer) != word(&fixed, FIXED - WORD) {
        return Err(Error::damaged(path, "its footer does not match its checksum"));
    }
    footer.truncate(footer.len() - TAIL);
    Ok(Trailer { chunks, extent: Span::new(word(&fixed, WORD), word(&fixed, 2 * WORD)), footer })
}
