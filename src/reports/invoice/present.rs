//! An invoice as a document. It draws on nothing but the invoice, so a closed period always looks the same.

use itertools::Itertools;
use rust_decimal::Decimal;

use super::Invoice;
use crate::money::{Line, LineKind, Part};
use crate::reports::number::with_commas;
use crate::reports::overview::{Headline, Overview, Ranking};
use crate::reports::{Audience, Cell, Column, Document, Kind, Row, Table};
use crate::row;

impl Invoice {
    /// One invoice for each account.
    pub fn split(&self) -> Vec<(String, Invoice)> {
        let blank = Invoice { lines: Vec::new(), ..self.clone() };
        self.statements()
            .map(|lines| {
                (lines[0].item.account.clone(), Invoice { lines: lines.to_vec(), notes: Vec::new(), ..blank.clone() })
            })
            .collect()
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    fn statements(&self) -> impl Iterator<Item = &[Line]> {
        self.lines.chunk_by(|a, b| a.item.account == b.item.account)
    }

    fn sum(&self, lines: &[Line]) -> Decimal {
        let mut sum = lines.iter().map(|line| line.amount).sum::<Decimal>().normalize();
        sum.rescale(self.decimals);
        sum
    }

    pub fn document(&self, lists_runs: bool) -> Document {
        let mut document = Document::new("invoice", format!("Invoice for allocated time, in {}", self.currency));
        document.subtitles =
            self.subtitles.iter().cloned().chain(self.is_closed.then(|| "This period is closed".to_owned())).collect();
        document.about = ["start", "end", "timezone"]
            .into_iter()
            .zip(self.bounds.clone())
            .chain([("currency", self.currency.clone())])
            .collect();
        document.notes.clone_from(&self.notes);

        let mut columns = Vec::from(["account", "kind", "tres", "detail"].map(Column::text));
        columns.extend(["job", "user"].into_iter().filter(|_| lists_runs).map(Column::text));
        columns.extend([
            Column::named("hours", Kind::Exact(Line::PER_HOUR)),
            Column::new("price", "Price per hour", Kind::Money),
            Column::named("amount", Kind::Money),
            Column::text("currency"),
        ]);
        // Clusters number their jobs independently.
        let runs = self.lines.iter().flat_map(|line| &line.parts).filter(|part| !part.job.is_empty());
        let names_clusters = !runs.map(|part| &part.cluster).all_equal();
        let table = |lines: &[Line], columns: Vec<Column>| {
            let mut total = vec![Cell::Empty; columns.len() - 2];
            total.extend(row![self.sum(lines), self.currency.clone()]);
            Table {
                totals: vec![total],
                ..Table::new(
                    columns,
                    lines.iter().flat_map(|line| self.rows(line, lists_runs, names_clusters)).collect::<Vec<Row>>(),
                )
            }
        };
        document.table(table(&self.lines, columns.clone()).only_for(Audience::Programs));
        for place in [0, columns.len() - 1] {
            columns[place].audience = Audience::Programs;
        }
        for lines in self.statements() {
            document.heading(format!("Account {}", name(&lines[0].item.account)));
            document.table(table(lines, columns.clone()).only_for(Audience::People));
        }
        let total = format!("{} {}", with_commas(&self.sum(&self.lines).to_string()), self.currency);
        let bars: Vec<(String, f64)> = self
            .statements()
            .map(|lines| {
                (
                    name(&lines[0].item.account).to_owned(),
                    Cell::Money(self.sum(lines)).number(Kind::Money).unwrap_or(0.0),
                )
            })
            .collect();
        let mut overview = Overview { headlines: vec![Headline::new("Total", &total, "")], ..Overview::default() };
        if bars.len() > 1 {
            document.heading(format!("Total of {} accounts: {total}", bars.len()));
            overview.headlines.push(Headline::new("Accounts", bars.len().to_string(), "with a statement"));
            overview.rankings.push(Ranking::top(
                format!("Top accounts, in {}", self.currency),
                Some(crate::query::Group::Account),
                bars,
            ));
        }
        document.overview = Some(overview);
        document
    }

    fn rows(&self, line: &Line, lists_runs: bool, names_clusters: bool) -> Vec<Row> {
        let item = &line.item;
        let kind = ["usage", "free", "idle-reservation", "credit"][item.kind as usize];
        let (kind, detail) = match self.adjusted.iter().find(|(start, _)| Some(*start) == item.adjusts) {
            Some((_, period)) => {
                ("adjustment", format!("{kind} of {period}, {}", item.detail).trim_end_matches(", ").to_owned())
            }
            None => (kind, item.detail.clone()),
        };
        let row = |part: &Part| {
            let run = if lists_runs { row![part.job.clone(), part.user.clone()] } else { Vec::new() };
            let cluster = (names_clusters && !part.cluster.is_empty()).then(|| format!("on {}", part.cluster));
            let detail = Some(&detail).filter(|detail| !detail.is_empty()).into_iter().chain(&cluster).join(", ");
            let quantity = (item.kind != LineKind::Credit).then_some(part.quantity);
            let figures = row![quantity, item.price, part.amount, self.currency.clone()];
            [row![item.account.clone(), kind, item.resource.clone(), detail], run, figures].concat()
        };
        match line.parts.first().filter(|part| lists_runs && !part.job.is_empty()) {
            Some(_) => line.parts.iter().map(row).collect(),
            None => vec![row(&Part { quantity: line.quantity, amount: line.amount, ..Part::default() })],
        }
    }
}

fn name(account: &str) -> &str {
    if account.is_empty() { "(none)" } else { account }
}
