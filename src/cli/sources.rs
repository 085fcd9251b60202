//! The options that say where runs come from.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use clap::Args;
use indicatif::{ProgressBar, ProgressStyle};

use super::options::{length, one_of};
use super::{Config, Error, output};
use crate::ledger::Ledger;
use crate::slurm::DateOrder;
use crate::slurm::client::Client;
use crate::source::{Files, Live, Progress, Source};

/// Login nodes are shared, and beyond this the disk is the limit anyway.
const MAX_THREADS: usize = 8;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Source")]
pub struct FileArgs {
    /// The columns of sacct output that has no header
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    columns: Vec<String>,
    /// Whether dates such as 01/02/26 have the day, the month or the year first
    #[arg(long, value_name = "ORDER", value_parser = one_of(&DateOrder::NAMES))]
    date_order: Option<DateOrder>,
    /// Leave out records that cannot be read, and say how many
    #[arg(long)]
    skip_bad_rows: bool,
}

impl FileArgs {
    pub fn files(&self, paths: Vec<PathBuf>) -> Files {
        Files { paths, columns: self.columns.clone(), date_order: self.date_order, skip_bad_rows: self.skip_bad_rows }
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Source")]
pub struct LedgerArgs {
    /// The ledger's folder [default: SLEDGER_LEDGER, or the config file]
    #[arg(long, value_name = "DIR")]
    ledger: Option<PathBuf>,
    /// How many threads to use [default: the cores, up to 8]
    #[arg(long, value_name = "N", env = "SLEDGER_THREADS", hide_env = true, value_parser = clap::value_parser!(u8).range(1..))]
    threads: Option<u8>,
}

impl LedgerArgs {
    pub fn root(&self, config: &Config) -> Result<PathBuf, Error> {
        self.ledger.clone().or_else(|| config.ledger.clone()).ok_or(Error::NoLedger)
    }

    /// Starts the threads. With `joins`, this thread is one of them, which saves waking another.
    pub fn start_threads(&self, joins: bool) {
        let threads = self.threads.map_or_else(
            || std::thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_THREADS)),
            usize::from,
        );
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
        // If this fails, rayon tries again with its defaults when it is first used.
        let _ = if joins { pool.use_current_thread() } else { pool }.build_global();
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Source")]
pub struct SlurmArgs {
    /// How long each of Slurm's commands may take [default: 5min, and 30s for short queries]
    #[arg(long, value_name = "LENGTH", value_parser = length)]
    timeout: Option<u32>,
}

impl SlurmArgs {
    pub fn live(&self, config: &Config) -> Live {
        let timeout = Duration::from_secs(self.timeout.unwrap_or(300).into());
        Live { client: Client { bin: config.slurm_bin.clone(), timeout }, progress: progress_bar() }
    }
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Source")]
pub struct SourceArgs {
    /// Read this file or folder of Slurm's output, or - for standard input. May be repeated
    #[arg(short = 'i', long, value_name = "PATH")]
    pub input: Vec<PathBuf>,
    #[command(flatten)]
    pub ledger: LedgerArgs,
    /// Ask Slurm, even if a ledger is configured
    #[arg(long)]
    pub live: bool,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    pub slurm: SlurmArgs,
}

impl SourceArgs {
    pub fn source(&self, config: &Config) -> Source {
        let configured = || config.ledger.clone().filter(|root| !self.live && Ledger::is_readable(root));
        match self.ledger.ledger.clone().or_else(configured) {
            _ if !self.input.is_empty() => Source::Files(self.files.files(self.input.clone())),
            Some(root) => Source::Ledger(root),
            None => {
                if let Some(root) =
                    config.ledger.as_ref().filter(|root| !self.live && matches!(root.try_exists(), Ok(false)))
                {
                    output::notes(&[format!(
                        "The configured ledger {} does not exist, so Slurm is asked.",
                        root.display()
                    )]);
                }
                Source::Live(self.slurm.live(config))
            }
        }
    }

    /// Whether the user chose a source.
    pub fn is_given(&self) -> bool {
        self.live || !self.input.is_empty() || self.ledger.ledger.is_some()
    }
}

/// A bar on standard error. It shows only at a terminal, and goes when it is dropped or full.
fn progress_bar() -> Progress {
    const STEPS: f64 = 1000.0;
    let shown: Mutex<Option<ProgressBar>> = Mutex::new(None);
    let start = || {
        let style = ProgressStyle::with_template("{spinner} Asking Slurm {bar:30} {percent}% {elapsed}")
            .expect("the template is valid");
        let bar = ProgressBar::new(STEPS as u64).with_style(style);
        bar.enable_steady_tick(Duration::from_millis(200));
        bar
    };
    Arc::new(move |done| {
        let mut shown = shown.lock().expect("drawing does not panic");
        if done >= 1.0 {
            shown.take().inspect(|bar| bar.finish_and_clear());
        } else if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            shown.get_or_insert_with(start).set_position((done * STEPS) as u64);
        }
    })
}
