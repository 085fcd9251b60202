//! The columns of `sreport cluster Utilization`, which are worked out and capped hour by hour.

use super::records::Record;
use super::{Rollup, grain, reservations};
use crate::model::facts::Event;
use crate::model::names::{EMPTY, Memo};
use crate::model::{ClusterFacts, Field, Fields, Periods, Resource, Resources, Span, Time, hostlist};
use crate::query::{Filters, Needs};
use crate::usage::Error;
use crate::usage::capacity::Survey;

/// Resource-seconds of one resource.
#[derive(Clone, Copy, Debug, Default)]
pub struct Columns {
    pub allocated: i128,
    pub down: i128,
    pub planned_down: i128,
    pub planned: i128,
    pub overcommitted: i128,
    pub reported: i128,
    /// How many of the resource the cluster had.
    pub count: i128,
}

impl Columns {
    pub fn idle(&self) -> i128 {
        self.reported - self.allocated - self.down - self.planned_down - self.planned
    }

    /// Adds an hour, in which each column gets only what those before it leave.
    fn add_capped(&mut self, hour: &Columns) {
        let mut left = hour.reported;
        let mut take = |wanted: i128| {
            let taken = wanted.clamp(0, left);
            left -= taken;
            taken
        };
        self.allocated += take(hour.allocated);
        self.down += take(hour.down);
        self.planned_down += take(hour.planned_down);
        let planned = take(hour.planned);
        self.planned += planned;
        self.overcommitted += if hour.reported > 0 { hour.planned - planned } else { 0 };
        self.reported += hour.reported;
    }
}

/// The stretches in which a cluster's count of `resource` did not change.
fn sizes(rollup: &Rollup, cluster: &str, resource: &Resource) -> Result<Vec<(Span, i128)>, Error> {
    let survey = Survey { resources: &[], by: &[], filters: rollup.filters, given: None };
    let count = |(span, size, _): (Span, Resources, _)| match size.partial {
        true => Err(Error::NoCapacity(resource.clone(), String::new())),
        false => Ok((span, size.get(resource).into())),
    };
    survey
        .sizes(rollup.data, cluster, rollup.window)?
        .into_iter()
        .filter(|(span, ..)| !span.is_empty())
        .map(count)
        .collect()
}

/// The Reported time of a cluster, which is what sreport's percentages are of.
pub fn reported(rollup: &Rollup, cluster: &str, resource: &Resource) -> Result<i128, Error> {
    Ok(sizes(rollup, cluster, resource)?.iter().map(|(span, count)| count * i128::from(span.seconds())).sum())
}

/// What jobs add, hour by hour.
struct Load {
    /// By hour, then by resource.
    allocated: Vec<i128>,
    /// The same for the time in which the controller was away.
    unattended: Vec<i128>,
    planned: Vec<i128>,
    requests: Memo<u64>,
    hint: usize,
}

/// One for each of the rollup's resources.
pub fn columns(rollup: &Rollup, cluster: &str) -> Result<Vec<Columns>, Error> {
    let filters = Filters { clusters: vec![cluster.to_owned()], ..Filters::default() };
    let rollup = Rollup { filters: &filters, ..*rollup };
    let (hours, facts, width) = (rollup.hours(), rollup.data.facts.of(cluster), rollup.resources.len());
    let absences: Vec<&Event> =
        facts.events.iter().filter(|event| event.node.is_empty() && !event.is_registration()).collect();
    let begin = || Load {
        allocated: vec![0; hours.count() * width],
        unattended: vec![0; hours.count() * width],
        planned: vec![0; hours.count()],
        requests: Memo::default(),
        hint: 0,
    };
    let needs = Needs {
        waiting: true,
        ..Fields::of(&[Field::Part, Field::Submit, Field::End, Field::Eligible, Field::ReqTres]).into()
    };
    let loads = rollup.walk(needs, begin, |load, record| load.add(record, &rollup, &hours, &absences))?;

    let of_resource = |(index, resource): (usize, &Resource)| {
        let mut by_hour = vec![Columns::default(); hours.count()];
        for (span, count) in sizes(&rollup, cluster, resource)? {
            hours.cut(span, &mut 0, |hour, span| {
                by_hour[hour].reported += count * i128::from(span.seconds());
                by_hour[hour].count = count;
            });
        }
        let mut away = add_outages(&mut by_hour, facts, resource, &hours, &absences);
        for (hour, columns) in by_hour.iter_mut().enumerate() {
            for load in &loads {
                columns.allocated += load.allocated[hour * width + index];
                columns.planned += if *resource == Resource::CPU { load.planned[hour] } else { 0 };
                away[hour] -= load.unattended[hour * width + index];
            }
            columns.down += away[hour].max(0);
        }
        let mut total = Columns { count: mean_count(&rollup, &hours, &by_hour), ..Columns::default() };
        by_hour.iter().for_each(|hour| total.add_capped(hour));
        Ok(total)
    };
    rollup.resources.iter().enumerate().map(of_resource).collect()
}

/// Adds reservations and nodes that were down. Returns the time of the other nodes while the controller was away.
fn add_outages(
    by_hour: &mut [Columns],
    facts: &ClusterFacts,
    resource: &Resource,
    hours: &Periods,
    absences: &[&Event],
) -> Vec<i128> {
    let reservations = || facts.reservations.iter().filter(|row| row.span.overlaps(hours.window()));
    for reservation in reservations().filter(|row| !row.has_flag("IGNORE_JOBS")) {
        for (hour, held) in by_hour.iter_mut().zip(reservations::held(reservation, facts, resource, hours)) {
            *if reservation.has_flag("MAINT") { &mut hour.planned_down } else { &mut hour.allocated } += held;
        }
    }
    let mut away = vec![0; hours.count()];
    let amount = |event: &Event, span: Span| i128::from(event.resources.get(resource)) * i128::from(span.seconds());
    for absence in absences {
        hours.cut(absence.span, &mut 0, |hour, span| away[hour] += amount(absence, span));
    }
    let is_outage = |event: &&Event| {
        !event.node.is_empty() && !event.state.contains("MAINT") && event.span.overlaps(hours.window())
    };
    for outage in facts.events.iter().filter(is_outage) {
        let is_planned =
            outage.state.contains("FUTURE") || outage.state.contains("POWER") || outage.state.ends_with('~');
        let maintained =
            reservations().filter(|row| row.has_flag("MAINT") && hostlist::hosts(&row.nodes).contains(&outage.node));
        let planned: Vec<Span> = if is_planned { vec![outage.span] } else { maintained.map(|row| row.span).collect() };
        hours.cut(outage.span, &mut 0, |hour, span| {
            let down: i128 = span.without(&planned).into_iter().map(|span| amount(outage, span)).sum();
            by_hour[hour].down += down;
            by_hour[hour].planned_down += amount(outage, span) - down;
            away[hour] -= absences.iter().map(|absence| amount(outage, span.clip(absence.span))).sum::<i128>();
        });
    }
    away
}

/// The mean over the rows that sreport reads, each of which holds the highest count of its hours.
fn mean_count(rollup: &Rollup, hours: &Periods, by_hour: &[Columns]) -> i128 {
    let rows = Periods::calendar(rollup.window, Some(grain(rollup.window, rollup.calendar)), rollup.calendar);
    let highest = |span: Span| {
        by_hour[hours.index(span.start)..=hours.index(span.end.saturating_sub(1))].iter().map(|hour| hour.count).max()
    };
    let counts: Vec<i128> = rows.spans().filter_map(highest).filter(|&count| count > 0).collect();
    counts.iter().sum::<i128>() / counts.len().max(1) as i128
}

impl Load {
    fn add(&mut self, record: &Record, rollup: &Rollup, hours: &Periods, absences: &[&Event]) {
        let (width, reservations) = (record.counts.len(), record.reservations());
        let rolled = if record.held.start == 0 { Span::default() } else { record.rolled() };
        let add_whole = |sums: &mut [i128], span: Span| {
            hours.cut(span, &mut 0, |hour, span| record.add_whole(&mut sums[hour * width..], span.seconds()));
        };
        absences.iter().for_each(|absence| add_whole(&mut self.unattended, rolled.clip(absence.span)));
        // Any other reservation is charged whole, so its jobs add nothing.
        let ignoring = || reservations.iter().filter(|(_, row)| row.has_flag("IGNORE_JOBS"));
        ignoring().for_each(|(_, row)| add_whole(&mut self.allocated, rolled.clip(row.span)));
        if reservations.is_empty() {
            hours.cut(rolled, &mut self.hint, |hour, span| {
                record.add_to(&mut self.allocated[hour * width..][..width], span)
            });
        } else if ignoring().next().is_none() {
            return;
        }

        // A job that waits with no Eligible is held.
        let (eligible, start, end) = (record.get(Field::Eligible), record.get(Field::Start), record.get(Field::End));
        let since = if eligible != 0 || start == 0 { eligible } else { record.get(Field::Submit) };
        let until = [start, end].into_iter().find(|&time| time != 0).unwrap_or(Time::MAX);
        let cpus = match record.get(Field::ReqTres) {
            ..=EMPTY => record.cpus,
            id => *self
                .requests
                .get(id, || Resources::trusted(&rollup.data.names.text(Field::ReqTres, id)).get(&Resource::CPU)),
        };
        let cpus = i128::from(cpus) * i128::from(record.batch.id(record.row).waiting_tasks().unwrap_or(1));
        if since != 0 {
            hours.cut(Span::new(since, until), &mut self.hint, |hour, span| {
                self.planned[hour] += cpus * i128::from(span.seconds())
            });
        }
    }
}
