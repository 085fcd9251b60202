//! Runs one at a time, and in batches of columns.

use std::ops::{Index, IndexMut};

use super::{Column, Field, JobId, Span, Time, mark};

/// One run, or one view of a run. A record of a job that never started has no Start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run([u32; Field::COUNT]);

impl Default for Run {
    fn default() -> Run {
        Run([0; Field::COUNT])
    }
}

impl Run {
    pub fn id(&self) -> JobId {
        JobId { number: self[Field::Job], part: self[Field::Part] }
    }

    pub fn started(&self) -> bool {
        self[Field::Start] != 0
    }

    pub fn is(&self, mark: u32) -> bool {
        self[Field::Marks] & mark != 0
    }

    pub fn is_open(&self) -> bool {
        self.started() && self[Field::End] == 0
    }

    pub fn is_final(&self) -> bool {
        self[Field::End] != 0 && !self.is(mark::SLICE)
    }

    /// The latest moment that this view tells of.
    pub fn last_seen(&self) -> Time {
        if self.is_open() { self[Field::Seen].max(self[Field::Start]) } else { self[Field::End] }
    }

    pub fn held(&self) -> Span {
        Span::new(self[Field::From], self[Field::Until])
    }

    pub fn wide(&self, field: Field) -> u64 {
        u64::from(self[field.high()]) << 32 | u64::from(self[field])
    }

    pub fn set_wide(&mut self, field: Field, value: u64) {
        (self[field], self[field.high()]) = (value as u32, (value >> 32) as u32);
    }
}

impl Index<Field> for Run {
    type Output = u32;

    fn index(&self, field: Field) -> &u32 {
        &self.0[field as usize]
    }
}

impl IndexMut<Field> for Run {
    fn index_mut(&mut self, field: Field) -> &mut u32 {
        &mut self.0[field as usize]
    }
}

/// Many runs, field by field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    len: usize,
    columns: Box<[Column; Field::COUNT]>,
}

impl Batch {
    /// `len` runs of which nothing is known yet.
    pub fn new(len: usize) -> Batch {
        Batch { len, columns: Box::new(std::array::from_fn(|_| Column::default())) }
    }

    fn from_columns(len: usize, mut column: impl FnMut(Field) -> Column) -> Batch {
        Batch { len, columns: Box::new(std::array::from_fn(|index| column(Field::ALL[index]))) }
    }

    pub fn from_runs(runs: &[Run]) -> Batch {
        Batch::from_columns(runs.len(), |field| runs.iter().map(|run| run[field]).collect())
    }

    /// All of `batches` as one, in order.
    pub fn concat(mut batches: Vec<Batch>) -> Batch {
        batches.retain(|batch| !batch.is_empty());
        let len = batches.iter().map(Batch::len).sum();
        Batch::from_columns(len, |field| {
            let first = batches.first().map_or(Some(0), |batch| batch[field].constant());
            if let Some(value) = first.filter(|_| batches.iter().all(|batch| batch[field].constant() == first)) {
                return Column::same(value);
            }
            let mut rows = Vec::with_capacity(len);
            batches.iter_mut().for_each(|batch| rows.extend(batch.take(field).into_rows(batch.len)));
            rows.into()
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn run(&self, row: usize) -> Run {
        Run(std::array::from_fn(|index| self.columns[index].get(row)))
    }

    pub fn runs(&self) -> impl Iterator<Item = Run> + '_ {
        (0..self.len).map(|row| self.run(row))
    }

    #[inline]
    pub fn id(&self, row: usize) -> JobId {
        JobId { number: self[Field::Job].get(row), part: self[Field::Part].get(row) }
    }

    #[inline]
    pub fn held(&self, row: usize) -> Span {
        Span::new(self[Field::From].get(row), self[Field::Until].get(row))
    }

    pub fn wide(&self, field: Field, row: usize) -> u64 {
        u64::from(self[field.high()].get(row)) << 32 | u64::from(self[field].get(row))
    }

    pub fn set(&mut self, field: Field, row: usize, value: u32) {
        self.columns[field as usize].set(row, value, self.len);
    }

    pub fn set_wide(&mut self, field: Field, row: usize, value: u64) {
        self.set(field, row, value as u32);
        self.set(field.high(), row, (value >> 32) as u32);
    }

    pub fn add_mark(&mut self, row: usize, mark: u32) {
        self.set(Field::Marks, row, self[Field::Marks].get(row) | mark);
    }

    /// Makes the batch smaller, and a little slower to read.
    pub fn shrink(&mut self) {
        self.columns.iter_mut().for_each(Column::shrink);
    }

    /// Removes a column, and leaves the field unknown.
    pub fn take(&mut self, field: Field) -> Column {
        std::mem::take(&mut self[field])
    }

    /// These rows, in this order.
    pub fn select(&self, rows: &[u32]) -> Batch {
        Batch::from_columns(rows.len(), |field| match self[field].constant() {
            Some(value) => Column::same(value),
            None => rows.iter().map(|&row| self[field].get(row as usize)).collect(),
        })
    }

    /// The rows that pass `keep`.
    pub fn filter(&self, mut keep: impl FnMut(usize) -> bool) -> Batch {
        self.select(&(0..self.len as u32).filter(|&row| keep(row as usize)).collect::<Vec<_>>())
    }
}

impl Index<Field> for Batch {
    type Output = Column;

    #[inline(always)]
    fn index(&self, field: Field) -> &Column {
        &self.columns[field as usize]
    }
}

impl IndexMut<Field> for Batch {
    fn index_mut(&mut self, field: Field) -> &mut Column {
        &mut self.columns[field as usize]
    }
}
