//! Finding the few rows, among millions, that share a key with another.

use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::{Batch, Field, Set};

/// A row of one of several batches, with the hash of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Twin {
    pub hash: u64,
    pub batch: u32,
    pub row: u32,
}

/// A hash of a row's cluster and job id, and of `salt`.
#[inline]
pub fn job_hash(batch: &Batch, row: usize, salt: u32) -> u64 {
    let id = batch.id(row).identity();
    let job = u64::from(id.number) << 32 | u64::from(id.part);
    let rest = u64::from(batch[Field::Cluster].get(row)) << 32 | u64::from(salt);
    let fold = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    fold(fold(job ^ 0x243f_6a88_85a3_08d3, rest ^ 0x9e37_79b9_7f4a_7c15), 0xd6e8_feb8_6659_fd93)
}

/// The rows whose `hash` occurs more than once, sorted so that equal hashes are neighbours.
pub fn find(batches: &[Batch], hash: impl Fn(&Batch, usize) -> u64 + Sync) -> Vec<Twin> {
    let seen = Filter::new(batches.iter().map(Batch::len).sum());
    let suspects = |batch: &Batch| {
        let hashes: Vec<u64> = (0..batch.len()).map(|row| hash(batch, row)).collect();
        seen.repeats(hashes)
    };
    let suspects: Vec<u64> = batches.par_iter().flat_map_iter(suspects).collect();
    drop(seen);
    let twins = matching(batches, suspects, hash);
    twins.chunk_by(|a, b| a.hash == b.hash).filter(|group| group.len() > 1).flatten().copied().collect()
}

/// The rows whose `hash` is one of `wanted`, sorted so that equal hashes are neighbours.
pub fn matching(batches: &[Batch], wanted: Vec<u64>, hash: impl Fn(&Batch, usize) -> u64 + Sync) -> Vec<Twin> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let filter = Filter::new(wanted.len() * 4);
    let exact: Set<u64> = wanted.iter().copied().collect();
    filter.repeats(wanted);
    let (filter, exact, hash) = (&filter, &exact, &hash);
    let rows = batches.par_iter().enumerate().flat_map_iter(|(index, batch)| {
        let twins =
            (0..batch.len()).map(move |row| Twin { hash: hash(batch, row), batch: index as u32, row: row as u32 });
        twins.filter(move |twin| filter.may_hold(twin.hash) && exact.contains(&twin.hash))
    });
    let mut twins: Vec<Twin> = rows.collect();
    twins.par_sort_unstable();
    twins
}

/// A Bloom filter that keeps each key in one word, so that one atomic operation both tests and adds it.
struct Filter(Vec<AtomicU64>);

impl Filter {
    fn new(keys: usize) -> Filter {
        Filter((0..keys / 5 + 1).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    fn place(&self, hash: u64) -> (&AtomicU64, u64) {
        let word = ((hash >> 32) * self.0.len() as u64) >> 32;
        (&self.0[word as usize], (0..4).fold(0, |bits, index| bits | 1 << (hash >> (6 * index) & 63)))
    }

    #[inline]
    fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        word.load(Ordering::Relaxed) & bits == bits
    }

    /// Adds `hashes`, and returns those that may have been added before.
    fn repeats(&self, mut hashes: Vec<u64>) -> Vec<u64> {
        // An atomic write waits for its word to come from memory, where plain reads of many words overlap.
        std::hint::black_box(hashes.iter().fold(0, |any, &hash| any | self.place(hash).0.load(Ordering::Relaxed)));
        hashes.retain(|&hash| {
            let (word, bits) = self.place(hash);
            word.fetch_or(bits, Ordering::Relaxed) & bits == bits
        });
        hashes
    }
}
