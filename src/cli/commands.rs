//! Running each command.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::CommandFactory;

use super::arguments::{Cli, Command, Io, RatesArgs, Report};
use super::sources::LedgerArgs;
use super::{Config, Error, output};
use crate::model::time::{self, Time};
use crate::query::{Question, Unit, when};
use crate::render::{Format, printable_lines};
use crate::reports::{self, Document};
use crate::slurm::client::Client;
use crate::source::import::Summary;
use crate::source::{self, Source, counted};

/// The longest that `capture` may keep a job waiting.
const CAPTURE_LIMIT: Duration = Duration::from_secs(2);

impl Report {
    pub fn question(&self, config: &Config, format: Format, now: Time) -> Result<Question, Error> {
        let question = match self {
            Report::Report(arguments) | Report::Utilization(arguments) => arguments.question(config, now)?,
            Report::Billing(billing) => billing.question.question(config, now)?,
            Report::Invoice(invoice) => invoice.filters.apply(invoice.window.question(config, now)?),
            Report::Budget(budget) => budget.filters.apply(budget.window.question(config, now)?),
            Report::Job(job) => {
                let filters = crate::query::Filters { jobs: vec![job.id], ..job.clusters.filters() };
                Question { filters, unit: job.unit.unit.unwrap_or_default(), ..job.calendar.question(config, now) }
            }
        };
        // Prometheus wants base units.
        let unit = if format == Format::Prometheus { Unit::Seconds } else { question.unit };
        Ok(Question { unit, overview: format == Format::Html, ..question })
    }

    pub fn answer(&self, source: &Source, config: &Config, format: Format) -> Result<Document, Error> {
        let question = self.question(config, format, time::now())?;
        Ok(match self {
            Report::Report(_) => reports::report::report(source, &question)?,
            Report::Utilization(_) => reports::utilization::utilization(source, &question)?,
            Report::Job(_) => reports::job::job(source, &question)?,
            Report::Billing(billing) if billing.verify => {
                reports::verify::verify(source, &question, &billing.weights.iter().cloned().collect())?
            }
            Report::Billing(billing) => {
                reports::billing::billing(source, &question, billing.weights.iter().cloned().collect())?
            }
            _ => todo!(),
        })
    }
}

impl RatesArgs {
    fn over(&self, config: Config) -> Config {
        Config { rates: self.rates.clone().or(config.rates), ..config }
    }
}

/// Returns whether a check found something.
pub fn run(command: Command) -> Result<bool, Error> {
    if let Command::Capture { job, ledger } = command {
        capture(job, ledger);
        return Ok(false);
    }
    let (config, now) = (Config::load()?, time::now());
    let show = |report: Report, io: Io, config: &Config| {
        io.source.ledger.start_threads(true);
        io.output.show(&report.answer(&io.source.source(config), config, io.output.format()?)?)
    };
    match command {
        Command::Report { question, io } => show(Report::Report(question), io, &config),
        Command::Utilization { question, io } => show(Report::Utilization(question), io, &config),
        Command::Billing { billing, io } => show(Report::Billing(billing), io, &config),
        Command::Job { job, io } => show(Report::Job(job), io, &config),
        Command::Budget { budget, rates, io } => show(Report::Budget(budget), io, &rates.over(config)),
        Command::Sync { since, clusters, calendar, ledger, slurm } => {
            ledger.start_threads(true);
            let since =
                since.map(|since| when::time(&since, &calendar.question(&config, now).calendar, now)).transpose()?;
            let summary = source::sync::sync(&ledger.root(&config)?, &slurm.live(&config), &clusters.filters(), since)?;
            // cron mails whatever is printed.
            summarise(&summary, std::io::stdout().is_terminal())
        }
        Command::Import { paths, ledger, files, window } => {
            ledger.start_threads(true);
            summarise(
                &source::import::import(&ledger.root(&config)?, &files.files(paths), &window.question(&config, now)?)?,
                true,
            )
        }
        Command::Status { verify, max_age, clusters, calendar, ledger, output } => {
            ledger.start_threads(true);
            let question = Question { filters: clusters.filters(), ..calendar.question(&config, now) };
            output.show(&reports::status::status(&ledger.root(&config)?, &question, verify, max_age)?)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "sledger", &mut script);
            output::print(|out| out.write_all(&script)).map(|()| false)
        }
        Command::Man { folder } => write_man_pages(&folder)
            .map(|()| false)
            .map_err(|source| Error::Output { target: folder.display().to_string(), source }),
        Command::Capture { .. } => unreachable!("it was run above"),
        _ => todo!(),
    }
}

fn write_man_pages(folder: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    clap_mangen::generate_to(command, folder)
}

fn summarise(summary: &Summary, is_wanted: bool) -> Result<bool, Error> {
    for written in summary.clusters.iter().filter(|_| is_wanted) {
        let (runs, files) =
            (counted(written.changes.new_runs, "new run"), counted(written.changes.files_written, "file"));
        output::print(|out| writeln!(out, "{}: {runs}, {files} written", printable_lines(&written.cluster)))?;
    }
    output::notes(&summary.notes);
    Ok(false)
}

/// Whatever goes wrong is only told, and a slow controller or file system is not waited for.
fn capture(job: Option<String>, ledger: LedgerArgs) {
    let (sender, receiver) = std::sync::mpsc::channel();
    let work = move || {
        let config = Config::load()?;
        let root: PathBuf = ledger.root(&config)?;
        let job = job
            .filter(|job| crate::model::JobId::parse(job).is_some())
            .ok_or(crate::query::Error::Conflict("give a job id, or set SLURM_JOB_ID"))?;
        let client = Client { bin: config.slurm_bin, timeout: CAPTURE_LIMIT * 3 / 4 };
        Ok::<_, Error>(source::sync::capture(&root, &client, std::env::var("SLURM_CLUSTER_NAME").ok(), &job)?)
    };
    let _ = std::thread::Builder::new().spawn(move || sender.send(work().map_err(|error| error.to_string())));
    if let Err(why) = receiver.recv_timeout(CAPTURE_LIMIT).unwrap_or_else(|_| Err("it took too long".to_owned())) {
        output::tell(&format!("sledger: nothing was captured: {}", printable_lines(&why)));
    }
}
