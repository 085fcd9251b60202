//! Everything about one job: each run's times, resources, nodes, billing and efficiency.

use itertools::Itertools;

use super::measures::Quantity;
use super::number::{exact, whole};
use super::{Audience, Cell, Column, Document, Error, Kind, Row, Table, billing};
use crate::model::placement::Placement;
use crate::model::time::duration_text;
use crate::model::weights::RATE_SCALE;
use crate::model::{Batch, ClusterFacts, Field, Fields, JobId, Resource, Resources, Run, Span, hostlist, mark};
use crate::query::{Needs, Question, Topics, Unit};
use crate::row;
use crate::source::{Data, Source, counted};
use crate::usage::billing::Bill;
use crate::usage::shares::{Basis, Portion, Spread};
use crate::usage::{self, Selector};

/// Of a larger array, people are shown only the summary and the first runs.
const DETAILED: usize = 10;
const FINE: i128 = 1024;

/// One run, and what is known around it.
struct Subject<'a> {
    run: Run,
    data: &'a Data,
    question: &'a Question,
    cluster: &'a ClusterFacts,
    recorded: Resources,
    placement: Placement,
}

/// The job is the one in `question.filters.jobs`.
pub fn job(source: &Source, question: &Question) -> Result<Document, Error> {
    let topics = Topics::SETTINGS | Topics::NODES | Topics::PARTITIONS | Topics::QOS;
    let needs = Needs { waiting: true, ..Fields::ALL.into() };
    let data = source.load(question, topics, |_| needs)?;
    let runs = runs(&data, question, needs)?;
    let id = question.filters.jobs.iter().map(JobId::to_string).collect::<Vec<_>>().join(", ");
    if runs.is_empty() {
        return Err(Error::NoSuchJob { id, origin: data.origin.clone() });
    }
    let subjects: Vec<Subject> = runs.into_iter().map(|run| Subject::new(run, &data, question)).collect();
    let started: Vec<&Subject> = subjects.iter().filter(|subject| subject.run[Field::From] != 0).collect();

    let mut document = Document::new("job", format!("Job {id}: allocated time, in {}", counted(started.len(), "run")));
    document.subtitles.push(format!("Times are in {}", question.calendar.zone.name()));
    document.about =
        vec![("timezone", question.calendar.zone.name().to_owned()), ("unit", question.unit.name().to_owned())];
    document.notes = data.notes.iter().cloned().chain(billing::assumed_mode(&data)).collect();
    type RowsOf = fn(&Subject) -> Vec<Row>;
    let tables: [(&str, Vec<Column>, RowsOf); 4] = [
        ("rows", resource_columns(question.unit), |subject| subject.resource_rows()),
        ("runs", run_columns(), |subject| vec![subject.run_row()]),
        ("shares", share_columns(), |subject| subject.share_rows()),
        ("billing", term_columns(), |subject| subject.term_rows()),
    ];
    for (name, columns, rows) in tables {
        let identity = |subject: &Subject| {
            row![
                subject.text(Field::Cluster),
                subject.run.id().to_string(),
                question.calendar.zone.rfc3339(subject.run[Field::From])
            ]
        };
        let rows: Vec<Row> = started
            .iter()
            .flat_map(|subject| rows(subject).into_iter().map(|row| [identity(subject), row].concat()))
            .collect();
        let columns =
            [vec![Column::text("cluster"), Column::text("job"), Column::named("start", Kind::Time)], columns].concat();
        document.table(Table { name, ..Table::new(columns, rows).only_for(Audience::Programs) });
    }
    let firsts = started.iter().filter(|subject| subject.run[Field::Continues] == 0);
    let is_one_job = firsts.map(|subject| subject.run.id()).all_unique()
        && started.iter().map(|subject| (subject.run[Field::Cluster], subject.run[Field::User])).all_equal();
    if !is_one_job && question.filters.jobs.len() == 1 {
        document.notes.push(format!(
            "Unrelated jobs have had this id, so their runs are not added up. `sledger -j {id}` sums those that -M or -S \
             and -E choose."
        ));
    } else if started.len() > 1 {
        summarise(&started, question.unit, &mut document);
    }
    subjects.iter().take(DETAILED).for_each(|subject| subject.describe(&mut document));
    if subjects.len() > DETAILED {
        document.text(format!(
            "These are the first {DETAILED} of {}. Ask for one task by its id, or for all with --format csv.",
            subjects.len()
        ));
    }
    Ok(document)
}

fn runs(data: &Data, question: &Question, needs: Needs) -> Result<Vec<Run>, Error> {
    let add = |(selector, runs): &mut (Selector, Vec<Run>), batch: &Batch| {
        let rows = selector.filter(batch, (0..batch.len() as u32).collect())?;
        runs.extend(rows.iter().map(|&row| batch.run(row as usize)));
        Ok::<_, Error>(())
    };
    let window = Span::new(data.window.start.saturating_sub(1), data.window.end);
    let found = |window| data.fold(needs, window, || (Selector::new(data, &question.filters), Vec::new()), add);
    let mut runs: Vec<Run> = found(window)?.into_iter().flat_map(|(_, runs)| runs).collect();
    runs.sort_by_key(|run| {
        (data.names.text(Field::Cluster, run[Field::Cluster]), run.id(), run[Field::Submit], run[Field::From])
    });
    Ok(runs)
}

fn resource_columns(unit: Unit) -> Vec<Column> {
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

fn run_columns() -> Vec<Column> {
    let texts = ["user", "account", "partition", "qos", "state", "job_name", "nodes"].map(Column::text);
    let times = ["submit", "end"].map(|name| Column::named(name, Kind::Time));
    let figures = ["cpu_efficiency_percent", "mem_efficiency_percent", "gpu_efficiency_percent"]
        .map(|name| Column::named(name, Kind::Percent));
    [&texts[..], &times, &figures].concat()
}

fn share_columns() -> Vec<Column> {
    let counts = ["count", "least", "most"].map(|name| Column::named(name, Kind::Exact(FINE)));
    [&["node", "tres"].map(Column::text)[..], &counts, &[Column::text("known_from")]].concat()
}

fn term_columns() -> Vec<Column> {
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
fn fine(resource: &Resource, count: u64) -> i128 {
    i128::from(count) * FINE / resource.scale()
}

fn label(resource: &Resource) -> String {
    format!("{resource}{}", if resource.is_memory() { " (GiB)" } else { "" })
}

fn summarise(runs: &[&Subject], unit: Unit, document: &mut Document) {
    let mut sums: std::collections::BTreeMap<Resource, i128> = Default::default();
    for (resource, count, seconds) in runs.iter().flat_map(|subject| subject.resources()) {
        *sums.entry(resource.clone()).or_default() += fine(&resource, count) * i128::from(seconds);
    }
    let mut columns = resource_columns(unit);
    columns.drain(1..3);
    document.heading("All runs together");
    document.table(
        Table::new(columns, sums.iter().map(|(resource, &sum)| row![label(resource), sum, sum]).collect::<Vec<Row>>())
            .only_for(Audience::People),
    );
}

impl<'a> Subject<'a> {
    fn new(run: Run, data: &'a Data, question: &'a Question) -> Subject<'a> {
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

    fn text(&self, field: Field) -> String {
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
    fn resources(&self) -> Vec<(Resource, u64, u32)> {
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

    fn resource_rows(&self) -> Vec<Row> {
        let row = |(resource, count, seconds): (Resource, u64, u32)| {
            let amount = fine(&resource, count) * i128::from(seconds);
            row![resource.to_string(), fine(&resource, count), seconds, amount, amount]
        };
        self.resources().into_iter().map(row).collect()
    }

    /// What was used of the CPU time, the memory and the GPUs, each with what was held.
    fn efficiency(&self) -> [Option<(f64, f64)>; 3] {
        usage::efficiency(
            |field| self.run.wide(field),
            self.run.is(mark::OPEN),
            [Resource::CPU, Resource::MEM, Resource::GPU].map(|resource| self.recorded.get(&resource)),
            [self.seconds(&Resource::CPU), self.run.held().seconds()],
        )
    }

    fn run_row(&self) -> Row {
        let texts =
            [Field::User, Field::Account, Field::Partition, Field::Qos, Field::State, Field::JobName, Field::NodeList];
        let texts = texts.map(|field| Cell::from((self.run[field] != 0).then(|| self.text(field))));
        let times = [Field::Submit, Field::End].map(|field| {
            Cell::from((self.run[field] != 0).then(|| self.question.calendar.zone.rfc3339(self.run[field])))
        });
        [&texts[..], &times, &self.efficiency().map(|pair| pair.map(|(used, held)| used / held * 100.0).into())]
            .concat()
    }

    fn shares(&self) -> Vec<(Resource, Vec<Portion>, Basis)> {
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

    fn share_rows(&self) -> Vec<Row> {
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

    fn bill(&self) -> Option<Bill> {
        Bill::of(self.cluster, &self.text(Field::Partition), self.run[Field::From], &self.recorded)
    }

    fn term_rows(&self) -> Vec<Row> {
        let row = |term: usage::billing::Term| {
            let resource = &term.weight.resource;
            let billed = if term.is_billed { "yes" } else { "no" };
            row![resource.to_string(), term.weight.written.clone(), fine(resource, term.count), term.rate, billed]
        };
        self.bill().into_iter().flat_map(|bill| bill.terms).map(row).collect()
    }

    fn describe(&self, document: &mut Document) {
        let (run, zone) = (&self.run, &self.question.calendar.zone);
        let labelled = |labels: &[(&str, Field)]| -> Vec<String> {
            labels
                .iter()
                .map(|&(label, field)| (label, self.text(field)))
                .filter(|(_, text)| !text.is_empty())
                .map(|(label, text)| format!("{label}{text}"))
                .collect()
        };
        document.heading(
            [vec![format!("Job {}", run.id())], labelled(&[("", Field::State), ("name ", Field::JobName)])]
                .concat()
                .join(", "),
        );
        let owners = [
            ("user ", Field::User),
            ("account ", Field::Account),
            ("cluster ", Field::Cluster),
            ("partition ", Field::Partition),
            ("QOS ", Field::Qos),
        ];
        let places = [("reservation ", Field::Reservation), ("nodes ", Field::NodeList)];
        let mut lines = vec![[labelled(&owners), labelled(&places)].concat().join(", ")];
        lines.extend((run[Field::Submit] != 0).then(|| format!("submitted {}", zone.plain(run[Field::Submit]))));
        if run[Field::From] == 0 {
            return document.text(format!("{}. It has not run, and used nothing.", lines.join(", ")));
        }
        let end = if run.is(mark::RUNAWAY) {
            " (a runaway)"
        } else if run.is(mark::OPEN) {
            " (still running then)"
        } else {
            ""
        };
        lines.push(format!("held {}{end}: {}", zone.plain_span(run.held()), duration_text(run.held().seconds())));
        lines.extend((run[Field::Suspended] > 0).then(|| {
            format!("suspended for {}, which is taken off CPU time only", duration_text(run[Field::Suspended]))
        }));
        document.text(lines.iter().map(|line| format!("  {line}")).collect::<Vec<_>>().join("\n"));

        let named = |mut rows: Vec<Row>| {
            rows.iter_mut().for_each(|row| {
                if let Cell::Text(name) = &row[0] {
                    row[0] = label(&Resource::new(name)).into()
                }
            });
            rows
        };
        document.table(
            Table::new(resource_columns(self.question.unit), named(self.resource_rows())).only_for(Audience::People),
        );
        self.describe_shares(document);
        match self.bill() {
            Some(bill) => self.describe_bill(&bill, named(self.term_rows()), document),
            None => document.text("The billing terms are unknown without the partition's weights, from slurm.conf or `scontrol show partition`."),
        }
        self.describe_efficiency(document);
    }

    fn describe_shares(&self, document: &mut Document) {
        let (shares, nodes) = (self.shares(), hostlist::hosts(&self.text(Field::NodeList)));
        if nodes.len() < 2 {
            return;
        }
        let titles = shares
            .iter()
            .map(|(resource, ..)| Column::new(Quantity::of(resource, 0).stem, label(resource), Kind::Text));
        let columns = [Column::text("nodes")].into_iter().chain(titles).chain([Column::text("known_from")]).collect();
        let cells = |node: usize| {
            let cell = |(resource, portions, _): &(Resource, Vec<Portion>, Basis)| {
                let (portion, show) = (portions[node], |count| exact(fine(resource, count), FINE));
                if portion.is_exact() {
                    show(portion.count)
                } else {
                    format!("~{} ({} to {})", show(portion.count), show(portion.least), show(portion.most))
                }
            };
            let weakest = shares
                .iter()
                .map(|(_, portions, basis)| (!portions[node].is_exact(), *basis, known_from(portions[node], *basis)))
                .max();
            shares.iter().map(cell).chain(weakest.map(|(.., how)| how.to_owned())).collect::<Vec<String>>()
        };
        let all: Vec<(&String, Vec<String>)> = nodes.iter().zip((0..nodes.len()).map(cells)).collect();
        let row = |same: &[(&String, Vec<String>)]| {
            let name = if let [(only, _)] = same {
                only.to_string()
            } else {
                format!("{} to {}, each", same[0].0, same[same.len() - 1].0)
            };
            [name].into_iter().chain(same[0].1.clone()).map(Cell::from).collect()
        };
        document.table(
            Table::new(columns, all.chunk_by(|a, b| a.1 == b.1).map(row).collect::<Vec<Row>>())
                .only_for(Audience::People),
        );
    }

    fn describe_bill(&self, bill: &Bill, rows: Vec<Row>, document: &mut Document) {
        let mut columns = term_columns();
        columns[0].title = "Billing term".to_owned();
        if bill.terms.iter().all(|term| term.is_billed) {
            columns[4].audience = Audience::Programs;
        }
        let total = row![Cell::Empty, Cell::Empty, Cell::Empty, bill.exact(), Cell::Empty];
        document.table(Table { totals: vec![total], ..Table::new(columns, rows).only_for(Audience::People) });

        let rule =
            if bill.has_weights { bill.mode.describe() } else { "the CPU count, as the partition has no weights" };
        let verdict = match self.recorded.listed(&Resource::BILLING) {
            stored if stored.unwrap_or(0) == bill.truncated => {
                format!("Slurm stored {}, which is that, truncated", whole(bill.truncated))
            }
            Some(stored) => format!(
                "Slurm stored {}, but these weights give {}; they may have changed since",
                whole(stored),
                bill.truncated
            ),
            None => "The record lists no billing".to_owned(),
        };
        document.text(format!("The billing rate is {}: {rule}. {verdict}.", exact(bill.exact(), RATE_SCALE)));
    }

    fn describe_efficiency(&self, document: &mut Document) {
        let seconds = f64::from(self.run.held().seconds());
        let [cpu, memory, gpu] = self.efficiency();
        let percent = |used: f64, held: f64| used / held * 100.0;
        let lines = [
            cpu.map(|(used, held)| format!("  CPU time consumed: {used:.3} of {held} s, {:.1}%", percent(used, held))),
            memory.map(|(used, held)| {
                format!("  peak memory: {:.1} of {} MiB, {:.1}%", used / seconds, held / seconds, percent(used, held))
            }),
            gpu.map(|(used, held)| format!("  GPU utilisation: {:.1}%", percent(used, held))),
            Some(self.run.wide(Field::Energy))
                .filter(|&joules| joules > 0)
                .map(|joules| format!("  energy: {} J", whole(joules))),
        ];
        let lines: Vec<String> = lines.into_iter().flatten().collect();
        document.text(if lines.is_empty() {
            "Efficiency is unknown: Slurm gathered no readings, or the run has not ended.".to_owned()
        } else {
            lines.join("\n")
        });
    }
}

fn known_from(portion: Portion, basis: Basis) -> &'static str {
    match basis {
        Basis::OneNode => "one node",
        Basis::Capture => "capture",
        Basis::NodeSizes => "node sizes",
        Basis::BatchStep => "batch step",
        Basis::Estimate if portion.is_exact() => "batch step or node size",
        Basis::Estimate => "estimate: even split",
    }
}
