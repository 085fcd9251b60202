//! The figures that come straight from job records: sreport's job and reservation reports, and a sum over sacct.

use std::collections::BTreeMap;

use super::Rollup;
use super::records::Record;
use crate::model::{Field, Fields, JobId, Map, Time, mark};
use crate::query::Needs;
use crate::usage::Error;

/// The records of one account that have one number of CPUs.
#[derive(Clone, Debug)]
pub struct Size {
    pub cluster: String,
    pub account: String,
    pub cpus: u64,
    pub records: i128,
    /// Of the rollup's first resource, less all suspended time.
    pub seconds: i128,
}

pub fn sizes(rollup: &Rollup) -> Result<Vec<Size>, Error> {
    let visit = |sums: &mut Map<(u32, u32, u64), (i128, i128)>, record: &Record| {
        let inside = record.stored().clip(rollup.window);
        let elapsed = inside.seconds() - record.suspended(inside);
        if elapsed > 0 {
            let sum = sums.entry((record.get(Field::Cluster), record.get(Field::Account), record.cpus)).or_default();
            *sum = (sum.0 + 1, sum.1 + record.counts[0] * i128::from(elapsed));
        }
    };
    let text = |field, id| rollup.data.names.text(field, id);
    let size = |((cluster, account, cpus), (records, seconds))| Size {
        cluster: text(Field::Cluster, cluster),
        account: text(Field::Account, account),
        cpus,
        records,
        seconds,
    };
    Ok(rollup.walk(Needs::default(), Map::default, visit)?.into_iter().flatten().map(size).collect())
}

/// What jobs held during each row of reservation, by cluster and the row's index. The window only selects the jobs.
pub fn reservation_use(rollup: &Rollup) -> Result<BTreeMap<(String, usize), Vec<i128>>, Error> {
    let visit = |uses: &mut Vec<(u32, usize, Vec<i128>)>, record: &Record| {
        for (index, reservation) in record.reservations() {
            let inside = record.stored().clip(reservation.span);
            let seconds = i128::from(inside.seconds() - record.suspended(inside));
            uses.push((record.get(Field::Cluster), index, record.counts.iter().map(|count| count * seconds).collect()));
        }
    };
    let mut all = BTreeMap::new();
    for (cluster, index, seconds) in rollup.walk(Needs::default(), Vec::new, visit)?.into_iter().flatten() {
        let key = (rollup.data.names.text(Field::Cluster, cluster), index);
        let sums = all.entry(key).or_insert_with(|| vec![0; seconds.len()]);
        sums.iter_mut().zip(seconds).for_each(|(sum, seconds)| *sum += seconds);
    }
    Ok(all)
}

/// How CPU-seconds in a window become the sum of CPUTimeRAW that `sacct -X -S -E` gives for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SacctSum {
    pub inside: i128,
    /// sacct gives whole jobs, also those that only waited in the window.
    pub outside: i128,
    /// Without -D it gives only the last record of a job that was requeued. Never positive.
    pub requeues: i128,
    /// A record after a resize can repeat the time before it.
    pub resizes: i128,
}

impl SacctSum {
    pub fn absorb(&mut self, other: &SacctSum) {
        self.inside += other.inside;
        self.outside += other.outside;
        self.requeues += other.requeues;
        self.resizes += other.resizes;
    }

    pub fn total(&self) -> i128 {
        self.inside + self.outside + self.requeues + self.resizes
    }
}

/// By user.
pub fn sacct_sums(rollup: &Rollup) -> Result<BTreeMap<String, SacctSum>, Error> {
    let (window, needs) = (rollup.window, Needs::from(Fields::of(&[Field::End, Field::Eligible, Field::Continues])));
    let is_selected = |record: &Record| {
        let eligible = [Field::Eligible, Field::Submit, Field::Start]
            .map(|field| record.get(field))
            .into_iter()
            .find(|&time| time != 0);
        eligible.is_some_and(|time| time < window.end) && !(1..window.start).contains(&record.get(Field::End))
    };
    let job = |record: &Record| (record.get(Field::Cluster), record.batch.id(record.row));
    let note_later = |later: &mut Vec<((u32, JobId), Time)>, record: &Record| {
        later.extend(
            (record.get(Field::Continues) != 0 && is_selected(record))
                .then(|| (job(record), record.get(Field::Submit))),
        );
    };
    let mut later = rollup.walk(Needs { waiting: true, ..needs }, Vec::new, note_later)?.concat();
    later.sort_unstable();
    let last: Map<(u32, JobId), Time> = later.into_iter().collect();

    let visit = |sums: &mut Map<u32, SacctSum>, record: &Record| {
        if !is_selected(record) {
            return;
        }
        let amount =
            |span| i128::from(record.cpus) * i128::from(crate::model::Span::seconds(span) - record.suspended(span));
        let (whole, inside) = (amount(record.held()), amount(record.held().clip(window)));
        let is_superseded = last.get(&job(record)).is_some_and(|&submit| submit > record.get(Field::Submit));
        let sum = match is_superseded && record.get(Field::Marks) & mark::RESIZED == 0 {
            true => SacctSum { inside, requeues: -inside, ..SacctSum::default() },
            false => SacctSum { inside, outside: whole - inside, requeues: 0, resizes: amount(record.overlap()) },
        };
        sums.entry(record.get(Field::User)).or_default().absorb(&sum);
    };
    let mut all: BTreeMap<String, SacctSum> = BTreeMap::new();
    for (user, sum) in rollup.walk(needs, Map::default, visit)?.into_iter().flatten() {
        all.entry(rollup.data.names.text(Field::User, user)).or_default().absorb(&sum);
    }
    Ok(all)
}
