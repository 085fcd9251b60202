//! What a reader should know about the figures of any report.

use std::collections::BTreeSet;

use crate::model::resources::{UNTYPED, is_mig};
use crate::model::{JobId, Resource, Set, Span, Zone, hostlist};
use crate::query::{Extra, Filters, Group, Question};
use crate::rollup;
use crate::slurm::sreport::Printed;
use crate::source::{Data, counted, some_of};
use crate::usage::{Figures, Witness};

pub const ASK_DOCTOR: &str = "`sledger doctor` checks the set-up.";

/// The source's notes, then those on running jobs and runaways.
pub fn of_runs(data: &Data, witness: &Witness) -> Vec<String> {
    let mut notes = data.notes.clone();
    if witness.running > 0 {
        notes.push(format!("{} had not ended, and counted up to when last seen.", counted(witness.running, "run")));
    }
    if !witness.runaways.is_empty() {
        let jobs: Vec<String> = witness.runaways.iter().map(JobId::to_string).collect();
        notes.push(format!(
            "Runaway, with no End but no longer running, and counted up to the time limit if there is one: job {}. {ASK_DOCTOR}",
            some_of(&jobs)
        ));
    }
    notes
}

/// The GPU types behind a report that is about only these nodes, or about all if there are none.
pub fn gpu_types<'a>(witness: &'a Witness, data: &Data, filters: &Filters, nodes: &[String]) -> Vec<&'a String> {
    let sizes: Vec<_> = nodes
        .iter()
        .filter_map(|node| data.facts.all().find_map(|cluster| cluster.node(node, data.window.end)))
        .collect();
    let installed: Set<&str> =
        sizes.iter().flat_map(|size| size.gpus_by_type()).map(|(gpu_type, _)| gpu_type).collect();
    let tells_types = !nodes.is_empty() && sizes.len() == nodes.len() && !installed.contains(UNTYPED);
    let is_shown = |gpu_type: &&String| {
        (filters.gpu_types.is_empty() || filters.gpu_types.contains(gpu_type) || *gpu_type == UNTYPED)
            && (!tells_types || *gpu_type == UNTYPED || installed.contains(gpu_type.as_str()))
    };
    witness.gpu_types.iter().filter(is_shown).collect()
}

pub fn of_gpus(types: &[&String], shows_types: bool, shows_total: bool) -> Vec<String> {
    let (slices, cards): (Vec<&String>, Vec<&String>) = types.iter().partition(|gpu_type| is_mig(gpu_type));
    let mixes = shows_total && !slices.is_empty() && !cards.is_empty();
    let mix = mixes.then(|| {
        format!("GPU totals mix whole cards with MIG slices ({}), each counted as one GPU.", some_of(&slices))
    });
    let untyped = (shows_types && types.iter().any(|gpu_type| *gpu_type == UNTYPED)).then(|| {
        "Some GPUs are untyped: Slurm recorded no type, and their nodes are unknown or have several.".to_owned()
    });
    mix.into_iter().chain(untyped).collect()
}

/// Where nothing shows that Slurm records GPUs at all, their zero is in doubt.
pub fn of_unseen_gpus(data: &Data) -> Option<String> {
    let mut settings = data.facts.all().flat_map(|cluster| cluster.settings.values());
    let mut nodes =
        data.facts.all().flat_map(|cluster| cluster.nodes.values()).flat_map(|nodes| nodes.values()).peekable();
    let may_have_gpus = nodes.peek().is_none() || nodes.any(|node| node.get(&Resource::GPU) > 0);
    let is_in_doubt = may_have_gpus
        && settings.all(|settings| settings.tracked().is_none())
        && !data.has_seen(&Resource::GPU)
        && !data.is_empty();
    let began_late = data.facts.all().any(|cluster| {
        let sizes = || cluster.events.iter().filter(|event| event.is_registration() && !event.resources.is_empty());
        let first = sizes().filter(|event| event.resources.get(&Resource::GPU) > 0).map(|event| event.span.start).min();
        sizes().any(|event| event.span.overlaps(data.window) && first.is_some_and(|first| event.span.start < first))
    });
    let notes = [
        (is_in_doubt, "No job lists a GPU. If the cluster has some, AccountingStorageTRES may lack gres/gpu."),
        (
            began_late,
            "The cluster events list no GPU at the start of this window. If there were some, their use then was not recorded.",
        ),
    ];
    notes.into_iter().find(|&(holds, _)| holds).map(|(_, note)| note.to_owned())
}

/// The nodes that the cluster had in the window, and that rows by node or partition therefore lack.
pub fn of_unlisted_nodes(data: &Data, groups: &[Group], filters: &Filters) -> Option<String> {
    let mut unlisted = BTreeSet::new();
    let sums_nodes =
        groups.iter().any(|group| matches!(group, Group::Node | Group::Partition)) || !filters.partitions.is_empty();
    for cluster in data.facts.all().filter(|cluster| sums_nodes && !cluster.nodes.is_unknown()) {
        let events = cluster.events.iter().filter(|event| event.is_registration() && event.span.overlaps(data.window));
        let lists: BTreeSet<&String> = events.map(|event| &event.nodes).collect();
        let nodes = lists.into_iter().flat_map(|list| hostlist::hosts(list));
        unlisted.extend(nodes.filter(|node| cluster.node(node, data.window.start).is_none()));
    }
    (!unlisted.is_empty()).then(|| {
        format!("The capacity of nodes and partitions lacks {}, which the cluster had then. Add the slurm.conf of that time.", some_of(&Vec::from_iter(unlisted)))
    })
}

pub fn of_banner(report: &Printed, zone: &Zone) -> Option<String> {
    report.is_of_other_zone.then(|| format!("sreport did not run in {}: there, its window would not have the length that its banner gives. Give its zone with --timezone.", zone.name()))
}

pub const ESTIMATE: &str = "Figures marked ~ hold an estimate: Slurm does not keep how a job was split over its nodes, so an \
even split stands in.";

/// Which of the columns from `--with` are empty throughout, and why.
pub fn of_extras(question: &Question, total: &Figures) -> Vec<String> {
    let Some(extras) = &total.extras else { return Vec::new() };
    let is_unknown = |which: usize| extras.efficiency[which].1 == 0.0;
    let reasons = [
        (Extra::Wait, extras.waits.is_empty() && extras.jobs > 0, "Waits are empty: the source has no Eligible times."),
        (
            Extra::Efficiency,
            is_unknown(0),
            "CPU efficiency is empty: it needs TotalCPU with job steps, and a JobAcctGatherType.",
        ),
        (
            Extra::Efficiency,
            is_unknown(1),
            "Memory efficiency is empty: it needs MaxRSS or TRESUsageInTot with job steps.",
        ),
        (
            Extra::Efficiency,
            is_unknown(2),
            "GPU efficiency is empty: it needs gres/gpuutil in TRESUsageInTot, from Slurm 23.02 on.",
        ),
        (
            Extra::Energy,
            extras.joules.is_none(),
            "Energy is empty: it needs ConsumedEnergyRaw, and an AcctGatherEnergyType.",
        ),
    ];
    reasons
        .into_iter()
        .filter(|&(extra, holds, _)| holds && question.has(extra))
        .map(|(.., note)| note.to_owned())
        .collect()
}

pub fn lacks_tree(data: &Data) -> bool {
    data.facts.all().all(|cluster| cluster.accounts.values().all(|accounts| accounts.parents.is_empty()))
}

/// Why a report has no rows.
pub fn no_rows(question: &Question, data: &Data) -> String {
    let (window, filters) = (question.calendar.zone.plain_span(data.window), question.filters.describe());
    let tree = if !question.filters.accounts.is_empty() && lacks_tree(data) {
        " The account tree is unknown, so -A cannot include sub-accounts; add `sacctmgr -P show assoc tree`."
    } else {
        ""
    };
    let advice = [super::spelling::of_filters(data, &question.filters), vec![ASK_DOCTOR.to_owned()]].concat().join(" ");
    match filters.is_empty() {
        true => format!("No rows: {} has no job that held these resources from {window}. {advice}", data.origin),
        false => format!(
            "No rows: {} has no job that matches {} and held these resources from {window}.{tree} {advice}",
            data.origin,
            filters.join(" and ")
        ),
    }
}

/// sreport charges a reservation's idle time to those who may use it, so its figures need to know who they are.
pub fn of_unknown_payers(data: &Data, window: Span) -> Option<String> {
    let mut names = BTreeSet::new();
    for (name, cluster) in &data.facts.clusters {
        let reservations = cluster.reservations.iter().filter(|row| row.span.overlaps(window));
        names.extend(
            reservations
                .filter(|row| {
                    rollup::payers(row, name, cluster).0.len()
                        < row.associations.iter().filter(|&&id| id > 0).count().max(1)
                })
                .map(|row| &row.name),
        );
    }
    (!names.is_empty()).then(|| {
        format!(
            "Idle time of reservation {} is left out, as not all who may use it are known. List reservations with Associations, and associations with ID and `withdeleted`.",
            some_of(&Vec::from_iter(names))
        )
    })
}
