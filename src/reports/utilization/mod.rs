//! What became of the capacity of a cluster, its partitions, nodes, GPU types or reservations.

mod explain;
mod lines;

use std::collections::BTreeSet;

use self::explain::explain;
use self::lines::{AMOUNTS, FINE, Lines, amounts, push_figures};
use super::{Audience, Cell, Column, Document, Error, Kind, Row, Rows, Table, grouped, notes, overview};
use crate::model::{Field, Periods, Resource, hostlist};
use crate::query::{self, Filters, Group, Question, Topics};
use crate::source::{Data, Source};
use crate::usage::capacity::{Intervals, Series, Survey};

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
    if data.window.start > question.now && data.missing(data.window) == [data.window] {
        return Err(Error::Future(question.calendar.zone.plain(data.window.start)));
    }
    let periods = Periods::calendar(data.window, question.every, &question.calendar);

    let (mut left_out, mut intervals) = (Vec::new(), Intervals::default());
    let table = loop {
        match survey(question, &data, &groups, &resources, &periods, &mut intervals) {
            Err(error) if question.tres.is_empty() && resources.len() > 1 => {
                resources.pop();
                // What was seen of GPUs is no longer worth a note.
                intervals = Intervals::default();
                left_out.push(format!("GPUs are left out: {}.", error.to_string().split(". ").next().unwrap_or("")));
            }
            result => break result?,
        }
    };
    let witness = std::mem::take(&mut intervals.witness);
    let mut lines = Lines::new(table, &resources, question, &periods);

    let title =
        format!("Utilization{}, in {} of allocated time", grouped::describe(&groups, question), question.unit.name());
    let mut document = Document::on("utilization", title, question, data.window);
    let gpu_types = notes::gpu_types(&witness, &data, &question.filters, &nodes_asked(question, &data, &groups));
    document.notes = [
        notes::of_runs(&data, &witness),
        left_out,
        notes::of_gpus(
            &gpu_types,
            by_type || resources.iter().any(|resource| resource.gpu_type().is_some()),
            resources.contains(&Resource::GPU),
        ),
    ]
    .concat();
    document.notes.extend(lines.total(&Resource::GPU).and_then(|_| notes::of_unseen_gpus(&data)));
    document.notes.extend(notes::of_unlisted_nodes(&data, &groups, &question.filters));
    let overlaps = overlaps(&data, &groups, &question.filters);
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
        document.overview = Some(overview::of_capacity(question, &data, survey, &mut intervals)?);
    }

    let mut columns: Vec<Column> = question.every.map(|_| Column::named("period", Kind::Time)).into_iter().collect();
    columns.extend(groups.iter().map(|group| group.name()).chain(["tres"]).map(Column::text));
    let keys = columns.len() - 1;
    for (index, (name, title)) in AMOUNTS.into_iter().enumerate() {
        // People are spared the columns that do not apply.
        let is_idle = matches!(name, "used_by_others" | "overcommitted")
            && totals.iter().all(|(_, total)| amounts(&total.total())[index] == 0);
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
        push_figures(&mut row, resource, total, &total.total());
        row
    };
    let has_totals = !overlaps && lines.count() > totals.len();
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
    intervals: &mut Intervals,
) -> Result<crate::usage::capacity::Table, Error> {
    resources.iter().try_for_each(|resource| data.check_recorded(resource))?;
    let (table, unknown) = Survey { resources, by, filters: &question.filters, given: question.capacity.as_ref() }
        .usage(data, periods, intervals)?;
    if !unknown.is_empty() {
        return Err(data.lacking(Field::Tres).into());
    }
    if by.contains(&Group::Reservation) && table.values().any(|series| series.is_reserved_unknown) {
        return Err(crate::usage::Error::NoNodes(String::new()).into());
    }
    Ok(table)
}

/// The nodes that the rows are about, or none if that is the whole cluster.
fn nodes_asked(question: &Question, data: &Data, groups: &[Group]) -> Vec<String> {
    let filters = &question.filters;
    let lists: Vec<&String> = if groups.contains(&Group::Reservation) {
        let all = data.facts.all().flat_map(|cluster| &cluster.reservations);
        let asked = all.filter(|one| filters.reservations.is_empty() || filters.reservations.contains(&one.name));
        asked.map(|reservation| &reservation.nodes).collect()
    } else {
        let all = data.facts.all().flat_map(|cluster| cluster.partitions.values()).flatten();
        all.filter(|(name, _)| filters.partitions.contains(name)).map(|(_, partition)| &partition.nodes).collect()
    };
    if filters.nodes.is_empty() {
        lists.into_iter().flat_map(|list| hostlist::hosts(list)).collect()
    } else {
        filters.nodes.clone()
    }
}

/// Whether some node is in two of the rows.
fn overlaps(data: &Data, groups: &[Group], filters: &Filters) -> bool {
    let is_asked = |asked: &[String], name: &String| asked.is_empty() || asked.contains(name);
    let share_nodes = |lists: &mut dyn Iterator<Item = &String>| {
        let mut seen = BTreeSet::new();
        lists.flat_map(|list| BTreeSet::from_iter(hostlist::hosts(list))).any(|node| !seen.insert(node))
    };
    data.facts.all().any(|cluster| {
        let active: Vec<_> = cluster
            .reservations
            .iter()
            .filter(|row| row.span.overlaps(data.window) && is_asked(&filters.reservations, &row.name))
            .collect();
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
            .flatten()
            .filter(|(name, _)| is_asked(&filters.partitions, name))
            .map(|(_, partition)| &partition.nodes);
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
        (any(|series| series.is_size_unknown), "Capacity is empty where jobs ran on a node of unknown size."),
        (
            any(|series| series.is_reserved_unknown),
            "Reserved and idle time are empty where a reservation's nodes or their size are unknown. Add slurm.conf, and list reservations with NodeNames.",
        ),
        (
            !knows(|cluster| !cluster.events.is_empty()),
            "There are no cluster events, so the size is taken as constant and outages count as idle. Add `sacctmgr -P show event All_Time`.",
        ),
        (
            knows(|cluster| {
                cluster
                    .events
                    .iter()
                    .any(|event| event.is_registration() && event.resources.is_empty() && event.nodes.is_empty())
            }),
            "The cluster events have no TRES, so the size is taken as constant. Add TRES and ClusterNodes to sacctmgr's format=.",
        ),
        (
            question.capacity.is_some()
                && knows(|cluster| {
                    !cluster.nodes.is_unknown() || cluster.events.iter().any(|event| event.is_registration())
                }),
            "--capacity is used only for what the cluster's events and nodes do not tell.",
        ),
        (lines.count() == 0, "No rows: nothing that was asked for had any capacity in the window."),
    ];
    remarks.into_iter().filter(|&(holds, _)| holds).map(|(_, note)| note.to_owned()).collect()
}
