//! Joining new records with the stored ones, a month at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{Error, Kind, Ledger, Month, RunFile, Staging, Writer, write};
use crate::model::merge::{self, REQUEUE_GAP};
use crate::model::time::HOUR;
use crate::model::twins;
use crate::model::{Batch, Field, Fields, Names, Run, Set, Span, Time, settle};

/// What it takes to tell how a job's runs follow one another.
const LINKS: Fields = Fields::of(&[
    Field::Cluster,
    Field::Job,
    Field::Part,
    Field::Submit,
    Field::Start,
    Field::End,
    Field::Seen,
    Field::NextSubmit,
    Field::Continues,
]);

#[derive(Clone, Copy, Debug, Default)]
pub struct Changes {
    pub new_runs: usize,
    pub files_written: usize,
}

/// One cluster's files.
struct Files<'a> {
    writer: &'a Writer,
    cluster: String,
    names: &'a Names,
    stored: [BTreeMap<Month, PathBuf>; 2],
    /// Up to when a run with neither End nor Elapsed counts.
    latest: Time,
    changes: Changes,
}

impl Writer {
    fn cluster_files<'a>(&'a self, cluster: u32, names: &'a Names, latest: Time) -> Result<Files<'a>, Error> {
        let cluster = names.text(Field::Cluster, cluster);
        let [runs, waits] = Kind::ALL.map(|kind| self.files(kind, &cluster).map(BTreeMap::from_iter));
        Ok(Files { writer: self, cluster, names, stored: [runs?, waits?], latest, changes: Changes::default() })
    }

    /// Refuses records that are stored already, but were read in another time zone.
    pub fn check_zone(&self, staging: &Staging, cluster: u32, names: &Names) -> Result<(), Error> {
        let files = self.cluster_files(cluster, names, 0)?;
        let nearby = |month: Month| {
            Span::new(month.0.start.saturating_sub(MAX_ZONE_OFFSET), month.0.end.saturating_add(MAX_ZONE_OFFSET))
        };
        for month in staging.months(cluster) {
            let mut batches = Vec::new();
            for (other, path) in files.stored[0].iter().filter(|(other, _)| other.0.overlaps(nearby(month))) {
                let near = |batch: Batch| {
                    if *other == month {
                        batch
                    } else {
                        batch.filter(|row| nearby(month).contains(batch[Field::Submit].get(row)))
                    }
                };
                batches.extend(RunFile::read_all(path, LINKS, names)?.into_iter().map(near));
            }
            let stored = batches.len() as u32;
            if stored == 0 {
                continue;
            }
            batches.extend(staging.batches(cluster, month)?);
            let twins = twins::find(&batches, twins::Key::Job);
            for group in twins.chunk_by(|a, b| a.hash == b.hash) {
                // A job with more runs may be one that scrontab starts every hour.
                let [old, new] = group else { continue };
                let run = |twin: &twins::Twin| batches[twin.batch as usize].run(twin.row as usize);
                let submit = |twin: &twins::Twin| batches[twin.batch as usize][Field::Submit].get(twin.row as usize);
                if old.batch < stored && stored <= new.batch && submit(old) != submit(new) {
                    zone_shift(&run(old), &run(new)).map_or(Ok(()), Err)?;
                }
            }
        }
        Ok(())
    }

    /// Adds a cluster's staged records. Doing so again changes nothing.
    pub fn upsert(&self, staging: &Staging, cluster: u32, names: &Names) -> Result<Changes, Error> {
        let mut files = self.cluster_files(cluster, names, staging.latest(cluster))?;
        let staged = staging.months(cluster);
        let Some(&first) = staged.first() else { return Ok(files.changes) };
        let months: BTreeSet<Month> =
            staged.iter().chain(files.stored[0].keys()).copied().filter(|&month| month >= first).collect();

        let mut earlier = files.reaching_into(first)?;
        let mut overtaken: Vec<Run> = Vec::new();
        for month in months {
            earlier = earlier.filter(|row| may_be_requeued(&earlier, row, month.0.start));
            let mut batches = staging.batches(cluster, month)?;
            let mut linked = vec![earlier.clone()];
            if batches.is_empty() {
                linked.extend(RunFile::read_all(&files.stored[0][&month], LINKS, names)?);
                let changed = merge::link(&mut linked, true);
                batches.extend(changed.into_iter().filter(|&index| index > 0).map(|index| as_patch(&linked[index])));
            }
            if !batches.is_empty() {
                linked = files.update(month, batches, earlier.clone())?;
            }
            let was_capped =
                |row: &usize| linked[0][Field::NextSubmit].get(*row) != earlier[Field::NextSubmit].get(*row);
            overtaken.extend((0..earlier.len()).filter(was_capped).map(|row| linked[0].run(row)));
            earlier = Batch::concat(
                linked.iter().map(|batch| batch.filter(|row| may_be_requeued(batch, row, month.0.end))).collect(),
            );
        }

        overtaken.sort_by_key(|run| run[Field::Submit]);
        for runs in overtaken.chunk_by(|a, b| Month::of(a[Field::Submit]) == Month::of(b[Field::Submit])) {
            files.update(Month::of(runs[0][Field::Submit]), vec![as_patch(&Batch::from_runs(runs))], Batch::new(0))?;
        }
        Ok(files.changes)
    }
}

const MAX_ZONE_OFFSET: u32 = 26 * HOUR;

fn zone_shift(old: &Run, new: &Run) -> Option<Error> {
    let shift = |field| i64::from(new[field]) - i64::from(old[field]);
    let offset = shift(Field::Submit);
    let is_offset = offset % 900 == 0 && offset.unsigned_abs() <= MAX_ZONE_OFFSET.into();
    let ends_agree = old[Field::End] == 0 || new[Field::End] == 0 || shift(Field::End) == offset;
    let follows =
        |first: &Run, second: &Run| first[Field::End] != 0 && second[Field::Submit].abs_diff(first[Field::End]) <= 2;
    // In the hour that occurs twice, the views are joined instead.
    let is_vague = [old, new].iter().any(|run| run.is(crate::model::mark::VAGUE));
    let same =
        old.id().identity() == new.id().identity() && old.started() && shift(Field::Start) == offset && ends_agree;
    (is_offset && same && !is_vague && !follows(old, new) && !follows(new, old))
        .then(|| Error::OtherZone { job: new.id(), minutes: offset.abs() / 60 })
}

/// Whether a run submitted at `time` or later could be the next of this one's job.
fn may_be_requeued(batch: &Batch, row: usize, time: Time) -> bool {
    let end = batch[Field::End].get(row);
    batch[Field::Start].get(row) != 0 && (end == 0 || end.saturating_add(REQUEUE_GAP) >= time)
}

/// Views that tell only how runs are linked.
fn as_patch(batch: &Batch) -> Batch {
    let mut patch = Batch::new(batch.len());
    (Fields::IDENTITY | Field::NextSubmit | Field::Continues)
        .iter()
        .for_each(|field| patch[field] = batch[field].clone());
    patch
}

impl Files<'_> {
    /// The runs of earlier months whose jobs could go on in `month`.
    fn reaching_into(&self, month: Month) -> Result<Batch, Error> {
        let mut batches = Vec::new();
        for path in self.stored[0].range(..month).map(|(_, path)| path) {
            for group in RunFile::open(path, Span::ALWAYS)?.iter().flat_map(|file| file.groups(Span::ALWAYS)) {
                if group.has_unended()
                    || group.extent().is_none_or(|extent| extent.end.saturating_add(REQUEUE_GAP) >= month.0.start)
                {
                    batches.extend(group.batches(LINKS, self.names)?);
                }
            }
        }
        Ok(Batch::concat(batches))
    }

    /// Joins `batches` with a month's files and writes those that change. Returns `earlier` and the month's runs, linked.
    fn update(&mut self, month: Month, mut batches: Vec<Batch>, earlier: Batch) -> Result<Vec<Batch>, Error> {
        let mut before = Vec::new();
        for stored in &self.stored {
            let read =
                stored.get(&month).map_or(Ok(Vec::new()), |path| RunFile::read_all(path, Fields::ALL, self.names))?;
            before.push(Batch::concat(read.clone()));
            batches.extend(read);
        }
        merge::merge(&mut batches, self.names)?;
        merge::name_reservations(&mut batches);
        batches.insert(0, earlier);
        merge::link(&mut batches, true);
        let mut all = Batch::concat(batches.split_off(1));
        for row in 0..all.len() {
            if all[Field::End].get(row) == 0 && all[Field::Start].get(row) != 0 && all[Field::Seen].get(row) == 0 {
                all.set(Field::Seen, row, self.latest);
            }
        }
        settle::settle(&mut all, self.latest, true);

        let dissolved = dissolved_arrays(&all);
        let is_run = |&row: &usize| all[Field::Start].get(row) != 0;
        let runs = write::sorted(&all, (0..all.len()).filter(is_run), month);
        let waits = write::sorted(&all, (0..all.len()).filter(|row| !is_run(row) && !dissolved.contains(row)), month);
        drop(all);
        self.changes.new_runs += runs.len().saturating_sub(before[0].len());
        // Runs first: if the writer dies between the two, a job is at worst both waiting and run, and never lost.
        for ((kind, after), before) in Kind::ALL.into_iter().zip([&runs, &waits]).zip(before) {
            if *after != before && !(after.is_empty() && before.is_empty()) {
                let file = Ledger::run_file(kind, &self.cluster, month);
                let path = self.writer.root().join(&file);
                let bytes = write::encode(after, month, self.names)
                    .map_err(|error| Error::io(&path)(std::io::Error::other(error)))?;
                self.writer.write(&file, &bytes)?;
                self.stored[kind as usize].insert(month, path);
                self.changes.files_written += 1;
            }
        }
        batches.push(runs);
        Ok(batches)
    }
}

/// The rows of waiting arrays whose record has since become the array's last task.
fn dissolved_arrays(batch: &Batch) -> Set<usize> {
    let record = |row: usize| (batch[Field::RawId].get(row), batch[Field::Submit].get(row));
    let waiting: Vec<usize> = (0..batch.len()).filter(|&row| batch.id(row).waiting_tasks().is_some()).collect();
    let is_last_task = |&row: &usize| batch.id(row).array_task().is_some() && batch.id(row).number == record(row).0;
    let tasks: Set<_> =
        (0..if waiting.is_empty() { 0 } else { batch.len() }).filter(is_last_task).map(record).collect();
    waiting.into_iter().filter(|&row| tasks.contains(&record(row))).collect()
}
