//! Telling what each input is, and reading it: first the facts of all, and then their jobs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::files::Files;
use super::{Error, counted, some_of};
use crate::model::{Facts, Field, Zone};
use crate::slurm::input::Input;
use crate::slurm::recognise::{Format, recognise};
use crate::slurm::records::{Reading, Remarks, column_name};
use crate::slurm::table::Layout;
use crate::slurm::{self, conf, json, sacct, sacctmgr, scontrol};

/// With more files than this, each is closed once it is recognised, and opened again to be read.
const KEPT_OPEN: usize = 64;

/// An input that holds jobs, and is yet to be read.
enum Jobs {
    Text(Pending, Layout),
    Json(Pending),
    Scontrol { name: String, text: String },
}

enum Pending {
    Open(Input),
    Closed(PathBuf),
}

#[derive(Default)]
struct Found {
    facts: Facts,
    jobs: Option<Jobs>,
    included: Vec<PathBuf>,
    skipped: bool,
}

/// The facts in the inputs, and which inputs hold jobs.
pub(super) struct Survey {
    pub facts: Facts,
    pub notes: Vec<String>,
    jobs: Vec<Jobs>,
}

/// What reading the jobs brought to light.
#[derive(Default)]
pub(super) struct Outcome {
    pub notes: Vec<String>,
    pub skipped: usize,
    pub lacks: Vec<(Field, String)>,
}

impl Files {
    /// Recognises every input, and reads those that hold facts.
    pub(super) fn survey(&self, zone: &Zone) -> Result<Survey, Error> {
        let mut paths = Vec::new();
        for path in &self.paths {
            let before = paths.len();
            list(path, false, 0, &mut paths)?;
            if paths.len() == before {
                return Err(Error::EmptyFolder(path.display().to_string()));
            }
        }
        paths.sort();
        paths.dedup_by(|next, kept| next.0 == kept.0);
        let found: Vec<_> = paths
            .par_iter()
            .map(|(path, in_folder)| self.look_at(path, *in_folder, paths.len() <= KEPT_OPEN, zone))
            .collect();

        let included: BTreeSet<PathBuf> =
            found.iter().flatten().flat_map(|found| found.included.iter().cloned()).collect();
        let is_included =
            |path: &Path| !included.is_empty() && path.canonicalize().is_ok_and(|path| included.contains(&path));
        let (mut survey, mut skipped) =
            (Survey { facts: Facts::default(), notes: Vec::new(), jobs: Vec::new() }, Vec::new());
        let (mut disputed, copies) = (BTreeSet::new(), copies(&paths, &found));
        for ((path, _), found) in
            paths.iter().zip(found).filter(|((path, _), _)| !is_included(path) && !copies.contains(path))
        {
            let found = found?;
            disputed.extend(survey.facts.disputes(&found.facts));
            survey.facts.absorb(found.facts);
            survey.jobs.extend(found.jobs);
            skipped.extend(found.skipped.then(|| path.display().to_string()));
        }
        if !disputed.is_empty() {
            survey.notes.push(format!(
                "The inputs disagree on {}, and only one version is used. Give one, or import them one after another, \
                 since a ledger dates them.",
                some_of(&Vec::from_iter(disputed))
            ));
        }
        let copies: Vec<_> =
            copies.iter().filter(|path| !is_included(path)).map(|path| path.display().to_string()).collect();
        if !copies.is_empty() {
            survey.notes.push(format!("Skipped, as a copy of the configuration beside it: {}.", some_of(&copies)));
        }
        if !skipped.is_empty() {
            survey.notes.push(format!("Skipped, as not Slurm output that sledger reads: {}.", some_of(&skipped)));
        }
        if survey.jobs.is_empty() {
            survey.notes.push("No input holds jobs. Add an export from sacct.".to_owned());
        }
        Ok(survey)
    }

    fn look_at(&self, path: &Path, in_folder: bool, keep_open: bool, zone: &Zone) -> Result<Found, slurm::Error> {
        let input = Input::open(path)?;
        let pending = |input: Input| {
            if keep_open || !path.is_file() { Pending::Open(input) } else { Pending::Closed(input.path) }
        };
        let mut found = Found::default();
        match recognise(&input, &self.columns)? {
            Format::Sacct(layout) => found.jobs = Some(Jobs::Text(pending(input), layout)),
            Format::Json => found.jobs = Some(Jobs::Json(pending(input))),
            Format::Sacctmgr(list, layout) => {
                found.facts = sacctmgr::read(list, input, &layout, (zone, self.date_order))?
            }
            Format::Scontrol => {
                let (name, text) = (input.name.clone(), input.text()?);
                found.facts = scontrol::read_facts(&text, &name, zone)?;
                found.jobs = scontrol::has_jobs(&text).then_some(Jobs::Scontrol { name, text });
            }
            Format::Conf => conf::Conf { facts: found.facts, included: found.included } = conf::read(input)?,
            Format::Unknown(_) if in_folder => found.skipped = true,
            Format::Unknown(why) => return Err(slurm::Error::Unrecognised { file: input.name, why }),
        }
        Ok(found)
    }
}

/// The files of a folder, such as `slurm.conf.old`, that describe the same nodes as the configuration beside them.
fn copies<'a>(paths: &'a [(PathBuf, bool)], found: &[Result<Found, slurm::Error>]) -> BTreeSet<&'a PathBuf> {
    let all = || {
        paths
            .iter()
            .zip(found)
            .filter_map(|((path, in_folder), found)| Some((path, found.as_ref().ok().filter(|_| *in_folder)?)))
    };
    let mut copies = BTreeSet::new();
    for (original, own) in all().filter(|(path, _)| path.ends_with("slurm.conf") || path.ends_with("gres.conf")) {
        let is_copy = |(path, other): &(&PathBuf, &Found)| {
            let is_named_so = path.as_os_str().as_encoded_bytes().starts_with(original.as_os_str().as_encoded_bytes());
            is_named_so
                && *path != original
                && path.parent() == original.parent()
                && own.facts.shares_a_node(&other.facts)
        };
        copies.extend(all().filter(is_copy).map(|(path, _)| path));
    }
    copies
}

/// Adds `path`, or the files below it, each with whether it was found in a folder.
fn list(path: &Path, in_folder: bool, depth: usize, paths: &mut Vec<(PathBuf, bool)>) -> Result<(), slurm::Error> {
    if !path.is_dir() {
        paths.extend((!in_folder || path.is_file()).then(|| (path.to_owned(), in_folder)));
        return Ok(());
    }
    let name = path.display().to_string();
    // A link may lead back to a folder above it.
    let leads_back =
        || path.ancestors().skip(1).take(depth).any(|above| above.canonicalize().ok() == path.canonicalize().ok());
    if path.is_symlink() && leads_back() {
        return Ok(());
    }
    for entry in std::fs::read_dir(path).map_err(slurm::Error::io(&name))? {
        let entry = entry.map_err(slurm::Error::io(&name))?;
        if !(entry.file_name().as_encoded_bytes().starts_with(b".") && entry.path().is_dir()) {
            list(&entry.path(), true, depth + 1, paths)?;
        }
    }
    Ok(())
}

impl Survey {
    pub(super) fn has_several_exports(&self) -> bool {
        self.jobs.len() > 1
    }

    pub(super) fn read_jobs(&mut self, reading: Reading) -> Result<Outcome, Error> {
        let results: Vec<_> =
            std::mem::take(&mut self.jobs).into_par_iter().with_max_len(1).map(|jobs| jobs.read(reading)).collect();
        let mut outcome = Outcome::default();
        let (mut coarse, mut shifted, mut only_steps, mut first_bad) = (Vec::new(), Vec::new(), Vec::new(), None);
        for result in results {
            let (file, remarks) = result?;
            let lacks =
                remarks.lacks.iter().map(|field| (field, format!("{file} has no {} column", column_name(field))));
            let cut = remarks.first_cut.map(|cut| {
                (Field::Tres, format!("{file}, line {}, column AllocTRES: {:?} is cut off", cut.line + 1, cut.value))
            });
            for (field, lack) in cut.into_iter().chain(lacks).filter(|_| remarks.jobs > 0) {
                if outcome.lacks.iter().all(|(known, ..)| *known != field) {
                    outcome.lacks.push((field, lack));
                }
            }
            outcome.skipped += remarks.bad;
            first_bad = first_bad.or(remarks.first_bad.map(|fault| format!("{file}, {fault}")));
            let flags = [
                (&mut coarse, remarks.coarse),
                (&mut shifted, remarks.off_by_an_hour),
                (&mut only_steps, remarks.jobs == 0 && remarks.steps > 0),
            ];
            flags.into_iter().filter(|(_, holds)| *holds).for_each(|(files, _)| files.push(file.clone()));
        }
        outcome.notes.extend(first_bad.map(|first| {
            format!("Left out {} that could not be read. The first: {first}.", counted(outcome.skipped, "record"))
        }));
        let zone = reading.zone.name();
        let remarks = [
            (
                coarse,
                "Times have lost their seconds, as in a spreadsheet, so each run may be up to a minute off".to_owned(),
            ),
            (
                shifted,
                format!(
                    "Elapsed differs from End - Start by exactly an hour. If the export was not made in {zone}, give its zone with --timezone"
                ),
            ),
            (only_steps, "There are only steps, which are never counted, and no job records".to_owned()),
        ];
        let notes = remarks.into_iter().filter(|(files, _)| !files.is_empty());
        outcome.notes.extend(notes.map(|(files, remark)| format!("{}: {remark}.", some_of(&files))));
        Ok(outcome)
    }
}

impl Jobs {
    fn read(self, reading: Reading) -> Result<(String, Remarks), slurm::Error> {
        let open = |pending| match pending {
            Pending::Open(input) => Ok(input),
            Pending::Closed(path) => Input::open(&path),
        };
        match self {
            Jobs::Text(pending, layout) => {
                open(pending).and_then(|input| Ok((input.name.clone(), sacct::read(input, &layout, reading)?)))
            }
            Jobs::Json(pending) => {
                open(pending).and_then(|input| Ok((input.name.clone(), json::read(input, reading)?)))
            }
            Jobs::Scontrol { name, text } => {
                scontrol::read_jobs(&text, &name, "", false, reading).map(|remarks| (name, remarks))
            }
        }
    }
}
