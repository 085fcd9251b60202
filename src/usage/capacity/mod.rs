//! What existed, and what became of each second of it: allocated, down, reserved or idle.
//!
//! Each node is a pool whose runs are laid beside its outages and reservations. Groups are sums of pools.

mod holds;
mod intervals;
mod layout;
mod pool;
mod series;

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

pub use self::intervals::Intervals;
use self::layout::Layout;
use self::pool::Pool;
pub use self::series::{Parts, Series};
use super::Error;
use super::meter::Counts;
use super::shapes::Cut;
use crate::model::facts::Reservation;
use crate::model::resources::UNTYPED;
use crate::model::{Batch, Facts, Field, Fields, Periods, Resource, Resources, Span, Time};
use crate::query::{Filters, Group, MAX_ROWS};
use crate::source::{Data, some_of};

/// By the group's names, and the index of the resource.
pub type Table = BTreeMap<(Vec<String>, usize), Series>;

fn join(mut table: Table, other: Table) -> Table {
    other.into_iter().for_each(|(key, series)| table.entry(key).or_default().absorb(series));
    table
}

fn has_reservations(facts: &Facts) -> bool {
    facts.all().any(|cluster| !cluster.reservations.is_empty())
}

/// What to lay out.
#[derive(Clone, Copy)]
pub struct Survey<'a> {
    pub resources: &'a [Resource],
    pub by: &'a [Group],
    /// Only those on clusters, partitions, nodes, GPU types and reservations apply.
    pub filters: &'a Filters,
    /// The cluster's size, for a source that does not tell it.
    pub given: Option<&'a Resources>,
}

/// One thing that is counted: a resource as asked, or one type of the GPUs asked for.
struct Column {
    resource: Resource,
    asked: usize,
}

impl Survey<'_> {
    fn of_reservations(&self) -> bool {
        self.by.contains(&Group::Reservation)
    }

    fn by_type(&self) -> bool {
        self.by.contains(&Group::GpuType) || !self.filters.gpu_types.is_empty()
    }

    fn by_partition(&self) -> bool {
        self.by.contains(&Group::Partition) || !self.filters.partitions.is_empty()
    }

    /// Whether a column's capacity is the sum of chosen nodes, not the cluster's own figure.
    fn sums_nodes(&self, resource: &Resource) -> bool {
        self.by.contains(&Group::Node)
            || !self.filters.nodes.is_empty()
            || self.by_partition()
            || (self.by_type() && !resource.is_gpu())
    }

    /// The stored fields that [`Survey::usage`] needs.
    pub fn fields(&self, facts: &Facts) -> Fields {
        let meter = Counts { resources: self.resources.to_vec(), bounds: false };

        let reserved = if has_reservations(facts) {
            Fields::of(&[Field::Reservation, Field::ReservationId])
        } else {
            Fields::default()
        };
        Cut { by_node: true, by_gpu_type: false }.fields(&meter, facts) | reserved
    }

    fn columns(&self, data: &Data) -> Vec<Column> {
        // Runs may have held a type that no node has any longer.
        let (facts, held) = (&data.facts, if self.by_type() { data.resources_seen() } else { Vec::new() });
        let registered =
            facts.all().flat_map(|cluster| &cluster.events).map(|event| &event.resources).chain(self.given);
        let mut types: Vec<&str> = registered.flat_map(Resources::typed_gpus).map(|(gpu_type, _)| gpu_type).collect();
        types.extend(facts.all().flat_map(|cluster| cluster.gpu_types()).chain([UNTYPED]));
        types.extend(held.iter().filter_map(Resource::gpu_type));
        types.sort_unstable();
        types.dedup();
        let expand = |(asked, resource): (usize, &Resource)| match *resource == Resource::GPU && self.by_type() {
            true => types.iter().map(|gpu_type| Column { resource: Resource::gpu_of_type(gpu_type), asked }).collect(),
            false => vec![Column { resource: resource.clone(), asked }],
        };
        self.resources.iter().enumerate().flat_map(expand).collect()
    }

    /// Capacity alone.
    pub fn capacity(&self, data: &Data, periods: &Periods) -> Result<Table, Error> {
        self.lay_out(data, periods, &self.columns(data), &Intervals::default())
    }

    /// Capacity and what became of it, and the resources whose use is unknown. `intervals` are collected if need be.
    pub fn usage(
        &self,
        data: &Data,
        periods: &Periods,
        intervals: &mut Intervals,
    ) -> Result<(Table, Vec<usize>), Error> {
        let columns = self.columns(data);
        let meter = Counts { resources: columns.iter().map(|column| column.resource.clone()).collect(), bounds: false };
        if !intervals.serve(&meter.resources, periods.window()) {
            // The old ones go first, since they may be large.
            *intervals = Intervals::default();
            *intervals = Intervals::collect(data, self.fields(&data.facts), &meter, periods.window())?;
        }
        let has_facts_of_nodes = data.facts.all().any(|cluster| {
            !cluster.reservations.is_empty() || cluster.events.iter().any(|event| !event.node.is_empty())
        });
        if intervals.lack_nodes
            && (has_facts_of_nodes || self.resources.iter().any(|resource| self.sums_nodes(resource)))
        {
            return Err(data.lacking(Field::NodeList).into());
        }
        if intervals.lack_reservations && self.of_reservations() && has_reservations(&data.facts) {
            return Err(data.lacking(Field::Reservation).into());
        }
        let unknown = columns
            .iter()
            .enumerate()
            .filter(|&(index, _)| intervals.doubts >> index.min(62) & 1 == 1)
            .map(|(_, column)| column.asked)
            .collect();
        Ok((self.lay_out(data, periods, &columns, intervals)?, unknown))
    }

    fn lay_out(
        &self,
        data: &Data,
        periods: &Periods,
        columns: &[Column],
        intervals: &Intervals,
    ) -> Result<Table, Error> {
        let known: BTreeSet<&String> =
            data.facts.all().flat_map(|cluster| &cluster.reservations).map(|row| &row.name).collect();
        if let Some(name) = self.filters.reservations.iter().find(|name| !known.contains(name)) {
            return Err(match known.is_empty() {
                true => Error::NoReservations(data.origin.clone()),
                false => Error::UnknownReservation { name: name.clone(), known: some_of(&Vec::from_iter(known)) },
            });
        }
        let resources: Vec<Resource> = columns.iter().map(|column| column.resource.clone()).collect();
        let mut table = Table::new();
        for cluster in data.facts.clusters.keys() {
            let mut layout = self.layout(data, cluster, periods.window())?;
            holds::fit_to_jobs(
                &mut layout,
                intervals,
                &resources,
                data.names.intern(Field::Cluster, cluster),
                &data.names,
            );
            self.check(cluster, &layout, &resources, data)?;
            let pools = layout.pools(intervals, cluster, data);
            if self.by.contains(&Group::Node) && pools.len() * periods.count() * self.resources.len() > MAX_ROWS {
                return Err(Error::TooManyRows);
            }
            let add_pool = |mut table: Table, pool: &Pool| {
                for (reservation, series) in
                    pool.series(&layout, intervals, periods, &resources, self.of_reservations())
                {
                    for (column, series) in columns.iter().zip(series) {
                        self.add(&mut table, (cluster, &layout, pool), reservation, column, series);
                    }
                }
                table
            };
            let is_chosen = |pool: &&Pool| self.filters.nodes.is_empty() || self.filters.nodes.contains(&pool.name);
            table = join(table, pools.par_iter().filter(is_chosen).fold(Table::new, add_pool).reduce(Table::new, join));
        }
        table.par_iter_mut().for_each(|(_, series)| series.change_all(Parts::balance));
        Ok(table)
    }

    fn layout<'d>(&self, data: &'d Data, cluster: &str, window: Span) -> Result<Layout<'d>, Error> {
        let facts = data.facts.of(cluster);
        let registered =
            facts.events.iter().filter(|event| event.is_registration()).map(|event| event.span.start).min();
        let before = Span::new(window.start, registered.unwrap_or(0).min(window.end));
        let id = data.names.intern(Field::Cluster, cluster);
        let earliest = |first: &mut Time, batch: &Batch| {
            let runs = (0..batch.len()).filter(|&row| batch[Field::Cluster].get(row) == id).map(|row| batch.held(row));
            *first = runs.filter(|held| held.overlaps(before)).map(|held| held.start).fold(*first, Time::min);
            Ok::<_, Error>(())
        };
        let firsts = if before.is_empty() {
            Vec::new()
        } else {
            data.fold(Fields::from(Field::Cluster).into(), before, || Time::MAX, earliest)?
        };
        Ok(Layout::new(facts, self.given, window, firsts.into_iter().min().unwrap_or(Time::MAX)))
    }

    /// The stretches in which a cluster's size did not change, each with its size and where that is known from.
    pub fn sizes(
        &self,
        data: &Data,
        cluster: &str,
        window: Span,
    ) -> Result<Vec<(Span, Resources, &'static str)>, Error> {
        let stretches = self.layout(data, cluster, window)?.stretches;
        Ok(stretches.into_iter().map(|stretch| (stretch.span, stretch.size, stretch.source)).collect())
    }

    fn check(&self, cluster: &str, layout: &Layout, resources: &[Resource], data: &Data) -> Result<(), Error> {
        if self.by_partition() && layout.facts.partitions.is_unknown() {
            return Err(Error::NoPartitions);
        }
        if self.of_reservations() {
            return has_reservations(&data.facts).ok_or_else(|| Error::NoReservations(data.origin.clone()));
        }
        for resource in resources {
            if self.sums_nodes(resource) && !layout.has_nodes() {
                return Err(Error::NoNodes(cluster.to_owned()));
            }
            layout.check_capacity(resource)?;
        }
        Ok(())
    }

    /// Adds a pool's series to each group that the pool belongs to.
    fn add(
        &self,
        table: &mut Table,
        (cluster, layout, pool): (&str, &Layout, &Pool),
        reservation: Option<&Reservation>,
        column: &Column,
        mut series: Series,
    ) {
        let sums_nodes = self.sums_nodes(&column.resource);
        if reservation.is_none() {
            // The cluster's own figure is the capacity where it applies, and its runs are counted only once.
            let (counts_capacity, counts_runs) = (pool.is_cluster != sums_nodes, pool.is_cluster != layout.has_nodes());
            series.change_all(|parts| {
                parts.capacity *= i128::from(counts_capacity);
                parts.allocated *= i128::from(counts_runs);
                parts.overcommitted *= i128::from(counts_runs);
            });
            series.is_estimated &= sums_nodes;
            series.is_size_unknown &= sums_nodes;
        }
        let gpu_type = column.resource.gpu_type().map_or_else(|| layout.gpu_label(&pool.name), str::to_owned);
        let passes = |wanted: &[String], name: &str| wanted.is_empty() || wanted.iter().any(|other| other == name);
        let is_nothing = !series.is_reserved_unknown && series.periods().all(|parts| parts == Parts::default());
        if is_nothing
            || !passes(&self.filters.gpu_types, &gpu_type)
            || reservation.is_some_and(|reservation| !passes(&self.filters.reservations, &reservation.name))
        {
            return;
        }
        series.is_reserved_unknown |= reservation.is_none() && layout.has_unplaced_hold(&column.resource, sums_nodes);
        let mut partitions = if self.by_partition() { layout.partitions_of(&pool.name) } else { vec![""] };
        // What ran on a node that has left all partitions must still be in some row.
        partitions
            .extend((partitions.is_empty() && !pool.name.is_empty() && series.total().allocated > 0).then_some(""));
        partitions.retain(|partition| passes(&self.filters.partitions, partition));
        partitions.truncate(if self.by.contains(&Group::Partition) { usize::MAX } else { 1 });
        for (index, partition) in partitions.iter().enumerate() {
            let name = |group: &Group| match group {
                Group::Cluster => cluster,
                Group::Partition => partition,
                Group::Node => &pool.name,
                Group::GpuType => &gpu_type,
                _ => reservation.map_or("", |reservation| &reservation.name),
            };
            let series = if index + 1 == partitions.len() { std::mem::take(&mut series) } else { series.clone() };
            table
                .entry((self.by.iter().map(|group| name(group).to_owned()).collect(), column.asked))
                .or_default()
                .absorb(series);
        }
    }
}
