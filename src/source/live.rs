//! The live cluster as a source.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Error;
use super::data::{self, Data, Runs};
use crate::model::time::{DAY, HOUR};
use crate::model::{Batch, ClusterFacts, Facts, Field, Fields, Names, Set, Span, Time, Zone, mark};
use crate::query::{Needs, Question, Topics};
use crate::slurm::client::{self, Client};
use crate::slurm::queries::{self, Records};
use crate::slurm::records::{Pile, Reading};
use crate::slurm::scontrol;

/// Slurm's database is no older than this.
pub(super) const EARLIEST: Time = 1_009_843_200;
/// A window is lengthened or shortened to bring about this many rows.
const ROWS_PER_QUERY: usize = 200_000;
const YEAR: u32 = 366 * DAY;
const IDS_PER_QUERY: usize = 2000;

/// Is told what share of the work is done, from 0 to 1.
pub type Progress = Arc<dyn Fn(f64) + Send + Sync>;

#[derive(Clone)]
pub struct Live {
    pub client: Client,
    pub progress: Progress,
}

/// What has to be known before anything else is asked.
pub(super) struct Site {
    pub local: String,
    /// The local controller's answer about its settings, until it is used. One that is down is slow to say so.
    controller: Option<Result<Facts, queries::Error>>,
    pub clusters: Vec<String>,
    /// The settings of slurmdbd and of this machine.
    pub settings: ClusterFacts,
    pub narrowed: Option<String>,
    pub notes: Vec<String>,
}

impl Site {
    /// The cluster's name, unless Slurm's commands go there anyway.
    pub fn remote<'a>(&self, cluster: &'a str) -> Option<&'a str> {
        (cluster != self.local).then_some(cluster)
    }

    pub fn option(&self, cluster: &str) -> Vec<String> {
        self.remote(cluster).map(|cluster| format!("-M{cluster}")).into_iter().collect()
    }
}

/// The window of a question to a source that goes on for ever, and reaches up to `horizon`.
pub(super) fn window(question: &Question, facts: &Facts, horizon: Time) -> Result<Span, Error> {
    let reservations = facts.all().flat_map(|cluster| &cluster.reservations);
    let named = reservations.filter(|reservation| question.filters.reservations.contains(&reservation.name));
    let life = named.map(|reservation| reservation.span).reduce(Span::hull);
    let window = question.window_or(life.unwrap_or_else(|| question.recent()))?;
    Ok(if window.start < horizon { Span::new(window.start, window.end.min(horizon)) } else { window })
}

impl Live {
    pub(super) fn load(
        &self,
        question: &Question,
        topics: Topics,
        needs: impl FnOnce(&Facts) -> Needs,
    ) -> Result<Data, Error> {
        let filters = &question.filters;
        let mut site = self.site(&filters.clusters, filters.all_clusters)?;
        let topics = topics | Topics::RESERVATIONS.when(!filters.reservations.is_empty());
        let mut facts = Facts::default();
        for cluster in site.clusters.clone() {
            *facts.of_mut(&cluster) = self.facts(&mut site, &cluster, topics)?.0;
        }
        let window = window(question, &facts, question.now)?;
        let asked = question.windows(window).fold(window, Span::hull);
        let fields = needs(&facts).fields | Field::RawId;

        let (names, pile) = (Names::default(), Pile::default());
        let keep = pile.sink();
        let reading = reading(&names, fields, &keep);
        let mut runs = Vec::new();
        for cluster in &site.clusters {
            let mut options = site.option(cluster);
            // sacct refuses names that are no longer users of this machine.
            let is_known = |user: &String| nix::unistd::User::from_name(user).is_ok_and(|user| user.is_some());
            if !filters.users.is_empty() && filters.users.iter().all(is_known) {
                options.extend(["-u".to_owned(), filters.users.join(",")]);
            }
            if filters.jobs.is_empty() {
                self.during(asked, &options, reading)?;
                let earlier =
                    if fields.has(Field::Continues) { waited_at_start(&pile.batches(), asked) } else { Vec::new() };
                self.of_jobs(&earlier, &options, reading)?;
            } else {
                self.of_jobs(&filters.jobs.iter().map(ToString::to_string).collect::<Vec<_>>(), &options, reading)?;
            }
            let mut batches = pile.take();
            if batches.iter().any(has_open_runs) {
                let known = self.known_jobs(&site, cluster, facts.of(cluster))?;
                batches.iter_mut().for_each(|batch| mark_runaways(batch, known.as_ref()));
                if fields.has(Field::Placement) && known.is_some() {
                    self.placements(&site, cluster, reading)?;
                }
            }
            runs.extend(batches.into_iter().chain(pile.take()));
        }
        (self.progress)(1.0);

        let runs = Runs::Loaded(data::into_runs(runs, &names, fields)?);
        let mut data = Data::new(names, facts, runs, window, "Slurm".to_owned());
        data.sure_gaps.push(Span::new(question.now, Time::MAX));
        data.gaps.extend((window.start > question.now).then_some(window));
        (data.narrowed, data.notes, data.is_live) = (site.narrowed, site.notes, true);
        Ok(data)
    }

    pub(super) fn site(&self, asked: &[String], all: bool) -> Result<Site, Error> {
        let mut notes = Vec::new();
        let settings = match queries::database_settings(&self.client) {
            Ok(facts) => facts.clusters.into_values().next().unwrap_or_default(),
            Err(queries::Error::Client(error)) if !error.is_timeout() => {
                // Some sites keep sacctmgr from their users. If Slurm itself is out of reach, sacct will say so.
                notes.push(format!(
                    "slurmdbd's settings could not be read, so PrivateData may be hiding other users' jobs ({}).",
                    first_sentence(&error)
                ));
                Default::default()
            }
            Err(error) => return Err(error.into()),
        };
        let controller = queries::controller_facts(&self.client, Topics::SETTINGS, None);
        let mut local = controller.iter().flat_map(|facts| facts.clusters.keys()).next().cloned().unwrap_or_default();
        let mut clusters = asked.to_vec();
        if all || (notes.is_empty() && (local.is_empty() || asked.iter().any(|cluster| *cluster != local))) {
            let known = queries::clusters(&self.client)?;
            if let Some(name) = asked.iter().find(|name| !known.contains(name)) {
                return Err(Error::UnknownCluster { name: name.clone(), known });
            }
            match &known[..] {
                [only] if local.is_empty() => local.clone_from(only),
                _ if local.is_empty() && asked.is_empty() && !all => return Err(Error::NoLocalCluster(known)),
                _ => {}
            }
            clusters = if all { known } else { clusters };
        }
        clusters.extend(clusters.is_empty().then(|| local.clone()));
        let is_private = settings.settings.latest().is_some_and(|settings| settings.lists("dbd.PrivateData", "jobs"));
        let user = current_user();
        let narrowed =
            is_private && !is_privileged(&settings) && !queries::is_operator(&self.client, &user).unwrap_or(false);
        Ok(Site { local, controller: Some(controller), clusters, settings, narrowed: narrowed.then_some(user), notes })
    }

    /// A cluster's facts, and the topics that could not be had. Jobs can be counted without any of them.
    pub(super) fn facts(
        &self,
        site: &mut Site,
        cluster: &str,
        topics: Topics,
    ) -> Result<(ClusterFacts, Topics), Error> {
        let (mut facts, mut missed) = (ClusterFacts::default(), Topics::NONE);
        let mut controller_is_up = true;
        let all = [
            (Topics::SETTINGS, "settings"),
            (Topics::NODES, "nodes"),
            (Topics::PARTITIONS, "partitions"),
            (Topics::QOS, "QOS"),
            (Topics::ACCOUNTS, "accounts"),
            (Topics::EVENTS, "outages"),
            (Topics::RESERVATIONS, "reservations"),
        ];
        for (topic, what) in all.into_iter().filter(|&(topic, _)| topics.has(topic)) {
            let of_controller = (Topics::SETTINGS | Topics::NODES | Topics::PARTITIONS).has(topic);
            let answer = match of_controller {
                true if !controller_is_up => continue,
                true => {
                    let is_known = topic == Topics::SETTINGS && site.local == cluster;
                    let known = site.controller.take_if(|_| is_known);
                    known.unwrap_or_else(|| queries::controller_facts(&self.client, topic, site.remote(cluster)))
                }
                false => queries::database_facts(&self.client, topic, cluster),
            };
            match answer {
                Ok(answer) => answer.clusters.into_values().for_each(|answer| facts.absorb(answer)),
                Err(queries::Error::Client(error)) if of_controller => {
                    controller_is_up = false;
                    missed = missed | Topics::SETTINGS | Topics::NODES | Topics::PARTITIONS;
                    site.notes.push(format!(
                        "The controller of {cluster} could not be asked, so its nodes and settings are unknown ({}).",
                        first_sentence(&error)
                    ));
                }
                Err(queries::Error::Client(error)) if error.is_refusal() => {
                    missed = missed | topic;
                    site.notes.push(format!(
                        "The {what} of {cluster} are unknown: PrivateData or the site hides them ({}).",
                        first_sentence(&error)
                    ));
                }
                Err(error) => return Err(error.into()),
            }
        }
        if let Some(own) = site.settings.settings.latest().filter(|_| topics.has(Topics::SETTINGS)) {
            facts.settings.edit().0.extend(own.0.clone().into_iter().filter(|(name, _)| name.starts_with("dbd.")));
        }
        Ok((facts, missed))
    }

    /// Reads the records of `window` in bounded pieces, from the last to the first.
    pub(super) fn during(&self, window: Span, options: &[String], reading: Reading) -> Result<(), Error> {
        let window = Span::new(window.start.max(EARLIEST), window.end);
        let (mut end, mut length, mut longest) = (window.end, 31 * DAY, YEAR);
        while end > window.start {
            (self.progress)(f64::from(window.end - end) / f64::from(window.seconds()));
            let piece = Span::new(end.saturating_sub(length).max(window.start), end);
            match queries::jobs(&self.client, Records::During(piece), options, reading) {
                Ok(rows) if rows > ROWS_PER_QUERY => (end, length) = (piece.start, (length / 2).max(DAY.min(length))),
                // Before a year with no job at all, there are most likely none.
                Ok(0) if length >= YEAR => (end, length) = (piece.start, length.saturating_mul(4)),
                Ok(rows) if rows < ROWS_PER_QUERY / 4 => (end, length) = (piece.start, (length * 2).min(longest)),
                Ok(_) => end = piece.start,
                Err(queries::Error::Client(error)) if error.is_too_wide() && piece.seconds() > HOUR / 4 => {
                    (length, longest) = (piece.seconds() / 2, piece.seconds() / 2);
                    if (end - window.start) / length > 2000 {
                        return Err(Error::TooManyQueries);
                    }
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub(super) fn of_jobs(&self, ids: &[String], options: &[String], reading: Reading) -> Result<(), Error> {
        ids.chunks(IDS_PER_QUERY)
            .try_for_each(|ids| Ok(queries::jobs(&self.client, Records::Of(ids), options, reading).map(drop)?))
    }

    /// The jobs that the controller knows, if it answers and hides none.
    pub(super) fn known_jobs(
        &self,
        site: &Site,
        cluster: &str,
        facts: &ClusterFacts,
    ) -> Result<Option<Set<u32>>, Error> {
        let settings = facts.settings.latest().filter(|settings| settings.get("PrivateData").is_some());
        if settings.is_none_or(|settings| settings.lists("PrivateData", "jobs") && !is_privileged(facts)) {
            return Ok(None);
        }
        Ok(queries::known_jobs(&self.client, site.remote(cluster)).ok())
    }

    /// Reads what the running jobs hold on each node.
    pub(super) fn placements(&self, site: &Site, cluster: &str, reading: Reading) -> Result<(), Error> {
        read_placements(&queries::job_details(&self.client, site.remote(cluster), None)?, cluster, reading)
    }
}

/// Reads scontrol's jobs as views that tell nothing but their placement, so that all figures come from sacct.
pub(super) fn read_placements(details: &str, cluster: &str, reading: Reading) -> Result<(), Error> {
    let keep = |batch: Batch| {
        let is_spread = |row| reading.names.read(Field::Placement).get(batch[Field::Placement].get(row)).contains(' ');
        let placed = batch.filter(|row| is_spread(row) && batch[Field::Submit].get(row) != 0);
        let mut patch = Batch::new(placed.len());
        (Fields::IDENTITY | Field::RawId | Field::Placement)
            .iter()
            .for_each(|field| patch[field] = placed[field].clone());
        (reading.sink)(patch)
    };
    let reading =
        Reading { fields: Fields::of(&[Field::RawId, Field::Placement]), skip_bad_rows: true, sink: &keep, ..reading };
    Ok(scontrol::read_jobs(details, "scontrol show job", cluster, true, reading).map(drop)?)
}

pub(super) fn reading<'a>(
    names: &'a Names,
    fields: Fields,
    sink: &'a (dyn Fn(Batch) -> std::io::Result<()> + Sync),
) -> Reading<'a> {
    static UTC: Zone = Zone::UTC;
    Reading { names, fields, zone: &UTC, date_order: None, skip_bad_rows: false, sink }
}

fn is_open(batch: &Batch, row: usize) -> bool {
    batch[Field::Start].get(row) != 0 && batch[Field::End].get(row) == 0
}

pub(super) fn has_open_runs(batch: &Batch) -> bool {
    (0..batch.len()).any(|row| is_open(batch, row))
}

/// `known` must have been asked after the batch was, so that it lists every job that was still running then.
pub(super) fn mark_runaways(batch: &mut Batch, known: Option<&Set<u32>>) {
    for row in 0..batch.len() {
        if is_open(batch, row) && known.is_some_and(|known| !known.contains(&batch[Field::RawId].get(row))) {
            batch.add_mark(row, mark::RUNAWAY);
        }
    }
}

/// The jobs that were waiting when the window began. Only their earlier records tell whether they had run before.
fn waited_at_start(batches: &[Batch], window: Span) -> Vec<String> {
    let waited = |batch: &Batch, row| {
        batch[Field::Submit].get(row) <= window.start && window.start <= batch[Field::Start].get(row)
    };
    let ids = batches.iter().flat_map(|batch| {
        (0..batch.len()).filter(move |&row| waited(batch, row)).map(|row| batch[Field::RawId].get(row))
    });
    ids.collect::<BTreeSet<u32>>().iter().map(u32::to_string).collect()
}

pub fn current_user() -> String {
    let uid = nix::unistd::getuid();
    nix::unistd::User::from_uid(uid).ok().flatten().map_or_else(|| uid.to_string(), |user| user.name)
}

fn is_privileged(facts: &ClusterFacts) -> bool {
    let slurm_user =
        facts.settings.latest().and_then(|settings| settings.get("dbd.SlurmUser").or(settings.get("SlurmUser")));
    nix::unistd::getuid().is_root()
        || slurm_user.is_some_and(|user| user.ends_with(&format!("({})", nix::unistd::getuid())))
}

fn first_sentence(error: &client::Error) -> String {
    error.to_string().split(". ").next().unwrap_or("").to_owned()
}
