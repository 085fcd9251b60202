//! What sreport can be asked, and the forms in which it prints figures.

use super::{Filters, Unit};
use crate::model::{Resource, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    AccountUtilizationByUser,
    UserUtilizationByAccount,
    TopUsage,
    Utilization,
    SizesByAccount,
    ReservationUtilization,
}

/// sreport's `-t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeFormat {
    /// Nothing for a percentage alone.
    pub unit: Option<Unit>,
    pub has_percent: bool,
}

impl TimeFormat {
    /// As the banner names it.
    pub fn name(self) -> String {
        let unit = self.unit.map(|unit| unit.name()[..1].to_uppercase() + &unit.name()[1..]);
        unit.into_iter().chain(self.has_percent.then(|| "Percentage of Total".to_owned())).collect::<Vec<_>>().join("/")
    }

    /// Whether a figure has both an amount and a percentage.
    pub fn is_double(self) -> bool {
        self.unit.is_some() && self.has_percent
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Fixed,
    /// `-p`: a `|` after every cell.
    Terminated,
    /// `-P`: a `|` between cells.
    Separated,
}

/// Which accounts get a row in the job report.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rows {
    /// Those asked for, or root.
    #[default]
    Asked,
    Children,
    Flat,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub kind: Kind,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub filters: Filters,
    /// Nothing without `-T`, and empty for all.
    pub tres: Option<Vec<Resource>>,
    pub time_format: TimeFormat,
    pub style: Style,
    pub has_header: bool,
    /// The fields as they were written, each with its width if one was given.
    pub format: Vec<(String, Option<i32>)>,
    pub tree: bool,
    pub group: bool,
    /// Nothing for all.
    pub top_count: Option<usize>,
    pub rows: Rows,
    pub counts_jobs: bool,
    /// Where each bin of CPUs but the first begins. Nothing for one bin for each size.
    pub grouping: Option<Vec<u64>>,
    pub reservation_ids: Vec<u32>,
}

/// Whether `word` begins `name` and has at least `least` letters, in any case.
pub fn abbreviates(word: &str, name: &str, least: usize) -> bool {
    word.len() >= least.min(name.len()) && name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

/// The row of a job report for the jobs that have no account.
pub const NO_ACCOUNT: &str = "(null)";
