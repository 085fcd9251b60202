//! sreport's own arguments, with its abbreviations. Where sreport would carry on without one, this is an error.

use clap::Parser;

use super::options;
use crate::model::{Calendar, Resource, Time};
use crate::query::sreport::{Kind, Request, Rows, Style, TimeFormat, abbreviates};
use crate::query::{self, Filters, Unit, when};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Query(#[from] query::Error),
    #[error("sreport: {0}")]
    Option(String),
    #[error(
        "{}. Choose from: cluster AccountUtilizationByUser, cluster \
         UserUtilizationByAccount, cluster Utilization, user TopUsage, job SizesByAccount, reservation Utilization",
        if .0.is_empty() { "name a report".to_owned() } else { format!("the report {:?} is not supported", .0) }
    )]
    Report(String),
    #[error("{word:?} is not supported in this report. It takes: {known}")]
    Condition { word: String, known: String },
    #[error("{0:?} is not a time format. Choose from: Seconds, Minutes, Hours, Percent, SecPer, MinPer, HourPer")]
    TimeFormat(String),
    #[error("{word:?} needs {what}")]
    Value { word: String, what: &'static str },
}

#[derive(Parser)]
#[command(
    name = "sreport",
    no_binary_name = true,
    infer_long_args = true,
    args_override_self = true,
    disable_help_flag = true
)]
struct Options {
    #[arg(short, long = "all_clusters")]
    all_clusters: bool,
    #[arg(short = 'M', long = "cluster", alias = "clusters")]
    cluster: Option<String>,
    #[arg(short, long)]
    noheader: bool,
    #[arg(short, long, overrides_with = "parsable2")]
    parsable: bool,
    #[arg(short = 'P', long)]
    parsable2: bool,
    #[arg(short = 'Q', long)]
    quiet: bool,
    /// Federations are never merged, so this changes nothing.
    #[arg(long)]
    local: bool,
    #[arg(short, default_value = "Minutes")]
    time: String,
    #[arg(short = 'T', long, env = "SREPORT_TRES")]
    tres: Option<String>,
    words: Vec<String>,
}

/// Each report's two words, with the fewest letters that each takes.
const REPORTS: [(&str, usize, &str, usize, Kind); 8] = [
    ("cluster", 2, "AccountUtilizationByUser", 1, Kind::AccountUtilizationByUser),
    ("cluster", 2, "UserUtilizationByAccount", 18, Kind::UserUtilizationByAccount),
    ("cluster", 2, "UA", 2, Kind::UserUtilizationByAccount),
    ("cluster", 2, "Utilization", 2, Kind::Utilization),
    ("user", 1, "TopUsage", 1, Kind::TopUsage),
    ("job", 1, "SizesByAccount", 1, Kind::SizesByAccount),
    ("reservation", 2, "Utilization", 1, Kind::ReservationUtilization),
    ("resv", 4, "Utilization", 1, Kind::ReservationUtilization),
];

/// A report's bare words, then its conditions, in sreport's order. A word that is neither is a value of the first.
fn keywords(kind: Kind) -> [Vec<(&'static str, usize)>; 2] {
    let (bare, own): (&[_], &[_]) = match kind {
        Kind::AccountUtilizationByUser | Kind::UserUtilizationByAccount => {
            (&[("Tree", 4)], &[("Users", 1), ("Accounts", 2)])
        }
        Kind::TopUsage => (&[("Group", 1)], &[("Users", 1), ("Accounts", 2), ("TopCount", 1)]),
        Kind::Utilization => (&[], &[("Clusters", 1)]),
        Kind::SizesByAccount => (
            &[("PrintJobCount", 2), ("FlatView", 2), ("AcctAsParent", 2)],
            &[
                ("Clusters", 1),
                ("Accounts", 2),
                ("Acct", 4),
                ("Grouping", 2),
                ("Jobs", 1),
                ("Partitions", 2),
                ("Users", 1),
            ],
        ),
        Kind::ReservationUtilization => (&[], &[("Names", 1), ("IDs", 1)]),
    };
    [
        [&[("All_Clusters", 1)], bare].concat(),
        [own, &[("Clusters", 1), ("End", 1), ("Format", 1), ("Start", 1)]].concat(),
    ]
}

/// The request, and whether notes are wanted.
pub fn parse(words: &[String], calendar: &Calendar, now: Time) -> Result<(Request, bool), Error> {
    let options = Options::try_parse_from(words).map_err(|error| {
        let message = error.to_string();
        let first = message.lines().next().unwrap_or("").trim_start_matches("error: ");
        Error::Option(format!(
            "{first}. The options are -a, -M, -n, -p, -P, -Q, -t and -T; sledger's own go before the word `sreport`"
        ))
    })?;
    let (name, conditions) = options.words.split_at(options.words.len().min(2));
    let is_named = |&&(first, least, second, fewest, _): &&(&str, usize, &str, usize, Kind)| matches!(name, [a, b] if abbreviates(a, first, least) && abbreviates(&b.to_lowercase().replace("utilis", "utiliz"), second, fewest));
    let &(.., kind) = REPORTS.iter().find(is_named).ok_or_else(|| Error::Report(name.join(" ")))?;
    let tres =
        |names: String| list(&names).filter(|name| !name.eq_ignore_ascii_case("all")).map(Resource::new).collect();
    let mut request = Request {
        kind,
        start: None,
        end: None,
        filters: Filters { all_clusters: options.all_clusters, ..Filters::default() },
        tres: options.tres.map(tres),
        time_format: time_format(&options.time)?,
        style: [Style::Fixed, Style::Terminated, Style::Separated]
            [if options.parsable2 { 2 } else { options.parsable.into() }],
        has_header: !options.noheader,
        format: Vec::new(),
        tree: false,
        group: false,
        top_count: Some(10),
        rows: Rows::Asked,
        counts_jobs: false,
        grouping: Some(vec![50, 250, 500, 1000]),
        reservation_ids: Vec::new(),
    };
    for word in options.cluster.map(|names| format!("Clusters={names}")).iter().chain(conditions) {
        apply(word, &mut request, calendar, now)?;
    }
    if request.filters.all_clusters || request.filters.clusters.iter().any(|name| name == "all") {
        (request.filters.all_clusters, request.filters.clusters) = (true, Vec::new());
    }
    Ok((request, !options.quiet))
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(|name| name.trim().trim_matches(['"', '\''])).filter(|name| !name.is_empty())
}

fn time_format(word: &str) -> Result<TimeFormat, Error> {
    let formats = [
        ("SecPer", 6, Some(Unit::Seconds), true),
        ("MinPer", 6, Some(Unit::Minutes), true),
        ("HourPer", 6, Some(Unit::Hours), true),
        ("Seconds", 1, Some(Unit::Seconds), false),
        ("Minutes", 1, Some(Unit::Minutes), false),
        ("Hours", 1, Some(Unit::Hours), false),
        ("Percent", 1, None, true),
    ];
    let found = formats.into_iter().find(|&(name, least, ..)| abbreviates(word, name, least));
    found
        .map(|(.., unit, has_percent)| TimeFormat { unit, has_percent })
        .ok_or_else(|| Error::TimeFormat(word.to_owned()))
}

fn apply(word: &str, request: &mut Request, calendar: &Calendar, now: Time) -> Result<(), Error> {
    let [bare, conditions] = keywords(request.kind);
    let find = |key: &str, names: &[(&'static str, usize)]| {
        names.iter().find(|&&(name, least)| abbreviates(key, name, least)).map(|&(name, _)| name)
    };
    let (key, value) = match word.split_once('=') {
        Some((key, value)) => (find(key, &conditions), value),
        None => (find(word, &bare).or(Some(conditions[0].0)), word),
    };
    let needs = |what| Error::Value { word: word.to_owned(), what };
    let (filters, names, lower) =
        (&mut request.filters, list(value).map(str::to_owned), list(value).map(str::to_lowercase));
    let numbers = || list(value).map(|number| number.parse::<u32>().map_err(|_| needs("a list of whole numbers")));
    match key.unwrap_or("") {
        "All_Clusters" => filters.all_clusters = true,
        "Tree" => request.tree = true,
        "Group" => request.group = true,
        "PrintJobCount" => request.counts_jobs = true,
        "FlatView" => request.rows = Rows::Flat,
        "AcctAsParent" if request.rows == Rows::Flat => {}
        "AcctAsParent" => request.rows = Rows::Children,
        "Users" => filters.users.extend(names),
        "Accounts" | "Acct" => filters.accounts.extend(lower),
        "Clusters" => filters.clusters.extend(lower),
        "Partitions" => filters.partitions.extend(names),
        "Names" => filters.reservations.extend(names),
        "Jobs" => {
            filters.jobs = list(value).map(options::job_id).collect::<Result<_, _>>().map_err(|_| needs("job ids"))?
        }
        "IDs" => request.reservation_ids = numbers().collect::<Result<_, _>>()?,
        "Start" => request.start = Some(when::time(value, calendar, now)?),
        "End" => request.end = Some(when::time(value, calendar, now)?),
        "TopCount" => request.top_count = value.parse::<i64>().map_err(|_| needs("a whole number"))?.try_into().ok(),
        "Grouping" if value.eq_ignore_ascii_case("individual") => request.grouping = None,
        "Grouping" => {
            let edges: Vec<u64> = numbers().map(|edge| edge.map(u64::from)).collect::<Result<_, _>>()?;
            let is_rising = edges.first() > Some(&0) && edges.is_sorted_by(|a, b| a < b);
            request.grouping =
                Some(is_rising.then_some(edges).ok_or_else(|| needs("rising numbers, or `individual`"))?);
        }
        "Format" => {
            for field in list(value) {
                let (name, width) = field.split_once('%').unwrap_or((field, "0"));
                let width = width.parse::<i16>().map_err(|_| needs("a whole number after each %"))?;
                request.format.push((name.to_owned(), (width != 0).then_some(width.into())));
            }
        }
        _ => {
            let known = bare
                .iter()
                .map(|(name, _)| name.to_string())
                .chain(conditions.iter().map(|(name, _)| format!("{name}=")));
            return Err(Error::Condition {
                word: word.to_owned(),
                known: Vec::from_iter(known.collect::<std::collections::BTreeSet<_>>()).join(", "),
            });
        }
    }
    Ok(())
}
