//! The rows of a utilization table: their figures, their order and their totals.

use crate::model::{Periods, Resource};
use crate::query::{Group, Question};
use crate::reports::grouped::{self, natural};
use crate::reports::{Cell, Column, Error, Rows, Style};
use crate::usage::capacity::{Parts, Series};

/// The columns of amounts, each with its title. Amounts are in 1024ths, so that memory in GiB shares them.
pub const AMOUNTS: [(&str, &str); 7] = [
    ("capacity", "Capacity"),
    ("allocated", "Allocated"),
    ("used_by_others", "Used by others"),
    ("down", "Down"),
    ("reserved_idle", "Reserved idle"),
    ("idle", "Idle"),
    ("overcommitted", "Overcommitted"),
];
pub const FINE: i128 = 1024;

/// One group's use of one resource.
pub struct Track {
    names: Vec<String>,
    resource: Resource,
    pub series: Series,
}

pub struct Lines {
    periods: Option<Vec<(String, bool)>>,
    pub groups: Vec<Track>,
    /// The period and the group of each row.
    rows: Vec<(u32, u32)>,
}

pub fn amounts(parts: &Parts) -> [i128; 7] {
    [parts.capacity, parts.allocated, parts.by_others, parts.down, parts.reserved, parts.idle(), parts.overcommitted]
}

pub fn push_figures(cells: &mut Vec<Cell>, resource: &Resource, series: &Series, parts: &Parts) {
    let factor = if resource.is_memory() { 1 } else { FINE };
    let is_unknown = |index: usize| match AMOUNTS[index].0 {
        "capacity" | "overcommitted" => series.is_size_unknown,
        "reserved_idle" => series.is_reserved_unknown,
        "idle" => series.is_size_unknown || series.is_reserved_unknown,
        _ => false,
    };
    cells.extend(
        amounts(parts)
            .into_iter()
            .enumerate()
            .map(|(index, amount)| if is_unknown(index) { Cell::Empty } else { Cell::Integer(amount * factor) }),
    );
    cells.push(if series.is_size_unknown { Cell::Empty } else { Cell::percent(parts.allocated, parts.capacity) });
}

impl Lines {
    pub fn new(
        table: crate::usage::capacity::Table,
        resources: &[Resource],
        question: &Question,
        periods: &Periods,
    ) -> Lines {
        let mut entries: Vec<_> = table.into_iter().collect();
        entries.sort_by(|((a, first), _), ((b, second), _)| {
            a.iter()
                .zip(b)
                .map(|(a, b)| natural(a, b))
                .fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
                .then(first.cmp(second))
        });
        let groups: Vec<Track> = entries
            .into_iter()
            .map(|((names, index), series)| Track { names, resource: resources[index].clone(), series })
            .collect();
        let mut lines = Lines { periods: grouped::period_labels(question, periods), groups, rows: Vec::new() };
        lines.list_rows(periods.count());
        lines
    }

    /// Where nothing existed and nothing ran, there is no row.
    fn list_rows(&mut self, periods: usize) {
        let exists: Vec<Vec<bool>> = self
            .groups
            .iter()
            .map(|group| group.series.periods().map(|parts| parts.capacity != 0 || parts.allocated != 0).collect())
            .collect();
        let rows = (0..periods).flat_map(|period| (0..exists.len()).map(move |group| (period, group)));
        self.rows = rows
            .filter(|&(period, group)| exists[group][period])
            .map(|(period, group)| (period as u32, group as u32))
            .collect();
    }

    /// One resource over all groups and periods.
    pub fn total(&self, resource: &Resource) -> Option<Series> {
        let mut groups = self.groups.iter().filter(|group| group.resource == *resource).peekable();
        groups.peek()?;
        let mut total = Series::new(1);
        for Track { series, .. } in groups {
            total.change(0, |sum| sum.absorb(&series.total()));
            total.is_reserved_unknown |= series.is_reserved_unknown;
            total.is_size_unknown |= series.is_size_unknown;
        }
        Some(total)
    }

    /// Applies `--sort` and `--top`, by each group's figures over the whole window for its first resource.
    pub fn order(&mut self, question: &Question, figures: &[Column], by: &[Group]) -> Result<(), Error> {
        let Some(asked) = question.sort.as_deref().or(question.top.map(|_| "allocated")) else { return Ok(()) };
        let is_name = asked == "name" || by.iter().any(|group| group.name() == asked);
        let wanted = asked.replace('-', "_");
        let position = figures
            .iter()
            .position(|column| column.name == wanted || column.name == format!("{wanted}_{}", question.unit.name()));
        let unknown = || Error::UnknownSort {
            name: asked.to_owned(),
            columns: figures.iter().map(|column| column.name.clone()).collect(),
        };
        let column = position.or(is_name.then_some(1)).ok_or_else(unknown)?;
        let figure = |same: &[Track]| {
            let total = same[0].series.total();
            std::cmp::Reverse(
                amounts(&total).get(column).copied().unwrap_or((total.allocated << 32) / total.capacity.max(1)),
            )
        };
        let mut ranked: Vec<_> =
            self.groups.chunk_by(|a, b| a.names == b.names).map(|same| (figure(same), same[0].names.clone())).collect();
        ranked.sort_by_key(|&(figure, _)| figure);
        let ranks: crate::model::Map<Vec<String>, usize> =
            ranked.into_iter().map(|(_, names)| names).zip(0..).collect();
        let (mut kept, rest): (Vec<Track>, Vec<Track>) = std::mem::take(&mut self.groups)
            .into_iter()
            .partition(|group| ranks[&group.names] < question.top.unwrap_or(usize::MAX));
        kept.sort_by_key(|group| if is_name { 0 } else { ranks[&group.names] });
        let first_other = kept.len();
        for group in rest {
            match kept[first_other..].iter_mut().find(|other| other.resource == group.resource) {
                Some(others) => others.series.absorb(group.series),
                None => kept.push(Track {
                    names: (0..by.len()).map(|place| if place == 0 { "others" } else { "" }.to_owned()).collect(),
                    ..group
                }),
            }
        }
        self.groups = kept;
        self.list_rows(self.groups.first().map_or(0, |group| group.series.periods().len()));
        Ok(())
    }
}

impl Rows for Lines {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn fill<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Style {
        let (period, Track { names, resource, series }) =
            (self.rows[index].0 as usize, &self.groups[self.rows[index].1 as usize]);
        let label = self.periods.as_ref().map(|periods| &periods[period]);
        cells.extend(
            label
                .map(|(label, _)| label)
                .into_iter()
                .chain(names)
                .map(String::as_str)
                .chain([resource.short_name()])
                .map(Cell::from),
        );
        push_figures(cells, resource, series, &series.get(period));
        Style {
            is_estimated: series.is_estimated,
            is_partial: label.is_some_and(|&(_, is_partial)| is_partial),
            ..Style::default()
        }
    }
}
