//! The kernel's totals as a table: names for the groups, the account tree, the top groups, and the order of rows.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use rayon::prelude::*;
use smallvec::SmallVec;

use super::{Audience, Cell, Column, Error, Kind, Rows, Style, Table};
use crate::model::accounts::SEPARATOR;
use crate::model::names::ABSENT;
use crate::model::{Field, JobId, Map, Periods, Set};
use crate::query::{self, Group, Question};
use crate::source::Data;
use crate::usage::{Figures, Total, Totals, regroup};

const OTHERS: &str = "others";

/// A row of the table, or its total, as a measure sees it.
pub struct Line<'a> {
    /// Nothing for the total.
    pub period: Option<usize>,
    /// One for each group. None for the total and for the rest.
    pub names: &'a [&'a str],
    pub figures: &'a Figures,
}

type Value = Box<dyn Fn(&Line) -> Cell<'static> + Send + Sync>;

/// A column of figures.
pub struct Measure {
    pub column: Column,
    pub value: Value,
}

impl Measure {
    pub fn new(column: Column, value: impl Fn(&Line) -> Cell<'static> + Send + Sync + 'static) -> Measure {
        Measure { column, value: Box::new(value) }
    }

    /// One of the kernel's sums.
    pub fn sum(column: Column, index: usize) -> Measure {
        Measure::new(column, move |line| (!line.figures.is_unknown(index)).then(|| line.figures.sum(index)).into())
    }
}

/// The groups of a question, with the account first if it is to be a tree.
pub fn groups(question: &Question, default: &[Group]) -> Result<Vec<Group>, Error> {
    if question.tree && question.top.is_some() {
        return Err(query::Error::Conflict("--top cannot be used with --tree. Use --depth to shorten the tree").into());
    }
    let mut groups = if question.by.is_empty() { default.to_vec() } else { question.by.clone() };
    if question.by.is_empty() && question.depth.is_some() && !question.tree {
        groups = vec![Group::Account];
    }
    if question.tree || (question.depth.is_some() && !groups.contains(&Group::Account)) {
        groups.retain(|&group| group != Group::Account);
        groups.insert(0, Group::Account);
    }
    Ok(groups)
}

/// What the kernel must group by for one group.
pub fn fields_of(group: Group, question: &Question) -> Vec<Field> {
    match group {
        Group::Account if question.tree || question.depth.is_some() => vec![Field::Lineage],
        Group::Job => vec![Field::Job, Field::Part],
        Group::Node => vec![Field::Node],
        Group::GpuType => vec![Field::GpuType],
        Group::Size => vec![Field::Size],
        _ => vec![group.field()],
    }
}

pub fn fields(groups: &[Group], question: &Question) -> Vec<Field> {
    groups.iter().flat_map(|&group| fields_of(group, question)).collect()
}

/// Refuses groups that the source does not record. Default ones are left out instead, with a note.
pub fn check_groups(
    groups: &mut Vec<Group>,
    totals: &mut Totals,
    question: &Question,
    data: &Data,
    notes: &mut Vec<String>,
) -> Result<(), Error> {
    for group in groups.clone().into_iter().filter(|group| !matches!(group, Group::Job | Group::Array)) {
        let field = fields_of(group, question)[0];
        let place = totals.place(field).expect("the kernel grouped by it");
        if totals.rows.iter().any(|row| row.key[place] == ABSENT) {
            if !question.by.is_empty() || field == Field::Lineage {
                return Err(data.lacking(field).into());
            }
            notes.push(format!("Not split by {}: {}.", group.name(), data.lack(field)));
            groups.retain(|&other| other != group);
            totals.ungroup(field);
        }
    }
    Ok(())
}

/// `by user and account`, with the period if there is one.
pub fn describe(groups: &[Group], question: &Question) -> String {
    let names = question.every.map(|every| every.name()).into_iter().chain(groups.iter().map(|group| group.name()));
    let names: Vec<String> = names.map(|name| name.replace("gpu-", "GPU ").replace('-', " ")).collect();
    match &names[..] {
        [] => String::new(),
        [only] => format!(" by {only}"),
        [first @ .., last] => format!(" by {} and {last}", first.join(", ")),
    }
}

/// Each period's name, and whether the window cuts it short. Nothing without `--every`.
pub fn period_labels(question: &Question, periods: &Periods) -> Option<Vec<(String, bool)>> {
    let (every, calendar) = (question.every?, &question.calendar);
    let label = |span: crate::model::Span| {
        let whole = calendar.period(every, span.start);
        (calendar.label(every, whole.start), whole != span)
    };
    Some(periods.spans().map(label).collect())
}

/// Compares as people do, so that `n9` comes before `n10`.
pub fn natural(a: &str, b: &str) -> Ordering {
    fn pieces(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|piece| match piece[0].is_ascii_digit() {
            true => (
                piece.iter().skip_while(|&&digit| digit == b'0').count(),
                &piece[piece.iter().take_while(|&&digit| digit == b'0').count()..],
            ),
            false => (usize::MAX, piece),
        })
    }
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let common = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let start = common - a[..common].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    pieces(&a[start..]).cmp(pieces(&b[start..])).then_with(|| a.cmp(b))
}

struct Lines {
    periods: Option<Vec<(String, bool)>>,
    /// For each group, its names in order. Keys index them.
    names: Vec<Vec<String>>,
    rows: Vec<(Total, Style)>,
    measures: Vec<Measure>,
    is_tree: bool,
}

/// Lays out `totals`, whose keys are the fields of `groups` in order.
pub fn table(
    question: &Question,
    data: &Data,
    periods: &Periods,
    groups: &[Group],
    mut totals: Totals,
    measures: Vec<Measure>,
) -> Result<Table, Error> {
    totals.rows.retain(|row| !row.figures.is_zero());
    let total = Figures::total(totals.rows.iter().map(|row| &row.figures));
    let names = (0..groups.len()).map(|place| name_group(groups[place], place, &mut totals, question, data)).collect();
    regroup(&mut totals.rows);

    let mut columns: Vec<Column> = question.every.map(|_| Column::named("period", Kind::Time)).into_iter().collect();
    columns.extend(groups.iter().map(|group| Column::text(group.name())));
    let mut total_row = vec![Cell::Empty; columns.len()];
    total_row
        .extend(measures.iter().map(|measure| (measure.value)(&Line { period: None, names: &[], figures: &total })));
    columns.extend(measures.iter().map(|measure| measure.column.clone()));
    if question.tree {
        columns.extend(
            [Column::text("parent"), Column::named("level", Kind::COUNT)]
                .map(|column| column.only_for(Audience::Programs)),
        );
        total_row.extend([Cell::Empty, Cell::Empty]);
    }

    let rows = totals.rows.into_iter().map(|row| (row, Style::default())).collect();
    let mut lines = Lines { periods: period_labels(question, periods), names, rows, measures, is_tree: question.tree };
    let order = Order::of(question, groups, &lines.measures)?;
    match question.top {
        _ if question.tree => lines.nest(order),
        Some(count) => {
            lines.keep_top(count, if let Order::Figure(_) = order { order } else { Order::Figure(0) }, order)
        }
        None => lines.sort(order),
    }
    let has_total = !lines.rows.is_empty() && (question.every.is_some() || !groups.is_empty());
    Ok(Table { totals: if has_total { vec![total_row] } else { Vec::new() }, ..Table::new(columns, lines) })
}

/// Replaces a group's part of each key with the rank of its name, and returns the names.
fn name_group(group: Group, place: usize, totals: &mut Totals, question: &Question, data: &Data) -> Vec<String> {
    let field = fields_of(group, question)[0];
    let value = |row: &Total| (row.key[place], if group == Group::Job { row.key[place + 1] } else { 0 });
    let mut values: Vec<(u32, u32)> = totals.rows.iter().map(value).collect();
    values.dedup();
    values.par_sort_unstable();
    values.dedup();
    let dictionary = data.names.read(field);
    let name = |&(first, part): &(u32, u32)| match field {
        Field::Job => JobId { number: first, part }.to_string(),
        Field::Lineage => {
            let kept: Vec<&str> =
                dictionary.get(first).split(SEPARATOR).take(question.depth.unwrap_or(usize::MAX).max(1)).collect();
            kept[if question.tree { 0 } else { kept.len() - 1 }..].join(&SEPARATOR.to_string())
        }
        _ => dictionary.get(first).to_owned(),
    };
    let mut named: Vec<(String, usize)> = values.iter().map(name).zip(0..).collect();
    if field != Field::Job {
        named.par_sort_unstable_by(|a, b| natural(&a.0, &b.0));
    }
    let (mut names, mut ranks) = (Vec::new(), vec![0; values.len()]);
    for (name, index) in named {
        if names.last() != Some(&name) {
            names.push(name);
        }
        ranks[index] = names.len() as u32 - 1;
    }
    totals.rows.par_iter_mut().for_each(|row| {
        row.key[place] = ranks[values.binary_search(&value(row)).expect("every value was listed")];
        if group == Group::Job {
            row.key.remove(place + 1);
        }
    });
    names
}

#[derive(Clone, Copy)]
enum Order {
    /// By the names, beginning with this group's.
    Names(usize),
    /// By this measure, largest first.
    Figure(usize),
}

impl Order {
    fn of(question: &Question, groups: &[Group], measures: &[Measure]) -> Result<Order, Error> {
        let Some(asked) = &question.sort else {
            let has_own_order = matches!(groups.first(), Some(Group::Node | Group::Job | Group::Array | Group::Size));
            return Ok(if has_own_order && question.top.is_none() { Order::Names(0) } else { Order::Figure(0) });
        };
        let name = super::measures::identifier(asked.trim_start_matches("gres/gpu").trim_start_matches('-'));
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

impl Lines {
    fn names_of(&self, row: &Total) -> SmallVec<&str, 4> {
        row.key
            .iter()
            .zip(&self.names)
            .map(|(&rank, names)| names.get(rank as usize).map_or("", String::as_str))
            .collect()
    }

    /// What a row is sorted by, least first.
    fn rank(&self, row: &Total, period: Option<usize>, order: Order) -> Reverse<i128> {
        Reverse(match order {
            Order::Names(group) => -i128::from(row.key.get(group).copied().unwrap_or(0)),
            Order::Figure(measure) => match (self.measures[measure].value)(&Line {
                period,
                names: &self.names_of(row),
                figures: &row.figures,
            }) {
                Cell::Integer(value) => value,
                cell => cell.number(Kind::Real).map_or(i128::MIN, |value| (value * 1e9) as i128),
            },
        })
    }

    fn sort(&mut self, order: Order) {
        let mut rows = std::mem::take(&mut self.rows);
        // The rows are in the order of their names, which therefore settles ties.
        rows.par_sort_by_cached_key(|(row, style)| {
            (row.period, style.is_rest, self.rank(row, Some(row.period as usize), order))
        });
        self.rows = rows;
    }

    /// Keeps the groups that lead over the whole window, and sums the rest.
    fn keep_top(&mut self, count: usize, by: Order, order: Order) {
        let mut whole: Vec<Total> = self.rows.iter().map(|(row, _)| Total { period: 0, ..row.clone() }).collect();
        regroup(&mut whole);
        whole.par_sort_by_cached_key(|row| self.rank(row, None, by));
        let top: Set<_> = whole.into_iter().take(count).map(|row| row.key).collect();
        let mut rest: BTreeMap<u32, Figures> = BTreeMap::new();
        for (row, _) in self.rows.extract_if(.., |(row, _)| !top.contains(&row.key)) {
            rest.entry(row.period).or_default().absorb(&row.figures);
        }
        let style = Style { is_rest: true, ..Style::default() };
        self.rows
            .extend(rest.into_iter().map(|(period, figures)| (Total { period, key: SmallVec::new(), figures }, style)));
        self.sort(order);
    }

    /// Puts a subtotal for each account above what lies in it.
    fn nest(&mut self, order: Order) {
        let mut lineages: Map<String, u32> = self.names[0].iter().cloned().zip(0..).collect();
        let mut subtotals: Map<(u32, u32), Total> = Map::default();
        let mut ancestors: Vec<Vec<u32>> = Vec::new();
        while let Some(lineage) = self.names[0].get(ancestors.len()).cloned() {
            let ends = lineage.match_indices(SEPARATOR).map(|(end, _)| end).chain([lineage.len()]);
            let rank = |end: usize| {
                *lineages.entry(lineage[..end].to_owned()).or_insert_with(|| {
                    self.names[0].push(lineage[..end].to_owned());
                    self.names[0].len() as u32 - 1
                })
            };
            ancestors.push(ends.map(rank).collect());
        }
        for (row, _) in &self.rows {
            for &account in &ancestors[row.key[0] as usize] {
                let key = (0..row.key.len()).map(|place| if place == 0 { account } else { u32::MAX }).collect();
                let blank = || Total { period: row.period, key, figures: Figures::default() };
                subtotals.entry((row.period, account)).or_insert_with(blank).figures.absorb(&row.figures);
            }
        }
        let mut rows = if self.names.len() > 1 { std::mem::take(&mut self.rows) } else { Vec::new() };
        rows.extend(subtotals.values().map(|row| (row.clone(), Style { is_subtotal: true, ..Style::default() })));
        for (row, style) in &mut rows {
            style.depth = (ancestors[row.key[0] as usize].len() - usize::from(style.is_subtotal)).min(255) as u8;
        }
        rows.sort_by_cached_key(|(row, style)| {
            let rank = |row: &Total| {
                matches!(order, Order::Figure(_)).then(|| self.rank(row, Some(row.period as usize), order))
            };
            let step =
                |&account: &u32| (rank(&subtotals[&(row.period, account)]), self.names[0][account as usize].clone());
            (
                row.period,
                ancestors[row.key[0] as usize].iter().map(step).collect::<Vec<_>>(),
                !style.is_subtotal,
                rank(row),
            )
        });
        self.rows = rows;
    }
}

impl Rows for Lines {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn fill<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Style {
        let (row, style) = &self.rows[index];
        let period = self.periods.as_ref().map(|periods| &periods[row.period as usize]);
        cells.extend(period.map(|(label, _)| Cell::from(label.as_str())));
        let mut names = self.names_of(row);
        let lineage = names.first().copied().filter(|_| self.is_tree).map(|lineage| lineage.rsplit(SEPARATOR));
        lineage.clone().into_iter().for_each(|mut lineage| names[0] = lineage.next().unwrap_or(""));
        let name = |group: usize| names.get(group).copied().unwrap_or(if group == 0 { OTHERS } else { "" });
        cells.extend((0..self.names.len()).map(name).map(Cell::from));
        let line = Line { period: Some(row.period as usize), names: &names, figures: &row.figures };
        cells.extend(self.measures.iter().map(|measure| (measure.value)(&line)));
        if let Some(mut lineage) = lineage {
            cells.extend([
                lineage.nth(1).unwrap_or(crate::model::accounts::ROOT).into(),
                (u32::from(style.depth) + 1).into(),
            ]);
        }
        Style {
            is_estimated: row.figures.is_estimated(),
            is_partial: period.is_some_and(|&(_, is_partial)| is_partial),
            ..*style
        }
    }
}
