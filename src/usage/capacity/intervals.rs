//! Every run's time on each of its nodes.

use crate::model::names::{ABSENT, EMPTY};
use crate::model::suspension::Suspension;
use crate::model::{Batch, Field, Fields, Map, Resource, Span};
use crate::query::Filters;
use crate::source::Data;
use crate::usage::derived::gather;
use crate::usage::meter::Counts;
use crate::usage::shapes::{Cut, ESTIMATED, Shapes};
use crate::usage::{Error, Selector, Witness};

#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub held: Span,
    /// Indexes [`Intervals::counts`].
    pub part: u32,
    /// One more than the index in [`Intervals::details`], or zero.
    pub detail: u32,
}

/// What few runs have.
pub struct Detail {
    pub suspension: Option<Suspension>,
    pub reservation_id: u32,
    pub reservation: String,
}

/// Marks an index into [`Collected::detailed`], where there is otherwise a part.
const DETAILED: u32 = 1 << 31;

/// One node's intervals. They are kept in pieces, since thousands of lists that double leave as much memory unused.
#[derive(Clone, Default)]
struct List {
    full: Vec<Vec<(Span, u32)>>,
    last: Vec<(Span, u32)>,
}

impl List {
    const PIECE: usize = 128;

    #[inline]
    fn push(&mut self, held: Span, part: u32) {
        if self.last.len() == List::PIECE {
            self.full.push(std::mem::replace(&mut self.last, Vec::with_capacity(List::PIECE)));
        }
        self.last.push((held, part));
    }
}

/// One thread's intervals, by the ids of cluster and node.
#[derive(Default)]
struct Collected {
    nodes: Map<u32, Vec<List>>,
    /// The part and the detail of each interval that has one.
    detailed: Vec<(u32, u32)>,
    /// What to add to this thread's indexes to make them those of all.
    offsets: (u32, u32),
}

/// Collecting them takes longer than laying them out, so several surveys of one window may share them.
#[derive(Default)]
pub struct Intervals {
    window: Span,
    resources: Vec<Resource>,
    collected: Vec<Collected>,
    counts: Vec<u64>,
    pub is_estimated: Vec<bool>,
    pub details: Vec<Detail>,
    /// One bit for each resource whose count some run lacks.
    pub doubts: u64,
    pub lack_nodes: bool,
    pub lack_reservations: bool,
    pub witness: Witness,
}

struct Collector<'a> {
    selector: Selector<'a>,
    shapes: Shapes<'a>,
    own: Intervals,
    collected: Collected,
}

impl Intervals {
    /// Whether these are of `window`, and their counts begin with those of `resources`.
    pub(super) fn serve(&self, resources: &[Resource], window: Span) -> bool {
        self.window == window && self.resources.starts_with(resources)
    }

    pub(super) fn collect(data: &Data, fields: Fields, meter: &Counts, window: Span) -> Result<Intervals, Error> {
        let filters = Filters { clusters: data.facts.clusters.keys().cloned().collect(), ..Filters::default() };
        let begin = || Collector {
            selector: Selector::new(data, &filters),
            shapes: Shapes::new(&data.names, &data.facts, meter, Cut { by_node: true, by_gpu_type: false }),
            own: Intervals::default(),
            collected: Collected::default(),
        };
        let mut all = Intervals { window, resources: meter.resources.clone(), ..Intervals::default() };
        for Collector { shapes, own, mut collected, .. } in
            data.fold(fields.into(), window, begin, |collector, batch| collector.add(data, batch, window))?
        {
            collected.offsets = (all.is_estimated.len() as u32, all.details.len() as u32);
            all.collected.push(collected);
            all.counts.extend(shapes.rates.iter().map(|&count| count as u64));
            all.is_estimated.extend(shapes.parts.iter().map(|part| part.doubts & ESTIMATED != 0));
            all.doubts |= shapes.parts.iter().fold(0, |doubts, part| doubts | part.doubts) & !ESTIMATED;
            all.details.extend(own.details);
            all.lack_nodes |= own.lack_nodes;
            all.lack_reservations |= own.lack_reservations;
            all.witness.absorb(Witness { gpu_types: shapes.gpu_types, ..own.witness });
        }
        Ok(all)
    }

    #[inline]
    pub fn counts(&self, interval: &Interval) -> &[u64] {
        let width = self.resources.len();
        &self.counts[interval.part as usize * width..][..width]
    }

    #[inline]
    pub fn detail(&self, interval: &Interval) -> Option<&Detail> {
        self.details.get((interval.detail as usize).wrapping_sub(1))
    }

    fn lists(&self, cluster: u32) -> impl Iterator<Item = (&Vec<List>, &Collected)> {
        self.collected.iter().filter_map(move |collected| Some((collected.nodes.get(&cluster)?, collected)))
    }

    /// The ids of the nodes on which a cluster's runs lay.
    pub fn nodes(&self, cluster: u32) -> impl Iterator<Item = u32> {
        self.lists(cluster)
            .flat_map(|(nodes, _)| (0..nodes.len() as u32).filter(|&node| !nodes[node as usize].last.is_empty()))
    }

    /// The intervals of one node or of all, by their start.
    pub fn on(&self, cluster: u32, node: Option<u32>) -> Vec<Interval> {
        let mut intervals = Vec::new();
        for (nodes, Collected { detailed, offsets: (parts, details), .. }) in self.lists(cluster) {
            let lists = node.map_or(&nodes[..], |node| nodes.get(node as usize..=node as usize).unwrap_or(&[]));
            let moved =
                |&(held, part): &(Span, u32)| match part.checked_sub(DETAILED).map(|index| detailed[index as usize]) {
                    None => Interval { held, part: part + parts, detail: 0 },
                    Some((part, detail)) => Interval { held, part: part + parts, detail: detail + details },
                };
            let pieces = lists.iter().flat_map(|list| list.full.iter().chain([&list.last]));
            pieces.for_each(|piece| intervals.extend(piece.iter().map(moved)));
        }
        // They come in long sorted stretches, which this sort makes use of.
        intervals.sort_by_key(|interval| interval.held.start);
        intervals
    }
}

impl Collector<'_> {
    fn add(&mut self, data: &Data, batch: &Batch, window: Span) -> Result<(), Error> {
        let rows = self.selector.rows(batch, window, false)?;
        let (kinds, places) = self.shapes.of(batch, &rows);
        self.own.witness.see(batch, &rows);
        let known = self.shapes.places.as_ref().expect("runs are cut by node");
        let [clusters, lists, from, until, suspended, ids, names] = [
            Field::Cluster,
            Field::NodeList,
            Field::From,
            Field::Until,
            Field::Suspended,
            Field::ReservationId,
            Field::Reservation,
        ]
        .map(|field| gather(batch, field, &rows));
        self.own.lack_nodes |= lists.contains(&ABSENT);
        self.own.lack_reservations |= batch[Field::ReservationId].constant() == Some(0) && names.contains(&ABSENT);
        let mut next = 0;
        for same in clusters.chunk_by(|a, b| a == b) {
            let lists = self.collected.nodes.entry(same[0]).or_default();
            lists.resize(data.names.read(Field::Node).size() as usize, List::default());
            for index in next..next + same.len() {
                let (held, mut detail) = (Span::new(from[index], until[index]), 0);
                if suspended[index] != 0 || ids[index] != 0 || names[index] > EMPTY {
                    self.own.details.push(Detail {
                        suspension: Suspension::of(batch, rows[index] as usize, &data.names),
                        reservation_id: ids[index],
                        reservation: data.names.text(Field::Reservation, names[index]),
                    });
                    detail = self.own.details.len() as u32;
                }
                let nodes = known.nodes(&places[index]);
                for part in self.shapes.kinds[kinds[index] as usize].clone() {
                    let node = nodes.get(self.shapes.parts[part as usize].node as usize).copied().unwrap_or(EMPTY);
                    if detail == 0 {
                        lists[node as usize].push(held, part);
                    } else {
                        lists[node as usize].push(held, DETAILED + self.collected.detailed.len() as u32);
                        self.collected.detailed.push((part, detail));
                    }
                }
            }
            next += same.len();
        }
        Ok(())
    }
}
