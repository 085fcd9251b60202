//! sreport's output as people paste it: of fixed width or parsable, and wrapped or quoted by mail.

mod table;

use self::table::{INNER_COMMA, Table};
use super::input::Input;
use super::{Error, Fault, Problem};
use crate::model::time::HOUR;
use crate::model::{Resource, Span, Time, Zone};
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
    pub fn has(&self, heading: &str) -> bool {
        self.names.iter().any(|(other, _)| other == heading)
    }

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
        // A line break may have fallen inside a word.
        let own = self.heading.to_lowercase().replace(' ', "");
        heading.replace(' ', "").starts_with(&own) && self.heading.len() >= heading.len().min(8)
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
        let whole =
            |text: &str| text.strip_suffix(".0").unwrap_or(text).replace(',', "").parse::<u64>().ok().map(i128::from);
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
    let lines: Vec<String> = input.text()?.lines().map(tidy).collect();
    let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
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

/// A line without the marks of mail, chat and spreadsheets.
fn tidy(line: &str) -> String {
    let is_one_cell = line.matches('"').count() == 2 && line.starts_with('"') && line.trim_end().ends_with('"');
    let piece = |(index, piece): (usize, &str)| {
        if index % 2 == 1 && !is_one_cell { piece.replace(',', INNER_COMMA) } else { piece.to_owned() }
    };
    let line: String = line.replace(['*', '`'], "").replace('\u{a0}', " ").split('"').enumerate().map(piece).collect();
    let text = line.trim_start_matches([' ', '\t', '>']).trim_end();
    // A wrapped header may go on with ">= 1000 CPUs".
    if text.starts_with("= ") { format!(">{text}") } else { text.to_owned() }
}

fn bare(line: &str) -> &str {
    line.trim_matches(['-', ' ', ',', ';', '|', '\t'])
}

fn kind_at(lines: &[&str]) -> Option<Kind> {
    let line = bare(lines[0]).to_lowercase();
    let &(_, kind) = TITLES.iter().find(|(title, _)| line.starts_with(title))?;
    let names_unit =
        |line: &&str| ["reported in", "units are in"].iter().any(|words| line.to_lowercase().contains(words));
    let is_date =
        |next: &&str| next.split(' ').next().is_some_and(|word| word.parse::<jiff::civil::DateTime>().is_ok());
    ((line.contains(':') || lines.get(1).is_some_and(is_date)) && lines.iter().take(8).any(names_unit)).then_some(kind)
}

fn report(kind: Kind, lines: &[&str], zone: &Zone) -> Result<Printed, Fault> {
    let fault = |line: usize, problem| {
        Fault::new(line, "", lines[line.min(lines.len() - 1)].replace(INNER_COMMA, ",").as_bytes(), problem)
    };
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
    // The length is sreport's own, whichever zone it ran in. It also settles a time that occurs twice.
    let length = stated.map_or(window.seconds(), |seconds| seconds.max(1));
    let lasting = |start: Time| Span::new(start, start.saturating_add(length));
    let fits = |span: &Span| (zone.civil(span.start), zone.civil(span.end - 1)) == (first, last);
    let fitting = [window.start, window.start.saturating_add(HOUR)].map(lasting).into_iter().find(fits);
    let (is_of_other_zone, window) = (stated.is_some() && fitting.is_none(), fitting.unwrap_or(lasting(window.start)));
    let unit = Unit::NAMES.into_iter().find(|(name, _)| lower.contains(name)).map(|(_, unit)| unit);
    let format = TimeFormat { unit, has_percent: lower.contains("percentage") };
    let named = lower.split_once("tres type is ").and_then(|(_, rest)| rest.split(' ').next());
    let title = banner.split(&first.to_string()).next().unwrap_or("").trim().to_owned();

    let is_double_spaced = lines.get(1).is_some_and(|line| line.is_empty());
    let is_spacing = |&(at, line): &(usize, &str)| is_double_spaced && line.is_empty() && !lines[at - 1].is_empty();
    let rest = lines.iter().copied().enumerate().skip(body).filter(|line| !is_spacing(line));
    let rest: Vec<_> = rest.skip_while(|(_, line)| bare(line).is_empty()).collect();
    let (table, rest) = Table::of(&rest, kind, named.map_or(Resource::CPU, Resource::new));
    if table.figures() == 0 || table.figures() == table.width() && kind != Kind::Utilization {
        return Err(fault(body + 1, Problem::Headings));
    }
    let rows = table.rows(rest).map_err(|at| fault(at, Problem::Misfit(table.width())));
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
