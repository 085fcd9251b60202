//! sreport's output as people paste it: of fixed width or parsable, and wrapped or quoted by mail.

use super::input::Input;
use super::{Error, Fault, Problem};
use crate::model::{Resource, Span, Zone};
use crate::query::Unit;
use crate::query::sreport::{Kind, TimeFormat};

const TITLES: [(&str, Kind); 6] = [
    ("cluster/account/user utilization", Kind::AccountUtilizationByUser),
    ("cluster/user/account utilization", Kind::UserUtilizationByAccount),
    ("cluster utilization", Kind::Utilization),
    ("reservation utilization", Kind::ReservationUtilization),
    ("job sizes", Kind::SizesByAccount),
    ("top ", Kind::TopUsage),
];

/// The headings of columns that hold no figure, in lower case.
const NAMES: [&str; 12] = [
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
];

/// A mail program breaks a row into no more lines than this.
const WRAPPED: usize = 4;

/// One report.
#[derive(Clone, Debug)]
pub struct Printed {
    pub kind: Kind,
    pub title: String,
    pub window: Span,
    /// The window's length does not fit its ends in the zone that it was read in.
    pub is_of_other_zone: bool,
    pub format: TimeFormat,
    /// A job report that counts jobs, not time.
    pub counts_jobs: bool,
    pub rows: Vec<Row>,
}

#[derive(Clone, Debug)]
pub struct Row {
    /// By heading, in lower case.
    pub names: Vec<(String, String)>,
    pub resource: Resource,
    pub figures: Vec<Figure>,
}

impl Row {
    pub fn name(&self, heading: &str) -> &str {
        self.names.iter().find(|(other, _)| other == heading).map_or("", |(_, name)| name)
    }

    /// The figure under a heading, which sreport may have cut short.
    pub fn figure(&self, heading: &str) -> Option<&Figure> {
        self.figures.iter().find(|figure| figure.is(heading))
    }
}

#[derive(Clone, Debug)]
pub struct Figure {
    pub heading: String,
    pub text: String,
    /// In the report's unit.
    pub amount: Option<i128>,
    /// In hundredths of a percent.
    pub percent: Option<i128>,
}

impl Figure {
    pub fn is(&self, heading: &str) -> bool {
        heading.starts_with(&self.heading.to_lowercase()) && self.heading.len() >= heading.len().min(8)
    }

    /// A figure that is cut off has neither amount nor percentage.
    fn parse(heading: &str, text: &str) -> Option<Figure> {
        let hundredths = |text: &str| {
            Some(
                (text
                    .strip_suffix('%')?
                    .replace(',', ".")
                    .parse::<f64>()
                    .ok()
                    .filter(|percent| (0.0..1e15).contains(percent))?
                    * 100.0)
                    .round() as i128,
            )
        };
        let whole = |text: &str| text.replace(',', "").parse::<u64>().ok().map(i128::from);
        let (amount, percent) = match text.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
            Some((amount, percent)) => (Some(whole(amount)?), Some(hundredths(percent)?)),
            None if text.ends_with('%') => (None, Some(hundredths(text)?)),
            None if text.starts_with(|c: char| c.is_ascii_digit()) && text.ends_with('+') => (None, None),
            None => (Some(whole(text)?), None),
        };
        Some(Figure { heading: heading.to_owned(), text: text.to_owned(), amount, percent })
    }
}

/// Every report in the input. Its times are in `zone`.
pub fn read(input: Input, zone: &Zone) -> Result<Vec<Printed>, Error> {
    let file = input.name.clone();
    let text = input.text()?.replace(['*', '`', '"'], "").replace('\u{a0}', " ");
    let lines: Vec<&str> = text.lines().map(|line| line.trim_start_matches([' ', '\t', '>']).trim_end()).collect();
    let starts: Vec<(usize, Kind)> = (0..lines.len()).filter_map(|at| Some((at, kind_at(&lines[at..])?))).collect();
    if starts.is_empty() {
        let why = "holds no report of sreport that sledger knows. Paste it with its banner, which -n leaves out";
        return Err(Error::Unrecognised { file, why });
    }
    let ends = starts.iter().skip(1).map(|&(at, _)| at).chain([lines.len()]);
    let report = |(&(start, kind), end): (&(usize, Kind), usize)| {
        report(kind, &lines[start..end], zone)
            .map_err(|fault| Fault { line: fault.line + start, ..fault }.in_file(&file))
    };
    starts.iter().zip(ends).map(report).collect()
}

fn bare(line: &str) -> &str {
    line.trim_matches(['-', ' ', ',', ';', '\t'])
}

fn kind_at(lines: &[&str]) -> Option<Kind> {
    let line = bare(lines[0]).to_lowercase();
    let &(_, kind) = TITLES.iter().find(|(title, _)| line.starts_with(title))?;
    let names_unit =
        |line: &&str| ["reported in", "units are in"].iter().any(|words| line.to_lowercase().contains(words));
    (line.contains(':') && lines.iter().take(8).any(names_unit)).then_some(kind)
}

fn report(kind: Kind, lines: &[&str], zone: &Zone) -> Result<Printed, Fault> {
    let fault = |line: usize, problem| Fault::new(line, "", lines[line.min(lines.len() - 1)].as_bytes(), problem);
    let body = lines.iter().position(|line| line.starts_with("---")).unwrap_or(lines.len());
    let banner = lines[..body].iter().map(|line| bare(line)).collect::<Vec<_>>().join(" ");
    let times: Vec<_> = banner.split(' ').filter_map(|word| word.parse::<jiff::civil::DateTime>().ok()).collect();
    let [first, last] = times[..] else { return Err(fault(0, Problem::Banner)) };
    let window = Span::new(zone.instant(first), zone.instant(last).saturating_add(1));
    let lower = banner.to_lowercase();
    let stated = lower.split_once(" secs)").and_then(|(before, _)| before.rsplit_once('(')?.1.parse::<u32>().ok());
    if window.is_empty() || stated.is_some_and(|seconds| seconds.abs_diff(window.seconds()) > 3600) {
        return Err(fault(0, Problem::Banner));
    }
    let is_of_other_zone = stated.is_some_and(|seconds| seconds != window.seconds());
    // The length is sreport's own, whichever zone it ran in.
    let window =
        Span::new(window.start, stated.map_or(window.end, |seconds| window.start.saturating_add(seconds.max(1))));
    let unit = Unit::NAMES.into_iter().find(|(name, _)| lower.contains(name)).map(|(_, unit)| unit);
    let format = TimeFormat { unit, has_percent: lower.contains("percentage") };
    let named = lower.split_once("tres type is ").and_then(|(_, rest)| rest.split(' ').next());
    let title = banner.split(&first.to_string()).next().unwrap_or("").trim().to_owned();

    let mut rest =
        lines.iter().copied().enumerate().skip(body).skip_while(|(_, line)| bare(line).is_empty()).peekable();
    let delimiter =
        rest.peek().and_then(|(_, line)| ['|', ';', '\t', ','].into_iter().find(|&mark| line.contains(mark)));
    let cells = |line: &str, mark| line.split(mark).map(|cell| cell.trim().to_owned()).collect::<Vec<String>>();
    let mut headings = match delimiter {
        Some(mark) => rest.next().map_or(Vec::new(), |(_, line)| cells(line, mark)),
        None => headings(
            &rest
                .by_ref()
                .map(|(_, line)| line)
                .take_while(|line| !line.starts_with("---"))
                .take(WRAPPED)
                .collect::<Vec<_>>()
                .join(" "),
        ),
    };
    headings.retain(|heading| !heading.is_empty());
    let table = Table { headings, resource: named.map_or(Resource::CPU, Resource::new) };
    if table.figures() == 0 || table.figures() == table.headings.len() && kind != Kind::Utilization {
        return Err(fault(body + 1, Problem::Headings));
    }
    let rows = match delimiter {
        Some(mark) => {
            let rows = rest
                .filter(|(_, line)| !bare(line).is_empty())
                .take_while(|(_, line)| line.matches(mark).count() * 2 >= table.headings.len());
            rows.map(|(at, line)| {
                table.row(cells(line, mark)).ok_or_else(|| fault(at, Problem::Misfit(table.headings.len())))
            })
            .collect()
        }
        None => table.rows(rest).map_err(|at| fault(at, Problem::Misfit(table.headings.len()))),
    };
    Ok(Printed {
        kind,
        title,
        window,
        is_of_other_zone,
        format,
        counts_jobs: lower.contains("number of jobs"),
        rows: rows?,
    })
}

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

struct Table {
    headings: Vec<String>,
    /// That of rows which name none.
    resource: Resource,
}

impl Table {
    fn figures(&self) -> usize {
        self.headings.iter().filter(|heading| !is_name(heading)).count()
    }

    fn row(&self, cells: Vec<String>) -> Option<Row> {
        let mut row = Row { names: Vec::new(), resource: self.resource.clone(), figures: Vec::new() };
        for (heading, cell) in self.headings.iter().zip(cells.get(..self.headings.len())?) {
            match heading.to_lowercase() {
                name if name == "tres name" => row.resource = Resource::new(cell),
                name if is_name(&name) => row.names.push((name, cell.clone())),
                _ => row.figures.push(Figure::parse(heading, cell)?),
            }
        }
        Some(row)
    }

    /// The rows of a table of fixed width, whose spaces cannot be trusted. Fails with the line of a damaged row.
    fn rows<'a>(&self, lines: impl Iterator<Item = (usize, &'a str)>) -> Result<Vec<Row>, usize> {
        let (mut rows, mut words, mut wrapped): (Vec<Row>, Vec<&str>, usize) = Default::default();
        let (mut has_gap, mut first_words, mut first_line) = (false, Vec::new(), 0);
        for (at, line) in lines.filter(|(_, line)| !line.starts_with("---")) {
            let Some(first) = line.split_whitespace().next() else {
                has_gap = true;
                continue;
            };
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
            match joined.last_mut().filter(|last| last.ends_with(',')) {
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
            .filter(|&spare| spare == 0 || (proper.is_some() && spare <= 4))?;
        let mut words = joined.into_iter();
        let cell = |column| {
            let count =
                if Some(column) == proper { spare } else { usize::from(!(lacks_login && Some(column) == login)) };
            words.by_ref().take(count).collect::<Vec<_>>().join(" ")
        };
        Some((0..self.headings.len()).map(cell).collect())
    }
}
