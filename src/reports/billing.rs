//! What each group was billed, term by term.

use std::collections::BTreeSet;

use super::grouped::{self, Measure};
use super::measures::{self, Comparison, Quantity};
use super::{Cell, Column, Document, Error, Kind, notes, overview, report, spelling};
use crate::model::names::ABSENT;
use crate::model::weights::RATE_SCALE;
use crate::model::{Field, Periods, Resource};
use crate::query::{self, Group, Question, Topics};
use crate::source::{Data, Source, some_of};
use crate::usage::billing::{Billing, Trial};
use crate::usage::{Figures, Plan};

fn quantity(stem: &str, title: &str, index: usize) -> Quantity {
    Quantity { stem: stem.to_owned(), title: title.to_owned(), index, scale: RATE_SCALE, resource: None }
}

pub fn billing(source: &Source, question: &Question, trial: Trial) -> Result<Document, Error> {
    if !question.tres.is_empty() || question.bounds || question.has(query::Extra::Percent) {
        return Err(query::Error::Conflict(
            "--tres, --bounds and --with percent belong to `report`, where `--tres billing` gives the stored figure",
        )
        .into());
    }
    let mut groups = grouped::groups(question, &[Group::User, Group::Account])?;
    let (meter, by) = (Billing { trial }, grouped::fields(&groups, question));
    let plan = Plan { extras: &question.with, explain: question.explain, ..Plan::new(&meter, &by, &question.filters) };
    let topics = report::topics(&Question { tres: vec![Resource::BILLING], ..question.clone() }, &groups)
        | Topics::PARTITIONS
        | Topics::QOS;
    let data =
        source.load(question, topics, |facts| (plan.fields(facts) | overview::fields(question, facts)).into())?;

    let periods = Periods::calendar(data.window, question.every, &question.calendar);
    let mut totals = plan.run(&data, &periods)?;
    spelling::check_trial(&data, &meter.trial)?;
    let total = totals.rows.total();
    let mut remarks = notes::of_runs(&data, &totals.witness);
    if total.is_unknown(Billing::STORED) {
        return Err(data.lacking(Field::Tres).into());
    }
    if total.is_unknown(Billing::EXACT) {
        remarks.push(unknown_weights(&data, question, &meter, &periods)?);
    } else if total.is_unknown(Billing::FAIRSHARE) {
        remarks.push("Fairshare is empty where a QOS or its UsageFactor is unknown. It needs the QOS column and `sacctmgr -P show qos`.".to_owned());
    }
    remarks.extend(assumed_mode(&data));
    remarks.extend(spelling::of_trial(&data, &meter.trial));
    let lacks_stored = total.sum(Billing::STORED) == 0 && data.check_recorded(&Resource::BILLING).is_err();
    remarks.extend(lacks_stored.then(|| "Stored is empty: no job lists billing in its AllocTRES.".to_owned()));
    let comparison = Comparison::add(question, &data, &periods, plan, &mut totals)?;
    grouped::check_groups(&mut groups, &mut totals, question, &data, &mut remarks)?;

    let (unit, exact) = (question.unit, quantity("exact", "Exact", Billing::EXACT));
    let parts =
        [("cpu_part", "CPU part"), ("mem_part", "Memory part"), ("gpu_part", "GPU part"), ("other_part", "Other part")];
    let mut quantities: Vec<Quantity> =
        parts.into_iter().zip(Billing::PARTS).map(|((stem, title), index)| quantity(stem, title, index)).collect();
    quantities.extend([
        exact.clone(),
        quantity("stored", "Stored", Billing::STORED),
        quantity("fairshare", "Fairshare", Billing::FAIRSHARE),
    ]);
    quantities.extend((!meter.trial.is_empty()).then(|| quantity("current", "Current", Billing::CURRENT)));
    let short = |quantity: &Quantity| {
        let column = Column { title: quantity.title.clone(), ..quantity.column(unit, "") };
        match quantity.index {
            Billing::STORED if lacks_stored => Measure::new(column, |_| Cell::Empty),
            index => Measure::sum(column, index),
        }
    };
    let mut columns: Vec<Measure> = quantities.iter().map(short).collect();
    if !meter.trial.is_empty() {
        columns.extend(changes(&exact, question));
    }
    columns.extend(measures::extras(question, &data, &periods, &groups, std::slice::from_ref(&exact), &totals)?);
    columns.extend(
        comparison.iter().flat_map(|comparison| comparison.measures(&exact, comparison.offset + exact.index, unit)),
    );

    let title =
        format!("Billing{}, in billing {} of allocated time", grouped::describe(&groups, question), unit.name());
    let mut document = Document::on("billing", title, question, data.window);
    let tried = meter.trial.iter().map(|(partition, weights)| {
        format!(
            "Under trial weights for {}: {weights}",
            if partition.is_empty() { "all partitions" } else { partition }
        )
    });
    document.subtitles.extend(tried);
    document.notes = remarks;
    document.notes.extend(
        notes::of_extras(question, &total).into_iter().chain(total.is_estimated().then(|| notes::ESTIMATE.to_owned())),
    );
    comparison.iter().for_each(|comparison| comparison.describe(question, &mut document));
    if question.explain {
        let explained: Vec<Quantity> = quantities
            .iter()
            .filter(|quantity| [Billing::EXACT, Billing::STORED].contains(&quantity.index))
            .cloned()
            .collect();
        document.explanation = report::explain(question, &data, &groups, &explained, &total, &totals)?;
        document.explanation.extend(explain_weights(&data));
    }
    if question.overview {
        let shown = Quantity {
            title: "Billing".to_owned(),
            index: if total.is_unknown(Billing::EXACT) { Billing::STORED } else { Billing::EXACT },
            ..exact
        };
        document.overview = Some(overview::of_usage(question, &data, &meter, &[shown], &groups, Vec::new())?);
    }
    let by_name =
        matches!(groups.first(), Some(Group::Job | Group::Array | Group::Node | Group::Size)) && question.top.is_none();
    let sorted =
        Question { sort: question.sort.clone().or((!by_name).then(|| "exact".to_owned())), ..question.clone() };
    let table = grouped::table(&sorted, &data, &periods, &groups, totals, columns)?;
    document.notes.extend((table.rows.count() == 0).then(|| notes::no_rows(question, &data)));
    document.table(table);
    Ok(document)
}

/// Who pays more or less under the trial weights.
fn changes(exact: &Quantity, question: &Question) -> [Measure; 2] {
    let both = |figures: &Figures| {
        (!figures.is_unknown(Billing::CURRENT)).then(|| (figures.sum(Billing::EXACT), figures.sum(Billing::CURRENT)))
    };
    let amount = Column {
        name: format!("change_{}", question.unit.name()),
        title: "Change".to_owned(),
        ..exact.column(question.unit, "")
    };
    [
        Measure::new(amount, move |line| both(line.figures).map(|(tried, current)| tried - current).into()),
        Measure::new(Column::new("change_percent", "Change %", Kind::Real), move |line| {
            both(line.figures).map_or(Cell::Empty, |(tried, current)| Cell::percent(tried - current, current))
        }),
    ]
}

/// A note that names the partitions whose weights are unknown, or an error if that is all of them.
fn unknown_weights(data: &Data, question: &Question, meter: &Billing, periods: &Periods) -> Result<String, Error> {
    let rows = Plan::new(meter, &[Field::Partition], &question.filters)
        .run(data, &Periods::cut_at(periods.window(), []))?
        .rows;
    let unknown: Vec<u32> =
        rows.iter().filter(|row| row.figures.is_unknown(Billing::EXACT)).map(|row| row.key[0]).collect();
    if unknown.contains(&ABSENT) {
        return Err(data.lacking(Field::Partition).into());
    }
    let names: BTreeSet<String> = unknown.iter().map(|&id| data.names.text(Field::Partition, id)).collect();
    let names = format!("partition {}", some_of(&Vec::from_iter(names)));
    match unknown.len() == rows.len() {
        true => Err(Error::NoWeights(names)),
        false => Ok(format!("The weights of {names} are unknown, so rows with its jobs have only the stored figure.")),
    }
}

pub(super) fn assumed_mode(data: &Data) -> Option<String> {
    let is_assumed = data.facts.all().any(|cluster| cluster.settings.is_unknown() && !cluster.partitions.is_unknown());
    is_assumed.then(|| "PriorityFlags is unknown, so the terms are summed. If it has MAX_TRES, add slurm.conf or `scontrol show config`.".to_owned())
}

fn explain_weights(data: &Data) -> Vec<String> {
    let mut lines = vec![
        String::new(),
        "A run's rate is weight x count for each term. Slurm stores it truncated to a whole number.".to_owned(),
    ];
    for cluster in data.facts.all() {
        let mode = cluster.settings.at(data.window.end).map(|settings| settings.billing_mode()).unwrap_or_default();
        lines.push(format!("  The rate is {}.", mode.describe()));
        for (name, partition) in cluster.partitions.at(data.window.end).into_iter().flatten() {
            let weights = Some(partition.weights.to_string()).filter(|weights| !weights.is_empty());
            lines
                .push(format!("  partition {name}: {}", weights.as_deref().unwrap_or("no weights, so 1 for each CPU")));
        }
    }
    lines
}
