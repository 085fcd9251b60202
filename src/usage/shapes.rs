//! The rates of each distinct kind of run, worked out once. A cluster has millions of runs but few kinds.

use std::collections::BTreeSet;
use std::ops::Range;

use super::derived::{Epochs, gather};
use super::keys::Keys;
use super::meter::{Meter, Sample};
use super::places::{Place, Places};
use super::shares::{self, Share, Spread};
use crate::model::names::{ABSENT, EMPTY};
use crate::model::placement::Placement;
use crate::model::{Batch, Facts, Field, Fields, Names, Resource, Resources, Run, hostlist};

/// How finely runs are cut.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cut {
    pub by_node: bool,
    pub by_gpu_type: bool,
}

impl Cut {
    /// Whether the nodes of a run matter.
    fn needs_places(self, meter: &dyn Meter, facts: &Facts) -> bool {
        self.by_node
            || ((self.by_gpu_type || meter.needs_gpu_types())
                && facts.all().any(|cluster| !cluster.gpu_types().is_empty()))
    }

    /// The stored fields that the rates of `meter` depend on.
    pub fn fields(self, meter: &dyn Meter, facts: &Facts) -> Fields {
        let mut fields = Fields::from_iter(meter.fields()) | Field::Tres | Field::Cluster;
        if self.needs_places(meter, facts) {
            fields |= Field::NodeList;
            // Without a split by node, shares matter only for GPUs of no recorded type on nodes of different types.
            let has_doubtful_types = |cluster: &crate::model::ClusterFacts| {
                let tracked =
                    cluster.settings.values().next().and_then(|settings| settings.tracked()).unwrap_or_default();
                cluster
                    .gpu_types()
                    .iter()
                    .filter(|&&gpu_type| !tracked.contains(&Resource::gpu_of_type(gpu_type)))
                    .count()
                    > 1
            };
            if self.by_node || facts.all().any(has_doubtful_types) {
                fields |= Fields::SHARES;
            }
        }
        fields
    }
}

/// A share of a run, with its rates in [`Shapes::rates`].
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// The node's place in the run's list, or `u32::MAX` for none.
    pub node: u32,
    pub gpu_type: u32,
    /// One bit for each rate that is unknown, and [`ESTIMATED`].
    pub doubts: u64,
}

pub const ESTIMATED: u64 = 1 << 63;

pub struct Shapes<'a> {
    names: &'a Names,
    facts: &'a Facts,
    meter: &'a dyn Meter,
    cut: Cut,
    /// The fields that tell kinds of run apart, besides AllocTRES and the nodes.
    fields: Vec<Field>,
    uses_shares: bool,
    epochs: Epochs,
    keys: Keys,
    /// Each kind's parts. Empty until the kind is first seen.
    pub kinds: Vec<Range<u32>>,
    pub places: Option<Places<'a>>,
    pub parts: Vec<Part>,
    /// Whether any part has doubts.
    pub has_doubts: bool,
    /// As many for each part as the meter is wide.
    pub rates: Vec<i128>,
    /// For each part, its share of the run's CPUs, and the CPUs, MiB and GPUs of the whole run. Kept on request.
    pub sizes: Option<Vec<(f64, [u64; 3])>>,
    pub gpu_types: BTreeSet<String>,
}

impl<'a> Shapes<'a> {
    pub fn new(names: &'a Names, facts: &'a Facts, meter: &'a dyn Meter, cut: Cut) -> Shapes<'a> {
        let changes = meter.changes(facts);
        let epochs = Epochs::new(facts, changes.into_iter());
        let places = cut.needs_places(meter, facts).then(|| Places::new(names, facts));
        let uses_shares = cut.fields(meter, facts).has(Field::Placement);
        let (keys, kinds, parts, rates, sizes, gpu_types) = Default::default();
        Shapes {
            names,
            facts,
            meter,
            cut,
            fields: meter.fields(),
            uses_shares,
            epochs,
            keys,
            kinds,
            places,
            parts,
            has_doubts: false,
            rates,
            sizes,
            gpu_types,
        }
    }

    /// The kind of each of these rows and, if they matter, its nodes.
    pub fn of(&mut self, batch: &Batch, rows: &[u32]) -> (Vec<u32>, Vec<Place>) {
        let places = self.places.as_mut().map_or(Vec::new(), |places| places.of(batch, rows));
        let mut columns: Vec<Vec<u32>> = self.fields.iter().map(|&field| gather(batch, field, rows)).collect();
        columns.extend(self.epochs.columns(batch, rows));
        if let Some(known) = &self.places {
            columns.push(places.iter().map(|place| place.profile).collect());
            if self.uses_shares {
                columns.extend(self.share_columns(batch, rows, known, &places));
            }
        }
        let kinds = self.keys.number(gather(batch, Field::Tres, rows), columns);
        let mut next = 0;
        let is_new = |known: &[Range<u32>], kind: u32| known.get(kind as usize).is_none_or(|parts| parts.end == 0);
        while let Some(skipped) = kinds[next..].iter().position(|&kind| is_new(&self.kinds, kind)) {
            self.add(kinds[next + skipped] as usize, &batch.run(rows[next + skipped] as usize));
            next += skipped + 1;
        }
        (kinds, places)
    }

    /// What tells apart the splits of runs with the same resources on nodes of the same sizes.
    fn share_columns(&self, batch: &Batch, rows: &[u32], known: &Places, places: &[Place]) -> [Vec<u32>; 4] {
        let mut columns = std::array::from_fn(|_| vec![0; rows.len()]);
        if Fields::SHARES.iter().all(|field| batch[field].constant() == Some(ABSENT)) {
            return columns;
        }
        for (index, &row) in rows.iter().enumerate() {
            let (row, nodes) = (row as usize, known.nodes(&places[index]));
            let is_captured = batch[Field::Placement].get(row) > EMPTY;
            if nodes.len() > 1 || is_captured {
                let first = self
                    .names
                    .intern(Field::Node, &self.names.text(Field::BatchNode, batch[Field::BatchNode].get(row)));
                let first = nodes.iter().position(|&node| node == first).map_or(0, |place| place as u32 + 1);
                let list = if is_captured { batch[Field::NodeList].get(row) } else { 0 };
                let values = [batch[Field::BatchTres].get(row), first, batch[Field::Placement].get(row), list];
                columns.iter_mut().zip(values).for_each(|(column, value): (&mut Vec<u32>, _)| column[index] = value);
            }
        }
        columns
    }

    #[cold]
    fn add(&mut self, kind: usize, run: &Run) {
        let Shapes { names, facts, meter, cut, .. } = *self;
        let cluster = facts.of(names.read(Field::Cluster).get(run[Field::Cluster]));
        let recorded = if run[Field::Tres] == ABSENT {
            Resources::unknown()
        } else {
            Resources::trusted(names.read(Field::Tres).get(run[Field::Tres]))
        };
        let placement = if self.uses_shares {
            Placement::parse(&names.text(Field::Placement, run[Field::Placement]))
        } else {
            Placement::default()
        };
        let spread = self.places.is_some().then(|| spread(run, names, cluster, self.uses_shares.then_some(&placement)));
        let held = spread.as_ref().map_or_else(|| recorded.clone(), |spread| spread.typed(&recorded));
        for (gpu_type, _) in held.gpus_by_type() {
            if !self.gpu_types.contains(gpu_type) {
                self.gpu_types.insert(gpu_type.to_owned());
            }
        }
        let wanted = |resource: &Resource| meter.looks_at(resource) || *resource == Resource::CPU;
        let shares = match cut.by_node || cut.by_gpu_type {
            true => shares::shares(&held, spread.as_ref().filter(|_| cut.by_node), cut.by_gpu_type, &wanted),
            false => vec![Share { held, ..Share::default() }],
        };

        let (sample, first) = (Sample { run, names, cluster, recorded: &recorded }, self.parts.len() as u32);
        for share in &shares {
            let start = self.rates.len();
            self.rates.resize(start + meter.width(), 0);
            let unknown = meter.rate(&sample, share, &mut self.rates[start..]);
            let differ = |[least, most]: &[Resources; 2]| {
                most.iter().any(|(resource, count)| meter.looks_at(resource) && least.get(resource) != count)
            };
            let gpu_type = if cut.by_gpu_type && recorded.knows(&Resource::GPU) {
                names.intern(Field::GpuType, &share.gpu_type)
            } else {
                ABSENT
            };
            let doubts = unknown | if share.bounds.as_ref().is_some_and(differ) { ESTIMATED } else { 0 };
            self.has_doubts |= doubts != 0;
            self.parts.push(Part { node: share.node.map_or(u32::MAX, |node| node as u32), gpu_type, doubts });
            if let Some(sizes) = &mut self.sizes {
                let whole = [Resource::CPU, Resource::MEM, Resource::GPU].map(|resource| recorded.get(&resource));
                sizes.push((share.held.get(&Resource::CPU) as f64 / whole[0].max(1) as f64, whole));
            }
        }
        if self.kinds.len() <= kind {
            self.kinds.resize(kind + 1, 0..0);
        }
        self.kinds[kind] = first..self.parts.len() as u32;
    }
}

/// What is known of where `run` lay. Without `placement`, that is only the sizes of its nodes.
pub fn spread<'a>(
    run: &Run,
    names: &Names,
    cluster: &'a crate::model::ClusterFacts,
    placement: Option<&'a Placement>,
) -> Spread<'a> {
    let nodes = hostlist::hosts(names.read(Field::NodeList).get(run[Field::NodeList]));
    let first = names.text(Field::BatchNode, run[Field::BatchNode]);
    let step = nodes
        .iter()
        .position(|node| *node == first)
        .filter(|_| placement.is_some() && run[Field::BatchTres] > EMPTY && nodes.len() > 1);
    Spread {
        sizes: nodes.iter().map(|node| cluster.node(node, run[Field::From])).collect(),
        batch: step.map(|node| (node, Resources::trusted(names.read(Field::BatchTres).get(run[Field::BatchTres])))),
        captured: placement.filter(|placement| !placement.0.is_empty()).and_then(|placement| placement.on(&nodes)),
    }
}
