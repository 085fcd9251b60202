//! Adding files to a ledger.

use std::collections::BTreeSet;
use std::path::Path;

use super::files::{self, Files};
use super::{Error, some_of};
use crate::ledger::{Changes, Staging, Writer};
use crate::model::dated::Dating;
use crate::model::names::ABSENT;
use crate::model::{Field, Fields, Names, Resources, Span};
use crate::query::Question;

/// What an import or a sync did to one cluster.
pub struct Written {
    pub cluster: String,
    pub changes: Changes,
}

pub struct Summary {
    pub clusters: Vec<Written>,
    pub notes: Vec<String>,
}

/// Of `question`, only the zone, the cluster and the window are used. The window says what the files cover.
pub fn import(root: &Path, files: &Files, question: &Question) -> Result<Summary, Error> {
    let zone = &question.calendar.zone;
    let mut survey = files.survey(zone)?;
    let writer = Writer::open(root)?;
    let (names, staging) = (Names::default(), Staging::new(&writer)?);
    let outcome = survey.read_jobs(files.reading(&names, Fields::ALL, zone, &|batch| staging.add(batch)))?;
    if staging.has_unsubmitted() {
        let lacking = outcome.lacks.iter().find(|(field, ..)| *field == Field::Submit);
        let lack = lacking
            .map_or_else(|| format!("some record of {} has no Submit", files.describe()), |(_, lack)| lack.clone());
        return Err(Error::NoSubmit(lack));
    }

    let has_unnamed = staging.clusters().contains(&ABSENT);
    let (mut clusters, default) = files::clusters(&names, &survey.facts, &question.filters.clusters, has_unnamed);
    // The export of a day on which nothing ran has no cluster to name.
    if clusters.remove("") && (has_unnamed || !survey.facts.clusters.is_empty()) {
        // Facts alone can only be about the ledger's one cluster.
        let [only] = &writer.clusters()?[..] else { return Err(Error::NoCluster) };
        if has_unnamed {
            return Err(Error::NoCluster);
        }
        clusters.insert(only.clone());
    }
    staging.name_unnamed(names.intern(Field::Cluster, &default));
    survey.facts.share_unnamed(&clusters);
    clusters.retain(|cluster| question.filters.has_cluster(cluster));
    for cluster in &clusters {
        writer.check_zone(&staging, names.intern(Field::Cluster, cluster), &names)?;
    }

    let mut summary = Summary { clusters: Vec::new(), notes: [survey.notes, outcome.notes].concat() };
    for cluster in clusters {
        let id = names.intern(Field::Cluster, &cluster);
        let mut coverage = writer.coverage(&cluster)?;
        coverage.resources.extend(resources_seen(&names));
        // A reader must know of a resource before any run holds it.
        writer.set_coverage(&cluster, coverage.clone())?;
        let changes = writer.upsert(&staging, id, &names)?;
        let extent = staging.extent(id);
        let covered = extent.zip(staging.selection()).map(|(extent, selection)| {
            let exported = extent.clip(files::whole_months(selection, question));
            question.window_or(exported).unwrap_or(exported).clip(Span::new(0, question.now.max(exported.end)))
        });
        // Files do not say when they were made. As in a report on them alone, their facts hold for the time they add.
        let dating = match extent.zip(covered) {
            Some((doubt, covered)) => {
                let settled = coverage.spans();
                Dating { doubt, starts: covered.without(&settled).iter().map(|added| added.start).collect(), settled }
            }
            None => Dating::at_end_of(Span::new(coverage.last_sync, question.now)),
        };
        let facts = survey.facts.clusters.remove(&cluster).unwrap_or_default();
        let unused = writer.record_facts(&cluster, facts, &dating, None)?;
        summary.notes.extend((!unused.is_empty()).then(|| {
            format!(
                "The ledger already covers this time, and keeps the {} that it has for {cluster}. If the imported ones \
                 hold from now on, import them without jobs.",
                some_of(&unused)
            )
        }));
        coverage.imported.extend(covered.filter(|span| !span.is_empty() && outcome.skipped == 0));
        writer.set_coverage(&cluster, coverage)?;
        summary.clusters.push(Written { cluster, changes });
    }
    Ok(summary)
}

/// The names of the resources that any record holds.
pub(super) fn resources_seen(names: &Names) -> BTreeSet<String> {
    let mut seen = BTreeSet::new();
    for set in names.read(Field::Tres).iter().map(Resources::trusted) {
        for (resource, _) in set.iter().filter(|&(_, count)| count > 0) {
            if !seen.contains(resource.name()) {
                seen.insert(resource.name().to_owned());
            }
        }
    }
    seen
}
