//! Why an input cannot be read.

use std::{fmt, io};

use super::EXPORT_COMMAND;
use crate::model::hostlist::HostlistError;
use crate::model::resources::ResourcesError;
use crate::model::weights::WeightsError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {file}: {source}{}", if source.kind() == io::ErrorKind::UnexpectedEof { ". The file is cut off; copy or export it again" } else { "" })]
    Io { file: String, source: io::Error },
    #[error("{file}, {fault}{}", fault.problem.way_past())]
    Record { file: String, fault: Box<Fault> },
    #[error("{file}, {fault}")]
    File { file: String, fault: Box<Fault> },
    #[error("{file} has no {column} column. Export the jobs again with:\n  {EXPORT_COMMAND}")]
    MissingColumn { file: String, column: &'static str },
    #[error("{file} {why}")]
    Unrecognised { file: String, why: &'static str },
    #[error("--columns names {0:?}, which is not a column of sacct. `sacct --helpformat` lists them")]
    UnknownColumn(String),
    #[error("cannot keep the records read so far: {0}")]
    Sink(io::Error),
}

impl Error {
    pub fn io(file: &str) -> impl Fn(io::Error) -> Error + '_ {
        move |source| Error::Io { file: file.to_owned(), source }
    }
}

/// A place in an input, and what is wrong there.
#[derive(Debug)]
pub struct Fault {
    /// From zero.
    pub line: usize,
    pub column: String,
    pub value: String,
    pub problem: Problem,
}

impl Fault {
    pub fn new(line: usize, column: &str, value: &[u8], problem: impl Into<Problem>) -> Fault {
        const SHOWN: usize = 100;
        let mut shown = String::from_utf8_lossy(&value[..value.len().min(SHOWN)]).into_owned();
        shown.extend((value.len() > SHOWN).then_some('…'));
        Fault { line, column: column.to_owned(), value: shown, problem: problem.into() }
    }

    /// The error for a fault that `--skip-bad-rows` cannot get past.
    pub fn in_file(self, file: &str) -> Error {
        Error::File { file: file.to_owned(), fault: Box::new(self) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "line {}", self.line + 1)?;
        if !self.column.is_empty() {
            write!(out, ", column {}", self.column)?;
        }
        write!(out, ": {:?} {}", self.value, self.problem)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("is not a job id")]
    JobId,
    #[error("looks like a step, but has a user and follows no job. A spreadsheet may have added the .0")]
    JobAsStep,
    #[error("is not a valid date and time, such as 2026-03-14T09:30:00")]
    Time,
    #[error("may have the day, the month or the year first. Say which with --date-order dmy, mdy or ymd")]
    DateOrder,
    #[error("does not exist in {0}, where the clocks skip it. Give the zone of the export with --timezone")]
    SkippedTime(String),
    #[error(
        "is before the Start, although the job ran. If the clocks went back then, give the zone of the export with --timezone"
    )]
    Backwards,
    #[error("is not a duration, such as 1-02:30:00")]
    Duration,
    #[error("is not a whole number")]
    Number,
    #[error("is not a number")]
    Decimal,
    #[error("may be hours and minutes, or minutes and seconds, and needs to be saved as h:mm:ss")]
    ShortDuration,
    #[error("is a column that this row needs, and the list lacks. Add it to sacctmgr's format=")]
    NoColumn,
    #[error("is not a job state")]
    State,
    #[error("is not a list of GRES, such as gpu:a100:4")]
    Gres,
    #[error("is empty, although the job ran")]
    Blank,
    #[error(transparent)]
    Resources(#[from] ResourcesError),
    #[error(transparent)]
    Hostlist(#[from] HostlistError),
    #[error(transparent)]
    Weights(#[from] WeightsError),
    #[error("is cut off by the width of its column. Export the jobs again with:\n  {EXPORT_COMMAND}")]
    Cut,
    #[error("is cut off by the width of its column. Export the list again with sacctmgr -P")]
    CutInList,
    #[error("may belong to another column, because a neighbouring text holds the delimiter")]
    Shifted,
    #[error("does not fit the {0} columns of the table")]
    Misfit(usize),
    #[error("is where the file stops, in the middle of a record: the file is cut off")]
    Unfinished,
    #[error("is a header with other columns than the first. Give each export as a file of its own")]
    OtherHeader,
    #[error("is an error from Slurm, so the export is not complete. Export it again")]
    SlurmError,
    #[error("begins a record that is longer than the limit of 16 MiB")]
    TooLong,
    #[error("is nested more deeply than any JSON from Slurm (the limit is 64 levels)")]
    TooDeep,
    #[error("is not JSON as sacct writes it: {0}")]
    Json(String),
    #[error("is not a banner of sreport with a start and an end. If it is from another time zone, give --timezone")]
    Banner,
    #[error("is not a header of sreport, with names and figures")]
    Headings,
    #[error("is not of the form Key=Value")]
    KeyValue,
    #[error("is part of an Include loop, or of more than 1,000 includes")]
    IncludeLoop,
    #[error("cannot be included: {0}. Copy that file beside this one")]
    Include(io::Error),
}

impl Problem {
    /// How to go on from a record that has this problem.
    fn way_past(&self) -> &'static str {
        match self {
            Problem::SlurmError => "",
            Problem::Cut => "\nOr leave out such records with --skip-bad-rows",
            _ => ". Correct it, or leave out such records with --skip-bad-rows",
        }
    }
}
