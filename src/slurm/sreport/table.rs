//! The table of a pasted report, whose lines may have been wrapped, and some of its rows cut out.

use super::{Figure, Row, bare};
use crate::model::Resource;

/// Stands for a comma between quotes, which separates no cells.
pub const INNER_COMMA: &str = "\u{1f}";

/// The headings of columns that hold no figure, in lower case.
const NAMES: [&str; 14] = [
    "cluster",
    "account",
    "login",
    "proper name",
    "tres name",
    "name",
    "start",
    "end",
    "partition",
    "qos",
    "nodes",
    "flags",
    "totaltime",
    "tres time",
];

/// A mail program breaks a row into no more lines than this.
const WRAPPED: usize = 4;

/// A line, after its number.
type Line<'a> = (usize, &'a str);

/// The headings in a header, some of which have several words.
fn headings(header: &str) -> Vec<String> {
    let mut headings: Vec<String> = Vec::new();
    for word in header.split_whitespace() {
        let goes_on = |last: &&mut String| {
            matches!(last.to_lowercase().as_str(), "proper" | "tres" | "plnd" | "over" | "total" | "%" | "% of" | ">=")
                || (last.ends_with(|c: char| c.is_ascii_digit())
                    && !word.starts_with(|c: char| c.is_ascii_digit() || c == '>'))
        };
        match headings.last_mut().filter(goes_on) {
            Some(last) => last.extend([" ", word]),
            None => headings.push(word.to_owned()),
        }
    }
    headings
}

fn is_name(heading: &str) -> bool {
    NAMES.contains(&heading.to_lowercase().as_str())
}

fn cells(line: &str, mark: char) -> Vec<String> {
    line.split(mark).map(|cell| cell.trim().to_owned()).collect()
}

pub struct Table {
    headings: Vec<String>,
    delimiter: Option<char>,
    /// That of rows which name none.
    resource: Resource,
}

impl Table {
    /// Reads the header, and returns the lines after it.
    pub fn of<'a, 'b>(lines: &'a [Line<'b>], resource: Resource) -> (Table, &'a [Line<'b>]) {
        let first = lines.first().map_or("", |(_, line)| line);
        let delimiter = ['|', ';', '\t', ','].into_iter().find(|&mark| first.contains(mark));
        let goes_on = |(_, line): &&Line| match delimiter {
            Some(mark) => line.contains(mark) && cells(line, mark).iter().all(|cell| Figure::parse("", cell).is_none()),
            None => !line.starts_with("---"),
        };
        let (header, rest) = lines.split_at(lines.iter().take(WRAPPED).take_while(goes_on).count());
        let header = header.iter().map(|&(_, line)| line).collect::<Vec<_>>().join(" ");
        let mut headings = delimiter.map_or_else(|| headings(&header), |mark| cells(&header, mark));
        headings.retain(|heading| !heading.is_empty());
        (Table { headings, delimiter, resource }, rest)
    }

    pub fn width(&self) -> usize {
        self.headings.len()
    }

    pub fn figures(&self) -> usize {
        self.headings.iter().filter(|heading| !is_name(heading)).count()
    }

    /// Fails with the line of a damaged row.
    pub fn rows(&self, lines: &[Line]) -> Result<Vec<Row>, usize> {
        self.delimiter.map_or_else(|| self.spaced_rows(lines), |mark| self.delimited_rows(lines, mark))
    }

    fn row(&self, cells: Vec<String>) -> Option<Row> {
        let mut row = Row { names: Vec::new(), resource: self.resource.clone(), figures: Vec::new() };
        for (heading, cell) in self.headings.iter().zip(cells.get(..self.headings.len())?) {
            let cell = &cell.replace(INNER_COMMA, ",");
            match heading.to_lowercase() {
                name if name == "tres name" => row.resource = Resource::new(cell),
                name if is_name(&name) => row.names.push((name, cell.clone())),
                _ => row.figures.push(Figure::parse(heading, cell)?),
            }
        }
        Some(row)
    }

    fn delimited_rows(&self, lines: &[Line], mark: char) -> Result<Vec<Row>, usize> {
        let is_short = |text: &str| {
            text.matches(mark).count() + 1 < self.width()
                || text.ends_with(mark) && self.row(cells(text, mark)).is_none()
        };
        let is_end_of_figure = |line: &str| {
            line.chars().all(|c| c.is_ascii_digit() || "(.%)".contains(c) || c == mark)
                && line.contains(|c: char| c.is_ascii_digit() || "%)".contains(c))
                && line.matches(mark).count() < 2
        };
        let (mut rows, mut lines, mut is_past_prose) = (Vec::new(), lines.iter().peekable(), false);
        while let Some(&(at, line)) = lines.next() {
            if bare(line).is_empty() {
                continue;
            }
            if line.matches(mark).count() * 2 < self.width() {
                is_past_prose = true;
                continue;
            }
            let mut text = line.to_owned();
            for _ in 1..WRAPPED {
                let is_rest = |(_, next): &&Line| is_end_of_figure(next) || is_short(&text) && is_short(next);
                text.extend(lines.next_if(is_rest).map(|&(_, next)| next));
            }
            match self.row(cells(&text, mark)) {
                Some(row) => rows.push(row),
                None if is_past_prose => {}
                None => return Err(at),
            }
        }
        Ok(rows)
    }

    /// The rows of a table of fixed width, whose spaces cannot be trusted.
    fn spaced_rows(&self, lines: &[Line]) -> Result<Vec<Row>, usize> {
        let (mut rows, mut words, mut wrapped): (Vec<Row>, Vec<&str>, usize) = Default::default();
        let (mut has_gap, mut first_words, mut first_line) = (false, Vec::new(), 0);
        for &(at, line) in lines.iter().filter(|(_, line)| !line.starts_with("---")) {
            let Some(first) = line.split_whitespace().next() else {
                has_gap = true;
                continue;
            };
            // A remark stands where rows were cut out.
            if first_words.contains(&first) && words.first().is_some_and(|first| !first_words.contains(first)) {
                (words, wrapped) = Default::default();
            }
            if words.is_empty() && first.starts_with(['[', '<', '(', '.', '…']) {
                continue;
            }
            if words.is_empty() {
                // What follows a blank line is the rest of the mail, unless it begins as a row did.
                if (has_gap && !rows.is_empty() && !first_words.contains(&first)) || first.ends_with(['$', '#']) {
                    break;
                }
                first_line = at;
            }
            words.extend(line.split_whitespace());
            (wrapped, has_gap) = (wrapped + 1, false);
            if let Some(row) = self.deal(&words).and_then(|cells| self.row(cells)) {
                rows.push(row);
                first_words.extend((!first_words.contains(&words[0])).then_some(words[0]));
                (words, wrapped) = Default::default();
            } else if wrapped >= WRAPPED {
                break;
            }
        }
        // Prose may follow an empty table too, but it has no figure where a row's would be.
        let has_figure =
            words.iter().skip(2).any(|word| Figure::parse("", word).is_some_and(|figure| figure.percent.is_some()));
        let ends_in_figure = words.len() > 2 && words.last().is_some_and(|word| Figure::parse("", word).is_some());
        let is_damaged = words.first().is_some_and(|first| first_words.contains(first));
        if is_damaged || (rows.is_empty() && (has_figure || ends_in_figure)) { Err(first_line) } else { Ok(rows) }
    }

    /// Deals words out to columns. Login may be empty, and Proper Name takes what no other column needs.
    fn deal(&self, words: &[&str]) -> Option<Vec<String>> {
        let mut joined: Vec<String> = Vec::new();
        for word in words {
            match joined.last_mut().filter(|last| last.ends_with(',') || last.ends_with(INNER_COMMA)) {
                Some(accounts) => accounts.extend([" ", word]),
                None => joined.push((*word).to_owned()),
            }
        }
        let place = |name: &str| self.headings.iter().position(|heading| heading.eq_ignore_ascii_case(name));
        let (login, proper) = (place("login"), place("proper name"));
        let needed = self.headings.len() - usize::from(proper.is_some());
        let lacks_login = login.is_some() && joined.len() + 1 == needed;
        let spare = (joined.len() + usize::from(lacks_login))
            .checked_sub(needed)
            .filter(|&spare| spare == 0 || (proper.is_some() && spare <= 8))?;
        let mut words = joined.into_iter();
        let cell = |column| {
            let count =
                if Some(column) == proper { spare } else { usize::from(!(lacks_login && Some(column) == login)) };
            words.by_ref().take(count).collect::<Vec<_>>().join(" ")
        };
        Some((0..self.headings.len()).map(cell).collect())
    }
}
