//! Where things lie in the ledger's folder, and how they are replaced safely.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, FORMAT};
use crate::model::{Calendar, Every, Span, Time, Zone};

const MARKER: &str = "ledger.json";

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u32,
}

/// The two kinds of Parquet file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Runs,
    /// Jobs that have not started, or never did. Only sreport's "Planned" needs them.
    Waits,
}

impl Kind {
    pub const ALL: [Kind; 2] = [Kind::Runs, Kind::Waits];

    fn folder(self) -> &'static str {
        if self == Kind::Runs { "runs" } else { "waits" }
    }
}

/// A month in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Month(pub Span);

impl Month {
    pub fn of(time: Time) -> Month {
        Month(Calendar::new(Zone::UTC).period(Every::Month, time))
    }

    fn from_file_name(name: &str) -> Option<Month> {
        let first: jiff::civil::Date = format!("{}-01", name.strip_suffix(".parquet")?).parse().ok()?;
        Some(Month::of(Calendar::new(Zone::UTC).midnight(first)))
    }

    fn file_name(self) -> String {
        format!("{}.parquet", &Zone::UTC.slurm(self.0.start)[..7])
    }
}

/// A ledger, open for reading. Readers take no lock.
#[derive(Clone, Debug)]
pub struct Ledger {
    root: PathBuf,
}

impl Ledger {
    pub fn open(root: &Path) -> Result<Ledger, Error> {
        let ledger = Ledger { root: root.to_owned() };
        match ledger.read_json::<Marker>(Path::new(MARKER))? {
            Some(Marker { format }) if format > FORMAT => Err(Error::Newer { path: ledger.root, version: format }),
            Some(_) => Ok(ledger),
            None => Err(Error::Missing(ledger.root)),
        }
    }

    /// Whether this user may read the ledger at `root`.
    pub fn is_readable(root: &Path) -> bool {
        File::open(root.join(MARKER)).is_ok()
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn clusters(&self) -> Result<Vec<String>, Error> {
        let mut names = [self.list(Path::new("runs"))?, self.list(Path::new("facts"))?].concat();
        names.sort();
        names.dedup();
        Ok(names.iter().map(|name| unescape(name)).collect())
    }

    /// A cluster's files of one kind, oldest first.
    pub fn files(&self, kind: Kind, cluster: &str) -> Result<Vec<(Month, PathBuf)>, Error> {
        let folder = Path::new(kind.folder()).join(escape(cluster));
        let names = self.list(&folder)?.into_iter().filter(|name| name.ends_with(".parquet"));
        let file = |name: String| {
            let path = self.root.join(&folder).join(&name);
            let month = Month::from_file_name(&name)
                .ok_or_else(|| Error::damaged(&path, "it is not named after a month, so it may repeat another file"))?;
            Ok((month, path))
        };
        names.map(file).collect()
    }

    pub(super) fn run_file(kind: Kind, cluster: &str, month: Month) -> PathBuf {
        [kind.folder(), &escape(cluster), &month.file_name()].iter().collect()
    }

    pub(super) fn fact_file(cluster: &str, name: &str) -> PathBuf {
        ["facts", &escape(cluster), &format!("{name}.json")].iter().collect()
    }

    /// The sorted names in a folder of the ledger, without hidden ones such as NFS leaves.
    pub fn list(&self, folder: &Path) -> Result<Vec<String>, Error> {
        let path = self.root.join(folder);
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(Error::io(&path))?,
        };
        let mut names: Vec<String> =
            entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        names.retain(|name| !name.starts_with('.'));
        names.sort();
        Ok(names)
    }

    pub fn read_json<T: DeserializeOwned>(&self, file: &Path) -> Result<Option<T>, Error> {
        let path = self.root.join(file);
        match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => {
                serde_json::from_slice(&bytes.map_err(Error::io(&path))?).map_err(|error| Error::damaged(&path, error))
            }
        }
    }

    /// Leaves a job's details for the next sync. This takes no lock, so that it never waits.
    pub fn spool(root: &Path, cluster: &str, job: &str, details: &str) -> Result<(), Error> {
        make_private(root)?;
        let name = format!("{}.{}.{}", escape(cluster), escape(job), jiff::Timestamp::now().as_microsecond());
        let folder = make_folders(root, Path::new("spool"))?;
        replace_file(&folder.join(name), &folder, Some(0o644), |file| file.write_all(details.as_bytes()))
            .map_err(Error::io(&folder))
    }

    /// The files that `capture` left for a cluster.
    pub fn spooled(&self, cluster: &str) -> Result<Vec<PathBuf>, Error> {
        let (names, prefix) = (self.list(Path::new("spool"))?, format!("{}.", escape(cluster)));
        Ok(names
            .iter()
            .filter(|name| name.starts_with(&prefix))
            .map(|name| self.root.join("spool").join(name))
            .collect())
    }
}

/// The one process that may change a ledger.
#[derive(Debug)]
pub struct Writer {
    ledger: Ledger,
    _lock: File,
}

impl std::ops::Deref for Writer {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl Writer {
    /// Opens the ledger at `root`, or makes one there.
    pub fn open(root: &Path) -> Result<Writer, Error> {
        let is_new = match Ledger::open(root) {
            Err(Error::Missing(_)) => make_private(root).map(|()| true)?,
            opened => opened.map(|_| false)?,
        };
        let path = root.join("lock");
        let lock = File::options().create(true).append(true).open(&path).map_err(Error::io(&path))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::Busy(root.to_owned()),
            TryLockError::Error(source) => Error::NoLocks { path, source },
        })?;
        let writer = Writer { ledger: Ledger { root: root.to_owned() }, _lock: lock };
        // Whatever is here was left by a writer that was killed.
        let scratch = make_folders(root, Path::new("tmp"))?;
        for entry in fs::read_dir(&scratch).map_err(Error::io(&scratch))?.flatten() {
            let _ = fs::remove_file(entry.path());
        }
        if is_new {
            writer.write_json(Path::new(MARKER), &Marker { format: FORMAT })?;
        }
        Ok(writer)
    }

    pub(super) fn scratch(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn write(&self, file: &Path, bytes: &[u8]) -> Result<(), Error> {
        make_folders(&self.root, file.parent().unwrap_or(Path::new("")))?;
        let path = self.root.join(file);
        replace_file(&path, &self.scratch(), Some(0o644), |file| file.write_all(bytes)).map_err(Error::io(&path))
    }

    pub fn write_json(&self, file: &Path, value: &impl Serialize) -> Result<(), Error> {
        let bytes = serde_json::to_vec_pretty(value).expect("facts have only text for keys");
        if fs::read(self.root.join(file)).is_ok_and(|stored| stored == bytes) {
            Ok(())
        } else {
            self.write(file, &bytes)
        }
    }
}

/// Replaces the file at `path` whole or not at all, by way of a file in `scratch`. Without `mode`, the umask decides.
pub fn replace_file(
    path: &Path,
    scratch: &Path,
    mode: Option<u32>,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let permissions = Permissions::from_mode(mode.unwrap_or(0o666));
    let mut temporary =
        tempfile::Builder::new().prefix(".sledger").permissions(permissions.clone()).tempfile_in(scratch)?;
    write(temporary.as_file_mut())?;
    mode.map_or(Ok(()), |_| temporary.as_file().set_permissions(permissions))?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    File::open(path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")))?.sync_all()
}

/// Makes the folder of a new ledger. Its own mode alone decides who may read the ledger.
fn make_private(root: &Path) -> Result<(), Error> {
    let ledger = Ledger { root: root.to_owned() };
    let names = ledger.list(Path::new(""))?;
    if names.iter().any(|name| name == MARKER) {
        return Ok(());
    }
    if names.iter().any(|name| !["lock", "tmp", "spool", "lost+found"].contains(&name.as_str())) {
        let has_runs = names.iter().any(|name| name == "runs") && names.iter().any(|name| name == "lock");
        return Err(if has_runs {
            Error::damaged(&root.join(MARKER), "it is missing")
        } else {
            Error::NotEmpty(root.to_owned())
        });
    }
    let make = || {
        root.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let open_to_all = fs::metadata(root)?.permissions().mode() & 0o007 != 0;
        if open_to_all { fs::set_permissions(root, Permissions::from_mode(0o700)) } else { Ok(()) }
    };
    make().map_err(Error::io(root))
}

fn make_folders(root: &Path, inside: &Path) -> Result<PathBuf, Error> {
    let mut path = root.to_owned();
    for name in inside {
        let parent = path.clone();
        path.push(name);
        match fs::create_dir(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            made => made
                .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o755)))
                .and_then(|()| File::open(parent)?.sync_all()),
        }
        .map_err(Error::io(&path))?;
    }
    Ok(path)
}

/// A name as a file name. Names are data, and must not lead out of their folder.
pub fn escape(name: &str) -> String {
    let escape = |byte: u8| match byte {
        b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(escape).collect()
}

fn unescape(name: &str) -> String {
    let mut pieces = name.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or(""));
    for piece in pieces {
        let (code, rest) = piece.split_at_checked(2).unwrap_or(("", piece));
        bytes.extend(u8::from_str_radix(code, 16).ok().into_iter().chain(rest.bytes()));
    }
    String::from_utf8_lossy_owned(bytes)
}
