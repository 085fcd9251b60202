//! Turning records from any number of inputs into runs that each occur once.

use rayon::prelude::*;

use super::names::EMPTY;
use super::time::DAY;
use super::twins::{self, Key, Twin};
use super::{Batch, Field, JobId, Map, Names, Run, Set, views};

#[derive(Debug, thiserror::Error)]
#[error(
    "job {0} is given by JobID alone in one input, and another gives jobs of the same moment by JobIDRaw alone, so \
     they might be counted twice. Export both with JobID and JobIDRaw"
)]
pub struct UnmatchedIds(JobId);

/// Joins the views of each run.
pub fn merge(batches: &mut Vec<Batch>, names: &Names) -> Result<(), UnmatchedIds> {
    batches.retain(|batch| !batch.is_empty());
    label_raw_ids(batches)?;
    let all_submitted = batches.par_iter().all(|batch| !batch[Field::Submit].contains(0));
    let twins = twins::find(batches, if all_submitted { Key::Submission } else { Key::Job });
    if twins.is_empty() {
        return Ok(());
    }

    let groups: Vec<&[Twin]> = twins.chunk_by(|a, b| a.hash == b.hash).collect();
    let join = |groups: &[&[Twin]]| {
        let jobs = groups.iter().flat_map(|group| by_job(batches, group));
        let runs = jobs.flat_map(|job| views::runs_of_job(job.into_iter().map(|(_, run)| run).collect(), names));
        Batch::from_runs(&runs.collect::<Vec<_>>())
    };
    let joined: Vec<Batch> = groups.par_chunks(2048).map(join).collect();

    let mut replaced: Vec<Vec<bool>> = vec![Vec::new(); batches.len()];
    for twin in &twins {
        let rows = &mut replaced[twin.batch as usize];
        rows.resize(batches[twin.batch as usize].len(), false);
        rows[twin.row as usize] = true;
    }
    let touched = batches.par_iter_mut().zip(replaced).filter(|(_, replaced)| !replaced.is_empty());
    touched.for_each(|(batch, replaced)| *batch = batch.filter(|row| !replaced[row]));
    batches.extend(joined);
    batches.retain(|batch| !batch.is_empty());
    Ok(())
}

/// Rows of equal hash, sorted into the jobs that they really belong to.
fn by_job(batches: &[Batch], group: &[Twin]) -> Vec<Vec<(Twin, Run)>> {
    let job = |(_, run): &(Twin, Run)| (run[Field::Cluster], run.id().identity());
    let mut rows: Vec<_> =
        group.iter().map(|&twin| (twin, batches[twin.batch as usize].run(twin.row as usize))).collect();
    if rows.iter().all(|row| job(row) == job(&rows[0])) {
        return vec![rows];
    }
    rows.sort_by_key(job);
    rows.chunk_by(|a, b| job(a) == job(b)).map(<[_]>::to_vec).collect()
}

/// Gives records that have only JobIDRaw the JobID that other inputs show for it.
fn label_raw_ids(batches: &mut [Batch]) -> Result<(), UnmatchedIds> {
    let has_raw = |batch: &Batch| batch[Field::Part].contains(JobId::raw(0).part);
    if !batches.par_iter().any(has_raw) {
        return Ok(());
    }
    let moment = |batch: &Batch, row| (batch[Field::Cluster].get(row), batch[Field::Submit].get(row));
    let (mut labels, mut unlabelled) = (Map::default(), Map::default());
    for batch in batches.iter() {
        for row in (0..batch.len()).filter(|&row| batch.id(row).is_member() && batch[Field::Start].get(row) != 0) {
            match batch[Field::RawId].get(row) {
                0 => unlabelled.insert((moment(batch, row), batch[Field::Start].get(row)), batch.id(row)),
                raw => labels.insert((moment(batch, row), raw), batch.id(row)),
            };
        }
    }
    for batch in batches.iter_mut().filter(|batch| has_raw(batch)) {
        for row in 0..batch.len() {
            if !batch.id(row).is_raw() {
                continue;
            }
            if let Some(id) = labels.get(&(moment(batch, row), batch.id(row).number)) {
                batch.set(Field::Job, row, id.number);
                batch.set(Field::Part, row, id.part);
            } else if let Some(&id) = unlabelled.get(&(moment(batch, row), batch[Field::Start].get(row))) {
                return Err(UnmatchedIds(id));
            }
        }
    }
    Ok(())
}

/// How long after a run's End its job can be requeued. A later Submit is a new job that was given an old id.
pub const REQUEUE_GAP: u32 = DAY;

/// Tells each run with no End of its job's next Submit and, if `continuations`, marks every run but a job's first.
///
/// Returns the batches that changed.
pub fn link(batches: &mut [Batch], continuations: bool) -> Set<usize> {
    let twins = if continuations {
        twins::find(batches, Key::Job)
    } else {
        let unended = batches.par_iter().filter(|batch| batch[Field::End].contains(0));
        let open = unended.flat_map_iter(|batch| {
            let is_open = move |&row: &usize| batch[Field::End].get(row) == 0 && batch[Field::Start].get(row) != 0;
            let hashes = Key::Job.hashes(batch);
            (0..batch.len()).filter(is_open).map(move |row| hashes[row])
        });
        twins::matching(batches, open.collect(), Key::Job)
    };
    let groups = twins.par_chunk_by(|a, b| a.hash == b.hash).filter(|group| group.len() > 1);
    let changes: Vec<(Twin, Field, u32)> =
        groups.flat_map_iter(|group| by_job(batches, group)).flat_map_iter(links).collect();
    for &(twin, field, value) in &changes {
        batches[twin.batch as usize].set(field, twin.row as usize, value);
    }
    changes.iter().map(|(twin, ..)| twin.batch as usize).collect()
}

fn links(mut runs: Vec<(Twin, Run)>) -> Vec<(Twin, Field, u32)> {
    let began = |run: &Run| if run[Field::Submit] == 0 { run[Field::Start] } else { run[Field::Submit] };
    runs.retain(|(_, run)| began(run) != 0);
    runs.sort_unstable_by_key(|(_, run)| began(run));
    let mut changes = Vec::new();
    for pair in runs.windows(2) {
        let ((at_earlier, earlier), (at_later, later)) = (&pair[0], &pair[1]);
        if earlier.is_open() && !(1..=began(later)).contains(&earlier[Field::NextSubmit]) {
            changes.push((*at_earlier, Field::NextSubmit, began(later)));
        }
        let requeued = earlier.is_open() || later[Field::Submit] <= earlier.last_seen().saturating_add(REQUEUE_GAP);
        if earlier.started() && requeued && later[Field::Continues] == 0 {
            changes.push((*at_later, Field::Continues, 1));
        }
    }
    changes
}

/// sacct leaves Reservation blank for a job that starts in its reservation's first second. Other runs tell the name.
pub fn name_reservations(batches: &mut [Batch]) {
    let key = |batch: &Batch, row| (batch[Field::Cluster].get(row), batch[Field::ReservationId].get(row));
    let reserved =
        |batch: &Batch| if batch[Field::ReservationId].constant() == Some(0) { 0..0 } else { 0..batch.len() };
    // Ids are used again, so an id that goes by two names tells nothing.
    let mut names: Map<(u32, u32), Option<u32>> = Map::default();
    for (batch, row) in batches.iter().flat_map(|batch| reserved(batch).map(move |row| (batch, row))) {
        let name = batch[Field::Reservation].get(row);
        if key(batch, row).1 != 0 && name > EMPTY {
            names.entry(key(batch, row)).or_insert(Some(name)).take_if(|known| *known != name);
        }
    }
    for batch in batches {
        for row in reserved(batch) {
            if let Some(&Some(name)) = names.get(&key(batch, row)) {
                batch.set(Field::Reservation, row, name);
            }
        }
    }
}
