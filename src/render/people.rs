//! Cells as people read them, in the terminal and in HTML alike.

use super::printable;
use crate::reports::{Audience, Cell, Column, Kind, Style, Table, number};

pub const LEGEND: &str = "* The window covers only part of this period.";

pub struct Shown<'a> {
    pub index: usize,
    pub column: &'a Column,
    decimals: u32,
    /// This column carries the mark of a partial period.
    is_period: bool,
    /// This column is indented in a tree.
    pub is_nested: bool,
}

/// The columns that people see. The figures in one column get the same number of decimals, or room for them.
pub fn columns(table: &Table) -> Vec<Shown<'_>> {
    let (mut largest, mut has_fraction) = (vec![0f64; table.columns.len()], vec![false; table.columns.len()]);
    let mut exact_decimals = vec![0; table.columns.len()];
    let mut see = |cells: &[Cell]| {
        for (index, value) in cells
            .iter()
            .zip(&table.columns)
            .enumerate()
            .filter_map(|(index, (cell, column))| Some((index, cell.number(column.kind)?)))
        {
            largest[index] = largest[index].max(value.abs());
            has_fraction[index] |= value.fract() != 0.0;
            if let (&Cell::Integer(value), Kind::Exact(divisor @ 2..)) = (&cells[index], table.columns[index].kind) {
                let decimals = fraction_width(&number::exact(value, divisor)).saturating_sub(1);
                exact_decimals[index] = exact_decimals[index].max(decimals as u32);
            }
        }
    };
    let Ok(()) = table.each(0..table.rows.count(), |cells, _| {
        see(cells);
        Ok::<_, std::convert::Infallible>(())
    });
    table.totals.iter().for_each(|cells| see(cells));
    // Amounts are compared across a row, so they share their decimals.
    let amounts = || (0..largest.len()).filter(|&index| matches!(table.columns[index].kind, Kind::Amount(_)));
    let shared =
        (amounts().map(|index| largest[index]).fold(0.0, f64::max), amounts().any(|index| has_fraction[index]));
    let nested = table.columns.iter().position(|column| column.name == "account");
    let shown = |(index, column): (usize, &'_ Column)| {
        let (largest, has_fraction) =
            if matches!(column.kind, Kind::Amount(_)) { shared } else { (largest[index], has_fraction[index]) };
        let decimals = match column.kind {
            Kind::Exact(_) => exact_decimals[index],
            _ if has_fraction => [1000.0, 10.0, 1.0].iter().position(|&limit| largest >= limit).unwrap_or(3) as u32 + 1,
            _ => 0,
        };
        Shown {
            index,
            column: &table.columns[index],
            decimals,
            is_period: column.name == "period",
            is_nested: nested == Some(index),
        }
    };
    table.columns_for(Audience::People).into_iter().map(shown).collect()
}

impl Shown<'_> {
    pub fn text(&self, cells: &[Cell], style: Style) -> String {
        let (cell, kind) = (&cells[self.index], self.column.kind);
        let text = match (cell, kind) {
            (Cell::Empty, _) => return String::new(),
            (Cell::Text(time), Kind::Time) if self.is_period => {
                time.replacen('T', " ", 1).replacen(":00:00", ":00 ", 1) + if style.is_partial { "*" } else { "" }
            }
            (Cell::Text(time), Kind::Time) => time.get(..19).unwrap_or(time).replace('T', " "),
            (Cell::Text(name), _) => printable(name).into_owned(),
            (&Cell::Integer(value), Kind::Amount(divisor)) => {
                self.never_zero(number::rounded(value, divisor, self.decimals), value > 0)
            }
            (&Cell::Integer(value), _) => {
                let text = number::exact(value, kind.divisor());
                let padding =
                    (self.decimals as usize + usize::from(self.decimals > 0)).saturating_sub(fraction_width(&text));
                text + &" ".repeat(padding)
            }
            (Cell::Real(value), Kind::Percent) => format!("{value:.1}%"),
            (&Cell::Real(value), _) => {
                self.never_zero(number::with_commas(&format!("{value:.0$}", self.decimals as usize)), value > 0.0)
            }
            (Cell::Money(value), _) => number::with_commas(&value.to_string()),
        };
        if style.is_estimated && matches!(kind, Kind::Amount(_)) && !self.column.name.starts_with("capacity") {
            format!("~{text}")
        } else {
            text
        }
    }

    /// A little is not shown as nothing.
    fn never_zero(&self, text: String, is_positive: bool) -> String {
        if is_positive && text.bytes().all(|byte| b"0.".contains(&byte)) {
            format!("<{}1", &text[..text.len() - 1])
        } else {
            text
        }
    }
}

/// How many characters the point and the decimals take.
fn fraction_width(number: &str) -> usize {
    number.find('.').map_or(0, |point| number.len() - point)
}
