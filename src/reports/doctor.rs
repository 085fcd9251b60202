//! What in a cluster's set-up makes reports empty or wrong, and the line that fixes each.

use std::collections::BTreeSet;

use super::{Audience, Column, Document, Error, Row, Table};
use crate::model::facts::{Partition, Settings, parse_version};
use crate::model::nodes::installed;
use crate::model::resources::UNTYPED;
use crate::model::time::{DAY, HOUR};
use crate::model::weights::Mode;
use crate::model::{ClusterFacts, Every, Field, JobId, Periods, Resource, Resources, Span, hostlist};
use crate::query::{Filters, Question, Topics};
use crate::slurm::{client, queries};
use crate::source::{self, Data, Live, Source, counted, some_of};
use crate::usage::meter::Counts;
use crate::usage::{Plan, Totals};
use crate::{rollup, row};

const BY: [Field; 3] = [Field::Account, Field::User, Field::Partition];

/// The first and the last version with a fault, and the fault.
const FAULTY_VERSIONS: [([u32; 3], [u32; 3], &str); 4] = [
    ([21, 8, 0], [22, 5, 7], "`sacct --json` gives each job's eligible time as its start."),
    ([23, 2, 0], [23, 2, 2], "The totals in TRESUsageInTot are wrong, and with them GPU and memory efficiency."),
    ([23, 11, 0], [23, 11, 1], "sreport can show an account's total in the row of each of its users."),
    ([24, 5, 0], [25, 5, 1], "`sreport cluster Utilization` prints Planned twice and leaves out PLND Down."),
];

struct Finding {
    what: String,
    consequence: String,
    fix: String,
}

fn finding(what: impl Into<String>, consequence: impl Into<String>, fix: impl Into<String>) -> Option<Finding> {
    Some(Finding { what: what.into(), consequence: consequence.into(), fix: fix.into() })
}

/// What is known of one cluster.
struct Patient<'a> {
    name: &'a str,
    facts: &'a ClusterFacts,
    data: &'a Data,
    /// CPU and GPU seconds, by [`BY`].
    usage: Totals,
    source: &'a Source,
    question: &'a Question,
}

/// A check gives nothing if the source lacks what it looks at.
type Check = fn(&Patient) -> Option<Option<Finding>>;

const CHECKS: [(&str, Check); 11] = [
    ("no-slurmdbd", |patient| storage(patient.facts.settings.latest()?)),
    ("untracked-gpus", untracked_gpus),
    ("untracked-gpu-types", untracked_types),
    ("no-association", no_association),
    ("private-data", private_data),
    ("runaways", runaways),
    ("late-rollup", late_rollup),
    ("purging", purging),
    ("unweighted-gpus", unweighted_gpus),
    ("gpus-weighted-twice", weighted_twice),
    ("slurm-version", version),
];

pub fn doctor(source: &Source, question: &Question) -> Result<Document, Error> {
    let is_open_ended = question.start.is_none() && question.end.is_none() && !matches!(source, Source::Files(_));
    let question = &if is_open_ended {
        question.clone().during(Span::new(question.now.saturating_sub(30 * DAY), question.now))
    } else {
        question.clone()
    };
    let meter = Counts { resources: vec![Resource::CPU, Resource::GPU], bounds: false };
    let topics = Topics::SETTINGS | Topics::NODES | Topics::PARTITIONS | Topics::ACCOUNTS | Topics::EVENTS;
    let data = match (
        source.load(question, topics, |facts| Plan::new(&meter, &BY, &question.filters).fields(facts).into()),
        source,
    ) {
        (Err(source::Error::Client(error)), Source::Live(live))
            if !matches!(error, client::Error::NotInstalled { .. }) =>
        {
            return Ok(present(
                vec![(String::new(), "no-slurmdbd", unreachable_database(live, error)?)],
                1,
                Vec::new(),
            ));
        }
        (data, _) => data?,
    };
    let (mut findings, mut made, mut unchecked) = (Vec::new(), 0, BTreeSet::new());
    for (name, facts) in &data.facts.clusters {
        let filters = Filters { clusters: vec![name.clone()], ..Filters::default() };
        let usage = Plan::new(&meter, &BY, &filters).run(&data, &Periods::cut_at(data.window, []))?;
        let patient = Patient { name, facts, data: &data, usage, source, question };
        for (check, look) in CHECKS {
            match look(&patient) {
                Some(found) => {
                    made += 1;
                    findings.extend(found.map(|found| (name.clone(), check, found)));
                }
                None => _ = unchecked.insert(check),
            }
        }
    }
    let mut notes = data.notes.clone();
    notes.extend((!unchecked.is_empty()).then(|| {
        format!(
            "Not checked, as {} does not show what they need: {}. docs/sreport.md lists that.",
            data.origin,
            Vec::from_iter(unchecked).join(", ")
        )
    }));
    Ok(present(findings, made, notes))
}

fn present(findings: Vec<(String, &'static str, Finding)>, made: usize, notes: Vec<String>) -> Document {
    let found = if findings.is_empty() { "nothing".to_owned() } else { counted(findings.len(), "problem") };
    let mut document = Document::new("doctor", format!("{} found {found}", counted(made, "check")));
    (document.has_finding, document.notes) = (!findings.is_empty(), notes);
    let mut rows: Vec<Row> = Vec::new();
    for (cluster, check, Finding { what, consequence, fix }) in findings {
        document
            .heading(format!("{check}{}", if cluster.is_empty() { String::new() } else { format!(" on {cluster}") }));
        document.text(format!("{what} {consequence} To fix it:\n  {}", fix.replace('\n', "\n  ")));
        rows.push(row![cluster, check, what, consequence, fix]);
    }
    document.table(
        Table::new(["cluster", "check", "finding", "consequence", "fix"].map(Column::text).into(), rows)
            .only_for(Audience::Programs),
    );
    document
}

fn unreachable_database(live: &Live, error: client::Error) -> Result<Finding, Error> {
    let Ok(facts) = queries::controller_facts(&live.client, Topics::SETTINGS, None) else {
        return Err(source::Error::from(error).into());
    };
    let absent = facts.all().find_map(|cluster| storage(cluster.settings.latest()?)?);
    let down = || {
        finding(
            format!("slurmdbd does not answer ({error})."),
            "No report can be made from the live cluster.",
            "systemctl restart slurmdbd",
        )
    };
    Ok(absent.or_else(down).expect("there is one or the other"))
}

fn storage(settings: &Settings) -> Option<Option<Finding>> {
    let storage = settings.get("AccountingStorageType")?;
    Some(
        finding(
            "Slurm does not send its jobs to slurmdbd.",
            "Nothing is recorded, so sacct, sreport and sledger have nothing to show.",
            "AccountingStorageType=accounting_storage/slurmdbd    # in slurm.conf, with slurmdbd running",
        )
        .filter(|_| !storage.to_lowercase().contains("slurmdbd")),
    )
}

impl Patient<'_> {
    fn settings(&self) -> Option<&Settings> {
        self.facts.settings.latest()
    }

    /// The tracked resources, and the GPU resources that nodes have but that are not among them.
    fn tracking(&self) -> Option<(Vec<Resource>, BTreeSet<Resource>)> {
        let (tracked, nodes) = (self.settings()?.tracked()?, self.facts.nodes.latest()?);
        let sizes = || installed(nodes).map(|(_, node)| node);
        let typed = sizes().flat_map(Resources::typed_gpus).map(|(gpu_type, _)| Resource::gpu_of_type(gpu_type));
        let any = sizes().any(|node| node.get(&Resource::GPU) > 0).then_some(Resource::GPU);
        let lacking = typed.chain(any).filter(|resource| !tracked.contains(resource)).collect();
        Some((tracked, lacking))
    }

    fn tracking_line(&self) -> String {
        let (tracked, lacking) = self.tracking().unwrap_or_default();
        let names: Vec<&str> =
            tracked.iter().skip(Settings::ALWAYS_TRACKED.len()).chain(&lacking).map(Resource::name).collect();
        format!("AccountingStorageTRES={}    # in slurm.conf, then restart slurmctld", names.join(","))
    }

    fn text(&self, key: &[u32], place: usize) -> String {
        self.data.names.text(BY[place], key[place])
    }
}

fn untracked_gpus(patient: &Patient) -> Option<Option<Finding>> {
    let (_, lacking) = patient.tracking()?;
    Some(
        finding(
            "The nodes have GPUs, but AccountingStorageTRES lacks gres/gpu.",
            "GPU time is not recorded as such, and cannot be recovered later.",
            patient.tracking_line(),
        )
        .filter(|_| lacking.contains(&Resource::GPU)),
    )
}

fn untracked_types(patient: &Patient) -> Option<Option<Finding>> {
    let (_, lacking) = patient.tracking()?;
    let types: Vec<&str> = lacking.iter().filter_map(Resource::gpu_type).collect();
    Some(finding(
        format!("AccountingStorageTRES lacks the GPU type {}.", some_of(&types)),
        "sreport cannot show GPU time by type, and the type cannot be weighted. sledger takes it from a job's nodes, which fails where they have several.",
        patient.tracking_line(),
    ).filter(|_| !types.is_empty()))
}

fn no_association(patient: &Patient) -> Option<Option<Finding>> {
    let has_association = rollup::has_association(patient.facts);
    // PrivateData=users hides the associations of others.
    let is_hidden = patient.settings().is_some_and(|settings| settings.lists("dbd.PrivateData", "users"))
        && !nix::unistd::getuid().is_root();
    let rows = patient.usage.rows.iter().filter(|row| row.key[0] != 0 && row.key[1] != 0);
    let pairs = rows.map(|row| (patient.text(&row.key, 0), patient.text(&row.key, 1)));
    let lacking: BTreeSet<_> =
        pairs.filter(|(account, user)| account.is_empty() || !(is_hidden || has_association(account, user))).collect();
    let Some((account, user)) = lacking.first() else { return (!patient.facts.accounts.is_unknown()).then_some(None) };
    let users: BTreeSet<&String> = lacking.iter().map(|(_, user)| user).collect();
    let word = |name: &str, other: &'static str| {
        if name.is_empty() || name.contains(|c: char| !c.is_alphanumeric() && !"_-.".contains(c)) {
            other.to_owned()
        } else {
            name.to_owned()
        }
    };
    let (account, user) = (word(account, "ACCOUNT"), word(user, "USER"));
    Some(finding(
        format!("Jobs of {} belong to no association.", some_of(&Vec::from_iter(users))),
        "sreport's user and account reports leave them out, and may be empty. sledger counts them.",
        format!(
            "sacctmgr add account {account}; sacctmgr add user {user} account={account}    # and so for each user\nAccountingStorageEnforce=associations    # in slurm.conf"
        ),
    ))
}

fn private_data(patient: &Patient) -> Option<Option<Finding>> {
    let settings = patient.settings()?;
    let hidden = |name| {
        ["jobs", "usage", "users", "accounts", "events", "reservations"]
            .into_iter()
            .filter(move |word| settings.lists(name, word))
    };
    let files: Vec<String> = [("dbd.PrivateData", "slurmdbd.conf"), ("PrivateData", "slurm.conf")]
        .into_iter()
        .filter(|&(name, _)| hidden(name).next().is_some())
        .map(|(name, file)| format!("PrivateData={} in {file}", hidden(name).collect::<Vec<_>>().join(",")))
        .collect();
    Some(
        finding(
            format!("There is {}.", files.join(", and ")),
            "Slurm silently shows ordinary users only their own part, so their totals are too low.",
            "sacctmgr modify user USER set AdminLevel=Operator    # for whoever reports on everyone",
        )
        .filter(|_| !files.is_empty()),
    )
}

fn runaways(patient: &Patient) -> Option<Option<Finding>> {
    let jobs: Vec<String> = patient.usage.witness.runaways.iter().map(JobId::to_string).collect();
    Some(
        finding(
            format!("Runaway, with no End but no longer running: job {}.", some_of(&jobs)),
            "sreport counts such a job for ever, and sledger up to its time limit. The repair erases all of its usage.",
            "sacctmgr show runawayjobs",
        )
        .filter(|_| !jobs.is_empty()),
    )
}

/// slurmdbd rolls each hour up as it ends, so the hour before the last must be there.
fn late_rollup(patient: &Patient) -> Option<Option<Finding>> {
    let Source::Live(live) = patient.source else { return None };
    let calendar = &patient.question.calendar;
    let hour = calendar.period(Every::Hour, patient.question.now.saturating_sub(2 * HOUR));
    if !patient.facts.events.iter().any(|event| event.is_registration() && event.span.overlaps(hour)) {
        return (!patient.facts.events.is_empty()).then_some(None);
    }
    let report =
        queries::cluster_report(&live.client, "Utilization", &[patient.name], &[Resource::CPU], hour, &calendar.zone)
            .ok()?;
    Some(
        finding(
            format!("slurmdbd has not rolled up the hour from {}.", calendar.zone.plain(hour.start)),
            "sreport leaves out all time that is not rolled up. sledger reads the jobs, and is not affected.",
            format!(
                "sacctmgr rollup {}    # and look for errors in slurmdbd's log",
                calendar.zone.civil(hour.start).date()
            ),
        )
        .filter(|_| {
            report.rows.iter().all(|row| row.figure("reported").and_then(|figure| figure.amount).unwrap_or(0) == 0)
        }),
    )
}

fn purging(patient: &Patient) -> Option<Option<Finding>> {
    let settings = patient.settings().filter(|settings| settings.get("dbd.PurgeJobAfter").is_some())?;
    let names = ["PurgeJobAfter", "PurgeEventAfter", "PurgeResvAfter", "PurgeUsageAfter"];
    let set = names.into_iter().filter_map(|name| Some((name, settings.get(&format!("dbd.{name}"))?)));
    let set: Vec<String> = set
        .filter(|(_, value)| value.starts_with(|c: char| c.is_ascii_digit()))
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    Some(
        finding(
            format!("slurmdbd purges old records: {}.", set.join(", ")),
            "Reports on earlier times are too low, and sacct and sreport disagree about them.",
            "*/15 * * * * sledger sync --ledger /var/lib/sledger    # in a crontab; the ledger keeps everything",
        )
        .filter(|_| !set.is_empty() && !matches!(patient.source, Source::Ledger(_))),
    )
}

/// A partition that has some GPU nodes among others counts only once GPU jobs run in it.
fn unweighted_gpus(patient: &Patient) -> Option<Option<Finding>> {
    let (partitions, nodes) = (patient.facts.partitions.latest()?, patient.facts.nodes.latest()?);
    let used: BTreeSet<String> =
        patient.usage.rows.iter().filter(|row| row.figures.sum(1) > 0).map(|row| patient.text(&row.key, 2)).collect();
    let repair = |(name, partition): (&String, &Partition)| {
        let sizes: Vec<_> = hostlist::hosts(&partition.nodes).iter().filter_map(|node| nodes.get(node)).collect();
        let weights = &partition.weights.0;
        let is_weighted = |resource: &Resource| weights.iter().any(|weight| weight.resource == *resource);
        let types = sizes.iter().flat_map(|size| size.gpus_by_type()).map(|(gpu_type, _)| gpu_type);
        let free: BTreeSet<&str> = types.filter(|gpu_type| !is_weighted(&Resource::gpu_of_type(gpu_type))).collect();
        let is_for_gpus = used.contains(name) || sizes.iter().all(|size| size.get(&Resource::GPU) > 0);
        if !is_for_gpus || free.is_empty() || is_weighted(&Resource::GPU) {
            return None;
        }
        let mut terms: Vec<String> =
            weights.iter().map(|weight| format!("{}={}", weight.resource.name(), weight.written)).collect();
        terms.extend(terms.is_empty().then(|| "CPU=1".to_owned()));
        // A weight for all GPUs would be added to those that some types have.
        match weights.iter().any(|weight| weight.resource.is_gpu()) {
            true => terms
                .extend(free.iter().map(|&free| format!("GRES/gpu:{}=N", if free == UNTYPED { "TYPE" } else { free }))),
            false => terms.push("GRES/gpu=N".to_owned()),
        }
        Some((name.clone(), format!("PartitionName={name} ... TRESBillingWeights=\"{}\"", terms.join(","))))
    };
    let (names, lines): (Vec<String>, Vec<String>) = partitions.iter().filter_map(repair).unzip();
    Some(
        finding(
            format!("TRESBillingWeights leaves out some or all GPUs of partition {}.", some_of(&names)),
            "Those GPUs add nothing to billing or to fairshare.",
            lines.join("\n"),
        )
        .filter(|_| !names.is_empty()),
    )
}

fn weighted_twice(patient: &Patient) -> Option<Option<Finding>> {
    let is_twice = |(_, partition): &(&String, &Partition)| {
        let weighted = || partition.weights.0.iter().filter(|weight| !weight.number.is_zero());
        weighted().any(|weight| weight.resource == Resource::GPU)
            && weighted().any(|weight| weight.resource.gpu_type().is_some())
    };
    let names: Vec<&String> =
        patient.facts.partitions.latest()?.iter().filter(is_twice).map(|(name, _)| name).collect();
    Some(
        finding(
            format!("Partition {} weights both GRES/gpu and a GPU type.", some_of(&names)),
            "The two terms are added, so each such GPU is billed twice.",
            "TRESBillingWeights=\"...,GRES/gpu:TYPE=N\"    # in slurm.conf: weight each type or GRES/gpu, not both",
        )
        .filter(|_| {
            !names.is_empty() && patient.settings().is_none_or(|settings| settings.billing_mode() != Mode::MaxTres)
        }),
    )
}

fn version(patient: &Patient) -> Option<Option<Finding>> {
    let settings = patient.settings()?;
    let written = ["SLURM_VERSION", "dbd.SLURMDBD_VERSION"].into_iter().filter_map(|name| settings.get(name));
    let versions: Vec<_> = written.filter_map(|written| Some((written, parse_version(written)?))).collect();
    let fault_of = |&(written, version): &(&str, [u32; 3])| {
        let (_, [major, minor, patch], fault) =
            FAULTY_VERSIONS.iter().find(|(first, last, _)| (*first..=*last).contains(&version))?;
        finding(
            format!("Slurm {written} has a known fault."),
            *fault,
            format!("upgrade to Slurm {major}.{minor:02}.{} or later", patch + 1),
        )
    };
    (!versions.is_empty()).then(|| versions.iter().find_map(fault_of))
}
