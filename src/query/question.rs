//! A question about usage, whoever asks it.

use super::Error;
use crate::model::accounts::ROOT;
use crate::model::time::DAY;
use crate::model::{Calendar, Every, Facts, Field, Fields, JobId, Resource, Resources, Span, Time};

/// Something to group by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    User,
    Account,
    Cluster,
    Partition,
    Qos,
    Wckey,
    Reservation,
    State,
    Node,
    GpuType,
    Job,
    Array,
    JobName,
    Size,
}

impl Group {
    pub const NAMES: [(&str, Group); 14] = [
        ("user", Group::User),
        ("account", Group::Account),
        ("cluster", Group::Cluster),
        ("partition", Group::Partition),
        ("qos", Group::Qos),
        ("wckey", Group::Wckey),
        ("reservation", Group::Reservation),
        ("state", Group::State),
        ("node", Group::Node),
        ("gpu-type", Group::GpuType),
        ("job", Group::Job),
        ("array", Group::Array),
        ("job-name", Group::JobName),
        ("size", Group::Size),
    ];

    pub fn name(self) -> &'static str {
        Group::NAMES[self as usize].0
    }

    /// The field that this group comes from.
    pub fn field(self) -> Field {
        match self {
            Group::User => Field::User,
            Group::Account => Field::Account,
            Group::Cluster => Field::Cluster,
            Group::Partition => Field::Partition,
            Group::Qos => Field::Qos,
            Group::Wckey => Field::Wckey,
            Group::Reservation => Field::Reservation,
            Group::State => Field::State,
            Group::Node => Field::NodeList,
            Group::GpuType | Group::Size => Field::Tres,
            Group::Job | Group::Array => Field::Job,
            Group::JobName => Field::JobName,
        }
    }
}

/// A further column of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    Jobs,
    Users,
    Wait,
    Efficiency,
    Energy,
    Percent,
    Share,
}

impl Extra {
    pub const NAMES: [(&str, Extra); 7] = [
        ("jobs", Extra::Jobs),
        ("users", Extra::Users),
        ("wait", Extra::Wait),
        ("efficiency", Extra::Efficiency),
        ("energy", Extra::Energy),
        ("percent", Extra::Percent),
        ("share", Extra::Share),
    ];

    pub fn fields(self) -> Fields {
        Fields::of(match self {
            Extra::Jobs => &[Field::Continues],
            Extra::Users => &[Field::User],
            Extra::Wait => &[Field::Continues, Field::Eligible],
            Extra::Efficiency => &[Field::CpuUsed, Field::PeakMemory, Field::GpuBusy],
            Extra::Energy => &[Field::Energy],
            Extra::Percent | Extra::Share => &[],
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    #[default]
    Hours,
    Minutes,
    Seconds,
}

impl Unit {
    pub const NAMES: [(&str, Unit); 3] =
        [("hours", Unit::Hours), ("minutes", Unit::Minutes), ("seconds", Unit::Seconds)];

    pub fn name(self) -> &'static str {
        Unit::NAMES[self as usize].0
    }

    pub fn seconds(self) -> i128 {
        [3600, 60, 1][self as usize]
    }
}

/// Which earlier window to compare with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    Previous,
    PreviousYear,
}

impl Compare {
    pub const NAMES: [(&str, Compare); 2] = [("previous", Compare::Previous), ("previous-year", Compare::PreviousYear)];
}

/// Which runs count. An empty list lets all through.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    pub clusters: Vec<String>,
    pub users: Vec<String>,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
    pub qos: Vec<String>,
    pub states: Vec<String>,
    pub reservations: Vec<String>,
    pub jobs: Vec<JobId>,
    /// Only the shares of these nodes count.
    pub nodes: Vec<String>,
    pub gpu_types: Vec<String>,
    /// `-M all`: a live source is asked about every cluster, not only the local one.
    pub all_clusters: bool,
}

impl Filters {
    pub fn has_cluster(&self, cluster: &str) -> bool {
        self.clusters.is_empty() || self.clusters.iter().any(|name| name == cluster)
    }

    /// Whether `account` is, or at `time` lay under, one of those asked for. With no `cluster`, any will do.
    pub fn has_account(&self, facts: &Facts, cluster: &str, account: &str, time: Time) -> bool {
        let trees = facts.clusters.iter().filter(|(name, _)| cluster.is_empty() || *name == cluster);
        let mut names =
            trees.flat_map(|(_, facts)| facts.lineage(account, time)).chain([account, ROOT].map(String::from));
        self.accounts.is_empty() || names.any(|name| self.accounts.contains(&name))
    }

    /// Whether there are no filters but those on clusters and accounts.
    pub fn keeps_accounts_whole(&self) -> bool {
        Filters { accounts: Vec::new(), clusters: Vec::new(), ..self.clone() }.describe().is_empty()
    }

    /// The filter on clusters alone.
    pub fn of_clusters(&self) -> Filters {
        Filters { clusters: self.clusters.clone(), all_clusters: self.all_clusters, ..Filters::default() }
    }

    /// As in sacct, a plain number stands for a whole array or heterogeneous job, and for the job with that raw id.
    pub fn has_job(&self, id: JobId, raw: u32) -> bool {
        let names =
            |asked: &JobId| *asked == id || (asked.part == 0 && (asked.number == id.number || asked.number == raw));
        self.jobs.is_empty() || self.jobs.iter().any(names)
    }

    /// Each filter in use, with the option that sets it.
    pub fn describe(&self) -> Vec<String> {
        let jobs = self.jobs.iter().map(JobId::to_string).collect();
        let lists = [
            ("cluster", &self.clusters),
            ("user", &self.users),
            ("account", &self.accounts),
            ("partition", &self.partitions),
            ("QOS", &self.qos),
            ("state", &self.states),
            ("reservation", &self.reservations),
            ("job", &jobs),
            ("node", &self.nodes),
            ("GPU type", &self.gpu_types),
        ];
        let describe = |(what, names): (&str, &Vec<String>)| match names.len() {
            0 => None,
            1..=6 => Some(format!("{what} {}", names.join(", "))),
            count => Some(format!("{what} {} and {} more", names[..3].join(", "), count - 3)),
        };
        lists.into_iter().filter_map(describe).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Question {
    pub now: Time,
    pub calendar: Calendar,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub every: Option<Every>,
    /// Empty for the command's default.
    pub by: Vec<Group>,
    /// Empty for the command's default.
    pub tres: Vec<Resource>,
    pub filters: Filters,
    pub with: Vec<Extra>,
    pub unit: Unit,
    pub top: Option<usize>,
    pub sort: Option<String>,
    pub tree: bool,
    pub depth: Option<usize>,
    pub compare: Option<Compare>,
    pub bounds: bool,
    pub explain: bool,
    /// Whether to work out headline figures and charts too.
    pub overview: bool,
    /// The cluster's size, for a source that does not tell it.
    pub capacity: Option<Resources>,
}

impl Question {
    /// The default question.
    pub fn new(calendar: Calendar, now: Time) -> Question {
        Question {
            now,
            calendar,
            start: None,
            end: None,
            every: None,
            by: Vec::new(),
            tres: Vec::new(),
            filters: Filters::default(),
            with: Vec::new(),
            unit: Unit::Hours,
            top: None,
            sort: None,
            tree: false,
            depth: None,
            compare: None,
            bounds: false,
            explain: false,
            overview: false,
            capacity: None,
        }
    }

    pub fn during(self, window: Span) -> Question {
        Question { start: Some(window.start), end: Some(window.end), ..self }
    }

    pub fn has(&self, extra: Extra) -> bool {
        self.with.contains(&extra)
    }

    /// The window, and any earlier one that it is compared with.
    pub fn windows(&self, window: Span) -> impl Iterator<Item = Span> {
        self.compare.map(|_| self.earlier_span(window, window)).into_iter().chain([window])
    }

    /// The window, with `default` for a bound that was not given.
    pub fn window_or(&self, default: Span) -> Result<Span, Error> {
        let window = match (self.start, self.end) {
            (Some(start), Some(end)) => Span::new(start, end),
            (Some(start), None) => Span::new(start, if start < default.end { default.end } else { self.now }),
            (None, Some(end)) => Span::new(default.start.min(end.saturating_sub(1)), end),
            (None, None) => default,
        };
        let zone = &self.calendar.zone;
        match window.is_empty() {
            true => Err(Error::EmptyWindow { start: zone.plain(window.start), end: zone.plain(window.end) }),
            false => Ok(window),
        }
    }

    /// The last twelve periods, or else this month so far.
    pub fn recent(&self) -> Span {
        let last = self.end.map_or(self.now, |end| end.saturating_sub(1));
        let start = match self.every {
            Some(every) => self.calendar.start(every, last, -11),
            None => self.calendar.start(Every::Month, last, 0),
        };
        Span::new(start, self.now.max(start + 1))
    }

    /// The time with which `--compare` compares `span`, in a report on `window`.
    pub fn earlier_span(&self, span: Span, window: Span) -> Span {
        // Days and hours go with those of the same name, whether or not a leap day or a clock change follows them.
        let is_short =
            self.every.map_or(window.seconds() < 27 * DAY, |every| matches!(every, Every::Hour | Every::Day));
        let last = u32::from(is_short && self.compare == Some(Compare::PreviousYear) && !span.is_empty());
        Span::new(self.earlier(span.start, window), self.earlier(span.end - last, window).saturating_add(last))
    }

    fn earlier(&self, time: Time, window: Span) -> Time {
        use jiff::ToSpan;
        let calendar = &self.calendar;
        let (first, last) = (calendar.zone.civil(window.start).date(), calendar.zone.civil(window.end).date());
        let starts = |every, time| calendar.start(every, time, 0) == time;
        let months = i64::from(last.year() - first.year()) * 12 + i64::from(last.month() - first.month());
        let back = match (self.compare, self.every) {
            // Whole weeks, so that weekdays stay the same.
            (Some(Compare::PreviousYear), Some(Every::Week)) => 52.weeks(),
            (Some(Compare::PreviousYear), _) => 1.year(),
            (_, Some(Every::Hour)) => return time.saturating_sub(3600),
            (_, Some(Every::Day)) => 1.day(),
            (_, Some(Every::Week)) => 1.week(),
            (_, Some(Every::Month)) => 1.month(),
            (_, Some(Every::Quarter)) => 3.months(),
            (_, Some(Every::Year | Every::FiscalYear)) => 1.year(),
            _ if starts(Every::Month, window.start) && starts(Every::Month, window.end) => months.months(),
            // A month so far goes with the same part of the month before.
            _ if starts(Every::Month, window.start) && window.end == self.now => (months + 1).months(),
            _ if starts(Every::Day, window.start) && starts(Every::Day, window.end) => last - first,
            _ => return time.saturating_sub(window.seconds()),
        };
        calendar.shift(time, back.negate())
    }
}
