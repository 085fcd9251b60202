//! The `Key=Value` pairs of scontrol and slurm.conf.

use super::{Fault, Problem, values};
use crate::model::facts::{Partition, Settings};
use crate::model::weights::Weights;
use crate::model::{Resources, hostlist};

/// The settings that bear on accounting. Others, which include passwords, are not kept.
const SETTINGS: [&str; 20] = [
    "accountingstorageenforce",
    "accountingstoragetres",
    "accountingstoragetype",
    "clustername",
    "grestypes",
    "jobacctgathertype",
    "maxquerytimerange",
    "prioritydecayhalflife",
    "priorityflags",
    "prioritytype",
    "priorityusageresetperiod",
    "privatedata",
    "purgeeventafter",
    "purgejobafter",
    "purgeresvafter",
    "purgestepafter",
    "purgeusageafter",
    "slurm_version",
    "slurmdbd_version",
    "slurmuser",
];

/// Keeps a setting, under `prefix`, if it bears on accounting.
pub fn keep_setting(settings: &mut Settings, prefix: &str, key: &str, value: &str) {
    let key = key.to_lowercase();
    if SETTINGS.contains(&key.as_str()) {
        let value = if key == "privatedata" { private_data(value) } else { present(value).to_owned() };
        settings.0.insert(format!("{prefix}{key}"), value);
    }
}

/// PrivateData as Slurm would show it. A configuration may say `all`, or use the singular.
fn private_data(written: &str) -> String {
    let written = written.to_lowercase();
    let kinds = ["accounts", "events", "jobs", "nodes", "partitions", "reservations", "usage", "users"];
    let is_private = |kind: &&str| written.contains("all") || written.contains(kind.trim_end_matches('s'));
    kinds.into_iter().filter(is_private).collect::<Vec<_>>().join(",")
}

/// The value, or nothing for one of Slurm's words for "none".
pub fn present(value: &str) -> &str {
    if matches!(value, "(null)" | "N/A" | "n/a" | "None") { "" } else { value }
}

/// The pairs of one record. Keys ignore letter case, and the first of a name counts.
#[derive(Clone, Debug, Default)]
pub struct Pairs<'a> {
    pub line: usize,
    pub pairs: Vec<(&'a str, &'a str)>,
}

impl<'a> Pairs<'a> {
    pub fn find(&self, key: &str) -> Option<&'a str> {
        self.pairs.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|&(_, value)| present(value))
    }

    pub fn get(&self, key: &str) -> &'a str {
        self.find(key).unwrap_or("")
    }

    pub fn read<T, P: Into<Problem>>(&self, key: &str, read: impl FnOnce(&'a str) -> Result<T, P>) -> Result<T, Fault> {
        read(self.get(key)).map_err(|problem| Fault::new(self.line, key, self.get(key).as_bytes(), problem))
    }

    pub fn count(&self, key: &str) -> Result<Option<u64>, Fault> {
        self.read(key, |text| (!text.is_empty()).then(|| values::count(text.as_bytes()).map(u64::from)).transpose())
    }

    pub fn hostlist(&self, key: &str) -> Result<String, Fault> {
        self.read(key, |list| hostlist::count(list).map(|_| list.to_owned()))
    }

    pub fn resources(&self, key: &str) -> Result<Resources, Fault> {
        self.read(key, Resources::parse)
    }

    pub fn partition(&self) -> Result<Partition, Fault> {
        Ok(Partition { weights: self.read("TRESBillingWeights", Weights::parse)?, nodes: self.hostlist("Nodes")? })
    }
}

/// The number of things in a list such as `0-3,8`.
pub fn count_ids(list: &str) -> u64 {
    hostlist::count(&format!("[{list}]")).unwrap_or(0)
}
