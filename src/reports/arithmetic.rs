//! `--explain`: the arithmetic behind a table, in numbers that a calculator can check.

use super::Error;
use super::measures::{Capacity, Quantity};
use super::number::{exact, whole};
use crate::model::{Periods, Resource, Span};
use crate::query::{Group, Question};
use crate::source::{Data, counted};
use crate::usage::Witness;
use crate::usage::capacity::Survey;

pub fn window(question: &Question, window: Span) -> Vec<String> {
    let zone = &question.calendar.zone;
    let shift = zone.offset(window.end) - zone.offset(window.start);
    let clocks =
        if shift == 0 { String::new() } else { format!(" The clocks change by {} seconds in it.", whole(shift)) };
    vec![
        format!(
            "The window runs from {} up to, but not including, {}: {} seconds.{clocks}",
            zone.rfc3339(window.start),
            zone.rfc3339(window.end),
            whole(window.seconds())
        ),
        "Usage is the allocated count x the seconds inside the window, summed over runs. Steps are not added."
            .to_owned(),
    ]
}

/// The largest runs behind one figure, and what was left out of it.
pub fn quantity(question: &Question, quantity: &Quantity, total: i128, witness: &Witness) -> Vec<String> {
    let Some(account) = witness.accounts.get(quantity.index) else { return Vec::new() };
    let (scale, unit) = (quantity.scale, question.unit);
    let in_seconds = quantity.title_in(crate::query::Unit::Seconds);
    let mut lines = vec![String::new(), format!("{}, from {}:", quantity.title_in(unit), counted(account.runs, "run"))];
    for run in &account.largest {
        let seconds = if run.suspended == 0 {
            whole(run.seconds)
        } else {
            format!("({} - {} suspended)", whole(run.seconds), whole(run.suspended))
        };
        lines.push(format!(
            "  job {}: {} x {seconds} s = {}",
            run.job,
            exact(run.rate, scale),
            exact(run.amount, scale)
        ));
    }
    if account.runs > account.largest.len() {
        let rest = total - account.largest.iter().map(|run| run.amount).sum::<i128>();
        lines.push(format!(
            "  {}: {}",
            counted(account.runs - account.largest.len(), "smaller run"),
            exact(rest, scale)
        ));
    }
    let converted = if unit.seconds() == 1 {
        String::new()
    } else {
        format!(" / {} = {} {}", whole(unit.seconds()), exact(total, scale * unit.seconds()), unit.name())
    };
    lines.push(format!("  total: {} {in_seconds}{converted}", exact(total, scale)));
    let remarks = [
        (account.outside, "cut off, as these runs' time outside the window"),
        (account.suspended, "taken off for suspension"),
        (account.estimated, "of the total rest on estimated shares of nodes"),
    ];
    lines.extend(
        remarks
            .into_iter()
            .filter(|&(amount, _)| amount != 0)
            .map(|(amount, what)| format!("  {} {in_seconds} {what}", exact(amount, scale))),
    );
    lines
}

/// The size of each cluster, stretch by stretch.
pub fn capacity(question: &Question, data: &Data, resource: &Resource) -> Result<Vec<String>, Error> {
    const SHOWN: usize = 12;
    let survey = Survey { resources: &[], by: &[], filters: &question.filters, given: question.capacity.as_ref() };
    let (mut lines, scale) = (Vec::new(), resource.scale());
    for cluster in data.facts.clusters.keys() {
        let sizes = survey.sizes(data, cluster, data.window)?;
        let stretches: Vec<(Span, i128, &str)> = sizes
            .chunk_by(|a, b| (a.1.get(resource), a.2) == (b.1.get(resource), b.2))
            .map(|same| (same[0].0.hull(same[same.len() - 1].0), same[0].1.get(resource).into(), same[0].2))
            .collect();
        let amount = |&(span, count, _): &(Span, i128, &str)| count * i128::from(span.seconds());
        for stretch @ (span, count, source) in stretches.iter().take(SHOWN) {
            let when = question.calendar.zone.plain_span(*span);
            lines.push(format!(
                "  {} capacity, {when}: {} x {} s = {} ({source})",
                format!("{cluster} {resource}").trim(),
                exact(*count, scale),
                whole(span.seconds()),
                exact(amount(stretch), scale)
            ));
        }
        if let Some(rest) = stretches.get(SHOWN..).filter(|rest| !rest.is_empty()) {
            lines.push(format!("  {} later sizes: {}", rest.len(), exact(rest.iter().map(amount).sum(), scale)));
        }
    }
    Ok(lines)
}

/// The capacity behind a percentage, and the division.
pub fn percent(
    question: &Question,
    data: &Data,
    groups: &[Group],
    quantity: &Quantity,
    total: i128,
) -> Result<Vec<String>, Error> {
    let Some(resource) = &quantity.resource else { return Ok(Vec::new()) };
    let whole_window = Periods::cut_at(data.window, []);
    let behind: i128 = Capacity::of(resource, question, data, &whole_window, &[])?.whole.iter().sum();
    let mut lines = capacity(question, data, resource)?;
    lines.push(division(total, behind * (quantity.scale / resource.scale()), quantity.scale));
    if groups.iter().any(|group| matches!(group, Group::Cluster | Group::Node | Group::Partition | Group::GpuType)) {
        lines.push("  Each row is divided by the capacity of its own cluster, node, partition or GPU type.".to_owned());
    }
    Ok(lines)
}

pub fn division(part: i128, whole: i128, scale: i128) -> String {
    let result =
        if whole == 0 { "undefined".to_owned() } else { format!("{:.6}%", part as f64 / whole as f64 * 100.0) };
    format!("  percent: {} / {} x 100 = {result}", exact(part, scale), exact(whole, scale))
}
