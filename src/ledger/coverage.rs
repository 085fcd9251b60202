//! Which times a cluster's part of the ledger holds all the runs of.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Error, Kind, Ledger, Month, Writer};
use crate::model::{Span, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Coverage {
    /// Read whole from Slurm.
    pub synced: Vec<Span>,
    /// From the first run of an import to its last, within the months exported, or as `-S` and `-E` gave it.
    pub imported: Vec<Span>,
    /// Where the next sync goes on from.
    pub position: Time,
    pub last_sync: Time,
    /// Set while the last sync saw only some users' jobs.
    pub narrowed: Option<Narrowed>,
    /// The resources that any run has held.
    pub resources: BTreeSet<String>,
    /// The first second of each month that has a file of runs, so that a lost file is noticed.
    pub months: BTreeSet<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Narrowed {
    pub user: String,
    pub position: Time,
}

impl Coverage {
    pub fn spans(&self) -> Vec<Span> {
        Span::union([&self.synced[..], &self.imported].concat())
    }
}

impl Ledger {
    pub fn coverage(&self, cluster: &str) -> Result<Coverage, Error> {
        Ok(self.read_json(&Ledger::fact_file(cluster, "coverage"))?.unwrap_or_default())
    }

    /// Checks that no file of runs has gone missing. `coverage` must have been read first.
    pub fn check_complete(&self, cluster: &str, coverage: &Coverage) -> Result<(), Error> {
        let present: BTreeSet<Time> = self.files(Kind::Runs, cluster)?.iter().map(|(month, _)| month.0.start).collect();
        match coverage.months.difference(&present).next() {
            Some(&lost) => Err(Error::damaged(
                &self.root().join(Ledger::run_file(Kind::Runs, cluster, Month::of(lost))),
                "it is missing",
            )),
            None => Ok(()),
        }
    }
}

impl Writer {
    /// The last step of every write.
    pub fn set_coverage(&self, cluster: &str, mut coverage: Coverage) -> Result<(), Error> {
        coverage.synced = Span::union(coverage.synced);
        coverage.imported = Span::union(coverage.imported);
        coverage.months.extend(self.files(Kind::Runs, cluster)?.iter().map(|(month, _)| month.0.start));
        self.write_json(&Ledger::fact_file(cluster, "coverage"), &coverage)
    }
}
