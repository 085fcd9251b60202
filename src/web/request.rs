//! An address as a report's arguments. They are the command line's, so both take and refuse the same.

use axum::http::{StatusCode, Uri};
use clap::{CommandFactory, FromArgMatches, Parser};

use super::Refusal;
use crate::cli::Report;
use crate::render::Format;

pub const COMMANDS: [&str; 6] = ["report", "utilization", "billing", "invoice", "budget", "job"];

#[derive(Parser)]
#[command(no_binary_name = true)]
struct Arguments {
    #[command(subcommand)]
    report: Report,
}

#[derive(Clone)]
pub struct Request {
    path: String,
    /// In order. A form sends its empty fields too, and those are left out.
    pub pairs: Vec<(String, String)>,
}

impl Request {
    pub fn new(uri: &Uri) -> Request {
        let query = uri.query().unwrap_or("");
        let parts = query.split('&').filter_map(|part| {
            let (name, value) = form_urlencoded::parse(part.as_bytes()).next()?;
            let value = if part.contains('=') { value.into_owned() } else { "true".to_owned() };
            (!value.is_empty()).then(|| (name.replace('_', "-"), value))
        });
        Request { path: uri.path().trim_matches('/').to_owned(), pairs: parts.collect() }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.pairs.iter().rfind(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn is_page(&self) -> bool {
        !self.path.starts_with("api") && self.path != "metrics"
    }

    pub fn command(&self) -> &str {
        match self.path.trim_prefix("api/") {
            "" | "metrics" => "report",
            command => command,
        }
    }

    /// What a page or the metrics are grouped by when the address does not say.
    pub fn default_groups(&self) -> Option<&'static str> {
        match (self.command(), self.get("user"), self.get("account")) {
            _ if self.path == "metrics" => Some("cluster,account,user"),
            ("report" | "billing", None, None) if self.is_page() && self.get("tree").is_none() => Some("account"),
            ("report" | "billing", _, _) if self.is_page() && self.get("tree").is_none() => Some("user"),
            _ => None,
        }
    }

    pub fn report(&self) -> Result<(Report, Format), Refusal> {
        let bad = |message: String| Refusal(StatusCode::BAD_REQUEST, message);
        let parser = Arguments::command();
        let Some(command) = parser.find_subcommand(self.command()) else {
            return Err(Refusal(
                StatusCode::NOT_FOUND,
                format!("there is no such page. There are: {}", COMMANDS.join(", ")),
            ));
        };
        let (mut words, mut operands) = (vec![self.command().to_owned()], vec!["--".to_owned()]);
        words.extend(self.default_groups().filter(|_| self.get("by").is_none()).map(|groups| format!("--by={groups}")));
        for (name, value) in self.pairs.iter().filter(|(name, _)| name != "token" && name != "format") {
            let is_named = |argument: &&clap::Arg| {
                let mut longs = argument.get_long().into_iter().chain(argument.get_all_aliases().into_iter().flatten());
                longs.any(|long| long == name)
                    || argument.get_short().is_some_and(|short| *name == short.to_string())
                    || (argument.is_positional() && name == "id")
            };
            // `--me` would mean whoever started the server.
            let argument = command.get_arguments().find(is_named).filter(|argument| argument.get_long() != Some("me"));
            let argument = argument.ok_or_else(|| {
                let shown = command.get_arguments().filter(|argument| !argument.is_hide_set());
                let known: Vec<&str> =
                    shown.map(|argument| argument.get_long().unwrap_or("id")).filter(|&long| long != "me").collect();
                bad(format!(
                    "{name:?} is not an option of {} over the web. It takes: {}",
                    self.command(),
                    known.join(", ")
                ))
            })?;
            match (argument.get_long(), argument.get_action().takes_values(), value.as_str()) {
                (None, ..) => operands.push(value.clone()),
                (Some(long), true, _) => words.push(format!("--{long}={value}")),
                (Some(long), false, "true" | "1" | "on" | "yes") => words.push(format!("--{long}")),
                (_, false, "false" | "0" | "off" | "no") => {}
                _ => return Err(bad(format!("{name} takes true or false"))),
            }
        }
        if self.command() == "job" && self.get("id").is_none() {
            return Err(bad("name the job, as in id=123".to_owned()));
        }
        let usual = if self.is_page() {
            Format::Html
        } else if self.path == "metrics" {
            Format::Prometheus
        } else {
            Format::Json
        };
        let named = |name: &str| Format::NAMES.iter().find(|(other, _)| *other == name).map(|&(_, format)| format);
        let unknown = || bad(format!("format takes one of: {}", Format::NAMES.map(|(name, _)| name).join(", ")));
        let format = self.get("format").map_or(Ok(usual), |name| named(name).ok_or_else(unknown))?;
        let parsed = parser
            .try_get_matches_from([words, operands].concat())
            .and_then(|matches| Arguments::from_arg_matches(&matches));
        let first_paragraph = |error: clap::Error| {
            error.to_string().split("\n\n").next().unwrap_or("").trim_start_matches("error: ").to_owned()
        };
        Ok((parsed.map_err(|error| bad(first_paragraph(error)))?.report, format))
    }
}
