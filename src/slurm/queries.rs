//! The questions that sledger puts to a live Slurm, and the reading of their answers.

use super::client::{self, Client};
use super::input::Input;
use super::records::{Decoder, Pile, Reading, column_name};
use super::sacctmgr::{self, List};
use super::sreport::{self, Printed};
use super::table::{Cells, Layout};
use super::{Fault, Problem, scontrol};
use crate::model::accounts::Association;
use crate::model::time::DAY;
use crate::model::{Batch, Facts, Field, Fields, Resource, Set, Span, Zone};
use crate::query::Topics;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Client(#[from] client::Error),
    #[error(transparent)]
    Read(#[from] super::Error),
}

/// The fields that users write, which could hold a forged record.
const WRITTEN_BY_USERS: [Field; 2] = [Field::JobName, Field::Wckey];
const ROWS_PER_BLOCK: usize = 8192;

/// Which records to ask sacct for.
#[derive(Clone, Copy)]
pub enum Records<'a> {
    During(Span),
    /// Every record of these jobs, whenever it was.
    Of(&'a [String]),
}

impl Records<'_> {
    fn arguments(self, narrowing: &[String]) -> Vec<String> {
        let mut arguments: Vec<String> = ["-D", "-n", "-p", "--noconvert"].map(String::from).into();
        if !narrowing.iter().any(|option| option == "-u") {
            arguments.push("-a".to_owned());
        }
        arguments.extend_from_slice(narrowing);
        arguments.extend(match self {
            // sacct takes the first day of 1970 for "no time given".
            Records::During(window) => vec![
                format!("-S{}", Zone::UTC.slurm(window.start.max(86_400))),
                format!("-E{}", Zone::UTC.slurm(window.end.max(86_401))),
            ],
            Records::Of(ids) => vec![format!("-j{}", ids.join(","))],
        });
        arguments
    }
}

/// Asks sacct for records, and returns how many rows it gave. `narrowing` holds further options, such as `-M`.
pub fn jobs(client: &Client, records: Records, narrowing: &[String], reading: Reading) -> Result<usize, Error> {
    let fields = reading.fields;
    let arguments = records.arguments(narrowing);

    let identity = ["Cluster", "JobID", "JobIDRaw", "Submit"];
    let mut columns =
        [&identity[..], &["State", "Start", "End", "ElapsedRaw", "Suspended", "Timelimit", "NodeList", "AllocTRES"]]
            .concat();
    let plain = [
        Field::User,
        Field::Account,
        Field::Partition,
        Field::Qos,
        Field::Reservation,
        Field::ReservationId,
        Field::Eligible,
        Field::ReqTres,
    ];
    columns.extend(plain.into_iter().filter(|&field| fields.has(field)).map(column_name));
    // Only sreport's arithmetic depends on it, and that needs Eligible too.
    columns.extend(fields.has(Field::Eligible).then_some("AssocID"));
    columns.extend(fields.has(Field::CpuUsed).then_some("TotalCPU"));
    columns.extend(fields.has(Field::Energy).then_some("ConsumedEnergyRaw"));
    if fields.has(Field::PeakMemory) || fields.has(Field::GpuBusy) {
        columns.extend(["MaxRSS", "TRESUsageInTot"]);
    }
    let wants_steps = fields.has_any(Fields::FROM_STEPS);
    let is_long = matches!(records, Records::During(window) if window.seconds() >= DAY);
    let stepless =
        if wants_steps && is_long { if_stepless(client, narrowing, &arguments, &columns, reading)? } else { None };
    let rows = stepless.map_or_else(|| sacct(client, &arguments, &columns, wants_steps, reading), Ok)?;

    let texts: Vec<&str> = WRITTEN_BY_USERS.into_iter().filter(|&field| fields.has(field)).map(column_name).collect();
    if rows > 0 && !texts.is_empty() {
        // These rows have no times, so they add only their texts to the runs that they are joined with.
        let fields = Fields::of(&WRITTEN_BY_USERS) | Field::RawId;
        sacct(client, &arguments, &[&identity[..], &texts].concat(), false, Reading { fields, ..reading })?;
    }
    Ok(rows)
}

/// Reads the jobs alone if slurmdbd keeps no steps of them, and then returns how many they are.
///
/// slurmdbd looks for each job's steps one by one, which takes ten times as long even if it has none.
fn if_stepless(
    client: &Client,
    narrowing: &[String],
    arguments: &[String],
    columns: &[&str],
    reading: Reading,
) -> Result<Option<usize>, Error> {
    let pile = Pile::default();
    let rows = sacct(client, arguments, columns, false, Reading { sink: &pile.sink(), ..reading })?;
    let batches = pile.take();
    if may_have_steps(client, narrowing, &batches)? {
        return Ok(None);
    }
    batches.into_iter().try_for_each(reading.sink).map_err(super::Error::Sink)?;
    Ok(Some(rows))
}

/// Sites purge steps long before jobs, from the oldest on, so the jobs that ended last tell. Those spread over the rest
/// show a stretch before `nosteps` was set.
fn may_have_steps(client: &Client, narrowing: &[String], batches: &[Batch]) -> Result<bool, Error> {
    const SAMPLE: usize = 500;
    let mut started = Vec::new();
    for batch in batches {
        let rows = (0..batch.len()).filter(|&row| batch[Field::Start].get(row) != 0);
        // The End of a running job is zero, which sorts last this way.
        started.extend(rows.map(|row| (batch[Field::End].get(row).wrapping_sub(1), batch[Field::RawId].get(row))));
    }
    // Of so few, a sample would save little.
    if started.len() < 4 * SAMPLE {
        return Ok(!started.is_empty());
    }
    started.sort_unstable();
    let sample = started.iter().rev().take(SAMPLE).chain(started.iter().step_by(started.len() / SAMPLE));
    let ids: Vec<String> = sample.map(|(_, id)| id.to_string()).collect();
    let arguments = [Records::Of(&ids).arguments(narrowing), vec!["-oJobIDRaw".to_owned()]].concat();
    Ok(client.run("sacct", &arguments)?.contains(&b'.'))
}

/// Runs sacct with a delimiter that nobody can guess. Cells are counted off by it alone, so line breaks are harmless.
fn sacct(
    client: &Client,
    arguments: &[String],
    columns: &[&str],
    steps: bool,
    reading: Reading,
) -> Result<usize, Error> {
    let delimiter = format!("|{:012x}", getrandom::u64().expect("the system has random numbers") >> 16);
    let mut arguments = [arguments, &[format!("--delimiter={delimiter}"), format!("-o{}", columns.join(","))]].concat();
    arguments.extend((!steps).then(|| "-X".to_owned()));
    let output = client.run("sacct", &arguments)?;

    let layout = Layout::of(columns);
    let (mut decoder, mut cells) = (Decoder::new(&layout, reading), Cells::default());
    let mut flush = |cells: &mut Cells| {
        let remarks = decoder.decode(cells).and_then(|remarks| remarks.finish("the output of sacct", &reading));
        cells.clear();
        remarks.map(drop)
    };
    let (mut row, mut start, mut rows) = (Vec::with_capacity(columns.len()), 0, 0);
    for end in memchr::memmem::find_iter(&output, &delimiter) {
        row.push(&output[start..end]);
        start = end + delimiter.len();
        if row.len() == columns.len() {
            // A job stays in one block with its steps.
            if cells.rows.len() >= ROWS_PER_BLOCK && !row[1].contains(&b'.') {
                flush(&mut cells)?;
            }
            cells.push_row(rows, row.drain(..));
            rows += 1;
        }
    }
    if !row.is_empty() || !output[start..].trim_ascii().is_empty() {
        return Err(Fault::new(rows, "", &output[start..], Problem::Unfinished).in_file("the output of sacct").into());
    }
    flush(&mut cells)?;
    Ok(rows)
}

/// slurmdbd's settings, and this machine's.
pub fn database_settings(client: &Client) -> Result<Facts, Error> {
    Ok(scontrol::read_facts(
        &client.brief().text("sacctmgr", &["show", "config"])?,
        "sacctmgr show config",
        &Zone::UTC,
    )?)
}

/// Whether PrivateData lets this user see everything.
pub fn is_operator(client: &Client, user: &str) -> Result<bool, Error> {
    let level =
        client.brief().text("sacctmgr", &["-n", "-P", "show", "user", &format!("name={user}"), "format=AdminLevel"])?;
    Ok(level.starts_with("Admin") || level.starts_with("Operator"))
}

pub fn clusters(client: &Client) -> Result<Vec<String>, Error> {
    Ok(client
        .brief()
        .text("sacctmgr", &["-n", "-P", "show", "cluster", "format=Cluster"])?
        .lines()
        .map(str::to_owned)
        .collect())
}

/// What the controller knows of `topic`. `remote` names a cluster other than the local one.
pub fn controller_facts(client: &Client, topic: Topics, remote: Option<&str>) -> Result<Facts, Error> {
    let what = [(Topics::NODES, "node"), (Topics::PARTITIONS, "partition"), (Topics::RESERVATIONS, "reservation")];
    let what = what.into_iter().find(|&(other, _)| other == topic).map_or("config", |(_, what)| what);
    let text = client.brief().text("scontrol", &on(remote, &["--all", "show", what]))?;
    Ok(scontrol::read_facts(&text, &format!("scontrol show {what}"), &Zone::UTC)?)
}

fn on<'a>(remote: Option<&'a str>, arguments: &[&'a str]) -> Vec<&'a str> {
    remote.into_iter().flat_map(|cluster| ["-M", cluster]).chain(arguments.iter().copied()).collect()
}

/// What the database knows of `topic`, from 1970 on.
pub fn database_facts(client: &Client, topic: Topics, cluster: &str) -> Result<Facts, Error> {
    let of_cluster = format!("cluster={cluster}");
    let list = |list: List, words: &[&str]| -> Result<Facts, Error> {
        let name = format!("sacctmgr show {}", words[0]);
        let input = Input::from_bytes(&name, client.run("sacctmgr", &[&["-P", "show"], words].concat())?)?;
        let layout = Layout::from_header(&input.head);
        Ok(layout.map_or(Ok(Facts::default()), |layout| sacctmgr::read(list, input, &layout, (&Zone::UTC, None)))?)
    };
    let (ever, until) = ("start=1970-01-02", "end=2037-12-31");
    if topic == Topics::EVENTS {
        // Reason is left out: it can hold line breaks, and no figure depends on it.
        list(List::Events, &["event", &of_cluster, ever, "format=Cluster,NodeName,Start,End,State,TRES,ClusterNodes"])
    } else if topic == Topics::RESERVATIONS {
        list(
            List::Reservations,
            &[
                "reservation",
                &of_cluster,
                ever,
                until,
                "format=Cluster,ID,Name,Start,End,NodeNames,Flags,TRES,Associations",
            ],
        )
    } else if topic == Topics::QOS {
        list(List::Qos, &["qos", "withdeleted", "format=Name,UsageFactor"])
    } else {
        let format = "format=Cluster,ID,Account,User,Partition,ParentName,GrpTRESMins";
        let mut facts = list(List::Associations, &["assoc", &of_cluster, format])?;
        let mut with_deleted = list(List::Associations, &["assoc", &of_cluster, "withdeleted", format])?;
        let (current, all) =
            (facts.of_mut(cluster).accounts.edit(), std::mem::take(with_deleted.of_mut(cluster).accounts.edit()));
        let ids: Set<Option<u32>> = current.associations.iter().map(|association| association.id).collect();
        let deleted = all.associations.into_iter().filter(|association| !ids.contains(&association.id));
        current.associations.extend(deleted.map(|association| Association { deleted: true, ..association }));
        for (account, parent) in all.parents {
            current.parents.entry(account).or_insert(parent);
        }
        Ok(facts)
    }
}

/// The raw ids of the jobs that the controller knows, in any state.
pub fn known_jobs(client: &Client, remote: Option<&str>) -> Result<Set<u32>, Error> {
    let ids = client.brief().text("squeue", &on(remote, &["--all", "--noheader", "--states=all", "--format=%A"]))?;
    Ok(ids.lines().filter_map(|id| id.trim().parse().ok()).collect())
}

/// `scontrol -d show job`, for one job or all.
pub fn job_details(client: &Client, remote: Option<&str>, job: Option<&str>) -> Result<String, Error> {
    let mut arguments = on(remote, &["--all", "--details", "show", "job"]);
    arguments.extend(job);
    Ok(client.brief().text("scontrol", &arguments)?)
}

/// How many messages the controller has yet to deliver to slurmdbd.
pub fn queued_for_database(client: &Client, remote: Option<&str>) -> Result<Option<u64>, Error> {
    let statistics = client.brief().text("sdiag", &on(remote, &[]))?;
    Ok(statistics.lines().find_map(|line| line.strip_prefix("DBD Agent queue size:")?.trim().parse().ok()))
}

/// One of sreport's cluster reports, in seconds.
pub fn cluster_report(
    client: &Client,
    name: &str,
    clusters: &[&str],
    resources: &[Resource],
    window: Span,
    zone: &Zone,
) -> Result<Printed, Error> {
    let resources: Vec<&str> = resources.iter().map(Resource::name).collect();
    let mut arguments =
        ["-P", "-tSeconds", &format!("-T{}", resources.join(",")), "cluster", name].map(String::from).to_vec();
    arguments.extend([format!("start={}", zone.slurm(window.start)), format!("end={}", zone.slurm(window.end))]);
    arguments.extend((!clusters.is_empty()).then(|| format!("clusters={}", clusters.join(","))));
    // Proper Name is left out, since users write it.
    let format =
        if name == "Utilization" { "Cluster,TresName,Reported" } else { "Cluster,Account,Login,TresName,Used" };
    arguments.push(format!("format={format}"));
    let output = Input::from_bytes("the output of sreport", client.sreport(&arguments, zone)?)?;
    Ok(sreport::read(output, zone)?.swap_remove(0))
}
