//! One thread's memory of cells it has seen, so that each distinct cell is checked and interned only once.

use std::hash::BuildHasher;

use hashbrown::HashTable;

/// Past this many cells the cache starts again, since a column of all-different values gains nothing from it.
const CAPACITY: usize = 1 << 16;

/// A cell's first and last bytes. They are all of a cell of up to 16 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Ends(u64, u64);

struct Entry {
    ends: Ends,
    length: u32,
    /// Where the bytes of a longer cell are kept.
    offset: u32,
    value: u32,
}

#[derive(Default)]
pub struct Cache {
    entries: HashTable<Entry>,
    bytes: Vec<u8>,
    hasher: foldhash::fast::RandomState,
}

impl Cache {
    #[inline(always)]
    pub fn get<E>(&mut self, cell: &[u8], compute: impl FnOnce() -> Result<u32, E>) -> Result<u32, E> {
        let ends = ends(cell);
        let is_long = cell.len() > 16;
        let hash = if is_long { self.hasher.hash_one(cell) } else { self.hasher.hash_one(ends) };
        let is_match = |entry: &Entry| {
            entry.ends == ends
                && entry.length as usize == cell.len()
                && (!is_long || self.bytes[entry.offset as usize..][..cell.len()] == *cell)
        };
        match self.entries.find(hash, is_match) {
            Some(entry) => Ok(entry.value),
            None => compute().inspect(|&value| self.insert(hash, cell, value)),
        }
    }

    #[cold]
    fn insert(&mut self, hash: u64, cell: &[u8], value: u32) {
        if self.entries.len() >= CAPACITY || self.bytes.len() >= CAPACITY * 256 {
            self.entries.clear();
            self.bytes.clear();
        }
        let entry = Entry { ends: ends(cell), length: cell.len() as u32, offset: self.bytes.len() as u32, value };
        self.bytes.extend_from_slice(cell);
        self.entries.insert_unique(hash, entry, |entry| match entry.length {
            ..=16 => self.hasher.hash_one(entry.ends),
            length => self.hasher.hash_one(&self.bytes[entry.offset as usize..][..length as usize]),
        });
    }
}

#[inline(always)]
fn ends(cell: &[u8]) -> Ends {
    if let (Some(first), Some(last)) = (cell.first_chunk(), cell.last_chunk()) {
        Ends(u64::from_le_bytes(*first), u64::from_le_bytes(*last))
    } else if let (Some(first), Some(last)) = (cell.first_chunk(), cell.last_chunk()) {
        Ends(u32::from_le_bytes(*first).into(), u32::from_le_bytes(*last).into())
    } else {
        Ends(cell.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0)
    }
}
