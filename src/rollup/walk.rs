//! Going through the job records of a source, a batch at a time.

use std::borrow::Cow;

use super::records::{Record, add_held};
use super::{FIELDS, Rollup};
use crate::model::names::{ABSENT, EMPTY, Memo};
use crate::model::suspension::Suspension;
use crate::model::{Batch, Field, Resource, Resources, Span, Time};
use crate::query::Needs;
use crate::usage::{Error, Selector};

/// What each distinct AllocTRES holds.
#[derive(Default)]
struct Allocations {
    /// Where its counts begin, and whether it tells of all the rollup's resources.
    places: Memo<(u32, bool)>,
    /// For each, its CPUs and then its count of each of the rollup's resources.
    counts: Vec<u64>,
}

impl Allocations {
    #[inline(always)]
    fn place(&mut self, tres: u32, rollup: &Rollup) -> (u32, bool) {
        *self.places.get(tres, || Allocations::read(tres, rollup, &mut self.counts))
    }

    #[cold]
    fn read(tres: u32, rollup: &Rollup, counts: &mut Vec<u64>) -> (u32, bool) {
        let texts = rollup.data.names.read(Field::Tres);
        let held = if tres == ABSENT { Resources::unknown() } else { Resources::trusted(texts.get(tres)) };
        let is_known = rollup.resources.iter().all(|resource| held.knows(resource) || *resource == Resource::ENERGY);
        let place = counts.len() as u32;
        counts.extend([&Resource::CPU].into_iter().chain(rollup.resources).map(|resource| held.get(resource)));
        (place, is_known)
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

/// The records of one batch.
pub struct Records<'a> {
    rollup: &'a Rollup<'a>,
    pub batch: &'a Batch,
    /// Those that pass the filters.
    pub rows: Vec<u32>,
    from: Cow<'a, [Time]>,
    until: Cow<'a, [Time]>,
    oddities: Vec<u32>,
    /// By row, where its allocation begins in `counts`.
    places: Vec<u32>,
    counts: &'a [u64],
}

impl<'a> Records<'a> {
    fn new(
        rollup: &'a Rollup,
        batch: &'a Batch,
        rows: Vec<u32>,
        allocations: &'a mut Allocations,
    ) -> Result<Self, Error> {
        let [from, until, tres] = [Field::From, Field::Until, Field::Tres].map(|field| batch[field].rows(batch.len()));
        let (mut places, oddities) = (tres.into_owned(), oddities(batch, &from));
        for row in rows.iter().map(|&row| row as usize) {
            let is_known;
            (places[row], is_known) = allocations.place(places[row], rollup);
            if !is_known && Span::new(from[row], until[row]).overlaps(rollup.window) {
                return Err(rollup.data.lacking(Field::Tres).into());
            }
        }
        Ok(Records { rollup, batch, rows, from, until, oddities, places, counts: &allocations.counts })
    }

    #[inline(always)]
    pub fn is_plain(&self, row: u32) -> bool {
        self.oddities[row as usize] == 0
    }

    #[inline(always)]
    pub fn visit<T>(&self, row: u32, visit: impl FnOnce(&Record) -> T) -> T {
        let (rollup, batch, is_plain, row) = (self.rollup, self.batch, self.is_plain(row), row as usize);
        let counts = &self.counts[self.places[row] as usize..][..=rollup.resources.len()];
        let (cpus, counts, held) = (counts[0], &counts[1..], Span::new(self.from[row], self.until[row]));
        let suspension = if is_plain { None } else { Suspension::of(batch, row, &rollup.data.names) };
        visit(&Record { rollup, batch, row, counts, cpus, suspension: suspension.as_ref(), held, is_plain })
    }

    /// Drops the records that hold nothing in the window, and do not end in it.
    pub fn keep_to_window(&mut self) {
        let window = self.rollup.window;
        let is_inside = |from: Time, until: Time| (from < window.end) & (window.start <= until);
        if self.from.iter().zip(&*self.until).fold(true, |all, (&from, &until)| all & is_inside(from, until)) {
            return;
        }
        let mut rows = std::mem::take(&mut self.rows);
        rows.retain(|&row| {
            is_inside(self.from[row as usize], self.until[row as usize])
                || !self.is_plain(row) && self.visit(row, |record| record.stored().overlaps(window))
        });
        self.rows = rows;
    }

    /// Adds what each record held in the window, suspended or not, to the sums of its group.
    #[inline(never)]
    pub fn add_by_group(&self, groups: &[u32], sums: &mut [i128]) {
        let (window, width) = (self.rollup.window, self.rollup.resources.len());
        let (places, counts) = (&self.places[..], &self.counts[1.min(self.counts.len())..]);
        let (from, until) = (&self.from[..places.len()], &self.until[..places.len()]);
        for (row, &group) in self.rows.iter().map(|&row| row as usize).zip(groups) {
            let seconds = Span::new(from[row], until[row]).clip(window).seconds();
            add_held(&mut sums[group as usize * width..][..width], &counts[places[row] as usize..][..width], seconds);
        }
    }
}

impl Rollup<'_> {
    /// Hands each batch of records to `visit`, with one state for each thread.
    pub(super) fn walk_batches<S: Send>(
        &self,
        more: Needs,
        begin: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, Records) + Sync,
    ) -> Result<Vec<S>, Error> {
        let add = |(selector, allocations, state): &mut (Selector, Allocations, S), batch: &Batch| {
            let mut rows = Vec::from_iter(0..batch.len() as u32);
            if !more.waiting && batch[Field::From].contains(0) {
                rows.retain(|&row| batch[Field::From].get(row as usize) != 0);
            }
            visit(state, Records::new(self, batch, selector.filter(batch, rows)?, allocations)?);
            Ok::<_, Error>(())
        };
        let needs = Needs { fields: FIELDS | more.fields | Selector::fields(self.filters), stored_times: true, ..more };
        let begin = || (Selector::new(self.data, self.filters), Allocations::default(), begin());
        Ok(self.data.fold(needs, self.window, begin, add)?.into_iter().map(|(.., state)| state).collect())
    }

    /// Hands each record that passes the filters to `visit`, with one state for each thread.
    pub(super) fn walk<S: Send>(
        &self,
        more: Needs,
        begin: impl Fn() -> S + Sync,
        visit: impl Fn(&mut S, &Record) + Sync,
    ) -> Result<Vec<S>, Error> {
        self.walk_batches(more, begin, |state, records| {
            records.rows.iter().for_each(|&row| records.visit(row, |record| visit(state, record)));
        })
    }
}
