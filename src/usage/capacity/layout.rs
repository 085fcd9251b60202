//! A cluster over a window: its size, its nodes, and what held each of them when.

use std::collections::{BTreeMap, BTreeSet};

use super::holds::{Hold, held_by};
use super::intervals::Intervals;
use super::pool::Pool;
use crate::model::facts::{Event, Reservation};
use crate::model::nodes::installed;
use crate::model::resources::UNTYPED;
use crate::model::{ClusterFacts, Field, Map, Periods, Resource, Resources, Set, Span, Time, hostlist};
use crate::source::Data;
use crate::usage::Error;

/// A time in which the cluster did not change.
pub struct Stretch {
    pub span: Span,
    pub size: Resources,
    pub source: &'static str,
    /// The nodes that existed, if that is known.
    nodes: Option<Set<String>>,
    /// The GPU types that the cluster had, and that none of its listed nodes has.
    replaced: Vec<Resource>,
}

pub struct Layout<'a> {
    pub facts: &'a ClusterFacts,
    pub stretches: Vec<Stretch>,
    /// By node. The cluster's own are under the empty name.
    pub outages: Map<&'a str, Vec<&'a Event>>,
    /// For nodes that are in no list.
    sizes_in_events: Map<&'a str, &'a Resources>,
    /// By node. Licences are under the empty name.
    pub holds: Map<String, Vec<Hold<'a>>>,
    partitions: std::sync::OnceLock<Map<String, Vec<&'a str>>>,
    pub window: Span,
}

impl<'a> Layout<'a> {
    pub fn new(facts: &'a ClusterFacts, given: Option<&Resources>, window: Span, first_run: Time) -> Layout<'a> {
        let registrations: Vec<&Event> = facts.events.iter().filter(|event| event.is_registration()).collect();
        let edges = registrations.iter().map(|event| event.span.start).chain(facts.nodes.changes());
        let counts_gpus = registrations.iter().any(|event| event.resources.listed(&Resource::GPU).is_some());
        let stretches = Periods::cut_at(window, edges)
            .spans()
            .map(|span| stretch(facts, &registrations, counts_gpus, given, span, first_run))
            .collect();
        let mut outages: Map<&str, Vec<&Event>> = Map::default();
        for event in facts.events.iter().filter(|event| !event.is_registration() && event.span.overlaps(window)) {
            outages.entry(&event.node).or_default().push(event);
        }
        let mut holds: Map<String, Vec<Hold>> = Map::default();
        for reservation in facts.reservations.iter().filter(|reservation| reservation.span.overlaps(window)) {
            for (node, part) in held_by(reservation, facts) {
                holds.entry(node).or_default().push(Hold { reservation, part });
            }
        }
        let sized = facts.events.iter().filter(|event| !event.node.is_empty() && !event.resources.is_empty());
        let sizes_in_events = sized.map(|event| (event.node.as_str(), &event.resources)).collect();
        Layout { facts, stretches, outages, sizes_in_events, holds, partitions: Default::default(), window }
    }

    pub fn has_nodes(&self) -> bool {
        self.facts.nodes.values().any(|nodes| !nodes.is_empty())
    }

    pub fn stretch(&self, time: Time) -> &Stretch {
        &self.stretches
            [self.stretches.partition_point(|stretch| stretch.span.end <= time).min(self.stretches.len() - 1)]
    }

    pub fn check_capacity(&self, resource: &Resource) -> Result<(), Error> {
        let is_sized = |stretch: &&Stretch| {
            stretch.size.size(resource).is_some() && (!stretch.size.partial || stretch.size.knows(resource))
        };
        match self.stretches.iter().rfind(|stretch| !is_sized(stretch)).map(|stretch| stretch.span.end) {
            Some(end) if end < self.window.end => {
                Err(Error::NoCapacity(resource.clone(), " before the first cluster event".to_owned()))
            }
            Some(_) => Err(Error::NoCapacity(resource.clone(), String::new())),
            None => Ok(()),
        }
    }

    /// A node's resources at `time`: nothing if they are unknown, and none while it did not exist.
    fn size(&self, node: &str, time: Time) -> Option<&Resources> {
        let size = self.facts.node(node, time).or_else(|| self.sizes_in_events.get(node).copied())?;
        Some(if self.stretch(time).nodes.as_ref().is_none_or(|nodes| nodes.contains(node)) { size } else { nothing() })
    }

    /// How much of `resource` a node had at `time`, if that is known.
    pub fn amount(&self, node: &str, resource: &Resource, time: Time) -> Option<u64> {
        let size = self.size(node, time)?;
        let may_have_had_it = size.get(&Resource::GPU) > 0 && self.stretch(time).replaced.contains(resource);
        size.size(resource).filter(|&count| count > 0 || !may_have_had_it)
    }

    /// Whether a reservation whose nodes are not known may hold some of `resource`, in all or on certain nodes.
    pub fn has_unplaced_hold(&self, resource: &Resource, on_certain_nodes: bool) -> bool {
        let is_unplaced = |reservation: &Reservation| {
            reservation.nodes.is_empty()
                && reservation.resources.get(&Resource::CPU) > 0
                && (on_certain_nodes || reservation.resources.get(resource) == 0)
        };
        resource.is_on_nodes() && self.holds.get("").into_iter().flatten().any(|hold| is_unplaced(hold.reservation))
    }

    pub fn gpu_label(&self, node: &str) -> String {
        self.facts.node(node, self.window.end).map_or("", Resources::gpu_label).to_owned()
    }

    pub fn partitions_of(&self, node: &str) -> Vec<&'a str> {
        let by_node = self.partitions.get_or_init(|| {
            let mut by_node: Map<String, Vec<&str>> = Map::default();
            // A node that has left all partitions stays with its last ones.
            for partitions in self.facts.partitions.nearest(self.window.end) {
                let mut members: BTreeMap<String, Vec<&str>> = BTreeMap::new();
                for (name, partition) in partitions {
                    let nodes: BTreeSet<String> = hostlist::hosts(&partition.nodes).into_iter().collect();
                    nodes.into_iter().for_each(|node| members.entry(node).or_default().push(name));
                }
                for (node, names) in members {
                    by_node.entry(node).or_insert(names);
                }
            }
            by_node
        });
        by_node.get(node).cloned().unwrap_or_default()
    }

    /// One pool for the cluster, and one for each node that anything is known of.
    pub fn pools(&self, intervals: &Intervals, cluster: &str, data: &Data) -> Vec<Pool> {
        let cluster = data.names.intern(Field::Cluster, cluster);
        let mut names: BTreeSet<String> = self.facts.nodes.values().flat_map(|nodes| nodes.keys().cloned()).collect();
        names.extend(self.outages.keys().map(|&node| node.to_owned()).chain(self.holds.keys().cloned()));
        if self.has_nodes() {
            names.extend(intervals.nodes(cluster).map(|node| data.names.text(Field::Node, node)));
        }
        let pool =
            |name: String| Pool { cluster, node: data.names.intern(Field::Node, &name), name, is_cluster: false };
        names.into_iter().map(pool).chain([Pool { is_cluster: true, ..pool(String::new()) }]).collect()
    }
}

/// The cluster during `span`, in which nothing about it changes.
fn stretch(
    facts: &ClusterFacts,
    registrations: &[&Event],
    events_count_gpus: bool,
    given: Option<&Resources>,
    span: Span,
    first_run: Time,
) -> Stretch {
    // A registration holds until the next, even if the controller was away in between.
    let registration = registrations.iter().rfind(|event| event.span.start <= span.start);
    let listed = facts.nodes.at(span.start);
    // Before its first event a cluster did not exist, unless runs show that earlier events are only missing.
    if registration.is_none() && !registrations.is_empty() && span.end <= first_run {
        return Stretch {
            span,
            size: nothing().clone(),
            source: "before the first cluster event",
            nodes: Some(Set::default()),
            replaced: Vec::new(),
        };
    }
    let named = registration.map(|event| hostlist::hosts(&event.nodes)).filter(|nodes| !nodes.is_empty());
    let nodes: Option<Set<String>> = named
        .map(Set::from_iter)
        .or_else(|| listed.map(|nodes| installed(nodes).map(|(name, _)| name.clone()).collect()));

    let sizes: Vec<&Resources> = nodes.iter().flatten().filter_map(|node| facts.node(node, span.start)).collect();
    let mut summed = Resources::default();
    for size in &sizes {
        size.iter()
            .filter(|(resource, _)| **resource != Resource::NODE)
            .for_each(|(resource, count)| summed.add(resource.clone(), count));
        summed.add(Resource::NODE, 1);
    }
    let (mut size, source) = match (registration, listed) {
        (Some(event), Some(_)) if event.resources.is_empty() => (Resources::default(), "the node list"),
        (Some(event), _) => (event.resources.clone(), "cluster events"),
        (None, Some(_)) => (Resources::default(), "the node list"),
        (None, None) => (Resources::unknown(), "--capacity"),
    };
    // Events list only what Slurm tracks, and a sum is no size if some node's part of it is unknown.
    let is_whole = |(resource, _): &(&Resource, u64)| sizes.iter().all(|size| size.size(resource).is_some());
    // The node list may be of a later time, so it adds no GPUs where the events count them.
    let counts_gpus = events_count_gpus && !size.is_empty();
    if counts_gpus {
        name_untyped(&mut size, &summed);
    }
    for (resource, count) in summed.iter().filter(is_whole).chain(given.into_iter().flat_map(Resources::iter)) {
        if size.listed(resource).is_none() && !(counts_gpus && resource.is_gpu()) {
            size.set(resource.clone(), count);
        }
    }
    let types = size.typed_gpus().map(|(gpu_type, _)| Resource::gpu_of_type(gpu_type));
    let replaced = types.filter(|resource| summed.get(resource) == 0).collect();
    Stretch { span, size, source, nodes, replaced }
}

/// Gives the GPUs that an event counts without a type those of the `installed` ones, if that leaves no doubt.
fn name_untyped(size: &mut Resources, installed: &Resources) {
    let untyped = size.get(&Resource::gpu_of_type(UNTYPED));
    let types = installed.typed_gpus().map(|(gpu_type, count)| (Resource::gpu_of_type(gpu_type), count));
    let unlisted: Vec<_> = types.filter(|(resource, _)| size.listed(resource).is_none()).collect();
    if unlisted.len() == 1 || unlisted.iter().map(|(_, count)| count).sum::<u64>() <= untyped {
        unlisted.into_iter().for_each(|(resource, count)| size.set(resource, count.min(untyped)));
    }
}

/// The size of what does not exist.
fn nothing() -> &'static Resources {
    static NOTHING: std::sync::LazyLock<Resources> =
        std::sync::LazyLock::new(|| Resources::trusted("cpu=0,mem=0,node=0,billing=0"));
    &NOTHING
}
