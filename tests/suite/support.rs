//! Running sledger, and reading what it prints.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const SLEDGER: &str = env!("CARGO_BIN_EXE_sledger");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Outcome {
        let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome { status: output.status.code(), out: text(&output.stdout), err: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Outcome {
        assert_eq!(self.status, Some(status), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).out
    }

    /// Asserts an error that names all of `words`, with nothing on standard output.
    #[track_caller]
    pub fn refused(self, words: &[&str]) {
        assert_eq!((self.status, self.out.as_str()), (Some(2), ""), "{}", self.err);
        assert_has(&self.err, words);
    }
}

#[track_caller]
pub fn assert_has(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "{word:?} is not in:\n{text}"));
}

/// A folder to work in, which has the project's `sample` and `tests/data` as `sample` and `data`.
pub struct Place(tempfile::TempDir);

impl Place {
    pub fn new() -> Place {
        let place = Place(tempfile::tempdir().unwrap());
        for (name, target) in [("sample", "sample"), ("data", "tests/data")] {
            std::os::unix::fs::symlink(Path::new(ROOT).join(target), place.path(name)).unwrap();
        }
        place
    }

    pub fn with(name: &str, contents: impl AsRef<[u8]>) -> Place {
        let place = Place::new();
        place.write(name, contents);
        place
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A program that runs here in UTC, with no config file and no way to a Slurm cluster.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", Path::new(SLEDGER).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.current_dir(self.0.path()).stdin(Stdio::null()).env("PATH", path).env("TZ", "UTC");
        command.env("XDG_CONFIG_HOME", self.path("config")).env("SLURM_CONF", "/dev/null").env_remove("SLEDGER_LEDGER");
        command
    }

    pub fn sledger(&self, arguments: &str) -> Command {
        let mut command = self.command(SLEDGER);
        command.args(arguments.split_whitespace());
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.sledger(arguments))
    }

    pub fn shell(&self, script: &str) -> Outcome {
        Outcome::of(self.command("bash").args(["-eo", "pipefail", "-c", script]))
    }

    /// A report as CSV in seconds.
    #[track_caller]
    pub fn csv(&self, arguments: &str) -> String {
        self.run(&format!("{arguments} --format csv --unit seconds")).ok()
    }
}

pub type Record = BTreeMap<String, String>;

/// The rows of CSV, by the names in its header.
pub fn records(text: &str) -> Vec<Record> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// The sum of a column. Its decimals are dropped from every figure, so amounts of money are in cents.
pub fn sum(csv: &str, column: &str) -> i128 {
    records(csv).iter().map(|record| record[column].replace('.', "").parse::<i128>().unwrap()).sum()
}

/// The rows of CSV without its header, in order of their text.
pub fn rows(csv: &str) -> Vec<&str> {
    let mut rows: Vec<&str> = csv.lines().skip(1).collect();
    rows.sort_unstable();
    rows
}

/// The same cases on every run.
pub fn cases(count: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases: count,
        rng_seed,
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Default::default()
    }
}

/// A seeded stream of choices.
pub struct Dice(pub fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Dice {
        Dice(fastrand::Rng::with_seed(seed))
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }
}
