//! Which rows of a batch a question is about.

use super::derived::{self, Columns};
use crate::model::accounts::{ROOT, SEPARATOR};
use crate::model::names::{ABSENT, Memo};
use crate::model::{Batch, Column, Field, Fields, Span, vectorized};
use crate::query::Filters;
use crate::source::{self, Data};

/// Applies the window, and every filter that keeps or drops a run whole.
pub struct Selector<'a> {
    data: &'a Data,
    filters: &'a Filters,
    lists: Vec<(Field, &'a [String], Memo<bool>)>,
    pub(super) columns: Columns<'a>,
}

fn lists(filters: &Filters) -> impl Iterator<Item = (Field, &[String])> {
    let lists = [
        (Field::Cluster, &filters.clusters),
        (Field::User, &filters.users),
        (Field::Lineage, &filters.accounts),
        (Field::Partition, &filters.partitions),
        (Field::Qos, &filters.qos),
        (Field::State, &filters.states),
        (Field::Reservation, &filters.reservations),
    ];
    lists.into_iter().filter(|(_, names)| !names.is_empty()).map(|(field, names)| (field, &names[..]))
}

impl<'a> Selector<'a> {
    /// The stored fields that the filters look at.
    pub fn fields(filters: &Filters) -> Fields {
        let jobs = if filters.jobs.is_empty() { Fields::default() } else { Fields::IDENTITY | Field::RawId };
        lists(filters).fold(jobs | Field::Cluster, |fields, (field, _)| fields | derived::sources(field))
    }

    pub fn new(data: &'a Data, filters: &'a Filters) -> Selector<'a> {
        let lists = lists(filters).map(|(field, names)| (field, names, Memo::default())).collect();
        Selector { data, filters, lists, columns: Columns::new(&data.names, &data.facts) }
    }

    /// The rows that pass, of those that overlap `window` or, with `instants`, begin in it.
    pub fn rows(&mut self, batch: &Batch, window: Span, instants: bool) -> Result<Vec<u32>, source::Error> {
        let (from, until) = (batch[Field::From].rows(batch.len()), batch[Field::Until].rows(batch.len()));
        let is_inside = move |(&start, &end): (&u32, &u32)| {
            Span::new(start, end).overlaps(window) | (instants & (start != 0) & window.contains(start))
        };
        let inside = vectorized!({
            let mut inside = 0u32;
            for held in from.iter().zip(&*until) {
                inside += u32::from(is_inside(held));
            }
            inside
        });
        let mut rows: Vec<u32> = (0..if inside == 0 { 0 } else { batch.len() as u32 }).collect();
        if (inside as usize) < rows.len() {
            // Without a branch, since rows inside and outside the window may alternate.
            let mut count = 0;
            for (row, held) in from.iter().zip(&*until).enumerate() {
                rows[count] = row as u32;
                count += usize::from(is_inside(held));
            }
            rows.truncate(count);
        }
        self.filter(batch, rows)
    }

    /// Those of `rows` that pass the filters.
    pub fn filter(&mut self, batch: &Batch, mut rows: Vec<u32>) -> Result<Vec<u32>, source::Error> {
        if !self.filters.jobs.is_empty() {
            rows.retain(|&row| self.filters.has_job(batch.id(row as usize), batch[Field::RawId].get(row as usize)));
        }
        for (field, wanted, verdicts) in &mut self.lists {
            let values = Column::from(self.columns.get(batch, *field, &rows));
            if !rows.is_empty() && values.contains(ABSENT) {
                return Err(self.data.lacking(*field));
            }
            let passes = |id| {
                let text = self.data.names.text(*field, id);
                match field {
                    Field::Lineage => {
                        text.split(SEPARATOR).chain([ROOT]).any(|account| wanted.iter().any(|name| name == account))
                    }
                    _ => wanted.contains(&text),
                }
            };
            let mut keeps = |id| *verdicts.get(id, || passes(id));
            if !values.constant().is_some_and(&mut keeps) {
                let mut indexes = 0..;
                rows.retain(|_| indexes.next().is_some_and(|index| keeps(values.get(index))));
            }
        }
        Ok(rows)
    }
}
