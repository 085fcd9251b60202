//! The rows of a result. There may be one for each of millions of jobs, and then they are kept packed.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeSet;

use itertools::{Either, Itertools};
use rayon::prelude::*;

use super::{Figures, Total};
use crate::model::{Column, Set};

const PAGE_ROWS: usize = 1024;
/// How many pages a thread unpacks at once to sort them.
const SORTED_PAGES: usize = 16;
/// With no more rows than this, packing would cost more time than the memory is worth.
const PLAIN_ROWS: usize = 1 << 19;

enum Page {
    Plain(Vec<Total>),
    /// `starts` tells where each row begins in `bytes`.
    Packed {
        bytes: Box<[u8]>,
        starts: Column,
        len: usize,
    },
}

impl Page {
    fn packed(rows: impl Iterator<Item = Total>) -> Page {
        let (mut bytes, mut starts) = (Vec::new(), Vec::new());
        for row in rows {
            starts.push(bytes.len() as u32);
            postcard::to_extend(&row, &mut bytes).expect("a row is only numbers");
        }
        let (len, mut starts) = (starts.len(), Column::from(starts));
        starts.shrink();
        Page::Packed { bytes: bytes[..].into(), starts, len }
    }

    fn len(&self) -> usize {
        match self {
            Page::Plain(rows) => rows.len(),
            Page::Packed { len, .. } => *len,
        }
    }

    #[inline]
    fn get(&self, row: usize) -> Cow<'_, Total> {
        match self {
            Page::Plain(rows) => Cow::Borrowed(&rows[row]),
            Page::Packed { bytes, starts, .. } => {
                Cow::Owned(postcard::from_bytes(&bytes[starts.get(row) as usize..]).expect("the page was packed here"))
            }
        }
    }

    fn rows(&self) -> impl Iterator<Item = Cow<'_, Total>> {
        (0..self.len()).map(|row| self.get(row))
    }

    fn into_rows(self) -> impl Iterator<Item = Total> {
        match self {
            Page::Plain(rows) => Either::Left(rows.into_iter()),
            _ => Either::Right((0..self.len()).map(move |row| self.get(row).into_owned())),
        }
    }
}

/// Pages for some of the `all` rows of a result.
fn paginate(mut rows: impl Iterator<Item = Total>, all: usize) -> Vec<Page> {
    let next = || {
        let rows = rows.by_ref().take(PAGE_ROWS);
        Some(if all > PLAIN_ROWS { Page::packed(rows) } else { Page::Plain(rows.collect()) })
            .filter(|page| page.len() > 0)
    };
    std::iter::from_fn(next).collect()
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

    pub fn get(&self, index: usize) -> Cow<'_, Total> {
        let page = self.ends.partition_point(|&end| end <= index);
        self.pages[page].get(index + self.pages[page].len() - self.ends[page])
    }

    pub fn iter(&self) -> impl Iterator<Item = Cow<'_, Total>> {
        self.pages.iter().flat_map(Page::rows)
    }

    /// The sum of all rows.
    pub fn total(&self) -> Figures {
        let add = |mut sum: Figures, figures: &Figures| {
            sum.absorb(figures);
            sum
        };
        let of_page = |page: &Page| page.rows().fold(Figures::default(), |sum, row| add(sum, &row.figures));
        self.pages.par_iter().map(of_page).collect::<Vec<_>>().iter().fold(Figures::default(), add)
    }

    /// The distinct values that `pick` finds in the rows.
    pub fn distinct(&self, pick: impl Fn(&Total) -> Option<u32> + Sync) -> BTreeSet<u32> {
        let add = |mut values: Set<u32>, page: &Page| {
            values.extend(page.rows().filter_map(|row| pick(&row)));
            values
        };
        self.pages.par_iter().fold(Set::default, add).flatten_iter().collect()
    }

    /// Adds some of the `all` rows that are expected.
    pub fn extend(&mut self, rows: impl Iterator<Item = Total>, all: usize) {
        self.add_pages(paginate(rows, all));
    }

    pub fn append(&mut self, other: List) {
        self.add_pages(other.pages);
    }

    fn add_pages(&mut self, pages: Vec<Page>) {
        for page in pages {
            self.ends.push(self.len() + page.len());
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
        let (ranked, all) = (|row: Total| (rank(&row), row), self.len());
        // Each page is freed once it is read.
        let unpack = |pages: Vec<Page>| pages.into_iter().flat_map(Page::into_rows);
        let sort = |pages: Vec<Page>| {
            let mut rows: Vec<_> = unpack(pages).filter_map(&change).map(ranked).collect();
            rows.sort_unstable_by(order);
            let (first, last) = (ranked(rows.first()?.1.clone()), ranked(rows.last()?.1.clone()));
            Some((first, last, paginate(sums(rows.into_iter()), all)))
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
            _ => {
                let pieces = pieces.into_iter().map(|pages| unpack(pages).map(ranked));
                paginate(sums(pieces.kmerge_by(|a, b| order(a, b).is_lt())), all)
            }
        };
        self.add_pages(overlapping.into_par_iter().flat_map_iter(merge).collect());
    }
}

fn order<R: Ord>((a_rank, a): &(R, Total), (b_rank, b): &(R, Total)) -> Ordering {
    (a_rank, &a.key, a.period).cmp(&(b_rank, &b.key, b.period))
}

fn sums<R>(sorted: impl Iterator<Item = (R, Total)>) -> impl Iterator<Item = Total> {
    Total::add_neighbours(sorted.map(|(_, row)| row))
}
