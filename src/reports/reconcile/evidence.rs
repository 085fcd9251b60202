//! The evidence for causes that the jobs alone do not show.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::Rows;
use super::{Case, fetch};
use crate::model::{Batch, Every, Field, Fields, Periods, Resource, Span, Time};
use crate::query::sreport::Kind;
use crate::reports::Error;
use crate::rollup::{self, Amounts, Charges, Extra, Holder};

/// The cluster, account and user of the jobs that sreport has no row for, because they have no association.
pub fn without_association<'a>(
    case: &Case,
    rows: &Rows,
    charges: &'a BTreeMap<Holder, Charges>,
) -> BTreeSet<(&'a String, &'a String, &'a String)> {
    let mut homeless = BTreeSet::new();
    if case.report.kind == Kind::SizesByAccount {
        return homeless;
    }
    let names = |holder: &'a Holder| (&holder.cluster, &holder.account, &holder.user);
    let mut unprinted: BTreeMap<usize, Vec<&Holder>> = BTreeMap::new();
    for (name, cluster) in &case.rollup.data.facts.clusters {
        let has_association = rollup::has_association(cluster);
        for holder in charges.keys().filter(|holder| holder.cluster == *name && !holder.user.is_empty()) {
            match rows.printed(holder, case) {
                Some(place) if !rows.entries[place].holder.user.is_empty() => {}
                _ if holder.account.is_empty() || !has_association(&holder.account, &holder.user) => {
                    _ = homeless.insert(names(holder))
                }
                Some(place) => unprinted.entry(place).or_default().push(holder),
                None => {}
            }
        }
    }
    // Without a list of associations: the users that an account's row neither lists nor includes.
    for (place, holders) in
        unprinted.into_iter().filter(|_| case.rollup.data.facts.all().all(|cluster| cluster.accounts.is_unknown()))
    {
        let children = || rows.entries.iter().filter(|entry| entry.parent == Some(place));
        let own = rows.entries[place].seconds[0] - children().map(|child| child.seconds[0]).sum::<i128>();
        let idle = charges.get(&rows.entries[place].holder).map_or(0, |charges| charges.total(0));
        if (own - idle).abs() <= case.tolerance(children().count() as i128 + 1) {
            homeless.extend(holders.into_iter().map(names));
        }
    }
    homeless
}

/// What jobs with no association add to the rows of a job report, where sreport puts them by their account's name.
pub fn strays(case: &Case, rows: &Rows, charges: &BTreeMap<Holder, Charges>) -> BTreeMap<usize, Amounts> {
    let mut strays: BTreeMap<usize, Amounts> = BTreeMap::new();
    for (holder, charges) in charges.iter().filter(|_| case.report.kind == Kind::SizesByAccount) {
        if let Some(lost) = charges.extras.get(&Extra::NoAssociation)
            && let Some(place) = rows.of_account(&holder.cluster, holder.account.clone())
        {
            strays.entry(place).or_default().absorb(&lost.clone().negated());
        }
    }
    strays
}

/// Whether slurmdbd may have purged old sums of its rollup.
pub fn sums_are_purged(case: &Case) -> bool {
    let mut settings =
        case.rollup.data.facts.all().filter_map(|cluster| cluster.settings.latest()?.get("dbd.PurgeUsageAfter"));
    settings.any(|setting| setting.starts_with(|c: char| c.is_ascii_digit()))
}

/// Whether slurmdbd purges jobs as old as the window, and those are gone. Slurm 22.05 goes by Submit, and 24.11 by End.
pub fn jobs_were_purged(case: &Case) -> Result<bool, Error> {
    let (data, window) = (case.rollup.data, case.rollup.window);
    let kept_since = |setting: &str| {
        let (count, unit) =
            setting.split_at(setting.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(setting.len()));
        let every = match unit.trim_start().to_lowercase().chars().next() {
            Some('h') => Every::Hour,
            Some('d') => Every::Day,
            _ => Every::Month,
        };
        Some(case.rollup.calendar.start(every, case.question.now, -i64::from(count.parse::<u16>().ok()?)))
    };
    let settings = data.facts.all().filter_map(|cluster| cluster.settings.latest()?.get("dbd.PurgeJobAfter"));
    let Some(cutoff) = settings.filter_map(kept_since).max().filter(|&cutoff| window.start < cutoff) else {
        return Ok(false);
    };
    let earliest = |(submit, end): &mut (Time, Time), batch: &Batch| {
        for row in (0..batch.len()).filter(|&row| batch[Field::End].get(row) != 0) {
            (*submit, *end) = (batch[Field::Submit].get(row).min(*submit), batch[Field::End].get(row).min(*end));
        }
        Ok::<_, Error>(())
    };
    let firsts =
        data.fold(Fields::of(&[Field::Submit, Field::End]).into(), window, || (Time::MAX, Time::MAX), earliest)?;
    Ok(firsts.iter().all(|&(submit, _)| submit > window.start) || firsts.iter().all(|&(_, end)| end >= cutoff))
}

/// The stretches that may be missing from the rollup, each with whether Slurm itself shows that it is.
///
/// `shortfall` tells by how much sreport's total is still too low once a stretch is left out.
pub fn unrolled(case: &Case, shortfall: impl Fn(Span) -> Result<i128, Error>) -> Result<Vec<(Span, bool)>, Error> {
    let (rollup, window) = (case.rollup, case.rollup.window);
    let rows = Periods::calendar(window, Some(rollup::grain(window, rollup.calendar)), rollup.calendar);
    let edges: Vec<Time> = rows.spans().map(|span| span.start).chain([window.end]).collect();
    let tails: Vec<Span> = edges.iter().rev().map(|&edge| Span::new(edge, window.end)).collect();
    let heads: Vec<Span> = edges.iter().map(|&edge| Span::new(window.start, edge)).collect();

    let mut gaps = Vec::new();
    let unfinished = Span::new(rollup::finished(window, rollup.calendar, case.question.now).end, window.end);
    if let Some(live) = case.live {
        // Every row of the rollup adds the cluster's size to Reported, whether or not a job ran.
        let report = fetch(live, "Utilization", rollup.data, &[Resource::CPU], window, case.question)?;
        let reported: i128 = report.rows.iter().filter_map(|row| row.figure("reported")?.amount).sum();
        let capacity = |span: Span| {
            rollup
                .data
                .facts
                .clusters
                .keys()
                .map(|name| rollup::reported(&rollup.during(span), name, &Resource::CPU).ok())
                .sum::<Option<i128>>()
        };
        let lacking = capacity(window).map(|capacity| capacity - reported).filter(|&lacking| lacking > 0);
        for candidates in [&tails, &heads].into_iter().filter(|_| lacking.is_some()) {
            let gap = candidates.get(candidates.partition_point(|&gap| capacity(gap) < lacking));
            gaps.extend(gap.filter(|&&gap| capacity(gap) == lacking).map(|&gap| (gap, false)));
        }
        // If neither end settles every row, the end that is usually missing still is missing.
        gaps.extend(gaps.first().map(|&(gap, _)| (gap, true)));
        return Ok(gaps);
    }
    gaps.push((unfinished, false));
    for candidates in [&tails, &heads] {
        let mut failure = None;
        let enough = candidates.partition_point(|&gap| {
            shortfall(gap).map_err(|error| failure = Some(error)).is_ok_and(|seconds| seconds > 0)
        });
        failure.map_or(Ok(()), Err)?;
        // An empty table fits any cause, so it is no evidence that nothing at all is rolled up.
        let near = candidates.iter().skip(enough.saturating_sub(1)).take(2).filter(|_| !case.report.rows.is_empty());
        gaps.extend(near.map(|&gap| (gap, false)));
    }
    gaps.retain(|(gap, _)| !gap.is_empty());
    Ok(gaps)
}
