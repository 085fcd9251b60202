//! The geometry of charts, in hundredths of their width and height, so that they stretch to any screen.

use serde::Serialize;

use super::Site;
use crate::model::Map;
use crate::render::printable;
use crate::reports::number::brief;
use crate::reports::overview::{Heat, LAYERS, Overview, Ranking, Timeline};

#[derive(Serialize)]
pub struct Charts {
    /// Each with its label, value and detail.
    headlines: Vec<[String; 3]>,
    timelines: Vec<Stacks>,
    rankings: Vec<Bars>,
    heat: Option<Grid>,
}

#[derive(Serialize)]
struct Stacks {
    title: String,
    count: usize,
    layers: Vec<Layer>,
    capacity: Option<String>,
    /// From the top down.
    ticks: Vec<String>,
    labels: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Layer {
    name: String,
    colour: usize,
    /// Each box's period, top, height and tooltip.
    boxes: Vec<(usize, String, String, String)>,
}

#[derive(Serialize)]
struct Bars {
    title: String,
    /// Each with its name, value, length and link.
    bars: Vec<(String, String, String, Option<String>)>,
}

#[derive(Serialize)]
struct Grid {
    title: String,
    count: usize,
    /// Each with its name.
    rows: Vec<(String, Vec<Tile>)>,
    labels: Vec<(String, String)>,
}

/// A period, an opacity and a tooltip.
type Tile = (usize, String, String);

pub fn draw(overview: &Overview, site: Option<&Site>) -> Charts {
    let mut colours = Map::default();
    Charts {
        headlines: overview
            .headlines
            .iter()
            .map(|headline| [&headline.label, &headline.value, &headline.detail].map(|text| printable(text).into()))
            .collect(),
        timelines: overview.timelines.iter().map(|timeline| stacks(timeline, &mut colours)).collect(),
        rankings: overview
            .rankings
            .iter()
            .filter(|ranking| !ranking.bars.is_empty())
            .map(|ranking| bars(ranking, site))
            .collect(),
        heat: overview.heat.as_ref().map(grid),
    }
}

/// A few of the periods' names, each with where its middle lies.
fn labels(periods: &[String]) -> Vec<(String, String)> {
    let step = periods.len().div_ceil(6).max(1);
    let label = |(index, name): (usize, &String)| {
        (name.clone(), format!("{:.2}", (index as f64 + 0.5) / periods.len() as f64 * 100.0))
    };
    periods.iter().enumerate().skip(step / 3).step_by(step).map(label).collect()
}

/// `1.2M`, `250k`.
fn tick(value: f64) -> String {
    let (divisor, suffix) =
        [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(size, _)| value >= size).unwrap_or((1.0, ""));
    format!("{}{suffix}", (value / divisor * 1e6).round() / 1e6)
}

/// The colour of each layer. A name keeps the one that it has in an earlier chart.
fn choose_colours(timeline: &Timeline, known: &mut Map<String, usize>) -> Vec<usize> {
    let usual = |place: usize, name: &str| match name {
        "down" => Some(3),
        "reserved idle" => Some(1),
        "used by others" => Some(2),
        _ if place == LAYERS => Some(LAYERS),
        _ => known.get(name).copied(),
    };
    let mut colours: Vec<_> = timeline.layers.iter().enumerate().map(|(place, (name, _))| usual(place, name)).collect();
    for place in 0..colours.len() {
        if colours[place].is_none() || colours[..place].contains(&colours[place]) {
            colours[place] = (0..).find(|&colour| !colours.contains(&Some(colour)));
        }
    }
    let colours: Vec<usize> = colours.into_iter().flatten().collect();
    known.extend(timeline.layers.iter().map(|(name, _)| name.clone()).zip(colours.clone()));
    colours
}

fn stacks(timeline: &Timeline, known: &mut Map<String, usize>) -> Stacks {
    let count = timeline.periods.len();
    let sums =
        (0..count).map(|period| timeline.layers.iter().map(|(_, amounts)| amounts[period].max(0.0)).sum::<f64>());
    let highest = sums.chain(timeline.capacity.iter().flatten().copied()).fold(f64::MIN_POSITIVE, f64::max);
    let magnitude = 10f64.powf((highest / 4.0).log10().floor());
    let step = [1.0, 2.0, 2.5, 5.0, 10.0]
        .map(|factor| factor * magnitude)
        .into_iter()
        .find(|step| step * 5.0 > highest * 1.02)
        .unwrap_or(10.0 * magnitude);
    let steps = (highest * 1.02 / step).ceil().max(1.0);
    let height = |amount: f64| amount / (steps * step) * 100.0;

    let mut stacked = vec![0.0; count];
    let layer = |(colour, (name, amounts)): (usize, &(String, Vec<f64>))| {
        let name = printable(name).into_owned();
        let cell = |(period, &amount): (usize, &f64)| {
            stacked[period] += amount;
            let tip = format!("{name}, {}: {}", timeline.periods[period], brief(amount));
            (period, format!("{:.3}", 100.0 - height(stacked[period])), format!("{:.3}", height(amount)), tip)
        };
        let boxes = amounts.iter().enumerate().filter(|&(_, &amount)| amount > 0.0).map(cell).collect();
        Layer { name, colour, boxes }
    };
    let level =
        |(period, &amount): (usize, &f64)| format!("{period},{0:.3} {1},{0:.3}", 100.0 - height(amount), period + 1);
    Stacks {
        title: printable(&timeline.title).into(),
        count,
        layers: choose_colours(timeline, known).into_iter().zip(&timeline.layers).map(layer).collect(),
        capacity: timeline
            .capacity
            .as_ref()
            .map(|amounts| amounts.iter().enumerate().map(level).collect::<Vec<_>>().join(" ")),
        ticks: (0..=steps as usize).rev().map(|index| tick(index as f64 * step)).collect(),
        labels: labels(&timeline.periods),
    }
}

fn bars(ranking: &Ranking, site: Option<&Site>) -> Bars {
    let longest = ranking.bars.iter().map(|&(_, value)| value).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |(name, value): &(String, f64)| {
        let link = site
            .zip(ranking.group)
            .filter(|_| name != "(none)")
            .and_then(|(site, group)| (site.drill)(&group.name().replace('-', "_"), name));
        (printable(name).into(), brief(*value), format!("{:.2}", value / longest * 100.0), link)
    };
    Bars { title: printable(&ranking.title).into(), bars: ranking.bars.iter().map(bar).collect() }
}

fn grid(heat: &Heat) -> Grid {
    let row = |(name, percents): &(String, Vec<Option<f64>>)| {
        let name = printable(name).into_owned();
        let cell = |(period, percent): (usize, &Option<f64>)| {
            percent.map(|percent| {
                (
                    period,
                    format!("{:.2}", 0.06 + 0.94 * (percent / 100.0).min(1.0)),
                    format!("{name}, {}: {percent:.0}%", heat.periods[period]),
                )
            })
        };
        let cells = percents.iter().enumerate().filter_map(cell).collect();
        (name, cells)
    };
    Grid {
        title: printable(&heat.title).into(),
        count: heat.periods.len(),
        rows: heat.rows.iter().map(row).collect(),
        labels: labels(&heat.periods),
    }
}
