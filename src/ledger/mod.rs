//! The ledger: a folder of plain Parquet files, with one row for each run.
//!
//! There is one file for each cluster and UTC month of Submit, so a run never changes file and a reader never has to
//! look for duplicates. Every write replaces a whole file, and the coverage is written last, so an interrupted writer
//! leaves a ledger that is whole and that the next writer makes exact.

mod checksums;
mod coverage;
mod facts;
mod folder;
mod invoices;
mod read;
mod schema;
mod staging;
mod upsert;
mod write;

use std::io;
use std::path::{Path, PathBuf};

pub use coverage::{Coverage, Narrowed};
pub use folder::{Kind, Ledger, Month, Writer, escape, replace_file};
pub use read::{Group, RunFile};
pub use staging::Staging;
pub use upsert::Changes;

use crate::model::JobId;
use crate::model::merge::UnmatchedIds;

/// The version of the folder's layout and columns.
pub const FORMAT: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("there is no ledger at {}. Make one with `sledger sync` or `sledger import`", .0.display())]
    Missing(PathBuf),
    #[error("{} holds other files and is not a ledger. Choose a new or empty folder", .0.display())]
    NotEmpty(PathBuf),
    #[error("the ledger at {} has format version {version}, which is newer than this sledger's ({FORMAT}). Upgrade sledger", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("{} is damaged: {why}. Restore it from a backup; docs/ledger.md tells how to rebuild it without one", path.display())]
    Damaged { path: PathBuf, why: String },
    #[error("another sledger is writing to {}. Try again when it has finished", .0.display())]
    Busy(PathBuf),
    #[error("cannot lock {}: {source}. Keep the ledger on a file system where locks work", path.display())]
    NoLocks { path: PathBuf, source: io::Error },
    #[error(
        "job {job} matches a run in the ledger, except that all its times differ by {minutes} minutes. One of the two \
         was read in the wrong time zone, and it would count twice. Give the zone of the export with --timezone"
    )]
    OtherZone { job: JobId, minutes: i64 },
    #[error(transparent)]
    Unmatched(#[from] UnmatchedIds),
}

impl Error {
    fn io(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
        move |source| Error::Io { path: path.to_owned(), source }
    }

    fn damaged(path: &Path, why: impl ToString) -> Error {
        Error::Damaged { path: path.to_owned(), why: why.to_string() }
    }

    /// Whether a writer on another NFS client replaced a file that was being read.
    pub fn is_stale(&self) -> bool {
        matches!(self, Error::Io { source, .. } if source.kind() == io::ErrorKind::StaleNetworkFileHandle)
    }
}
