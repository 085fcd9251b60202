//! Files and folders given with `--input`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::Error;
use super::data::{self, Data, Runs};
use crate::model::names::ABSENT;
use crate::model::{Batch, Every, Facts, Field, Fields, Names, Span, Zone, settle};
use crate::query::{Needs, Question};
use crate::slurm::DateOrder;
use crate::slurm::records::{Pile, Reading};

#[derive(Clone, Debug, Default)]
pub struct Files {
    pub paths: Vec<PathBuf>,
    /// The columns of tables that have no header.
    pub columns: Vec<String>,
    pub date_order: Option<DateOrder>,
    pub skip_bad_rows: bool,
}

impl Files {
    pub(super) fn load(&self, question: &Question, needs: impl FnOnce(&Facts) -> Needs) -> Result<Data, Error> {
        let zone = &question.calendar.zone;
        let mut survey = self.survey(zone)?;
        let mut fields = needs(&survey.facts).fields;
        // One input may give by JobIDRaw what another gives by JobID.
        if survey.has_several_exports() {
            fields |= Field::RawId;
        }
        let (names, pile) = (Names::default(), Pile::default());
        let outcome = survey.read_jobs(self.reading(&names, fields, zone, &pile.sink()))?;
        let mut batches = pile.take();

        let has_unnamed = batches.iter().any(|batch| !batch.is_empty() && batch[Field::Cluster].contains(ABSENT));
        let (clusters, default) = clusters(&names, &survey.facts, &question.filters.clusters, has_unnamed);
        if has_unnamed {
            let default = names.intern(Field::Cluster, &default);
            batches.iter_mut().for_each(|batch| {
                batch[Field::Cluster] = batch.take(Field::Cluster).map(|id| if id == ABSENT { default } else { id })
            });
        }
        survey.facts.share_unnamed(&clusters);
        survey.facts.clusters.retain(|name, _| question.filters.has_cluster(name));

        let selection = batches.par_iter().map(settle::selection).reduce_with(Span::hull);
        let batches = data::into_runs(batches, &names, fields)?;
        let extent = batches.par_iter().filter_map(settle::extent).reduce_with(Span::hull);
        let window = question.window_or(extent.unwrap_or_else(|| question.recent()))?;
        let mut data = Data::new(names, survey.facts, Runs::Loaded(batches), window, self.describe());
        let months = extent.and(selection).map(|selection| whole_months(selection, question));
        data.sure_gaps = Span::ALWAYS.without(months.as_slice());
        // Runs rarely begin and end with the window of their export, so only a day or more counts as a gap.
        data.gaps = question.windows(window).flat_map(|window| window.without(extent.as_slice())).collect();
        data.gaps.retain(|gap| gap.seconds() >= crate::model::time::DAY);
        data.notes = [survey.notes, outcome.notes].concat();
        (data.skipped, data.lacks) = (outcome.skipped, outcome.lacks);
        Ok(data)
    }

    pub(super) fn describe(&self) -> String {
        match &self.paths[..] {
            [path] if path != Path::new("-") => path.display().to_string(),
            _ => "the input".to_owned(),
        }
    }

    pub(super) fn reading<'a>(
        &self,
        names: &'a Names,
        fields: Fields,
        zone: &'a Zone,
        sink: &'a (dyn Fn(Batch) -> std::io::Result<()> + Sync),
    ) -> Reading<'a> {
        Reading { names, fields, zone, date_order: self.date_order, skip_bad_rows: self.skip_bad_rows, sink }
    }
}

/// The clusters of the inputs, and the one to which records with none belong.
pub(super) fn clusters(
    names: &Names,
    facts: &Facts,
    asked: &[String],
    has_unnamed: bool,
) -> (BTreeSet<String>, String) {
    let mut clusters: BTreeSet<String> = names.read(Field::Cluster).iter().map(str::to_owned).collect();
    // A list from sacctmgr names every cluster in the database, whether or not the question is about it.
    if clusters.is_empty() {
        let configured =
            facts.clusters.iter().filter(|(_, cluster)| !cluster.settings.is_unknown()).map(|(name, _)| name);
        clusters.extend(configured.filter(|name| !name.is_empty()).cloned());
    }
    if clusters.is_empty() {
        clusters.extend(facts.clusters.keys().filter(|name| !name.is_empty()).cloned());
    }
    let default = match asked {
        [only] => only.clone(),
        _ => clusters.first().filter(|_| clusters.len() == 1).cloned().unwrap_or_default(),
    };
    if has_unnamed || clusters.is_empty() {
        clusters.insert(default.clone());
    }
    (clusters, default)
}

/// The months that `span` touches, as far as they have passed. If it ends before it starts, the month of its end.
pub(super) fn whole_months(span: Span, question: &Question) -> Span {
    let month = |time| question.calendar.period(Every::Month, time);
    Span::new(month(span.start.min(span.end)).start, month(span.end).end.min(question.now.max(span.end)))
}
