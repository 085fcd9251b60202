//! Finding the few rows, among millions, that share a key with another.

use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::{Batch, Field, JobId, Set, vectorized};

/// A row of one of several batches, with the hash of its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Twin {
    pub hash: u64,
    pub batch: u32,
    pub row: u32,
}

/// What rows must share to be twins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Key {
    /// The cluster and the job id.
    Job,
    /// Submit too, but for its whole hours, since it may lie in the hour that occurs twice.
    Submission,
}

impl Key {
    /// One for each row. The upper half grows with the job id: jobs come roughly in that order, so a filter is walked
    /// through and not jumped about in.
    pub fn hashes(self, batch: &Batch) -> Vec<u64> {
        let mut hashes = vec![0; batch.len()];
        let [numbers, parts, clusters, submits] =
            [Field::Job, Field::Part, Field::Cluster, Field::Submit].map(|field| batch[field].rows(batch.len()));
        let rows = numbers.iter().zip(&*parts).zip(clusters.iter().zip(&*submits));
        let stir = |hash: u32, value: u32| (hash ^ hash >> 15 ^ value).wrapping_mul(0x9e37_79b9);
        vectorized!(for (hash, ((&number, &part), (&cluster, &submit))) in hashes.iter_mut().zip(rows) {
            let part = JobId { number, part }.identity().part;
            let moment = if self == Key::Submission { submit % 3600 } else { 0 };
            let order = number.wrapping_add(part).wrapping_add(stir(0, cluster));
            let stirred = stir(stir(stir(stir(0, order), part), moment), 0);
            *hash = u64::from(order) << 32 | u64::from(stirred ^ stirred >> 16);
        });
        hashes
    }
}

/// The rows whose hash occurs more than once, sorted so that equal hashes are neighbours.
pub fn find(batches: &[Batch], key: Key) -> Vec<Twin> {
    let seen = Filter::new(batches.iter().map(Batch::len).sum());
    let suspects: Vec<u64> = batches.par_iter().flat_map_iter(|batch| seen.repeats(key.hashes(batch))).collect();
    drop(seen);
    let twins = matching(batches, suspects, key);
    twins.chunk_by(|a, b| a.hash == b.hash).filter(|group| group.len() > 1).flatten().copied().collect()
}

/// The rows whose hash is one of `wanted`, sorted so that equal hashes are neighbours.
pub fn matching(batches: &[Batch], wanted: Vec<u64>, key: Key) -> Vec<Twin> {
    if wanted.is_empty() {
        return Vec::new();
    }
    let filter = Filter::new((wanted.len() * 128).min(batches.iter().map(Batch::len).sum()));
    let exact: Set<u64> = wanted.iter().copied().collect();
    filter.repeats(wanted);
    let of_batch = |(index, batch): (usize, &Batch)| {
        let mut twins = Vec::new();
        for (row, hash) in key.hashes(batch).into_iter().enumerate() {
            if filter.may_hold(hash) && exact.contains(&hash) {
                twins.push(Twin { hash, batch: index as u32, row: row as u32 });
            }
        }
        twins
    };
    let mut twins: Vec<Twin> = batches.par_iter().enumerate().flat_map_iter(of_batch).collect();
    twins.par_sort_unstable();
    twins
}

/// A Bloom filter that keeps each key in one word, so that one atomic operation both tests and adds it.
struct Filter(Vec<AtomicU64>);

impl Filter {
    fn new(keys: usize) -> Filter {
        Filter((0..(keys / 8 + 1).next_power_of_two()).map(|_| AtomicU64::new(0)).collect())
    }

    #[inline]
    fn place(&self, hash: u64) -> (&AtomicU64, u64) {
        let word = (hash >> 34) as usize & (self.0.len() - 1);
        (&self.0[word], (0..5).fold(0, |bits, index| bits | 1 << (hash >> (6 * index) & 63)))
    }

    #[inline]
    fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = self.place(hash);
        let word = word.load(Ordering::Relaxed);
        word != 0 && word & bits == bits
    }

    /// Adds `hashes`, and returns those that may have been added before.
    fn repeats(&self, mut hashes: Vec<u64>) -> Vec<u64> {
        hashes.retain(|&hash| {
            let (word, bits) = self.place(hash);
            word.fetch_or(bits, Ordering::Relaxed) & bits == bits
        });
        hashes
    }
}
