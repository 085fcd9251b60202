//! The rows of a result. There may be one for each of millions of jobs, so they are kept packed, a page at a time.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Figures, Total};
use crate::model::{Column, Set};

const PAGE_ROWS: usize = 1024;
/// How many pages a thread unpacks at once to sort them.
const SORTED_PAGES: usize = 16;

struct Page {
    bytes: Box<[u8]>,
    /// Where each row begins in `bytes`.
    starts: Column,
    len: usize,
}

impl Page {
    fn pack(rows: impl Iterator<Item = Total>) -> Option<Page> {
        let (mut bytes, mut starts) = (Vec::new(), Vec::new());
        for row in rows {
            starts.push(bytes.len() as u32);
            postcard::to_extend(&row, &mut bytes).expect("a row is only numbers");
        }
        let (len, mut starts) = (starts.len(), Column::from(starts));
        starts.shrink();
        (len > 0).then(|| Page { bytes: bytes[..].into(), starts, len })
    }

    fn get(&self, row: usize) -> Total {
        postcard::from_bytes(&self.bytes[self.starts.get(row) as usize..]).expect("the page was packed here")
    }

    fn rows(&self) -> impl Iterator<Item = Total> {
        (0..self.len).map(|row| self.get(row))
    }
}

fn pack(mut rows: impl Iterator<Item = Total>) -> Vec<Page> {
    std::iter::from_fn(|| Page::pack(rows.by_ref().take(PAGE_ROWS))).collect()
}

/// Each page is freed once it is read.
fn unpack(pages: Vec<Page>) -> impl Iterator<Item = Total> {
    pages.into_iter().flat_map(|page| (0..page.len).map(move |row| page.get(row)))
}

#[derive(Default)]
pub struct List {
    pages: Vec<Page>,
    /// For each page, how many rows there are up to its end.
    ends: Vec<usize>,
}

impl List {
    pub fn len(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub fn get(&self, index: usize) -> Total {
        let page = self.ends.partition_point(|&end| end <= index);
        self.pages[page].get(index + self.pages[page].len - self.ends[page])
    }

    pub fn iter(&self) -> impl Iterator<Item = Total> {
        self.pages.iter().flat_map(Page::rows)
    }

    /// The sum of all rows.
    pub fn total(&self) -> Figures {
        let of_page = |page: &Page| Figures::total(page.rows().map(|row| row.figures));
        Figures::total(self.pages.par_iter().map(of_page).collect::<Vec<_>>())
    }

    /// The distinct values that `pick` finds in the rows.
    pub fn distinct(&self, pick: impl Fn(&Total) -> Option<u32> + Sync) -> BTreeSet<u32> {
        let add = |mut values: Set<u32>, page: &Page| {
            values.extend(page.rows().filter_map(|row| pick(&row)));
            values
        };
        self.pages.par_iter().fold(Set::default, add).flatten_iter().collect()
    }

    pub fn append(&mut self, other: List) {
        self.add_pages(other.pages);
    }

    fn add_pages(&mut self, pages: Vec<Page>) {
        for page in pages {
            self.ends.push(self.len() + page.len);
            self.pages.push(page);
        }
    }

    /// Changes or drops each row, and adds up those that then have the same key and period. That is also their order.
    pub fn regroup(&mut self, change: impl Fn(Total) -> Option<Total> + Sync) {
        self.rearrange(change, |_| ());
    }

    /// The same, in the order of `rank`, which must agree for rows that are to be added up.
    pub fn rearrange<R: Ord + Send>(
        &mut self,
        change: impl Fn(Total) -> Option<Total> + Sync,
        rank: impl Fn(&Total) -> R + Sync,
    ) {
        let ranked = |row: Total| (rank(&row), row);
        let sort = |pages: Vec<Page>| {
            let mut rows: Vec<_> = unpack(pages).filter_map(&change).map(ranked).collect();
            rows.sort_unstable_by(order);
            let (first, last) = (ranked(rows.first()?.1.clone()), ranked(rows.last()?.1.clone()));
            Some((first, last, pack_sums(rows.into_iter())))
        };
        let mut pieces: Vec<_> =
            std::mem::take(self).pages.into_par_iter().chunks(SORTED_PAGES).filter_map(sort).collect();
        pieces.sort_unstable_by(|a, b| order(&a.0, &b.0));

        // Rows are mostly in order already, and only the pieces that overlap need to be merged.
        let (mut overlapping, mut reach): (Vec<Vec<Vec<Page>>>, _) = (Vec::new(), None);
        for (first, last, pages) in pieces {
            match overlapping.last_mut().filter(|_| reach.as_ref().is_some_and(|reach| order(&first, reach).is_le())) {
                Some(others) => others.push(pages),
                None => overlapping.push(vec![pages]),
            }
            reach = reach.into_iter().chain([last]).max_by(order);
        }
        let merge = |mut pieces: Vec<Vec<Page>>| match pieces.len() {
            1 => pieces.remove(0),
            _ => pack_sums(
                pieces.into_iter().map(|pages| unpack(pages).map(ranked)).kmerge_by(|a, b| order(a, b).is_lt()),
            ),
        };
        self.add_pages(overlapping.into_par_iter().flat_map_iter(merge).collect());
    }
}

fn order<R: Ord>((a_rank, a): &(R, Total), (b_rank, b): &(R, Total)) -> Ordering {
    (a_rank, &a.key, a.period).cmp(&(b_rank, &b.key, b.period))
}

/// Packs sorted rows, and adds up those with the same key and period.
fn pack_sums<R>(rows: impl Iterator<Item = (R, Total)>) -> Vec<Page> {
    pack(Total::add_neighbours(rows.map(|(_, row)| row)))
}

impl FromIterator<Total> for List {
    fn from_iter<I: IntoIterator<Item = Total>>(rows: I) -> List {
        let mut list = List::default();
        list.add_pages(pack(rows.into_iter()));
        list
    }
}
