//! The reconciliation as tables and sentences.

use std::collections::{BTreeMap, BTreeSet};

use super::Case;
use super::causes::{self, Cause, Line};
use crate::model::{JobId, Resource, Time};
use crate::query::sreport::Kind as Report;
use crate::query::{Filters, Question};
use crate::reports::number::exact;
use crate::reports::{Audience, Cell, Column, Document, Error, Kind, Row, Table, notes};
use crate::rollup::{self, Amounts, Holder, Rollup, SacctSum};
use crate::row;
use crate::source::{counted, some_of};

/// People are shown no more rows than this.
const SHOWN: usize = 30;

/// In the order of [`Cause`].
const CAUSES: [(&str, &str); 12] = [
    (
        "idle-reservation",
        "sreport charges the unused time of a reservation to those who may use it. sledger shows it in `utilization`, and not as anyone's usage.",
    ),
    ("resize-overlap", "After a resize Slurm keeps the job's first Start, so sreport counts part of the job twice."),
    (
        "suspension",
        "sreport knows when a job was suspended, where sacct gives only the total, which sledger spreads over the run. Its job reports also take suspension off every resource.",
    ),
    (
        "runaway",
        "These jobs have no End in the database, so sreport counts them for ever. sledger stops at their time limit. `sacctmgr show runawayjobs` repairs them.",
    ),
    ("window-rounding", "sreport moves the window to whole hours, and ends it no later than when it runs."),
    ("unit-rounding", "sreport rounds each figure to its unit. With -t Seconds it does not."),
    (
        "not-rolled-up",
        "sreport reads sums that slurmdbd makes after each hour, day and month. Those for one end of the window are not made yet, or were purged.",
    ),
    (
        "no-association",
        "These jobs had no association, so sreport leaves them out, or puts them in a job report by their account's name alone. Add the users with sacctmgr; sreport will count their later jobs.",
    ),
    (
        "purged-jobs",
        "slurmdbd has purged the jobs of that time (PurgeJobAfter) and kept only their sums. A ledger keeps the jobs from its first sync on.",
    ),
    (
        "account-total-per-user",
        "sreport shows the whole account's total in the row of each of its users. Slurm 23.11.0 and 23.11.1 are the likely cause; the jobs are right.",
    ),
    (
        "filter-ignored",
        "sreport did not apply the filter: its sums know no partition, QOS or state, and its job reports drop a user that they cannot look up.",
    ),
    (
        "unexplained",
        "Nothing in the jobs, reservations or settings accounts for this. If sreport had filters, give the same here. The source may lack jobs, reservations or deleted associations, be in another time zone, or the sums in the database are wrong; `sacctmgr rollup` makes them again.",
    ),
];

pub fn document(case: &Case, lines: &[Line]) -> Result<Document, Error> {
    let (question, resources) = (case.question, case.rollup.resources);
    let (unit, zone) = (question.unit, &question.calendar.zone);
    let mut document =
        Document::on("reconcile", format!("sreport beside sledger, in {}", unit.name()), question, case.asked);
    document.subtitles.push(format!("sreport: {}, {}", case.report.title, zone.plain_span(case.report.window)));
    document.notes = case.rollup.data.notes.iter().cloned().chain(notes::of_banner(&case.report, zone)).collect();
    let reads_rollup = case.report.kind != Report::SizesByAccount;
    document.notes.extend(notes::of_unknown_payers(case.rollup.data, case.rollup.window).filter(|_| reads_rollup));
    document.notes.extend(of_users_left_out(case, lines)?);
    let mut lines: Vec<&Line> = lines.iter().filter(|line| is_asked(case, &line.entry.holder)).collect();
    lines.sort_by(|a, b| a.entry.holder.cmp(&b.entry.holder));
    let cells = || lines.iter().flat_map(|&line| (0..resources.len()).map(move |resource| (line, resource)));
    // Memory is in GiB here as everywhere, so all amounts are in 1024ths.
    let fine = |resource: usize, seconds: i128| seconds * 1024 / resources[resource].scale();
    let names = |line: &Line, resource: usize| {
        row![line.entry.holder.account.clone(), line.entry.holder.user.clone(), resources[resource].to_string()]
    };
    let causes = |line: &Line, resource: usize| {
        line.causes
            .iter()
            .map(|(&cause, amounts)| (cause, amounts.get(resource)))
            .filter(|&(_, seconds)| seconds != 0)
            .collect::<Vec<_>>()
    };

    let has_clusters = case.rollup.data.facts.clusters.len() > 1;
    let mut columns = Vec::from(["account", "user", "tres", "cause"].map(Column::text));
    columns.push(Column::named("seconds", Kind::Exact(1024)));
    columns.extend(has_clusters.then(|| Column::text("cluster")));
    let rows = cells().flat_map(|(line, resource)| {
        let row = move |(cause, seconds): (Cause, i128)| {
            let cluster = has_clusters.then(|| Cell::from(line.entry.holder.cluster.clone()));
            [names(line, resource), row![CAUSES[cause as usize].0, fine(resource, seconds)], Vec::from_iter(cluster)]
                .concat()
        };
        causes(line, resource).into_iter().map(row)
    });
    document.table(Table::new(columns, rows.collect::<Vec<Row>>()).only_for(Audience::Programs));

    let amount = |name: &str, title: &str| Column::new(name, title, Kind::Amount(1024 * unit.seconds()));
    let mut columns = Vec::from(["account", "user", "tres"].map(Column::text));
    columns.extend([
        amount("sreport", "sreport"),
        amount("sledger", "sledger"),
        amount("difference", "Difference"),
        Column::text("causes"),
    ]);
    let figures = |resource: usize, theirs: i128, ours: i128| {
        row![fine(resource, theirs), fine(resource, ours), fine(resource, theirs - ours)]
    };
    let is_telling = |&(line, resource): &(&Line, usize)| {
        causes(line, resource).iter().any(|&(cause, _)| cause != Cause::UnitRounding)
    };
    let all: Vec<_> = cells()
        .filter(|cell @ &(line, resource)| {
            line.theirs[resource] != 0 || line.ours.get(resource) != 0 || is_telling(cell)
        })
        .collect();
    let shown: Vec<_> = all.iter().copied().filter(|cell| all.len() <= SHOWN || is_telling(cell)).take(SHOWN).collect();
    let row = |&(line, resource): &(&Line, usize)| {
        let named: Vec<&str> = causes(line, resource).iter().map(|&(cause, _)| CAUSES[cause as usize].0).collect();
        [
            names(line, resource),
            figures(resource, line.theirs[resource], line.ours.get(resource)),
            row![named.join(", ")],
        ]
        .concat()
    };
    let total = |resource: usize| {
        let (theirs, ours) =
            lines.iter().fold((0, 0), |sums, line| (sums.0 + line.theirs[resource], sums.1 + line.ours.get(resource)));
        [
            row![Cell::Empty, Cell::Empty, resources[resource].to_string()],
            figures(resource, theirs, ours),
            row![Cell::Empty],
        ]
        .concat()
    };
    let totals = (0..resources.len()).map(total).collect();
    document.table(Table {
        totals,
        ..Table::new(columns, shown.iter().map(row).collect::<Vec<Row>>()).only_for(Audience::People)
    });
    let differing = all.iter().filter(|cell| is_telling(cell)).count();
    document.text(match (differing, shown.len() < all.len()) {
        (0, _) => format!("{} compared, and all agree but for sreport's rounding.", counted(all.len(), "figure")),
        (_, true) => format!("{} compared, of which {differing} differ by more than rounding. An account's row holds only what its users and sub-accounts do not. --format csv lists every cause.", counted(all.len(), "figure")),
        (_, false) => "An account's row holds only what its users and sub-accounts do not.".to_owned(),
    });

    let mut found: BTreeMap<Cause, Amounts> = BTreeMap::new();
    lines
        .iter()
        .flat_map(|line| &line.causes)
        .for_each(|(&cause, amounts)| found.entry(cause).or_default().absorb(amounts));
    document.has_finding = found.contains_key(&Cause::Unexplained);
    found.iter().for_each(|(&cause, amounts)| describe(cause, amounts, resources, question, &mut document));
    describe_sacct(case, &lines, &mut document)?;
    Ok(document)
}

/// A saved report does not show its filters, so a user who has no row in it cannot be judged.
fn of_users_left_out(case: &Case, lines: &[Line]) -> Result<Option<String>, Error> {
    if case.is_complete || case.report.kind != Report::UserUtilizationByAccount {
        return Ok(None);
    }
    let listed: BTreeSet<&String> = lines.iter().map(|line| &line.entry.holder.user).collect();
    let all = causes::counted(case, case.rollup.window, case.rollup.filters)?;
    let asked = all.keys().filter(|holder| is_asked(case, holder) && !listed.contains(&holder.user));
    let users = Vec::from_iter(asked.map(|holder| &holder.user).collect::<BTreeSet<_>>());
    Ok((!users.is_empty()).then(|| {
        format!(
            "Not compared, as the report has no row for them: the jobs of {}. If sreport had no filter, it lacks them.",
            some_of(&users)
        )
    }))
}

/// Whether a row is one of the users and accounts that were asked for.
fn is_asked(case: &Case, holder: &Holder) -> bool {
    let filters = &case.question.filters;
    case.report.kind == Report::SizesByAccount
        || ((filters.users.is_empty() || filters.users.contains(&holder.user))
            && filters.has_account(&case.rollup.data.facts, &holder.cluster, &holder.account, Time::MAX))
}

fn describe(cause: Cause, amounts: &Amounts, resources: &[Resource], question: &Question, document: &mut Document) {
    let (name, sentence) = CAUSES[cause as usize];
    let amount = |(index, resource): (usize, &Resource)| {
        let seconds = Some(amounts.get(index)).filter(|&seconds| seconds != 0)?;
        Some(format!(
            "{}{} {resource} {}",
            if seconds > 0 { "+" } else { "" },
            exact(seconds, resource.scale() * question.unit.seconds()),
            question.unit.name()
        ))
    };
    let sums: Vec<String> = resources.iter().enumerate().filter_map(amount).collect();
    document
        .heading(format!("{name}: {}", if sums.is_empty() { "nothing in all".to_owned() } else { sums.join(", ") }));
    let examples = [
        ("Jobs, for example", amounts.jobs.iter().map(JobId::to_string).collect::<Vec<_>>()),
        ("Reservations", amounts.reservations.iter().take(6).cloned().collect()),
    ];
    let examples = examples
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(what, names)| format!(" {what}: {}.", names.join(", ")));
    document.text(sentence.to_owned() + &examples.collect::<String>());
}

/// The filters that keep the jobs behind these rows.
fn filters_of(case: &Case, lines: &[&Line]) -> Filters {
    let mut filters = Filters { clusters: case.rollup.filters.clusters.clone(), ..case.question.filters.clone() };
    let holders = || lines.iter().map(|line| &line.entry.holder);
    if !case.is_complete && filters.accounts.is_empty() && holders().all(|holder| !holder.account.is_empty()) {
        filters.accounts = holders().map(|holder| holder.account.clone()).collect();
    }
    if !case.is_complete && filters.users.is_empty() && holders().all(|holder| !holder.user.is_empty()) {
        filters.users = holders().map(|holder| holder.user.clone()).collect();
    }
    filters
}

fn describe_sacct(case: &Case, lines: &[&Line], document: &mut Document) -> Result<(), Error> {
    let filters = filters_of(case, lines);
    let sums = rollup::sacct_sums(&Rollup {
        resources: &[Resource::CPU],
        window: case.asked,
        filters: &filters,
        ..case.rollup
    })?;
    let mut total = SacctSum::default();
    sums.values().for_each(|sum| total.absorb(sum));
    let row = |user: Option<&String>, sum: &SacctSum| {
        row![user.cloned(), sum.inside, sum.outside, sum.requeues, sum.resizes, sum.total()]
    };
    let mut largest: Vec<_> = sums.iter().collect();
    largest.sort_by_key(|(_, sum)| std::cmp::Reverse((sum.total() - sum.inside).abs()));
    let rows: Vec<Row> = largest.iter().take(SHOWN / 3).map(|(user, sum)| row(Some(user), sum)).collect();
    if rows.is_empty() {
        return Ok(());
    }
    let titles = ["sledger", "Outside window", "Hidden requeues", "Resizes", "Sum of CPUTimeRAW"];
    let amounts = titles.map(|title| Column::new(title, title, Kind::Amount(case.question.unit.seconds())));
    document.heading(format!("The usual sum over sacct, in CPU {}", case.question.unit.name()));
    document.text(format!(
        "`sacct -X -S ... -E ... -o CPUTimeRAW` gives whole jobs, hides a job's runs before a requeue, and can repeat the time before a resize.{}",
        if rows.len() < sums.len() { " These users differ most; the total is of all." } else { "" }
    ));
    let table =
        Table::new([Column::text("user")].into_iter().chain(amounts).collect(), rows).only_for(Audience::People);
    document.table(Table { totals: vec![row(None, &total)], ..table });
    Ok(())
}
