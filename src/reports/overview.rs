//! Headline figures and the series behind charts.

use std::collections::BTreeMap;

use super::grouped::{self, natural};
use super::measures::{Capacity, Quantity};
use super::{Error, number};
use crate::model::names::{ABSENT, EMPTY};
use crate::model::time::DAY;
use crate::model::{Every, Facts, Field, Fields, Periods, Resource, Span};
use crate::query::{Group, Question};
use crate::source::Data;
use crate::usage::capacity::{Intervals, Parts, Series, Survey};
use crate::usage::meter::{Counts, Meter};
use crate::usage::{Plan, Totals};

/// More layers or bars than these cannot be told apart.
pub const LAYERS: usize = 7;
const BARS: usize = 10;
const HEAT_ROWS: usize = 96;

#[derive(Default)]
pub struct Overview {
    pub headlines: Vec<Headline>,
    pub timelines: Vec<Timeline>,
    pub rankings: Vec<Ranking>,
    pub heat: Option<Heat>,
}

pub struct Headline {
    pub label: String,
    pub value: String,
    pub detail: String,
}

impl Headline {
    pub fn new(label: impl Into<String>, value: impl Into<String>, detail: impl Into<String>) -> Headline {
        Headline { label: label.into(), value: value.into(), detail: detail.into() }
    }
}

/// Amounts over time, stacked.
pub struct Timeline {
    pub title: String,
    pub periods: Vec<String>,
    pub layers: Vec<(String, Vec<f64>)>,
    pub capacity: Option<Vec<f64>>,
}

pub struct Ranking {
    pub title: String,
    /// What the names are, if one can be chosen to see more of it.
    pub group: Option<Group>,
    pub bars: Vec<(String, f64)>,
}

impl Ranking {
    /// The largest of `bars`.
    pub fn top(title: String, group: Option<Group>, mut bars: Vec<(String, f64)>) -> Ranking {
        bars.retain(|&(_, value)| value > 0.0);
        bars.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        bars.truncate(BARS);
        Ranking { title, group, bars }
    }
}

/// Percentages by node and period.
pub struct Heat {
    pub title: String,
    pub periods: Vec<String>,
    pub rows: Vec<(String, Vec<Option<f64>>)>,
}

const GPUS: &[Field] = &[Field::GpuType];

fn gpu_meter() -> Counts {
    Counts { resources: vec![Resource::GPU], bounds: false }
}

/// The stored fields that an overview needs, if the question wants one.
pub fn fields(question: &Question, facts: &Facts) -> Fields {
    match question.overview {
        true => Plan::new(&gpu_meter(), GPUS, &question.filters).fields(facts) | Field::User | Field::Account,
        false => Fields::default(),
    }
}

/// The question's own periods if a chart can show that many, else a length that suits the window.
fn chart_periods(question: &Question, window: Span, most: u32) -> (Every, Periods, Vec<String>) {
    let lengths = [
        (Every::Hour, DAY / 24),
        (Every::Day, DAY),
        (Every::Week, 7 * DAY),
        (Every::Month, 30 * DAY),
        (Every::Quarter, 91 * DAY),
    ];
    let fits = |&(every, length): &(Every, u32)| match question.every {
        Some(asked) => every >= asked && window.seconds() / length <= 400,
        None => window.seconds() / length <= most,
    };
    let every = lengths
        .into_iter()
        .find(fits)
        .map_or(question.every.unwrap_or(Every::Year).max(Every::Year), |(every, _)| every);
    let periods = Periods::calendar(window, Some(every), &question.calendar);
    let label = |span: Span| {
        let label = question.calendar.label(every, question.calendar.start(every, span.start, 0));
        label[..match every {
            Every::Hour => 16,
            Every::Day | Every::Week => 10,
            _ => 7,
        }]
            .replace('T', " ")
    };
    let labels = periods.spans().map(label).collect();
    (every, periods, labels)
}

/// `gpu_seconds` are by type. If there are none, they are summed here.
pub fn of_usage(
    question: &Question,
    data: &Data,
    meter: &dyn Meter,
    quantities: &[Quantity],
    groups: &[Group],
    gpu_seconds: Vec<(String, i128)>,
) -> Result<Overview, Error> {
    let is_stackable = |group: &&Group| !matches!(group, Group::Job | Group::Array | Group::Node);
    let default = if question.filters.accounts.is_empty() && question.filters.users.is_empty() {
        Group::Account
    } else {
        Group::User
    };
    let stacked = groups.iter().find(is_stackable).filter(|_| !question.by.is_empty()).copied().unwrap_or(default);
    let layer = if stacked == Group::Account { Field::Account } else { grouped::fields_of(stacked, question)[0] };
    let mut by = vec![Field::User, Field::Account];
    by.extend((!by.contains(&layer)).then_some(layer));
    let (every, periods, labels) = chart_periods(question, data.window, 70);
    let totals = Plan::new(meter, &by, &question.filters).run(data, &periods)?;

    let (mut overview, unit) = (Overview::default(), question.unit);
    for quantity in quantities {
        let divisor = (quantity.scale * unit.seconds()) as f64;
        let series = |field| series(&totals, data, field, quantity.index, divisor, periods.count());
        let total: f64 = series(layer).values().flatten().sum();
        let capacity =
            quantity.resource.as_ref().and_then(|resource| Capacity::of(resource, question, data, &periods, &[]).ok());
        let capacity =
            capacity.map(|capacity| capacity.whole.iter().map(|&amount| amount as f64 / divisor).collect::<Vec<f64>>());
        let available = capacity.iter().flatten().sum::<f64>();
        let detail =
            if available > 0.0 { format!("{:.1}% of capacity", total / available * 100.0) } else { String::new() };
        overview.headlines.push(Headline::new(quantity.title_in(unit), number::brief(total), detail));
        if total <= 0.0 {
            continue;
        }
        let title =
            format!("{} per {}, by {}", quantity.title_in(unit), every.name(), stacked.name().replace('-', " "));
        // A line far above one group's usage would only flatten the bars.
        let capacity = capacity.filter(|_| available > 0.0 && total / available > 0.1);
        overview.timelines.push(Timeline {
            title,
            periods: labels.clone(),
            layers: largest_layers(series(layer)),
            capacity,
        });
        for (group, plural) in [(Group::User, "users"), (Group::Account, "accounts")] {
            let bars: Vec<_> =
                series(group.field()).into_iter().map(|(name, amounts)| (name, amounts.iter().sum())).collect();
            overview.rankings.extend(
                (bars.len() > 1)
                    .then(|| Ranking::top(format!("Top {plural}, in {}", quantity.title_in(unit)), Some(group), bars)),
            );
        }
    }
    for (place, label) in ["Users", "Accounts"].into_iter().enumerate() {
        let names = totals.rows.distinct(|row| Some(row.key[place]).filter(|&id| id > EMPTY));
        overview.headlines.extend(
            (!names.is_empty()).then(|| Headline::new(label, number::whole(names.len() as u64), "with jobs that ran")),
        );
    }
    if !totals.witness.gpu_types.is_empty() {
        let divisor = unit.seconds() as f64;
        let mut bars: Vec<_> =
            gpu_seconds.into_iter().map(|(name, seconds)| (name, seconds as f64 / divisor)).collect();
        if bars.is_empty() {
            let types =
                Plan::new(&gpu_meter(), GPUS, &question.filters).run(data, &Periods::cut_at(data.window, []))?;
            bars.extend(
                series(&types, data, Field::GpuType, 0, divisor, 1)
                    .into_iter()
                    .map(|(name, amounts)| (name, amounts[0])),
            );
        }
        overview.rankings.push(Ranking::top(format!("GPU types, in GPU {}", unit.name()), Some(Group::GpuType), bars));
    }
    if groups.contains(&Group::Node)
        && question.filters.describe().len() == usize::from(!question.filters.nodes.is_empty())
    {
        let resources: Vec<Resource> =
            quantities.iter().filter_map(|quantity| quantity.resource.clone()).take(1).collect();
        overview.heat = heat(
            question,
            data,
            Survey { resources: &resources, by: &[], filters: &question.filters, given: None },
            &mut Intervals::default(),
        );
    }
    Ok(overview)
}

/// Each name's amounts, period by period.
fn series(
    totals: &Totals,
    data: &Data,
    field: Field,
    index: usize,
    divisor: f64,
    periods: usize,
) -> BTreeMap<String, Vec<f64>> {
    let place = totals.place(field).expect("the kernel grouped by it");
    let mut sums: crate::model::Map<u32, Vec<i128>> = Default::default();
    for row in totals.rows.iter() {
        sums.entry(row.key[place].max(EMPTY)).or_insert_with(|| vec![0; periods])[row.period as usize] +=
            row.figures.sum(index);
    }
    let name = |id| if id == ABSENT || id == EMPTY { "(none)".to_owned() } else { data.names.text(field, id) };
    sums.into_iter().map(|(id, sums)| (name(id), sums.into_iter().map(|sum| sum as f64 / divisor).collect())).collect()
}

fn largest_layers(series: BTreeMap<String, Vec<f64>>) -> Vec<(String, Vec<f64>)> {
    let sum = |amounts: &Vec<f64>| amounts.iter().sum::<f64>();
    let mut layers: Vec<_> = series.into_iter().filter(|(_, amounts)| sum(amounts) > 0.0).collect();
    layers.sort_by(|a, b| sum(&b.1).total_cmp(&sum(&a.1)));
    if layers.len() > LAYERS + 1 {
        let rest = layers.split_off(LAYERS);
        let summed = (0..rest[0].1.len()).map(|period| rest.iter().map(|(_, amounts)| amounts[period]).sum()).collect();
        layers.push((format!("{} others", number::whole(rest.len() as u64)), summed));
    }
    layers
}

pub fn of_capacity(
    question: &Question,
    data: &Data,
    survey: Survey,
    intervals: &mut Intervals,
) -> Result<Overview, Error> {
    let (every, periods, labels) = chart_periods(question, data.window, 70);
    let by: Vec<Group> = survey.by.iter().copied().filter(|&group| group == Group::Reservation).collect();
    let (table, ..) = Survey { by: &by, ..survey }.usage(data, &periods, intervals)?;
    let (mut overview, unit) = (Overview::default(), question.unit);
    for (index, resource) in survey.resources.iter().enumerate() {
        let mut sums = vec![Parts::default(); periods.count()];
        for (_, series) in table.iter().filter(|((_, other), _)| *other == index) {
            sums.iter_mut().zip(series.periods()).for_each(|(sum, parts)| sum.absorb(&parts));
        }
        let quantity = Quantity::of(resource, 0);
        let amounts = |part: fn(&Parts) -> i128| {
            sums.iter().map(|parts| part(parts) as f64 / (quantity.scale * unit.seconds()) as f64).collect::<Vec<f64>>()
        };
        let (capacity, allocated) = (amounts(|parts| parts.capacity), amounts(|parts| parts.allocated));
        let (available, used) = (capacity.iter().sum::<f64>(), allocated.iter().sum::<f64>());
        if available > 0.0 {
            let detail = format!("{} of {} {}", number::brief(used), number::brief(available), unit.name());
            overview.headlines.push(Headline::new(
                format!("{} allocated", quantity.title),
                format!("{:.1}%", used / available * 100.0),
                detail,
            ));
            let parts = [
                ("allocated", allocated),
                ("used by others", amounts(|parts| parts.by_others)),
                ("down", amounts(|parts| parts.down)),
                ("reserved idle", amounts(|parts| parts.reserved)),
            ];
            let layers = parts
                .into_iter()
                .filter(|(_, amounts)| amounts.iter().any(|&amount| amount > 0.0))
                .map(|(name, amounts)| (name.to_owned(), amounts));
            let title = format!("{} per {}", quantity.title_in(unit), every.name());
            overview.timelines.push(Timeline {
                title,
                periods: labels.clone(),
                layers: layers.collect(),
                capacity: Some(capacity),
            });
        }
    }
    if by.is_empty() {
        overview.heat = heat(question, data, Survey { resources: &survey.resources[..1], ..survey }, intervals);
    }
    Ok(overview)
}

/// Nothing, if the nodes are unknown. On a large cluster, neighbouring nodes share a row.
fn heat(question: &Question, data: &Data, survey: Survey, intervals: &mut Intervals) -> Option<Heat> {
    let resource = survey.resources.first().filter(|_| data.facts.all().any(|cluster| !cluster.nodes.is_unknown()))?;
    let (every, periods, labels) = chart_periods(&Question { every: None, ..question.clone() }, data.window, 125);
    let (table, ..) = Survey { by: &[Group::Node], ..survey }.usage(data, &periods, intervals).ok()?;
    let mut nodes: Vec<_> = table.into_iter().map(|((mut names, _), series)| (names.remove(0), series)).collect();
    nodes.sort_by(|a, b| natural(&a.0, &b.0));
    let row = |nodes: &[(String, Series)]| {
        let sum = |period: usize, part: fn(&Parts) -> i128| {
            nodes.iter().map(|(_, series)| part(&series.get(period))).sum::<i128>() as f64
        };
        let percent = |period| {
            Some(sum(period, |parts| parts.capacity))
                .filter(|&capacity| capacity > 0.0)
                .map(|capacity| sum(period, |parts| parts.allocated) / capacity * 100.0)
        };
        let name = if let [(only, _)] = nodes {
            only.clone()
        } else {
            format!("{} to {}", nodes[0].0, nodes[nodes.len() - 1].0)
        };
        (name, (0..periods.count()).map(percent).collect())
    };
    let rows: Vec<_> = nodes.chunks(nodes.len().div_ceil(HEAT_ROWS).max(1)).map(row).collect();
    let title = format!("{} allocated, by node and {}", Quantity::of(resource, 0).title, every.name());
    (!rows.is_empty()).then_some(Heat { title, periods: labels, rows })
}
