//! A ledger as a source.

use std::collections::BTreeSet;
use std::path::Path;

use rayon::prelude::*;

use super::data::{Data, Runs};
use super::files::whole_months;
use super::{Error, live};
use crate::ledger::{self, Group, Kind, Ledger, RunFile};
use crate::model::time::{DAY, HOUR};
use crate::model::{Facts, Names, Span};
use crate::query::{Needs, Question, Topics};

/// A sync that is older than this is worth a note.
const STALE: u32 = 2 * HOUR;

pub fn load(root: &Path, question: &Question, topics: Topics) -> Result<Data, Error> {
    let ledger = Ledger::open(root)?;
    let topics = topics | Topics::RESERVATIONS.when(!question.filters.reservations.is_empty());
    let (mut facts, mut coverages) = (Facts::default(), Vec::new());
    for cluster in ledger.clusters()?.iter().filter(|cluster| question.filters.has_cluster(cluster)) {
        let coverage = ledger.coverage(cluster)?;
        ledger.check_complete(cluster, &coverage)?;
        *facts.of_mut(cluster) = ledger.facts(cluster, topics)?;
        coverages.push((cluster.clone(), coverage));
    }
    let last_covered =
        coverages.iter().flat_map(|(_, coverage)| coverage.spans()).map(|span| span.end).max().unwrap_or(0);
    let window = live::window(question, &facts, question.now.max(last_covered))?;
    let resources: BTreeSet<String> =
        coverages.iter().flat_map(|(_, coverage)| coverage.resources.iter().cloned()).collect();
    let mut data =
        Data::new(Names::default(), facts, Runs::Stored { ledger, resources }, window, "the ledger".to_owned());

    if coverages.is_empty() {
        data.sure_gaps.push(Span::ALWAYS);
    }
    for (cluster, coverage) in coverages {
        let mut gaps: Vec<Span> =
            question.windows(window).flat_map(|window| window.without(&coverage.spans())).collect();
        if coverage.narrowed.is_some() && !gaps.is_empty() {
            data.narrowed = coverage.narrowed.as_ref().map(|narrowed| narrowed.user.clone());
            gaps = gaps.iter().map(|gap| Span::new(gap.start.max(coverage.last_sync), gap.end)).collect();
        }
        let since_sync = gaps.pop_if(|gap| coverage.last_sync != 0 && gap.start >= coverage.last_sync);
        if since_sync.is_some() && question.now.saturating_sub(coverage.last_sync) > STALE {
            let when = question.calendar.zone.plain(coverage.last_sync);
            data.notes.push(format!("The last sync of {cluster} is stale: it was at {when}, and later usage is not covered. Run `sledger sync`."));
        }
        gaps.retain(|gap| gap.seconds() >= if coverage.last_sync == 0 { DAY.min(window.seconds()) } else { 1 });
        data.gaps.extend(gaps);
        let imported = coverage.imported.iter().map(|span| whole_months(Span::new(span.start, span.end - 1), question));
        data.sure_gaps
            .extend(Span::ALWAYS.without(&imported.chain(coverage.synced.iter().copied()).collect::<Vec<_>>()));
    }
    Ok(data)
}

/// The row groups that may hold runs in `window`, largest first so that the threads finish together.
pub fn groups(ledger: &Ledger, facts: &Facts, window: Span, needs: Needs) -> Result<Vec<Group>, ledger::Error> {
    let mut paths = Vec::new();
    for kind in Kind::ALL.into_iter().filter(|&kind| kind == Kind::Runs || needs.waiting) {
        for cluster in facts.clusters.keys() {
            // No run starts before its Submit.
            let files = ledger.files(kind, cluster)?.into_iter().filter(|(month, _)| month.0.start < window.end);
            paths.extend(files.map(|(_, path)| path));
        }
    }
    let reach = if needs.stored_times { Span::ALWAYS } else { window };
    let files =
        paths.par_iter().with_min_len(4).map(|path| RunFile::open(path, reach)).collect::<Result<Vec<_>, _>>()?;
    let mut groups: Vec<Group> = files.iter().flatten().flat_map(|file| file.groups(reach)).collect();
    groups.retain(|group| group.is_selected(window));
    groups.sort_by_key(|group| std::cmp::Reverse(group.rows().ilog2()));
    Ok(groups)
}
