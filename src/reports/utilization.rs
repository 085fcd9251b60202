//! What became of the capacity of a cluster, its partitions, nodes, GPU types or reservations.

use std::collections::BTreeSet;

use super::grouped::{self, natural};
use super::measures::Quantity;
use super::number::exact;
use super::{Audience, Cell, Column, Document, Error, Kind, Row, Rows, Style, Table, arithmetic, notes, overview};
use crate::model::{Field, Periods, Resource, hostlist};
use crate::query::{self, Group, Question, Topics};
use crate::source::{Data, Source};
use crate::usage::capacity::{Parts, Series, Survey};

/// The columns of amounts, each with its title. Amounts are in 1024ths, so that memory in GiB shares them.
const AMOUNTS: [(&str, &str); 7] = [
    ("capacity", "Capacity"),
    ("allocated", "Allocated"),
    ("used_by_others", "Used by others"),
    ("down", "Down"),
    ("reserved_idle", "Reserved idle"),
    ("idle", "Idle"),
    ("overcommitted", "Overcommitted"),
];
const FINE: i128 = 1024;

/// One group's use of one resource.
struct Track {
    names: Vec<String>,
    resource: Resource,
    series: Series,
}

struct Lines {
    periods: Option<Vec<(String, bool)>>,
    groups: Vec<Track>,
    /// The period and the group of each row.
    rows: Vec<(u32, u32)>,
}

pub fn utilization(source: &Source, question: &Question) -> Result<Document, Error> {
    let groups = groups(question)?;
    let by_type = groups.contains(&Group::GpuType) || !question.filters.gpu_types.is_empty();
    let defaults = if by_type { vec![Resource::GPU] } else { vec![Resource::CPU, Resource::GPU] };
    let mut resources = if question.tres.is_empty() { defaults } else { question.tres.clone() };
    let everything =
        Survey { resources: &resources, by: &groups, filters: &question.filters, given: question.capacity.as_ref() };
    let topics = Topics::SETTINGS | Topics::NODES | Topics::PARTITIONS | Topics::EVENTS | Topics::RESERVATIONS;
    let data =
        source.load(question, topics, |facts| (everything.fields(facts) | overview::fields(question, facts)).into())?;
    let periods = Periods::calendar(data.window, question.every, &question.calendar);

    let mut left_out = Vec::new();
    let (table, witness) = loop {
        match survey(question, &data, &groups, &resources, &periods) {
            Err(error) if question.tres.is_empty() && resources.len() > 1 => {
                resources.pop();
                left_out.push(format!("GPUs are left out: {}.", error.to_string().split(". ").next().unwrap_or("")));
            }
            result => break result?,
        }
    };
    let mut lines = Lines::new(table, &resources, question, &periods);

    let title =
        format!("Utilization{}, in {} of allocated time", grouped::describe(&groups, question), question.unit.name());
    let mut document = Document::on("utilization", title, question, data.window);
    document.notes = [
        notes::of_runs(&data, &witness),
        left_out,
        notes::of_gpus(&witness, by_type, resources.contains(&Resource::GPU)),
    ]
    .concat();
    let overlaps = overlaps(&data, &groups);
    document.notes.extend(remarks(question, &data, &groups, &lines, overlaps));
    let totals: Vec<(Resource, Series)> =
        resources.iter().filter_map(|resource| Some((resource.clone(), lines.total(resource)?))).collect();
    if question.explain {
        document.explanation = explain(question, &data, &groups, &totals)?;
    }
    if question.overview {
        let survey = Survey {
            resources: &resources,
            by: &groups,
            filters: &question.filters,
            given: question.capacity.as_ref(),
        };
        document.overview = Some(overview::of_capacity(question, &data, survey)?);
    }

    let mut columns: Vec<Column> = question.every.map(|_| Column::named("period", Kind::Time)).into_iter().collect();
    columns.extend(groups.iter().map(|group| group.name()).chain(["tres"]).map(Column::text));
    let keys = columns.len() - 1;
    for (index, (name, title)) in AMOUNTS.into_iter().enumerate() {
        // People are spared the columns that do not apply.
        let is_idle = matches!(name, "used_by_others" | "overcommitted")
            && totals.iter().all(|(_, total)| amounts(&total.periods[0])[index] == 0);
        let column = Column::new(
            format!("{name}_{}", question.unit.name()),
            title,
            Kind::Amount(FINE * question.unit.seconds()),
        );
        columns.push(if is_idle { column.only_for(Audience::Programs) } else { column });
    }
    columns.push(Column::named("percent", Kind::Percent));
    lines.order(question, &columns[keys + 1..], &groups)?;
    let total_row = |(resource, total): &(Resource, Series)| {
        let mut row: Row = vec![Cell::Empty; keys];
        row.push(resource.to_string().into());
        push_figures(&mut row, resource, total, &total.periods[0]);
        row
    };
    let has_totals = !overlaps && lines.rows.len() > totals.len();
    document.table(Table {
        totals: totals.iter().filter(|_| has_totals).map(total_row).collect(),
        ..Table::new(columns, lines)
    });
    Ok(document)
}

fn groups(question: &Question) -> Result<Vec<Group>, query::Error> {
    let filters = &question.filters;
    if !(filters.users.is_empty()
        && filters.accounts.is_empty()
        && filters.qos.is_empty()
        && filters.states.is_empty()
        && filters.jobs.is_empty())
    {
        return Err(query::Error::Conflict(
            "utilization is about all jobs on some nodes. For the part of certain users or jobs, use `report --with percent`",
        ));
    }
    if !question.by.iter().all(|group| {
        matches!(group, Group::Cluster | Group::Partition | Group::Node | Group::GpuType | Group::Reservation)
    }) {
        return Err(query::Error::Conflict(
            "utilization is by cluster, partition, node, gpu-type or reservation. For other groups, use `report --with percent`",
        ));
    }
    if question.tree
        || question.depth.is_some()
        || question.compare.is_some()
        || question.bounds
        || question.with.iter().any(|&extra| extra != query::Extra::Percent)
    {
        return Err(query::Error::Conflict(
            "--tree, --depth, --compare, --bounds and --with belong to `report`, not to `utilization`",
        ));
    }
    let mut groups = question.by.clone();
    if !filters.reservations.is_empty() && !groups.contains(&Group::Reservation) {
        groups.insert(0, Group::Reservation);
    }
    Ok(if groups.is_empty() { vec![Group::Cluster] } else { groups })
}

fn survey(
    question: &Question,
    data: &Data,
    by: &[Group],
    resources: &[Resource],
    periods: &Periods,
) -> Result<(crate::usage::capacity::Table, crate::usage::Witness), Error> {
    resources.iter().try_for_each(|resource| data.check_recorded(resource))?;
    let (table, witness, unknown) =
        Survey { resources, by, filters: &question.filters, given: question.capacity.as_ref() }.usage(data, periods)?;
    if !unknown.is_empty() {
        return Err(data.lacking(Field::Tres).into());
    }
    if by.contains(&Group::Reservation) && table.values().any(|series| series.is_reserved_unknown) {
        return Err(crate::usage::Error::NoNodes.into());
    }
    Ok((table, witness))
}

/// Whether some node is in two of the rows.
fn overlaps(data: &Data, groups: &[Group]) -> bool {
    let share_nodes = |lists: &mut dyn Iterator<Item = &String>| {
        let mut seen = BTreeSet::new();
        lists.flat_map(|list| BTreeSet::from_iter(hostlist::hosts(list))).any(|node| !seen.insert(node))
    };
    data.facts.all().any(|cluster| {
        let active: Vec<_> =
            cluster.reservations.iter().filter(|reservation| reservation.span.overlaps(data.window)).collect();
        let meet = |index: usize| {
            active[..index].iter().any(|other| {
                other.span.overlaps(active[index].span)
                    && share_nodes(&mut [&other.nodes, &active[index].nodes].into_iter())
            })
        };
        let mut partitions = cluster
            .partitions
            .at(data.window.end)
            .into_iter()
            .flat_map(|all| all.values())
            .map(|partition| &partition.nodes);
        (groups.contains(&Group::Partition) && share_nodes(&mut partitions))
            || (groups.contains(&Group::Reservation) && (0..active.len()).any(meet))
    })
}

fn remarks(question: &Question, data: &Data, groups: &[Group], lines: &Lines, overlaps: bool) -> Vec<String> {
    let any = |holds: fn(&Series) -> bool| lines.groups.iter().any(|group| holds(&group.series));
    let knows = |known: fn(&crate::model::ClusterFacts) -> bool| data.facts.all().any(known);
    let remarks = [
        (overlaps, "Some rows share nodes, so there is no total."),
        (
            overlaps && groups.contains(&Group::Partition),
            "A partition's row counts every job on its nodes, whichever partition the job was sent to.",
        ),
        (any(|series| series.is_estimated), notes::ESTIMATE),
        (
            any(|series| series.is_reserved_unknown),
            "Reserved and idle time are empty where a reservation holds nodes of unknown size. Add slurm.conf.",
        ),
        (
            !knows(|cluster| !cluster.events.is_empty()),
            "There are no cluster events, so the size is taken as constant and outages count as idle. Add `sacctmgr -P show event All_Time`.",
        ),
        (
            question.capacity.is_some()
                && knows(|cluster| {
                    !cluster.nodes.is_unknown() || cluster.events.iter().any(|event| event.is_registration())
                }),
            "--capacity is used only for what the cluster's events and nodes do not tell.",
        ),
        (lines.rows.is_empty(), "No rows: nothing that was asked for had any capacity in the window."),
    ];
    remarks.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.to_owned()).collect()
}

fn explain(
    question: &Question,
    data: &Data,
    groups: &[Group],
    totals: &[(Resource, Series)],
) -> Result<Vec<String>, Error> {
    let mut lines = arithmetic::window(question, data.window);
    lines.push("Each second of a resource counts once, as the first that applies of: allocated, used by others, down, reserved idle, idle.".to_owned());
    for (resource, total) in totals {
        let (parts, scale) = (&total.periods[0], resource.scale());
        lines.extend([
            String::new(),
            format!("{}, summed over all rows:", Quantity::of(resource, 0).title_in(query::Unit::Seconds)),
        ]);
        if groups.contains(&Group::Reservation) {
            lines.extend(explain_reservations(question, data, resource)?);
        } else {
            lines.extend(arithmetic::capacity(question, data, resource)?);
        }
        let [capacity, allocated, others, down, reserved, idle, over] =
            amounts(parts).map(|amount| exact(amount, scale));
        lines.push(format!(
            "  {allocated} allocated + {others} used by others + {down} down + {reserved} reserved idle + {idle} idle"
        ));
        lines.push(format!("    = {capacity} capacity + {over} overcommitted"));
        lines.push(arithmetic::division(parts.allocated, parts.capacity, scale));
    }
    Ok(lines)
}

/// What each reservation held, as count times seconds.
fn explain_reservations(question: &Question, data: &Data, resource: &Resource) -> Result<Vec<String>, Error> {
    let reservations = || {
        data.facts
            .all()
            .flat_map(|cluster| &cluster.reservations)
            .filter(|reservation| reservation.span.overlaps(data.window))
    };
    let stretches = Periods::cut_at(
        data.window,
        reservations().flat_map(|reservation| [reservation.span.start, reservation.span.end]),
    );
    let survey = Survey {
        resources: std::slice::from_ref(resource),
        by: &[Group::Reservation],
        filters: &question.filters,
        given: None,
    };
    let mut lines = Vec::new();
    for ((names, _), series) in survey.capacity(data, &stretches)? {
        let counts: Vec<_> = stretches
            .spans()
            .zip(&series.periods)
            .map(|(span, parts)| (span, parts.capacity / i128::from(span.seconds())))
            .collect();
        for same in counts.chunk_by(|a, b| a.1 == b.1).filter(|same| same[0].1 != 0) {
            let (span, count, scale) = (same[0].0.hull(same[same.len() - 1].0), same[0].1, resource.scale());
            let (when, seconds) = (question.calendar.zone.plain_span(span), i128::from(span.seconds()));
            lines.push(format!(
                "  {}, {when}: {} x {} s = {}",
                names[0],
                exact(count, scale),
                exact(seconds, 1),
                exact(count * seconds, scale)
            ));
        }
    }
    Ok(lines)
}

fn amounts(parts: &Parts) -> [i128; 7] {
    [parts.capacity, parts.allocated, parts.by_others, parts.down, parts.reserved, parts.idle(), parts.overcommitted]
}

fn push_figures(cells: &mut Vec<Cell>, resource: &Resource, series: &Series, parts: &Parts) {
    let factor = if resource.is_memory() { 1 } else { FINE };
    let is_unknown = |index: usize| series.is_reserved_unknown && matches!(AMOUNTS[index].0, "reserved_idle" | "idle");
    cells.extend(
        amounts(parts)
            .into_iter()
            .enumerate()
            .map(|(index, amount)| if is_unknown(index) { Cell::Empty } else { Cell::Integer(amount * factor) }),
    );
    cells.push(Cell::percent(parts.allocated, parts.capacity));
}

impl Lines {
    fn new(
        table: crate::usage::capacity::Table,
        resources: &[Resource],
        question: &Question,
        periods: &Periods,
    ) -> Lines {
        let mut entries: Vec<_> = table.into_iter().collect();
        entries.sort_by(|((a, first), _), ((b, second), _)| {
            a.iter()
                .zip(b)
                .map(|(a, b)| natural(a, b))
                .fold(std::cmp::Ordering::Equal, std::cmp::Ordering::then)
                .then(first.cmp(second))
        });
        let groups: Vec<Track> = entries
            .into_iter()
            .map(|((names, index), series)| Track { names, resource: resources[index].clone(), series })
            .collect();
        let mut lines = Lines { periods: grouped::period_labels(question, periods), groups, rows: Vec::new() };
        lines.list_rows(periods.count());
        lines
    }

    /// Where nothing existed and nothing ran, there is no row.
    fn list_rows(&mut self, periods: usize) {
        let exists: Vec<Vec<bool>> = self
            .groups
            .iter()
            .map(|group| group.series.periods.iter().map(|parts| parts.capacity != 0 || parts.allocated != 0).collect())
            .collect();
        let rows = (0..periods).flat_map(|period| (0..exists.len()).map(move |group| (period, group)));
        self.rows = rows
            .filter(|&(period, group)| exists[group][period])
            .map(|(period, group)| (period as u32, group as u32))
            .collect();
    }

    /// One resource over all groups and periods.
    fn total(&self, resource: &Resource) -> Option<Series> {
        let mut groups = self.groups.iter().filter(|group| group.resource == *resource).peekable();
        groups.peek()?;
        let mut total = Series { periods: vec![Parts::default()], ..Series::default() };
        for Track { series, .. } in groups {
            series.periods.iter().for_each(|parts| total.periods[0].absorb(parts));
            total.is_reserved_unknown |= series.is_reserved_unknown;
        }
        Some(total)
    }

    /// Applies `--sort` and `--top`, by each group's figures over the whole window for its first resource.
    fn order(&mut self, question: &Question, figures: &[Column], by: &[Group]) -> Result<(), Error> {
        let Some(asked) = question.sort.as_deref().or(question.top.map(|_| "allocated")) else { return Ok(()) };
        let is_name = asked == "name" || by.iter().any(|group| group.name() == asked);
        let wanted = asked.replace('-', "_");
        let position = figures
            .iter()
            .position(|column| column.name == wanted || column.name == format!("{wanted}_{}", question.unit.name()));
        let unknown = || Error::UnknownSort {
            name: asked.to_owned(),
            columns: figures.iter().map(|column| column.name.clone()).collect(),
        };
        let column = position.or(is_name.then_some(1)).ok_or_else(unknown)?;
        let figure = |same: &[Track]| {
            let mut total = Parts::default();
            same[0].series.periods.iter().for_each(|parts| total.absorb(parts));
            std::cmp::Reverse(
                amounts(&total).get(column).copied().unwrap_or((total.allocated << 32) / total.capacity.max(1)),
            )
        };
        let mut ranked: Vec<_> =
            self.groups.chunk_by(|a, b| a.names == b.names).map(|same| (figure(same), same[0].names.clone())).collect();
        ranked.sort_by_key(|&(figure, _)| figure);
        let ranks: crate::model::Map<Vec<String>, usize> =
            ranked.into_iter().map(|(_, names)| names).zip(0..).collect();
        let (mut kept, rest): (Vec<Track>, Vec<Track>) = std::mem::take(&mut self.groups)
            .into_iter()
            .partition(|group| ranks[&group.names] < question.top.unwrap_or(usize::MAX));
        kept.sort_by_key(|group| if is_name { 0 } else { ranks[&group.names] });
        let first_other = kept.len();
        for group in rest {
            match kept[first_other..].iter_mut().find(|other| other.resource == group.resource) {
                Some(others) => others.series.absorb(group.series),
                None => kept.push(Track {
                    names: (0..by.len()).map(|place| if place == 0 { "others" } else { "" }.to_owned()).collect(),
                    ..group
                }),
            }
        }
        self.groups = kept;
        self.list_rows(self.groups.first().map_or(0, |group| group.series.periods.len()));
        Ok(())
    }
}

impl Rows for Lines {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn fill<'a>(&'a self, index: usize, cells: &mut Vec<Cell<'a>>) -> Style {
        let (period, Track { names, resource, series }) =
            (self.rows[index].0 as usize, &self.groups[self.rows[index].1 as usize]);
        let label = self.periods.as_ref().map(|periods| &periods[period]);
        cells.extend(
            label
                .map(|(label, _)| label)
                .into_iter()
                .chain(names)
                .map(String::as_str)
                .chain([resource.short_name()])
                .map(Cell::from),
        );
        push_figures(cells, resource, series, &series.periods[period]);
        Style {
            is_estimated: series.is_estimated,
            is_partial: label.is_some_and(|&(_, is_partial)| is_partial),
            ..Style::default()
        }
    }
}
