//! Slurm's trackable resources (TRES), and sets of them such as `cpu=4,gres/gpu=1,mem=8G`.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The type of a GPU whose type is not known.
pub const UNTYPED: &str = "untyped";
/// The GPU type of a job or node that has several.
pub const MIXED: &str = "mixed";

const GPU: &str = "gres/gpu";
const TYPED_GPU: &str = "gres/gpu:";
/// The names in nearly every run, which are not copied.
const USUAL: [&str; 5] = ["cpu", "mem", "node", "billing", GPU];

/// One resource, by its Slurm name in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource(Cow<'static, str>);

impl Resource {
    pub const CPU: Resource = Resource(Cow::Borrowed("cpu"));
    pub const GPU: Resource = Resource(Cow::Borrowed(GPU));
    pub const MEM: Resource = Resource(Cow::Borrowed("mem"));
    pub const NODE: Resource = Resource(Cow::Borrowed("node"));
    pub const BILLING: Resource = Resource(Cow::Borrowed("billing"));
    pub const ENERGY: Resource = Resource(Cow::Borrowed("energy"));

    /// The resource with this name, where `gpu` is short for `gres/gpu`.
    pub fn new(name: &str) -> Resource {
        if let Some(&usual) = USUAL.iter().find(|&&usual| usual == name) {
            return Resource(Cow::Borrowed(usual));
        }
        let name = name.trim().to_lowercase();
        Resource(if name == "gpu" || name.starts_with("gpu:") { format!("gres/{name}") } else { name }.into())
    }

    pub fn gpu_of_type(gpu_type: &str) -> Resource {
        Resource(format!("{TYPED_GPU}{gpu_type}").into())
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// The name as `--tres` spells it.
    pub fn short_name(&self) -> &str {
        if self.is_gpu() { &self.0["gres/".len()..] } else { &self.0 }
    }

    pub fn gpu_type(&self) -> Option<&str> {
        self.0.strip_prefix(TYPED_GPU)
    }

    /// Shards, MPS and `gres/gpumem` are not GPUs.
    pub fn is_gpu(&self) -> bool {
        self.0 == GPU || self.gpu_type().is_some()
    }

    pub fn is_gres(&self) -> bool {
        self.0.starts_with("gres/")
    }

    /// Whether Slurm counts this in MiB.
    pub fn is_memory(&self) -> bool {
        matches!(self.name(), "mem" | "vmem" | "gres/gpumem") || self.0.starts_with("bb/")
    }

    /// Licences and burst buffers belong to the cluster, not to a node.
    pub fn is_on_nodes(&self) -> bool {
        !self.0.starts_with("license/") && !self.0.starts_with("bb/")
    }

    /// How many of Slurm's units make one that sledger shows: memory is shown in GiB.
    pub fn scale(&self) -> i128 {
        if self.is_memory() { 1024 } else { 1 }
    }

    /// Whether the name has a form that Slurm could have printed.
    pub fn is_well_formed(&self) -> bool {
        let is_word = |word: &str| {
            !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || c.is_control() || "=,|;".contains(c))
        };
        matches!(self.name(), "cpu" | "mem" | "node" | "billing" | "energy" | "vmem" | "pages")
            || self
                .0
                .split_once('/')
                .is_some_and(|(kind, name)| matches!(kind, "gres" | "license" | "bb" | "fs" | "ic") && is_word(name))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.short_name())
    }
}

/// Whether a GPU type names a slice of a card, such as `1g.10gb` or `nvidia_a100_3g.40gb`.
pub fn is_mig(gpu_type: &str) -> bool {
    gpu_type
        .match_indices("g.")
        .any(|(at, _)| gpu_type[..at].ends_with(|c: char| c.is_ascii_digit()) && gpu_type[at..].contains("gb"))
}

#[derive(Debug, thiserror::Error)]
#[error("is not a list of resources, such as cpu=4,mem=8G,node=1")]
pub struct ResourcesError;

/// Counts of resources.
///
/// A set that ends in `+` is partial: it was put together from columns such as AllocCPUS, and whatever it does not
/// list is unknown rather than zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Resources {
    counts: Vec<(Resource, u64)>,
    pub partial: bool,
}

impl Resources {
    pub fn parse(text: &str) -> Result<Resources, ResourcesError> {
        let mut set = Resources { counts: Vec::with_capacity(USUAL.len() + 1), partial: false };
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            if entry == "+" {
                set.partial = true;
                continue;
            }
            let (name, amount) = entry.split_once('=').ok_or(ResourcesError)?;
            let resource = Resource::new(name);
            if !resource.is_well_formed() || set.listed(&resource).is_some() || set.counts.len() > 1000 {
                return Err(ResourcesError);
            }
            // Energy is a reading, not something held, and Slurm prints junk where it has none.
            if resource != Resource::ENERGY {
                let count = parse_amount(amount, resource.is_memory()).ok_or(ResourcesError)?;
                set.set(resource, count);
            }
        }
        Ok(set)
    }

    /// A set that was checked when it was read. Nothing is known of one that was not.
    pub fn trusted(text: &str) -> Resources {
        Resources::parse(text).unwrap_or_else(|_| Resources::unknown())
    }

    pub fn unknown() -> Resources {
        Resources { counts: Vec::new(), partial: true }
    }

    pub fn is_empty(&self) -> bool {
        self.counts.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Resource, u64)> {
        self.counts.iter().map(|(resource, count)| (resource, *count))
    }

    pub fn set(&mut self, resource: Resource, count: u64) {
        match self.counts.binary_search_by(|(other, _)| other.cmp(&resource)) {
            Ok(at) => self.counts[at].1 = count,
            Err(at) => self.counts.insert(at, (resource, count)),
        }
    }

    pub fn add(&mut self, resource: Resource, count: u64) {
        let sum = self.listed(&resource).unwrap_or(0).saturating_add(count);
        self.set(resource, sum);
    }

    /// The count as it is written, if it is.
    pub fn listed(&self, resource: &Resource) -> Option<u64> {
        self.iter().find(|(other, _)| *other == resource).map(|(_, count)| count)
    }

    /// The count, with zero for what is not listed. `gres/gpu` includes the typed counts.
    pub fn get(&self, resource: &Resource) -> u64 {
        let typed = || self.typed_gpus().map(|(_, count)| count).sum::<u64>();
        let listed = self.listed(resource).unwrap_or(0);
        match resource.name() {
            GPU => listed.max(typed()),
            "gres/gpu:untyped" => self.get(&Resource::GPU) - typed() + listed,
            _ => listed,
        }
    }

    /// Whether [`Resources::get`] is a fact about a run. None holds no CPU or no node.
    pub fn knows(&self, resource: &Resource) -> bool {
        let may_be_none = !self.partial && *resource != Resource::CPU && *resource != Resource::NODE;
        may_be_none || self.listed(if resource.is_gpu() { &Resource::GPU } else { resource }).is_some()
    }

    /// How much a node with these resources has, if that is known. A GRES that is not listed is not there.
    pub fn size(&self, resource: &Resource) -> Option<u64> {
        if resource.is_gres() || !resource.is_on_nodes() {
            Some(self.get(resource))
        } else if *resource == Resource::NODE {
            Some(self.listed(resource).unwrap_or(1))
        } else {
            self.listed(resource)
        }
    }

    pub fn typed_gpus(&self) -> impl Iterator<Item = (&str, u64)> {
        self.iter().filter_map(|(resource, count)| Some((resource.gpu_type()?, count))).filter(|&(_, count)| count > 0)
    }

    /// Every GPU once, by type.
    pub fn gpus_by_type(&self) -> Vec<(&str, u64)> {
        let mut gpus: Vec<_> = self.typed_gpus().collect();
        let untyped = self.get(&Resource::GPU) - gpus.iter().map(|&(_, count)| count).sum::<u64>();
        gpus.extend((untyped > 0).then_some((UNTYPED, untyped)));
        gpus
    }

    /// The type that whatever is not a GPU goes with: the only one, `mixed`, or nothing.
    pub fn gpu_label(&self) -> &str {
        match self.gpus_by_type()[..] {
            [] => "",
            [(only, _)] => only,
            _ => MIXED,
        }
    }
}

/// Reads `187.50G`. Suffixes are powers of 1024, and memory without one is in MiB.
pub fn parse_amount(text: &str, is_memory: bool) -> Option<u64> {
    // No real count comes near this, and below it no sum can overflow.
    const LIMIT: u64 = 1 << 53;
    let text = text.trim();
    if let Ok(count) = text.parse::<u64>() {
        return (count < LIMIT).then_some(count);
    }
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let power = match suffix.as_bytes() {
        [] => 0,
        [letter] | [letter, b'B' | b'b'] | [letter, b'i', b'B'] => {
            b"KMGTP".iter().position(|unit| unit.eq_ignore_ascii_case(letter))? as i32 + 1 - 2 * i32::from(is_memory)
        }
        _ => return None,
    };
    let count = number.parse::<f64>().ok()? * 1024f64.powi(power);
    (count < LIMIT as f64 && (count.fract() == 0.0 || !suffix.is_empty())).then_some(count.round() as u64)
}

impl fmt::Display for Resources {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.iter().map(|(resource, count)| {
            format!("{}={count}{}", resource.name(), if resource.is_memory() { "M" } else { "" })
        });
        out.write_str(&entries.chain(self.partial.then(|| "+".to_owned())).collect::<Vec<_>>().join(","))
    }
}

impl From<Resources> for String {
    fn from(set: Resources) -> String {
        set.to_string()
    }
}

impl TryFrom<String> for Resources {
    type Error = ResourcesError;

    fn try_from(text: String) -> Result<Resources, ResourcesError> {
        Resources::parse(&text)
    }
}
