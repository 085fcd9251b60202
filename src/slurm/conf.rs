//! slurm.conf and gres.conf.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::input::Input;
use super::pairs::{Pairs, count_ids, keep_setting};
use super::{Error, Fault, Problem, gres};
use crate::model::dated::Combine;
use crate::model::hostlist::{self, HostlistError, MAX_HOSTS};
use crate::model::nodes::{EVERY_NODE, Nodes};
use crate::model::resources::parse_amount;
use crate::model::{ClusterFacts, Facts, Resource, Resources};

const MAX_INCLUDES: usize = 1000;

/// A configuration, and the files that it included.
pub struct Conf {
    pub facts: Facts,
    pub included: Vec<PathBuf>,
}

pub fn read(input: Input) -> Result<Conf, Error> {
    let mut reader = Reader { folder: input.path.parent().unwrap_or(Path::new("")).to_owned(), ..Reader::default() };
    reader.read_file(input)?;
    Ok(reader.finish())
}

#[derive(Default)]
struct Reader {
    folder: PathBuf,
    /// The files that are being read, outermost first.
    open: Vec<PathBuf>,
    included: Vec<PathBuf>,
    cluster: ClusterFacts,
    /// The pairs of each kind of DEFAULT line, newest first.
    defaults: BTreeMap<String, Vec<(String, String)>>,
    features: BTreeMap<String, String>,
    /// Each node set's host list and feature.
    sets: BTreeMap<String, (String, String)>,
    gres: Nodes,
    hosts_named: u64,
    names_controller: bool,
}

impl Reader {
    fn read_file(&mut self, input: Input) -> Result<(), Error> {
        let file = input.name.clone();
        self.open.push(input.path.canonicalize().unwrap_or_default());
        for (number, line) in logical_lines(&input.text()?) {
            match line.split_once(char::is_whitespace) {
                Some((word, path)) if word.eq_ignore_ascii_case("include") => {
                    self.include(path.trim(), number, &file)?
                }
                _ => self.read_line(number, &line).map_err(|fault| fault.in_file(&file))?,
            }
        }
        self.open.pop();
        Ok(())
    }

    fn include(&mut self, written: &str, line: usize, file: &str) -> Result<(), Error> {
        let fault = |problem| Fault::new(line, "Include", written.as_bytes(), problem).in_file(file);
        let cluster = self.cluster.settings.latest().and_then(|settings| settings.get("ClusterName")).unwrap_or("");
        let path = self.folder.join(written.trim_matches('"').replace("%c", cluster));
        // A copied configuration often names its parts by where they lie on the cluster.
        let beside = || self.folder.join(path.file_name().unwrap_or_default()).canonicalize();
        let path = path.canonicalize().or_else(|_| beside()).map_err(|error| fault(Problem::Include(error)))?;
        if self.open.contains(&path) || self.included.len() >= MAX_INCLUDES || self.open.len() > 64 {
            return Err(fault(Problem::IncludeLoop));
        }
        self.included.push(path.clone());
        self.read_file(Input::open(&path)?)
    }

    fn read_line(&mut self, line: usize, text: &str) -> Result<(), Fault> {
        let Some(pairs) = split_pairs(text) else {
            let is_prose = self.cluster == ClusterFacts::default() || !text.contains('=');
            return if is_prose { Ok(()) } else { Err(Fault::new(line, "", text.as_bytes(), Problem::KeyValue)) };
        };
        let Some(&(key, name)) = pairs.first() else { return Ok(()) };
        let kind = key.to_lowercase();
        let defaults = self.defaults.get(&kind).cloned().unwrap_or_default();
        let mut record = Pairs { line, pairs: pairs.clone() };
        record.pairs.extend(defaults.iter().map(|(key, value)| (key.as_str(), value.as_str())));
        match kind.as_str() {
            "nodename" | "partitionname" if name.eq_ignore_ascii_case("default") => {
                let mut owned: Vec<_> =
                    record.pairs[1..].iter().map(|&(key, value)| (key.to_lowercase(), value.to_owned())).collect();
                owned.sort_by(|a, b| a.0.cmp(&b.0));
                owned.dedup_by(|next, kept| next.0 == kept.0);
                self.defaults.insert(kind, owned);
            }
            "nodename" | "name" if record.find("Name").is_some() => self.add_gres(&record)?,
            "nodename" if record.get("State").eq_ignore_ascii_case("future") => {}
            "nodename" if record.find("AutoDetect").is_none() => self.add_nodes(&record)?,
            "partitionname" => drop(self.cluster.partitions.edit().insert(name.to_owned(), record.partition()?)),
            "slurmctldhost" | "controlmachine" => self.names_controller = true,
            "nodeset" => {
                drop(self.sets.insert(name.to_owned(), (record.hostlist("Nodes")?, record.get("Feature").to_owned())))
            }
            _ => pairs.iter().for_each(|(key, value)| keep_setting(self.cluster.settings.edit(), "", key, value)),
        }
        Ok(())
    }

    fn hosts(&mut self, record: &Pairs) -> Result<Vec<String>, Fault> {
        self.hosts_named += record.read("NodeName", hostlist::count)?;
        record.read("NodeName", |list| match list {
            "" => Err(HostlistError::Malformed),
            _ if self.hosts_named > MAX_HOSTS => Err(HostlistError::TooMany),
            _ => hostlist::expand(list),
        })
    }

    fn add_nodes(&mut self, record: &Pairs) -> Result<(), Fault> {
        let mut node = Resources::default();
        record.read("Gres", |list| gres::add_list(list, &mut node))?;
        if let Some(cpus) = cpus(record)? {
            node.set(Resource::CPU, cpus);
        }
        if let Some(memory) = record.count("RealMemory")? {
            node.set(Resource::MEM, memory);
        }
        let features = record.find("Features").or(record.find("Feature"));
        for host in self.hosts(record)? {
            self.features.extend(features.map(|features| (host.clone(), features.to_owned())));
            self.cluster.nodes.edit().insert(host, node.clone());
        }
        Ok(())
    }

    fn add_gres(&mut self, record: &Pairs) -> Result<(), Fault> {
        let count = match (record.get("Count"), record.find("MultipleFiles")) {
            ("", None) => record.read("File", hostlist::count)?.max(1),
            ("", Some(_)) => 1,
            _ => record.read("Count", |count| parse_amount(count, false).ok_or(Problem::Number))?,
        };
        let hosts = if record.find("NodeName").is_some() { self.hosts(record)? } else { vec![EVERY_NODE.to_owned()] };
        for host in hosts {
            record.read("Name", |name| {
                gres::add(self.gres.entry(host).or_insert_with(Resources::unknown), name, record.get("Type"), count)
            })?;
        }
        Ok(())
    }

    fn finish(mut self) -> Conf {
        if !self.gres.is_empty() {
            self.cluster.nodes.edit().combine(std::mem::take(&mut self.gres));
        }
        let every_node: Vec<&str> =
            self.cluster.nodes.latest().into_iter().flat_map(Nodes::keys).map(String::as_str).collect();
        let resolve = |pattern: &str| match self.sets.get(pattern) {
            _ if pattern.eq_ignore_ascii_case("all") => every_node.join(","),
            Some((nodes, feature)) => {
                let featured =
                    self.features.iter().filter(|(_, features)| features.split(',').any(|other| other == feature));
                featured.map(|(node, _)| node.as_str()).chain([nodes.as_str()]).collect::<Vec<_>>().join(",")
            }
            None => pattern.to_owned(),
        };
        let mut partitions = std::mem::take(&mut self.cluster.partitions);
        if !partitions.is_unknown() {
            for partition in partitions.edit().values_mut() {
                partition.nodes = hostlist::patterns(&partition.nodes).map(resolve).collect::<Vec<_>>().join(",");
            }
        }
        self.cluster.partitions = partitions;
        // What a whole configuration leaves out is off. A fragment tells nothing.
        if self.names_controller {
            self.cluster.settings.edit().0.entry("accountingstoragetype".to_owned()).or_default();
        }
        if self.cluster.settings.latest().is_some_and(|settings| settings.get("AccountingStorageType").is_some()) {
            self.cluster.settings.edit().0.entry("accountingstoragetres".to_owned()).or_default();
        }
        let name = self
            .cluster
            .settings
            .latest()
            .and_then(|settings| settings.get("ClusterName"))
            .unwrap_or("")
            .to_lowercase();
        let mut facts = Facts::default();
        *facts.of_mut(&name) = self.cluster;
        Conf { facts, included: self.included }
    }
}

/// The CPUs that jobs can have, which leaves out specialised cores.
fn cpus(node: &Pairs) -> Result<Option<u64>, Fault> {
    let per_board =
        node.count("SocketsPerBoard")?.map(|sockets| node.count("Boards").map(|boards| sockets * boards.unwrap_or(1)));
    let layout = [
        per_board.transpose()?.or(node.count("Sockets")?),
        node.count("CoresPerSocket")?,
        node.count("ThreadsPerCore")?,
    ];
    let by_layout = layout.into_iter().flatten().reduce(u64::saturating_mul);
    let Some(cpus) = node.count("CPUs")?.or(node.count("Procs")?).or(by_layout) else { return Ok(None) };
    let threads = if by_layout == Some(cpus) || layout[1].is_none() { layout[2].unwrap_or(1) } else { 1 };
    let specialised =
        node.count("CoreSpecCount")?.map_or_else(|| count_ids(node.get("CpuSpecList")), |cores| cores * threads);
    Ok(Some(cpus.saturating_sub(specialised)))
}

/// The lines without comments and with continuations joined, each with the number of its first line.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continued = false;
    for (number, line) in text.lines().enumerate() {
        let comment = line.match_indices('#').map(|(at, _)| at).find(|&at| !line[..at].ends_with('\\'));
        let line = line[..comment.unwrap_or(line.len())].replace("\\#", "#");
        let (line, continues) =
            line.trim_end().strip_suffix('\\').map_or((line.trim_end(), false), |line| (line, true));
        match lines.last_mut().filter(|_| continued) {
            Some((_, earlier)) => earlier.push_str(if earlier.ends_with(',') { line.trim_start() } else { line }),
            None if line.trim().is_empty() && !continues => {}
            None => lines.push((number, line.trim_start().to_owned())),
        }
        continued = continues;
    }
    lines
}

/// The pairs of a line, whose values may be quoted. Nothing, if the line has other words.
fn split_pairs(mut rest: &str) -> Option<Vec<(&str, &str)>> {
    let mut pairs = Vec::new();
    while !rest.is_empty() {
        let (key, after) = rest.split_once('=')?;
        let next_is_key = after.split_whitespace().next().is_some_and(|word| word.contains('=')) && !pairs.is_empty();
        let after = if next_is_key { after } else { after.trim_start() };
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
        };
        if key.trim().contains(char::is_whitespace) {
            // What follows a setting's value, such as a program's arguments, is of no interest.
            return pairs
                .first()
                .is_some_and(|(first, _): &(&str, &str)| !first.to_lowercase().ends_with("name"))
                .then_some(pairs);
        }
        // Quotes around the whole rest of a line hold its other pairs too.
        if pairs.is_empty() && after.is_empty() && value.contains(' ') && value.contains('=') {
            let (first, others) = value.split_once(' ')?;
            return Some([(key.trim(), first)].into_iter().chain(split_pairs(others.trim())?).collect());
        }
        pairs.push((key.trim(), value));
        rest = after.trim_start();
        if !rest.contains('=') && !pairs[0].0.to_lowercase().ends_with("name") {
            break;
        }
    }
    Some(pairs)
}
