//! The options that shape a question. They name no files, so the web page takes them too.

use std::net::{Ipv4Addr, SocketAddr};

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use jiff::civil::Weekday;

use super::Config;
use crate::model::weights::Weights;
use crate::model::{Calendar, Every, JobId, Resource, Resources, Time, Zone, hostlist, state};
use crate::query::{self, Compare, Extra, Filters, Group, Question, Unit, when};
use crate::source::current_user;

/// More than this many would not fit the bits that tell which are unknown.
const MAX_RESOURCES: usize = 60;

/// What is wrong with an option's value.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

fn invalid(message: impl ToString) -> Invalid {
    Invalid(message.to_string())
}

/// A parser for one of `names`.
pub fn one_of<T: Copy + Send + Sync + 'static>(
    names: &'static [(&'static str, T)],
) -> impl TypedValueParser<Value = T> {
    let value = move |name: String| {
        names.iter().find(|(other, _)| other.eq_ignore_ascii_case(&name)).expect("clap checked the name").1
    };
    PossibleValuesParser::new(names.iter().map(|&(name, _)| name)).map(value)
}

pub fn zone(name: &str) -> Result<Zone, Invalid> {
    Zone::named(name).ok_or_else(|| invalid(query::Error::Zone(name.to_owned())))
}

/// The index of the name that `text` abbreviates, in a list of names between spaces.
fn abbreviated(text: &str, names: &str) -> Option<i8> {
    names.split(' ').position(|name| text.len() >= 3 && name.starts_with(&text.to_lowercase())).map(|index| index as i8)
}

pub fn weekday(name: &str) -> Result<Weekday, Invalid> {
    let index = abbreviated(name, "monday tuesday wednesday thursday friday saturday sunday");
    index
        .and_then(|index| Weekday::from_monday_zero_offset(index).ok())
        .ok_or_else(|| invalid("give a weekday, such as monday"))
}

pub fn month(name: &str) -> Result<i8, Invalid> {
    let named =
        abbreviated(name, "january february march april may june july august september october november december");
    let number = name.trim_suffix("-01").parse().ok().filter(|number| (1..=12).contains(number));
    named.map(|index| index + 1).or(number).ok_or_else(|| invalid("give a month, such as july or 7"))
}

pub fn resource(name: &str) -> Result<Resource, Invalid> {
    match Resource::new(if name.eq_ignore_ascii_case("memory") { "mem" } else { name }) {
        resource if resource == Resource::ENERGY => {
            Err(invalid("energy is consumed, not held over time; use --with energy"))
        }
        resource if resource.is_well_formed() => Ok(resource),
        _ => Err(invalid(
            "give cpu, gpu, gpu:TYPE, mem, node, billing, or a Slurm name such as gres/scratch or license/matlab",
        )),
    }
}

pub fn job_id(text: &str) -> Result<JobId, Invalid> {
    JobId::parse(text.trim())
        .filter(|id| id.waiting_tasks().is_none())
        .ok_or_else(|| invalid("give a job id such as 123, 123_4 or 123+0; steps have no usage of their own"))
}

fn job_state(text: &str) -> Result<String, Invalid> {
    state::canonical(text)
        .map(str::to_owned)
        .ok_or_else(|| invalid("give a job state, such as COMPLETED, FAILED, CD or F"))
}

pub fn length(text: &str) -> Result<u32, Invalid> {
    when::seconds(text)
        .filter(|&seconds| seconds > 0)
        .ok_or_else(|| invalid("give a length of time, such as 90s, 30min, 2h or 1d"))
}

/// A port alone is on loopback.
pub fn address(text: &str) -> Result<SocketAddr, Invalid> {
    let on_loopback = |_| text.parse().map(|port| SocketAddr::new(Ipv4Addr::LOCALHOST.into(), port));
    text.parse()
        .or_else(on_loopback)
        .map_err(|_| invalid("give a port, or an address and a port such as 127.0.0.1:9000"))
}

/// `CPU=1,Mem=0.25G` for all partitions, or `gpu:CPU=1,GRES/gpu=20` for one.
pub fn trial_weights(text: &str) -> Result<(String, Weights), Invalid> {
    let is_partition = |(name, _): &(&str, &str)| !name.contains(['=', '/']);
    let whole = Weights::parse(text).map(|weights| (String::new(), weights));
    let of_one = text
        .split_once(':')
        .filter(is_partition)
        .and_then(|(partition, weights)| Some((partition.to_owned(), Weights::parse(weights).ok()?)));
    of_one.map_or(whole, Ok).map_err(|error| invalid(format!("it {error}")))
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Calendar")]
pub struct CalendarArgs {
    /// The zone of periods, and of times that have no offset [default: local]
    #[arg(long, value_name = "ZONE", value_parser = zone)]
    timezone: Option<Zone>,
    /// The first day of the week [default: monday]
    #[arg(long, value_name = "DAY", value_parser = weekday)]
    week_start: Option<Weekday>,
    /// The first month of the fiscal year [default: january]
    #[arg(long, value_name = "MONTH", value_parser = month)]
    fiscal_year_start: Option<i8>,
}

impl CalendarArgs {
    /// `config`, with these options in place of its own.
    pub fn over(&self, config: &Config) -> Config {
        Config {
            timezone: self.timezone.clone().or_else(|| config.timezone.clone()),
            week_start: self.week_start.or(config.week_start),
            fiscal_year_start: self.fiscal_year_start.or(config.fiscal_year_start),
            ..config.clone()
        }
    }

    /// The default question in this calendar.
    pub fn question(&self, config: &Config, now: Time) -> Question {
        let Config { timezone, week_start, fiscal_year_start, .. } = self.over(config);
        let usual = Calendar::new(timezone.unwrap_or_else(Zone::local));
        let calendar = Calendar {
            week_start: week_start.unwrap_or(usual.week_start),
            fiscal_year_start: fiscal_year_start.unwrap_or(usual.fiscal_year_start),
            ..usual
        };
        Question::new(calendar, now)
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct ClusterArgs {
    /// These clusters, or `all`. Also names the cluster of records that have none
    #[arg(
        short = 'M',
        long = "cluster",
        visible_alias = "clusters",
        value_name = "LIST",
        value_delimiter = ',',
        help_heading = "Filters"
    )]
    clusters: Vec<String>,
}

impl ClusterArgs {
    pub fn filters(&self) -> Filters {
        let all_clusters = self.clusters.iter().any(|name| name == "all" || name == "-1");
        Filters {
            clusters: if all_clusters { Vec::new() } else { names(&self.clusters, true) },
            all_clusters,
            ..Filters::default()
        }
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Window")]
pub struct WindowArgs {
    /// From this time: any of Slurm's forms, or RFC 3339
    #[arg(short = 'S', long, alias = "starttime", value_name = "TIME")]
    start: Option<String>,
    /// Up to, but not including, this time
    #[arg(short = 'E', long, alias = "endtime", value_name = "TIME")]
    end: Option<String>,
    /// 2026, FY2026, 2026-Q1, 2026-03, 2026-W12, 2026-03-14, yesterday, last-week, this-month, ...
    #[arg(long, conflicts_with_all = ["start", "end"])]
    period: Option<String>,
    #[command(flatten)]
    calendar: CalendarArgs,
    #[command(flatten)]
    clusters: ClusterArgs,
}

impl WindowArgs {
    pub fn question(&self, config: &Config, now: Time) -> Result<Question, query::Error> {
        let question = Question { filters: self.clusters.filters(), ..self.calendar.question(config, now) };
        if let Some(period) = &self.period {
            return when::period(period, &question.calendar, now).map(|window| question.clone().during(window));
        }
        let time =
            |text: &Option<String>| text.as_deref().map(|text| when::time(text, &question.calendar, now)).transpose();
        let question = Question { start: time(&self.start)?, end: time(&self.end)?, ..question.clone() };
        question.start.zip(question.end).map_or(Ok(()), |_| question.window_or(Default::default()).map(drop))?;
        Ok(question)
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// These users, by name or uid
    #[arg(short = 'u', long = "user", alias = "users", value_name = "LIST", value_delimiter = ',')]
    users: Vec<String>,
    /// Your own jobs
    #[arg(long)]
    me: bool,
    /// These accounts, with their sub-accounts
    #[arg(short = 'A', long = "account", alias = "accounts", value_name = "LIST", value_delimiter = ',')]
    accounts: Vec<String>,
    /// These partitions
    #[arg(short = 'r', long = "partition", alias = "partitions", value_name = "LIST", value_delimiter = ',')]
    partitions: Vec<String>,
    /// These QOS
    #[arg(short = 'q', long, value_name = "LIST", value_delimiter = ',')]
    qos: Vec<String>,
    /// Only these nodes' share of each job
    #[arg(short = 'N', long = "nodelist", aliases = ["nodes", "node"], value_name = "HOSTLIST", value_parser = |list: &str| hostlist::expand(list).map_err(|error| invalid(format!("it {error}"))))]
    nodes: Vec<std::vec::Vec<String>>,
    /// These jobs, arrays or heterogeneous jobs
    #[arg(short = 'j', long = "jobs", alias = "job", value_name = "LIST", value_delimiter = ',', value_parser = job_id)]
    jobs: Vec<JobId>,
    /// Runs in these states
    #[arg(short = 's', long = "state", alias = "states", value_name = "LIST", value_delimiter = ',', value_parser = job_state)]
    states: Vec<String>,
    /// These reservations
    #[arg(long = "reservation", value_name = "LIST", value_delimiter = ',')]
    reservations: Vec<String>,
    /// Only GPUs of these types, and what goes with them
    #[arg(long = "gpu-type", value_name = "LIST", value_delimiter = ',')]
    gpu_types: Vec<String>,
}

fn names(list: &[String], ignore_case: bool) -> Vec<String> {
    distinct(list.iter().map(|name| if ignore_case { name.trim().to_lowercase() } else { name.trim().to_owned() }))
}

fn distinct<T: PartialEq>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for value in values {
        if !kept.contains(&value) {
            kept.push(value);
        }
    }
    kept
}

impl FilterArgs {
    pub fn apply(&self, question: Question) -> Question {
        let by_uid =
            |user: &String| nix::unistd::User::from_uid(user.parse::<u32>().ok()?.into()).ok()?.map(|user| user.name);
        let users: Vec<String> = self
            .users
            .iter()
            .cloned()
            .chain(self.users.iter().filter_map(by_uid))
            .chain(self.me.then(current_user))
            .collect();
        let filters = Filters {
            users: names(&users, false),
            accounts: names(&self.accounts, true),
            partitions: names(&self.partitions, false),
            qos: names(&self.qos, true),
            states: self.states.clone(),
            reservations: names(&self.reservations, false),
            jobs: self.jobs.clone(),
            nodes: self.nodes.concat(),
            gpu_types: names(&self.gpu_types, true),
            ..question.filters
        };
        Question { filters, ..question }
    }
}

#[derive(Args, Clone, Debug, Default)]
pub struct UnitArgs {
    /// The unit of time [default: hours]
    #[arg(long, value_parser = one_of(&Unit::NAMES), ignore_case = true, help_heading = "Table")]
    pub unit: Option<Unit>,
}

// Everything that `report`, `utilization` and `billing` share.
#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Table")]
pub struct QuestionArgs {
    /// One row for each combination of these
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of(&Group::NAMES), ignore_case = true)]
    by: Vec<Group>,
    /// One row for each period of this length
    #[arg(long, value_name = "LENGTH", value_parser = one_of(&Every::NAMES), ignore_case = true)]
    every: Option<Every>,
    /// The resources: cpu, gpu, gpu:TYPE, mem, node, billing, or any Slurm name
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = resource)]
    tres: Vec<Resource>,
    /// More columns
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = one_of(&Extra::NAMES), ignore_case = true)]
    with: Vec<Extra>,
    #[command(flatten)]
    unit: UnitArgs,
    /// Only the N largest groups; the rest are summed as "others"
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    top: Option<u32>,
    /// Sort by this figure, largest first, or by this group's names
    #[arg(long, value_name = "COLUMN")]
    sort: Option<String>,
    /// Nest accounts, with subtotals
    #[arg(long)]
    tree: bool,
    /// Roll accounts up to this level; 1 is just below root
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Add the earlier figure and the change
    #[arg(long, value_name = "WHICH", value_parser = one_of(&Compare::NAMES))]
    compare: Option<Compare>,
    /// Add the least and the most that estimated shares of nodes can be
    #[arg(long)]
    bounds: bool,
    /// The cluster's size, if the source does not tell it: cpu=1968,gpu=48
    #[arg(long, value_name = "TRES", value_parser = |text: &str| Resources::parse(text).map_err(|error| invalid(format!("it {error}"))))]
    capacity: Option<Resources>,
    /// After the table, show the arithmetic behind it
    #[arg(long)]
    explain: bool,
    #[command(flatten)]
    window: WindowArgs,
    #[command(flatten)]
    filters: FilterArgs,
}

impl QuestionArgs {
    pub fn question(&self, config: &Config, now: Time) -> Result<Question, query::Error> {
        if self.tres.len() > MAX_RESOURCES {
            return Err(query::Error::Conflict("--tres takes at most 60 resources"));
        }
        Ok(Question {
            every: self.every,
            by: distinct(self.by.iter().copied()),
            tres: distinct(self.tres.iter().cloned()),
            with: distinct(self.with.iter().copied()),
            unit: self.unit.unit.unwrap_or_default(),
            top: self.top.map(|top| top as usize),
            sort: self.sort.as_ref().map(|sort| sort.to_lowercase()),
            tree: self.tree,
            depth: self.depth.map(|depth| depth as usize),
            compare: self.compare,
            bounds: self.bounds,
            explain: self.explain,
            capacity: self.capacity.clone(),
            ..self.filters.apply(self.window.question(config, now)?)
        })
    }
}
