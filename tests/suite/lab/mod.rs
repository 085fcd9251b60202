//! Tests against a real Slurm. Each starts a cluster of its own on loopback, with `lab/slurm-lab`.

mod billing;
mod capacity;
mod doctor;
mod live;
mod reconcile;
mod sreport;
mod sync;

use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::support::{Outcome, Place, ROOT, SLEDGER};

pub struct Lab {
    pub place: Place,
    /// Unlike `place`, every user can enter it.
    pub folder: String,
    port: u32,
}

impl Lab {
    /// `conf` holds further lines for slurm.conf, in which `LAB` stands for the cluster's folder.
    pub fn up(conf: &str) -> Lab {
        // Labs start one at a time, since they share the machine's users.
        static STARTED: Mutex<u32> = Mutex::new(0);
        let mut started = STARTED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        *started += 1;
        let folder = format!("/tmp/sledger-lab-{}-{started}", std::process::id());
        let lab = Lab { place: Place::new(), folder, port: 17_000 + 20 * *started };
        Outcome::of(lab.command("$TOOLS/slurm-lab up").env("LAB_CONF", conf.replace("LAB", &lab.folder))).ok();
        std::fs::copy(SLEDGER, format!("{}/sledger", lab.folder)).unwrap();
        lab
    }

    /// With the invented history of the cluster `hist`, from 15 February to 16 April 2026.
    pub fn with_history(jobs: u32) -> Lab {
        let lab = Lab::up("");
        lab.shell(&format!("$TOOLS/make-history --load --jobs {jobs}"));
        lab
    }

    fn configure(&self, mut command: Command) -> Command {
        command.env("LAB", &self.folder).env("LAB_PORT", self.port.to_string()).env("TOOLS", format!("{ROOT}/lab"));
        command.env("SLURM_CONF", format!("{}/slurm.conf", self.folder)).env("TZ", "Europe/Berlin");
        command
    }

    fn command(&self, script: &str) -> Command {
        let mut command = self.configure(self.place.command("bash"));
        command.args(["-eo", "pipefail", "-c", script]);
        command
    }

    pub fn attempt(&self, script: &str) -> Outcome {
        Outcome::of(&mut self.command(script))
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        self.attempt(script).ok().trim_end().to_owned()
    }

    pub fn sledger(&self, arguments: &str) -> Command {
        self.configure(self.place.sledger(arguments))
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.sledger(arguments))
    }

    #[track_caller]
    pub fn csv(&self, arguments: &str) -> String {
        self.run(&format!("{arguments} --format csv --unit seconds")).ok()
    }

    pub fn sql(&self, statements: &str) -> String {
        Outcome::of(self.command("$TOOLS/slurm-lab sql -N <<< \"$SQL\"").env("SQL", statements))
            .ok()
            .trim_end()
            .to_owned()
    }

    pub fn set_for_slurmdbd(&self, settings: &str) {
        self.shell(&format!("printf '%s\\n' {settings} >> $LAB/slurmdbd.conf; $TOOLS/slurm-lab restart-dbd"));
    }

    /// Edits slurm.conf with sed, and starts the controller again.
    pub fn edit_conf(&self, edit: &str) {
        self.signal("slurmctld", "TERM");
        self.shell(&format!("sed -i '{edit}' $SLURM_CONF; slurmctld -i"));
        self.until("scontrol ping | grep UP");
    }

    /// After `TERM`, waits until the daemon has gone.
    pub fn signal(&self, daemon: &str, signal: &str) {
        let wait = if signal == "TERM" { "timeout 60 tail --pid=$pid -s 0.1 -f /dev/null" } else { "" };
        self.shell(&format!("pid=$(cat $LAB/run/{daemon}.pid); kill -{signal} $pid; {wait}"));
    }

    #[track_caller]
    pub fn until(&self, script: &str) {
        let began = Instant::now();
        while self.attempt(script).status != Some(0) {
            assert!(began.elapsed() < Duration::from_secs(300), "gave up waiting for: {script}");
            std::thread::sleep(Duration::from_millis(300));
        }
    }

    /// Returns the job's id.
    pub fn submit(&self, user: &str, options: &str) -> String {
        self.shell(&format!("cd /tmp; runuser -u {user} -- sbatch --parsable -o /dev/null {options}"))
    }

    /// Submits a job that runs until it is cancelled, and waits for it to start.
    pub fn start(&self, user: &str, options: &str) -> String {
        let job = self.submit(user, &format!("{options} --wrap 'sleep 900'"));
        self.until(&format!("sacct -n -j {job} -o JobID,State | grep 'batch.*RUNNING'"));
        self.await_details();
        job
    }

    /// Waits until every job has ended, and the database knows.
    pub fn drain(&self) {
        self.until("[ -z \"$(squeue -h)\" ] && sdiag | grep 'DBD Agent queue size: *0$'");
        self.await_details();
        self.shell("sleep 1");
    }

    /// The controller sends the details of new jobs every five seconds. Until then the database has only a stub of each,
    /// with no partition and no eligible time, which sacct finds by id but in no window.
    pub fn await_details(&self) {
        self.until(
            "$TOOLS/slurm-lab sql -N <<< 'select count(*) from lab_job_table where `partition` = \"\"' | grep -x 0",
        );
    }

    /// Runs the export command that the docs recommend.
    pub fn export(&self, options: &str, file: &str) {
        self.shell(&format!("{} > {file}", sledger::slurm::EXPORT_COMMAND.replace("-S START -E END", options)));
    }

    /// Installs one of the project's examples for this lab, and returns its text.
    pub fn example(&self, name: &str) -> String {
        let text = std::fs::read_to_string(format!("{ROOT}/examples/{name}")).unwrap();
        let ledger = self.place.path("ledger").display().to_string();
        let text = text
            .replace("/usr/local/bin", &self.folder)
            .replace("/etc/slurm", &self.folder)
            .replace("/var/lib/sledger", &ledger);
        self.place.write(name, &text);
        self.shell(&format!("install -m {} {name} $LAB/", if text.starts_with("#!") { 755 } else { 644 }));
        text
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // The cluster is about to go, and with it what would explain a failure.
        if std::thread::panicking() {
            let jobs = "timeout 10 sacct -aDP -S now-1hour -o JobID,User,AssocID,State,Start,End,AllocTRES | tail -20";
            eprintln!(
                "{}",
                self.attempt(&format!("date; {jobs} || true; tail -n 15 $LAB/log/slurm{{ctld,dbd}}.log")).out
            );
        }
        self.attempt("$TOOLS/slurm-lab down");
    }
}
