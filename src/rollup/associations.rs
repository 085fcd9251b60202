//! What the rollup charges to each association, and how that differs from sledger's count.

use std::collections::{BTreeMap, BTreeSet};

use super::records::Record;
use super::walk::Records;
use super::{Rollup, reservations};
use crate::model::names::ABSENT;
use crate::model::time::HOUR;
use crate::model::{ClusterFacts, Field, Fields, JobId, Map, Periods, Resource, Span};
use crate::usage::{Error, Keys, gather};

/// How many jobs are remembered as examples.
const EXAMPLES: usize = 6;

const HOLDER: [Field; 4] = [Field::Cluster, Field::Account, Field::User, Field::Partition];

/// An association, by its names. An account's own has no user.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Holder {
    pub cluster: String,
    pub account: String,
    pub user: String,
    pub partition: String,
}

/// What the rollup charges and sledger does not, or the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extra {
    IdleReservation,
    ResizeOverlap,
    Runaway,
    /// Negative.
    NoAssociation,
}

/// Resource-seconds of each resource, with some of the jobs or reservations behind them.
#[derive(Clone, Debug, Default)]
pub struct Amounts {
    pub seconds: Vec<i128>,
    /// The lowest ids, in order.
    pub jobs: Vec<JobId>,
    pub reservations: BTreeSet<String>,
}

impl Amounts {
    pub fn get(&self, resource: usize) -> i128 {
        self.seconds.get(resource).copied().unwrap_or(0)
    }

    fn at(&mut self, resource: usize) -> &mut i128 {
        self.seconds.resize(self.seconds.len().max(resource + 1), 0);
        &mut self.seconds[resource]
    }

    #[inline]
    fn remember(&mut self, job: Option<JobId>) {
        if let Some(job) = job
            && self.jobs.get(EXAMPLES - 1).is_none_or(|&last| job < last)
            && let Err(place) = self.jobs.binary_search(&job)
        {
            self.jobs.insert(place, job);
            self.jobs.truncate(EXAMPLES);
        }
    }

    fn add(&mut self, record: &Record, span: Span) {
        self.seconds.resize(record.counts.len(), 0);
        record.add_to(&mut self.seconds, span);
        self.remember(record.example());
    }

    pub fn negated(mut self) -> Amounts {
        self.seconds.iter_mut().for_each(|seconds| *seconds = -*seconds);
        self
    }

    pub fn absorb(&mut self, other: &Amounts) {
        other.seconds.iter().enumerate().for_each(|(resource, seconds)| *self.at(resource) += seconds);
        other.jobs.iter().for_each(|&job| self.remember(Some(job)));
        self.reservations.extend(other.reservations.iter().cloned());
    }
}

#[derive(Clone, Debug, Default)]
pub struct Charges {
    /// What sledger counts too.
    pub runs: Amounts,
    pub extras: BTreeMap<Extra, Amounts>,
    /// The CPU-seconds by which the rollup can be lower, then higher, since it knows when suspensions were.
    pub leeway: Amounts,
    /// The resource-seconds that were suspended. Job reports take them off every resource.
    pub suspended: Amounts,
}

impl Charges {
    pub fn total(&self, resource: usize) -> i128 {
        self.runs.get(resource) + self.extras.values().map(|extra| extra.get(resource)).sum::<i128>()
    }

    pub fn absorb(&mut self, other: &Charges) {
        self.runs.absorb(&other.runs);
        self.leeway.absorb(&other.leeway);
        self.suspended.absorb(&other.suspended);
        other.extras.iter().for_each(|(&extra, amounts)| self.extras.entry(extra).or_default().absorb(amounts));
    }

    /// Adds all that sets a record's charge apart from its counts times the time that it held them.
    #[inline(never)]
    fn add_oddities(&mut self, record: &Record, rollup: &Rollup, overlap: Span) {
        let (held, inside) = (record.held, record.held.clip(rollup.window));
        self.runs.seconds.resize(record.counts.len(), 0);
        record.take_off_pauses(&mut self.runs.seconds, inside);
        if !record.has_association() {
            let mut lost = Amounts::default();
            lost.add(record, inside);
            return self.extras.entry(Extra::NoAssociation).or_default().absorb(&lost.negated());
        }
        for (extra, span) in [(Extra::ResizeOverlap, overlap), (Extra::Runaway, record.afterlife())] {
            if span.overlaps(rollup.window) {
                self.extras.entry(extra).or_default().add(record, span.clip(rollup.window));
            }
        }
        // Slurm learns a job's energy when the job ends.
        if rollup.resources.last() == Some(&Resource::ENERGY) && rollup.window.contains(held.end) {
            *self.runs.at(rollup.resources.len() - 1) += i128::from(record.batch.wide(Field::Energy, record.row));
        }
        if record.suspension.is_some() && !inside.is_empty() {
            let (all, assumed) = (record.suspended(held), record.suspended(inside));
            let possible = [all.min(inside.seconds()), all.saturating_sub(held.seconds() - inside.seconds())];
            for (side, possible) in possible.into_iter().enumerate().filter(|&(_, possible)| possible != assumed) {
                *self.leeway.at(side) += i128::from(record.cpus) * (i128::from(assumed) - i128::from(possible));
                self.leeway.remember(record.example());
            }
            self.suspended.seconds.resize(record.counts.len(), 0);
            record.add_whole(&mut self.suspended.seconds, assumed);
            self.suspended.remember(record.example());
        }
    }
}

/// Whether Slurm has this association. Without a list of users' associations, every job is taken to have one.
pub fn has_association(cluster: &ClusterFacts) -> impl Fn(&str, &str) -> bool + '_ {
    let all = cluster.accounts.values().flat_map(|accounts| &accounts.associations);
    let known: BTreeSet<(&str, &str)> = all.map(|row| (row.account.as_str(), row.user.as_str())).collect();
    let lists_users = known.iter().any(|(_, user)| !user.is_empty());
    move |account, user| !lists_users || user.is_empty() || known.contains(&(account, user))
}

/// The jobs in one row of a reservation.
#[derive(Default)]
struct Occupants {
    /// In each hour.
    seconds: Vec<i128>,
    /// The whole hours for which they may have been suspended. The rollup takes such an hour for idle.
    absent: Amounts,
}

/// By cluster and row of reservation.
type Occupancy = Map<(u32, usize), Occupants>;

/// What one thread has added up.
#[derive(Default)]
struct Tally {
    keys: Keys,
    /// In the order in which `keys` numbers them. Their `runs` lack what is in `held`.
    holders: Vec<([u32; 4], Charges)>,
    /// By holder, then by resource.
    held: Vec<i128>,
    occupancy: Occupancy,
}

impl Tally {
    fn add(&mut self, mut records: Records, rollup: &Rollup, by: &[Field], hours: &Periods, from_jobs: bool) {
        records.keep_to_window();
        let (batch, rows) = (records.batch, &records.rows);
        let groups =
            self.keys.number(gather(batch, by[0], rows), by[1..].iter().map(|&field| gather(batch, field, rows)));
        for (&row, group) in rows.iter().zip(groups.iter().map(|&group| group as usize)) {
            if group == self.holders.len() {
                self.holders.push((HOLDER.map(|field| batch[field].get(row as usize)), Charges::default()));
            }
            if rollup.names_jobs {
                self.holders[group].1.runs.remember(Some(batch.id(row as usize)));
            }
            if !records.is_plain(row) {
                records.visit(row, |record| {
                    let overlap = if from_jobs { record.overlap() } else { record.rolled_overlap() };
                    self.holders[group].1.add_oddities(record, rollup, overlap);
                    occupy(&mut self.occupancy, record, hours);
                });
            }
        }
        self.held.resize(self.holders.len() * rollup.resources.len(), 0);
        records.add_by_group(&groups, &mut self.held);
    }
}

/// What each holder is charged. With `from_jobs`, as in sreport's job reports, which do not read the rollup.
pub fn charges(rollup: &Rollup, from_jobs: bool) -> Result<BTreeMap<Holder, Charges>, Error> {
    let data = rollup.data;
    let is_reserved =
        data.facts.all().flat_map(|cluster| &cluster.reservations).any(|row| row.span.overlaps(rollup.window));
    let hours = if is_reserved && !from_jobs { rollup.hours() } else { Periods::cut_at(Span::default(), []) };
    let (mut all, mut occupancy) = (BTreeMap::<Holder, Charges>::new(), Occupancy::default());
    let is_of_partition = partition_associations(rollup);
    let mut by = vec![Field::User, Field::Account];
    by.extend((data.facts.clusters.len() > 1).then_some(Field::Cluster));
    by.extend((!is_of_partition.is_empty()).then_some(Field::Partition));
    let ids = if rollup.names_jobs { Fields::of(&[Field::Job, Field::Part]) } else { Fields::default() };
    let add = |tally: &mut Tally, records: Records| tally.add(records, rollup, &by, &hours, from_jobs);
    for tally in rollup.walk_batches((Fields::from_iter(by.iter().copied()) | ids).into(), Tally::default, add)? {
        for (([cluster, account, user, partition], mut charges), held) in
            tally.holders.into_iter().zip(tally.held.chunks(rollup.resources.len()))
        {
            held.iter().enumerate().for_each(|(resource, seconds)| *charges.runs.at(resource) += seconds);
            if user == ABSENT && !from_jobs {
                return Err(data.lacking(Field::User).into());
            }
            let mut holder = Holder {
                cluster: data.names.text(Field::Cluster, cluster),
                account: data.names.text(Field::Account, account),
                user: data.names.text(Field::User, user),
                partition: data.names.text(Field::Partition, partition),
            };
            if !is_of_partition.contains(&holder) {
                holder.partition.clear();
            }
            all.entry(holder).or_default().absorb(&charges);
        }
        for (key, Occupants { seconds, absent }) in tally.occupancy {
            let sums = occupancy.entry(key).or_default();
            sums.seconds.resize(hours.count(), 0);
            sums.seconds.iter_mut().zip(seconds).for_each(|(sum, seconds)| *sum += seconds);
            sums.absent.absorb(&absent);
        }
    }
    add_idle_time(rollup, &hours, &occupancy, &mut all);
    Ok(all)
}

#[inline(never)]
fn occupy(occupancy: &mut Occupancy, record: &Record, hours: &Periods) {
    for (index, reservation) in record.reservations() {
        let Occupants { seconds, absent } = occupancy.entry((record.get(Field::Cluster), index)).or_default();
        seconds.resize(hours.count(), 0);
        let inside = record.rolled().clip(reservation.span);
        hours.cut(inside, &mut 0, |hour, span| seconds[hour] += i128::from(span.seconds()));
        let whole_hours = record.suspended(record.held).min(inside.clip(hours.window()).seconds()) / HOUR;
        if whole_hours > 0 {
            *absent.at(0) += i128::from(whole_hours * HOUR);
            absent.remember(record.example());
        }
    }
}

fn partition_associations(rollup: &Rollup) -> BTreeSet<Holder> {
    let mut holders = BTreeSet::new();
    for (name, cluster) in &rollup.data.facts.clusters {
        let all = cluster.accounts.values().flat_map(|accounts| &accounts.associations);
        holders.extend(all.filter(|row| !row.partition.is_empty()).map(|row| Holder::of(name, row)));
    }
    holders
}

impl Holder {
    pub(super) fn of(cluster: &str, association: &crate::model::accounts::Association) -> Holder {
        Holder {
            cluster: cluster.to_owned(),
            account: association.account.clone(),
            user: association.user.clone(),
            partition: association.partition.clone(),
        }
    }
}

fn add_idle_time(rollup: &Rollup, hours: &Periods, occupancy: &Occupancy, all: &mut BTreeMap<Holder, Charges>) {
    for (name, cluster) in &rollup.data.facts.clusters {
        let id = rollup.data.names.intern(Field::Cluster, name);
        for (index, reservation) in
            cluster.reservations.iter().enumerate().filter(|(_, row)| row.span.overlaps(hours.window()))
        {
            let (payers, divisor) = reservations::payers(reservation, name, cluster);
            let occupants = occupancy.get(&(id, index));
            let occupied = |hour: usize| occupants.map_or(0, |occupants| occupants.seconds[hour]);
            let share = |resource: &Resource| {
                let count = i128::from(reservation.resources.get(resource));
                let held = reservations::held(reservation, cluster, resource, hours).into_iter().enumerate();
                held.map(|(hour, held)| (held - count * occupied(hour)).max(0) / divisor.max(1) as i128).sum()
            };
            let seconds: Vec<i128> = rollup.resources.iter().map(share).collect();
            let idle = Amounts { seconds, reservations: [reservation.name.clone()].into(), ..Amounts::default() };
            let leeway =
                occupants.filter(|occupants| occupants.absent.get(0) > 0).map(|Occupants { absent, .. }| {
                    let most =
                        absent.get(0) * i128::from(reservation.resources.get(&Resource::CPU)) / divisor.max(1) as i128;
                    Amounts { seconds: vec![0, most], ..absent.clone() }
                });
            for payer in payers {
                leeway.iter().for_each(|leeway| all.entry(payer.clone()).or_default().leeway.absorb(leeway));
                if idle.seconds.iter().all(|&seconds| seconds == 0) {
                    continue;
                }
                all.entry(payer).or_default().extras.entry(Extra::IdleReservation).or_default().absorb(&idle);
            }
        }
    }
}
