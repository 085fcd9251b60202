//! Node lists, each expanded once.

use std::ops::Range;

use super::derived::{Epochs, gather};
use super::keys::Keys;
use crate::model::names::Memo;
use crate::model::{Batch, Facts, Field, Map, Names, Resources, hostlist};

/// Past this many remembered nodes, the memory is given back and the lists are expanded again as they come.
const CAPACITY: usize = 1 << 22;

#[derive(Clone, Debug, Default)]
pub struct Place {
    /// The same for lists whose nodes have the same sizes in the same order. Runs on such lists split alike.
    pub profile: u32,
    nodes: Range<usize>,
}

pub struct Places<'a> {
    names: &'a Names,
    facts: &'a Facts,
    epochs: Epochs,
    keys: Keys,
    known: Memo<Place>,
    nodes: Vec<u32>,
    /// Each distinct size is known by the address of its first occurrence.
    sizes: Vec<Option<&'a Resources>>,
    size_numbers: Map<usize, u32>,
    profiles: Map<Vec<(u32, u32)>, u32>,
}

impl<'a> Places<'a> {
    pub fn new(names: &'a Names, facts: &'a Facts) -> Places<'a> {
        let epochs = Epochs::new(facts, facts.all().flat_map(|cluster| cluster.nodes.changes()));
        let (keys, known, nodes, sizes, size_numbers, profiles) = Default::default();
        Places { names, facts, epochs, keys, known, nodes, sizes, size_numbers, profiles }
    }

    /// The places of these rows. They hold until the next call.
    pub fn of(&mut self, batch: &Batch, rows: &[u32]) -> Vec<Place> {
        if self.nodes.len() > CAPACITY {
            (self.known, self.nodes) = Default::default();
        }
        let keys = self.keys.number(gather(batch, Field::NodeList, rows), self.epochs.columns(batch, rows));
        let mut known = std::mem::take(&mut self.known);
        let places = keys
            .iter()
            .zip(rows)
            .map(|(&key, &row)| known.get(key, || self.expand(batch, row as usize)).clone())
            .collect();
        self.known = known;
        places
    }

    /// The ids of a place's nodes.
    #[inline]
    pub fn nodes(&self, place: &Place) -> &[u32] {
        &self.nodes[place.nodes.clone()]
    }

    fn expand(&mut self, batch: &Batch, row: usize) -> Place {
        let hosts = hostlist::hosts(self.names.read(Field::NodeList).get(batch[Field::NodeList].get(row)));
        let cluster = self.facts.of(self.names.read(Field::Cluster).get(batch[Field::Cluster].get(row)));
        // Stretches of nodes of one size, with their lengths.
        let mut profile: Vec<(u32, u32)> = Vec::new();
        for host in &hosts {
            match (self.size_number(cluster.node(host, batch[Field::From].get(row))), profile.last_mut()) {
                (size, Some((last, length))) if size == *last => *length += 1,
                (size, _) => profile.push((size, 1)),
            }
        }
        let (first, next) = (self.nodes.len(), self.profiles.len() as u32);
        self.nodes.extend(self.names.intern_all(Field::Node, hosts.iter().map(String::as_str)));
        Place { profile: *self.profiles.entry(profile).or_insert(next), nodes: first..self.nodes.len() }
    }

    fn size_number(&mut self, size: Option<&'a Resources>) -> u32 {
        let address = size.map_or(0, |size| std::ptr::from_ref(size).addr());
        *self.size_numbers.entry(address).or_insert_with(|| {
            self.sizes.iter().position(|known| *known == size).unwrap_or_else(|| {
                self.sizes.push(size);
                self.sizes.len() - 1
            }) as u32
        })
    }
}
