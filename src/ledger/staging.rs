//! Records on their way into the ledger. They wait on disk, sorted by month, so that an import of any length needs
//! the memory of only one month.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use super::{Error, Month, Writer};
use crate::model::{Batch, Calendar, Column, Every, Field, Map, Periods, Span, Time, Zone, settle};

pub struct Staging {
    folder: PathBuf,
    file: File,
    months: Periods,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    length: u64,
    /// The offset and length of each batch, by cluster and month.
    pieces: BTreeMap<(u32, Month), Vec<(u64, usize)>>,
    extents: BTreeMap<u32, Span>,
    selection: Option<Span>,
    unsubmitted: bool,
}

impl Staging {
    pub fn new(writer: &Writer) -> Result<Staging, Error> {
        let folder = writer.scratch();
        let file = tempfile::tempfile_in(&folder).map_err(Error::io(&folder))?;
        let months = Periods::calendar(Span::ALWAYS, Some(Every::Month), &Calendar::new(Zone::UTC));
        Ok(Staging { folder, file, months, index: Mutex::default() })
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().expect("no thread panics while it holds the index")
    }

    pub fn add(&self, batch: Batch) -> io::Result<()> {
        let (mut rows, mut month): (Map<(u32, usize), Vec<u32>>, _) = (Map::default(), 0);
        for row in 0..batch.len() {
            let submit = batch[Field::Submit].get(row);
            if !self.months.span(month).contains(submit) {
                month = self.months.index(submit);
            }
            rows.entry((batch[Field::Cluster].get(row), month)).or_default().push(row as u32);
        }
        for ((cluster, month), rows) in rows {
            let piece = batch.select(&rows);
            let (bytes, selection) = (encode(&piece), settle::selection(&piece));
            let first = piece[Field::Start].values().iter().copied().filter(|&start| start != 0).min();
            let mut index = self.index();
            let offset = index.length;
            index.length += bytes.len() as u64;
            index.pieces.entry((cluster, Month(self.months.span(month)))).or_default().push((offset, bytes.len()));
            index.unsubmitted |= piece[Field::Submit].contains(0);
            if let Some(extent) = first.map(|first| Span::new(first, settle::latest(&piece))) {
                index.extents.entry(cluster).and_modify(|known| *known = known.hull(extent)).or_insert(extent);
            }
            index.selection = index.selection.into_iter().chain([selection]).reduce(Span::hull);
            drop(index);
            self.file.write_all_at(&bytes, offset)?;
        }
        Ok(())
    }

    /// Whether some record has no Submit.
    pub fn has_unsubmitted(&self) -> bool {
        self.index().unsubmitted
    }

    pub fn clusters(&self) -> BTreeSet<u32> {
        self.index().pieces.keys().map(|&(cluster, _)| cluster).collect()
    }

    /// Gives the records that name no cluster to `cluster`.
    pub fn name_unnamed(&self, cluster: u32) {
        let index = &mut *self.index();
        let named = index.pieces.split_off(&(1, Month(Span::default())));
        for ((_, month), pieces) in std::mem::replace(&mut index.pieces, named) {
            index.pieces.entry((cluster, month)).or_default().extend(pieces);
        }
        if let Some(extent) = index.extents.remove(&0) {
            index.extents.entry(cluster).and_modify(|known| *known = known.hull(extent)).or_insert(extent);
        }
    }

    /// From a cluster's first Start to the last moment that its records tell of.
    pub fn extent(&self, cluster: u32) -> Option<Span> {
        self.index().extents.get(&cluster).copied()
    }

    /// See [`settle::selection`].
    pub fn selection(&self) -> Option<Span> {
        self.index().selection
    }

    pub(super) fn latest(&self, cluster: u32) -> Time {
        self.extent(cluster).map_or(0, |extent| extent.end)
    }

    pub(super) fn months(&self, cluster: u32) -> BTreeSet<Month> {
        self.index().pieces.keys().filter(|&&(other, _)| other == cluster).map(|&(_, month)| month).collect()
    }

    pub(super) fn batches(&self, cluster: u32, month: Month) -> Result<Vec<Batch>, Error> {
        use rayon::prelude::*;
        let pieces = self.index().pieces.get(&(cluster, month)).cloned().unwrap_or_default();
        let read = |&(offset, length): &(u64, usize)| {
            let mut bytes = vec![0; length];
            self.file.read_exact_at(&mut bytes, offset).map_err(Error::io(&self.folder))?;
            let mut batch = decode(&bytes);
            batch[Field::Cluster] = Column::same(cluster);
            Ok(batch)
        };
        pieces.par_iter().map(read).collect()
    }
}

/// The number of rows, then for each field the number of its values and the values.
fn encode(batch: &Batch) -> Vec<u8> {
    let mut bytes = Vec::from((batch.len() as u32).to_le_bytes());
    for values in Field::ALL.iter().map(|&field| batch[field].values()) {
        bytes.extend((values.len() as u32).to_le_bytes());
        bytes.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    bytes
}

fn decode(bytes: &[u8]) -> Batch {
    let mut words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
    let mut batch = Batch::new(words.next().unwrap_or(0) as usize);
    for &field in Field::ALL {
        let count = words.next().unwrap_or(0);
        batch[field] = words.by_ref().take(count as usize).collect();
    }
    batch
}
