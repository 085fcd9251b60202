//! The formula behind each figure of pasted sreport output.

use std::collections::BTreeSet;

use super::number::{exact, whole};
use super::{Audience, Column, Document, Error, Row, Table, arithmetic};
use crate::model::{Resource, Span};
use crate::query::sreport::Kind;
use crate::query::{Filters, Question, Topics, Unit};
use crate::rollup::{self, Rollup};
use crate::row;
use crate::slurm::sreport::{self, Figure, Printed};
use crate::source::Source;

/// What each column of `cluster Utilization` holds.
const COLUMNS: [(&str, &str); 9] = [
    ("allocated", "count x time of jobs outside reservations, plus whole reservations, used or not"),
    ("down", "count x time of nodes that were down or drained"),
    ("plnd down", "count x time of MAINT reservations and of nodes that were powered down"),
    ("planned", "requested CPUs x the time that eligible jobs waited, as far as CPUs were free"),
    ("reserved", "requested CPUs x the time that eligible jobs waited, as far as CPUs were free"),
    ("over comm", "the part of the waiting jobs' CPU time for which no CPUs were free"),
    ("idle", "Reported - Allocated - Down - PLND Down - Planned"),
    ("reported", "the cluster's count x the window, whether its nodes were up or not"),
    ("tres count", "the mean of the cluster's count over the hours, days or months that were read"),
];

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
            let mut part = Part { report, rows: report.rows.iter().filter(is_alike).collect(), counts: None };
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
    }

    fn look_up(&self, source: &Source, question: &Question) -> Result<String, Error> {
        let named =
            Some(self.rows[0].name("cluster").to_lowercase()).filter(|name| !name.is_empty() && !name.ends_with('+'));
        let filters = Filters { clusters: named.into_iter().collect(), ..Filters::default() };
        let question = Question { filters, ..question.clone() }.during(self.report.window);
        let data = source.load(&question, Topics::SETTINGS | Topics::NODES | Topics::EVENTS, |_| Default::default())?;
        let rollup = Rollup {
            names_jobs: false,
            data: &data,
            calendar: &question.calendar,
            resources: &[],
            window: data.window,
            filters: &question.filters,
        };
        let reported: Result<i128, _> =
            data.facts.clusters.keys().map(|name| rollup::reported(&rollup, name, self.resource())).sum();
        let total = format!(
            "By {}, the Reported time is {} {} {}:",
            data.origin,
            exact(reported?, self.unit().seconds()),
            self.resource().name(),
            self.unit().name()
        );
        Ok([vec![total], arithmetic::capacity(&question, &data, self.resource())?].concat().join("\n"))
    }

    fn formula(&self, row: &sreport::Row, figure: &Figure) -> String {
        let (name, unit) = (self.resource().name(), self.unit().name());
        let sum = |row: &sreport::Row| {
            row.figures
                .iter()
                .filter(|figure| !figure.is("total count"))
                .filter_map(|figure| figure.amount)
                .sum::<i128>()
        };
        let of = |part: i128, total: i128| {
            format!("{} / {} x 100 = {:.2}%", whole(part), whole(total), part as f64 / total.max(1) as f64 * 100.0)
        };
        match (self.report.kind, figure.amount) {
            (_, None) if figure.percent.is_none() => {
                "cut off by the width of its column; sreport -P prints it whole".to_owned()
            }
            _ if figure.is("energy") => "the joules that Slurm gathered, divided like a time by the unit".to_owned(),
            (Kind::SizesByAccount, _) if figure.is("% of cluster") => {
                format!(
                    "{}: this row's share of the listed jobs, not of the cluster",
                    of(sum(row), self.rows.iter().map(|row| sum(row)).sum())
                )
            }
            (Kind::SizesByAccount, _) if figure.is("total count") => "the sum of the row".to_owned(),
            (Kind::SizesByAccount, _) => format!(
                "the jobs of this size{}",
                figure
                    .amount
                    .filter(|_| figure.percent.is_some())
                    .map_or(String::new(), |amount| format!("; {} of the row", of(amount, sum(row))))
            ),
            (Kind::ReservationUtilization, amount) => {
                let time = |heading| row.name(heading).parse().ok().map(|civil| crate::model::Zone::UTC.instant(civil));
                let length = time("start")
                    .zip(time("end"))
                    .map(|(start, end)| f64::from(Span::new(start, end).seconds()) / self.unit().seconds() as f64);
                let held = length.filter(|&length| length > 0.0 && amount.is_some()).map(|length| {
                    format!(
                        " (about {} {name} x {} {unit})",
                        number((sum(row) as f64 / length).round()),
                        number(length)
                    )
                });
                let what = if figure.is("idle") {
                    "the rest of the reservation, with its future"
                } else {
                    "its jobs' count x time inside the reservation"
                };
                format!(
                    "{what}{}{}",
                    amount.map_or(String::new(), |amount| format!("; {}", of(amount, sum(row)))),
                    held.unwrap_or_default()
                )
            }
            (kind, amount) => {
                let defined = COLUMNS
                    .iter()
                    .find(|(heading, _)| kind == Kind::Utilization && figure.is(heading))
                    .map(|(_, meaning)| meaning.to_string());
                let is_plain = figure.is("tres count") || figure.is("reported");
                let worked = match (amount, figure.percent) {
                    _ if is_plain => None,
                    (Some(amount), Some(percent)) => self.division(amount, percent),
                    (Some(amount), None) => Some(format!(
                        "{} / {} {unit} = {} {name} held on average",
                        whole(amount),
                        number(self.length()),
                        number(amount as f64 / self.length())
                    )),
                    (None, _) => Some("time / the cluster's Reported time x 100".to_owned()),
                };
                let parts: Vec<String> = defined.into_iter().chain(worked).collect();
                if parts.is_empty() {
                    "too small a share to tell the cluster's size".to_owned()
                } else {
                    parts.join("; ")
                }
            }
        }
    }

    /// The division that gives `percent`, with an amount before rounding if the printed one does not.
    fn division(&self, amount: i128, percent: i128) -> Option<String> {
        let count = self
            .whole_counts()
            .map(|(_, most)| most)
            .or(self.counts.filter(|(low, high)| low <= high).map(|(low, high)| low.midpoint(high)))?;
        let (total, amount, percent) = (count * self.length(), amount as f64, percent as f64 / 100.0);
        let fits = format!("{:.2}", amount / total * 100.0) == format!("{percent:.2}");
        let low = (amount - self.rounding()).max((percent - 0.005) * total / 100.0);
        let high = (amount + self.rounding()).min((percent + 0.005) * total / 100.0);
        let used = if fits { amount } else { low.midpoint(high) };
        let aside = if fits {
            String::new()
        } else {
            format!(" ({} is rounded from between {} and {})", number(amount), number(low), number(high))
        };
        Some(format!("{} / {} x 100 = {percent:.2}%{aside}", number(used), number(total)))
    }
}

fn number(value: f64) -> String {
    exact((value * 100.0).round() as i128, 100)
}
