//! Bringing a ledger up to date from the live cluster.

use std::path::Path;
use std::sync::Mutex;

use super::Error;
use super::import::{Summary, Written, resources_seen};
use super::live::{self, Live, Site};
use crate::ledger::{self, Coverage, Kind, Ledger, Narrowed, RunFile, Staging, Writer};
use crate::model::dated::Dating;
use crate::model::time::{self, HOUR};
use crate::model::{Batch, Field, Fields, Map, Names, Span, Time};
use crate::query::{Filters, Topics};
use crate::slurm::client::Client;
use crate::slurm::queries;
use crate::slurm::records::Pile;

/// How far each sync reaches back before its position, for records that were on their way and clocks that differ.
const OVERLAP: u32 = HOUR;

pub fn sync(root: &Path, live: &Live, filters: &Filters, since: Option<Time>) -> Result<Summary, Error> {
    let mut site = live.site(&filters.clusters, filters.all_clusters)?;
    if site.settings.settings.is_unknown() {
        // Without slurmdbd's settings, nothing tells whether all jobs are shown.
        queries::database_settings(&live.client)?;
        return Err(Error::NoCluster);
    }
    let writer = Writer::open(root)?;
    let mut clusters = Vec::new();
    for cluster in site.clusters.clone() {
        clusters.push(sync_cluster(&writer, live, &mut site, cluster, since)?);
    }
    (live.progress)(1.0);
    if let Some(user) = &site.narrowed {
        site.notes.push(format!("Only the jobs that {user} may see were synced, because slurmdbd has PrivateData=jobs. That is not full coverage."));
    }
    Ok(Summary { clusters, notes: site.notes })
}

fn sync_cluster(
    writer: &Writer,
    live: &Live,
    site: &mut Site,
    cluster: String,
    since: Option<Time>,
) -> Result<Written, Error> {
    let mut coverage = writer.coverage(&cluster)?;
    let own = coverage.narrowed.iter().filter(|narrowed| Some(&narrowed.user) == site.narrowed.as_ref());
    let position = own.map(|narrowed| narrowed.position).fold(coverage.position, Time::max);
    let began = time::now();
    let window = Span::new(since.unwrap_or(position.saturating_sub(OVERLAP)), began);

    let (mut facts, missed) = live.facts(site, &cluster, Topics::ALL)?;
    let has_controller = !missed.has(Topics::SETTINGS);
    if !has_controller {
        // slurmdbd's settings alone would look like a change of the controller's.
        facts.settings = Default::default();
    }
    // Asked before the jobs are: if nothing is queued now, the database holds everything up to `began`.
    let queued = if has_controller {
        queries::queued_for_database(&live.client, site.remote(&cluster)).ok().flatten()
    } else {
        None
    };

    let (names, staging) = (Names::default(), Staging::new(writer)?);
    let spooled = writer.spooled(&cluster)?;
    let unended = Mutex::new(unended_records(writer, &cluster, &names)?);
    let open = Pile::default();
    let stage = |batch: Batch| {
        let mut unended = unended.lock().expect("removing does not panic");
        for row in 0..if unended.is_empty() { 0 } else { batch.len() } {
            unended.remove(&(batch.id(row).identity(), batch[Field::Submit].get(row)));
        }
        if live::has_open_runs(&batch) {
            open.batches().push(batch.filter(|row| batch[Field::End].get(row) == 0));
        }
        staging.add(batch)
    };
    let (reading, options) = (live::reading(&names, Fields::ALL, &stage), site.option(&cluster));
    live.during(Span::new(window.start, began + 1), &options, reading)?;
    // A run's End can move to before the window, so those that the window did not bring are asked for by id.
    let mut ids: Vec<String> = unended.lock().expect("removing does not panic").values().cloned().collect();
    ids.sort();
    ids.dedup();
    live.of_jobs(&ids, &options, reading)?;

    let open = open.take();
    let (has_open, stage_failed) = (!open.is_empty(), crate::slurm::Error::Sink);
    if let Some(known) = if has_open { live.known_jobs(site, &cluster, &facts)? } else { None } {
        // While the controller has messages queued, a job that it has forgotten may have an End on its way.
        for mut batch in open.into_iter().filter(|_| queued == Some(0)) {
            live::mark_runaways(&mut batch, Some(&known));
            staging.add(batch).map_err(stage_failed)?;
        }
        live.placements(site, &cluster, reading)?;
    }
    for path in &spooled {
        let details = std::fs::read(path).map_err(|source| ledger::Error::Io { path: path.clone(), source })?;
        live::read_placements(&String::from_utf8_lossy(&details), &cluster, reading)?;
    }

    let id = names.intern(Field::Cluster, &cluster);
    coverage.resources.extend(resources_seen(&names));
    writer.set_coverage(&cluster, coverage.clone())?;
    let changes = writer.upsert(&staging, id, &names)?;
    let whole_future = (!missed.has(Topics::RESERVATIONS)).then_some(coverage.last_sync);
    writer.record_facts(&cluster, facts, &Dating::at_end_of(Span::new(coverage.last_sync, began)), whole_future)?;

    let reached = match queued {
        Some(0) => Some((began, began)),
        // A controller delivers its messages in order, so one that is gone has delivered all before the last record.
        None if !has_controller && !has_open => {
            Some((staging.extent(id).map_or(position, |extent| extent.end.min(began)), began))
        }
        _ => None,
    };
    if reached.is_none() {
        let why = queued.map_or("could not be asked what it has queued".to_owned(), |queued| {
            format!("has {queued} messages queued")
        });
        site.notes
            .push(format!("The controller of {cluster} {why} for slurmdbd, so the next sync reads this time again."));
    }
    advance(&mut coverage, window, reached, position, site.narrowed.as_ref());
    writer.set_coverage(&cluster, coverage)?;
    for path in spooled {
        let _ = std::fs::remove_file(path);
    }
    Ok(Written { cluster, changes })
}

/// `reached` is where the next sync may go on from and up to when this one saw everything, if that is certain.
fn advance(
    coverage: &mut Coverage,
    window: Span,
    reached: Option<(Time, Time)>,
    position: Time,
    narrowed: Option<&String>,
) {
    coverage.last_sync = window.end;
    // A first sync with --since chooses to leave out what came before. A later one must not skip anything.
    let is_continuous = window.start <= position || position == 0;
    let position = reached.filter(|_| is_continuous).map_or(position, |(next, _)| next.max(position));
    coverage.narrowed = narrowed.map(|user| Narrowed { user: user.clone(), position });
    if narrowed.is_none() {
        coverage.position = position;
        coverage.synced.extend(reached.map(|(_, end)| Span::new(window.start, end)));
    }
}

/// The stored records that have no End, each with the id by which to ask for it.
fn unended_records(
    ledger: &Ledger,
    cluster: &str,
    names: &Names,
) -> Result<Map<(crate::model::JobId, Time), String>, Error> {
    let mut records = Map::default();
    for kind in Kind::ALL {
        for (_, path) in ledger.files(kind, cluster)? {
            let file = RunFile::open(&path, Span::ALWAYS)?;
            for group in file.iter().flat_map(|file| file.groups(Span::ALWAYS)).filter(ledger::Group::has_unended) {
                for batch in group.batches(Fields::IDENTITY | Field::RawId | Field::End, names)? {
                    for run in (0..batch.len()).filter(|&row| batch[Field::End].get(row) == 0).map(|row| batch.run(row))
                    {
                        let id = if run[Field::RawId] == 0 { run[Field::Job] } else { run[Field::RawId] };
                        records.insert((run.id().identity(), run[Field::Submit]), id.to_string());
                    }
                }
            }
        }
    }
    Ok(records)
}

/// Leaves what a job holds on each of its nodes for the next sync.
pub fn capture(root: &Path, client: &Client, cluster: Option<String>, job: &str) -> Result<(), Error> {
    let details = queries::job_details(client, None, Some(job))?;
    let cluster = match cluster {
        Some(cluster) => cluster,
        None => {
            queries::controller_facts(client, Topics::SETTINGS, None)?.clusters.into_keys().next().unwrap_or_default()
        }
    };
    Ok(Ledger::spool(root, &cluster, job, &details)?)
}
