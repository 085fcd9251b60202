//! AccountUtilizationByUser, UserUtilizationByAccount and TopUsage.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::fields::{self, CLUSTER, Known, TRES_NAME};
use super::{Context, Entry, Sheet};
use crate::model::accounts::ROOT;
use crate::model::{ClusterFacts, Resource, Time};
use crate::query::sreport::{Kind, Request};
use crate::reports::{Error, notes};
use crate::rollup::{self, Charges, Extra, Holder, Rollup};

const FIELDS: [Known; 7] = [
    ("Account", 1, "Account", 15),
    CLUSTER,
    ("Login", 1, "Login", 9),
    ("ProperName", 1, "Proper Name", 15),
    TRES_NAME,
    ("Used", 1, "Used", 0),
    ("Energy", 1, "Energy", 0),
];

#[derive(Default)]
struct Line {
    account: String,
    user: String,
    depth: usize,
    /// One for each resource that is shown, then the CPUs if they are not, then the energy.
    seconds: Vec<i128>,
}

impl Line {
    fn add(&mut self, seconds: &[i128]) {
        self.seconds.resize(seconds.len(), 0);
        self.seconds.iter_mut().zip(seconds).for_each(|(sum, seconds)| *sum += seconds);
    }
}

pub fn usage(context: &Context) -> Result<Sheet, Error> {
    let (request, shown) = (context.request, context.rollup.resources);
    let is_by_account = request.kind == Kind::AccountUtilizationByUser;
    let mut default = vec!["Cluster", "Login", "Proper Name", "Used"];
    default.insert(if is_by_account { 1 } else { 3 }, "Account");
    default.extend(request.tres.is_none().then_some("Energy"));
    let mut known = FIELDS;
    known[0].3 = if request.tree { -20 } else { 15 };
    let mut fields = fields::choose(context, &known, &default)?;
    fields::name_resources(context, &mut fields);
    let has = |heading| fields.iter().any(|field| field.heading == heading);

    let cpu = shown.iter().position(|resource| *resource == Resource::CPU).unwrap_or(shown.len());
    let mut resources = shown.to_vec();
    resources.extend((cpu == shown.len()).then_some(Resource::CPU));
    resources.push(Resource::ENERGY);
    let energy = resources.len() - 1;
    let rollup = Rollup { resources: &resources, ..context.rollup };
    let charges = rollup::charges(&rollup, false)?;
    let mut sheet =
        Sheet { banner: vec![context.title(&title(request), true), context.unit_line()], ..Sheet::default() };
    let (mut widest, mut differences) = ([0, 0], BTreeSet::new());
    for (name, cluster) in &rollup.data.facts.clusters {
        let has_association = rollup::has_association(cluster);
        let mut used = Vec::new();
        for (holder, charges) in charges.iter().filter(|(holder, _)| holder.cluster == *name) {
            let total = |index: usize| charges.total(if resources[index] == Resource::ENERGY { energy } else { index });
            let is_listed = has_association(&holder.account, &holder.user);
            differences.extend(differences_of(charges, is_listed));
            used.extend(
                (is_listed && total(cpu) + total(0) > 0).then(|| (holder, (0..resources.len()).map(total).collect())),
            );
        }
        used.sort_by_cached_key(|(holder, _)| cluster.lineage(&holder.account, Time::MAX));
        let lines = if is_by_account { by_account(&used, cluster, request) } else { by_user(&used, request, cpu) };

        let whole = |index: usize| match &resources[index] {
            resource if *resource == Resource::ENERGY => Ok(used.iter().map(|(_, seconds)| seconds[energy]).sum()),
            resource => rollup::reported(&rollup, name, resource),
        };
        let whole = (0..resources.len()).map(|index| {
            whole(index).or_else(|error| if request.time_format.has_percent { Err(error) } else { Ok(0) })
        });
        let whole: Vec<i128> = whole.collect::<Result<_, _>>()?;
        // sreport sizes its columns from the row with the most CPU time, or from the cluster if there is no row.
        let first = if is_by_account { lines.first() } else { lines.iter().rev().max_by_key(|line| line.seconds[cpu]) };
        let first = first.map_or(&whole, |line| &line.seconds);
        let largest = if has("Energy") { first[cpu] } else { first[..shown.len()].iter().copied().max().unwrap_or(0) };
        widest = [widest[0].max(largest), widest[1].max(first[energy])];

        let count = request.top_count.filter(|_| request.kind == Kind::TopUsage).unwrap_or(usize::MAX);
        let users: BTreeSet<&str> =
            lines.iter().take(count).filter(|_| has("Proper Name")).map(|line| line.user.as_str()).collect();
        // Each look-up may wait for a directory server.
        let proper_names: BTreeMap<&str, String> =
            users.into_par_iter().map(|user| (user, proper_name(user))).collect();
        for line in lines.iter().take(count) {
            for (index, resource) in shown.iter().enumerate() {
                let entry = |field: &fields::Field| match field.heading {
                    "Cluster" => Entry::Text(name.clone()),
                    "Account" => Entry::Text(" ".repeat(if request.tree { line.depth } else { 0 }) + &line.account),
                    "Login" => Entry::Text(line.user.clone()),
                    "Proper Name" => Entry::Text(proper_names[line.user.as_str()].clone()),
                    "TRES Name" => Entry::Text(resource.name().to_owned()),
                    "Energy" => context.figure(line.seconds[energy], whole[energy]),
                    _ => context.figure(line.seconds[index], whole[index]),
                };
                sheet.rows.push(fields.iter().map(entry).collect());
            }
        }
    }
    sheet.columns = fields::columns(&fields, |heading| context.width(widest[usize::from(heading == "Energy")]));
    sheet.notes.extend(notes::of_unknown_payers(rollup.data, rollup.window));
    if !differences.is_empty() {
        let differences = Vec::from_iter(differences).join(", and ");
        sheet.notes.push(format!(
            "Unlike `sledger report`, these figures {differences}. `sledger reconcile` tells by how much."
        ));
    }
    Ok(sheet)
}

fn title(request: &Request) -> String {
    match request.kind {
        Kind::AccountUtilizationByUser => "Cluster/Account/User Utilization".to_owned(),
        Kind::UserUtilizationByAccount => "Cluster/User/Account Utilization".to_owned(),
        _ => format!("Top {} Users", request.top_count.map_or("ALL".to_owned(), |count| count.to_string())),
    }
}

fn differences_of(charges: &Charges, is_listed: bool) -> impl Iterator<Item = &'static str> + '_ {
    let extras = charges.extras.keys().map(|extra| match extra {
        Extra::IdleReservation => "include idle reservation time",
        Extra::ResizeOverlap => "count part of a resized job twice",
        Extra::Runaway => "count runaway jobs without end",
        Extra::NoAssociation => "leave out jobs that had no association",
    });
    extras.chain((!is_listed).then_some("leave out jobs whose association is not listed (a list needs `withdeleted`)"))
}

/// The first part of the user's entry in the password database.
fn proper_name(user: &str) -> String {
    let entry = (!user.is_empty()).then(|| nix::unistd::User::from_name(user).ok().flatten()).flatten();
    entry.map_or_else(String::new, |entry| entry.gecos.to_string_lossy().split(',').next().unwrap_or("").to_owned())
}

fn passes(wanted: &[String], name: &str) -> bool {
    wanted.is_empty() || wanted.iter().any(|other| other.eq_ignore_ascii_case(name))
}

/// Depth first: an account with all that lies in it, its users, then its sub-accounts.
fn by_account(used: &[(&Holder, Vec<i128>)], cluster: &ClusterFacts, request: &Request) -> Vec<Line> {
    let (filters, mut lines) = (&request.filters, BTreeMap::<_, Line>::new());
    for (holder, seconds) in used.iter().filter(|(holder, _)| passes(&request.filters.users, &holder.user)) {
        let mut lineage = cluster.lineage(&holder.account, Time::MAX);
        lineage.retain(|account| account != ROOT);
        lineage.insert(0, ROOT.to_owned());
        let Some(top) = lineage.iter().position(|account| passes(&filters.accounts, account)) else { continue };
        let mut add = |length: usize, user: &str, partition: &str| {
            // A list of users has no accounts above them, and is in the order of their names.
            let (first, shown) =
                if filters.users.is_empty() { ("", &lineage[top..length]) } else { (user, &lineage[..]) };
            let depth = if filters.users.is_empty() { shown.len() - usize::from(user.is_empty()) } else { 0 };
            let blank =
                || Line { account: lineage[length - 1].clone(), user: user.to_owned(), depth, seconds: Vec::new() };
            lines
                .entry((first.to_owned(), shown.to_vec(), user.to_owned(), partition.to_owned()))
                .or_insert_with(blank)
                .add(seconds);
        };
        (top + 1..=lineage.len()).filter(|_| filters.users.is_empty()).for_each(|length| add(length, "", ""));
        if !holder.user.is_empty() {
            add(lineage.len(), &holder.user, &holder.partition);
        }
    }
    lines.into_values().collect()
}

/// The largest first. Here `Accounts=` leaves out sub-accounts.
fn by_user(used: &[(&Holder, Vec<i128>)], request: &Request, cpu: usize) -> Vec<Line> {
    let is_top = request.kind == Kind::TopUsage;
    let mut lines: BTreeMap<_, Line> = BTreeMap::new();
    for (holder, seconds) in used {
        let Holder { account, user, partition, .. } = holder;
        if !user.is_empty() && passes(&request.filters.users, user) && passes(&request.filters.accounts, account) {
            let line =
                lines.entry((user, (!request.group).then_some((account, is_top.then_some(partition))))).or_default();
            if line.account.rsplit(", ").next() != Some(account) {
                line.account.extend([if line.account.is_empty() { "" } else { ", " }, account]);
            }
            line.user.clone_from(user);
            line.add(seconds);
        }
    }
    let mut lines: Vec<Line> = lines.into_values().collect();
    lines.sort_by_key(|line| Reverse(line.seconds[if is_top { 0 } else { cpu }]));
    lines
}
