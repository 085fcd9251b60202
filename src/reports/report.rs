//! Who used how much, and when.

use super::grouped::{self, Measure};
use super::measures::{self, Comparison, Quantity};
use super::{Document, Error, arithmetic, notes, overview};
use crate::model::names::EMPTY;
use crate::model::resources::MIXED;
use crate::model::{Field, Periods, Resource};
use crate::query::{Extra, Group, Question, Topics};
use crate::source::{self, Data, Source};
use crate::usage::meter::{Counts, Meter};
use crate::usage::{Figures, Plan, Totals};

/// The facts that the groups, filters and extras of a question need.
pub fn topics(question: &Question, groups: &[Group]) -> Topics {
    let (filters, shows_capacity) = (&question.filters, question.has(Extra::Percent) || question.overview);
    let needs_types = question.tres.is_empty()
        || question.tres.iter().any(|resource| resource.gpu_type().is_some())
        || !filters.gpu_types.is_empty();
    let needs_nodes =
        groups.iter().any(|group| matches!(group, Group::Node | Group::GpuType)) || !filters.nodes.is_empty();
    Topics::SETTINGS
        | Topics::NODES.when(needs_types || needs_nodes || shows_capacity)
        | Topics::ACCOUNTS.when(question.tree || question.depth.is_some() || !filters.accounts.is_empty())
        | Topics::RESERVATIONS.when(groups.contains(&Group::Reservation))
        | (Topics::EVENTS | Topics::PARTITIONS).when(shows_capacity)
}

pub fn report(source: &Source, question: &Question) -> Result<Document, Error> {
    let mut groups = grouped::groups(question, &[Group::User, Group::Account])?;
    let is_default = question.tres.is_empty();
    let meter = Counts {
        resources: if is_default { vec![Resource::CPU, Resource::GPU] } else { question.tres.clone() },
        bounds: question.bounds,
    };
    let lists_types = is_default && !groups.contains(&Group::GpuType);
    let mut by = grouped::fields(&groups, question);
    by.extend(lists_types.then_some(Field::GpuType));
    let plan = Plan { extras: &question.with, explain: question.explain, ..Plan::new(&meter, &by, &question.filters) };
    let data = source.load(question, topics(question, &groups), |facts| {
        (plan.fields(facts) | overview::fields(question, facts)).into()
    })?;

    let periods = Periods::calendar(data.window, question.every, &question.calendar);
    let mut totals = plan.run(&data, &periods)?;
    let total = totals.rows.total();
    let mut remarks = notes::of_runs(&data, &totals.witness);
    let mut quantities = known_quantities(&meter, is_default, &total, &data, &mut remarks)?;
    let comparison = Comparison::add(question, &data, &periods, plan, &mut totals)?;
    let has_gpus = quantities.iter().any(|quantity| quantity.resource == Some(Resource::GPU));
    let types = if lists_types {
        spread_types(&mut totals, &data, has_gpus, meter.width() * (1 + usize::from(comparison.is_some())))
    } else {
        Vec::new()
    };
    grouped::check_groups(&mut groups, &mut totals, question, &data, &mut remarks)?;

    let unit = question.unit;
    let mut columns: Vec<Measure> = quantities.iter().chain(&types).map(|quantity| quantity.measure(unit)).collect();
    columns.extend(measures::extras(question, &data, &periods, &groups, &quantities, &totals)?);
    for quantity in &quantities {
        let bound = |which: usize, suffix| {
            Measure::sum(quantity.column(unit, suffix), quantity.index + which * meter.resources.len())
        };
        columns.extend(question.bounds.then(|| [bound(1, "_min"), bound(2, "_max")]).into_iter().flatten());
        columns.extend(
            comparison
                .iter()
                .flat_map(|comparison| comparison.measures(quantity, comparison.offset + quantity.index, unit)),
        );
    }

    let title = format!("Allocated time{}, in {}", grouped::describe(&groups, question), unit.name());
    let mut document = Document::on("report", title, question, data.window);
    document.notes = remarks;
    document.notes.extend(notes::of_gpus(
        &notes::gpu_types(&totals.witness, &data, &question.filters, &question.filters.nodes),
        !types.is_empty() || groups.contains(&Group::GpuType) || meter.needs_gpu_types(),
        has_gpus,
    ));
    document.notes.extend(notes::of_extras(question, &total));
    document.notes.extend(
        total.is_estimated().then(|| format!("{} --bounds gives the least and most possible.", notes::ESTIMATE)),
    );
    document.notes.extend(has_gpus.then(|| notes::of_unseen_gpus(&data)).flatten());
    document.notes.extend(
        question.has(Extra::Percent).then(|| notes::of_unlisted_nodes(&data, &groups, &question.filters)).flatten(),
    );
    comparison.iter().for_each(|comparison| comparison.describe(question, &mut document));
    if question.explain {
        document.explanation = explain(question, &data, &groups, &quantities, &total, &totals)?;
    }
    if question.overview {
        quantities.truncate(3);
        let by_type = totals.rows.total();
        let of_type = |quantity: &Quantity| {
            Some((quantity.resource.as_ref()?.gpu_type()?.to_owned(), by_type.sum(quantity.index)))
        };
        let gpu_seconds = types.iter().filter_map(of_type).collect();
        document.overview = Some(overview::of_usage(question, &data, &meter, &quantities, &groups, gpu_seconds)?);
    }
    let table = grouped::table(question, &data, &periods, &groups, totals, columns)?;
    document.notes.extend((table.rows.count() == 0).then(|| notes::no_rows(question, &data)));
    document.table(table);
    Ok(document)
}

pub(super) fn explain(
    question: &Question,
    data: &Data,
    groups: &[Group],
    quantities: &[Quantity],
    total: &Figures,
    totals: &Totals,
) -> Result<Vec<String>, Error> {
    let mut lines = arithmetic::window(question, data.window);
    for quantity in quantities {
        lines.extend(arithmetic::quantity(question, quantity, total.sum(quantity.index), &totals.witness));
        if question.has(Extra::Percent) {
            lines.extend(arithmetic::percent(question, data, groups, quantity, total.sum(quantity.index))?);
        }
    }
    Ok(lines)
}

/// The resources whose use is known. One that was asked for and is unknown is an error; a default one is left out.
fn known_quantities(
    meter: &Counts,
    is_default: bool,
    total: &Figures,
    data: &Data,
    notes: &mut Vec<String>,
) -> Result<Vec<Quantity>, Error> {
    let mut quantities = Vec::new();
    for (index, resource) in meter.resources.iter().enumerate() {
        let known = match total.sum(index) {
            _ if total.is_unknown(index) => Err(data.lacking(Field::Tres)),
            0 => data.check_recorded(resource),
            _ => data.check_each_cluster(resource),
        };
        match known {
            Ok(()) => quantities.push(Quantity::of(resource, index)),
            Err(error) if is_default && index > 0 => {
                let why = match error {
                    _ if total.is_unknown(index) => data.lack(Field::Tres),
                    source::Error::UntrackedOn(_, cluster) => {
                        format!("on {cluster}, AccountingStorageTRES does not list gres/gpu (-M chooses clusters)")
                    }
                    _ => "AccountingStorageTRES does not list gres/gpu".to_owned(),
                };
                notes.push(format!("GPU time is left out, because it is unknown: {why}. {}", notes::ASK_DOCTOR));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(quantities)
}

/// Turns the last part of each key, a GPU type, into one more sum for each type, after the first `width`.
fn spread_types(totals: &mut Totals, data: &Data, has_gpus: bool, width: usize) -> Vec<Quantity> {
    const GPUS: usize = 1;
    let dictionary = data.names.read(Field::GpuType);
    let used = totals.rows.distinct(|row| row.key.last().copied().filter(|_| has_gpus && row.figures.sum(GPUS) != 0));
    let mut types: Vec<u32> = used.into_iter().filter(|&id| id > EMPTY && dictionary.get(id) != MIXED).collect();
    types.sort_by_key(|&id| dictionary.get(id));
    totals.fields.pop();
    totals.rows.regroup(|mut row| {
        if let Some(place) = row.key.pop().and_then(|id| types.iter().position(|&other| other == id)) {
            row.figures.sums.resize(width + place + 1, 0);
            row.figures.sums[width + place] = row.figures.sums[GPUS];
        }
        Some(row)
    });
    let quantity = |(&id, index)| Quantity::of(&Resource::gpu_of_type(dictionary.get(id)), index);
    types.iter().zip(width..).map(quantity).collect()
}
