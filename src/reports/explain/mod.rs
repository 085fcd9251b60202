//! The formula behind each figure of pasted sreport output.

mod formula;

use std::collections::BTreeSet;

use super::number::{exact, whole};
use super::{Audience, Column, Document, Error, Row, Table, arithmetic};
use crate::model::{Resource, Zone};
use crate::query::sreport::Kind;
use crate::query::{Filters, Question, Topics, Unit};
use crate::rollup::{self, Rollup};
use crate::row;
use crate::slurm::sreport::{self, Figure, Printed};
use crate::source::Source;

/// With `source`, the capacity is looked up as well as derived.
pub fn explain(reports: &[Printed], question: &Question, source: Option<&Source>) -> Result<Document, Error> {
    let mut document = Document::new("explain", "How sreport's figures come about");
    let mut rows: Vec<Row> = Vec::new();
    for report in reports {
        let zone = &question.calendar.zone;
        document.heading(format!(
            "{}, {} to {}",
            report.title,
            zone.plain(report.window.start),
            zone.plain(report.window.end)
        ));
        document.text(format!(
            "{} The window is {} seconds, or {} hours.",
            meaning(report),
            whole(report.window.seconds()),
            exact(report.window.seconds().into(), 3600)
        ));
        document.notes.extend(super::notes::of_banner(report, zone));
        if report.rows.first().is_some_and(|row| row.figures.iter().filter(|figure| figure.is("planned")).count() > 1) {
            document.notes.push("From 24.05.0 to 25.05.1, sreport prints Planned twice and leaves out PLND Down. format=PlannedDown shows it.".to_owned());
        }
        if report.rows.is_empty() {
            document.text(format!(
                "The table is empty: no association had usage, or the time is not rolled up yet. {}",
                super::notes::ASK_DOCTOR
            ));
        }
        let mut seen = BTreeSet::new();
        for first in report.rows.iter().filter(|row| seen.insert((row.name("cluster"), &row.resource))) {
            let is_alike =
                |row: &&sreport::Row| (row.name("cluster"), &row.resource) == (first.name("cluster"), &first.resource);
            let mut part = Part { report, zone, rows: report.rows.iter().filter(is_alike).collect(), counts: None };
            part.counts = part.implied_counts();
            part.describe_capacity(&mut document);
            if let Some(source) = source.filter(|_| part.is_of_capacity()) {
                document.text(part.look_up(source, question)?);
            }
            let mut lines = Vec::new();
            for (row, figure) in part.rows.iter().flat_map(|row| row.figures.iter().map(move |figure| (row, figure))) {
                let (label, formula) = (label(row), part.formula(row, figure));
                if !(figure.is("energy") && figure.amount.unwrap_or(0) == 0) {
                    lines.push(format!(
                        "  {}{} {}: {formula}",
                        if label.is_empty() { String::new() } else { format!("{label}, ") },
                        figure.heading,
                        figure.text
                    ));
                }
                rows.push(row![
                    report.title.clone(),
                    row.name("cluster").to_owned(),
                    label,
                    row.resource.to_string(),
                    figure.heading.clone(),
                    figure.text.clone(),
                    formula
                ]);
            }
            document.text(lines.join("\n"));
        }
    }
    let columns = ["report", "cluster", "row", "tres", "column", "figure", "formula"].map(Column::text);
    document.table(Table::new(columns.into(), rows).only_for(Audience::Programs));
    Ok(document)
}

fn meaning(report: &Printed) -> &'static str {
    match report.kind {
        Kind::Utilization => "The columns share out the cluster's Reported time, and each percentage is of that.",
        Kind::ReservationUtilization => {
            "Each row is a whole reservation, from its Start to its End, whatever window was asked for."
        }
        Kind::SizesByAccount if report.counts_jobs => "Each cell counts the jobs that had that many CPUs.",
        Kind::SizesByAccount => "Each cell is allocated count x time, over the jobs that had that many CPUs.",
        _ if report.format.has_percent => {
            "Used is allocated count x time, summed over jobs: what they held, busy or not. An account also gets the idle \
             time of its reservations. The percentage is of the whole cluster's Reported time, with down and idle time, \
             whatever the filters."
        }
        _ => {
            "Used is allocated count x time, summed over jobs: what they held, busy or not. An account also gets the idle \
             time of its reservations. `-t HourPer` would add the share of the cluster."
        }
    }
}

fn label(row: &sreport::Row) -> String {
    let names = ["name", "login", "account"].map(|heading| row.name(heading));
    names.into_iter().filter(|name| !name.is_empty()).collect::<Vec<_>>().join(" in ")
}

/// The rows of one cluster and resource.
struct Part<'a> {
    report: &'a Printed,
    zone: &'a Zone,
    rows: Vec<&'a sreport::Row>,
    /// The least and the most that the cluster's mean count can be.
    counts: Option<(f64, f64)>,
}

impl Part<'_> {
    fn is_of_capacity(&self) -> bool {
        !matches!(self.report.kind, Kind::SizesByAccount | Kind::ReservationUtilization)
    }

    fn resource(&self) -> &Resource {
        &self.rows[0].resource
    }

    fn unit(&self) -> Unit {
        self.report.format.unit.unwrap_or_default()
    }

    /// The window in the report's unit.
    fn length(&self) -> f64 {
        f64::from(self.report.window.seconds()) / self.unit().seconds() as f64
    }

    /// How far a printed amount can be from the true one.
    fn rounding(&self) -> f64 {
        if self.unit() == Unit::Seconds { 0.0 } else { 0.5 }
    }

    fn implied_counts(&self) -> Option<(f64, f64)> {
        let total = |figure: &Figure| {
            let (low, high) = (figure.amount? as f64 - self.rounding(), figure.amount? as f64 + self.rounding());
            let percent = figure.percent.map(|hundredths| hundredths as f64 / 1e4);
            match percent {
                _ if figure.is("reported") => Some((low, high)),
                Some(part) if !figure.is("energy") => {
                    Some((low / (part + 5e-5), if part > 0.0 { high / (part - 5e-5) } else { f64::INFINITY }))
                }
                _ => None,
            }
        };
        let totals = self.rows.iter().flat_map(|row| &row.figures).filter_map(total).filter(|_| self.is_of_capacity());
        let (low, high) = totals.reduce(|a, b| (a.0.max(b.0), a.1.min(b.1))).filter(|(_, high)| high.is_finite())?;
        Some((low / self.length(), high / self.length()))
    }

    /// The least and the most whole count that fits.
    fn whole_counts(&self) -> Option<(f64, f64)> {
        self.counts
            .map(|(low, high)| ((low - 1e-9).ceil(), (high + 1e-9).floor()))
            .filter(|(least, most)| least <= most)
    }

    fn describe_capacity(&self, document: &mut Document) {
        let Some((low, high)) = self.counts else { return };
        let (name, unit) = (self.resource().name(), self.unit().name());
        let times = |count: f64| {
            format!(
                "  {} {name} x {} {unit} = {} {name} {unit}",
                number(count),
                number(self.length()),
                number(count * self.length())
            )
        };
        let text = match self.whole_counts() {
            Some((least, most)) if least == most => {
                format!("The figures imply a cluster of {} {name}:\n{}", number(least), times(least))
            }
            Some((least, most)) => format!(
                "The figures imply a cluster of {} to {} {name}. Rounding allows each of them:\n{}\n{}",
                number(least),
                number(most),
                times(least),
                times(most)
            ),
            None if low <= high => format!(
                "No whole count fits, so the cluster's size changed or some hours are not rolled up. Its mean is {} {name}:\n{}",
                if number(low) == number(high) { number(low) } else { format!("{} to {}", number(low), number(high)) },
                times(low.midpoint(high))
            ),
            None => {
                "No one total gives all of these percentages. The rows may be from several reports, or were edited."
                    .to_owned()
            }
        };
        document.text(text);
        // The Utilization reports do not state the window's length.
        let fits = |hours: f64| {
            let seconds = f64::from(self.report.window.seconds());
            let [low, high] = [low, high].map(|count| count * seconds / (seconds + hours * 3600.0));
            low.ceil() <= high
        };
        if self.whole_counts().is_none() && self.report.kind == Kind::Utilization && (fits(1.0) || fits(-1.0)) {
            document.text("A whole count would fit if the window were an hour longer or shorter. If sreport ran in a zone whose clocks changed then, give it with --timezone.");
        }
    }

    fn look_up(&self, source: &Source, question: &Question) -> Result<String, Error> {
        let named =
            Some(self.rows[0].name("cluster").to_lowercase()).filter(|name| !name.is_empty() && !name.ends_with('+'));
        let filters = Filters { clusters: named.into_iter().collect(), ..Filters::default() };
        let question = Question { filters, ..question.clone() }.during(self.report.window);
        let data = source.load(&question, Topics::SETTINGS | Topics::NODES | Topics::EVENTS, |_| Default::default())?;
        let resource = &super::spelling::whole_resource(self.resource(), &data)?;
        let rollup = Rollup {
            names_jobs: false,
            data: &data,
            calendar: &question.calendar,
            resources: &[],
            window: data.window,
            filters: &question.filters,
        };
        let reported: Result<i128, _> =
            data.facts.clusters.keys().map(|name| rollup::reported(&rollup, name, resource)).sum();
        let total = format!(
            "By {}, the Reported time is {} {} {}:",
            data.origin,
            exact(reported?, self.unit().seconds()),
            resource.name(),
            self.unit().name()
        );
        Ok([vec![total], arithmetic::capacity(&question, &data, resource)?].concat().join("\n"))
    }
}

fn number(value: f64) -> String {
    exact((value * 100.0).round() as i128, 100)
}
