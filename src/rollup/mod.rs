//! sreport's own arithmetic: what slurmdbd's hourly rollup makes of the same jobs. docs/sreport.md describes it.

mod associations;
mod cluster;
mod jobs;
mod records;
mod reservations;
mod walk;

pub use associations::{Amounts, Charges, Extra, Holder, charges, has_association};
pub use cluster::{Columns, columns, reported};
pub use jobs::{SacctSum, Size, reservation_use, sacct_sums, sizes};
pub use reservations::payers;

use crate::model::time::HOUR;
use crate::model::{Calendar, Every, Field, Fields, Periods, Resource, Span, Time};
use crate::query::{Filters, Needs, Topics};
use crate::source::Data;

pub const TOPICS: Topics =
    Topics::SETTINGS.and(Topics::NODES).and(Topics::ACCOUNTS).and(Topics::EVENTS).and(Topics::RESERVATIONS);

/// What every part of the rollup looks at.
const FIELDS: Fields = Fields::of(&[
    Field::Cluster,
    Field::Start,
    Field::NextSubmit,
    Field::Reservation,
    Field::ReservationId,
    Field::Tres,
    Field::Energy,
]);

/// All that any part of the rollup needs of a source.
pub fn needs() -> Needs {
    let fields = FIELDS | Fields::IDENTITY | Field::User | Field::Account | Field::Partition;
    let fields = fields | Field::End | Field::Eligible | Field::ReqTres | Field::Continues;
    Needs { fields, waiting: true, stored_times: true }
}

/// The jobs, resources and time that are rolled up.
#[derive(Clone, Copy)]
pub struct Rollup<'a> {
    pub data: &'a Data,
    pub calendar: &'a Calendar,
    pub resources: &'a [Resource],
    pub window: Span,
    pub filters: &'a Filters,
    /// Whether charges come with some of the jobs behind them.
    pub names_jobs: bool,
}

impl Rollup<'_> {
    pub fn during(self, window: Span) -> Self {
        Rollup { window, ..self }
    }

    fn hours(&self) -> Periods {
        Periods::calendar(self.window, Some(Every::Hour), self.calendar)
    }
}

/// The window that sreport makes of the bounds it is given. Each defaults to that of yesterday.
pub fn window(start: Option<Time>, end: Option<Time>, calendar: &Calendar, now: Time) -> Span {
    // Seconds are rounded to the minute first, so 29:30 goes up.
    let nearest_hour = |time: Time| calendar.start(Every::Hour, time.saturating_add(HOUR / 2 + 30), 0);
    let start = start.map_or(calendar.start(Every::Day, now, -1), nearest_hour);
    let end = end.map_or(calendar.start(Every::Day, now, 0), |end| nearest_hour(end.min(now)));
    Span::new(start, end.max(start.saturating_add(HOUR)))
}

/// Whether sreport reads its rows of months, of days or of hours for this window.
pub fn grain(window: Span, calendar: &Calendar) -> Every {
    let fits = |every: &Every| [window.start, window.end].iter().all(|&time| calendar.start(*every, time, 0) == time);
    [Every::Month, Every::Day].into_iter().find(fits).filter(|_| window.seconds() >= 24 * HOUR).unwrap_or(Every::Hour)
}

/// The part of the window whose rows slurmdbd can have written by `now`.
pub fn finished(window: Span, calendar: &Calendar, now: Time) -> Span {
    Span::new(window.start, window.end.min(calendar.start(grain(window, calendar), now, 0)).max(window.start))
}
