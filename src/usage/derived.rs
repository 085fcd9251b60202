//! Columns that are worked out from a run and the facts of its time.

use super::keys::Keys;
use crate::model::accounts::SEPARATOR;
use crate::model::names::{ABSENT, EMPTY, Memo};
use crate::model::{Batch, Facts, Field, Fields, Names, Resource, Resources, Time};

/// The values of `field` in these rows.
#[inline]
pub fn gather(batch: &Batch, field: Field, rows: &[u32]) -> Vec<u32> {
    let column = &batch[field];
    match column.constant() {
        Some(value) => vec![value; rows.len()],
        None if rows.len() == batch.len() => column.values().into_owned(),
        None => rows.iter().map(|&row| column.get(row as usize)).collect(),
    }
}

/// The stored fields that a column comes from.
pub fn sources(field: Field) -> Fields {
    Fields::of(match field {
        Field::Lineage => &[Field::Account, Field::Cluster],
        Field::Reservation => &[Field::Reservation, Field::ReservationId, Field::Cluster],
        Field::Size | Field::GpuType => &[Field::Tres],
        Field::Node => &[Field::NodeList],
        _ => return field.into(),
    })
}

/// The moments at which some facts change. Runs that start between the same two are alike to them.
pub struct Epochs {
    changes: Vec<Time>,
    several_clusters: bool,
}

impl Epochs {
    pub fn new(facts: &Facts, changes: impl Iterator<Item = Time>) -> Epochs {
        let mut changes: Vec<Time> = changes.collect();
        changes.sort_unstable();
        changes.dedup();
        Epochs { changes, several_clusters: facts.clusters.len() > 1 }
    }

    /// The columns that tell which facts hold for each row. Usually there are none.
    pub fn columns(&self, batch: &Batch, rows: &[u32]) -> impl Iterator<Item = Vec<u32>> + use<> {
        let epoch =
            |&row: &u32| self.changes.partition_point(|&change| change <= batch[Field::From].get(row as usize)) as u32;
        let epochs = (!self.changes.is_empty()).then(|| rows.iter().map(epoch).collect());
        self.several_clusters.then(|| gather(batch, Field::Cluster, rows)).into_iter().chain(epochs)
    }
}

/// Supplies any column, stored or derived, for one thread.
pub struct Columns<'a> {
    names: &'a Names,
    facts: &'a Facts,
    account_epochs: Epochs,
    accounts: Keys,
    lineages: Memo<u32>,
    sizes: Memo<u32>,
}

impl<'a> Columns<'a> {
    pub fn new(names: &'a Names, facts: &'a Facts) -> Columns<'a> {
        let account_epochs = Epochs::new(facts, facts.all().flat_map(|cluster| cluster.accounts.changes()));
        Columns {
            names,
            facts,
            account_epochs,
            accounts: Keys::default(),
            lineages: Memo::default(),
            sizes: Memo::default(),
        }
    }

    pub fn get(&mut self, batch: &Batch, field: Field, rows: &[u32]) -> Vec<u32> {
        let Columns { names, facts, .. } = *self;
        let cluster = |row: usize| facts.of(&names.text(Field::Cluster, batch[Field::Cluster].get(row)));
        match field {
            Field::Lineage => {
                let lineage = |row: usize| match batch[Field::Account].get(row) {
                    ABSENT => ABSENT,
                    account => {
                        let lineage =
                            cluster(row).lineage(&names.text(Field::Account, account), batch[Field::From].get(row));
                        names.intern(field, &lineage.join(&SEPARATOR.to_string()))
                    }
                };
                let keys =
                    self.accounts.number(gather(batch, Field::Account, rows), self.account_epochs.columns(batch, rows));
                keys.iter().zip(rows).map(|(&key, &row)| *self.lineages.get(key, || lineage(row as usize))).collect()
            }
            Field::Size => gather(batch, Field::Tres, rows)
                .iter()
                .map(|&tres| *self.sizes.get(tres, || size_class(tres, names)))
                .collect(),
            Field::Reservation => {
                let name = |row: usize| match (batch[field].get(row), batch[Field::ReservationId].get(row)) {
                    (..=EMPTY, id @ 1..) => {
                        let with_id = cluster(row).reservations.iter().filter(|reservation| reservation.id == id);
                        let nearest = with_id.min_by_key(|reservation| {
                            (!reservation.span.contains(batch[Field::From].get(row)), !reservation.span.start)
                        });
                        names.intern(
                            field,
                            &nearest.map_or_else(|| format!("id {id}"), |reservation| reservation.name.clone()),
                        )
                    }
                    (name, _) => name,
                };
                rows.iter().map(|&row| name(row as usize)).collect()
            }
            _ => gather(batch, field, rows),
        }
    }
}

/// `1 CPU`, `2 CPUs`, `3-4 CPUs`, `5-8 CPUs` and so on.
fn size_class(tres: u32, names: &Names) -> u32 {
    let cpus = Resources::trusted(&names.text(Field::Tres, tres)).get(&Resource::CPU);
    match cpus.next_power_of_two() {
        _ if cpus == 0 => ABSENT,
        1 => names.intern(Field::Size, "1 CPU"),
        2 => names.intern(Field::Size, "2 CPUs"),
        most => names.intern(Field::Size, &format!("{}-{most} CPUs", most / 2 + 1)),
    }
}
