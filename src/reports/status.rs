//! What a ledger covers, and whether it is sound.

use std::path::Path;

use rayon::prelude::*;

use super::{Column, Document, Error, Kind, Row, Table};
use crate::ledger::{self, Group, Ledger, RunFile};
use crate::model::time::duration_text;
use crate::model::{Fields, Names, Span};
use crate::query::{Question, Topics};
use crate::row;
use crate::source::{counted, some_of};

/// With `verify`, every byte is read and checked. A last sync that is older than `max_age` is a finding.
pub fn status(root: &Path, question: &Question, verify: bool, max_age: Option<u32>) -> Result<Document, Error> {
    let (ledger, zone) = (Ledger::open(root)?, &question.calendar.zone);
    let mut document =
        Document::new("status", format!("The ledger at {}, format version {}", root.display(), ledger::FORMAT));
    let (mut rows, mut findings, mut files): (Vec<Row>, Vec<String>, usize) = Default::default();
    for cluster in ledger.clusters()?.iter().filter(|cluster| question.filters.has_cluster(cluster)) {
        let mut note = |error: ledger::Error| findings.push(format!("{error}."));
        let coverage = ledger.coverage(cluster).map_err(&mut note).unwrap_or_default();
        ledger.check_complete(cluster, &coverage).unwrap_or_else(&mut note);
        ledger.facts(cluster, Topics::ALL.when(verify)).map(drop).unwrap_or_else(&mut note);
        let (mut runs, mut bytes, mut extent) = (0, 0, None::<Span>);
        for kind in ledger::Kind::ALL {
            for (_, path) in ledger.files(kind, cluster).map_err(&mut note).unwrap_or_default() {
                let groups = groups(&path, verify).map_err(&mut note).unwrap_or_default();
                runs += groups.iter().filter(|_| kind == ledger::Kind::Runs).map(Group::rows).sum::<usize>();
                extent = groups.iter().filter_map(Group::extent).chain(extent).reduce(Span::hull);
                (files, bytes) = (files + 1, bytes + path.metadata().map_or(0, |metadata| metadata.len()));
            }
        }

        let spans = coverage.spans();
        let covered = spans.iter().copied().reduce(Span::hull).map(|hull| {
            Span::new(
                if hull.start == 0 { extent.map_or(hull.end, |extent| extent.start) } else { hull.start },
                hull.end,
            )
        });
        let gaps: Vec<String> =
            covered.iter().flat_map(|hull| hull.without(&spans)).map(|gap| zone.plain_span(gap)).collect();
        if !gaps.is_empty() {
            document.notes.push(format!("The coverage of {cluster} has gaps: {}.", some_of(&gaps)));
        }
        if let Some(narrowed) = &coverage.narrowed {
            document.notes.push(format!(
                "The last sync of {cluster} saw only the jobs of {} (PrivateData), so it added no coverage.",
                narrowed.user
            ));
        }
        // A sync that could not advance has not made the ledger any fresher.
        let fresh = coverage
            .synced
            .iter()
            .map(|span| span.end)
            .chain(coverage.narrowed.iter().map(|narrowed| narrowed.position))
            .max();
        match (max_age, fresh.map(|fresh| question.now.saturating_sub(fresh))) {
            (Some(_), None) => findings.push(format!("{cluster} has never been synced in full.")),
            (Some(limit), Some(age)) if age > limit => findings
                .push(format!("The last complete sync of {cluster} is stale: it was {} ago.", duration_text(age))),
            _ => {}
        }
        let moment = |time: Option<u32>| time.filter(|&time| time != 0).map(|time| zone.rfc3339(time));
        let (from, until) = (moment(covered.map(|span| span.start)), moment(covered.map(|span| span.end)));
        rows.push(row![
            cluster.clone(),
            runs,
            from,
            until,
            gaps.len(),
            moment(Some(coverage.last_sync)),
            ledger.spooled(cluster)?.len(),
            bytes
        ]);
    }
    findings.extend((rows.is_empty() && max_age.is_some()).then(|| "The ledger has never been synced.".to_owned()));

    let (count, time) = (|name| Column::named(name, Kind::COUNT), |name| Column::named(name, Kind::Time));
    let columns = vec![
        Column::text("cluster"),
        count("runs"),
        time("covered_from"),
        time("covered_until"),
        count("gaps"),
        time("last_sync"),
        count("captures"),
        count("bytes"),
    ];
    document.table(Table::new(columns, rows));
    if verify && findings.is_empty() {
        document.text(format!("{} read whole, with no fault.", counted(files, "Parquet file")));
    }
    document.has_finding = !findings.is_empty();
    document.notes.extend(findings);
    Ok(document)
}

fn groups(path: &Path, verify: bool) -> Result<Vec<Group>, ledger::Error> {
    let groups: Vec<Group> =
        RunFile::open(path, Span::ALWAYS)?.iter().flat_map(|file| file.groups(Span::ALWAYS)).collect();
    let check = |group: &Group| group.verify().and_then(|()| group.read(Fields::ALL, &Names::default(), |_| Ok(())));
    groups.par_iter().filter(|_| verify).try_for_each(check)?;
    Ok(groups)
}
