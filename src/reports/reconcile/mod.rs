//! sreport's figures beside sledger's, with each difference split into causes that add up to it.

mod causes;
mod evidence;
mod present;
mod rows;

use itertools::Itertools;

use super::{Document, Error, spelling};
use crate::model::time::HOUR;
use crate::model::{Every, Resource, Span};
use crate::query::sreport::Kind;
use crate::query::{self, Needs, Question};
use crate::rollup::{self, Rollup};
use crate::slurm::queries;
use crate::slurm::sreport::{Printed, Row};
use crate::source::{self, Data, Live, Source};
use crate::usage::Selector;

/// Where sreport's figures come from.
pub enum Figures<'a> {
    Printed(Vec<Printed>),
    Live(&'a Live),
}

/// One report, and what it is checked against.
struct Case<'a> {
    report: Printed,
    question: &'a Question,
    /// Over sreport's window, and with only the filter on clusters.
    rollup: Rollup<'a>,
    /// The window of sledger's figures.
    asked: Span,
    /// The report lists every association that has usage, so a missing row is a zero.
    is_complete: bool,
    live: Option<&'a Live>,
}

pub fn reconcile(source: &Source, figures: Figures, question: &Question) -> Result<Document, Error> {
    let (printed, live) = match figures {
        Figures::Printed(reports) => (Some(one_report(reports)?), None),
        Figures::Live(live) => (None, Some(live)),
    };
    let (calendar, now) = (&question.calendar, question.now);
    let asked = question.window_or(printed.as_ref().map_or_else(|| question.recent(), |report| report.window))?;
    let window = printed
        .as_ref()
        .map_or_else(|| rollup::window(Some(asked.start), Some(asked.end), calendar, now), |report| report.window);

    // sreport ends its window when it runs, which is rarely at midnight.
    let is_cut_short = calendar.start(Every::Day, window.end, 0) != window.end && window.end < asked.end;
    let ends_elsewhere = !is_cut_short && asked.end.min(now).abs_diff(window.end.min(now)) > HOUR;
    if printed.is_some() && (asked.start.abs_diff(window.start) > HOUR || ends_elsewhere) {
        return Err(query::Error::Conflict(
            "this report is of another window. Leave out --period, --start and --end, or run sreport again",
        )
        .into());
    }

    let mut clusters = question.filters.of_clusters();
    if let Some(report) = printed.as_ref().filter(|_| clusters.clusters.is_empty()) {
        let named: std::collections::BTreeSet<String> =
            report.rows.iter().map(|row| row.name("cluster").to_lowercase()).collect();
        let is_whole = |name: &String| !name.is_empty() && !name.ends_with('+');
        clusters.clusters = if named.iter().all(is_whole) { named.into_iter().collect() } else { Vec::new() };
    }
    let needs = Needs { fields: rollup::needs().fields | Selector::fields(&question.filters), ..rollup::needs() };
    let loading = Question { filters: clusters.clone(), ..question.clone() }.during(asked.hull(window));
    let data = source.load(&loading, rollup::TOPICS, |_| needs)?;

    let is_complete = printed.as_ref().is_none_or(|report| report.rows.is_empty());
    let mut resources = if question.tres.is_empty() { default_resources(&data) } else { question.tres.clone() };
    let mut report = match (printed, live) {
        (Some(report), _) => report,
        (None, live) => fetch(
            live.expect("there is one or the other"),
            "AccountUtilizationByUser",
            &data,
            &resources,
            window,
            question,
        )?,
    };
    if !is_complete {
        resources = printed_resources(&mut report, &data)?;
    }
    if resources.len() > 60 || resources.contains(&Resource::ENERGY) {
        return Err(query::Error::Conflict(
            "reconcile takes up to 60 resources that are held over time, and not energy",
        )
        .into());
    }
    resources.iter().try_for_each(|resource| data.check_recorded_anywhere(resource))?;

    let rollup = Rollup {
        data: &data,
        calendar,
        resources: &resources,
        window: report.window,
        filters: &clusters,
        names_jobs: true,
    };
    let case = Case { report, question, rollup, asked, is_complete, live };
    let lines = causes::split(&case)?;
    present::document(&case, &lines)
}

fn one_report(mut reports: Vec<Printed>) -> Result<Printed, query::Error> {
    reports.retain(|report| !matches!(report.kind, Kind::Utilization | Kind::ReservationUtilization));
    let problem = match &reports[..] {
        [] => "--sreport takes a user, account or job-size report. For the Utilization reports, use `sledger explain`",
        [only] if only.format.unit.is_none() || only.counts_jobs => {
            "this report has no times to compare. Run sreport again with -t Seconds"
        }
        [only]
            if only
                .rows
                .iter()
                .flat_map(|row| &row.figures)
                .any(|figure| figure.is("used") && figure.amount.is_none()) =>
        {
            "some figures of this report are cut off. Run sreport again with -P"
        }
        [only] if only.rows.first().is_some_and(|row| key_columns(only.kind).iter().any(|column| !row.has(column))) => {
            "the rows of this report cannot be told apart. Run sreport again with Account and Login in its format="
        }
        [_] => return Ok(reports.remove(0)),
        _ => "--sreport takes one report at a time, and this file has several",
    };
    Err(query::Error::Conflict(problem))
}

/// The resources of a report that can be compared. Its rows get their whole names, and those of others are dropped.
fn printed_resources(report: &mut Printed, data: &Data) -> Result<Vec<Resource>, Error> {
    // `-T ALL` also lists readings, and resources that no job holds.
    let is_used = |row: &&Row| row.figures.iter().any(|figure| figure.amount != Some(0));
    let used: Vec<Resource> = report.rows.iter().filter(is_used).map(|row| row.resource.clone()).unique().collect();
    let is_idle = |resource: &Resource| {
        !used.contains(resource) && !resource.name().ends_with('+') && data.check_recorded_anywhere(resource).is_err()
    };
    let all = report.rows.iter().map(|row| row.resource.clone()).unique();
    let dropped: Vec<Resource> = all.filter(|resource| *resource == Resource::ENERGY || is_idle(resource)).collect();
    if report.rows.iter().any(|row| !dropped.contains(&row.resource)) {
        report.rows.retain(|row| !dropped.contains(&row.resource));
    }

    let mut resources = Vec::new();
    for printed in Vec::from_iter(report.rows.iter().map(|row| row.resource.clone()).unique()) {
        let whole = spelling::whole_resource(&printed, data)?;
        report.rows.iter_mut().filter(|row| row.resource == printed).for_each(|row| row.resource = whole.clone());
        resources.push(whole);
    }

    Ok(resources)
}

fn key_columns(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::AccountUtilizationByUser => &["account", "login"],
        Kind::SizesByAccount => &["account"],
        _ => &["login"],
    }
}

fn default_resources(data: &Data) -> Vec<Resource> {
    [Resource::CPU].into_iter().chain(data.has_seen(&Resource::GPU).then_some(Resource::GPU)).collect()
}

/// Runs one of sreport's cluster reports, in seconds.
fn fetch(
    live: &Live,
    name: &str,
    data: &Data,
    resources: &[Resource],
    window: Span,
    question: &Question,
) -> Result<Printed, Error> {
    let clusters: Vec<&str> = data.facts.clusters.keys().map(String::as_str).filter(|name| !name.is_empty()).collect();
    let report = queries::cluster_report(&live.client, name, &clusters, resources, window, &question.calendar.zone)
        .map_err(source::Error::from)?;
    // For a cluster that it does not know, sreport prints an empty table. Some sites keep sacctmgr from their users.
    if report.rows.is_empty()
        && let Ok(known) = queries::clusters(&live.client)
        && let Some(name) = clusters.iter().find(|&name| !known.iter().any(|other| other == name))
    {
        return Err(Error::OtherCluster { name: name.to_string(), known });
    }
    Ok(report)
}
