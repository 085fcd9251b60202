//! A table's rows as HTML. There may be millions, so they are written as they are made, not handed to the template.

use std::convert::Infallible;
use std::io::{self, Write};

use minijinja::HtmlEscape;
use serde::Serialize;

use super::Site;
use crate::render::people::{self, LEGEND, Shown};
use crate::render::{printable, write_rows};
use crate::reports::{Cell, Kind, Style, Table, number};

/// A served page shows no more rows than this. A file has them all.
const SERVED_ROWS: usize = 5000;

/// What the template puts around the rows.
#[derive(Serialize)]
pub struct Frame {
    columns: Vec<Heading>,
    is_sortable: bool,
    legend: String,
}

#[derive(Serialize)]
struct Heading {
    title: String,
    is_number: bool,
}

pub struct Sheet<'a> {
    table: &'a Table,
    site: Option<&'a Site<'a>>,
    columns: Vec<Shown<'a>>,
    shown: usize,
}

impl<'a> Sheet<'a> {
    pub fn new(table: &'a Table, site: Option<&'a Site>) -> Sheet<'a> {
        let shown = table.rows.count().min(site.map_or(usize::MAX, |_| SERVED_ROWS));
        Sheet { table, site, columns: people::columns(table), shown }
    }

    pub fn frame(&self) -> Frame {
        let (mut has_partial, mut has_subtotal, count) = (false, false, self.table.rows.count());
        let Ok(()) = self.table.each(0..self.shown, |_, style| {
            has_partial |= style.is_partial;
            has_subtotal |= style.is_subtotal;
            Ok::<_, Infallible>(())
        });
        let cut = (self.shown < count).then(|| {
            let [shown, count] = [self.shown, count].map(|rows| number::whole(rows as u64));
            format!("These are the first {shown} of {count} rows. The total and the downloads cover all.")
        });
        let heading = |shown: &Shown| Heading {
            title: printable(&shown.column.title).into(),
            is_number: shown.column.kind.is_number(),
        };
        Frame {
            columns: self.columns.iter().map(heading).collect(),
            is_sortable: self.shown > 1 && !has_subtotal,
            legend: has_partial.then(|| LEGEND.to_owned()).into_iter().chain(cut).collect::<Vec<_>>().join(" "),
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"<tbody>\n")?;
        write_rows(self.table, self.shown, out, |_, cells, style, html| self.push_row(html, cells, style, false))?;
        let mut totals = b"</tbody>\n<tfoot>".to_vec();
        self.table.totals.iter().for_each(|cells| self.push_row(&mut totals, cells, Style::default(), true));
        out.write_all(&totals)?;
        out.write_all(b"</tfoot>")
    }

    fn push_row(&self, html: &mut Vec<u8>, cells: &[Cell], style: Style, is_total: bool) {
        html.extend(if style.is_subtotal { "<tr class=\"subtotal\">" } else { "<tr>" }.bytes());
        for (place, shown) in self.columns.iter().enumerate() {
            let text = shown.text(cells, style);
            let text = HtmlEscape(if text.is_empty() && is_total && place == 0 { "Total" } else { &text });
            let written = match shown.column.kind {
                Kind::Text | Kind::Time => self.push_name(html, shown, &cells[shown.index], style, text),
                kind => push_figure(html, &cells[shown.index], kind, text),
            };
            written.expect("memory can be written to");
        }
        html.extend(b"</tr>\n");
    }

    fn push_name(
        &self,
        html: &mut Vec<u8>,
        shown: &Shown,
        cell: &Cell,
        style: Style,
        text: HtmlEscape,
    ) -> io::Result<()> {
        match style.depth {
            depth @ 1.. if shown.is_nested => write!(html, "<td style=\"--depth:{depth}\">")?,
            _ => html.extend(b"<td>"),
        }
        let link = match (self.site, cell) {
            (Some(site), Cell::Text(name)) if !style.is_rest && !name.is_empty() => {
                (site.drill)(&shown.column.name, name)
            }
            _ => None,
        };
        match link {
            Some(link) => write!(html, "<a href=\"{}\">{text}</a></td>", HtmlEscape(&link)),
            None => write!(html, "{text}</td>"),
        }
    }
}

fn push_figure(html: &mut Vec<u8>, cell: &Cell, kind: Kind, text: HtmlEscape) -> io::Result<()> {
    html.extend(b"<td data-value=\"");
    number::push_cell(html, cell, kind);
    write!(html, "\">{text}")?;
    if let Some(percent) = cell.number(kind).filter(|_| kind == Kind::Percent) {
        write!(html, "<i style=\"--length:{:.0}%\"></i>", percent.clamp(0.0, 100.0))?;
    }
    html.write_all(b"</td>")
}
