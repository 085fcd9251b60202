//! The sums that the kernel gives, and how they add up further.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::shapes::ESTIMATED;
use super::{List, Witness};
use crate::model::{Field, Set};

/// What is known of the runs behind a row, besides their usage.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// The jobs that first started here.
    pub jobs: u64,
    pub users: Set<u32>,
    /// How long each of those jobs waited.
    pub waits: Vec<u32>,
    /// For CPU time, memory and GPUs: what was used and what was held, by the runs for which Slurm gathered it.
    pub efficiency: [(f64, f64); 3],
    pub joules: Option<f64>,
}

impl Extras {
    fn absorb(&mut self, other: &Extras) {
        self.jobs += other.jobs;
        self.users.extend(&other.users);
        self.waits.extend(&other.waits);
        for (own, other) in self.efficiency.iter_mut().zip(other.efficiency) {
            *own = (own.0 + other.0, own.1 + other.1);
        }
        self.joules = self.joules.into_iter().chain(other.joules).reduce(|a, b| a + b);
    }

    /// The shortest wait that at least `percent` of the jobs did not exceed. The median of two is their mean.
    pub fn wait(&self, percent: usize) -> Option<f64> {
        let mut waits = self.waits.clone();
        let rank = (waits.len() * percent).div_ceil(100).checked_sub(1)?;
        let is_between = percent == 50 && waits.len().is_multiple_of(2);
        let (_, &mut wait, above) = waits.select_nth_unstable(rank);
        let next = above.iter().min().filter(|_| is_between).unwrap_or(&wait);
        Some(f64::from(wait).midpoint(f64::from(*next)))
    }
}

/// What a run used and what it held of CPU time, memory and GPUs, where Slurm gathered it.
///
/// `counts` are its CPUs, MiB and GPUs, and `seconds` the time for which its CPUs and the others count.
pub fn efficiency(
    reading: impl Fn(Field) -> u64,
    is_open: bool,
    counts: [u64; 3],
    seconds: [u32; 2],
) -> [Option<(f64, f64)>; 3] {
    // Slurm adds up a job's readings as its steps end, so those of a running job are too low.
    let reading = |field| Some(reading(field)).filter(|&value| value != 0 && !is_open).map(|value| value as f64);
    let ([cpus, mib, gpus], [running, held]) = (counts.map(|count| count as f64), seconds.map(f64::from));
    let pairs = [
        reading(Field::CpuUsed).map(|milliseconds| (milliseconds / 1000.0, cpus * running)),
        reading(Field::PeakMemory).map(|bytes| (bytes / 1_048_576.0 * held, mib * held)),
        reading(Field::GpuBusy).map(|busy| (((busy - 1.0) / 100.0).min(gpus * held), gpus * held)),
    ];
    pairs.map(|pair| pair.filter(|&(_, held)| held > 0.0))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    /// Rate times seconds, for each of the meter's rates.
    pub sums: SmallVec<i128, 2>,
    pub(super) doubts: u64,
    pub extras: Option<Box<Extras>>,
}

impl Figures {
    pub fn sum(&self, index: usize) -> i128 {
        self.sums.get(index).copied().unwrap_or(0)
    }

    /// Whether some run's rate with this index is unknown.
    pub fn is_unknown(&self, index: usize) -> bool {
        index < 63 && self.doubts >> index & 1 == 1
    }

    pub fn is_estimated(&self) -> bool {
        self.doubts & ESTIMATED != 0
    }

    pub fn is_zero(&self) -> bool {
        self.doubts == 0
            && self.sums.iter().all(|&sum| sum == 0)
            && self.extras.as_ref().is_none_or(|extras| extras.jobs == 0)
    }

    /// The same sums, after `offset` others.
    pub fn shifted(self, offset: usize) -> Figures {
        let sums = std::iter::repeat_n(0, offset).chain(self.sums).collect();
        let unknown = (self.doubts & !ESTIMATED).unbounded_shl(offset as u32) & !ESTIMATED;
        Figures { sums, doubts: unknown | self.doubts & ESTIMATED, extras: None }
    }

    pub fn absorb(&mut self, other: &Figures) {
        self.sums.resize(self.sums.len().max(other.sums.len()), 0);
        self.sums.iter_mut().zip(&other.sums).for_each(|(own, other)| *own += other);
        self.doubts |= other.doubts;
        if let Some(extras) = &other.extras {
            self.extras.get_or_insert_default().absorb(extras);
        }
    }
}

/// The figures of one group in one period.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Total {
    pub period: u32,
    pub key: SmallVec<u32, 4>,
    pub figures: Figures,
}

impl Total {
    /// Adds up the neighbours that have the same key and period.
    pub fn add_neighbours(rows: impl Iterator<Item = Total>) -> impl Iterator<Item = Total> {
        rows.peekable().batching(|rows| {
            let mut sum = rows.next()?;
            while let Some(row) = rows.next_if(|row| (&row.key, row.period) == (&sum.key, sum.period)) {
                sum.figures.absorb(&row.figures);
            }
            Some(sum)
        })
    }
}

pub struct Totals {
    /// What each place in a key stands for.
    pub fields: Vec<Field>,
    pub rows: List,
    pub witness: Witness,
}

impl Totals {
    pub fn place(&self, field: Field) -> Option<usize> {
        self.fields.iter().position(|&other| other == field)
    }

    /// Takes `field` out of the keys, and adds up the rows that differed only in it.
    pub fn ungroup(&mut self, field: Field) {
        if let Some(place) = self.place(field) {
            self.fields.remove(place);
            self.rows.regroup(|mut row| {
                row.key.remove(place);
                Some(row)
            });
        }
    }
}
