//! Runs as people read them.

use super::subject::{FINE, Subject, fine, known_from, resource_columns, term_columns};
use crate::model::time::duration_text;
use crate::model::weights::RATE_SCALE;
use crate::model::{Field, Resource, hostlist, mark};
use crate::query::Unit;
use crate::reports::measures::Quantity;
use crate::reports::number::{exact, whole};
use crate::reports::{Audience, Cell, Column, Document, Kind, Row, Table};
use crate::row;
use crate::usage::billing::Bill;
use crate::usage::shares::{Basis, Portion};

fn label(resource: &Resource) -> String {
    format!("{resource}{}", if resource.is_memory() { " (GiB)" } else { "" })
}

pub fn summarise(runs: &[&Subject], unit: Unit, document: &mut Document) {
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

impl Subject<'_> {
    pub fn describe(&self, document: &mut Document) {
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
