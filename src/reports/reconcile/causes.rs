//! Splitting each row's difference. A cause gets only what its own evidence shows, and the rest is unexplained.

use std::collections::{BTreeMap, BTreeSet};

use super::rows::{Entry, Rows};
use super::{Case, evidence};
use crate::model::names::ABSENT;
use crate::model::{Field, Periods, Resource, Span};
use crate::query::Filters;
use crate::query::sreport::Kind;
use crate::reports::Error;
use crate::rollup::{self, Amounts, Charges, Extra, Holder};
use crate::usage::Plan;
use crate::usage::meter::Counts;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    IdleReservation,
    ResizeOverlap,
    Suspension,
    Runaway,
    WindowRounding,
    UnitRounding,
    NotRolledUp,
    NoAssociation,
    PurgedJobs,
    AccountTotalPerUser,
    FilterIgnored,
    Unexplained,
}

/// One row, without what its children hold.
#[derive(Clone, Debug, Default)]
pub struct Line {
    pub entry: Entry,
    /// sreport's figure and sledger's, for each resource.
    pub theirs: Vec<i128>,
    pub ours: Amounts,
    pub causes: BTreeMap<Cause, Amounts>,
    /// What the rollup makes of the same jobs.
    charges: Charges,
    /// How many rounded figures went into `theirs`.
    roundings: i128,
}

impl Line {
    /// What no cause has claimed yet.
    pub fn rest(&self, resource: usize) -> i128 {
        self.theirs[resource]
            - self.ours.get(resource)
            - self.causes.values().map(|amounts| amounts.get(resource)).sum::<i128>()
    }

    fn claim(&mut self, cause: Cause, seconds: impl Iterator<Item = i128>, examples: &Amounts) {
        let amounts = Amounts { seconds: seconds.collect(), ..examples.clone() };
        if amounts.seconds.iter().any(|&seconds| seconds != 0) {
            self.causes.entry(cause).or_default().absorb(&amounts);
        }
    }

    fn claim_one(&mut self, cause: Cause, resource: usize, seconds: i128, examples: &Amounts) {
        self.claim(cause, (0..=resource).map(|index| if index == resource { seconds } else { 0 }), examples);
    }

    /// Whether rounding and the unknown times of suspensions can account for the rest.
    pub fn is_settled(&self, resource: usize, case: &Case) -> bool {
        let (rest, [lower, higher]) = (self.rest(resource), self.leeway(resource, case));
        (rest - rest.clamp(lower, higher)).abs() <= case.tolerance(self.roundings)
    }

    fn leeway(&self, resource: usize, case: &Case) -> [i128; 2] {
        [0, 1].map(
            |side| if case.rollup.resources[resource] == Resource::CPU { self.charges.leeway.get(side) } else { 0 },
        )
    }
}

/// sledger's own figures, from the kernel.
pub fn counted(case: &Case, window: Span, filters: &Filters) -> Result<BTreeMap<Holder, Amounts>, Error> {
    let (data, by) = (case.rollup.data, [Field::Cluster, Field::Account, Field::User]);
    let meter = Counts { resources: case.rollup.resources.to_vec(), bounds: false };
    let mut all: BTreeMap<Holder, Amounts> = BTreeMap::new();
    for row in Plan::new(&meter, &by, filters).run(data, &Periods::cut_at(window, []))?.rows.iter() {
        if row.key[1] == ABSENT && case.report.rows.iter().any(|row| !matches!(row.name("account"), "" | "root")) {
            return Err(data.lacking(Field::Account).into());
        }
        let [cluster, account, user] = [0, 1, 2].map(|place| data.names.text(by[place], row.key[place]));
        let amounts = Amounts { seconds: row.figures.sums.to_vec(), ..Amounts::default() };
        all.entry(Holder { cluster, account, user, partition: String::new() }).or_default().absorb(&amounts);
    }
    Ok(all)
}

pub fn split(case: &Case) -> Result<Vec<Line>, Error> {
    let of_jobs = case.report.kind == Kind::SizesByAccount;
    let wanted = Filters { clusters: case.rollup.filters.clusters.clone(), ..case.question.filters.clone() };
    // sreport can keep to users and accounts, but the rollup knows no other filter.
    let honoured = if of_jobs { wanted.clone() } else { case.rollup.filters.clone() };
    let lines = attempt(case, &wanted, &honoured)?;
    let unsettled = |lines: &[Line]| lines.iter().filter(|line| line.causes.contains_key(&Cause::Unexplained)).count();
    if of_jobs && unsettled(&lines) > 0 {
        let unfiltered = attempt(case, &wanted, case.rollup.filters)?;
        return Ok(if unsettled(&unfiltered) == 0 { unfiltered } else { lines });
    }
    Ok(lines)
}

/// `wanted` are the filters of sledger's figures, and `honoured` those that sreport is taken to have applied.
fn attempt(case: &Case, wanted: &Filters, honoured: &Filters) -> Result<Vec<Line>, Error> {
    let (of_jobs, width) = (case.report.kind == Kind::SizesByAccount, case.rollup.resources.len());
    let rollup = rollup::Rollup { filters: honoured, ..case.rollup };
    let charges = rollup::charges(&rollup, of_jobs)?;
    let of_all_users = Filters { users: Vec::new(), accounts: Vec::new(), ..wanted.clone() };
    let wanted = if of_jobs { wanted } else { &of_all_users };
    let counts = [
        counted(case, case.asked, wanted)?,
        counted(case, case.asked, honoured)?,
        counted(case, rollup.window, honoured)?,
    ];

    let holders: BTreeSet<&Holder> = charges.keys().chain(counts.iter().flat_map(BTreeMap::keys)).collect();
    let mut rows = Rows::new(case, &holders)?;
    let homeless = evidence::without_association(case, &rows, &charges);
    let strays = evidence::strays(case, &rows, &charges);
    for (&place, amounts) in &strays {
        let entry = &mut rows.entries[place];
        entry.is_stray = (entry.seconds[0] - amounts.get(0)).abs() <= case.tolerance(entry.roundings);
    }
    let mut place_of = |holder: &Holder| match rows.printed(holder, case) {
        _ if homeless.contains(&(&holder.cluster, &holder.account, &holder.user)) => {
            Some(rows.add_missing(holder, case))
        }
        _ if case.is_complete && !of_jobs && !rows.has_own(holder) => Some(rows.add_missing(holder, case)),
        None if case.is_complete => Some(rows.add_missing(holder, case)),
        place => place,
    };
    let places: BTreeMap<&Holder, usize> =
        holders.into_iter().filter_map(|holder| Some((holder, place_of(holder)?))).collect();
    let mut lines = own_parts(&rows.entries);

    let none = Amounts::default();
    for (holder, &place) in &places {
        let [ours, unfiltered, rounded] = counts.each_ref().map(|counts| counts.get(holder).unwrap_or(&none));
        let line = &mut lines[place];
        line.ours.absorb(ours);
        charges.get(holder).inspect(|charges| line.charges.absorb(charges));
        line.claim(Cause::FilterIgnored, (0..width).map(|index| unfiltered.get(index) - ours.get(index)), &none);
        line.claim(Cause::WindowRounding, (0..width).map(|index| rounded.get(index) - unfiltered.get(index)), &none);
    }
    for (place, amounts) in &strays {
        lines[*place].charges.extras.entry(Extra::NoAssociation).or_default().absorb(amounts);
    }
    for line in &mut lines {
        let (holder, charges) = (line.entry.holder.clone(), line.charges.clone());
        if homeless.contains(&(&holder.cluster, &holder.account, &holder.user)) {
            line.claim(Cause::NoAssociation, (0..width).map(|index| -charges.runs.get(index)), &charges.runs);
            line.charges = Charges::default();
            continue;
        }
        for (extra, amounts) in &charges.extras {
            let cause = match extra {
                Extra::IdleReservation => Cause::IdleReservation,
                Extra::ResizeOverlap => Cause::ResizeOverlap,
                Extra::Runaway => Cause::Runaway,
                Extra::NoAssociation => Cause::NoAssociation,
            };
            line.claim(cause, amounts.seconds.iter().copied(), amounts);
        }
        let pauses = |index: &usize| of_jobs && rollup.resources[*index] != Resource::CPU;
        line.claim(
            Cause::Suspension,
            (0..width).map(|index| if pauses(&index) { -charges.suspended.get(index) } else { 0 }),
            &charges.suspended,
        );
    }

    if !of_jobs {
        claim_account_totals(case, &mut lines);
        let places: BTreeMap<&Holder, usize> = places
            .into_iter()
            .filter(|(holder, _)| !homeless.contains(&(&holder.cluster, &holder.account, &holder.user)))
            .collect();
        claim_unrolled(case, &places, &mut lines)?;
    }
    let is_purged = evidence::jobs_were_purged(case)?;
    lines.iter_mut().for_each(|line| (0..width).for_each(|resource| claim_rest(case, line, resource, is_purged)));
    Ok(lines)
}

fn own_parts(entries: &[Entry]) -> Vec<Line> {
    let line = |entry: &Entry| Line {
        entry: entry.clone(),
        theirs: entry.seconds.clone(),
        roundings: entry.roundings,
        ..Line::default()
    };
    let mut lines: Vec<Line> = entries.iter().map(line).collect();
    for (child, parent) in entries.iter().filter_map(|entry| Some((entry, entry.parent?))) {
        lines[parent].theirs.iter_mut().zip(&child.seconds).for_each(|(own, seconds)| *own -= seconds);
        lines[parent].roundings += child.roundings;
    }
    lines
}

/// A user's row that does not match its jobs, but matches those of its whole account.
fn claim_account_totals(case: &Case, lines: &mut [Line]) {
    let Ok(all) = rollup::charges(&case.rollup, false) else { return };
    let mut accounts: BTreeMap<(&String, &String), Charges> = BTreeMap::new();
    all.iter()
        .for_each(|(holder, charges)| accounts.entry((&holder.cluster, &holder.account)).or_default().absorb(charges));
    for resource in 0..case.rollup.resources.len() {
        let mut excesses: BTreeMap<usize, i128> = BTreeMap::new();
        for line in
            lines.iter_mut().filter(|line| !line.entry.holder.user.is_empty() && !line.is_settled(resource, case))
        {
            let holder = line.entry.holder.clone();
            let Some(account) = accounts.get(&(&holder.cluster, &holder.account)) else { continue };
            if (line.theirs[resource] - account.total(resource)).abs() <= case.tolerance(1) {
                let excess = account.total(resource) - line.charges.total(resource);
                line.claim_one(Cause::AccountTotalPerUser, resource, excess, &account.runs);
                line.entry.parent.inspect(|&parent| *excesses.entry(parent).or_default() += excess);
            }
        }
        // The account's own row then holds less than its users do.
        for (parent, excess) in excesses {
            let mut line = lines[parent].clone();
            line.claim_one(Cause::AccountTotalPerUser, resource, -excess, &Amounts::default());
            if line.is_settled(resource, case) {
                lines[parent] = line;
            }
        }
    }
}

/// Looks for a stretch at either end of the window without which every row is right.
fn claim_unrolled(case: &Case, places: &BTreeMap<&Holder, usize>, lines: &mut Vec<Line>) -> Result<(), Error> {
    let width = case.rollup.resources.len();
    let is_right = |lines: &[Line]| lines.iter().all(|line| (0..width).all(|resource| line.is_settled(resource, case)));
    if is_right(lines) {
        return Ok(());
    }
    let without = |gap: Span| {
        let mut lines = lines.clone();
        for (holder, charges) in rollup::charges(&case.rollup.during(gap), false)? {
            let Some(&place) = places.get(&holder) else { continue };
            lines[place].claim(Cause::NotRolledUp, (0..width).map(|index| -charges.total(index)), &charges.runs);
            lines[place].charges.leeway.absorb(&Amounts {
                seconds: vec![-charges.leeway.get(1), -charges.leeway.get(0)],
                ..Amounts::default()
            });
        }
        Ok::<_, Error>(lines)
    };
    let shortfall = |gap: Span| Ok(without(gap)?.iter().map(|line| -line.rest(0)).sum::<i128>());
    for (gap, is_proven) in evidence::unrolled(case, shortfall)? {
        let tried = without(gap)?;
        // Sums are rarely missing from the start of a window, and one row that lacks its first job would fit that.
        let rows = tried.iter().filter(|line| line.causes.contains_key(&Cause::NotRolledUp)).count();
        let is_likely =
            gap.end == case.rollup.window.end || rows > 1 || case.live.is_some() || evidence::sums_are_purged(case);
        if is_proven || (is_likely && is_right(&tried)) {
            *lines = tried;
            break;
        }
    }
    Ok(())
}

fn claim_rest(case: &Case, line: &mut Line, resource: usize, is_purged: bool) {
    let (rest, none) = (line.rest(resource), Amounts::default());
    let idle = line.causes.get(&Cause::IdleReservation).map_or(0, |amounts| amounts.get(resource));
    if rest.abs() <= case.tolerance(line.roundings) {
        line.claim_one(Cause::UnitRounding, resource, rest, &none);
    } else if line.is_settled(resource, case) {
        let ([lower, higher], examples) = (line.leeway(resource, case), line.charges.leeway.clone());
        line.claim_one(Cause::Suspension, resource, rest.clamp(lower, higher), &examples);
        line.claim_one(Cause::UnitRounding, resource, line.rest(resource), &none);
    } else if is_purged && (-idle..0).contains(&rest) {
        // Without the purged jobs that ran in it, a reservation seems to have been idle for longer than it was.
        line.claim_one(Cause::IdleReservation, resource, rest, &none);
    } else {
        line.claim_one(
            if is_purged && rest > 0 { Cause::PurgedJobs } else { Cause::Unexplained },
            resource,
            rest,
            &none,
        );
    }
}
