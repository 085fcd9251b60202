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

/// The times that newly seen facts are about.
pub struct Dating {
    /// If they differ from what is known, that changed at some moment of this.
    pub doubt: Span,
    /// From each of these moments on they are taken to hold, until some time is `settled`.
    pub starts: Vec<Time>,
    /// The times that have been reported on with the known facts, and so keep those. In order.
    pub settled: Vec<Span>,
}

impl Dating {
    /// Facts that were seen at the end of `doubt`, and hold from then on.
    pub fn at_end_of(doubt: Span) -> Dating {
        Dating { doubt, starts: vec![doubt.end], settled: Vec::new() }
    }
}

/// The versions of one fact, oldest first. The first stands for all earlier times.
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

impl<T: Clone + PartialEq> Dated<T> {
    /// Records what was seen, where that is a change. `complete` adds to it what it does not tell, from what is known.
    ///
    /// Returns false if it is a change that has no time to hold for.
    pub fn record(&mut self, mut seen: Dated<T>, dating: &Dating, complete: impl Fn(&mut T, &T)) -> bool {
        let Some(Version { value: seen, .. }) = seen.0.pop() else { return true };
        let Dating { doubt, starts, settled } = dating;
        let completed = |known: &T| {
            let mut value = seen.clone();
            complete(&mut value, known);
            value
        };
        if self.is_unknown() {
            self.0.push(Version { after: 0, since: 0, seen: None, value: seen });
            return true;
        }
        for &since in starts {
            let known = self.0[self.index(since)].value.clone();
            let value = completed(&known);
            if value == known {
                continue;
            }
            let (at, until) =
                (self.index(since) + 1, settled.iter().map(|span| span.start).find(|&start| start > since));
            // Later settled time goes back to the version that it had.
            if let Some(until) = until.filter(|&until| self.index(until) < at) {
                self.0.insert(at, Version { after: until, since: until, seen: None, value: known });
                // What comes before all settled time stands for the earlier times too.
                if at == 1 && settled[0].start == until {
                    self.0[0].value = value;
                    continue;
                }
            }
            let seen = (since < doubt.end).then_some(doubt.end);
            self.0.insert(at, Version { after: doubt.start.min(since), since, seen, value });
        }
        !starts.is_empty() || self.values().any(|known| completed(known) == *known)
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
