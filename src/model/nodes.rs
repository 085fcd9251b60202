//! What each node has, put together from slurm.conf, gres.conf and scontrol.

use std::collections::BTreeMap;

use super::dated::Combine;
use super::{Resource, Resources};

/// Each node's resources, by name. They are partial if only gres.conf names the node.
pub type Nodes = BTreeMap<String, Resources>;

/// The name under which gres.conf's lines for every node are kept.
pub const EVERY_NODE: &str = "*";

/// The nodes that make up the cluster. gres.conf may also name retired ones, or those of other clusters.
pub fn installed(nodes: &Nodes) -> impl Iterator<Item = (&String, &Resources)> {
    let has_list = nodes.values().any(|node| !node.partial);
    nodes.iter().filter(move |(_, node)| !(has_list && node.partial))
}

/// A gres.conf alone tells only of some nodes' GPUs, and leaves the rest as it is `known`.
pub fn complete(nodes: &mut Nodes, known: &Nodes) {
    if nodes.values().all(|node| node.listed(&Resource::CPU).is_none()) {
        nodes.combine(known.clone());
    }
}

/// Gives the type from a gres.conf line that names no node to the nodes whose GPUs have none.
pub fn apply_common_gres(nodes: &mut Nodes) {
    let Some(common) = nodes.remove(EVERY_NODE) else { return };
    for node in nodes.values_mut().filter(|node| node.typed_gpus().next().is_none()) {
        if node.get(&Resource::GPU) == common.get(&Resource::GPU) {
            common.typed_gpus().for_each(|(gpu_type, count)| node.set(Resource::gpu_of_type(gpu_type), count));
        }
    }
}

/// Whether two inputs give one node other CPUs or another number of GPUs.
pub fn differ(a: &Resources, b: &Resources) -> bool {
    let size = |node: &Resources| Some((node.listed(&Resource::CPU)?, node.get(&Resource::GPU)));
    size(a).zip(size(b)).is_some_and(|(a, b)| a != b)
}

impl Combine for Resources {
    fn combine(&mut self, mut other: Resources) {
        // Two inputs may spell one GPU type differently, so the types come from only one of them.
        let types = |set: &Resources| (set.typed_gpus().map(|(_, count)| count).sum::<u64>(), set.clone());
        if types(self) < types(&other) {
            std::mem::swap(self, &mut other);
        }
        for (resource, count) in other.iter().filter(|(resource, _)| resource.gpu_type().is_none()) {
            self.set(resource.clone(), count.max(self.get(resource)));
        }
        self.partial &= other.partial;
    }
}
