//! The commands and their arguments. Help, man pages and completions are all made from these definitions.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Args, CommandFactory, Parser, Subcommand};

use super::options::{self, CalendarArgs, ClusterArgs, FilterArgs, QuestionArgs, UnitArgs, WindowArgs, one_of};
use super::output::OutputArgs;
use super::sources::{FileArgs, LedgerArgs, SlurmArgs, SourceArgs};
use crate::model::weights::Weights;
use crate::model::{JobId, Resource};

/// Who used how much of a Slurm cluster, when, and what it cost
#[derive(Parser)]
#[command(
    name = "sledger",
    version,
    max_term_width = 110,
    after_help = "\
Without a command, sledger runs `report`; `sledger report --help` lists its options.

Examples:
  sledger                                  this month so far, from the live cluster
  sledger --by user,gpu-type --every month
  sledger --input jobs.txt --period 2026-03 --format csv"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

// A doc comment on a group of arguments would replace the description of each command that has it.
#[derive(Args)]
pub struct Io {
    #[command(flatten)]
    pub source: SourceArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct RatesArgs {
    /// The rate card [default: `rates` in the config file]
    #[arg(long, value_name = "FILE", help_heading = "Source")]
    pub rates: Option<PathBuf>,
}

/// Keeps the shared options that a command refuses out of its help. Its error then tells where they belong.
fn hide(names: &'static str) -> impl FnMut(Arg) -> Arg {
    move |argument| {
        if names.split(' ').any(|name| argument.get_long() == Some(name)) { argument.hide(true) } else { argument }
    }
}

#[derive(Args, Clone)]
#[command(
    mut_args = hide("with tree depth compare bounds user me account qos state jobs"),
    mut_arg("by", |by| by.hide_possible_values(true).help("Any of cluster, partition, node, gpu-type and reservation"))
)]
pub struct UtilizationArgs {
    #[command(flatten)]
    pub question: QuestionArgs,
}

#[derive(Args, Clone)]
#[command(mut_args = hide("tres bounds capacity"))]
pub struct BillingArgs {
    /// List the runs whose stored billing the weights do not give
    #[arg(long)]
    pub verify: bool,
    /// Try other weights: CPU=1,Mem=0.25G for all partitions, or NAME:CPU=1,... for one. May be repeated
    #[arg(long, value_name = "SPEC", value_parser = options::trial_weights)]
    pub weights: Vec<(String, Weights)>,
    #[command(flatten)]
    pub question: QuestionArgs,
}

#[derive(Args, Clone)]
pub struct JobArgs {
    /// A job, an array or a heterogeneous job (123), or one part of it (123_4, 123+0)
    #[arg(value_parser = options::job_id)]
    pub id: JobId,
    #[command(flatten)]
    pub unit: UnitArgs,
    #[command(flatten)]
    pub clusters: ClusterArgs,
    #[command(flatten)]
    pub calendar: CalendarArgs,
}

#[derive(Args, Clone)]
pub struct InvoiceArgs {
    /// One line for each run, in place of one for each price
    #[arg(long, value_name = "WHAT", value_parser = one_of(&[("job", true)]))]
    pub detail: Option<bool>,
    #[command(flatten)]
    pub window: WindowArgs,
    #[command(flatten)]
    pub filters: FilterArgs,
}

#[derive(Args, Clone)]
#[command(mut_args = hide("user me partition qos nodelist jobs state reservation gpu-type"))]
pub struct BudgetArgs {
    #[command(flatten)]
    pub window: WindowArgs,
    #[command(flatten)]
    pub filters: FilterArgs,
}

/// The reports that the web page serves too. None of their arguments names a file.
#[derive(Subcommand, Clone)]
pub enum Report {
    Report(QuestionArgs),
    Utilization(UtilizationArgs),
    Billing(BillingArgs),
    Job(JobArgs),
    Invoice(InvoiceArgs),
    Budget(BudgetArgs),
}

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Allocated CPU and GPU time, by any groups and periods
    #[command(after_help = "Examples:
  sledger report --by user,gpu-type --every month --period 2026
  sledger report --me --period last-month --with jobs,efficiency
  sledger report --tree --tres gpu --with percent -o usage.html")]
    Report {
        #[command(flatten)]
        question: QuestionArgs,
        #[command(flatten)]
        io: Io,
    },
    /// What became of the capacity of a cluster, partition, node, GPU type or reservation
    #[command(after_help = "Examples:
  sledger utilization --every month
  sledger utilization --reservation vision_res --every week --tres gpu
  sledger utilization --by node --period last-week --explain")]
    Utilization {
        #[command(flatten)]
        question: UtilizationArgs,
        #[command(flatten)]
        io: Io,
    },
    /// One job's runs, with resources x time, node shares, billing terms and efficiency
    #[command(after_help = "Examples:
  sledger job 123
  sledger job 123_4 --unit minutes --format json")]
    Job {
        #[command(flatten)]
        job: JobArgs,
        #[command(flatten)]
        io: Io,
    },
    /// Billing recomputed from TRESBillingWeights, split into CPUs, memory and GPUs
    #[command(after_help = "Examples:
  sledger billing --by user --period last-month
  sledger billing --verify --period 2026
  sledger billing --by account --weights gpu:CPU=0.5,GRES/gpu=20")]
    Billing {
        #[command(flatten)]
        billing: BillingArgs,
        #[command(flatten)]
        io: Io,
    },
    /// One statement for each account, from a rate card
    #[command(after_help = "Examples:
  sledger invoice --rates rates.toml --period last-month
  sledger invoice --rates rates.toml --period 2026-03 --close --split statements --format html")]
    Invoice {
        /// Write one file for each account into this folder
        #[arg(long, value_name = "DIR", conflicts_with = "output")]
        split: Option<PathBuf>,
        /// Freeze the period in the ledger. Later changes become adjustments in the next
        #[arg(long)]
        close: bool,
        #[command(flatten)]
        invoice: InvoiceArgs,
        #[command(flatten)]
        rates: RatesArgs,
        #[command(flatten)]
        io: Io,
    },
    /// What is spent and left of each budget, by whom, and when it runs out
    #[command(after_help = "Examples:
  sledger budget --rates rates.toml
  sledger budget -A physics            from Slurm's GrpTRESMins")]
    Budget {
        #[command(flatten)]
        budget: BudgetArgs,
        #[command(flatten)]
        rates: RatesArgs,
        #[command(flatten)]
        io: Io,
    },
    /// The formula behind each figure of pasted sreport output
    #[command(after_help = "Examples:
  sreport user TopUsage -t HourPer | sledger explain
  sledger explain mail.txt --live")]
    Explain {
        /// sreport's output [default: standard input]
        file: Option<PathBuf>,
        #[command(flatten)]
        calendar: CalendarArgs,
        #[command(flatten)]
        io: Io,
    },
    /// Why sreport's figures differ from sledger's, cause by cause
    #[command(after_help = "Examples:
  sledger reconcile --period last-month
  sledger reconcile --sreport sreport.txt --input jobs.txt")]
    Reconcile {
        /// Take sreport's figures, window and rows from this file, and do not run sreport
        #[arg(long, value_name = "FILE")]
        sreport: Option<PathBuf>,
        /// The resources to ask sreport for [default: cpu, and gpu where it is tracked]
        #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = options::resource, conflicts_with = "sreport")]
        tres: Vec<Resource>,
        #[command(flatten)]
        unit: UnitArgs,
        #[command(flatten)]
        window: WindowArgs,
        #[command(flatten)]
        filters: FilterArgs,
        #[command(flatten)]
        io: Io,
    },
    /// Check what makes reports empty or wrong, and print the fix
    #[command(after_help = "Examples:
  sledger doctor
  sledger doctor --input saved-output/")]
    Doctor {
        #[command(flatten)]
        window: WindowArgs,
        #[command(flatten)]
        io: Io,
    },
    /// Take sreport's own arguments and print its layout, from any source
    #[command(after_help = "Options of sledger go before the word `sreport`.

Examples:
  sledger sreport cluster AccountUtilizationByUser start=2026-03-01 end=2026-04-01
  sledger --input exports/ sreport -P -t Hours -T gres/gpu user TopUsage")]
    Sreport {
        /// As for sreport
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<String>,
        #[command(flatten)]
        calendar: CalendarArgs,
        #[command(flatten)]
        source: SourceArgs,
    },
    /// Bring the ledger up to date from the live cluster
    #[command(after_help = "Examples:
  sledger sync --ledger /var/lib/sledger
  sledger sync --since 2026-01-01 -M all")]
    Sync {
        /// Read everything from this time on again
        #[arg(long, value_name = "TIME")]
        since: Option<String>,
        #[command(flatten)]
        clusters: ClusterArgs,
        #[command(flatten)]
        calendar: CalendarArgs,
        #[command(flatten)]
        ledger: LedgerArgs,
        #[command(flatten)]
        slurm: SlurmArgs,
    },
    /// Add exports to the ledger. -S, -E or --period say which time they cover
    #[command(after_help = "Examples:
  sledger import --ledger /var/lib/sledger exports/
  sledger import -M oldcluster --timezone Europe/Berlin --period 2024 jobs-2024.txt.gz")]
    Import {
        /// Files or folders, or - for standard input
        #[arg(required = true, value_name = "FILE")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        ledger: LedgerArgs,
        #[command(flatten)]
        files: FileArgs,
        #[command(flatten)]
        window: WindowArgs,
    },
    /// Show the ledger's coverage, gaps and last sync
    #[command(after_help = "Examples:
  sledger status --verify
  sledger status --max-age 2h          for monitoring")]
    Status {
        /// Read every file whole, and check it
        #[arg(long)]
        verify: bool,
        /// Exit with 1 if the last complete sync is older than this
        #[arg(long, value_name = "LENGTH", value_parser = options::length)]
        max_age: Option<u32>,
        #[command(flatten)]
        clusters: ClusterArgs,
        #[command(flatten)]
        calendar: CalendarArgs,
        #[command(flatten)]
        ledger: LedgerArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Record what a starting job holds on each node. It never fails or holds up the job
    #[command(after_help = "Examples:
  sledger capture --ledger /var/lib/sledger          in PrologSlurmctld")]
    Capture {
        /// The job's raw id
        #[arg(env = "SLURM_JOB_ID", hide_env_values = true)]
        job: Option<String>,
        #[command(flatten)]
        ledger: LedgerArgs,
    },
    /// Serve the reports as a web page, as JSON and as Prometheus metrics
    #[command(after_help = "Examples:
  sledger serve
  sledger serve --listen 127.0.0.1:9000 --token-file ~/.sledger-token")]
    Serve {
        /// The address to listen on. Port 0 takes any that is free
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8642", value_parser = options::address)]
        listen: SocketAddr,
        /// Take the token from this file, which you have written one word to [default: a new one, which is printed]
        #[arg(long, value_name = "FILE")]
        token_file: Option<PathBuf>,
        #[command(flatten)]
        rates: RatesArgs,
        #[command(flatten)]
        calendar: CalendarArgs,
        #[command(flatten)]
        source: SourceArgs,
    },
    /// Print a shell's completions
    #[command(after_help = "Examples:
  sledger completions bash > ~/.local/share/bash-completion/completions/sledger")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(after_help = "Examples:
  sledger man ~/.local/share/man/man1")]
    Man { folder: PathBuf },
}

/// Parses the arguments, or ends the program with help or an error.
pub fn parse(mut arguments: Vec<OsString>) -> Command {
    let program = if arguments.is_empty() { OsString::new() } else { arguments.remove(0) };
    if Path::new(&program).file_name().is_some_and(|name| name == "sreport") {
        arguments.insert(0, "sreport".into());
    }
    let arguments = command_first(arguments);
    let is_capture = arguments.first().is_some_and(|word| word == "capture");
    Cli::try_parse_from(["sledger".into()].into_iter().chain(arguments)).map(|cli| cli.command).unwrap_or_else(
        |mut error| {
            suggest_operand(&mut error);
            let _ = error.print();
            // A prolog that fails requeues the job.
            std::process::exit(if is_capture { 0 } else { error.exit_code() })
        },
    )
}

/// `sledger jobs.txt` and `sledger 123` each lack a word.
fn suggest_operand(error: &mut clap::Error) {
    let word = error.get(ContextKind::InvalidSubcommand).filter(|_| error.kind() == ErrorKind::InvalidSubcommand);
    let tip = match word.map(ToString::to_string) {
        Some(word) if Path::new(&word).exists() => format!("for a report on it, type `sledger --input {word}`"),
        Some(word) if JobId::parse(&word).is_some() => format!("for that job, type `sledger job {word}`"),
        _ => return,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
}

/// Options may stand before the command, and the command may be left out.
fn command_first(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let mut at = 0;
    let mut report = None;
    while let Some(option) = arguments.get(at).and_then(|word| word.to_str()).filter(|word| word.starts_with('-')) {
        let report = report.get_or_insert_with(|| {
            Io::augment_args(QuestionArgs::augment_args(RatesArgs::augment_args(Cli::command())))
        });
        let is_named = |argument: &&Arg| {
            let longs = argument.get_long().into_iter().chain(argument.get_all_aliases().into_iter().flatten());
            longs
                .map(|long| format!("--{long}"))
                .chain(argument.get_short().map(|short| format!("-{short}")))
                .any(|name| name == option)
        };
        at += 1 + usize::from(
            report.get_arguments().find(is_named).is_some_and(|argument| argument.get_action().takes_values()),
        );
    }
    let is_about_program =
        arguments.len() == 1 && ["-h", "--help", "-V", "--version"].iter().any(|word| arguments[0] == *word);
    if at < arguments.len() {
        arguments[..=at].rotate_right(1);
        if arguments[0] == "sreport" && arguments[at + 1..] != ["--help"] {
            arguments.insert(at + 1, "--".into());
        }
    } else if !is_about_program {
        arguments.insert(0, "report".into());
    }
    arguments
}
