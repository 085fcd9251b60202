//! Billing, recomputed term by term from TRESBillingWeights.

use std::collections::BTreeMap;

use rust_decimal::Decimal;

use super::meter::{Meter, Sample};
use super::shares::Share;
use crate::model::names::ABSENT;
use crate::model::weights::{Mode, RATE_SCALE, Weight, Weights};
use crate::model::{ClusterFacts, Facts, Field, Resource, Resources, Time};

/// One weight times one count.
#[derive(Clone, Debug)]
pub struct Term {
    pub weight: Weight,
    pub count: u64,
    /// In parts of [`RATE_SCALE`].
    pub rate: i128,
    /// False for a term that lost under a MAX mode.
    pub is_billed: bool,
}

/// What a run is billed for each second.
#[derive(Clone, Debug)]
pub struct Bill {
    pub mode: Mode,
    pub has_weights: bool,
    pub terms: Vec<Term>,
    /// What Slurm would store: the sum in doubles, truncated.
    pub truncated: u64,
}

impl Bill {
    pub fn new(weights: &Weights, mode: Mode, held: &Resources) -> Bill {
        let has_weights = !weights.0.is_empty();
        let per_cpu =
            || vec![Weight { resource: Resource::CPU, number: Decimal::ONE, power: 0, written: "1".to_owned() }];
        let mut weights = if has_weights { weights.0.clone() } else { per_cpu() };
        // Doubles give another sum in another order, so this is Slurm's.
        let rank = |resource: &Resource| {
            [Resource::CPU, Resource::MEM, Resource::NODE].iter().position(|first| first == resource).unwrap_or(3)
        };
        weights.sort_by(|a, b| (rank(&a.resource), &a.resource).cmp(&(rank(&b.resource), &b.resource)));
        weights.retain(|weight| weight.resource != Resource::BILLING && held.get(&weight.resource) > 0);

        let term = |weight: Weight| {
            let count = held.get(&weight.resource);
            Term { count, rate: weight.exact(count), is_billed: !mode.competes(&weight.resource), weight }
        };
        let mut terms: Vec<Term> = weights.into_iter().map(term).collect();
        let as_slurm = |billed: bool| {
            terms.iter().filter(move |term| term.is_billed == billed).map(|term| term.weight.as_slurm(term.count))
        };
        let truncated = (as_slurm(false).fold(0.0, f64::max) + as_slurm(true).fold(0.0, |sum, term| sum + term)) as u64;
        // Of equal terms, the first wins.
        if let Some(winner) =
            terms.iter_mut().filter(|term| !term.is_billed && term.rate > 0).rev().max_by_key(|term| term.rate)
        {
            winner.is_billed = true;
        }
        Bill { mode, has_weights, terms, truncated }
    }

    /// The bill under the weights of the run's time, if they are known.
    ///
    /// Between two syncs that saw different weights either may have held, and the stored billing tells which.
    pub fn of(cluster: &ClusterFacts, partition: &str, start: Time, held: &Resources) -> Option<Bill> {
        let modes = || {
            cluster
                .settings
                .candidates(start)
                .map(|settings| settings.billing_mode())
                .chain(cluster.settings.is_unknown().then_some(Mode::Sum))
        };
        let mut weights: Vec<&Weights> =
            cluster.partitions.candidates(start).filter_map(|all| Some(&all.get(partition)?.weights)).collect();
        if weights.is_empty() {
            weights.extend(cluster.partitions.nearest(start).find_map(|all| Some(&all.get(partition)?.weights)));
        }
        let bills = weights.into_iter().flat_map(|weights| modes().map(move |mode| Bill::new(weights, mode, held)));
        bills.filter(|_| !held.partial).min_by_key(|bill| bill.truncated != held.get(&Resource::BILLING))
    }

    pub fn exact(&self) -> i128 {
        self.terms.iter().filter(|term| term.is_billed).map(|term| term.rate).sum()
    }

    /// The CPU, memory, GPU and other parts of the bill for `share`, which is a share of the run.
    fn parts(&self, share: &Resources) -> [i128; 4] {
        let mut parts = [0; 4];
        for Term { weight, .. } in self.terms.iter().filter(|term| term.is_billed) {
            let resource = &weight.resource;
            let part =
                [*resource == Resource::CPU, *resource == Resource::MEM, resource.is_gpu()].iter().position(|&is| is);
            parts[part.unwrap_or(3)] += weight.exact(share.get(resource));
        }
        parts
    }
}

/// Weights to try in place of the real ones: by partition, or under the empty name for all.
pub type Trial = BTreeMap<String, Weights>;

/// The moments at which the bills of new runs change.
pub fn changes(facts: &Facts) -> Vec<Time> {
    facts
        .all()
        .flat_map(|cluster| cluster.partitions.changes().chain(cluster.settings.changes()).chain(cluster.qos.changes()))
        .collect()
}

/// Gives the rates below, in parts of [`RATE_SCALE`]. The exact billing is the sum of the first four.
pub struct Billing {
    pub trial: Trial,
}

impl Billing {
    pub const PARTS: std::ops::Range<usize> = 0..4;
    pub const STORED: usize = 4;
    pub const FAIRSHARE: usize = 5;
    pub const EXACT: usize = 6;
    /// With a trial: the exact billing under the real weights.
    pub const CURRENT: usize = 7;
}

impl Meter for Billing {
    fn width(&self) -> usize {
        Billing::CURRENT + usize::from(!self.trial.is_empty())
    }

    fn fields(&self) -> Vec<Field> {
        vec![Field::Partition, Field::Qos]
    }

    fn changes(&self, facts: &Facts) -> Vec<Time> {
        changes(facts)
    }

    fn looks_at(&self, _: &Resource) -> bool {
        true
    }

    fn rate(&self, sample: &Sample, share: &Share, rates: &mut [i128]) -> u64 {
        let Sample { run, names, cluster, recorded } = *sample;
        let (partition, start) = (names.text(Field::Partition, run[Field::Partition]), run[Field::From]);
        let real = Bill::of(cluster, &partition, start, recorded).filter(|_| run[Field::Partition] != ABSENT);
        let mode = cluster.settings.at(start).map_or(Mode::Sum, |settings| settings.billing_mode());
        let tried = self
            .trial
            .get(&partition)
            .or(self.trial.get(""))
            .filter(|_| !recorded.partial)
            .map(|weights| Bill::new(weights, mode, recorded));

        let parts = tried.as_ref().or(real.as_ref()).map(|bill| bill.parts(&share.held));
        let exact = parts.map(|parts| parts.iter().sum::<i128>());
        let qos = names.text(Field::Qos, run[Field::Qos]);
        let factor = cluster.qos.nearest(start).find_map(|factors| factors.get(&qos));
        let weigh = |(exact, factor): (i128, &Decimal)| {
            exact * (factor * Decimal::from(1_000_000)).round().mantissa().clamp(0, 1 << 34) / 1_000_000
        };
        let values = Billing::PARTS.map(|part| parts.map(|parts| parts[part])).chain([
            (!recorded.partial)
                .then(|| i128::from(share.held.get(&Resource::BILLING).min(u32::MAX.into())) * RATE_SCALE),
            exact.zip(factor).map(weigh),
            exact,
            real.map(|bill| bill.parts(&share.held).iter().sum()),
        ]);
        let mut unknown = 0;
        for (index, (rate, value)) in rates.iter_mut().zip(values).enumerate() {
            *rate = value.unwrap_or(0);
            unknown |= u64::from(value.is_none()) << index;
        }
        unknown
    }
}
