//! Running each command.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::CommandFactory;

use super::arguments::{Cli, Command, Io, RatesArgs, Report};
use super::sources::LedgerArgs;
use super::{Config, Error, output};
use crate::ledger::escape;
use crate::model::time;
use crate::query::{Question, when};
use crate::render::{self, Format, printable_lines};
use crate::reports::invoice::Invoice;
use crate::reports::reconcile::Figures;
use crate::slurm::client::Client;
use crate::slurm::input::Input;
use crate::source::import::Summary;
use crate::source::{self, counted};
use crate::{reports, slurm, web};

/// The longest that `capture` may keep a job waiting.
const CAPTURE_LIMIT: Duration = Duration::from_secs(2);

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
        Command::Invoice { split, close, invoice, rates, io } => {
            io.source.ledger.start_threads(true);
            let config = rates.over(config);
            let made = invoice.invoice(&io.source.source(&config), &config, close)?;
            match split {
                Some(folder) => {
                    save_statements(&made, &folder, invoice.detail.is_some(), io.output.format.unwrap_or(Format::Table))
                }
                None => io.output.show(&made.document(invoice.detail.is_some())),
            }
        }
        Command::Explain { file, calendar, io } => {
            io.source.ledger.start_threads(true);
            let question = calendar.question(&config, now);
            if file.is_none() && std::io::stdin().is_terminal() {
                output::tell("Paste sreport's output, then press Ctrl-D on an empty line.");
            }
            let printed =
                slurm::sreport::read(Input::open(file.as_deref().unwrap_or(Path::new("-")))?, &question.calendar.zone)?;
            let source = io.source.is_given().then(|| io.source.source(&config));
            io.output.show(&reports::explain::explain(&printed, &question, source.as_ref())?)
        }
        Command::Reconcile { sreport, tres, unit, window, filters, io } => {
            io.source.ledger.start_threads(true);
            let (question, live) = (filters.apply(window.question(&config, now)?), io.source.slurm.live(&config));
            let printed =
                sreport.map(|path| slurm::sreport::read(Input::open(&path)?, &question.calendar.zone)).transpose()?;
            let unit = unit.unit.or_else(|| printed.as_ref()?.first()?.format.unit).unwrap_or_default();
            let figures = printed.map_or(Figures::Live(&live), Figures::Printed);
            io.output.show(&reports::reconcile::reconcile(
                &io.source.source(&config),
                figures,
                &Question { tres, unit, ..question },
            )?)
        }
        Command::Doctor { window, io } => {
            io.source.ledger.start_threads(true);
            io.output.show(&reports::doctor::doctor(&io.source.source(&config), &window.question(&config, now)?)?)
        }
        Command::Sreport { words, calendar, source } => {
            source.ledger.start_threads(true);
            let question = calendar.question(&config, now);
            let (request, wants_notes) = super::sreport::parse(&words, &question.calendar, now)?;
            let sheet = reports::sreport::sreport(&source.source(&config), &question, &request)?;
            output::print(|out| render::sreport::write(&sheet, &request, out))?;
            output::notes(if wants_notes { &sheet.notes } else { &[] });
            Ok(false)
        }
        Command::Serve { listen, token_file, rates, calendar, source } => {
            source.ledger.start_threads(false);
            let config = calendar.over(&rates.over(config));
            web::serve(listen, token_file.as_deref(), source.source(&config), config).map(|()| false)
        }
        Command::Capture { .. } => unreachable!("it was run above"),
    }
}

fn save_statements(invoice: &Invoice, folder: &Path, lists_runs: bool, format: Format) -> Result<bool, Error> {
    std::fs::create_dir_all(folder).map_err(|source| Error::Output { target: folder.display().to_string(), source })?;
    let statements = invoice.split();
    for (account, statement) in &statements {
        // No name of an account comes out as this one.
        let name = if account.is_empty() { "%none".to_owned() } else { escape(account) };
        output::save(&folder.join(format!("{name}.{}", format.extension())), &statement.document(lists_runs), format)?;
    }
    let closed = if invoice.is_closed() { " The period is closed." } else { "" };
    output::tell(&format!(
        "Wrote {} to {}.{closed}",
        counted(statements.len(), "statement"),
        printable_lines(&folder.to_string_lossy())
    ));
    output::notes(invoice.notes());
    Ok(false)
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
