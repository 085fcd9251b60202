//! The rows of a grouped table: their order, the top groups and the account tree.

use std::cmp::Reverse;

use itertools::Itertools;

use super::labels::{ANY, Labels};
use super::{Line, Measure};
use crate::model::accounts::{ROOT, SEPARATOR};
use crate::model::{Map, Set};
use crate::query::{Group, Question};
use crate::reports::{Cell, Error, Kind, Rows, Style, measures};
use crate::usage::{Figures, List, Total};

const OTHERS: &str = "others";

pub struct Lines {
    pub layout: Layout,
    pub rows: List,
}

/// All that turns a row into cells.
pub struct Layout {
    pub periods: Option<Vec<(String, bool)>>,
    pub labels: Labels,
    pub measures: Vec<Measure>,
    pub is_tree: bool,
}

#[derive(Clone, Copy)]
pub enum Order {
    /// By the names, beginning with this group's.
    Names(usize),
    /// By this measure, largest first.
    Figure(usize),
}

impl Order {
    pub fn of(question: &Question, groups: &[Group], measures: &[Measure]) -> Result<Order, Error> {
        let Some(asked) = &question.sort else {
            let has_own_order = matches!(groups.first(), Some(Group::Node | Group::Job | Group::Array | Group::Size));
            return Ok(if has_own_order && question.top.is_none() { Order::Names(0) } else { Order::Figure(0) });
        };
        let name = measures::identifier(asked.trim_start_matches("gres/gpu").trim_start_matches('-'));
        let name = if asked.starts_with("gres/gpu") { format!("gpu{name}") } else { name };
        let group = groups
            .iter()
            .position(|group| group.name().replace('-', "_") == name)
            .or((name == "name" || name == "period").then_some(0));
        let names = || measures.iter().map(|measure| measure.column.name.as_str());
        let measure = names()
            .position(|other| other == name)
            .or_else(|| names().position(|other| other.starts_with(&format!("{name}_"))));
        group.map(Order::Names).or(measure.map(Order::Figure)).ok_or_else(|| Error::UnknownSort {
            name: asked.clone(),
            columns: groups.iter().map(|group| group.name()).chain(names()).map(str::to_owned).collect(),
        })
    }
}

impl Layout {
    /// The row that sums the groups which `--top` leaves out has no key.
    fn is_rest(&self, row: &Total) -> bool {
        row.key.is_empty() && !self.labels.0.is_empty()
    }

    fn is_subtotal(&self, row: &Total) -> bool {
        self.is_tree && row.key[1..].iter().all(|&rank| rank == ANY)
    }

    /// What a row is sorted by, least first.
    fn rank(&self, row: &Total, period: Option<usize>, order: Order) -> Reverse<i128> {
        Reverse(match order {
            Order::Names(group) => -i128::from(self.labels.0.get(group).map_or(0, |label| label.rank(row))),
            Order::Figure(measure) => {
                let line = Line { period, names: &self.labels.names(row), figures: &row.figures };
                match (self.measures[measure].value)(&line) {
                    Cell::Integer(value) => value,
                    cell => cell.number(Kind::Real).map_or(i128::MIN, |value| (value * 1e9) as i128),
                }
            }
        })
    }

    /// Names settle ties.
    pub fn sort(&self, rows: &mut List, change: impl Fn(Total) -> Option<Total> + Sync, order: Order) {
        rows.rearrange(change, |row| {
            let rank = (!self.is_rest(row)).then(|| self.rank(row, Some(row.period as usize), order));
            (row.period, rank.is_none(), rank)
        });
    }

    /// Keeps the groups that lead over the whole window, and sums the rest. `rows` are in the order of their keys.
    pub fn keep_top(&self, rows: &mut List, count: usize, order: Order) {
        let by = if let Order::Figure(_) = order { order } else { Order::Figure(0) };
        let wholes = Total::add_neighbours(rows.iter().map(|row| Total { period: 0, ..row.into_owned() }));
        let ranked = wholes.map(|row| (self.rank(&row, None, by), row.key));
        let top: Set<_> = ranked.k_smallest(count.min(rows.len())).map(|(_, key)| key).collect();
        let keep =
            |row: Total| Some(if top.contains(&row.key) { row } else { Total { key: Default::default(), ..row } });
        self.sort(rows, keep, order);
    }

    /// Puts a subtotal for each account above what lies in it.
    pub fn nest(&mut self, rows: &mut List, order: Order) {
        let ancestors = ancestors(&mut self.labels.0[0].names);
        let mut subtotals: Map<(u32, u32), Total> = Map::default();
        for row in rows.iter() {
            for &account in &ancestors[row.key[0] as usize] {
                let key = (0..row.key.len()).map(|place| if place == 0 { account } else { ANY }).collect();
                let blank = || Total { period: row.period, key, figures: Figures::default() };
                subtotals.entry((row.period, account)).or_insert_with(blank).figures.absorb(&row.figures);
            }
        }
        if self.labels.0.len() == 1 {
            *rows = List::default();
        }
        rows.extend(subtotals.values().cloned(), subtotals.len());
        let rank =
            |row: &Total| matches!(order, Order::Figure(_)).then(|| self.rank(row, Some(row.period as usize), order));
        rows.rearrange(Some, |row| {
            let step =
                |&account: &u32| (rank(&subtotals[&(row.period, account)]), &self.labels.0[0].names[account as usize]);
            let path: Vec<_> = ancestors[row.key[0] as usize].iter().map(step).collect();
            (row.period, path, !self.is_subtotal(row), rank(row))
        });
    }
}

/// For each lineage, the indexes of those from the top down to itself. Missing ones are added to `lineages`.
fn ancestors(lineages: &mut Vec<String>) -> Vec<Vec<u32>> {
    let mut indexes: Map<String, u32> = lineages.iter().cloned().zip(0..).collect();
    let mut ancestors: Vec<Vec<u32>> = Vec::new();
    while let Some(lineage) = lineages.get(ancestors.len()).cloned() {
        let ends = lineage.match_indices(SEPARATOR).map(|(end, _)| end).chain([lineage.len()]);
        let index = |end: usize| {
            *indexes.entry(lineage[..end].to_owned()).or_insert_with(|| {
                lineages.push(lineage[..end].to_owned());
                lineages.len() as u32 - 1
            })
        };
        ancestors.push(ends.map(index).collect());
    }
    ancestors
}

impl Rows for Lines {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn fill<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Style {
        let (layout, row) = (&self.layout, self.rows.get(index));
        let period = layout.periods.as_ref().map(|periods| &periods[row.period as usize]);
        cells.extend(period.map(|(label, _)| Cell::from(label.as_str())));
        let mut names = layout.labels.names(&row);
        let lineage = names.first().copied().filter(|_| layout.is_tree).map(|lineage| lineage.rsplit(SEPARATOR));
        lineage.clone().into_iter().for_each(|mut lineage| names[0] = lineage.next().unwrap_or(""));
        for (group, label) in layout.labels.0.iter().enumerate() {
            let name = names.get(group).copied().unwrap_or(if group == 0 { OTHERS } else { "" });
            cells.push(Cell::Text(label.spell(&row, name)));
        }
        let line = Line { period: Some(row.period as usize), names: &names, figures: &row.figures };
        cells.extend(layout.measures.iter().map(|measure| (measure.value)(&line)));

        let is_subtotal = layout.is_subtotal(&row);
        let depth = lineage.clone().map_or(0, |lineage| (lineage.count() - usize::from(is_subtotal)).min(255) as u8);
        if let Some(mut lineage) = lineage {
            cells.extend([lineage.nth(1).unwrap_or(ROOT).into(), (u32::from(depth) + 1).into()]);
        }
        Style {
            depth,
            is_estimated: row.figures.is_estimated(),
            is_partial: period.is_some_and(|&(_, is_partial)| is_partial),
            is_subtotal,
            is_rest: layout.is_rest(&row),
        }
    }
}
