//! When each job was submitted, started and ended, and for how long it was suspended.

use super::Reading;
use super::cache::Cache;
use super::decoder::{Jobs, time_limit};
use crate::model::{Batch, Field, Time, mark, state, vectorized};
use crate::slurm::clock::{Clock, Stamp};
use crate::slurm::table::{self, Cell, Doubt, Layout, Row};
use crate::slurm::{Problem, values};

/// Stands beside the bits of [`mark`] for a job that is still waiting.
const PENDING: u32 = 1 << 31;

/// A column, and what is wrong with its cell.
type Failure = (usize, Problem);

pub struct Times {
    clock: Clock,
    states: Cache,
    columns: Columns,
}

#[derive(Clone, Copy)]
struct Columns {
    submit: Option<usize>,
    eligible: Option<usize>,
    start: Option<usize>,
    end: Option<usize>,
    elapsed: Option<usize>,
    suspended: Option<usize>,
    state: Option<usize>,
    limit: Option<usize>,
    limit_minutes: Option<usize>,
    nodes: Option<usize>,
}

#[derive(Default)]
struct Resolved {
    submit: Time,
    eligible: Time,
    start: Time,
    end: Time,
    seen: Time,
    suspended: u32,
    marks: u32,
}

impl Times {
    pub fn new(layout: &Layout, reading: &Reading) -> Times {
        let columns = Columns {
            submit: layout.find(&["submit"]),
            eligible: layout.find(&["eligible"]).filter(|_| reading.fields.has(Field::Eligible)),
            start: layout.find(&["start"]),
            end: layout.find(&["end"]),
            elapsed: layout.find(&["elapsedraw", "elapsed"]),
            suspended: layout.find(&["suspended"]),
            state: layout.find(&["state"]),
            limit: layout.find(&["timelimit"]),
            limit_minutes: layout.find(&["timelimitraw"]),
            nodes: layout.find(&["nodelist"]),
        };
        Times { clock: Clock::new(reading.zone.clone(), reading.date_order), states: Cache::default(), columns }
    }

    /// Reads the usual rows a column at a time, and then looks at each of the others whole.
    pub fn decode(&mut self, jobs: &mut Jobs, batch: &mut Batch) {
        let (columns, len, cells) = (self.columns, batch.len(), jobs.cells);
        let mut stamps = |column: Option<usize>| {
            let mut times = vec![0; len];
            if let Some(column) = column {
                let cells = cells.column(&jobs.rows, column);
                vectorized!(for (time, cell) in times.iter_mut().zip(cells) {
                    *time = self.clock.usual(cell).unwrap_or(0);
                });
            }
            times
        };
        let [mut submit, mut eligible, mut start, mut end] =
            [columns.submit, columns.eligible, columns.start, columns.end].map(&mut stamps);
        let duration = |&row: &Row, column| values::duration(cells.get(row, column)).unwrap_or(u32::MAX);
        let mut suspended: Vec<u32> = match (columns.suspended, columns.elapsed) {
            (Some(column), _) => {
                let seconds = |cell: Cell| match cell.exactly() {
                    Some(text) if *text == *b"00:00:00" => 0,
                    _ if values::is_short(cell.bytes()) => u32::MAX,
                    _ => values::duration(cell.bytes()).unwrap_or(u32::MAX),
                };
                cells.column(&jobs.rows, column).map(seconds).collect()
            }
            (None, Some(column)) => {
                let missing = |(job, row): (usize, &Row)| {
                    let (held, elapsed) = (Time::saturating_sub(end[job], start[job]), duration(row, column));
                    let is_doubtful = || held.abs_diff(elapsed) == 3600 || values::is_short(cells.get(*row, column));
                    if elapsed == u32::MAX || (held != elapsed && is_doubtful()) {
                        u32::MAX
                    } else {
                        held.saturating_sub(elapsed)
                    }
                };
                jobs.rows.iter().enumerate().map(missing).collect()
            }
            (None, None) => vec![0; len],
        };
        let mut marks = match columns.state {
            Some(column) => jobs.cached(column, &mut self.states, |cell| Ok(state_marks(cell))),
            None => vec![0; len],
        };

        let mut is_unusual = vec![0u32; len];
        let (has_submit, has_eligible) = (columns.submit.is_some(), columns.eligible.is_some());
        vectorized!(for (job, flag) in is_unusual.iter_mut().enumerate() {
            let [submit, eligible, start, end, suspended, marks] =
                [&submit[..len], &eligible[..len], &start[..len], &end[..len], &suspended[..len], &marks[..len]];
            let is_unread = ((submit[job] == 0) & has_submit) | ((eligible[job] == 0) & has_eligible);
            let is_odd =
                (start[job] == 0) | (end[job] <= start[job]) | (suspended[job] == u32::MAX) | (marks[job] == PENDING);
            *flag = u32::from(is_unread | is_odd);
        });
        for job in is_unusual.iter().enumerate().filter(|&(_, &flag)| flag != 0).map(|(job, _)| job) {
            let row = jobs.rows[job];
            let times = self.resolve(jobs, row, marks[job]).unwrap_or_else(|(column, problem)| {
                jobs.fail(row, column, problem);
                Resolved::default()
            });
            (submit[job], eligible[job], start[job], end[job]) = (times.submit, times.eligible, times.start, times.end);
            (suspended[job], marks[job]) = (times.suspended, times.marks);
            if times.start != 0 && times.end == 0 {
                let limit = |column, in_minutes| time_limit(cells.optional(row, column), in_minutes);
                batch.set(Field::Seen, job, times.seen);
                batch.set(Field::Limit, job, limit(columns.limit, false).max(limit(columns.limit_minutes, true)));
            }
        }
        let fields = [Field::Submit, Field::Eligible, Field::Start, Field::End, Field::Suspended, Field::Marks];
        for (field, values) in fields.into_iter().zip([submit, eligible, start, end, suspended, marks]) {
            batch[field] = values.into();
        }
    }

    #[cold]
    fn resolve(&mut self, jobs: &mut Jobs, row: Row, marks: u32) -> Result<Resolved, Failure> {
        let (columns, cells) = (self.columns, jobs.cells);
        let mut stamp = |column: Option<usize>| {
            column.map_or(Ok(Stamp::Blank), |column| {
                self.clock.read(cells.get(row, column)).map_err(|problem| (column, problem))
            })
        };
        let [submit, eligible, start, end] =
            [stamp(columns.submit)?, stamp(columns.eligible)?, stamp(columns.start)?, stamp(columns.end)?];
        let duration = |column: Option<usize>| match cells.optional(row, column) {
            b"" | b"INVALID" => Ok(None),
            cell => values::duration(cell).map(Some).map_err(|problem| (column.unwrap_or(0), problem)),
        };
        let mut times = Resolved { submit: submit.time(), eligible: eligible.time(), ..Resolved::default() };
        let never_ran =
            marks == PENDING || start == Stamp::Never || cells.optional(row, columns.nodes).starts_with(b"None ");
        let coarse = [start, end].iter().any(|stamp| matches!(stamp, Stamp::At { coarse: true, .. }));
        let is_plain = |stamp: Stamp| matches!(stamp, Stamp::At { earlier, later, .. } if earlier == later);
        // Elapsed is not needed where Start, End and Suspended tell everything.
        let is_short = |column| values::is_short(cells.optional(row, column));
        let needs_elapsed = !never_ran
            && (coarse
                || columns.suspended.is_none()
                || is_short(columns.suspended)
                || !is_plain(start)
                || !is_plain(end));
        let elapsed = if needs_elapsed { duration(columns.elapsed)? } else { None };
        if never_ran || (start == Stamp::Blank && elapsed == Some(0)) {
            (times.end, times.marks) = (end.time(), if marks == PENDING && end.time() != 0 { mark::SLICE } else { 0 });
            return Ok(times);
        }
        let suspended = duration(columns.suspended)?;
        let (elapsed, suspended) = match [columns.elapsed.filter(|_| needs_elapsed), columns.suspended].map(is_short) {
            [false, false] => (elapsed, suspended),
            short => {
                let length = (is_plain(start) && is_plain(end)).then(|| end.time().saturating_sub(start.time()));
                let doubted = if short[0] { columns.elapsed } else { columns.suspended };
                let settled = length.and_then(|length| settle_units([elapsed, suspended], short, length));
                settled.ok_or((doubted.unwrap_or(0), Problem::ShortDuration))?
            }
        };
        let held = elapsed.map(|elapsed| elapsed.saturating_add(suspended.unwrap_or(0)));
        jobs.remarks.coarse |= coarse;

        let blank = |column: Option<usize>| (column.or(columns.end).or(columns.start).unwrap_or(0), Problem::Blank);
        (times.start, times.end) = match (start, end, held) {
            (Stamp::At { .. }, Stamp::At { .. }, Some(held))
                if coarse && (start.time() + held).abs_diff(end.time()) < 60 =>
            {
                (start.time(), start.time() + held)
            }
            (Stamp::At { .. }, Stamp::At { .. }, _) => settle_hour(start, end, times.submit, held),
            (Stamp::At { .. }, Stamp::Blank, Some(held)) if marks != mark::SLICE => {
                (start.time(), start.time().saturating_add(held))
            }
            (Stamp::At { .. }, Stamp::Blank, None) if marks != mark::SLICE && columns.state.is_some() => {
                return Err(blank(columns.end));
            }
            (Stamp::At { .. }, ..) => (start.time(), 0),
            (_, Stamp::At { .. }, Some(held)) => (end.time().saturating_sub(held).max(1), end.time()),
            (_, Stamp::Blank | Stamp::Never, None) if marks != mark::SLICE && columns.state.is_none() => {
                return Ok(times);
            }
            _ => return Err(blank(columns.start)),
        };
        // `sacct -T` can leave Start after End too, but then nothing has elapsed.
        if (1..times.start).contains(&times.end) && duration(columns.elapsed)?.is_some_and(|elapsed| elapsed > 0) {
            return Err((columns.end.unwrap_or(0), Problem::Backwards));
        }
        let unexplained = elapsed.map_or(0, |elapsed| times.end.saturating_sub(times.start).saturating_sub(elapsed));
        times.suspended = suspended.unwrap_or(unexplained);
        if times.end == 0 {
            // A run that was seen in its first second must not look as if it was never seen.
            times.seen = held.map_or(0, |held| times.start.saturating_add(held));
        } else {
            times.marks = marks;
            jobs.remarks.off_by_an_hour |=
                suspended.is_none() && self.looks_like_wrong_zone(times.start, times.end, elapsed);
        }
        let is_twice = |stamp: Stamp| matches!(stamp, Stamp::At { earlier, later, .. } if earlier != later);
        if is_twice(submit) || (is_twice(start) && (is_twice(end) || times.end == 0 || held.is_none())) {
            times.marks |= mark::VAGUE;
        }
        Ok(times)
    }

    /// Whether a run is an hour longer or shorter than Elapsed, in a month in which many clocks change.
    fn looks_like_wrong_zone(&self, start: Time, end: Time, elapsed: Option<u32>) -> bool {
        let month = crate::model::Zone::UTC.civil(end).month();
        elapsed.is_some_and(|elapsed| end.saturating_sub(start).abs_diff(elapsed) == 3600)
            && matches!(month, 3 | 4 | 10 | 11)
    }
}

/// Elapsed and Suspended in the units that agree with the run's `length`. Those that are `short` were read as MM:SS.
fn settle_units(read: [Option<u32>; 2], short: [bool; 2], length: u32) -> Option<(Option<u32>, Option<u32>)> {
    /// A spreadsheet drops the seconds of each figure.
    const SLACK: u32 = 120;
    let [elapsed, suspended] = read;
    let [long_elapsed, long_suspended] =
        [0, 1].map(|which| read[which].map(|seconds| seconds.saturating_mul(if short[which] { 60 } else { 1 })));
    let sum =
        |elapsed: Option<u32>, suspended: Option<u32>| elapsed.unwrap_or(0).saturating_add(suspended.unwrap_or(0));
    let long = sum(long_elapsed, long_suspended);
    if (elapsed.is_some() && sum(elapsed, suspended) == length) || long >= length.saturating_add(SLACK) {
        Some((elapsed, suspended))
    } else if (elapsed.is_some() && long.abs_diff(length) < SLACK) || (suspended.is_some() && !short[1]) {
        Some((Some(length.saturating_sub(long_suspended.unwrap_or(0))), long_suspended))
    } else {
        None
    }
}

/// Of the readings of Start and End, the pair that agrees best with the other columns.
fn settle_hour(start: Stamp, end: Stamp, submit: Time, held: Option<u32>) -> (Time, Time) {
    let readings = |stamp| if let Stamp::At { earlier, later, .. } = stamp { [earlier, later] } else { [0, 0] };
    let pairs = readings(start).into_iter().flat_map(|start| readings(end).map(|end| (start, end)));
    let doubt = |&(start, end): &(Time, Time)| {
        let length = end.saturating_sub(start);
        (
            end < start,
            held.map_or((false, 0), |held| (length < held, length.abs_diff(held))),
            start < submit,
            start,
            end,
        )
    };
    pairs.min_by_key(doubt).expect("there are four pairs")
}

fn state_marks(cell: &[u8]) -> u32 {
    match state::canonical(&String::from_utf8_lossy(table::trim(Doubt::of(cell).1))) {
        Some("PENDING") => PENDING,
        Some("RESIZING") => mark::RESIZED,
        Some(state) if state::is_active(state) => mark::SLICE,
        _ => 0,
    }
}
