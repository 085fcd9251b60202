//! Interned text: each distinct name is stored once, and runs hold its number.

use std::hash::BuildHasher;
use std::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use hashbrown::HashTable;

use super::Field;

/// The source does not record this field.
pub const ABSENT: u32 = 0;
/// The source records it as empty.
pub const EMPTY: u32 = 1;

/// One dictionary for each field, shared between threads. Ids are dense, so they can index tables.
#[derive(Debug)]
pub struct Names(Vec<RwLock<Dictionary>>);

impl Default for Names {
    fn default() -> Names {
        Names(Field::ALL.iter().map(|_| RwLock::default()).collect())
    }
}

impl Names {
    pub fn read(&self, field: Field) -> RwLockReadGuard<'_, Dictionary> {
        self.0[field as usize].read().expect("no thread panics while it adds a name")
    }

    pub fn write(&self, field: Field) -> RwLockWriteGuard<'_, Dictionary> {
        self.0[field as usize].write().expect("no thread panics while it adds a name")
    }

    pub fn intern(&self, field: Field, text: &str) -> u32 {
        self.write(field).intern(text)
    }

    pub fn intern_all<'a>(&self, field: Field, texts: impl Iterator<Item = &'a str>) -> Vec<u32> {
        let mut dictionary = self.write(field);
        texts.map(|text| dictionary.intern(text)).collect()
    }

    pub fn text(&self, field: Field, id: u32) -> String {
        self.read(field).get(id).to_owned()
    }
}

/// The names of one field.
#[derive(Debug)]
pub struct Dictionary {
    text: String,
    /// Name `id` lies between `bounds[id]` and `bounds[id + 1]`.
    bounds: Vec<usize>,
    /// Part of each name's hash, so that the table grows without reading the text again, and its id.
    ids: HashTable<(u32, u32)>,
    hasher: foldhash::fast::RandomState,
}

impl Default for Dictionary {
    fn default() -> Dictionary {
        Dictionary { text: String::new(), bounds: vec![0; 3], ids: HashTable::new(), hasher: Default::default() }
    }
}

impl Dictionary {
    pub fn get(&self, id: u32) -> &str {
        &self.text[self.bounds[id as usize]..self.bounds[id as usize + 1]]
    }

    /// One more than the highest id.
    pub fn size(&self) -> u32 {
        self.bounds.len() as u32 - 1
    }

    /// Every name that is not empty.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (EMPTY + 1..self.size()).map(|id| self.get(id))
    }

    pub fn intern(&mut self, name: &str) -> u32 {
        if name.is_empty() {
            return EMPTY;
        }
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let hash = self.hasher.hash_one(name) as u32;
        if let Some(&(_, id)) = self.ids.find(spread(hash), |&(other, id)| other == hash && self.get(id) == name) {
            return id;
        }
        let id = self.size();
        self.text.push_str(name);
        self.bounds.push(self.text.len());
        self.ids.insert_unique(spread(hash), (hash, id), |&(hash, _)| spread(hash));
        id
    }
}

/// Remembers one result for each name, by its id.
#[derive(Debug)]
pub struct Memo<T>(Vec<Option<T>>);

impl<T> Default for Memo<T> {
    fn default() -> Memo<T> {
        Memo(Vec::new())
    }
}

impl<T> Memo<T> {
    #[inline]
    pub fn get(&mut self, id: u32, compute: impl FnOnce() -> T) -> &mut T {
        if self.0.len() <= id as usize {
            self.0.resize_with(id as usize + 1, || None);
        }
        self.0[id as usize].get_or_insert_with(compute)
    }
}
