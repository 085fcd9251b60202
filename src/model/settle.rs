//! Deciding for how long each run counts.

use super::time::DAY;
use super::{Batch, Field, Run, Span, Time, mark, range, vectorized};

/// Fills From and Until, and marks open runs and runaways. Start and End give up their memory unless `keep_raw`.
///
/// A run with no End and no Elapsed counts up to `latest`, the last moment that its source tells of.
pub fn settle(batch: &mut Batch, latest: Time, keep_raw: bool) {
    let mut open = Vec::new();
    if batch[Field::End].contains(0) {
        open.extend((0..batch.len()).filter(|&row| batch[Field::End].get(row) == 0).map(|row| (row, batch.run(row))));
    }
    let len = batch.len();
    let mut rows = |field| if keep_raw { batch[field].clone() } else { batch.take(field) }.into_rows(len);
    let (mut from, mut until) = (rows(Field::Start), rows(Field::End));
    for (row, run) in open.iter().filter(|(_, run)| run.started()) {
        let (end, runaway) = open_end(run, latest);
        until[*row] = end;
        batch.add_mark(*row, mark::OPEN | if runaway { mark::RUNAWAY } else { 0 });
    }
    let submits = batch[Field::Submit].rows(len);
    vectorized!(for ((from, until), &submit) in from.iter_mut().zip(&mut until).zip(&*submits) {
        let begins = (*from).max(submit);
        (*from, *until) = if *from == 0 { (0, 0) } else { (begins, begins.max(*until)) };
    });
    (batch[Field::From], batch[Field::Until]) = (from.into(), until.into());
}

/// Where a run with no End stops counting, and whether it is a runaway.
fn open_end(run: &Run, latest: Time) -> (Time, bool) {
    let seen = if run[Field::Seen] == 0 { latest } else { run[Field::Seen] };
    let known = |time: Time| if time == 0 { Time::MAX } else { time };
    let due = run[Field::Start].saturating_add(known(run[Field::Limit])).saturating_add(run[Field::Suspended]);
    let end = seen.min(known(run[Field::NextSubmit]));
    let runaway = run.is(mark::RUNAWAY) || end > due.saturating_add(DAY);
    (if runaway { end.min(due) } else { end }, runaway)
}

/// The last moment that the records tell of.
pub fn latest(batch: &Batch) -> Time {
    let last = |field| latest_of(&batch[field].values());
    [Field::Submit, Field::Start, Field::End, Field::Seen].map(last).into_iter().max().unwrap_or(0)
}

/// From the first moment at which a settled run counts to the last.
pub fn extent(batch: &Batch) -> Option<Span> {
    let (from, until) = (batch[Field::From].values(), batch[Field::Until].values());
    let (before_start, _) = vectorized!(range(from.iter().map(|from| from.wrapping_sub(1))));
    let [last_start, end] = [from, until].map(|times| latest_of(&times));
    let start = before_start.wrapping_add(1);
    // A run of no length at the very end still lies inside.
    (start != 0).then(|| Span::new(start, end.max(last_start.saturating_add(1))))
}

/// From the first End of these records to their last Submit, which may be the earlier of the two.
///
/// sacct selects whole jobs, so their times reach beyond an export's window. That window began by the first End, and
/// lasted until the last Submit.
pub fn selection(batch: &Batch) -> Span {
    let arrival = if batch[Field::Submit].constant() == Some(0) { Field::Start } else { Field::Submit };
    let ends = batch[Field::End].values();
    let (before_end, _) = vectorized!(range(ends.iter().map(|end| end.wrapping_sub(1))));
    Span::new(before_end.saturating_add(1), latest_of(&batch[arrival].values()))
}

fn latest_of(times: &[Time]) -> Time {
    vectorized!(range(times.iter().copied())).1
}
