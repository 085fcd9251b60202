//! The runs and facts that a source supplied for one question.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::{Error, import, some_of, stored};
use crate::ledger::Ledger;
use crate::model::facts::Settings;
use crate::model::nodes::installed;
use crate::model::resources::UNTYPED;
use crate::model::{Batch, ClusterFacts, Facts, Field, Fields, Names, Resource, Resources, Set, Span, merge, settle};
use crate::query::{Needs, Question};
use crate::slurm::records::column_name;

/// Begins the note on the parts of a window that a source lacks.
pub const NOT_COVERED: &str = "Not covered by";

pub(super) enum Runs {
    Loaded(Vec<Batch>),
    /// Read anew, a row group at a time, for each pass.
    Stored {
        ledger: Ledger,
        resources: BTreeSet<String>,
    },
}

pub struct Data {
    pub names: Names,
    /// One entry for each cluster in question.
    pub facts: Facts,
    pub window: Span,
    /// What the source is, for a sentence: "jobs.txt", "the ledger".
    pub origin: String,
    pub notes: Vec<String>,
    /// The parts of the window whose runs the source cannot vouch for.
    pub(super) gaps: Vec<Span>,
    /// The gaps that are certain. An export does not tell its window, so it is taken to be of whole months.
    pub(super) sure_gaps: Vec<Span>,
    /// The user whose jobs alone Slurm shows.
    pub narrowed: Option<String>,
    /// How many records could not be read.
    pub skipped: usize,
    pub(super) runs: Runs,
    pub(super) is_live: bool,
    /// For each field that some input lacks, what is wrong with that input.
    pub(super) lacks: Vec<(Field, String)>,
}

impl Data {
    pub(super) fn new(names: Names, facts: Facts, runs: Runs, window: Span, origin: String) -> Data {
        let (notes, gaps, sure_gaps, lacks) = Default::default();
        Data {
            names,
            facts,
            window,
            origin,
            notes,
            gaps,
            sure_gaps,
            narrowed: None,
            skipped: 0,
            runs,
            is_live: false,
            lacks,
        }
    }

    /// Hands every run that may touch `window` to `add`, with one state from `begin` for each thread.
    pub fn fold<S: Send, E: From<Error> + Send>(
        &self,
        needs: Needs,
        window: Span,
        begin: impl Fn() -> S + Sync,
        add: impl Fn(&mut S, &Batch) -> Result<(), E> + Sync,
    ) -> Result<Vec<S>, E> {
        /// Keeps the source's own errors apart, since a stale file is worth another try.
        enum Failure<E> {
            Ledger(crate::ledger::Error),
            Caller(E),
        }
        impl<E> From<crate::ledger::Error> for Failure<E> {
            fn from(error: crate::ledger::Error) -> Failure<E> {
                Failure::Ledger(error)
            }
        }
        let ledger = match &self.runs {
            Runs::Loaded(batches) => return share_out(batches, &begin, &add),
            Runs::Stored { ledger, .. } => ledger,
        };
        let mut tries = 0;
        loop {
            tries += 1;
            let result =
                stored::groups(ledger, &self.facts, window, needs).map_err(Failure::Ledger).and_then(|groups| {
                    share_out(&groups, &begin, &|state, group| {
                        group.read(needs.fields | Fields::HELD, &self.names, |batch| {
                            add(state, &batch).map_err(Failure::Caller)
                        })
                    })
                });
            match result {
                Ok(states) => return Ok(states),
                Err(Failure::Ledger(error)) if error.is_stale() && tries < 5 => {}
                Err(Failure::Ledger(error)) => return Err(Error::from(error).into()),
                Err(Failure::Caller(error)) => return Err(error),
            }
        }
    }

    /// Why some run lacks a field, as a sentence without its full stop.
    pub fn lack(&self, field: Field) -> String {
        let column = column_name(field);
        let known = self.lacks.iter().find(|(other, _)| column_name(*other) == column);
        known.map_or_else(
            || format!("{} has runs whose {column} is missing or incomplete", self.origin),
            |(_, lack)| lack.clone(),
        )
    }

    /// The error for a question that needs a field which some run lacks.
    pub fn lacking(&self, field: Field) -> Error {
        let is_added = matches!(field, Field::JobName | Field::Wckey);
        Error::Lacking {
            lack: self.lack(field),
            also: if is_added { format!(",{}", column_name(field)) } else { String::new() },
        }
    }

    /// Whether some run of the source, in the window or not, holds `resource`.
    pub fn has_seen(&self, resource: &Resource) -> bool {
        match &self.runs {
            Runs::Stored { resources, .. } => resources
                .iter()
                .any(|name| name == resource.name() || (*resource == Resource::GPU && Resource::new(name).is_gpu())),
            Runs::Loaded(_) => {
                self.names.read(Field::Tres).iter().any(|text| Resources::trusted(text).get(resource) > 0)
            }
        }
    }

    /// Every resource that some run of the source holds.
    pub fn resources_seen(&self) -> Vec<Resource> {
        let of_names = |names: &BTreeSet<String>| names.iter().map(|name| Resource::new(name)).collect();
        match &self.runs {
            Runs::Stored { resources, .. } => of_names(resources),
            Runs::Loaded(_) => of_names(&import::resources_seen(&self.names)),
        }
    }

    /// Checks that a run which does not list `resource` really held none.
    pub fn check_recorded(&self, resource: &Resource) -> Result<(), Error> {
        self.check_recorded_anywhere(resource)?;
        self.check_each_cluster(resource)
    }

    /// Checks that some cluster records `resource`, which is all that sreport asks.
    pub fn check_recorded_anywhere(&self, resource: &Resource) -> Result<(), Error> {
        if *resource == Resource::CPU || self.has_seen(resource) {
            return Ok(());
        }
        let installed: BTreeSet<&str> = self.facts.all().flat_map(ClusterFacts::gpu_types).collect();
        if resource.gpu_type().is_some_and(|gpu_type| gpu_type == UNTYPED || installed.contains(gpu_type)) {
            return self.check_recorded_anywhere(&Resource::GPU);
        }
        // Every cluster tracks these, so the settings do not tell whether an export has them.
        let is_universal = [Resource::MEM, Resource::NODE, Resource::BILLING].contains(resource);
        let lists: Vec<Vec<Resource>> = self
            .facts
            .all()
            .flat_map(|cluster| cluster.settings.values())
            .filter_map(|settings| settings.tracked())
            .filter(|_| self.is_live || !is_universal)
            .collect();
        let is_partial = || self.names.read(Field::Tres).iter().any(|text| text.ends_with('+'));
        if lists.iter().flatten().any(|tracked| tracked == resource || (*resource == Resource::GPU && tracked.is_gpu()))
        {
            Ok(())
        } else if let Some(gpu_type) = resource.gpu_type().filter(|_| !installed.is_empty()) {
            Err(Error::UnknownGpuType { name: gpu_type.to_owned(), known: Vec::from_iter(installed).join(", ") })
        } else if !lists.is_empty() {
            Err(Error::Untracked(resource.clone()))
        } else if *resource == Resource::GPU || self.is_empty() {
            Ok(())
        } else if self.lacks.iter().any(|(field, ..)| *field == Field::Tres) || is_partial() {
            Err(self.lacking(Field::Tres))
        } else {
            Err(Error::Unseen(resource.clone(), self.origin.clone()))
        }
    }

    /// That one cluster records a GRES tells nothing of another whose nodes have it too.
    pub fn check_each_cluster(&self, resource: &Resource) -> Result<(), Error> {
        let is_in_doubt = |cluster: &ClusterFacts| {
            let tracked = cluster.settings.at(self.window.end).and_then(Settings::tracked);
            let stands_for_it = |other: &Resource| other == resource || (other.is_gpu() && resource.is_gpu());
            tracked.is_some_and(|tracked| !tracked.iter().any(stands_for_it))
                && cluster
                    .nodes
                    .at(self.window.end)
                    .into_iter()
                    .flat_map(installed)
                    .any(|(_, node)| node.get(resource) > 0)
        };
        for (name, _) in self.facts.clusters.iter().filter(|(_, cluster)| resource.is_gres() && is_in_doubt(cluster)) {
            let id = self.names.intern(Field::Cluster, name);
            let general = if resource.is_gpu() { &Resource::GPU } else { resource };
            let add = |seen: &mut Set<u32>, batch: &Batch| {
                let rows = (0..batch.len()).filter(|&row| batch[Field::Cluster].get(row) == id);
                seen.extend(rows.map(|row| batch[Field::Tres].get(row)));
                Ok::<_, Error>(())
            };
            let seen = self.fold(Fields::of(&[Field::Cluster, Field::Tres]).into(), self.window, Set::default, add)?;
            let holds = |&tres: &u32| Resources::trusted(&self.names.text(Field::Tres, tres)).get(general) > 0;
            if seen.iter().any(|seen| !seen.is_empty()) && !seen.iter().flatten().any(holds) {
                return Err(Error::UntrackedOn(resource.clone(), name.clone()));
            }
        }
        Ok(())
    }

    /// The parts of `span` that the source certainly does not cover.
    pub fn missing(&self, span: Span) -> Vec<Span> {
        Span::union(self.sure_gaps.iter().map(|gap| gap.clip(span)).collect())
    }

    /// The gaps of the window that are too long to be only a quiet time, given how often runs start in the rest of it.
    pub fn unlikely_lulls(&self) -> Result<Vec<Span>, Error> {
        /// A lull is unlikely if this many runs should have started in it.
        const EXPECTED: u64 = 30;
        if self.gaps.is_empty() {
            return Ok(Vec::new());
        }
        let count = |runs: &mut u64, batch: &Batch| {
            *runs += (0..batch.len()).filter(|&row| self.window.contains(batch.held(row).start)).count() as u64;
            Ok::<_, Error>(())
        };
        let runs: u64 = self.fold(Needs::default(), self.window, || 0, count)?.iter().sum();
        let covered: u64 = self.window.without(&self.gaps).iter().map(|span| u64::from(span.seconds())).sum();
        // However close together a few runs start, they show no rate.
        let is_unlikely = |gap: &Span| runs >= EXPECTED && runs * u64::from(gap.seconds()) >= EXPECTED * covered;
        Ok(self.gaps.iter().copied().filter(is_unlikely).collect())
    }

    /// From the first moment of the window that the source covers to the last.
    pub fn covered(&self) -> Option<Span> {
        self.window.without(&self.gaps).into_iter().reduce(Span::hull)
    }

    /// Whether the source has no run at all.
    pub fn is_empty(&self) -> bool {
        match &self.runs {
            Runs::Loaded(batches) => batches.iter().all(|batch| settle::extent(batch).is_none()),
            Runs::Stored { resources, .. } => resources.is_empty(),
        }
    }

    /// As in sacct, a question about certain jobs covers their whole lives unless it gives a start.
    pub(super) fn fit_window_to_jobs(&mut self, question: &Question) -> Result<(), Error> {
        if question.filters.jobs.is_empty() || question.start.is_some() {
            return Ok(());
        }
        let hull = |extent: &mut Option<Span>, batch: &Batch| {
            let asked = batch.filter(|row| question.filters.has_job(batch.id(row), batch[Field::RawId].get(row)));
            *extent =
                extent.iter().copied().chain(settle::extent(&asked).filter(|_| !asked.is_empty())).reduce(Span::hull);
            Ok::<_, Error>(())
        };
        let extents = self.fold((Fields::IDENTITY | Field::RawId).into(), Span::ALWAYS, || None, hull)?;
        if let Some(extent) = extents.into_iter().flatten().reduce(Span::hull) {
            self.window = question.window_or(extent)?;
        }
        Ok(())
    }

    pub(super) fn note_gaps(&mut self, question: &Question) {
        let inside = |window| self.gaps.iter().map(move |gap| gap.clip(window));
        self.gaps = Span::union(question.windows(self.window).flat_map(inside).collect());
        if !self.gaps.is_empty() && !self.is_empty() {
            let gaps: Vec<String> = self.gaps.iter().map(|&gap| question.calendar.zone.plain_span(gap)).collect();
            self.notes.push(format!("{NOT_COVERED} {}: {}. Any usage then is missing.", self.origin, some_of(&gaps)));
        }
        let asked = question.filters.clusters.iter();
        let absent: Vec<&String> = asked.filter(|&name| !self.facts.clusters.contains_key(name)).collect();
        if !absent.is_empty() && !self.facts.clusters.is_empty() {
            self.notes.push(format!(
                "{NOT_COVERED} {}: cluster {}. Its usage is missing.",
                self.origin,
                some_of(&absent)
            ));
        }
        if let Some(user) = &self.narrowed {
            self.notes.push(format!(
                "Only the jobs of {user}, and of accounts that {user} coordinates, are shown: slurmdbd has PrivateData=jobs."
            ));
        }
    }
}

/// Gives each thread a state, and the next of `units` whenever it is free.
fn share_out<U: Sync, S: Send, E: Send>(
    units: &[U],
    begin: &(impl Fn() -> S + Sync),
    add: &(impl Fn(&mut S, &U) -> Result<(), E> + Sync),
) -> Result<Vec<S>, E> {
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut state = begin();
        while let Some(unit) = units.get(next.fetch_add(1, Ordering::Relaxed)) {
            add(&mut state, unit).inspect_err(|_| next.store(units.len(), Ordering::Relaxed))?;
        }
        Ok(state)
    };
    (0..rayon::current_num_threads().min(units.len()).max(1)).into_par_iter().map(work).collect()
}

/// Makes runs of records: joins their views, links each job's runs, and settles how long each counts.
pub(super) fn into_runs(mut batches: Vec<Batch>, names: &Names, fields: Fields) -> Result<Vec<Batch>, Error> {
    merge::merge(&mut batches, names)?;
    merge::name_reservations(&mut batches);
    merge::link(&mut batches, fields.has(Field::Continues));
    let has_open = batches.par_iter().any(|batch| batch[Field::End].contains(0));
    let latest = if has_open { batches.par_iter().map(settle::latest).max().unwrap_or(0) } else { 0 };
    batches.par_iter_mut().for_each(|batch| {
        settle::settle(batch, latest, fields.has(Field::Start) || fields.has(Field::End));
        batch.shrink();
    });
    Ok(batches)
}
