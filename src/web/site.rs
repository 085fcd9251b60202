//! What the server adds to a page: links between views, the form, and drill-down. Each link holds the whole question.

use super::request::{COMMANDS, Request};
use crate::model::Every;
use crate::query::Group;
use crate::render::html::{Drill, Input, Link, Site};

/// What stays the same from one view to another.
const WINDOW: [&str; 6] = ["token", "period", "start", "end", "timezone", "cluster"];
const FILTERS: [&str; 10] =
    ["account", "user", "partition", "qos", "state", "reservation", "gpu-type", "nodelist", "jobs", "cluster"];
const PERIODS: [&str; 11] = [
    "",
    "today",
    "yesterday",
    "this-week",
    "last-week",
    "this-month",
    "last-month",
    "this-quarter",
    "last-quarter",
    "this-year",
    "last-year",
];

/// The address of `path`, with the request's pairs that pass `keep`, and with `added` in place of those of its names.
fn address(path: &str, request: &Request, keep: impl Fn(&str) -> bool, added: &[(&str, &str)]) -> String {
    let kept = request.pairs.iter().filter(|(name, _)| keep(name) && added.iter().all(|(other, _)| other != name));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).extend_pairs(added).finish();
    // A relative address also works behind a proxy that adds a prefix.
    format!("{path}?{query}")
}

pub fn site<'a>(request: &Request, has_rates: bool, drill: &'a Drill<'a>) -> Site<'a> {
    let command = Some(request.command()).filter(|command| COMMANDS.contains(command)).unwrap_or("report");
    let views = [
        ("report", "Usage"),
        ("utilization", "Utilization"),
        ("billing", "Billing"),
        ("invoice", "Invoices"),
        ("budget", "Budgets"),
    ];
    let view = |&(path, text): &(&str, &str)| {
        let keep = |name: &str| name == "token" || (path != "budget" && WINDOW.contains(&name));
        Link { text: text.to_owned(), href: address(path, request, keep, &[]), is_current: path == command }
    };
    let filter = |(name, value): &(String, String)| Link {
        text: format!("{name}: {value}"),
        href: address(command, request, |other| other != name && other != "by", &[]),
        is_current: false,
    };
    let download = |(format, text): (&str, &str)| Link {
        text: text.to_owned(),
        href: address(
            &format!("api/{command}"),
            request,
            |_| true,
            &[&[("format", format)], &groups(request)[..]].concat(),
        ),
        is_current: false,
    };
    Site {
        views: views.iter().filter(|(path, _)| has_rates || *path != "invoice").map(view).collect(),
        filters: request.pairs.iter().filter(|(name, _)| FILTERS.contains(&name.as_str())).map(filter).collect(),
        downloads: [("csv", "CSV"), ("xlsx", "Excel"), ("json", "JSON"), ("parquet", "Parquet"), ("html", "HTML")]
            .map(download)
            .into(),
        inputs: inputs(request, command),
        drill,
    }
}

/// The groups of the page, which a download has to name.
fn groups(request: &Request) -> Vec<(&str, &str)> {
    request.default_groups().filter(|_| request.get("by").is_none()).map(|groups| ("by", groups)).into_iter().collect()
}

fn inputs(request: &Request, command: &str) -> Vec<Input> {
    let input = |name: &str, label, kind, choices: &[&str]| {
        let value = request.get(name).or(request.default_groups().filter(|_| name == "by")).unwrap_or("");
        let own = Some(value).filter(|value| !choices.is_empty() && !choices.contains(value));
        // A date field would drop any other spelling of a time.
        let kind = if kind == "date"
            && !value.is_empty()
            && (value.len() != 10 || value.parse::<jiff::civil::Date>().is_err())
        {
            "text"
        } else {
            kind
        };
        Input {
            name: name.to_owned(),
            label,
            value: value.to_owned(),
            choices: choices.iter().copied().chain(own).map(str::to_owned).collect(),
            kind,
        }
    };
    let lengths = [&[""], &Every::NAMES.map(|(name, _)| name)[..]].concat();
    let groups: Vec<&str> = match command {
        "utilization" => vec!["", "partition", "node", "gpu-type", "reservation"],
        _ => Group::NAMES.map(|(name, _)| name).into(),
    };
    let window = [
        input("period", "Period", "text", &PERIODS),
        input("start", "From", "date", &[]),
        input("end", "Until", "date", &[]),
    ];
    let table = [input("every", "Every", "text", &lengths), input("by", "By", "text", &groups)];
    let text = |name, label| input(name, label, "text", &[]);
    let mut inputs: Vec<Input> = match command {
        "job" => vec![text("id", "Job")],
        "budget" => vec![text("account", "Account")],
        "invoice" => window.into_iter().chain([text("account", "Account")]).collect(),
        "utilization" => window
            .into_iter()
            .chain(table)
            .chain([text("partition", "Partition"), text("reservation", "Reservation")])
            .collect(),
        _ => window
            .into_iter()
            .chain(table)
            .chain([text("account", "Account"), text("user", "User"), text("partition", "Partition")])
            .collect(),
    };
    let hidden: Vec<_> =
        request.pairs.iter().filter(|(name, _)| inputs.iter().all(|input| input.name != *name)).collect();
    inputs.extend(
        hidden.into_iter().map(|(name, value)| Input { value: value.clone(), ..input(name, "", "hidden", &[]) }),
    );
    inputs
}

/// From an account to its users, from a user to the jobs, and from a job to its page.
pub fn drill(request: &Request, column: &str, name: &str) -> Option<String> {
    let command = request.command();
    let keep = |name: &str| !matches!(name, "tree" | "depth" | "top" | "sort" | "verify");
    let narrowed = |filter, by| address(command, request, keep, &[(filter, name), ("by", by)]);
    Some(match (command, column) {
        // A comma would make a list of the name.
        _ if name.contains(',') => return None,
        (_, "job") => address("job", request, |name| matches!(name, "token" | "timezone" | "cluster"), &[("id", name)]),
        ("invoice" | "budget", "account") => address(command, request, keep, &[("account", name)]),
        ("utilization", "partition" | "reservation") => narrowed(column, "node"),
        ("utilization", "gpu_type") => narrowed("gpu-type", "node"),
        ("utilization", "node") => {
            address("report", request, |name| WINDOW.contains(&name), &[("nodelist", name), ("by", "user")])
        }
        ("report" | "billing", "user") => narrowed("user", "job"),
        ("report" | "billing", "account" | "partition" | "qos" | "state" | "reservation") => narrowed(column, "user"),
        ("report" | "billing", "cluster") => narrowed("cluster", "account"),
        ("report" | "billing", "gpu_type") if name != crate::model::resources::MIXED => narrowed("gpu-type", "user"),
        ("report" | "billing", "node") => narrowed("nodelist", "user"),
        _ => return None,
    })
}
