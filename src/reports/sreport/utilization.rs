//! The Utilization reports of clusters and of reservations.

use super::fields::{self, CLUSTER, Field, Known, TRES_NAME};
use super::{Context, Entry, Sheet};
use crate::model::Span;
use crate::model::time::duration_text;
use crate::reports::Error;
use crate::rollup::{self, Columns};
use crate::source::Data;

const CLUSTER_FIELDS: [Known; 13] = [
    ("Allocated", 2, "Allocated", 0),
    CLUSTER,
    ("Down", 1, "Down", 0),
    ("Idle", 1, "Idle", 0),
    ("OverCommitted", 1, "Over Comm", 0),
    ("PlannedDown", 8, "PLND Down", 0),
    ("Planned", 2, "Planned", 0),
    ("Reported", 3, "Reported", 0),
    ("Reserved", 3, "Planned", 0),
    ("TresCount", 5, "TRES Count", 10),
    ("CPUCount", 2, "TRES Count", 10),
    ("Count", 2, "TRES Count", 10),
    TRES_NAME,
];

fn seconds(columns: &Columns, heading: &str) -> i128 {
    match heading {
        "Allocated" => columns.allocated,
        "Down" => columns.down,
        "Idle" => columns.idle(),
        "Over Comm" => columns.overcommitted,
        "PLND Down" => columns.planned_down,
        "Planned" => columns.planned,
        _ => columns.reported,
    }
}

pub fn of_clusters(context: &Context) -> Result<Sheet, Error> {
    let default = ["Cluster", "Allocated", "Down", "PLND Down", "Idle", "Planned", "Reported"];
    let mut fields = fields::choose(context, &CLUSTER_FIELDS, &default)?;
    fields::name_resources(context, &mut fields);
    let rollup = &context.rollup;
    let mut sheet =
        Sheet { banner: vec![context.title("Cluster Utilization", false), context.unit_line()], ..Sheet::default() };
    let mut all = Vec::new();
    for name in rollup.data.facts.clusters.keys() {
        for (resource, columns) in rollup.resources.iter().zip(rollup::columns(rollup, name)?) {
            let entry = |field: &Field| match field.heading {
                "Cluster" => Entry::Text(name.clone()),
                "TRES Name" => Entry::Text(resource.name().to_owned()),
                "TRES Count" => Entry::Whole(columns.count.to_string()),
                "Reported" => context.figure(columns.reported, columns.count * i128::from(context.window.seconds())),
                heading => context.figure(seconds(&columns, heading), columns.reported),
            };
            sheet.rows.extend((columns.reported > 0).then(|| fields.iter().map(entry).collect()));
            all.push(columns);
        }
    }
    sheet.columns = fields::columns(&fields, |heading| {
        context.width(all.iter().map(|columns| seconds(columns, heading)).max().unwrap_or(0))
    });
    let reservations = || rollup.data.facts.all().flat_map(|cluster| &cluster.reservations);
    sheet.notes.extend(reservations().any(|row| row.span.overlaps(rollup.window)).then(|| {
        "Unlike `sledger utilization`, Allocated holds whole reservations, and leaves out the GPUs and memory of jobs in them.".to_owned()
    }));
    Ok(sheet)
}

/// The window with the whole of every reservation that touches it.
pub fn reach(data: &Data, window: Span) -> Span {
    let spans = data.facts.all().flat_map(|cluster| &cluster.reservations).map(|row| row.span);
    spans.filter(|&span| touches(span, window)).fold(window, Span::hull)
}

fn touches(reservation: Span, window: Span) -> bool {
    reservation.start < window.end && window.start <= reservation.end
}

pub fn of_reservations(context: &Context) -> Result<Sheet, Error> {
    let (request, data, zone) = (context.request, context.rollup.data, &context.rollup.calendar.zone);
    let figure = if request.time_format.is_double() { 29 } else { 20 };
    let known = [
        ("Allocated", 2, "Allocated", figure),
        ("Associations", 2, "Associations", 15),
        CLUSTER,
        ("Flags", 2, "Flags", 20),
        ("Idle", 1, "Idle", figure),
        ("Name", 2, "Name", 9),
        ("Nodes", 2, "Nodes", 15),
        ("ReservationId", 2, "Id", 8),
        ("Start", 2, "Start", 19),
        ("End", 2, "End", 19),
        ("TotalTime", 2, "TotalTime", 9),
        ("TresCount", 5, "TRES count", 10),
        ("CPUCount", 2, "TRES count", 10),
        TRES_NAME,
        ("TresTime", 2, "TRES Time", 9),
        ("CPUTime", 5, "TRES Time", 9),
    ];
    let fields =
        fields::choose(context, &known, &["Cluster", "Name", "Start", "End", "TRES Name", "Allocated", "Idle"])?;
    let used = rollup::reservation_use(&context.rollup.during(reach(data, context.window)))?;
    let banner = vec![context.title("Reservation Utilization", false), context.unit_line()];
    let mut sheet = Sheet { banner, columns: fields::columns(&fields, |_| 0), ..Sheet::default() };
    let (names, ids) = (&request.filters.reservations, &request.reservation_ids);
    for (cluster, facts) in &data.facts.clusters {
        for (place, row) in facts.reservations.iter().enumerate().filter(|(_, row)| touches(row.span, context.window)) {
            if !(names.is_empty() || names.contains(&row.name)) || !(ids.is_empty() || ids.contains(&row.id)) {
                continue;
            }
            for (index, resource) in context.rollup.resources.iter().enumerate() {
                let Some(count) = row.resources.listed(resource) else { continue };
                let whole = i128::from(count) * i128::from(row.span.seconds());
                let allocated = used.get(&(cluster.clone(), place)).map_or(0, |seconds| seconds[index]);
                let entry = |field: &Field| match field.heading {
                    "Cluster" => Entry::Text(cluster.clone()),
                    "Name" => Entry::Text(row.name.clone()),
                    "Nodes" => Entry::Text(row.nodes.clone()),
                    "Flags" => Entry::Text(row.flags.clone()),
                    "Associations" => {
                        Entry::Text(row.associations.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
                    }
                    "Id" => Entry::Whole(row.id.to_string()),
                    "Start" => Entry::Text(zone.slurm(row.span.start)),
                    "End" => Entry::Text(zone.slurm(row.span.end)),
                    "TotalTime" => Entry::Whole(duration_text(row.span.seconds())),
                    "TRES count" => Entry::Whole(count.to_string()),
                    "TRES Name" => Entry::Text(resource.name().to_owned()),
                    "TRES Time" => Entry::Whole(duration_text(u64::try_from(whole).unwrap_or(u64::MAX))),
                    "Allocated" => context.figure(allocated, whole),
                    _ => context.figure((whole - allocated).max(0), whole),
                };
                sheet.rows.push(fields.iter().map(entry).collect());
            }
        }
    }
    sheet.notes.extend((!sheet.rows.is_empty()).then(|| {
        "As in sreport, each reservation is shown whole, whatever the window. `sledger utilization --by reservation` keeps to the window, and shows GPUs.".to_owned()
    }));
    Ok(sheet)
}
