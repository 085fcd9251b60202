//! How a run's resources were spread over its nodes, and which types its GPUs had.
//!
//! Slurm keeps only a job's totals. In order of trust, the split comes from a capture, from the batch step, from the
//! nodes' sizes, or else is an even one in whole units.

use std::collections::BTreeSet;

use crate::model::resources::UNTYPED;
use crate::model::{Resource, Resources};

/// One node's part of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Portion {
    pub count: u64,
    pub least: u64,
    pub most: u64,
}

impl Portion {
    fn exactly(count: u64) -> Portion {
        Portion { count, least: count, most: count }
    }

    pub fn is_exact(self) -> bool {
        self.least == self.most
    }
}

/// How a split is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    OneNode,
    Capture,
    NodeSizes,
    BatchStep,
    Estimate,
}

/// Splits `total` as evenly as the bounds allow, and narrows the bounds to what the other nodes leave possible.
pub fn split(total: u64, mut bounds: Vec<(u64, u64)>) -> Option<Vec<Portion>> {
    let sum = |value: &dyn Fn(&(u64, u64)) -> u64, bounds: &[(u64, u64)]| {
        bounds.iter().map(|bound| u128::from(value(bound))).sum::<u128>()
    };
    let (floor, ceiling, wide_total) =
        (sum(&|bound| bound.0, &bounds), sum(&|bound| bound.1, &bounds), u128::from(total));
    if !(floor..=ceiling).contains(&wide_total) || bounds.iter().any(|(least, most)| least > most) {
        return None;
    }
    for (least, most) in &mut bounds {
        let (others_floor, others_ceiling) = (floor - u128::from(*least), ceiling - u128::from(*most));
        (*least, *most) = (
            (*least).max(wide_total.saturating_sub(others_ceiling) as u64),
            (*most).min((wide_total - others_floor) as u64),
        );
    }
    // The highest level to which every node can be filled.
    let filled = |level: u64| sum(&|&(least, most)| level.clamp(least, most), &bounds);
    let even = total / bounds.len() as u64;
    let (mut level, mut above) =
        if filled(even) <= wide_total && wide_total < filled(even + 1) { (even, even + 1) } else { (0, total + 1) };
    while above - level > 1 {
        let middle = level.midpoint(above);
        if filled(middle) <= wide_total { level = middle } else { above = middle }
    }
    let mut left = (wide_total - filled(level)) as u64;
    let portion = |&(least, most): &(u64, u64)| {
        let extra = u64::from(left > 0 && (least..most).contains(&level));
        left -= extra;
        Portion { count: level.clamp(least, most) + extra, least, most }
    };
    Some(bounds.iter().map(portion).collect())
}

/// All that is known of where a run lay.
pub struct Spread<'a> {
    /// The resources of each of the run's nodes.
    pub sizes: Vec<Option<&'a Resources>>,
    /// Which node ran the batch step, and what the step held.
    pub batch: Option<(usize, Resources)>,
    pub captured: Option<Vec<&'a Resources>>,
}

impl Spread<'_> {
    /// `recorded` with a type for every GPU whose type is beyond doubt.
    pub fn typed(&self, recorded: &Resources) -> Resources {
        let mut typed = recorded.clone();
        let untyped = recorded.get(&Resource::gpu_of_type(UNTYPED));
        if untyped > 0 {
            typed.set(Resource::GPU, recorded.get(&Resource::GPU));
            for (gpu_type, count) in
                self.types_of_untyped(recorded, untyped).into_iter().filter(|&(gpu_type, _)| gpu_type != UNTYPED)
            {
                typed.add(Resource::gpu_of_type(gpu_type), count);
            }
        }
        typed
    }

    fn types_of_untyped(&self, recorded: &Resources, untyped: u64) -> Vec<(&str, u64)> {
        // A type that the run lists is tracked, so none of its untyped GPUs has it.
        let is_unlisted = |&(gpu_type, _): &(&str, u64)| recorded.typed_gpus().all(|(listed, _)| listed != gpu_type);
        let sum = |gpus: &[(&str, u64)]| gpus.iter().map(|&(_, count)| count).sum::<u64>();
        let captured: Vec<_> =
            self.captured.iter().flatten().flat_map(|held| held.typed_gpus()).filter(is_unlisted).collect();
        if sum(&captured) == untyped {
            return captured;
        }
        let Some(sizes) = self.sizes.iter().copied().collect::<Option<Vec<_>>>() else { return Vec::new() };
        let installed: Vec<Vec<(&str, u64)>> =
            sizes.iter().map(|size| size.gpus_by_type().into_iter().filter(is_unlisted).collect()).collect();
        let all = installed.concat();
        let types: BTreeSet<&str> = all.iter().map(|&(gpu_type, _)| gpu_type).collect();
        match types.first() {
            Some(&only) if types.len() == 1 => return vec![(only, untyped)],
            _ if sum(&all) == untyped => return all,
            _ if untyped < recorded.get(&Resource::GPU) => return Vec::new(),
            _ => {}
        }
        let (portions, _) = self.portions(recorded, &Resource::GPU);
        let on_node = |(portion, gpus): (&Portion, &Vec<_>)| match gpus[..] {
            [(gpu_type, _)] if portion.is_exact() => Some((gpu_type, portion.count)),
            _ => None,
        };
        portions.iter().zip(&installed).filter_map(on_node).filter(|&(_, count)| count > 0).collect()
    }

    /// Each node's part of `resource`, of which the run held what `whole` says.
    pub fn portions(&self, whole: &Resources, resource: &Resource) -> (Vec<Portion>, Basis) {
        let (total, nodes) = (whole.get(resource), self.sizes.len());
        if nodes == 1 || total == 0 {
            return (vec![Portion::exactly(total); nodes], Basis::OneNode);
        }
        if let Some(captured) = &self.captured {
            let counts: Option<Vec<u64>> =
                captured.iter().enumerate().map(|(node, held)| self.held_on(node, held, whole, resource)).collect();
            if let Some(counts) = counts.filter(|counts| counts.iter().sum::<u64>() == total) {
                return (counts.into_iter().map(Portion::exactly).collect(), Basis::Capture);
            }
        }
        let is_per_node = *resource == Resource::CPU || *resource == Resource::NODE;
        let least = u64::from(is_per_node && total >= nodes as u64);
        let size = |size: &Option<&Resources>| match size {
            _ if *resource == Resource::NODE => 1,
            // A node's billing is no limit to a job's.
            Some(_) if *resource == Resource::BILLING => total,
            Some(size) if resource.gpu_type() == Some(UNTYPED) => size.get(&Resource::GPU),
            Some(size) if resource.is_gpu() && size.gpu_label() == UNTYPED => size.get(&Resource::GPU),
            Some(size) => size.size(resource).unwrap_or(total),
            None => total,
        };
        let sized: Vec<(u64, u64)> = self.sizes.iter().map(|node| (least, size(node))).collect();
        let on_first =
            self.batch.as_ref().and_then(|(node, held)| Some((*node, self.held_on(*node, held, whole, resource)?)));
        let with_batch = |mut bounds: Vec<(u64, u64)>| {
            let (node, count) = on_first?;
            bounds[node] = (count, count);
            split(total, bounds)
        };
        let is_exact = |portions: &Vec<Portion>| portions.iter().all(|portion| portion.is_exact());
        let by_size = split(total, sized.clone());
        if let Some(portions) = by_size.clone().filter(is_exact) {
            return (portions, Basis::NodeSizes);
        }
        // Sizes that cannot hold the run are those of another time, or the nodes were oversubscribed.
        let unbounded = vec![(least, total); nodes];
        let portions = if by_size.is_some() {
            with_batch(sized).or(by_size)
        } else {
            with_batch(unbounded.clone()).or_else(|| split(total, unbounded))
        };
        let portions = portions.expect("bounds from nothing to everything can always be met");
        let basis = if is_exact(&portions) { Basis::BatchStep } else { Basis::Estimate };
        (portions, basis)
    }

    /// How much of `resource` lies on a node that is known to have held `held`, which may not name GPU types.
    fn held_on(&self, node: usize, held: &Resources, whole: &Resources, resource: &Resource) -> Option<u64> {
        let Some(gpu_type) = resource.gpu_type() else {
            // A step with `mem=0` may use all of the job's memory, and tells nothing.
            return if resource.is_gres() {
                Some(held.get(resource))
            } else {
                held.listed(resource).filter(|&count| count > 0)
            };
        };
        let gpus = held.get(&Resource::GPU);
        let types =
            |set: &Resources| set.gpus_by_type().iter().map(|&(gpu_type, _)| gpu_type.to_owned()).collect::<Vec<_>>();
        if types(whole).len() == 1 {
            return Some(gpus);
        }
        if types(held).iter().all(|held_type| held_type != UNTYPED && types(whole).contains(held_type)) {
            return Some(held.get(resource));
        }
        match &types(self.sizes[node]?)[..] {
            [only] if types(whole).contains(only) => Some(if only == gpu_type { gpus } else { 0 }),
            _ => None,
        }
    }
}

/// A piece of a run: all of it, or what lay on one node, or one type of its GPUs.
#[derive(Clone, Debug, Default)]
pub struct Share {
    /// The node's place in the run's list.
    pub node: Option<usize>,
    pub gpu_type: String,
    pub held: Resources,
    /// The least and the most that it can have held, if it is an estimate.
    pub bounds: Option<[Resources; 2]>,
}

/// Cuts a run, whose GPUs are `typed`, into shares of the resources that pass `wanted`.
///
/// With `spread` there is one for each node, and with `by_type` each type of GPU is apart.
pub fn shares(
    typed: &Resources,
    spread: Option<&Spread>,
    by_type: bool,
    wanted: &dyn Fn(&Resource) -> bool,
) -> Vec<Share> {
    let label = if by_type { typed.gpu_label() } else { "" };
    let gpus = typed
        .gpus_by_type()
        .into_iter()
        .map(|(gpu_type, _)| Resource::gpu_of_type(gpu_type))
        .filter(|_| wanted(&Resource::GPU));
    let others =
        typed.iter().map(|(resource, _)| resource.clone()).filter(|resource| !resource.is_gpu() && wanted(resource));
    let nodes = spread.map_or(0, |spread| spread.sizes.len());
    // The shares of each node, then those that lie on none. The very first carries what cannot be split.
    let mut places: Vec<Vec<Share>> = (0..=nodes).map(|_| Vec::new()).collect();
    let start = |place: usize, gpu_type: &str| Share {
        node: (place < nodes).then_some(place),
        gpu_type: gpu_type.to_owned(),
        ..Share::default()
    };
    places.iter_mut().enumerate().take(nodes.max(1)).for_each(|(place, shares)| shares.push(start(place, label)));

    for resource in others.chain(gpus) {
        let (first, portions) = match spread.filter(|_| nodes > 0 && resource.is_on_nodes()) {
            Some(spread) => (0, spread.portions(typed, &resource).0),
            None => (nodes, vec![Portion::exactly(typed.get(&resource))]),
        };
        let gpu_type = resource.gpu_type().filter(|_| by_type).unwrap_or(label);
        for (place, portion) in (first..).zip(portions).filter(|(_, portion)| portion.most > 0) {
            let shares = &mut places[place];
            let at = shares.iter().position(|share| share.gpu_type == gpu_type).unwrap_or_else(|| {
                shares.push(start(place, gpu_type));
                shares.len() - 1
            });
            shares[at].add(&resource, portion);
        }
    }
    places.concat()
}

impl Share {
    fn add(&mut self, resource: &Resource, portion: Portion) {
        if !portion.is_exact() {
            self.bounds.get_or_insert_with(|| [self.held.clone(), self.held.clone()]);
        }
        let sets = [&mut self.held].into_iter().chain(self.bounds.iter_mut().flatten());
        for (set, count) in sets.zip([portion.count, portion.least, portion.most]) {
            if resource.is_gpu() {
                set.add(Resource::GPU, count);
            }
            if resource.gpu_type() != Some(UNTYPED) {
                set.add(resource.clone(), count);
            }
        }
    }
}
