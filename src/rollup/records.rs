//! Job records as Slurm's database holds them, where that differs from the runs that sledger counts.

use super::Rollup;
use crate::model::facts::Reservation;
use crate::model::names::EMPTY;
use crate::model::suspension::Suspension;
use crate::model::{Batch, ClusterFacts, Every, Field, JobId, Resource, Span, Time, mark};

#[inline(always)]
pub fn add_held(sums: &mut [i128], counts: &[u64], seconds: u32) {
    sums.iter_mut().zip(counts).for_each(|(sum, &count)| *sum += i128::from(count) * i128::from(seconds));
}

pub struct Record<'a> {
    pub rollup: &'a Rollup<'a>,
    pub batch: &'a Batch,
    pub row: usize,
    /// The allocated count of each of the rollup's resources.
    pub counts: &'a [u64],
    pub cpus: u64,
    pub suspension: Option<&'a Suspension>,
    pub held: Span,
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

    /// After a resize, the time that this record shares with the one before. Slurm selects it for no earlier window.
    pub fn overlap(&self) -> Span {
        let resize = self.held.start;
        Span::new(if resize < self.rollup.window.end { self.get(Field::Start) } else { resize }, resize)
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
        Span::new(self.held.end, if is_endless { Time::MAX } else { self.held.end })
    }

    /// All the time that the rollup charges.
    #[inline]
    pub fn rolled(&self) -> Span {
        if self.is_plain {
            return self.held;
        }
        Span::new(self.rolled_overlap().start.min(self.held.start), self.afterlife().end)
    }

    /// The time that sreport's job reports see, which read the record itself.
    #[inline]
    pub fn stored(&self) -> Span {
        if self.is_plain {
            return self.held;
        }
        Span::new(self.overlap().start.min(self.held.start), self.afterlife().end)
    }

    /// As far as the record itself tells. Its association may have been deleted or added since.
    #[inline]
    pub fn has_association(&self) -> bool {
        self.is_plain || self.get(Field::Marks) & mark::UNASSOCIATED == 0
    }

    pub fn suspended(&self, span: Span) -> u32 {
        self.suspension.filter(|_| !span.is_empty()).map_or(0, |suspension| suspension.within(span))
    }

    /// Adds the resource-seconds of `span`, of which only CPUs pause, to `sums`.
    #[inline(always)]
    pub fn add_to(&self, sums: &mut [i128], span: Span) {
        self.add_whole(sums, span.seconds());
        self.take_off_pauses(sums, span);
    }

    #[inline(always)]
    pub fn take_off_pauses(&self, sums: &mut [i128], span: Span) {
        if self.suspension.is_some() {
            let cpus = sums.iter_mut().zip(self.rollup.resources).filter(|(_, resource)| **resource == Resource::CPU);
            cpus.for_each(|(sum, _)| *sum -= i128::from(self.cpus) * i128::from(self.suspended(span)));
        }
    }

    /// Adds each resource's count times `seconds` to `sums`.
    #[inline(always)]
    pub fn add_whole(&self, sums: &mut [i128], seconds: u32) {
        add_held(sums, self.counts, seconds);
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
