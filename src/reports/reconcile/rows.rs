//! sreport's rows as a tree, and which row each association's time belongs to.

use std::collections::{BTreeMap, BTreeSet};

use super::Case;
use crate::model::Time;
use crate::model::accounts::ROOT;
use crate::query::Error::Conflict;
use crate::query::sreport::{Kind, NO_ACCOUNT};
use crate::reports::Error;
use crate::reports::spelling::whole_name;
use crate::rollup::Holder;
use crate::slurm::sreport::{Figure, Row};

/// One row of sreport, or one that it leaves out.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The account is empty for a row that stands for all of a user's.
    pub holder: Holder,
    /// For each resource. An account's include those of its children.
    pub seconds: Vec<i128>,
    /// How many rounded figures were added up for it.
    pub roundings: i128,
    pub parent: Option<usize>,
    pub is_printed: bool,
    /// In a job report, the row holds only jobs that have no association.
    pub is_stray: bool,
}

pub struct Rows {
    pub entries: Vec<Entry>,
    places: BTreeMap<Holder, usize>,
}

impl Rows {
    /// `known` are the associations that have usage, by which names that sreport cut short are completed.
    pub fn new(case: &Case, known: &BTreeSet<&Holder>) -> Result<Rows, Error> {
        let (report, users) = (&case.report, &case.question.filters.users);
        let mut rows = Rows { entries: Vec::new(), places: BTreeMap::new() };
        for row in &report.rows {
            let cluster = cluster_of(row, case)?;
            let is_asked = report.kind == Kind::SizesByAccount
                || users.is_empty()
                || users.iter().any(|user| may_be(row.name("login"), user));
            if !is_asked {
                continue;
            }
            let holder = holder_of(row, cluster, case, known)?;
            let is_summed = |figure: &&Figure| match report.kind {
                Kind::SizesByAccount => !figure.is("total count") && !figure.is("% of cluster"),
                _ => figure.is("used"),
            };
            let resource = case
                .rollup
                .resources
                .iter()
                .position(|resource| *resource == row.resource)
                .expect("every resource was listed");
            let place = rows.place(holder, case);
            let entry = &mut rows.entries[place];
            for amount in row.figures.iter().filter(is_summed).filter_map(|figure| figure.amount) {
                entry.seconds[resource] += amount * report.format.unit.unwrap_or_default().seconds();
                entry.roundings += i128::from(resource == 0);
            }
            entry.is_printed = true;
        }
        if report.kind == Kind::AccountUtilizationByUser {
            rows.link(case);
        }
        Ok(rows)
    }

    fn place(&mut self, holder: Holder, case: &Case) -> usize {
        *self.places.entry(holder).or_insert_with_key(|holder| {
            self.entries.push(Entry {
                holder: holder.clone(),
                seconds: vec![0; case.rollup.resources.len()],
                ..Entry::default()
            });
            self.entries.len() - 1
        })
    }

    /// The row of the account, or else of the nearest one above it.
    fn nearest(&self, holder: &Holder, skipped: usize, case: &Case) -> Option<usize> {
        let mut lineage = case.rollup.data.facts.of(&holder.cluster).lineage(&holder.account, Time::MAX);
        lineage.retain(|account| account != ROOT);
        let accounts = lineage.into_iter().rev().chain([ROOT.to_owned()]).skip(skipped);
        accounts
            .filter_map(|account| self.of_account(&holder.cluster, account))
            .find(|&place| !self.entries[place].is_stray)
    }

    /// The row that sreport printed for an account itself.
    pub fn of_account(&self, cluster: &str, account: String) -> Option<usize> {
        let place = self.places.get(&Holder { cluster: cluster.to_owned(), account, ..Holder::default() });
        place.copied().filter(|&place| self.entries[place].is_printed)
    }

    /// Finds each row's parent. Without the account tree, an account's children are the rows after it that sum to it.
    fn link(&mut self, case: &Case) {
        let mut orphans: Vec<usize> = Vec::new();
        for place in (0..self.entries.len()).rev() {
            let Entry { holder, seconds, .. } = self.entries[place].clone();
            let accounts = &case.rollup.data.facts.of(&holder.cluster).accounts;
            let has_tree = accounts.values().any(|accounts| !accounts.parents.is_empty());
            self.entries[place].parent = self.nearest(&holder, holder.user.is_empty().into(), case);
            if has_tree || !holder.user.is_empty() {
                continue;
            }
            let users = self.entries.iter().filter(|entry| entry.parent == Some(place));
            let (mut left, mut slack) =
                users.fold((seconds[0], 1), |(left, slack), user| (left - user.seconds[0], slack + 1));
            let mut fits = |count: usize| {
                if count > 0 {
                    (left, slack) = (left - self.entries[orphans[orphans.len() - count]].seconds[0], slack + 1);
                }
                left.abs() <= case.tolerance(slack)
            };
            let count = (0..=orphans.len()).find(|&count| fits(count)).unwrap_or(0);
            orphans.drain(orphans.len() - count..).for_each(|child| self.entries[child].parent = Some(place));
            orphans.push(place);
        }
    }

    /// The row that holds an association's time, if sreport printed one.
    pub fn printed(&self, holder: &Holder, case: &Case) -> Option<usize> {
        let exact = Holder { partition: String::new(), ..holder.clone() };
        let by_user = [exact.clone(), Holder { account: String::new(), ..exact }];
        let own = by_user
            .iter()
            .filter_map(|holder| self.places.get(holder).copied())
            .find(|&place| self.entries[place].is_printed);
        match case.report.kind {
            Kind::SizesByAccount => self.nearest(holder, 0, case),
            Kind::AccountUtilizationByUser => own.or_else(|| self.nearest(holder, 0, case)),
            _ => own,
        }
    }

    pub fn has_own(&self, holder: &Holder) -> bool {
        self.places.contains_key(&Holder { partition: String::new(), ..holder.clone() })
    }

    /// Adds the row that sreport leaves out for an association.
    pub fn add_missing(&mut self, holder: &Holder, case: &Case) -> usize {
        let (parent, place) =
            (self.printed(holder, case), self.place(Holder { partition: String::new(), ..holder.clone() }, case));
        self.entries[place].parent = parent.filter(|&parent| parent != place);
        place
    }
}

/// Whether a cell, which may be empty or cut off with a plus, can stand for `name`.
fn may_be(cell: &str, name: &str) -> bool {
    cell.is_empty() || cell.strip_suffix('+').map_or(cell == name, |start| name.starts_with(start))
}

fn cluster_of(row: &Row, case: &Case) -> Result<String, Error> {
    let mut clusters = case.rollup.data.facts.clusters.keys().map(String::as_str);
    match row.name("cluster") {
        "" if clusters.len() > 1 => {
            Err(Conflict("this report has no Cluster column, and the jobs are of several. Name its cluster with -M")
                .into())
        }
        "" => Ok(clusters.next().unwrap_or("").to_owned()),
        name => whole_name(&name.to_lowercase(), clusters),
    }
}

/// Whose row it is. Its account and its login each narrow down what the other may be.
fn holder_of(row: &Row, cluster: String, case: &Case, known: &BTreeSet<&Holder>) -> Result<Holder, Error> {
    let (report, login) = (&case.report, row.name("login"));
    let account = Some(row.name("account").to_lowercase())
        .filter(|name| !name.contains(',') && name != NO_ACCOUNT)
        .unwrap_or_default();
    let alike = || known.iter().filter(|holder| may_be(&account, &holder.account) && may_be(login, &holder.user));
    let trees = case.rollup.data.facts.all().flat_map(|cluster| cluster.accounts.values());
    let parents = trees.flat_map(|accounts| accounts.parents.keys()).filter(|_| login.is_empty());
    let holder = Holder {
        cluster,
        account: whole_name(&account, alike().map(|holder| &holder.account).chain(parents).map(String::as_str))?,
        user: whole_name(login, alike().map(|holder| holder.user.as_str()))?,
        partition: String::new(),
    };
    // Under Group, an account that is cut off may have had others after it.
    let is_of_same_user = |other: &&Row| (other.name("login"), &other.resource) == (login, &row.resource);
    let is_other_account = |other: &&Holder| {
        (&other.cluster, &other.user) == (&holder.cluster, &holder.user) && other.account != holder.account
    };
    if report.kind == Kind::TopUsage
        && account.ends_with('+')
        && known.iter().any(is_other_account)
        && report.rows.iter().filter(is_of_same_user).count() == 1
    {
        return Err(Error::CutName { name: account, meanings: "one account or several".to_owned() });
    }
    Ok(holder)
}

impl Case<'_> {
    /// By how much a sum of so many of sreport's rounded figures can be off.
    pub fn tolerance(&self, figures: i128) -> i128 {
        figures * (self.report.format.unit.unwrap_or_default().seconds() / 2)
    }
}
