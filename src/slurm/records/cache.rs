//! One thread's memory of cells it has seen, so that each distinct cell is checked and interned only once.
//!
//! Cells are hashed and compared as a fixed number of words. A branch on each one's length could not be predicted.

use std::hash::BuildHasher;

use crate::model::{Map, mix};
use crate::slurm::table::Cell;

/// Past this many cells a table starts again, since a column of all-different values gains nothing from it.
const CAPACITY: usize = 1 << 15;
/// In words. Most names are short, and most lists of resources are long.
pub const SHORT: usize = 2;
pub const LONG: usize = 12;

/// From the right offset on, this keeps any number of leading bytes.
const MASKS: [[u8; 8 * LONG]; 2] = [[0xff; 8 * LONG], [0; 8 * LONG]];

#[derive(Default)]
pub struct Cache {
    pub short: Table<SHORT>,
    pub long: Table<LONG>,
    others: Map<Box<[u8]>, u32>,
}

impl Cache {
    /// For a cell of any length.
    pub fn get<E>(&mut self, cell: &[u8], compute: impl FnOnce() -> Result<u32, E>) -> Result<u32, E> {
        if let Some(&value) = self.others.get(cell) {
            return Ok(value);
        }
        if self.others.len() >= CAPACITY {
            self.others.clear();
        }
        compute().inspect(|&value| self.others.extend((cell.len() <= 4096).then(|| (cell.into(), value))))
    }
}

/// A cell, filled up with zeros. The last byte is its length.
#[derive(Clone, Copy)]
pub struct Key<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Key<WORDS> {
    /// Nothing if the cell is too long, or too near the end of its block.
    #[inline(always)]
    pub fn new(Cell { onwards, length }: Cell) -> Option<Key<WORDS>> {
        let words = onwards.get(..8 * WORDS).filter(|_| length < 8 * WORDS)?.as_chunks::<8>().0;
        let masks = MASKS.as_flattened()[8 * LONG - length..][..8 * WORDS].as_chunks::<8>().0;
        let mut key = [0; WORDS];
        for index in 0..WORDS {
            key[index] = u64::from_le_bytes(words[index]) & u64::from_le_bytes(masks[index]);
        }
        key[WORDS - 1] |= (length as u64) << 56;
        Some(Key(key))
    }

    #[inline(always)]
    fn equals(&self, other: &Key<WORDS>) -> bool {
        (0..WORDS).fold(0, |difference, index| difference | (self.0[index] ^ other.0[index])) == 0
    }
}

/// A hash table with linear probing. A general one takes twice the instructions for a look-up.
pub struct Table<const WORDS: usize> {
    /// Indexes `entries`, or is too large to. Most are, so that probes are short.
    places: Vec<u16>,
    entries: Vec<(Key<WORDS>, u32)>,
    seeds: [u64; WORDS],
}

impl<const WORDS: usize> Default for Table<WORDS> {
    fn default() -> Table<WORDS> {
        let hasher = foldhash::fast::RandomState::default();
        Table { places: Vec::new(), entries: Vec::new(), seeds: std::array::from_fn(|index| hasher.hash_one(index)) }
    }
}

impl<const WORDS: usize> Table<WORDS> {
    #[inline(always)]
    fn first_place(&self, key: &Key<WORDS>) -> usize {
        let word = |index: usize| key.0[index] ^ self.seeds[index];
        let hash = (0..WORDS / 2).fold(0, |hash, pair| hash ^ mix(word(2 * pair), word(2 * pair + 1)));
        (hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & self.places.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn get(&self, key: &Key<WORDS>) -> Option<u32> {
        let mut place = self.first_place(key);
        loop {
            let (other, value) = self.entries.get(usize::from(*self.places.get(place)?))?;
            if other.equals(key) {
                return Some(*value);
            }
            place = (place + 1) & (self.places.len() - 1);
        }
    }

    pub fn insert(&mut self, key: Key<WORDS>, value: u32) {
        if self.entries.len() >= CAPACITY {
            (self.places, self.entries) = Default::default();
        }
        self.entries.push((key, value));
        let mut first_new = self.entries.len() - 1;
        if self.places.len() < 8 * self.entries.len() {
            (self.places, first_new) = (vec![u16::MAX; (16 * self.entries.len()).next_power_of_two()], 0);
        }
        for index in first_new..self.entries.len() {
            let mut place = self.first_place(&self.entries[index].0);
            while self.places[place] != u16::MAX {
                place = (place + 1) & (self.places.len() - 1);
            }
            self.places[place] = index as u16;
        }
    }
}
