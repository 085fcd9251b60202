//! The kernel's totals as a table with a column for each group and each measure.

mod labels;
mod lines;

use std::cmp::Ordering;

use self::labels::Labels;
use self::lines::{Layout, Lines, Order};
use super::{Audience, Cell, Column, Error, Kind, Table};
use crate::model::names::ABSENT;
use crate::model::{Field, Periods};
use crate::query::{self, Group, Question};
use crate::source::Data;
use crate::usage::{Figures, Totals};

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
    let is_of_jobs = |group: &Group| matches!(group, Group::Job | Group::Array);
    if groups.iter().any(is_of_jobs) && !groups.contains(&Group::Cluster) && data.facts.clusters.len() > 1 {
        notes.push("Jobs of different clusters that have the same id share a row. Add cluster to --by.".to_owned());
    }
    for group in groups.clone().into_iter().filter(|group| !is_of_jobs(group)) {
        let field = fields_of(group, question)[0];
        let place = totals.place(field).expect("the kernel grouped by it");
        if !totals.rows.distinct(|row| (row.key[place] == ABSENT).then_some(ABSENT)).is_empty() {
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

/// Lays out `totals`, whose keys are the fields of `groups` in order.
pub fn table(
    question: &Question,
    data: &Data,
    periods: &Periods,
    groups: &[Group],
    totals: Totals,
    measures: Vec<Measure>,
) -> Result<Table, Error> {
    let order = Order::of(question, groups, &measures)?;
    let mut rows = totals.rows;
    let labels = Labels::of(groups, question, data, &mut rows);
    let total = rows.total();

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

    let mut layout = Layout { periods: period_labels(question, periods), labels, measures, is_tree: question.tree };
    match question.top {
        _ if question.tree => layout.nest(&mut rows, order),
        Some(count) => layout.keep_top(&mut rows, count, order),
        // This is the order that they are in.
        None if question.every.is_none() && matches!(order, Order::Names(0)) => {}
        None => layout.sort(&mut rows, Some, order),
    }
    let has_total = !rows.is_empty() && (question.every.is_some() || !groups.is_empty());
    let totals = if has_total { vec![total_row] } else { Vec::new() };
    Ok(Table { totals, ..Table::new(columns, Lines { layout, rows }) })
}
