//! The figures that come straight from job records: sreport's job and reservation reports, and a sum over sacct.

use std::collections::BTreeMap;

use super::Rollup;
use super::records::Record;
use crate::model::{Field, Fields, JobId, Map, Span, Time, mark};
use crate::query::Needs;
use crate::usage::Error;

/// The records of one account that have one number of CPUs.
#[derive(Clone, Debug)]
pub struct Size {
    pub cluster: String,
    pub account: String,
    pub has_association: bool,
    pub cpus: u64,
    pub records: i128,
    /// Of the rollup's first resource, less all suspended time.
    pub seconds: i128,
}

pub fn sizes(rollup: &Rollup) -> Result<Vec<Size>, Error> {
    let visit = |sums: &mut Map<(u32, u32, bool, u64), (i128, i128)>, record: &Record| {
        let inside = record.stored().clip(rollup.window);
        let elapsed = inside.seconds() - record.suspended(inside);
        if elapsed > 0 {
            let sum = sums
                .entry((record.get(Field::Cluster), record.get(Field::Account), record.has_association(), record.cpus))
                .or_default();
            *sum = (sum.0 + 1, sum.1 + i128::from(record.counts[0]) * i128::from(elapsed));
        }
    };
    let text = |field, id| rollup.data.names.text(field, id);
    let size = |((cluster, account, has_association, cpus), (records, seconds))| Size {
        cluster: text(Field::Cluster, cluster),
        account: text(Field::Account, account),
        has_association,
        cpus,
        records,
        seconds,
    };
    Ok(rollup.walk(Fields::from(Field::Account).into(), Map::default, visit)?.into_iter().flatten().map(size).collect())
}

/// Which records a query without `-D` gives: those that it selects, but for a job's runs before a requeue.
struct Newest {
    window: Span,
    /// The last Submit of each job that has several records.
    last: Map<(u32, JobId), Time>,
}

impl Newest {
    const FIELDS: Fields =
        Fields::of(&[Field::Job, Field::Part, Field::Submit, Field::End, Field::Eligible, Field::Continues]);

    fn of(rollup: &Rollup) -> Result<Newest, Error> {
        let all = Newest { window: rollup.window, last: Map::default() };
        let visit = |later: &mut Vec<_>, record: &Record| {
            if record.get(Field::Continues) != 0 && all.selects(record) {
                later.push((Newest::job(record), record.get(Field::Submit)));
            }
        };
        let mut later = rollup.walk(Needs { waiting: true, ..Newest::FIELDS.into() }, Vec::new, visit)?.concat();
        later.sort_unstable();
        Ok(Newest { last: later.into_iter().collect(), ..all })
    }

    fn job(record: &Record) -> (u32, JobId) {
        (record.get(Field::Cluster), record.batch.id(record.row))
    }

    fn selects(&self, record: &Record) -> bool {
        let mut times = [Field::Eligible, Field::Submit, Field::Start].into_iter().map(|field| record.get(field));
        times.find(|&time| time != 0).is_some_and(|eligible| eligible < self.window.end)
            && !(1..self.window.start).contains(&record.get(Field::End))
    }

    fn hides(&self, record: &Record) -> bool {
        self.last.get(&Newest::job(record)).is_some_and(|&submit| submit > record.get(Field::Submit))
            && record.get(Field::Marks) & mark::RESIZED == 0
    }
}

/// What jobs held during each row of reservation, by cluster and the row's index. The window only selects the jobs.
pub fn reservation_use(rollup: &Rollup) -> Result<BTreeMap<(String, usize), Vec<i128>>, Error> {
    let newest = Newest::of(rollup)?;
    let visit = |uses: &mut Vec<(u32, usize, Vec<i128>)>, record: &Record| {
        for (index, reservation) in record.reservations().into_iter().filter(|_| !newest.hides(record)) {
            let mut seconds = vec![0; record.counts.len()];
            record.add_whole(&mut seconds, record.stored().clip(reservation.span).seconds());
            uses.push((record.get(Field::Cluster), index, seconds));
        }
    };
    let mut all = BTreeMap::new();
    for (cluster, index, seconds) in rollup.walk(Newest::FIELDS.into(), Vec::new, visit)?.into_iter().flatten() {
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
    let newest = Newest::of(rollup)?;
    let visit = |sums: &mut Map<u32, SacctSum>, record: &Record| {
        let amount = |span: Span| i128::from(record.cpus) * i128::from(span.seconds() - record.suspended(span));
        let (whole, inside) = (amount(record.held), amount(record.held.clip(rollup.window)));
        let sum = match newest.hides(record) {
            _ if !newest.selects(record) => return,
            true => SacctSum { inside, requeues: -inside, ..SacctSum::default() },
            false => SacctSum { inside, outside: whole - inside, requeues: 0, resizes: amount(record.overlap()) },
        };
        sums.entry(record.get(Field::User)).or_default().absorb(&sum);
    };
    let mut all: BTreeMap<String, SacctSum> = BTreeMap::new();
    for (user, sum) in rollup.walk((Newest::FIELDS | Field::User).into(), Map::default, visit)?.into_iter().flatten() {
        all.entry(rollup.data.names.text(Field::User, user)).or_default().absorb(&sum);
    }
    Ok(all)
}
