//! `scontrol show`: nodes, partitions, reservations, jobs and the configuration, on one line each or on many.

use super::clock::Clock;
use super::pairs::{Pairs, count_ids, keep_setting};
use super::records::{Decoder, Reading, Remarks};
use super::table::{Cells, Layout};
use super::{Error, Fault, Problem, gres};
use crate::model::facts::Reservation;
use crate::model::placement::Placement;
use crate::model::{ClusterFacts, Facts, Map, Resource, Resources, Span, Time, Zone, state};

const OPENERS: [&str; 4] = ["JobId=", "NodeName=", "PartitionName=", "ReservationName="];
const JOB_COLUMNS: [&str; 21] = [
    "JobID",
    "JobIDRaw",
    "JobName",
    "User",
    "Account",
    "Partition",
    "QOS",
    "WCKey",
    "Reservation",
    "State",
    "Submit",
    "Eligible",
    "Start",
    "End",
    "Elapsed",
    "Timelimit",
    "NodeList",
    "AllocTRES",
    "ReqTRES",
    "Placement",
    "Cluster",
];

/// Each record's first line, and its text.
fn records(text: &str) -> Vec<(usize, &str)> {
    let (mut starts, mut offset) = (Vec::new(), 0);
    for (number, line) in text.split_inclusive('\n').enumerate() {
        let bare = line.trim_start_matches([' ', '\t', '>']);
        // A reservation of some cores lists them by node.
        if OPENERS.iter().any(|opener| bare.starts_with(opener))
            && !(bare.starts_with("NodeName=") && bare.contains("CoreIDs="))
        {
            starts.push((number, offset + line.len() - bare.len()));
        }
        offset += line.len();
    }
    let ends = starts.iter().skip(1).map(|&(_, start)| start).chain([text.len()]);
    starts.iter().zip(ends).map(|(&(number, start), end)| (number, &text[start..end])).collect()
}

/// Values that matter hold no spaces, so the words of the others are passed over.
fn pairs(line: usize, record: &str) -> Pairs<'_> {
    Pairs { line, pairs: record.split_whitespace().filter_map(|word| word.split_once('=')).collect() }
}

pub fn has_jobs(text: &str) -> bool {
    records(text).iter().any(|(_, record)| record.starts_with("JobId="))
}

/// Reads everything but jobs. `sacctmgr show config` has the same form, with slurmdbd's settings at the end.
pub fn read_facts(text: &str, file: &str, zone: &Zone) -> Result<Facts, Error> {
    let mut cluster = ClusterFacts::default();
    let mut clock = Clock::new(zone.clone(), None);
    for (line, record) in records(text) {
        add_record(&pairs(line, record), &mut cluster, &mut clock).map_err(|fault| fault.in_file(file))?;
    }
    let mut prefix = "";
    let is_config = text.contains("Configuration data as of") || text.contains("SLURM_VERSION");
    let mut lines = text.lines().filter(|_| is_config).map(|line| line.trim_start_matches([' ', '>'])).peekable();
    while let Some(line) = lines.next() {
        match line.split_once('=') {
            Some((key, value)) if key.ends_with(char::is_whitespace) => {
                // Mail moves a long list to the next line, or breaks it there.
                let is_rest = |next: &&str| {
                    next.starts_with(|c: char| c.is_ascii_alphanumeric() || ",/:".contains(c))
                        && !next.trim().contains(['=', ' ', '\t'])
                };
                let mut value = value.trim().to_owned();
                while (value.is_empty() || value.contains(','))
                    && let Some(rest) = lines.next_if(is_rest)
                {
                    value.push_str(rest.trim());
                }
                keep_setting(cluster.settings.edit(), prefix, key.trim(), &value)
            }
            _ if line.contains("SlurmDBD configuration") => prefix = "dbd.",
            _ => {}
        }
    }
    let name = cluster.settings.latest().and_then(|settings| settings.get("ClusterName")).unwrap_or("").to_lowercase();
    let mut facts = Facts::default();
    *facts.of_mut(&name) = cluster;
    Ok(facts)
}

fn add_record(record: &Pairs, cluster: &mut ClusterFacts, clock: &mut Clock) -> Result<(), Fault> {
    match record.pairs.first() {
        Some(&("NodeName", name)) => {
            let mut node = Resources::default();
            record.read("Gres", |list| gres::add_list(list, &mut node))?;
            let tracked = record.resources("CfgTRES")?;
            let others = tracked.iter().filter(|(resource, _)| !resource.is_gpu() || node.get(&Resource::GPU) == 0);
            others.collect::<Vec<_>>().into_iter().for_each(|(resource, count)| node.set(resource.clone(), count));
            let cpus = record.count("CPUEfctv")?.or(record.count("CPUTot")?);
            for (resource, count) in [(Resource::CPU, cpus), (Resource::MEM, record.count("RealMemory")?)] {
                count.into_iter().for_each(|count| node.set(resource.clone(), count));
            }
            cluster.nodes.edit().insert(name.to_owned(), node);
        }
        Some(&("PartitionName", name)) => drop(cluster.partitions.edit().insert(name.to_owned(), record.partition()?)),
        Some(&("ReservationName", name)) => {
            let mut time = |key| record.read(key, |text| Ok::<_, Problem>(clock.read(text.as_bytes())?.time()));
            let names = |key| record.get(key).split(',').filter(|name| !name.is_empty()).map(str::to_owned).collect();
            let (start, end) = (time("StartTime")?, time("EndTime")?);
            cluster.reservations.push(Reservation {
                name: name.to_owned(),
                span: Span::new(start, if end == 0 { Time::MAX } else { end }),
                id: 0,
                nodes: record.hostlist("Nodes")?,
                flags: record.get("Flags").to_owned(),
                resources: record.resources("TRES")?,
                associations: Vec::new(),
                accounts: names("Accounts"),
                users: names("Users"),
            });
        }
        _ => {}
    }
    Ok(())
}

/// Reads the jobs of `scontrol -d show job`. With `distrust_repeats`, a job that occurs twice is left out: the text
/// that users write is not escaped, so one of the two is forged.
pub fn read_jobs(
    text: &str,
    file: &str,
    cluster: &str,
    distrust_repeats: bool,
    reading: Reading,
) -> Result<Remarks, Error> {
    let jobs: Vec<(usize, &str)> =
        records(text).into_iter().filter(|(_, record)| record.starts_with("JobId=")).collect();
    let mut occurrences: Map<&str, usize> = Map::default();
    fn raw_id(record: &str) -> &str {
        record.split_whitespace().next().unwrap_or("")
    }
    jobs.iter().for_each(|(_, record)| *occurrences.entry(raw_id(record)).or_default() += 1);
    let mut cells = Cells::default();
    for &(line, record) in jobs.iter().filter(|(_, record)| !distrust_repeats || occurrences[raw_id(record)] == 1) {
        match job_row(line, record) {
            Ok(row) => cells.push_row(line, row.iter().map(String::as_str).chain([cluster])),
            Err(fault) => cells.faults.push(fault),
        }
    }
    Decoder::new(&Layout::of(&JOB_COLUMNS), reading).decode(&mut cells)?.finish(file, &reading)
}

fn job_row(line: usize, record: &str) -> Result<[String; 20], Fault> {
    // The name may hold anything, so it is set apart before the rest is cut into words.
    let (ids, rest) = record.split_once(" JobName=").or_else(|| record.split_once(" Name=")).unwrap_or((record, ""));
    let name_end = rest.find("\n   UserId=").or_else(|| rest.find("UserId=")).unwrap_or(0);
    let mut job = pairs(line, ids);
    job.pairs.extend(pairs(line, &rest[name_end..]).pairs);

    let id = match (job.get("ArrayJobId"), job.get("ArrayTaskId"), job.get("HetJobId")) {
        ("", _, "") => job.get("JobId").to_owned(),
        ("", _, leader) => format!("{leader}+{}", job.get("HetJobOffset")),
        (array, task, _) if task.bytes().all(|byte| byte.is_ascii_digit()) => format!("{array}_{task}"),
        (array, tasks, _) => format!("{array}_[{tasks}]"),
    };
    let or = |key, other| job.find(key).filter(|value| !value.is_empty()).unwrap_or(job.get(other));
    let state = state::canonical(job.get("JobState")).unwrap_or("");
    // While a job runs, EndTime is when its limit runs out.
    let end = if state::is_active(state) || state == "PENDING" { "Unknown" } else { job.get("EndTime") };
    let start = if job.get("NodeList").is_empty() { "Unknown" } else { job.get("StartTime") };
    let allocated = with_gpu_types(or("AllocTRES", "TRES"), job.get("JOB_GRES"));
    let cells = [
        id.as_str(),
        job.get("JobId"),
        rest[..name_end].trim(),
        job.get("UserId").split('(').next().unwrap_or(""),
        job.get("Account"),
        job.get("Partition"),
        job.get("QOS"),
        job.get("WCKey"),
        job.get("Reservation"),
        job.get("JobState"),
        // A resize begins a new record in the database, with that moment as its Submit.
        or("ResizeTime", "SubmitTime"),
        job.get("EligibleTime"),
        start,
        end,
        job.get("RunTime"),
        job.get("TimeLimit"),
        job.get("NodeList"),
        if start == "Unknown" { "" } else { &allocated },
        job.get("ReqTRES"),
        &placement(&job)?.to_string(),
    ];
    Ok(cells.map(str::to_owned))
}

/// JOB_GRES names the types of the GPUs even where AccountingStorageTRES does not track them.
fn with_gpu_types(allocated: &str, job_gres: &str) -> String {
    let (recorded, mut detailed) = (Resources::trusted(allocated), Resources::default());
    let agrees =
        gres::add_list(job_gres, &mut detailed).is_ok() && detailed.get(&Resource::GPU) == recorded.get(&Resource::GPU);
    let types = detailed.typed_gpus().filter(|_| agrees && recorded.typed_gpus().next().is_none());
    types.fold(allocated.to_owned(), |list, (gpu_type, count)| format!("{list},gres/gpu:{gpu_type}={count}"))
}

/// The detail lines: `Nodes=gpu01 CPU_IDs=0-3 Mem=8192 GRES=gpu:a100:1(IDX:3)`.
fn placement(job: &Pairs) -> Result<Placement, Fault> {
    let mut groups = Vec::new();
    let details = job.pairs.split(|&(key, _)| key == "MinCPUsNode").next().unwrap_or(&[]);
    for at in (0..details.len()).filter(|&at| details[at].0 == "Nodes") {
        let group = Pairs { line: job.line, pairs: details[at..details.len().min(at + 4)].to_vec() };
        let mut held = Resources::default();
        held.set(Resource::CPU, count_ids(group.get("CPU_IDs")));
        held.set(Resource::MEM, group.count("Mem")?.unwrap_or(0));
        held.set(Resource::NODE, 1);
        for entry in or_old_spelling(&group).split_inclusive(')') {
            // Old versions give no count, only `gpu(IDX:0-1)` or `scratch(CNT:100)`.
            let (name, detail) = entry.trim_start_matches(',').split_once('(').unwrap_or((entry, ""));
            let counted = name.rsplit_once(':').is_some_and(|(_, count)| {
                count.starts_with(|c: char| c.is_ascii_digit()) && !count.contains(['g', '.'])
            });
            let entry = match detail.trim_end_matches(')').split_once(':') {
                Some(("IDX", ids)) if !counted => format!("{name}:{}", count_ids(ids)),
                Some(("CNT", count)) if !counted => format!("{name}:{count}"),
                _ => name.to_owned(),
            };
            group.read("GRES", |_| gres::add_list(&entry, &mut held))?;
        }
        groups.push((group.hostlist("Nodes")?, held));
    }
    Ok(Placement(groups))
}

fn or_old_spelling<'a>(group: &Pairs<'a>) -> &'a str {
    group.find("GRES").unwrap_or(group.get("GRES_IDX"))
}
