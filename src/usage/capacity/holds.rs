//! What reservations hold of each of their nodes. Slurm keeps only a reservation's totals.

use super::intervals::{Interval, Intervals};
use super::layout::Layout;
use crate::model::facts::Reservation;
use crate::model::{ClusterFacts, Field, Map, Names, Resource, Resources, Time, hostlist};
use crate::usage::shares;

/// What a reservation holds of one node.
pub struct Hold<'a> {
    pub reservation: &'a Reservation,
    /// Nothing if it holds the node whole.
    pub part: Option<Resources>,
}

/// What a reservation holds of each of its nodes, and under the empty name what lies on none.
pub fn held_by(reservation: &Reservation, facts: &ClusterFacts) -> Vec<(String, Option<Resources>)> {
    let nodes = hostlist::hosts(&reservation.nodes);
    let sizes: Vec<Option<&Resources>> = nodes.iter().map(|node| facts.node(node, reservation.span.start)).collect();
    let cpus: Option<u64> = sizes.iter().map(|size| (*size)?.listed(&Resource::CPU)).sum();
    let is_whole =
        cpus.is_some_and(|cpus| reservation.resources.listed(&Resource::CPU).is_none_or(|held| held >= cpus));
    let spread = shares::Spread { sizes, batch: None, captured: None };
    let shares = shares::shares(&spread.typed(&reservation.resources), Some(&spread), false, &|_| true);
    let hold = |share: shares::Share| match share.node {
        Some(node) => (nodes[node].clone(), (!is_whole).then_some(share.held)),
        None => (String::new(), Some(share.held)),
    };
    shares.into_iter().map(hold).collect()
}

/// Splits again each reservation of parts of several nodes, so that each node's part holds what its jobs used there.
pub fn fit_to_jobs(layout: &mut Layout, intervals: &Intervals, resources: &[Resource], cluster: u32, names: &Names) {
    // Finding a node's runs takes long, and a node may be in a reservation every day.
    let (mut reserved, window) = (Map::<String, Vec<Interval>>::default(), layout.window);
    let reserved_on = |node: &String| {
        let runs = intervals.on(cluster, Some(names.intern(Field::Node, node)));
        runs.into_iter().filter(|run| intervals.detail(run).is_some()).collect()
    };
    for reservation in layout.facts.reservations.iter().filter(|reservation| reservation.span.overlaps(window)) {
        let is_own = |hold: &Hold| std::ptr::eq(hold.reservation, reservation) && hold.part.is_some();
        let part = |node: &String| layout.holds.get(node)?.iter().find(|hold| is_own(hold))?.part.as_ref();
        let nodes = hostlist::hosts(&reservation.nodes);
        let Some(parts) = nodes.iter().map(part).collect::<Option<Vec<_>>>().filter(|parts| parts.len() > 1) else {
            continue;
        };
        let on_node = |node: &String| {
            let runs = reserved.entry(node.clone()).or_insert_with_key(reserved_on);
            peaks(runs, intervals, reservation, resources.len())
        };
        let peaks: Vec<Vec<u64>> = nodes.iter().map(on_node).collect();
        let mut fitted = vec![Resources::default(); nodes.len()];
        for (index, resource) in resources.iter().enumerate() {
            let even: Vec<u64> = parts.iter().map(|part| part.get(resource)).collect();
            let total = even.iter().sum();
            let bounds = |(node, peaks): (&String, &Vec<u64>)| {
                (peaks[index], layout.amount(node, resource, reservation.span.start).unwrap_or(total))
            };
            // Jobs may exceed a FLEX reservation, and then tell nothing of it.
            let portions = shares::split(total, nodes.iter().zip(&peaks).map(bounds).collect());
            let counts = portions.map_or(even, |portions| portions.iter().map(|portion| portion.count).collect());
            fitted
                .iter_mut()
                .zip(counts)
                .filter(|_| total > 0)
                .for_each(|(part, count)| part.set(resource.clone(), count));
        }
        for (node, part) in nodes.iter().zip(fitted) {
            let holds = layout.holds.get_mut(node).into_iter().flatten();
            holds.filter(|hold| is_own(hold)).for_each(|hold| hold.part = Some(part.clone()));
        }
    }
}

/// For each resource, the most that a reservation's own among `runs` held at once.
fn peaks(runs: &[Interval], intervals: &Intervals, reservation: &Reservation, width: usize) -> Vec<u64> {
    let mut changes: Vec<(Time, bool, &[u64])> = Vec::new();
    for run in runs.iter().filter(|run| run.held.overlaps(reservation.span)) {
        let is_own =
            intervals.detail(run).is_some_and(|detail| reservation.owns(detail.reservation_id, &detail.reservation));
        if is_own {
            changes
                .extend([(run.held.start, true, intervals.counts(run)), (run.held.end, false, intervals.counts(run))]);
        }
    }
    changes.sort_unstable();
    let peak = |index: usize| {
        let step = |held: &mut u64, &(_, begins, counts): &(Time, bool, &[u64])| {
            *held = if begins { *held + counts[index] } else { *held - counts[index] };
            Some(*held)
        };
        changes.iter().scan(0, step).max().unwrap_or(0)
    };
    (0..width).map(peak).collect()
}
