//! The names that the keys of rows stand for.

use std::borrow::Cow;

use rayon::prelude::*;
use smallvec::SmallVec;

use super::{fields_of, natural};
use crate::model::accounts::SEPARATOR;
use crate::model::{Field, JobId};
use crate::query::{Group, Question};
use crate::source::Data;
use crate::usage::{List, Total};

/// Fills the places in the key of a subtotal that it sums over.
pub const ANY: u32 = u32::MAX;

/// One group's part of a key.
pub struct Label {
    place: usize,
    group: Group,
    /// In order. The key indexes them, unless it is a job's id.
    pub names: Vec<String>,
}

pub struct Labels(pub Vec<Label>);

impl Labels {
    /// Drops the rows with nothing in them, and puts the ranks of their names in the keys of the others.
    pub fn of(groups: &[Group], question: &Question, data: &Data, rows: &mut List) -> Labels {
        let (mut labels, mut ranks, mut place) = (Vec::new(), Vec::new(), 0);
        for &group in groups {
            let (fields, mut names) = (fields_of(group, question), Vec::new());
            if fields[0] != Field::Job {
                let ids = rows.distinct(|row| Some(row.key[place]));
                ranks.push((place, rank_names(fields[0], ids, question, data, &mut names)));
            }
            labels.push(Label { place, group, names });
            place += fields.len();
        }
        rows.regroup(|mut row| {
            ranks.iter().for_each(|(place, ranks)| row.key[*place] = ranks[row.key[*place] as usize]);
            (!row.figures.is_zero()).then_some(row)
        });
        Labels(labels)
    }

    /// One for each group, or none for the rest. That of a job is empty, since it has to be spelled first.
    pub fn names(&self, row: &Total) -> SmallVec<&str, 4> {
        let labels = self.0.iter().filter_map(|label| Some((label, *row.key.get(label.place)?)));
        labels.map(|(label, rank)| label.names.get(rank as usize).map_or("", String::as_str)).collect()
    }
}

impl Label {
    fn job(&self, row: &Total) -> Option<JobId> {
        let number = row.key.get(self.place).copied().filter(|&number| number != ANY)?;
        match self.group {
            Group::Job => Some(JobId { number, part: row.key[self.place + 1] }),
            Group::Array => Some(JobId { number, part: 0 }),
            _ => None,
        }
    }

    /// What is shown for a row that has this `name`.
    pub fn spell<'a>(&self, row: &Total, name: &'a str) -> Cow<'a, str> {
        self.job(row).map_or(name.into(), |job| job.to_string().into())
    }

    /// Grows with the name.
    pub fn rank(&self, row: &Total) -> u64 {
        let first = row.key.get(self.place).copied().unwrap_or(0);
        u64::from(first) << 32 | u64::from(self.job(row).map_or(0, |job| job.part))
    }
}

/// Adds the distinct names of `ids` to `names` in order, and returns each one's place there, by id.
fn rank_names(
    field: Field,
    ids: impl IntoIterator<Item = u32>,
    question: &Question,
    data: &Data,
    names: &mut Vec<String>,
) -> Vec<u32> {
    let dictionary = data.names.read(field);
    let name = |id: u32| match field {
        Field::Lineage => {
            let kept: Vec<&str> =
                dictionary.get(id).split(SEPARATOR).take(question.depth.unwrap_or(usize::MAX).max(1)).collect();
            kept[if question.tree { 0 } else { kept.len() - 1 }..].join(&SEPARATOR.to_string())
        }
        _ => dictionary.get(id).to_owned(),
    };
    let mut named: Vec<(String, u32)> = ids.into_iter().map(|id| (name(id), id)).collect();
    named.par_sort_unstable_by(|a, b| natural(&a.0, &b.0));
    let mut ranks = vec![0; dictionary.size() as usize];
    for (name, id) in named {
        if names.last() != Some(&name) {
            names.push(name);
        }
        ranks[id as usize] = names.len() as u32 - 1;
    }
    ranks
}
