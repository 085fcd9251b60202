//! Running Slurm's own commands. None that sledger runs changes anything.

use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use process_control::{ChildExt, Control};

use super::EXPORT_COMMAND;
use crate::model::Zone;

/// A query that only reads settings or short lists should never take long, whatever the time-out.
const BRIEF: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "Slurm's {program} command was not found. On a machine that has Slurm, export the jobs with\n  \
         {EXPORT_COMMAND} > jobs.txt\nand then run `sledger --input jobs.txt`. If Slurm is installed here but is not \
         on the PATH, set slurm_bin in the config file"
    )]
    NotInstalled { program: &'static str },
    #[error("cannot run {program}: {source}")]
    Spawn { program: &'static str, source: io::Error },
    #[error(
        "{program} timed out: it gave no answer in {seconds} s. {} may be frozen or overloaded; try again, or raise --timeout",
        daemon(program)
    )]
    TimedOut { program: &'static str, seconds: u64 },
    #[error("{program} failed: {message}{}", if message.contains("onnect") { format!(". Check that {} is running", daemon(program)) } else { String::new() })]
    Failed { program: &'static str, message: String },
}

fn daemon(program: &str) -> &'static str {
    if matches!(program, "sacct" | "sacctmgr" | "sreport") { "slurmdbd" } else { "slurmctld" }
}

impl Error {
    /// Whether slurmdbd wants a shorter window.
    pub fn is_too_wide(&self) -> bool {
        matches!(self, Error::Failed { message, .. } if message.contains("Too wide") || message.contains("exceeds size limit"))
    }

    /// Whether this user may not ask that.
    pub fn is_refusal(&self) -> bool {
        match self {
            Error::Failed { message, .. } => !message.contains("onnect") && !message.contains("Sending"),
            other => !other.is_timeout(),
        }
    }

    /// Whether asking anything else of the same daemon would only mean waiting again.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Error::TimedOut { .. })
    }
}

#[derive(Clone, Debug)]
pub struct Client {
    /// The folder of Slurm's commands, if they are not on the PATH.
    pub bin: Option<PathBuf>,
    pub timeout: Duration,
}

impl Client {
    /// The same client for queries that are short by nature.
    pub fn brief(&self) -> Client {
        Client { timeout: self.timeout.min(BRIEF), ..self.clone() }
    }

    /// The output of a command, which gives times as seconds since 1970 and takes them in UTC.
    pub fn run(&self, program: &'static str, arguments: &[impl AsRef<str>]) -> Result<Vec<u8>, Error> {
        let mut command = self.command(program, arguments);
        self.output(program, command.env("TZ", "UTC").env("SLURM_TIME_FORMAT", "%s"))
    }

    pub fn text(&self, program: &'static str, arguments: &[impl AsRef<str>]) -> Result<String, Error> {
        self.run(program, arguments).map(String::from_utf8_lossy_owned)
    }

    /// The output of sreport as a user in `zone` would see it.
    pub fn sreport(&self, arguments: &[impl AsRef<str>], zone: &Zone) -> Result<Vec<u8>, Error> {
        let mut command = self.command("sreport", arguments);
        command.envs(zone.rules().iana_name().map(|name| ("TZ", name))).env_remove("SLURM_TIME_FORMAT");
        self.output("sreport", &mut command)
    }

    fn command(&self, program: &str, arguments: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(self.path(program));
        command.args(arguments.iter().map(AsRef::as_ref)).env("LC_ALL", "C").env("SLURM_BITSTR_LEN", "0");
        // Users set these to change what the commands select and print.
        let is_preference = |name: &str| {
            ["SACCT_", "SQUEUE_", "SCONTROL_", "SREPORT_", "SLURM_CLUSTERS"].iter().any(|start| name.starts_with(start))
        };
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_preference(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Where the command is. sledger may itself be linked as `sreport`, and must not run itself.
    fn path(&self, program: &str) -> PathBuf {
        if let Some(bin) = &self.bin {
            return bin.join(program);
        }
        let own = std::env::current_exe().and_then(|path| path.canonicalize()).ok();
        let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        let mut paths = std::env::split_paths(&folders).map(|folder| folder.join(program));
        paths
            .find(|path| path.is_file() && path.canonicalize().ok() != own)
            .unwrap_or_else(|| PathBuf::from("/nonexistent").join(program))
    }

    fn output(&self, program: &'static str, command: &mut Command) -> Result<Vec<u8>, Error> {
        let not_run = |source: io::Error| match source.kind() {
            io::ErrorKind::NotFound => Error::NotInstalled { program },
            _ => Error::Spawn { program, source },
        };
        let waited = command
            .spawn()
            .map_err(not_run)?
            .controlled_with_output()
            .time_limit(self.timeout)
            .terminate_for_timeout()
            .wait();
        let output = waited.map_err(not_run)?.ok_or(Error::TimedOut { program, seconds: self.timeout.as_secs() })?;
        let errors = String::from_utf8_lossy(&output.stderr);
        // Some versions exit with 0 after a failed query. Complaints about slurm.conf are no failure.
        let of_query = ["slurmdbd", "database", "DBD_", "persist", "Too wide", "size limit", "Access/permission"];
        let query_failed =
            errors.lines().any(|line| line.contains("error") && of_query.iter().any(|word| line.contains(word)));
        if output.status.success() && !query_failed {
            return Ok(output.stdout);
        }
        let said = if errors.trim().is_empty() {
            String::from_utf8_lossy(&output.stdout[..output.stdout.len().min(300)])
        } else {
            errors
        };
        let mut lines: Vec<&str> =
            said.lines().map(|line| line.trim().trim_start_matches(program).trim_start_matches(": error: ")).collect();
        lines.retain(|line| !line.is_empty());
        lines.dedup();
        let message = if lines.is_empty() {
            output.status.to_string()
        } else {
            lines[lines.len().saturating_sub(3)..].join("; ")
        };
        Err(Error::Failed { program, message })
    }
}
