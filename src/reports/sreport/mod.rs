//! sreport's six reports, with its counting rules, its columns and its order of rows.

mod fields;
mod sizes;
mod users;
mod utilization;

use super::{Error, notes};
use crate::model::{Resource, Span};
use crate::query::sreport::{Kind, Request, TimeFormat};
use crate::query::{self, Filters, Question};
use crate::rollup::{self, Rollup};
use crate::source::{Data, Source, some_of};
use crate::usage::Selector;

/// A report, ready to be laid out.
#[derive(Default)]
pub struct Sheet {
    pub banner: Vec<String>,
    /// Each column's heading and width. A negative width aligns to the left.
    pub columns: Vec<(String, i32)>,
    pub rows: Vec<Vec<Entry>>,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub enum Entry {
    /// Is cut to its column.
    Text(String),
    /// Overflows its column.
    Whole(String),
}

/// What every report works from.
struct Context<'a> {
    request: &'a Request,
    rollup: Rollup<'a>,
    /// The window as sreport rounds it. The rollup's is the part that has been rolled up.
    window: Span,
}

pub fn sreport(source: &Source, question: &Question, request: &Request) -> Result<Sheet, Error> {
    let calendar = &question.calendar;
    let window = rollup::window(request.start, request.end, calendar, question.now);
    let reads_jobs = matches!(request.kind, Kind::SizesByAccount | Kind::ReservationUtilization);
    let clusters = request.filters.of_clusters();
    let filters = if request.kind == Kind::SizesByAccount {
        Filters { accounts: Vec::new(), ..request.filters.clone() }
    } else {
        clusters.clone()
    };
    let load = |window: Span| {
        let question = Question { filters: clusters.clone(), ..question.clone() }.during(window);
        let needs = query::Needs { fields: rollup::needs().fields | Selector::fields(&filters), ..rollup::needs() };
        source.load(&question, rollup::TOPICS, |_| needs)
    };
    let mut data = load(window)?;
    if request.kind == Kind::ReservationUtilization && matches!(source, Source::Live(_)) {
        data = load(utilization::reach(&data, window))?;
    }

    let mut remarks = data.notes.clone();
    let resources = resources(request, &data, &mut remarks)?;
    let rolled = if reads_jobs { window } else { rollup::finished(window, calendar, question.now) };
    if rolled != window {
        remarks.push(format!(
            "As in sreport, the time from {} is left out: it is not rolled up yet.",
            calendar.zone.plain(rolled.end)
        ));
    }
    if [(request.start, window.start), (request.end, window.end)]
        .iter()
        .any(|(asked, used)| asked.is_some_and(|asked| asked != *used))
    {
        remarks.push(format!(
            "As in sreport, the window is whole hours: {}. `sledger report` takes it as given.",
            calendar.zone.plain_span(window)
        ));
    }
    let context = Context {
        request,
        window,
        rollup: Rollup {
            data: &data,
            calendar,
            resources: &resources,
            window: rolled,
            filters: &filters,
            names_jobs: false,
        },
    };
    let mut sheet = match request.kind {
        Kind::Utilization => utilization::of_clusters(&context)?,
        Kind::ReservationUtilization => utilization::of_reservations(&context)?,
        Kind::SizesByAccount => sizes::sizes(&context)?,
        _ => users::usage(&context)?,
    };
    remarks.extend(sheet.rows.is_empty().then(|| format!("No rows match in {}. {}", data.origin, notes::ASK_DOCTOR)));
    sheet.notes.splice(0..0, remarks);
    Ok(sheet)
}

/// The resources that get a line each. Without `-T`, the user reports also have a column for energy.
fn resources(request: &Request, data: &Data, notes: &mut Vec<String>) -> Result<Vec<Resource>, Error> {
    let tracked = || data.facts.all().find_map(|cluster| cluster.settings.latest()?.tracked());
    let asked = match &request.tres {
        None => return Ok(vec![Resource::CPU]),
        Some(all) if all.is_empty() => tracked().ok_or(query::Error::Conflict(
            "-T ALL needs AccountingStorageTRES. Add slurm.conf, or name the resources",
        ))?,
        Some(asked) => asked.clone(),
    };
    let is_refused = request.kind == Kind::Utilization || request.time_format.has_percent;
    let (mut known, mut unknown) = (Vec::new(), Vec::new());
    for resource in asked {
        match data.check_recorded_anywhere(&resource) {
            _ if resource == Resource::NODE && is_refused && request.tres == Some(Vec::new()) => {}
            _ if resource == Resource::NODE && is_refused => {
                return Err(query::Error::Conflict(
                    "as in sreport, -T node has no percentage or utilization, since jobs share nodes",
                )
                .into());
            }
            Err(error) if resource != Resource::ENERGY => unknown.push((resource.name().to_owned(), error)),
            _ if known.contains(&resource) => {}
            _ => known.push(resource),
        }
    }
    if known.is_empty() && !unknown.is_empty() {
        return Err(unknown.swap_remove(0).1.into());
    }
    let names: Vec<&String> = unknown.iter().map(|(name, _)| name).collect();
    notes.extend((!names.is_empty()).then(|| format!("Left out, as Slurm does not record them: {}.", some_of(&names))));
    Ok(known)
}

impl Context<'_> {
    /// The first line of the banner. Its end is the last second that is included.
    fn title(&self, title: &str, with_length: bool) -> String {
        let (zone, window) = (&self.rollup.calendar.zone, self.window);
        let length = if with_length { format!(" ({} secs)", window.seconds()) } else { String::new() };
        format!("{title} {} - {}{length}", zone.slurm(window.start), zone.slurm(window.end - 1))
    }

    fn unit_line(&self) -> String {
        let of_any = self.request.tres.is_some() || self.request.kind == Kind::ReservationUtilization;
        let word = if self.request.time_format.unit.is_none() {
            ""
        } else if of_any {
            "TRES "
        } else {
            "CPU "
        };
        format!("Usage reported in {word}{}", self.request.time_format.name())
    }

    fn figure(&self, seconds: i128, total: i128) -> Entry {
        Entry::Text(figure(self.request.time_format, seconds, total))
    }

    /// The width that sreport gives a column whose largest figure has these seconds.
    fn width(&self, seconds: i128) -> i32 {
        seconds.to_string().len().max(8) as i32 + if self.request.time_format.is_double() { 9 } else { 0 }
    }
}

/// Like C's printf, Rust rounds a double that lies halfway to the even digit.
fn figure(format: TimeFormat, seconds: i128, total: i128) -> String {
    let percent = format!("{:.2}%", seconds as f64 / total.max(1) as f64 * 100.0);
    let amount = match format.unit {
        None => return percent,
        Some(query::Unit::Seconds) => seconds.to_string(),
        Some(unit) => format!("{:.0}", seconds as f64 / unit.seconds() as f64),
    };
    if format.has_percent { format!("{amount}({percent})") } else { amount }
}
