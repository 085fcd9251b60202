//! One self-contained page. Charts are drawn here as SVG, so they need no script and print as they look.

mod charts;

use std::io::{self, Write};
use std::sync::LazyLock;

use minijinja::Environment;
use serde::Serialize;

use super::people::{self, LEGEND};
use super::{printable, printable_lines};
use crate::reports::{Audience, Block, Cell, Document, Kind, Style, Table, number};

/// A served page shows no more rows than this. A file has them all.
const SERVED_ROWS: usize = 5000;

/// What the server adds to a page.
#[derive(Serialize)]
pub struct Site<'a> {
    pub views: Vec<Link>,
    /// The filters in force, each with the link that removes it.
    pub filters: Vec<Link>,
    pub downloads: Vec<Link>,
    pub inputs: Vec<Input>,
    /// The address that shows more of one name in one column, if there is more.
    #[serde(skip)]
    pub drill: &'a dyn Fn(&str, &str) -> Option<String>,
}

#[derive(Serialize)]
pub struct Link {
    pub text: String,
    pub href: String,
    pub is_current: bool,
}

/// A field of the form. One with no label is hidden, and one with no choices takes any text.
#[derive(Serialize)]
pub struct Input {
    pub name: String,
    pub label: &'static str,
    pub value: String,
    pub choices: Vec<String>,
    pub kind: &'static str,
}

#[derive(Serialize)]
struct Page<'a> {
    title: String,
    subtitles: Vec<String>,
    site: Option<&'a Site<'a>>,
    charts: Option<charts::Charts>,
    blocks: Vec<Part>,
    notes: Vec<String>,
    explanation: String,
    style: &'static str,
    script: &'static str,
}

#[derive(Serialize)]
#[serde(tag = "kind")]
enum Part {
    Heading { text: String },
    Text { text: String, is_verbatim: bool },
    Table { columns: Vec<Heading>, rows: Vec<Line>, totals: Vec<Line>, is_sortable: bool, legend: String },
}

#[derive(Serialize)]
struct Heading {
    title: String,
    is_number: bool,
}

#[derive(Serialize)]
struct Line {
    is_subtotal: bool,
    cells: Vec<Entry>,
}

/// A cell's text, its number as in CSV, its link, the length of its bar, and its indentation.
type Entry = (String, Option<String>, Option<String>, Option<String>, u8);

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    // The ending makes the engine escape every value.
    templates.add_template("page.html", include_str!("page.html")).expect("the template is valid");
    templates
});

pub fn write(document: &Document, site: Option<&Site>, out: &mut dyn Write) -> io::Result<()> {
    let part = |block: &Block| match block {
        Block::Heading(text) => Some(Part::Heading { text: printable(text).into() }),
        Block::Text(text) => {
            Some(Part::Text { text: printable_lines(text).into(), is_verbatim: text.starts_with("  ") })
        }
        Block::Table(table) => {
            (table.audience != Audience::Programs && table.rows.count() > 0).then(|| lay_out(table, site))
        }
    };
    let lines = |lines: &[String]| lines.iter().map(|line| printable_lines(line).into_owned()).collect::<Vec<_>>();
    let page = Page {
        title: printable(&document.title).into(),
        subtitles: lines(&document.subtitles),
        site,
        charts: document.overview.as_ref().map(|overview| charts::draw(overview, site)),
        blocks: document.blocks.iter().filter_map(part).collect(),
        notes: lines(&document.notes),
        explanation: lines(&document.explanation).join("\n"),
        style: include_str!("page.css"),
        script: include_str!("page.js"),
    };
    let template = TEMPLATES.get_template("page.html").map_err(io::Error::other)?;
    out.write_all(template.render(minijinja::value::Serde(page)).map_err(io::Error::other)?.as_bytes())
}

fn lay_out(table: &Table, site: Option<&Site>) -> Part {
    let (columns, count) = (people::columns(table), table.rows.count());
    let shown = if site.is_some() { count.min(SERVED_ROWS) } else { count };
    let line = |cells: &[Cell], style: Style, is_total: bool| {
        let cell = |(place, shown): (usize, &people::Shown)| {
            let (cell, column) = (&cells[shown.index], shown.column);
            let mut plain = Vec::new();
            number::push_cell(&mut plain, cell, column.kind);
            let link = match (site, cell) {
                (Some(site), Cell::Text(name)) if !style.is_rest && !name.is_empty() => {
                    (site.drill)(&column.name, name)
                }
                _ => None,
            };
            let bar = cell
                .number(column.kind)
                .filter(|_| column.kind == Kind::Percent)
                .map(|percent| format!("{:.0}", percent.clamp(0.0, 100.0)));
            let text = Some(shown.text(cells, style))
                .filter(|text| !(text.is_empty() && is_total && place == 0))
                .unwrap_or_else(|| "Total".to_owned());
            (
                text,
                column.kind.is_number().then(|| String::from_utf8_lossy_owned(plain)),
                link,
                bar,
                if shown.is_nested { style.depth } else { 0 },
            )
        };
        Line { is_subtotal: style.is_subtotal, cells: columns.iter().enumerate().map(cell).collect() }
    };
    let (mut rows, mut has_partial) = (Vec::with_capacity(shown), false);
    let Ok(()) = table.each(0..shown, |cells, style| {
        has_partial |= style.is_partial;
        rows.push(line(cells, style, false));
        Ok::<_, std::convert::Infallible>(())
    });
    let cut = (shown < count).then(|| {
        format!(
            "These are the first {} of {} rows. The total and the downloads cover all.",
            number::whole(shown as u64),
            number::whole(count as u64)
        )
    });
    Part::Table {
        columns: columns
            .iter()
            .map(|shown| Heading {
                title: printable(&shown.column.title).into(),
                is_number: shown.column.kind.is_number(),
            })
            .collect(),
        is_sortable: rows.len() > 1 && !rows.iter().any(|row| row.is_subtotal),
        rows,
        totals: table.totals.iter().map(|cells| line(cells, Style::default(), true)).collect(),
        legend: has_partial.then(|| LEGEND.to_owned()).into_iter().chain(cut).collect::<Vec<_>>().join(" "),
    }
}
