//! Numbering combinations of values densely, so that they can index tables.

use crate::model::Map;

/// The table of a level has no more places than this.
const TABLE_BITS: u32 = 20;

/// Numbers the pairs of a parent, which is a dense number itself, and any value.
///
/// Where both are small, a table remembers the answer. Otherwise a parent nearly always comes with the value it came
/// with last, so that is tried before the hash map is.
#[derive(Default)]
pub struct Level {
    /// One more than the number, by parent and then by value. Values take `value_bits`.
    table: Vec<u32>,
    value_bits: u32,
    recent: Vec<Recent>,
    others: Map<(u32, u32), u32>,
    pairs: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
struct Recent {
    value: u32,
    number: u32,
    /// The parent has come with more than one value, so all of its pairs are in the map.
    is_mapped: bool,
}

const UNSEEN: Recent = Recent { value: u32::MAX, number: u32::MAX, is_mapped: false };

impl Level {
    #[inline(always)]
    pub fn number(&mut self, parent: u32, value: u32) -> u32 {
        match self.place(parent, value).and_then(|place| self.table.get(place)) {
            Some(&known) if known != 0 => known - 1,
            _ => self.look_up(parent, value),
        }
    }

    #[inline(always)]
    fn place(&self, parent: u32, value: u32) -> Option<usize> {
        (value >> self.value_bits == 0).then_some((parent as usize) << self.value_bits | value as usize)
    }

    fn look_up(&mut self, parent: u32, value: u32) -> u32 {
        let number = match self.recent.get(parent as usize) {
            Some(recent) if recent.value == value && recent.number != u32::MAX => recent.number,
            _ => self.look_up_in_map(parent, value),
        };
        let bits = u32::BITS - value.leading_zeros();
        if bits > self.value_bits && self.recent.len() << bits <= 1 << TABLE_BITS {
            self.value_bits = bits;
            self.table.clear();
        }
        if let Some(place) = self.place(parent, value).filter(|&place| place < 1 << TABLE_BITS) {
            self.table.resize(self.table.len().max(place + 1), 0);
            self.table[place] = number + 1;
        }
        number
    }

    fn look_up_in_map(&mut self, parent: u32, value: u32) -> u32 {
        if self.recent.len() <= parent as usize {
            self.recent.resize(parent as usize + 1, UNSEEN);
        }
        let (recent, next) = (&mut self.recent[parent as usize], self.pairs.len() as u32);
        let is_first = recent.number == u32::MAX;
        if !is_first && !recent.is_mapped {
            self.others.insert((parent, recent.value), recent.number);
        }
        let number = if is_first { next } else { *self.others.entry((parent, value)).or_insert(next) };
        if number == next {
            self.pairs.push((parent, value));
        }
        *recent = Recent { value, number, is_mapped: !is_first };
        number
    }

    pub fn pair(&self, number: u32) -> (u32, u32) {
        self.pairs[number as usize]
    }
}

/// Numbers tuples, a column at a time. The first column must be dense, as the ids of names are.
#[derive(Default)]
pub struct Keys {
    levels: Vec<Level>,
}

impl Keys {
    /// Numbers the tuples that `columns` make, one for each row. Every call must give as many columns.
    pub fn number(&mut self, mut first: Vec<u32>, others: impl IntoIterator<Item = Vec<u32>>) -> Vec<u32> {
        for (depth, column) in others.into_iter().enumerate() {
            if self.levels.len() <= depth {
                self.levels.push(Level::default());
            }
            let level = &mut self.levels[depth];
            first.iter_mut().zip(column).for_each(|(number, value)| *number = level.number(*number, value));
        }
        first
    }

    /// The tuple with this number, from its last value to its first.
    pub fn reversed(&self, mut number: u32) -> impl Iterator<Item = u32> + '_ {
        let levels = self.levels.iter().rev().map(Some).chain([None]);
        levels.map(move |level| {
            let value;
            (number, value) = level.map_or((0, number), |level| level.pair(number));
            value
        })
    }
}
