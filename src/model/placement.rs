//! What a run held on each of its nodes, which only the controller knows, and only while the job runs.

use std::fmt;

use super::{Map, Resources, hostlist};

/// Groups of nodes with what each node of the group held: `gpu01 cpu=1;gpu[02-03] cpu=4`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement(pub Vec<(String, Resources)>);

impl Placement {
    pub fn parse(text: &str) -> Placement {
        let groups = text.split(';').filter_map(|group| group.split_once(' '));
        Placement(groups.map(|(nodes, held)| (nodes.to_owned(), Resources::trusted(held))).collect())
    }

    /// What each of `nodes` held, if this placement is of exactly those nodes.
    pub fn on(&self, nodes: &[String]) -> Option<Vec<&Resources>> {
        let each =
            self.0.iter().flat_map(|(list, held)| hostlist::hosts(list).into_iter().map(move |node| (node, held)));
        let held: Map<String, &Resources> = each.take(nodes.len() + 1).collect();
        (held.len() == nodes.len()).then(|| nodes.iter().map(|node| held.get(node).copied()).collect())?
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups: Vec<String> = self.0.iter().map(|(nodes, held)| format!("{nodes} {held}")).collect();
        out.write_str(&groups.join(";"))
    }
}
