//! One self-contained page. Charts are drawn here as SVG, so they need no script and print as they look.

mod charts;
mod table;

use std::io::{self, Write};
use std::sync::LazyLock;

use minijinja::Environment;
use serde::Serialize;

use self::table::{Frame, Sheet};
use super::{printable, printable_lines};
use crate::reports::{Audience, Block, Document};

/// Where the template leaves room for a table's rows. Escaped text has no `<`, so no name can pass for it.
const ROWS: &str = "<!--rows-->";

/// The address that shows more of one name in one column, if there is more.
pub type Drill<'a> = dyn Fn(&str, &str) -> Option<String> + Sync + 'a;

/// What the server adds to a page.
#[derive(Serialize)]
pub struct Site<'a> {
    pub views: Vec<Link>,
    /// The filters in force, each with the link that removes it.
    pub filters: Vec<Link>,
    pub downloads: Vec<Link>,
    pub inputs: Vec<Input>,
    #[serde(skip)]
    pub drill: &'a Drill<'a>,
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
    Table(Frame),
}

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    // The ending makes the engine escape every value.
    templates.add_template("page.html", include_str!("page.html")).expect("the template is valid");
    templates
});

pub fn write<'a>(document: &'a Document, site: Option<&'a Site>, out: &mut dyn Write) -> io::Result<()> {
    let mut sheets = Vec::new();
    let part = |block: &'a Block| match block {
        Block::Heading(text) => Some(Part::Heading { text: printable(text).into() }),
        Block::Text(text) => {
            Some(Part::Text { text: printable_lines(text).into(), is_verbatim: text.starts_with("  ") })
        }
        Block::Table(table) => (table.audience != Audience::Programs && table.rows.count() > 0)
            .then(|| Part::Table(sheets.push_mut(Sheet::new(table, site)).frame())),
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
    let text = template.render(minijinja::value::Serde(page)).map_err(io::Error::other)?;
    for (index, piece) in text.split(ROWS).enumerate() {
        out.write_all(piece.as_bytes())?;
        sheets.get(index).map_or(Ok(()), |sheet| sheet.write(out))?;
    }
    Ok(())
}
