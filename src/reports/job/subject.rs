//! The figures of one run, and the tables that hold them.

use crate::model::placement::Placement;
use crate::model::weights::RATE_SCALE;
use crate::model::{ClusterFacts, Field, Resource, Resources, Run, hostlist, mark};
use crate::query::{Question, Unit};
use crate::reports::{Audience, Cell, Column, Kind, Row};
use crate::row;
use crate::source::Data;
use crate::usage;
use crate::usage::billing::Bill;
use crate::usage::shares::{Basis, Portion, Spread};

pub const FINE: i128 = 1024;

/// One run, and what is known around it.
pub struct Subject<'a> {
    pub run: Run,
    data: &'a Data,
    pub question: &'a Question,
    cluster: &'a ClusterFacts,
    pub recorded: Resources,
    placement: Placement,
}

pub fn resource_columns(unit: Unit) -> Vec<Column> {
    let amount = |unit: Unit| {
        Column::new(
            format!("allocated_{}", unit.name()),
            format!("Resource {}", unit.name()),
            Kind::Amount(FINE * unit.seconds()),
        )
    };
    // Slurm's own limits are in minutes.
    let minutes = amount(if unit == Unit::Minutes { Unit::Hours } else { Unit::Minutes }).only_for(Audience::People);
    vec![
        Column::text("tres"),
        Column::named("count", Kind::Exact(FINE)),
        Column::named("seconds", Kind::COUNT),
        minutes,
        amount(unit),
    ]
}

pub fn run_columns() -> Vec<Column> {
    let texts = ["user", "account", "partition", "qos", "state", "job_name", "nodes"].map(Column::text);
    let times = ["submit", "end"].map(|name| Column::named(name, Kind::Time));
    let figures = ["cpu_efficiency_percent", "mem_efficiency_percent", "gpu_efficiency_percent"]
        .map(|name| Column::named(name, Kind::Percent));
    [&texts[..], &times, &figures].concat()
}

pub fn share_columns() -> Vec<Column> {
    let counts = ["count", "least", "most"].map(|name| Column::named(name, Kind::Exact(FINE)));
    [&["node", "tres"].map(Column::text)[..], &counts, &[Column::text("known_from")]].concat()
}

pub fn term_columns() -> Vec<Column> {
    let rate = Column::named("rate", Kind::Exact(RATE_SCALE));
    vec![
        Column::text("term"),
        Column::text("weight"),
        Column::named("count", Kind::Exact(FINE)),
        rate,
        Column::text("billed"),
    ]
}

/// A count in 1024ths of the unit that it is shown in.
pub fn fine(resource: &Resource, count: u64) -> i128 {
    i128::from(count) * FINE / resource.scale()
}

impl<'a> Subject<'a> {
    pub fn new(run: Run, data: &'a Data, question: &'a Question) -> Subject<'a> {
        let text = |field| data.names.text(field, run[field]);
        let recorded =
            if run[Field::Tres] == 0 { Resources::unknown() } else { Resources::trusted(&text(Field::Tres)) };
        Subject {
            run,
            data,
            question,
            cluster: data.facts.of(&text(Field::Cluster)),
            recorded,
            placement: Placement::parse(&text(Field::Placement)),
        }
    }

    pub fn text(&self, field: Field) -> String {
        self.data.names.text(field, self.run[field])
    }

    fn spread(&self) -> Spread<'_> {
        usage::spread(&self.run, &self.data.names, self.cluster, Some(&self.placement))
    }

    fn seconds(&self, resource: &Resource) -> u32 {
        self.run.held().seconds().saturating_sub(if *resource == Resource::CPU {
            self.run[Field::Suspended]
        } else {
            0
        })
    }

    /// Each resource, with its count and the seconds for which it counts.
    pub fn resources(&self) -> Vec<(Resource, u64, u32)> {
        let mut held = self.spread().typed(&self.recorded);
        held.set(Resource::GPU, held.get(&Resource::GPU));
        let mut resources: Vec<_> = held
            .iter()
            .filter(|&(_, count)| count > 0)
            .map(|(resource, count)| (resource.clone(), count, self.seconds(resource)))
            .collect();
        resources.sort_by_key(|(resource, ..)| *resource == Resource::BILLING);
        resources
    }

    pub fn resource_rows(&self) -> Vec<Row> {
        let row = |(resource, count, seconds): (Resource, u64, u32)| {
            let amount = fine(&resource, count) * i128::from(seconds);
            row![resource.to_string(), fine(&resource, count), seconds, amount, amount]
        };
        self.resources().into_iter().map(row).collect()
    }

    /// What was used of the CPU time, the memory and the GPUs, each with what was held.
    pub fn efficiency(&self) -> [Option<(f64, f64)>; 3] {
        usage::efficiency(
            |field| self.run.wide(field),
            self.run.is(mark::OPEN),
            [Resource::CPU, Resource::MEM, Resource::GPU].map(|resource| self.recorded.get(&resource)),
            [self.seconds(&Resource::CPU), self.run.held().seconds()],
        )
    }

    pub fn run_row(&self) -> Row {
        let texts =
            [Field::User, Field::Account, Field::Partition, Field::Qos, Field::State, Field::JobName, Field::NodeList];
        let texts = texts.map(|field| Cell::from((self.run[field] != 0).then(|| self.text(field))));
        let times = [Field::Submit, Field::End].map(|field| {
            Cell::from((self.run[field] != 0).then(|| self.question.calendar.zone.rfc3339(self.run[field])))
        });
        [&texts[..], &times, &self.efficiency().map(|pair| pair.map(|(used, held)| used / held * 100.0).into())]
            .concat()
    }

    pub fn shares(&self) -> Vec<(Resource, Vec<Portion>, Basis)> {
        let spread = self.spread();
        let held = spread.typed(&self.recorded);
        let gpus = held.gpus_by_type().into_iter().map(|(gpu_type, _)| Resource::gpu_of_type(gpu_type));
        let others = held.iter().map(|(resource, _)| resource.clone());
        let others = others.filter(|resource| {
            resource.is_on_nodes() && !resource.is_gpu() && ![Resource::NODE, Resource::BILLING].contains(resource)
        });
        let split = |resource: Resource| {
            let (portions, basis) = spread.portions(&held, &resource);
            (resource, portions, basis)
        };
        others.chain(gpus).filter(|_| !spread.sizes.is_empty()).map(split).collect()
    }

    pub fn share_rows(&self) -> Vec<Row> {
        let (shares, mut rows) = (self.shares(), Vec::new());
        for (index, node) in hostlist::hosts(&self.text(Field::NodeList)).into_iter().enumerate() {
            for (resource, portions, basis) in &shares {
                let [count, least, most] = [portions[index].count, portions[index].least, portions[index].most]
                    .map(|count| fine(resource, count));
                rows.push(row![
                    node.clone(),
                    resource.to_string(),
                    count,
                    least,
                    most,
                    known_from(portions[index], *basis)
                ]);
            }
        }
        rows
    }

    pub fn bill(&self) -> Option<Bill> {
        Bill::of(self.cluster, &self.text(Field::Partition), self.run[Field::From], &self.recorded)
    }

    pub fn term_rows(&self) -> Vec<Row> {
        let row = |term: usage::billing::Term| {
            let resource = &term.weight.resource;
            let billed = if term.is_billed { "yes" } else { "no" };
            row![resource.to_string(), term.weight.written.clone(), fine(resource, term.count), term.rate, billed]
        };
        self.bill().into_iter().flat_map(|bill| bill.terms).map(row).collect()
    }
}

pub fn known_from(portion: Portion, basis: Basis) -> &'static str {
    match basis {
        Basis::OneNode => "one node",
        Basis::Capture => "capture",
        Basis::NodeSizes => "node sizes",
        Basis::BatchStep => "batch step",
        Basis::Estimate if portion.is_exact() => "batch step or node size",
        Basis::Estimate => "estimate: even split",
    }
}
