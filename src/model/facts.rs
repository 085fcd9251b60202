//! What is known of clusters besides their jobs: nodes, partitions, settings, accounts, outages and reservations.

use std::collections::{BTreeMap, BTreeSet};

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::accounts::Accounts;
use super::dated::{Combine, Dated, Indivisible};
use super::nodes::{self, Nodes};
use super::weights::{Mode, Weights};
use super::{Resource, Resources, Span, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    pub weights: Weights,
    /// A host list.
    pub nodes: String,
}

/// The settings that bear on accounting, by their names in lower case. slurmdbd's begin with `dbd.`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings(pub BTreeMap<String, String>);

impl Settings {
    pub const ALWAYS_TRACKED: [&str; 8] = ["cpu", "mem", "energy", "node", "billing", "fs/disk", "vmem", "pages"];

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(&name.to_lowercase()).map(String::as_str)
    }

    /// Whether a setting is a list that holds `word`.
    pub fn lists(&self, name: &str, word: &str) -> bool {
        self.get(name).is_some_and(|list| list.split(',').any(|entry| entry.trim().eq_ignore_ascii_case(word)))
    }

    /// Adds the `known` settings of each daemon whose configuration is not here whole.
    pub fn complete(&mut self, known: &Settings) {
        let is_of_database = |name: &String| name.starts_with("dbd.");
        let (has_database, has_controller) = (self.0.keys().any(is_of_database), self.get("ClusterName").is_some());
        for (name, value) in
            known.0.iter().filter(|(name, _)| !if is_of_database(name) { has_database } else { has_controller })
        {
            self.0.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }

    pub fn billing_mode(&self) -> Mode {
        Mode::from_flags(self.get("PriorityFlags").unwrap_or(""))
    }

    /// The resources that Slurm records, in the order of their ids, if that is known.
    pub fn tracked(&self) -> Option<Vec<Resource>> {
        let always = Settings::ALWAYS_TRACKED.into_iter();
        let names = always.chain(self.get("AccountingStorageTRES")?.split(',')).filter(|name| !name.trim().is_empty());
        let mut seen = BTreeSet::new();
        Some(names.map(Resource::new).filter(|resource| seen.insert(resource.clone())).collect())
    }
}

/// Slurm's version, such as `[23, 11, 1]`.
pub fn parse_version(text: &str) -> Option<[u32; 3]> {
    let mut numbers = text.split(['.', '-']).map(|number| number.trim().parse().ok());
    Some([numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)])
}

/// A registration or outage of the cluster, or an outage of one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    /// Empty for the cluster.
    pub node: String,
    /// An open event ends at `Time::MAX`.
    pub span: Span,
    pub state: String,
    pub resources: Resources,
    /// The cluster's nodes, as a host list.
    pub nodes: String,
    pub reason: String,
}

impl Event {
    /// Whether this tells the cluster's size.
    pub fn is_registration(&self) -> bool {
        self.node.is_empty() && !self.state.starts_with("DOWN")
    }
}

/// A reservation, for as long as it was not changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reservation {
    pub name: String,
    pub span: Span,
    /// Zero where the source has none.
    pub id: u32,
    /// A host list.
    pub nodes: String,
    pub flags: String,
    pub resources: Resources,
    /// Association ids; negative ones are excluded.
    pub associations: Vec<i64>,
    /// Who may use it, where the source gives names in place of ids.
    pub accounts: Vec<String>,
    pub users: Vec<String>,
}

impl Reservation {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(',').any(|other| other.eq_ignore_ascii_case(flag))
    }

    /// Whether a run with this ReservationId and Reservation belongs here. sacct leaves some names blank.
    pub fn owns(&self, id: u32, name: &str) -> bool {
        if id != 0 && self.id != 0 { id == self.id } else { !name.is_empty() && name == self.name }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClusterFacts {
    pub nodes: Dated<Nodes>,
    pub partitions: Dated<BTreeMap<String, Partition>>,
    pub settings: Dated<Settings>,
    /// Each QOS's UsageFactor.
    pub qos: Dated<BTreeMap<String, Decimal>>,
    pub accounts: Dated<Accounts>,
    pub events: Vec<Event>,
    pub reservations: Vec<Reservation>,
}

impl ClusterFacts {
    /// A node's resources at `time`. One that was not listed then may be listed earlier or later.
    pub fn node(&self, name: &str, time: Time) -> Option<&Resources> {
        self.nodes.nearest(time).find_map(|nodes| nodes.get(name))
    }

    /// An account after its ancestors, by the hierarchy at `time`.
    pub fn lineage(&self, account: &str, time: Time) -> Vec<String> {
        self.accounts
            .nearest(time)
            .find_map(|accounts| accounts.lineage(account))
            .unwrap_or_else(|| vec![account.to_owned()])
    }

    pub fn gpu_types(&self) -> BTreeSet<&str> {
        let sizes = self.nodes.values().flat_map(Nodes::values);
        sizes.flat_map(Resources::typed_gpus).map(|(gpu_type, _)| gpu_type).collect()
    }

    /// Adds what another input says of the same moment. The order of inputs does not matter.
    pub fn absorb(&mut self, other: ClusterFacts) {
        self.nodes.absorb(other.nodes);
        self.partitions.absorb(other.partitions);
        self.settings.absorb(other.settings);
        self.qos.absorb(other.qos);
        self.accounts.absorb(other.accounts);
        self.add_events(other.events);
        self.reservations.extend(other.reservations);
        // A row is cut short when the reservation changes, and sacctmgr's rows tell more than scontrol's.
        self.reservations
            .sort_by(|a, b| (&a.name, a.span.start, a.id == 0, a).cmp(&(&b.name, b.span.start, b.id == 0, b)));
        self.reservations.dedup_by(|next, kept| {
            (&next.name, next.span.start) == (&kept.name, kept.span.start) && !kept.span.is_empty()
        });
        let stored: Vec<_> =
            self.reservations.iter().filter(|row| row.id != 0).map(|row| (row.name.clone(), row.span)).collect();
        self.reservations.retain(|row| {
            row.id != 0 || !stored.iter().any(|(name, span)| *name == row.name && span.overlaps(row.span))
        });
    }

    /// A closed event replaces the view of it that was still open.
    pub fn add_events(&mut self, events: Vec<Event>) {
        self.events.extend(events);
        self.events.sort();
        self.events.dedup();
        let key = |event: &Event| {
            (
                event.node.clone(),
                event.span.start,
                event.is_registration(),
                event.state.clone(),
                event.resources.clone(),
            )
        };
        let closed: BTreeSet<_> = self.events.iter().filter(|event| event.span.end != Time::MAX).map(key).collect();
        self.events.retain(|event| event.span.end != Time::MAX || !closed.contains(&key(event)));
    }
}

impl Indivisible for Partition {}

impl Combine for Settings {
    fn combine(&mut self, other: Settings) {
        self.0.combine(other.0);
    }
}

impl Combine for Accounts {
    fn combine(&mut self, other: Accounts) {
        self.parents.combine(other.parents);
        self.associations.extend(other.associations);
    }
}

/// Facts by cluster. Those of the cluster with the empty name came without one.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub clusters: BTreeMap<String, ClusterFacts>,
    nothing: ClusterFacts,
}

impl Facts {
    pub fn of(&self, cluster: &str) -> &ClusterFacts {
        self.clusters.get(cluster).unwrap_or(&self.nothing)
    }

    pub fn of_mut(&mut self, cluster: &str) -> &mut ClusterFacts {
        self.clusters.entry(cluster.to_owned()).or_default()
    }

    pub fn all(&self) -> impl Iterator<Item = &ClusterFacts> {
        self.clusters.values()
    }

    pub fn absorb(&mut self, other: Facts) {
        for (cluster, facts) in other.clusters {
            self.of_mut(&cluster).absorb(facts);
        }
    }

    pub fn shares_a_node(&self, other: &Facts) -> bool {
        other.clusters.iter().any(|(name, other)| {
            let mut nodes = other.nodes.values().flat_map(Nodes::keys);
            nodes.any(|node| self.of(name).node(node, Time::MAX).is_some())
        })
    }

    /// The parents, weights and sizes of nodes that `other` gives differently, each as a phrase.
    pub fn disputes(&self, other: &Facts) -> Vec<String> {
        let mut disputes = Vec::new();
        for (own, other) in other.clusters.iter().map(|(name, other)| (self.of(name), other)) {
            for (account, parent) in other.accounts.values().flat_map(|accounts| &accounts.parents) {
                let known = own.accounts.latest().and_then(|accounts| accounts.parents.get(account));
                disputes.extend(known.filter(|&known| known != parent).map(|_| format!("the parent of {account}")));
            }
            for (name, node) in other.nodes.values().flatten() {
                let known = own.nodes.latest().and_then(|nodes| nodes.get(name));
                disputes
                    .extend(known.filter(|known| nodes::differ(known, node)).map(|_| format!("the size of {name}")));
            }
            for (name, partition) in other.partitions.values().flatten() {
                let known = own.partitions.latest().and_then(|partitions| partitions.get(name));
                let differs = |known: &&Partition| known.weights.contradict(&partition.weights);
                disputes.extend(known.filter(differs).map(|_| format!("the weights of {name}")));
            }
        }
        disputes
    }

    /// Makes sure of an entry for each of `clusters`, and gives each the facts that named no cluster.
    pub fn share_unnamed(&mut self, clusters: &BTreeSet<String>) {
        let unnamed = self.clusters.remove("").unwrap_or_default();
        for cluster in clusters {
            let own = self.of_mut(cluster);
            let mut shared = unnamed.clone();
            // Among several clusters, one that lists its own nodes has no use for another's.
            if clusters.len() > 1 && !own.nodes.is_unknown() {
                (shared.nodes, shared.partitions) = Default::default();
            }
            own.absorb(shared);
            if !own.nodes.is_unknown() {
                nodes::apply_common_gres(own.nodes.edit());
            }
        }
    }
}
