//! Job records as Slurm's database holds them, where that differs from the runs that sledger counts.

use super::{FIELDS, Rollup};
use crate::model::facts::Reservation;
use crate::model::names::{ABSENT, EMPTY, Memo};
use crate::model::suspension::Suspension;
use crate::model::{Batch, ClusterFacts, Every, Field, Fields, JobId, Resource, Resources, Span, Time, mark};
use crate::query::Needs;
use crate::usage::{Error, Keys, Selector, gather};

pub struct Record<'a> {
    rollup: &'a Rollup<'a>,
    pub batch: &'a Batch,
    pub row: usize,
    /// Numbers the values of the fields that the walk is by.
    pub group: u32,
    /// The allocated count of each of the rollup's resources.
    pub counts: &'a [u64],
    pub cpus: u64,
    pub suspension: Option<&'a Suspension>,
    held: Span,
    /// Slurm's record and sledger's run agree, and there is no reservation, suspension or energy. Nearly all are so.
    pub is_plain: bool,
}

impl<'a> Record<'a> {
    #[inline]
    pub fn get(&self, field: Field) -> u32 {
        self.batch[field].get(self.row)
    }

    /// The job's id, if jobs are to be named as examples.
    #[inline]
    pub fn example(&self) -> Option<JobId> {
        self.rollup.names_jobs.then(|| self.batch.id(self.row))
    }

    pub fn held(&self) -> Span {
        self.held
    }

    /// After a resize, the time that this record shares with the one before.
    pub fn overlap(&self) -> Span {
        Span::new(self.get(Field::Start), self.held().start)
    }

    /// The part of the overlap that is rolled up. Earlier hours do not select the record.
    pub fn rolled_overlap(&self) -> Span {
        match self.overlap() {
            none if none.is_empty() => none,
            Span { start, end } => Span::new(start.max(self.rollup.calendar.start(Every::Hour, end, 0)), end),
        }
    }

    /// The time that a record with no End gathers after its job has gone.
    pub fn afterlife(&self) -> Span {
        let is_overtaken = self.get(Field::Marks) & mark::OPEN != 0 && self.get(Field::NextSubmit) != 0;
        let is_endless = is_overtaken || self.get(Field::Marks) & mark::RUNAWAY != 0;
        Span::new(self.held().end, if is_endless { Time::MAX } else { self.held().end })
    }

    /// All the time that the rollup charges.
    #[inline]
    pub fn rolled(&self) -> Span {
        if self.is_plain {
            return self.held;
        }
        Span::new(self.rolled_overlap().start.min(self.held().start), self.afterlife().end)
    }

    /// The time that sreport's job reports see, which read the record itself.
    #[inline]
    pub fn stored(&self) -> Span {
        if self.is_plain {
            return self.held;
        }
        Span::new(self.get(Field::Start).min(self.held().start), self.afterlife().end)
    }

    pub fn suspended(&self, span: Span) -> u32 {
        self.suspension.filter(|_| !span.is_empty()).map_or(0, |suspension| suspension.within(span))
    }

    /// Adds the resource-seconds of `span`, of which only CPUs pause, to `sums`.
    #[inline(always)]
    pub fn add_to(&self, sums: &mut [i128], span: Span) {
        self.add_whole(sums, span.seconds());
        if self.suspension.is_some() {
            let cpus = sums.iter_mut().zip(self.rollup.resources).filter(|(_, resource)| **resource == Resource::CPU);
            cpus.for_each(|(sum, _)| *sum -= i128::from(self.cpus) * i128::from(self.suspended(span)));
        }
    }

    /// Adds each resource's count times `seconds` to `sums`.
    #[inline(always)]
    pub fn add_whole(&self, sums: &mut [i128], seconds: u32) {
        sums.iter_mut().zip(self.counts).for_each(|(sum, &count)| *sum += i128::from(count) * i128::from(seconds));
    }

    pub fn cluster(&self) -> &'a ClusterFacts {
        let data = self.rollup.data;
        data.facts.of(data.names.read(Field::Cluster).get(self.get(Field::Cluster)))
    }

    /// The rows of the reservation that the job ran in, each with its index among its cluster's.
    pub fn reservations(&self) -> Vec<(usize, &'a Reservation)> {
        let (id, name) = (self.get(Field::ReservationId), self.get(Field::Reservation));
        if id == 0 && name <= EMPTY {
            return Vec::new();
        }
        let name = self.rollup.data.names.text(Field::Reservation, name);
        self.cluster().reservations.iter().enumerate().filter(|(_, row)| row.owns(id, &name)).collect()
    }
}

/// What each distinct AllocTRES holds.
#[derive(Default)]
struct Allocations {
    known: Memo<Allocation>,
    counts: Vec<u64>,
}

#[derive(Clone, Copy)]
struct Allocation {
    /// Where its counts of the rollup's resources begin.
    first: usize,
    cpus: u64,
    is_known: bool,
}

impl Allocations {
    #[inline(always)]
    fn get(&mut self, tres: u32, rollup: &Rollup) -> Allocation {
        *self.known.get(tres, || Allocation::read(tres, rollup, &mut self.counts))
    }
}

impl Allocation {
    #[cold]
    fn read(tres: u32, rollup: &Rollup, counts: &mut Vec<u64>) -> Allocation {
        let texts = rollup.data.names.read(Field::Tres);
        let held = if tres == ABSENT { Resources::unknown() } else { Resources::trusted(texts.get(tres)) };
        let is_known = rollup.resources.iter().all(|resource| held.knows(resource) || *resource == Resource::ENERGY);
        let first = counts.len();
        counts.extend(rollup.resources.iter().map(|resource| held.get(resource)));
        Allocation { first, cpus: held.get(&Resource::CPU), is_known }
    }
}

/// Zero for each row that is plain.
fn oddities(batch: &Batch, from: &[Time]) -> Vec<u32> {
    let starts = batch[Field::Start].rows(from.len());
    let mut oddities: Vec<u32> = starts.iter().zip(from).map(|(start, from)| start ^ from).collect();
    let numbers = [Field::Marks, Field::Suspended, Field::ReservationId, Field::Energy, Field::EnergyHigh];
    for (field, most) in numbers.map(|field| (field, 0)).into_iter().chain([(Field::Reservation, EMPTY)]) {
        if batch[field].constant().is_none_or(|value| value > most) {
            let values = batch[field].rows(from.len());
            oddities.iter_mut().zip(&*values).for_each(|(oddity, &value)| *oddity |= u32::from(value > most));
        }
    }
    oddities
}

impl Rollup<'_> {
    /// Hands each record that passes the filters to `visit`, with one state for each thread. `by` are fields of names.
    pub(super) fn walk<S: Send>(
        &self,
        by: &[Field],
        more: Needs,
        begin: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &Record) + Sync,
    ) -> Result<Vec<S>, Error> {
        let (data, width) = (self.data, self.resources.len());
        let add = |(selector, keys, allocations, state): &mut (Selector, Keys, Allocations, S), batch: &Batch| {
            let [from, until, tres] =
                [Field::From, Field::Until, Field::Tres].map(|field| batch[field].rows(batch.len()));
            let (from, until, tres) = (&from[..], &until[..from.len()], &tres[..from.len()]);
            let (mut rows, oddities) = (Vec::from_iter(0..batch.len() as u32), oddities(batch, from));
            if !more.waiting && from.contains(&0) {
                rows.retain(|&row| from[row as usize] != 0);
            }
            let rows = selector.filter(batch, rows)?;
            let mut columns = by.iter().map(|&field| gather(batch, field, &rows));
            let groups = keys.number(columns.next().unwrap_or_else(|| vec![0; rows.len()]), columns);
            for (row, group) in rows.iter().map(|&row| row as usize).zip(groups) {
                let (held, is_plain) = (Span::new(from[row], until[row]), oddities[row] == 0);
                let Allocation { first, cpus, is_known } = allocations.get(tres[row], self);
                if !is_known && held.overlaps(self.window) {
                    return Err(Error::from(data.lacking(Field::Tres)));
                }
                let suspension = if is_plain { None } else { Suspension::of(batch, row, &data.names) };
                let (counts, suspension) = (&allocations.counts[first..][..width], suspension.as_ref());
                visit(state, &Record { rollup: self, batch, row, group, counts, cpus, suspension, held, is_plain });
            }
            Ok(())
        };
        let fields = Fields::from_iter(by.iter().copied()) | FIELDS | more.fields | Selector::fields(self.filters);
        let needs = Needs { fields, stored_times: true, ..more };
        let states = data.fold(
            needs,
            self.window,
            || (Selector::new(data, self.filters), Keys::default(), Allocations::default(), begin()),
            add,
        )?;
        Ok(states.into_iter().map(|(.., state)| state).collect())
    }
}
