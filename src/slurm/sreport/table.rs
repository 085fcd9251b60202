//! The table of a pasted report, whose lines may have been wrapped, and some of its rows cut out.

use super::{Figure, Row, bare};
use crate::model::Resource;
use crate::query::sreport::Kind;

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

/// How the headers that are long enough to be wrapped end.
const LAST_WORDS: [&str; 5] = ["cluster", "energy", "used", "reported", "idle"];

/// A mail program breaks a row into no more lines than this.
const WRAPPED: usize = 4;
/// And it makes no line narrower than this.
const NARROWEST: usize = 60;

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

fn words<'a>(lines: &[Line<'a>]) -> Vec<&'a str> {
    lines.iter().flat_map(|(_, line)| line.split_whitespace()).collect()
}

/// Whether a line stands for rows that were cut out, as `...` and `[snip]` do.
fn is_elision(line: &str) -> bool {
    line.starts_with(['[', '<', '(', '.', '…'])
}

pub struct Table {
    kind: Kind,
    headings: Vec<String>,
    delimiter: Option<char>,
    /// That of rows which name none.
    resource: Resource,
}

impl Table {
    /// Reads the header, and returns the lines after it.
    pub fn of<'a, 'b>(lines: &'a [Line<'b>], kind: Kind, resource: Resource) -> (Table, &'a [Line<'b>]) {
        let first = lines.first().map_or("", |(_, line)| line);
        let delimiter = ['|', ';', '\t', ','].into_iter().find(|&mark| first.contains(mark));
        let goes_on = |line @ (_, text): &&Line| match delimiter {
            Some(_) => *line == &lines[0] || LAST_WORDS.iter().any(|word| bare(text).to_lowercase().ends_with(word)),
            None => !text.starts_with("---"),
        };
        let (header, rest) = lines.split_at(lines.iter().take(WRAPPED).take_while(goes_on).count());
        let header = header.iter().map(|&(_, line)| line).collect::<Vec<_>>().join(" ");
        let mut headings = delimiter.map_or_else(|| headings(&header), |mark| cells(&header, mark));
        headings.retain(|heading| !heading.is_empty());
        (Table { kind, headings, delimiter, resource }, rest)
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

    fn delimited_rows(&self, mut lines: &[Line], mark: char) -> Result<Vec<Row>, usize> {
        let is_like_row = |(_, line): &Line| line.matches(mark).count() * 2 >= self.width();
        let (mut rows, widest) = (Vec::new(), lines.iter().map(|(_, line)| line.len()).max().unwrap_or(0));
        while let [first @ (at, line), rest @ ..] = lines {
            lines = match self.delimited_row(lines, mark, widest) {
                _ if bare(line).is_empty() || (is_elision(line) && !is_like_row(first)) => rest,
                Some((row, rest)) => {
                    rows.push(row);
                    rest
                }
                None if is_like_row(first) || (rows.is_empty() && mark == '|' && rest.iter().any(is_like_row)) => {
                    return Err(*at);
                }
                None => break,
            };
        }
        Ok(rows)
    }

    /// The row that begins on the first line, and the lines after it.
    fn delimited_row<'a, 'b>(&self, lines: &'a [Line<'b>], mark: char, widest: usize) -> Option<(Row, &'a [Line<'b>])> {
        let marks = |text: &str| text.matches(mark).count();
        // A break at a fixed width can fall inside the last figure.
        let is_broken = |length: usize| {
            let is_figure = |(_, next): &Line| {
                !next.is_empty()
                    && next.trim_end_matches(mark).chars().all(|c| c.is_ascii_digit() || "(.%)".contains(c))
            };
            lines[length - 1].1.len() >= widest.max(NARROWEST)
                && lines.get(length).is_some_and(|next| is_figure(next) && next.1.contains(|c| c != '.'))
        };
        (1..=WRAPPED.min(lines.len())).filter(|_| marks(lines[0].1) > 0).find_map(|length| {
            let text: String = lines[..length].iter().map(|&(_, line)| line).collect();
            let is_one_row = !is_broken(length)
                && (length == 1 || marks(&text) <= self.width() - usize::from(!text.ends_with(mark)));
            Some((self.row(cells(&text, mark)).filter(|_| is_one_row)?, &lines[length..]))
        })
    }

    /// The rows of a table of fixed width, whose spaces cannot be trusted.
    fn spaced_rows(&self, lines: &[Line]) -> Result<Vec<Row>, usize> {
        // The first words of the rows so far, which are usually their cluster.
        let (mut rows, mut openers): (Vec<Row>, Vec<&str>) = Default::default();
        let (mut pending, mut has_gap) = (Vec::<Line>::new(), false);
        for &(at, line) in lines.iter().filter(|(_, line)| !line.starts_with("---")) {
            let Some(first) = line.split_whitespace().next() else {
                has_gap = true;
                continue;
            };
            // What came before a row without making one was a remark.
            if openers.contains(&first) && !words(&pending).first().is_some_and(|word| openers.contains(word)) {
                pending.clear();
            }
            if pending.is_empty() && is_elision(line) {
                continue;
            }
            // What follows a blank line is the rest of the mail, unless it begins as a row did.
            if pending.is_empty()
                && ((has_gap && !rows.is_empty() && !openers.contains(&first)) || first.ends_with(['$', '#']))
            {
                break;
            }
            pending.push((at, line));
            has_gap = false;
            let words = words(&pending);
            // The more words a Proper Name may have, the more sentences pass for rows.
            let longest_name = if openers.contains(&words[0]) { 8 } else { 4 };
            if let Some(row) = self.deal(&words, longest_name).and_then(|cells| self.row(cells)) {
                rows.push(row);
                openers.extend((!openers.contains(&words[0])).then_some(words[0]));
                pending.clear();
            } else if pending.len() >= WRAPPED {
                break;
            }
        }
        // Prose may follow an empty table too, but it has no figure where a row's would be.
        let words = words(&pending);
        let has_figure =
            words.iter().skip(2).any(|word| Figure::parse("", word).is_some_and(|figure| figure.percent.is_some()));
        let ends_in_figure = words.len() > 2 && words.last().is_some_and(|word| Figure::parse("", word).is_some());
        let is_damaged = words.first().is_some_and(|first| openers.contains(first));
        if is_damaged || (rows.is_empty() && (has_figure || ends_in_figure)) { Err(pending[0].0) } else { Ok(rows) }
    }

    /// Deals words out to columns. An account's row has no Login, and Proper Name takes what no other column needs.
    fn deal(&self, words: &[&str], longest_name: usize) -> Option<Vec<String>> {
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
        let lacks_login = self.kind == Kind::AccountUtilizationByUser && login.is_some() && joined.len() + 1 == needed;
        let spare = (joined.len() + usize::from(lacks_login))
            .checked_sub(needed)
            .filter(|&spare| spare == 0 || (proper.is_some() && spare <= longest_name))?;
        let mut words = joined.into_iter();
        let cell = |column| {
            let count =
                if Some(column) == proper { spare } else { usize::from(!(lacks_login && Some(column) == login)) };
            words.by_ref().take(count).collect::<Vec<_>>().join(" ")
        };
        Some((0..self.headings.len()).map(cell).collect())
    }
}
