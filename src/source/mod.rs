//! Where runs come from: files, a ledger or the live cluster. Above this layer, nothing knows which.

mod data;
mod files;
pub mod import;
mod live;
mod stored;
mod survey;
pub mod sync;

use std::path::PathBuf;

pub use data::{Data, NOT_COVERED};
pub use files::Files;
pub use live::{Live, Progress, current_user};

use crate::model::merge::UnmatchedIds;
use crate::model::{Facts, Resource};
use crate::query::{Needs, Question, Topics};
use crate::slurm::{EXPORT_COMMAND, client, queries};
use crate::{ledger, query, slurm};

#[derive(Clone)]
pub enum Source {
    Files(Files),
    Ledger(PathBuf),
    Live(Live),
}

impl Source {
    /// Loads the facts on `topics`, then what `needs` asks of the runs in view of those facts.
    pub fn load(
        &self,
        question: &Question,
        topics: Topics,
        needs: impl FnOnce(&Facts) -> Needs,
    ) -> Result<Data, Error> {
        let mut data = match self {
            Source::Files(files) => files.load(question, needs)?,
            Source::Ledger(root) => stored::load(root, question, topics)?,
            Source::Live(live) => live.load(question, topics, needs)?,
        };
        data.fit_window_to_jobs(question)?;
        data.note_gaps(question);
        Ok(data)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Query(#[from] query::Error),
    #[error(transparent)]
    Read(#[from] slurm::Error),
    #[error(transparent)]
    Client(#[from] client::Error),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    #[error(transparent)]
    Unmatched(#[from] UnmatchedIds),
    #[error("{lack}, and this question needs it. Export the jobs again with:\n  {EXPORT_COMMAND}{also}")]
    Lacking { lack: String, also: String },
    #[error("Slurm does not record {0} on this cluster, so its use is unknown. Add {name} to AccountingStorageTRES in slurm.conf; jobs that start after that are recorded", name = .0.name())]
    Untracked(Resource),
    #[error(
        "Slurm does not record {0} on cluster {1}, whose AccountingStorageTRES lacks it. Choose the other clusters with -M"
    )]
    UntrackedOn(Resource, String),
    #[error("no job in {1} lists {name} in its AllocTRES, so its use is unknown. Check the spelling, and that AccountingStorageTRES in slurm.conf lists it", name = .0.name())]
    Unseen(Resource, String),
    #[error("no node and no job has a GPU of type {name:?}. The nodes have: {known}")]
    UnknownGpuType { name: String, known: String },
    #[error("{0}, and a ledger needs Submit to tell runs apart. Export the jobs again with:\n  {EXPORT_COMMAND}")]
    NoSubmit(String),
    #[error("{0} holds no files")]
    EmptyFolder(String),
    #[error("the records name no cluster. Say which they are from with -M NAME")]
    NoCluster,
    #[error("the controller does not answer, so it is not known which cluster this is. Choose with -M from: {}", .0.join(", "))]
    NoLocalCluster(Vec<String>),
    #[error("Slurm's database has no cluster named {name:?}. It has: {}", known.join(", "))]
    UnknownCluster { name: String, known: Vec<String> },
    #[error(
        "slurmdbd takes only short windows from this user (MaxQueryTimeRange), and this one would need over 2,000 queries. Give a later start, or ask an operator"
    )]
    TooManyQueries,
}

impl From<queries::Error> for Error {
    fn from(error: queries::Error) -> Error {
        match error {
            queries::Error::Client(error) => error.into(),
            queries::Error::Read(error) => error.into(),
        }
    }
}

/// A short list in full, or its start and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 run`, `2 runs`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
