//! One node, or the cluster as a whole, over time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::holds::Hold;
use super::intervals::{Interval, Intervals};
use super::layout::Layout;
use super::{Parts, Series};
use crate::model::facts::Reservation;
use crate::model::{Periods, Resource, Span};

pub struct Pool {
    pub cluster: u32,
    pub node: u32,
    /// Empty for the cluster, and for the pool of what lies on no node.
    pub name: String,
    pub is_cluster: bool,
}

/// A pool's time, cut wherever anything about it changes. Tables are by segment, then by resource.
struct Timeline<'a> {
    segments: Periods,
    width: usize,
    sizes: Vec<Option<u64>>,
    allocated: Vec<i128>,
    overcommitted: Vec<i128>,
    /// Each hold, with what its own jobs used.
    holds: Vec<(&'a Hold<'a>, Vec<i128>)>,
    is_estimated: bool,
}

impl Pool {
    /// One series for each resource: of the pool itself, or of each reservation that holds some of it.
    pub fn series<'a>(
        &self,
        layout: &'a Layout,
        intervals: &Intervals,
        periods: &Periods,
        resources: &[Resource],
        of_reservations: bool,
    ) -> Vec<(Option<&'a Reservation>, Vec<Series>)> {
        let holds = layout.holds.get(&self.name).filter(|_| !self.is_cluster).map_or(&[][..], Vec::as_slice);
        if of_reservations && holds.is_empty() {
            return Vec::new();
        }
        let outages_of =
            |name: &str| layout.outages.get(name).into_iter().flatten().map(|event| event.span).collect::<Vec<Span>>();
        let (own_outages, cluster_outages) = (outages_of(&self.name), outages_of(""));
        let spans =
            holds.iter().map(|hold| hold.reservation.span).chain(layout.stretches.iter().map(|stretch| stretch.span));
        let edges =
            spans.chain(own_outages.iter().chain(&cluster_outages).copied()).flat_map(|span| [span.start, span.end]);
        let mut timeline = self.timeline(layout, periods.refined(edges), holds, resources);
        // Where the nodes are known, the cluster's pool gives only its capacity.
        if !(self.is_cluster && layout.has_nodes()) {
            timeline.fill(
                &intervals.on(self.cluster, (!self.is_cluster).then_some(self.node)),
                intervals,
                resources,
                self.is_cluster,
            );
        }

        let views: Vec<Option<usize>> = if of_reservations { (0..holds.len()).map(Some).collect() } else { vec![None] };
        let view = |hold: Option<usize>| {
            let mut empty = Series::new(periods.count());
            empty.is_estimated = timeline.is_estimated;
            let mut series = vec![empty; resources.len()];
            let mut period = 0;
            for (segment, span) in timeline.segments.spans().enumerate() {
                period += usize::from(!periods.span(period).contains(span.start));
                let is_during = |outages: &[Span]| outages.iter().any(|outage| outage.contains(span.start));
                let is_down = match (is_during(&cluster_outages), self.is_cluster) {
                    (true, true) => !layout.has_nodes(),
                    // Without a list of nodes, the cluster's pool takes the whole of its outage.
                    (true, false) if !layout.has_nodes() && hold.is_none() => continue,
                    (of_cluster, _) => of_cluster || is_during(&own_outages),
                };
                for (index, (series, resource)) in series.iter_mut().zip(resources).enumerate() {
                    let moment = Moment {
                        timeline: &timeline,
                        cell: segment * resources.len() + index,
                        span,
                        resource,
                        is_down,
                    };
                    series.is_reserved_unknown |= !self.name.is_empty() && moment.is_hold_unknown(hold);
                    let parts = hold.map_or_else(|| moment.of_pool(), |hold| moment.of_reservation(hold));
                    series.is_size_unknown |= !self.name.is_empty()
                        && hold.is_none()
                        && parts.allocated > 0
                        && timeline.sizes[moment.cell].is_none();
                    series.change(period, |sum| sum.absorb(&parts));
                }
            }
            (hold.map(|hold| holds[hold].reservation), series)
        };
        views.into_iter().map(view).collect()
    }

    fn timeline<'a>(
        &self,
        layout: &Layout,
        segments: Periods,
        holds: &'a [Hold],
        resources: &[Resource],
    ) -> Timeline<'a> {
        let sizes_in = |span: Span| -> Vec<Option<u64>> {
            let of_cluster = &layout.stretch(span.start).size;
            let size = |resource: &Resource| match self.name.is_empty() {
                true => of_cluster.size(resource).filter(|_| self.is_cluster || !resource.is_on_nodes()),
                false => layout.amount(&self.name, resource, span.start),
            };
            resources.iter().map(size).collect()
        };
        let mut sizes = Vec::with_capacity(segments.count() * resources.len());
        for stretch in &layout.stretches {
            let of_stretch = sizes_in(stretch.span);
            segments.cut(stretch.span, &mut 0, |_, _| sizes.extend(&of_stretch));
        }
        let zeros = vec![0; sizes.len()];
        let holds = holds.iter().map(|hold| (hold, zeros.clone())).collect();
        Timeline {
            segments,
            width: resources.len(),
            sizes,
            allocated: zeros.clone(),
            overcommitted: zeros,
            holds,
            is_estimated: false,
        }
    }
}

impl Timeline<'_> {
    /// Adds the runs, which are sorted by their start. For the cluster as a whole, an estimated share is as good as any.
    fn fill(&mut self, runs: &[Interval], intervals: &Intervals, resources: &[Resource], trusts_estimates: bool) {
        let (width, cpu) = (self.width, resources.iter().position(|resource| *resource == Resource::CPU));
        let mut hint = 0;
        for run in runs {
            let (counts, detail) = (intervals.counts(run), intervals.detail(run));
            self.is_estimated |= intervals.is_estimated[run.part as usize];
            self.segments.cut(run.held, &mut hint, |segment, span| {
                let add = |sums: &mut [i128]| {
                    let sums = &mut sums[segment * width..][..width];
                    sums.iter_mut()
                        .zip(counts)
                        .for_each(|(sum, &count)| *sum += i128::from(count) * i128::from(span.seconds()));
                    if let Some((cpu, suspension)) = cpu.zip(detail.and_then(|detail| detail.suspension.as_ref())) {
                        sums[cpu] -= i128::from(counts[cpu]) * i128::from(suspension.within(span));
                    }
                };
                add(&mut self.allocated);
                if let Some(detail) = detail {
                    let own = self
                        .holds
                        .iter_mut()
                        .filter(|(hold, _)| hold.reservation.owns(detail.reservation_id, &detail.reservation));
                    own.for_each(|(_, sums)| add(sums));
                }
            });
        }
        for resource in 0..width {
            let certain = |run: &Interval| {
                // When a run was suspended is not known, so its CPUs prove no overcommitment.
                let is_paused =
                    cpu == Some(resource) && intervals.detail(run).is_some_and(|detail| detail.suspension.is_some());
                let is_certain = !is_paused && (trusts_estimates || !intervals.is_estimated[run.part as usize]);
                (run.held, intervals.counts(run)[resource] * u64::from(is_certain))
            };
            self.sweep(resource, runs.iter().map(certain));
        }
    }

    /// Finds the moments at which more of a resource was allocated than existed.
    fn sweep(&mut self, resource: usize, runs: impl Iterator<Item = (Span, u64)> + Clone) {
        let Some(smallest) = self.sizes.iter().skip(resource).step_by(self.width).flatten().copied().min() else {
            return;
        };
        if surely_fit(runs.clone(), smallest) {
            return;
        }
        let mut ending: BinaryHeap<Reverse<(u32, u64)>> = BinaryHeap::new();
        let (mut held, mut since, mut hint) = (0u64, 0, 0);
        let mut advance = |to: u32, held: u64| {
            let span = Span::new(std::mem::replace(&mut since, to), to);
            if held > smallest {
                self.segments.cut(span, &mut hint, |segment, span| {
                    let cell = segment * self.width + resource;
                    self.overcommitted[cell] +=
                        i128::from(held.saturating_sub(self.sizes[cell].unwrap_or(held))) * i128::from(span.seconds());
                });
            }
        };
        for (span, count) in runs.filter(|&(_, count)| count > 0).chain([(Span::new(u32::MAX, u32::MAX), 0)]) {
            while let Some(&Reverse((end, count))) = ending.peek().filter(|Reverse((end, _))| *end <= span.start) {
                advance(end, held);
                held = held.saturating_sub(count);
                ending.pop();
            }
            advance(span.start, held);
            held = held.saturating_add(count);
            ending.push(Reverse((span.end, count)));
        }
    }
}

/// Whether runs that are sorted by their start never hold more than `size`. Unlike a sweep, this needs no order of ends.
fn surely_fit(runs: impl Iterator<Item = (Span, u64)>, size: u64) -> bool {
    /// With more runs at once, a sweep is quicker.
    const MOST: usize = 256;
    let (mut active, mut length, mut held) = ([(0, 0); MOST], 0, 0);
    for (span, count) in runs {
        active[length] = (span.end, count);
        (length, held) = (length + usize::from(count > 0), held + count);
        if held > size || length == MOST {
            let mut kept = 0;
            held = 0;
            for index in 0..length {
                let (end, count) = active[index];
                active[kept] = (end, count);
                (kept, held) = (kept + usize::from(end > span.start), held + count * u64::from(end > span.start));
            }
            length = kept;
            if held > size || length > MOST / 2 {
                return false;
            }
        }
    }
    true
}

/// One resource of a pool, in one segment.
struct Moment<'a> {
    timeline: &'a Timeline<'a>,
    cell: usize,
    span: Span,
    resource: &'a Resource,
    is_down: bool,
}

impl Moment<'_> {
    fn seconds_of(&self, count: u64) -> i128 {
        i128::from(count) * i128::from(self.span.seconds())
    }

    /// The holds that are active, each with its index and the resource-seconds that it holds.
    fn holds(&self) -> impl Iterator<Item = (usize, &Hold<'_>, i128)> {
        let active = self
            .timeline
            .holds
            .iter()
            .enumerate()
            .filter(|(_, (hold, _))| hold.reservation.span.contains(self.span.start));
        active.map(|(index, (hold, _))| {
            let size = self.timeline.sizes[self.cell];
            let count = hold
                .part
                .as_ref()
                .map_or(size.unwrap_or(0), |part| part.get(self.resource).min(size.unwrap_or(u64::MAX)));
            (index, *hold, self.seconds_of(count))
        })
    }

    /// Whether a reservation may hold this resource along with a node whose size is unknown.
    fn is_hold_unknown(&self, only: Option<usize>) -> bool {
        let is_unlisted = |hold: &Hold| hold.part.as_ref().is_none_or(|part| part.listed(self.resource).is_none());
        self.timeline.sizes[self.cell].is_none()
            && self.resource.is_on_nodes()
            && self.holds().any(|(index, hold, _)| only.is_none_or(|only| only == index) && is_unlisted(hold))
    }

    fn own_use(&self, hold: usize) -> i128 {
        self.timeline.holds[hold].1[self.cell]
    }

    /// A node of unknown size has at least what is reserved of it.
    fn capacity(&self) -> i128 {
        self.timeline.sizes[self.cell]
            .map_or_else(|| self.holds().map(|(.., held)| held).max().unwrap_or(0), |size| self.seconds_of(size))
    }

    fn of_pool(&self) -> Parts {
        let (allocated, overcommitted) = (self.timeline.allocated[self.cell], self.timeline.overcommitted[self.cell]);
        let capacity = self.timeline.sizes[self.cell].map_or(0, |size| self.seconds_of(size));
        let mut parts = Parts { capacity, allocated, overcommitted, ..Parts::default() };
        if self.is_down || !self.timeline.holds.is_empty() {
            let free = (self.capacity() + overcommitted - allocated).max(0);
            let unused = |is_maintenance: bool| -> i128 {
                let holds = self.holds().filter(|(_, hold, _)| hold.reservation.has_flag("MAINT") == is_maintenance);
                holds
                    .map(
                        |(index, hold, held)| {
                            if hold.part.is_none() { free } else { (held - self.own_use(index)).max(0) }
                        },
                    )
                    .sum()
            };
            parts.down = if self.is_down { free } else { unused(true).min(free) };
            parts.reserved = unused(false).min(free - parts.down);
        }
        parts
    }

    fn of_reservation(&self, index: usize) -> Parts {
        let Some((_, hold, capacity)) = self.holds().find(|&(other, ..)| other == index) else {
            return Parts::default();
        };
        let (own, all) = (self.own_use(index), self.timeline.allocated[self.cell]);
        let mut parts = Parts { capacity, allocated: own, by_others: all - own, ..Parts::default() };
        if hold.part.is_some() {
            // Other jobs take what is not reserved first, and a FLEX job may use more than is.
            parts.allocated = own.min(capacity);
            parts.by_others = (all - own - (self.capacity() - capacity)).clamp(0, capacity - parts.allocated);
        } else {
            parts.overcommitted = self.timeline.overcommitted[self.cell];
        }
        let is_maintained = self
            .holds()
            .any(|(other, hold, _)| hold.reservation.has_flag("MAINT") && (other == index || hold.part.is_none()));
        let unused = parts.idle().max(0);
        if self.is_down || is_maintained {
            parts.down = unused
        } else {
            parts.reserved = unused
        }
        parts
    }
}
