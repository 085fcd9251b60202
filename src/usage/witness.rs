//! What the kernel noticed on the way, for notes and for `--explain`.

use std::collections::BTreeSet;

use crate::model::{JobId, Time};

/// How many of the largest contributions are kept for each rate.
const LARGEST: usize = 5;

/// What one run adds to one figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Contribution {
    pub amount: i128,
    pub job: JobId,
    pub from: Time,
    pub rate: i128,
    /// The seconds inside the window, and how many of them are taken off as suspended.
    pub seconds: u32,
    pub suspended: u32,
}

/// The arithmetic behind one figure.
#[derive(Clone, Debug, Default)]
pub struct Account {
    pub largest: Vec<Contribution>,
    pub runs: usize,
    /// What the same runs used outside the window.
    pub outside: i128,
    pub suspended: i128,
    pub estimated: i128,
}

impl Account {
    pub(super) fn add(&mut self, contribution: Contribution) {
        if self.largest.len() < LARGEST || self.largest.last() < Some(&contribution) {
            self.largest.insert(self.largest.partition_point(|other| *other > contribution), contribution);
            self.largest.truncate(LARGEST);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Witness {
    /// The runs in the window that have no End and are no runaways.
    pub running: usize,
    pub runaways: BTreeSet<JobId>,
    pub gpu_types: BTreeSet<String>,
    /// With `--explain`, one for each rate.
    pub accounts: Vec<Account>,
}

impl Witness {
    pub(super) fn absorb(&mut self, other: Witness) {
        self.running += other.running;
        self.runaways.extend(other.runaways);
        self.gpu_types.extend(other.gpu_types);
        self.accounts.resize(self.accounts.len().max(other.accounts.len()), Account::default());
        for (own, other) in self.accounts.iter_mut().zip(other.accounts) {
            other.largest.into_iter().for_each(|contribution| own.add(contribution));
            own.runs += other.runs;
            own.outside += other.outside;
            own.suspended += other.suspended;
            own.estimated += other.estimated;
        }
    }

    /// Notes the runs among `rows` that have no End.
    pub(super) fn see(&mut self, batch: &crate::model::Batch, rows: &[u32]) {
        use crate::model::{Field, mark};
        let marks = &batch[Field::Marks];
        for row in rows.iter().map(|&row| row as usize).take_while(|_| marks.constant() != Some(0)) {
            if marks.get(row) & mark::RUNAWAY != 0 {
                self.runaways.insert(batch.id(row));
            } else if marks.get(row) & mark::OPEN != 0 {
                self.running += 1;
            }
        }
    }
}
