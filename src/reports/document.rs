//! What a report says, apart from how it is shown.

use std::borrow::Cow;

use rust_decimal::Decimal;

use super::overview::Overview;
use crate::model::Span;
use crate::query::Question;

#[derive(Default)]
pub struct Document {
    pub command: &'static str,
    pub title: String,
    /// The lines under the title: the window, the zone and the filters.
    pub subtitles: Vec<String>,
    /// The same for programs, as names and values.
    pub about: Vec<(&'static str, String)>,
    pub blocks: Vec<Block>,
    /// The arithmetic behind the figures, as lines.
    pub explanation: Vec<String>,
    pub notes: Vec<String>,
    /// A check found something, which is exit status 1.
    pub has_finding: bool,
    pub overview: Option<Overview>,
}

impl Document {
    pub fn new(command: &'static str, title: impl Into<String>) -> Document {
        Document { command, title: title.into(), ..Document::default() }
    }

    /// A document that says which window, zone, unit and filters it is for.
    pub fn on(command: &'static str, title: String, question: &Question, window: Span) -> Document {
        let zone = &question.calendar.zone;
        let moment = |time| zone.slurm(time).replace('T', " ");
        let mut document = Document::new(command, title);
        document.subtitles.push(format!("{} to {} ({})", moment(window.start), moment(window.end), zone.name()));
        let filters = question.filters.describe();
        document.subtitles.extend((!filters.is_empty()).then(|| format!("Only {}", filters.join("; "))));
        document.about = vec![
            ("start", zone.rfc3339(window.start)),
            ("end", zone.rfc3339(window.end)),
            ("timezone", zone.name().to_owned()),
            ("unit", question.unit.name().to_owned()),
        ];
        document
    }

    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table));
    }

    pub fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub fn text(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Text(text.into()));
    }

    /// The tables for programs. Formats that hold only one take the first.
    pub fn data(&self) -> impl Iterator<Item = &Table> {
        self.blocks.iter().filter_map(|block| match block {
            Block::Table(table) if table.audience != Audience::People => Some(table),
            _ => None,
        })
    }
}

pub enum Block {
    Heading(String),
    /// A paragraph. One that begins with spaces is a formula or a command, and is not wrapped.
    Text(String),
    Table(Table),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    All,
    /// The terminal and HTML.
    People,
    /// Every other format.
    Programs,
}

/// What a column's cells are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// A date, or RFC 3339.
    Time,
    /// An integer that is shown divided by this.
    Amount(i128),
    /// The same, with all of its six decimals also for people.
    Exact(i128),
    Real,
    Percent,
    Money,
}

impl Kind {
    pub const COUNT: Kind = Kind::Exact(1);

    pub fn is_number(self) -> bool {
        !matches!(self, Kind::Text | Kind::Time)
    }

    pub fn divisor(self) -> i128 {
        if let Kind::Amount(divisor) | Kind::Exact(divisor) = self { divisor } else { 1 }
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    /// What programs call it.
    pub name: String,
    pub title: String,
    pub kind: Kind,
    pub audience: Audience,
    /// The one GPU type that the column is about.
    pub gpu_type: Option<String>,
}

impl Column {
    pub fn new(name: impl Into<String>, title: impl Into<String>, kind: Kind) -> Column {
        Column { name: name.into(), title: title.into(), kind, audience: Audience::All, gpu_type: None }
    }

    /// A column whose title is its name in words.
    pub fn named(name: &str, kind: Kind) -> Column {
        let title = match name {
            "qos" => "QOS".to_owned(),
            "wckey" => "WCKey".to_owned(),
            "gpu-type" => "GPU type".to_owned(),
            "tres" => "Resource".to_owned(),
            _ => name[..1].to_uppercase() + &name[1..].replace(['_', '-'], " "),
        };
        Column::new(name.replace('-', "_"), title, kind)
    }

    pub fn text(name: &str) -> Column {
        Column::named(name, Kind::Text)
    }

    pub fn only_for(self, audience: Audience) -> Column {
        Column { audience, ..self }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Cell<'a> {
    /// Unknown, or without meaning. Never zero.
    #[default]
    Empty,
    Text(Cow<'a, str>),
    Integer(i128),
    Real(f64),
    Money(Decimal),
}

impl Cell<'_> {
    pub fn percent(part: i128, whole: i128) -> Cell<'static> {
        if whole == 0 { Cell::Empty } else { Cell::Real(part as f64 / whole as f64 * 100.0) }
    }

    /// The number that the cell shows in a column of this kind.
    pub fn number(&self, kind: Kind) -> Option<f64> {
        match *self {
            Cell::Integer(value) => Some(value as f64 / kind.divisor() as f64),
            Cell::Real(value) => Some(value),
            Cell::Money(value) => value.to_string().parse().ok(),
            Cell::Empty | Cell::Text(_) => None,
        }
    }
}

macro_rules! cells_from {
    ($($source:ty => $make:expr,)*) => {
        $(impl<'a> From<$source> for Cell<'a> {
            fn from(value: $source) -> Cell<'a> {
                $make(value)
            }
        })*
    };
}

cells_from! {
    &'a str => |text| Cell::Text(Cow::Borrowed(text)),
    String => |text| Cell::Text(Cow::Owned(text)),
    i128 => Cell::Integer,
    u64 => |count| Cell::Integer(i128::from(count)),
    u32 => |count| Cell::Integer(i128::from(count)),
    usize => |count| Cell::Integer(count as i128),
    f64 => Cell::Real,
    Decimal => Cell::Money,
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Cell<'a> {
        value.map_or(Cell::Empty, Into::into)
    }
}

/// How people are shown a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Style {
    /// How far its account is indented.
    pub depth: u8,
    pub is_estimated: bool,
    /// The window cuts its period short.
    pub is_partial: bool,
    pub is_subtotal: bool,
    /// It sums the groups that `--top` leaves out.
    pub is_rest: bool,
}

/// Rows are made as they are written, since a result may have millions.
pub trait Rows: Send + Sync {
    fn count(&self) -> usize;

    /// Adds one cell for each column to `cells`.
    fn fill<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Style;
}

pub type Row = Vec<Cell<'static>>;

impl Rows for Vec<Row> {
    fn count(&self) -> usize {
        self.len()
    }

    fn fill<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Style {
        cells.extend(self[index].iter().cloned());
        Style::default()
    }
}

pub struct Table {
    /// Its key in JSON.
    pub name: &'static str,
    pub audience: Audience,
    pub columns: Vec<Column>,
    pub rows: Box<dyn Rows>,
    pub totals: Vec<Row>,
}

impl Table {
    pub fn new(columns: Vec<Column>, rows: impl Rows + 'static) -> Table {
        Table { name: "rows", audience: Audience::All, columns, rows: Box::new(rows), totals: Vec::new() }
    }

    pub fn only_for(self, audience: Audience) -> Table {
        Table { audience, ..self }
    }

    /// The columns that `audience` sees, with their indexes.
    pub fn columns_for(&self, audience: Audience) -> Vec<(usize, &Column)> {
        self.columns
            .iter()
            .enumerate()
            .filter(|(_, column)| [Audience::All, audience].contains(&column.audience))
            .collect()
    }

    /// Calls `visit` for each of these rows.
    pub fn each<'a, E>(
        &'a self,
        rows: std::ops::Range<usize>,
        mut visit: impl FnMut(&[Cell<'a>], Style) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut cells = Vec::with_capacity(self.columns.len());
        rows.into_iter().try_for_each(|index| {
            cells.clear();
            let style = self.rows.fill(index, &mut cells);
            visit(&cells, style)
        })
    }
}

/// A row from values of any kind that a cell can hold.
#[macro_export]
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::reports::Cell::from($value)),*] };
}
