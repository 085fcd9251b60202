//! Names in a question or a rate card that the source has never heard of.

use std::collections::BTreeSet;

use super::Error;
use crate::model::accounts::ROOT;
use crate::model::resources::{MIXED, UNTYPED};
use crate::model::{ClusterFacts, Field, Resource};
use crate::money::Card;
use crate::query::Filters;
use crate::source::{Data, some_of};
use crate::usage::billing::Trial;

/// The names that one cluster's facts list, at any time.
fn listed(cluster: &ClusterFacts, field: Field) -> Vec<&String> {
    let associations = cluster.accounts.values().flat_map(|accounts| &accounts.associations);
    match field {
        Field::User => associations.map(|row| &row.user).collect(),
        Field::Account => {
            let parents = cluster.accounts.values().flat_map(|accounts| accounts.parents.values());
            associations.map(|row| &row.account).chain(parents).collect()
        }
        Field::Partition => cluster.partitions.values().flat_map(|all| all.keys()).collect(),
        Field::Qos => cluster.qos.values().flat_map(|all| all.keys()).collect(),
        Field::Node => cluster.nodes.values().flat_map(|all| all.keys()).collect(),
        Field::Reservation => cluster.reservations.iter().map(|row| &row.name).collect(),
        _ => Vec::new(),
    }
}

/// A sentence on `name`, if the facts and the runs that were read have other such names but not this one.
fn doubt(data: &Data, field: Field, name: &str) -> Option<String> {
    let (what, is_always_known) = match field {
        Field::User => ("user", false),
        Field::Account => ("account", name == ROOT),
        Field::Partition => ("partition", false),
        Field::Qos => ("QOS", false),
        Field::Node => ("node", false),
        Field::Reservation => ("reservation", false),
        _ => ("GPU type", name == UNTYPED),
    };
    let of_runs = data.names.read(field);
    let mut known: BTreeSet<&str> = of_runs.iter().collect();
    for cluster in data.facts.all() {
        known.extend(listed(cluster, field).into_iter().map(String::as_str));
        known.extend(cluster.gpu_types().into_iter().filter(|_| field == Field::GpuType));
    }
    known.remove("");
    known.retain(|&name| field != Field::GpuType || name != MIXED);
    if name.is_empty() || is_always_known || known.is_empty() || known.contains(name) {
        return None;
    }
    let mut nearest = Vec::from_iter(known);
    nearest.sort_by_cached_key(|other| strsim::damerau_levenshtein(name, other));
    Some(format!("No {what} {name:?} was seen, only {}.", some_of(&nearest)))
}

/// The first name in each filter that may be misspelt.
pub fn of_filters(data: &Data, filters: &Filters) -> Vec<String> {
    let lists = [
        (Field::User, &filters.users),
        (Field::Account, &filters.accounts),
        (Field::Partition, &filters.partitions),
        (Field::Qos, &filters.qos),
        (Field::Node, &filters.nodes),
        (Field::Reservation, &filters.reservations),
        (Field::GpuType, &filters.gpu_types),
    ];
    lists.into_iter().filter_map(|(field, names)| doubt(data, field, names.first()?)).collect()
}

/// A card may rightly price what the cluster does not have yet, so these are notes and not errors.
pub fn of_card(data: &Data, card: &Card, filters: &Filters) -> Vec<String> {
    let mut notes = Vec::new();
    for price in card.prices.iter().chain(&card.idle_prices).filter(|price| price.span.overlaps(data.window)) {
        let [cluster, partition, qos, reservation] = &price.conditions;
        let names = [
            (Field::Partition, partition.as_str()),
            (Field::Qos, qos),
            (Field::Reservation, reservation),
            (Field::GpuType, price.resource.gpu_type().unwrap_or("")),
        ];
        let why = match cluster.is_empty() || data.facts.clusters.contains_key(cluster) {
            true => names.into_iter().find_map(|(field, name)| doubt(data, field, name)),
            false => filters.clusters.is_empty().then(|| format!("No cluster {cluster:?} was seen.")),
        };
        notes.extend(why.map(|why| format!("The price on line {} of {} is not used. {why}", price.line, card.file)));
    }
    let credits = card.credits.iter().filter(|credit| data.window.contains(credit.time) && filters.accounts.is_empty());
    let doubts = credits.filter_map(|credit| doubt(data, Field::Account, &credit.account));
    notes.extend(doubts.map(|why| format!("Check the credits in {}. {why}", card.file)));
    notes
}

/// A misspelt resource would be weighted in vain, and leave the one that was meant free.
pub fn of_trial(data: &Data, trial: &Trial) -> Option<String> {
    let resources = trial.values().flat_map(|weights| &weights.0).map(|weight| &weight.resource);
    let unseen: BTreeSet<&str> = resources.filter(|resource| !data.has_seen(resource)).map(Resource::name).collect();
    (!unseen.is_empty()).then(|| {
        format!("No job holds {}, so that weight adds nothing. Check its spelling.", some_of(&Vec::from_iter(unseen)))
    })
}

/// Weights for a partition that does not exist would seem to change nothing.
pub fn check_trial(data: &Data, trial: &Trial) -> Result<(), Error> {
    let why = trial.keys().find_map(|partition| doubt(data, Field::Partition, partition));
    why.map_or(Ok(()), |why| Err(Error::UnknownPartition(why)))
}

/// The one name that begins like a name that sreport cut off with a plus.
pub fn whole_name<'a>(name: &str, names: impl Iterator<Item = &'a str>) -> Result<String, Error> {
    let Some(start) = name.strip_suffix('+') else { return Ok(name.to_owned()) };
    let matching: BTreeSet<&str> = names.filter(|other| other.starts_with(start)).collect();
    match matching.len() {
        0 | 1 => Ok(matching.first().map_or(name, |only| only).to_owned()),
        _ => Err(Error::CutName { name: name.to_owned(), meanings: some_of(&Vec::from_iter(matching)) }),
    }
}

pub fn whole_resource(resource: &Resource, data: &Data) -> Result<Resource, Error> {
    if !resource.name().ends_with('+') {
        return Ok(resource.clone());
    }
    let mut known = data.resources_seen();
    for cluster in data.facts.all() {
        known.extend(cluster.settings.values().filter_map(|settings| settings.tracked()).flatten());
        known.extend(
            cluster.events.iter().flat_map(|event| event.resources.iter()).map(|(resource, _)| resource.clone()),
        );
        known.extend(cluster.gpu_types().into_iter().map(Resource::gpu_of_type));
    }
    match whole_name(resource.name(), known.iter().map(Resource::name))? {
        name if name.ends_with('+') => Err(Error::CutName { name, meanings: "any resource that begins so".to_owned() }),
        name => Ok(Resource::new(&name)),
    }
}
