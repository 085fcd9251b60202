//! Facts that change over time. Slurm shows only the present, so a change is dated by when it was noticed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Span, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version<T> {
    /// The last moment at which the version before is known to have held.
    pub after: Time,
    /// From when this version is taken to hold.
    pub since: Time,
    /// When it was first seen, if that was later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<Time>,
    pub value: T,
}

/// Something changed at an unknown moment of `doubt`, and is taken to have done so at `since`.
#[derive(Clone, Copy)]
pub struct Change {
    pub doubt: Span,
    pub since: Time,
    /// A time that was recorded before. What held at any moment of it is not new.
    pub repeated: Span,
}

/// The versions of one fact, oldest first. The first also stands for all earlier times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dated<T>(Vec<Version<T>>);

impl<T> Default for Dated<T> {
    fn default() -> Dated<T> {
        Dated(Vec::new())
    }
}

impl<T> Dated<T> {
    pub fn is_unknown(&self) -> bool {
        self.0.is_empty()
    }

    pub fn latest(&self) -> Option<&T> {
        self.0.last().map(|version| &version.value)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|version| &version.value)
    }

    fn index(&self, time: Time) -> usize {
        self.0.partition_point(|version| version.since <= time).saturating_sub(1)
    }

    pub fn at(&self, time: Time) -> Option<&T> {
        self.0.get(self.index(time)).map(|version| &version.value)
    }

    /// Every version: the one at `time`, then the later ones, then the earlier ones from the newest.
    pub fn nearest(&self, time: Time) -> impl Iterator<Item = &T> {
        let (earlier, later) = self.0.split_at(self.index(time));
        later.iter().chain(earlier.iter().rev()).map(|version| &version.value)
    }

    /// The versions that may have held at `time`: several, if it lies between a change and its discovery.
    pub fn candidates(&self, time: Time) -> impl Iterator<Item = &T> {
        let index = self.index(time);
        let next = self.0.get(index + 1).filter(|next| next.after <= time);
        let previous = self.0[..index].last().filter(|_| Some(time) < self.0[index].seen);
        self.0.get(index).into_iter().chain(next).chain(previous).map(|version| &version.value)
    }

    /// The moments at which [`Dated::at`] or [`Dated::candidates`] change.
    pub fn changes(&self) -> impl Iterator<Item = Time> {
        self.0.iter().skip(1).flat_map(|version| [version.after, version.since].into_iter().chain(version.seen))
    }
}

impl<T: Default> Dated<T> {
    /// The newest version, for a reader to fill.
    pub fn edit(&mut self) -> &mut T {
        if self.0.is_empty() {
            self.0.push(Version { after: 0, since: 0, seen: None, value: T::default() });
        }
        &mut self.0.last_mut().expect("one was just added").value
    }
}

impl<T: Default + Combine> Dated<T> {
    /// Adds what another input says of the same moment.
    pub fn absorb(&mut self, mut other: Dated<T>) {
        if let Some(version) = other.0.pop() {
            self.edit().combine(version.value);
        }
    }
}

impl<T: PartialEq> Dated<T> {
    /// Records what was seen, if that is a change.
    pub fn record(&mut self, mut seen: Dated<T>, Change { doubt, since, repeated }: Change) {
        let starts = self.0.iter().map(|version| version.since).chain([repeated.start]);
        let moments: Vec<Time> = starts.filter(|&time| repeated.contains(time)).chain([since]).collect();
        let is_new = |version: &Version<T>| moments.iter().all(|&time| self.at(time) != Some(&version.value));
        if let Some(Version { value, .. }) = seen.0.pop().filter(is_new) {
            let at = self.0.partition_point(|version| version.since <= since);
            self.0.insert(
                at,
                Version { after: doubt.start, since, seen: (since < doubt.end).then_some(doubt.end), value },
            );
        }
    }
}

/// Joins two accounts of the same thing, with the same result in either order.
pub trait Combine {
    fn combine(&mut self, other: Self);
}

impl<V: Combine> Combine for BTreeMap<String, V> {
    fn combine(&mut self, other: Self) {
        for (key, value) in other {
            match self.get_mut(&key) {
                Some(known) => known.combine(value),
                None => drop(self.insert(key, value)),
            }
        }
    }
}

/// A fact whose parts cannot be mixed. Of two accounts the greater is taken, which is never the empty one.
pub trait Indivisible: Ord {}

impl Indivisible for String {}
impl Indivisible for rust_decimal::Decimal {}

impl<T: Indivisible> Combine for T {
    fn combine(&mut self, other: T) {
        if *self < other {
            *self = other;
        }
    }
}
