//! From cells under sacct's column names to batches of runs, one column at a time.

mod allocation;
mod cache;
mod decoder;
mod pile;
mod steps;
mod times;

use std::io;

pub use decoder::Decoder;
pub use pile::Pile;

use super::table::Layout;
use super::{DateOrder, Error, Fault};
use crate::model::{Batch, Field, Fields, Names, Zone};

/// The columns that are taken as they stand, each with the names that it goes by.
const PLAIN: [(Field, &[&str]); 15] = [
    (Field::Cluster, &["cluster"]),
    (Field::RawId, &["jobidraw"]),
    (Field::State, &["state"]),
    (Field::User, &["user"]),
    (Field::Account, &["account"]),
    (Field::Partition, &["partition"]),
    (Field::Qos, &["qos"]),
    (Field::Wckey, &["wckey"]),
    (Field::JobName, &["jobname"]),
    (Field::Reservation, &["reservation"]),
    (Field::ReservationId, &["reservationid"]),
    (Field::NodeList, &["nodelist"]),
    (Field::ReqTres, &["reqtres"]),
    (Field::Placement, &["placement"]),
    (Field::Limit, &["timelimit", "timelimitraw"]),
];

/// The sacct column that a field comes from.
pub fn column_name(field: Field) -> &'static str {
    match field {
        Field::Cluster => "Cluster",
        Field::RawId => "JobIDRaw",
        Field::Submit => "Submit",
        Field::Eligible => "Eligible",
        Field::State => "State",
        Field::User => "User",
        Field::Account | Field::Lineage => "Account",
        Field::Partition => "Partition",
        Field::Qos => "QOS",
        Field::Wckey => "WCKey",
        Field::JobName => "JobName",
        Field::Reservation => "Reservation",
        Field::ReservationId => "ReservationId",
        Field::NodeList | Field::Node => "NodeList",
        Field::ReqTres => "ReqTRES",
        Field::Tres | Field::GpuType | Field::Size => "AllocTRES",
        _ => "JobID",
    }
}

/// How job records are to be read, and where they go.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub names: &'a Names,
    pub fields: Fields,
    pub zone: &'a Zone,
    pub date_order: Option<DateOrder>,
    pub skip_bad_rows: bool,
    pub sink: &'a (dyn Fn(Batch) -> io::Result<()> + Sync),
}

/// What is worth telling of an input that was read.
#[derive(Debug, Default)]
pub struct Remarks {
    pub jobs: usize,
    pub steps: usize,
    /// How many records could not be read.
    pub bad: usize,
    pub first_bad: Option<Fault>,
    /// The first AllocTRES that is cut off.
    pub first_cut: Option<Fault>,
    /// Some times have lost their seconds.
    pub coarse: bool,
    /// Some Elapsed differs from End - Start by exactly a clock change.
    pub off_by_an_hour: bool,
    /// The fields that the input has no column for.
    pub lacks: Fields,
}

impl Remarks {
    /// Adds the remarks on a later block, which begins at `first_line`.
    pub fn append(&mut self, later: Remarks, first_line: usize) {
        let moved = |fault: Option<Fault>| fault.map(|fault| Fault { line: fault.line + first_line, ..fault });
        self.first_bad = self.first_bad.take().or(moved(later.first_bad));
        self.first_cut = self.first_cut.take().or(moved(later.first_cut));
        self.jobs += later.jobs;
        self.steps += later.steps;
        self.bad += later.bad;
        self.coarse |= later.coarse;
        self.off_by_an_hour |= later.off_by_an_hour;
        self.lacks |= later.lacks;
    }

    /// The remarks on a whole input, or the error for its first bad record.
    pub fn finish(mut self, file: &str, reading: &Reading) -> Result<Remarks, Error> {
        match self.first_bad.take_if(|_| !reading.skip_bad_rows) {
            Some(fault) => Err(Error::Record { file: file.to_owned(), fault: Box::new(fault) }),
            None => Ok(self),
        }
    }
}

/// Checks that a table can tell which jobs ran when.
pub fn check_columns(layout: &Layout, file: &str) -> Result<(), Error> {
    let has = |names: &[&str]| layout.find(names).is_some();
    let column = match (has(&["jobid", "jobidraw"]), has(&["start"]), has(&["end"]), has(&["elapsed", "elapsedraw"])) {
        (false, ..) => "JobID",
        (_, false, false, _) | (_, false, _, false) => "Start",
        (_, _, false, false) => "End",
        _ => return Ok(()),
    };
    Err(Error::MissingColumn { file: file.to_owned(), column })
}
