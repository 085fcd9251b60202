//! Whatever can end a command.

use std::io;
use std::path::PathBuf;

use crate::{ledger, money, query, reports, slurm, source};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Query(#[from] query::Error),
    #[error(transparent)]
    Read(#[from] slurm::Error),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    #[error(transparent)]
    Source(#[from] source::Error),
    #[error(transparent)]
    Report(#[from] reports::Error),
    #[error("{}: {message}", path.display())]
    Config { path: PathBuf, message: String },
    #[error("cannot write {target}: {source}")]
    Output { target: String, source: io::Error },
    #[error("the format of {} is not clear from its ending. Use .csv, .json, .xlsx, .parquet, .html, .prom or .txt, or give --format", .0.display())]
    UnknownExtension(PathBuf),
    #[error("unlike sacct's, sledger's -o names a file to write. Choose columns with --by, --tres and --with")]
    ColumnsAsOutput,
    #[error("{0} is not text. Write it to a file with -o")]
    BinaryToTerminal(&'static str),
    #[error("this command needs a ledger. Give --ledger DIR, set SLEDGER_LEDGER, or set `ledger` in the config file")]
    NoLedger,
    #[error(transparent)]
    Money(#[from] money::Error),
    #[error(transparent)]
    Sreport(#[from] super::sreport::Error),
    #[error("cannot serve on {address}: {source}")]
    Serve { address: String, source: io::Error },
    #[error("cannot use the token file {}: {why}", path.display())]
    Token { path: PathBuf, why: String },
}
