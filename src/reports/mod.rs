//! One module for each question. Each returns a [`Document`], and knows nothing of terminals or HTTP.

mod arithmetic;
pub mod billing;
pub mod budget;
pub mod doctor;
mod document;
pub mod explain;
mod grouped;
pub mod invoice;
pub mod job;
mod measures;
mod notes;
pub mod number;
pub mod overview;
pub mod reconcile;
pub mod report;
mod spelling;
pub mod sreport;
pub mod status;
pub mod utilization;
pub mod verify;

pub use document::{Audience, Block, Cell, Column, Document, Kind, Row, Rows, Style, Table};

use crate::{ledger, money, query, source, usage};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Query(#[from] query::Error),
    #[error(transparent)]
    Source(#[from] source::Error),
    #[error(transparent)]
    Usage(#[from] usage::Error),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    #[error(transparent)]
    Money(#[from] money::Error),
    #[error(transparent)]
    Refusal(#[from] invoice::Refusal),
    #[error(
        "this needs a rate card. Give --rates FILE, or set `rates` in the config file; docs/billing.md has an example"
    )]
    NoRates,
    #[error("format={name} is not supported in this report. Choose from: {}", known.join(", "))]
    UnknownField { name: String, known: Vec<&'static str> },
    #[error("cannot sort by {name:?}, which is not a column of this report. Choose from: {}", columns.join(", "))]
    UnknownSort { name: String, columns: Vec<String> },
    #[error("sreport has cut {name:?} short, and it may be {meanings}. Run sreport again with -P")]
    CutName { name: String, meanings: String },
    #[error("there is no job {id} in {origin}")]
    NoSuchJob { id: String, origin: String },
    #[error(
        "the billing weights of {0} are unknown. Add slurm.conf or the output of `scontrol show partition`, or try \
         weights with --weights"
    )]
    NoWeights(String),
    #[error("--weights names a partition that is not known. {0}")]
    UnknownPartition(String),
    #[error("this window begins at {0}, which has not come yet, so nothing was used or idle in it")]
    Future(String),
    #[error("the jobs are of cluster {name}, and Slurm's database has only {}. Give that cluster's sreport output with --sreport FILE", known.join(", "))]
    OtherCluster { name: String, known: Vec<String> },
}
