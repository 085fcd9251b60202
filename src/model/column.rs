//! One field of many runs, in no more memory than its values need.

use std::borrow::Cow;

use super::{range, vectorized};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column(Values);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Values {
    Same(u32),
    /// Neighbouring runs have ids and times that lie close together, and few names.
    Near {
        least: u32,
        offsets: Box<[u16]>,
    },
    Each(Box<[u32]>),
}

impl Default for Column {
    fn default() -> Column {
        Column::same(0)
    }
}

impl Column {
    pub fn same(value: u32) -> Column {
        Column(Values::Same(value))
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> u32 {
        match &self.0 {
            Values::Same(value) => *value,
            Values::Near { least, offsets } => least + u32::from(offsets[row]),
            Values::Each(each) => each[row],
        }
    }

    /// Sets one value, in a column of `len` rows.
    pub fn set(&mut self, row: usize, value: u32, len: usize) {
        if self.get(row) != value {
            let mut each = std::mem::take(self).into_rows(len);
            each[row] = value;
            self.0 = Values::Each(each.into());
        }
    }

    /// The value of every row, if the column is known to hold only one.
    pub fn constant(&self) -> Option<u32> {
        if let Values::Same(value) = self.0 { Some(value) } else { None }
    }

    pub fn contains(&self, value: u32) -> bool {
        match &self.0 {
            Values::Near { least, offsets } => {
                u16::try_from(value.wrapping_sub(*least)).is_ok_and(|offset| offsets.contains(&offset))
            }
            _ => self.values().contains(&value),
        }
    }

    /// Every value that occurs, some perhaps repeatedly.
    pub fn values(&self) -> Cow<'_, [u32]> {
        match &self.0 {
            Values::Same(value) => std::slice::from_ref(value).into(),
            Values::Near { least, offsets } => offsets.iter().map(|&offset| least + u32::from(offset)).collect(),
            Values::Each(each) => each[..].into(),
        }
    }

    /// The rows, in a column of `len` rows.
    pub fn rows(&self, len: usize) -> Cow<'_, [u32]> {
        self.constant().map_or_else(|| self.values(), |value| vec![value; len].into())
    }

    /// The same, if possible without a copy.
    pub fn into_rows(self, len: usize) -> Vec<u32> {
        if let Values::Each(each) = self.0 { each.into() } else { self.rows(len).into_owned() }
    }

    /// The column with `change` applied to every value.
    pub fn map(self, change: impl FnMut(u32) -> u32) -> Column {
        self.values().iter().copied().map(change).collect()
    }

    /// Halves the memory of a column that is to be kept, if its values allow.
    pub fn shrink(&mut self) {
        let Values::Each(each) = &self.0 else { return };
        let (least, most) = vectorized!(range(each.iter().copied()));
        if most - least <= u16::MAX.into() {
            self.0 = Values::Near { least, offsets: each.iter().map(|value| (value - least) as u16).collect() };
        }
    }
}

impl From<Vec<u32>> for Column {
    fn from(each: Vec<u32>) -> Column {
        let first = each.first().copied().unwrap_or(0);
        // A loop that could stop after each value would not be vectorized.
        let all_same = each.chunks(64).all(|some| some.iter().fold(0, |other, value| other | (value ^ first)) == 0);
        Column(if all_same { Values::Same(first) } else { Values::Each(each.into()) })
    }
}

impl FromIterator<u32> for Column {
    fn from_iter<I: IntoIterator<Item = u32>>(values: I) -> Column {
        Column::from(Vec::from_iter(values))
    }
}
