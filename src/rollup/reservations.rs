//! Reservations as the rollup sees them: whole, and without regard to the size of the jobs inside.

use std::collections::BTreeSet;

use super::Holder;
use crate::model::facts::Reservation;
use crate::model::{ClusterFacts, Periods, Resource, Span, hostlist};

/// For each hour, the resource-seconds that a reservation holds, less those of its nodes that were down.
pub fn held(reservation: &Reservation, cluster: &ClusterFacts, resource: &Resource, hours: &Periods) -> Vec<i128> {
    let mut held = vec![0; hours.count()];
    let mut add = |span: Span, count: i128| {
        hours.cut(span, &mut 0, |hour, span| held[hour] = (held[hour] + count * i128::from(span.seconds())).max(0));
    };
    add(reservation.span, reservation.resources.get(resource).into());
    let nodes: BTreeSet<String> = hostlist::hosts(&reservation.nodes).into_iter().collect();
    for outage in cluster.events.iter().filter(|event| nodes.contains(&event.node) && !event.state.contains("MAINT")) {
        add(outage.span.clip(reservation.span), -i128::from(outage.resources.get(resource)));
    }
    held
}

/// The associations that are charged for a reservation's idle time, and the number by which it is divided.
pub fn payers(reservation: &Reservation, name: &str, cluster: &ClusterFacts) -> (Vec<Holder>, usize) {
    let lists = || cluster.accounts.nearest(reservation.span.start);
    let of_account =
        |account: &String| Holder { cluster: name.to_owned(), account: account.clone(), ..Holder::default() };
    let with_id = |id: &i64| lists().find_map(|accounts| accounts.by_id(u32::try_from(*id).ok()?));
    let of_users = lists().take(1).flat_map(|accounts| &accounts.associations);
    let of_users = of_users.filter(|association| !association.deleted && reservation.users.contains(&association.user));
    let listed = reservation.associations.iter().filter_map(with_id).chain(of_users);
    let payers: Vec<Holder> = listed
        .map(|association| Holder::of(name, association))
        .chain(reservation.accounts.iter().filter(|name| !name.starts_with('-')).map(of_account))
        .collect();
    let divisor = reservation.associations.len().max(payers.len());
    (payers, divisor)
}
