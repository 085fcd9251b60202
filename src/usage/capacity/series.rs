//! What became of a capacity, period by period.

/// Resource-seconds. `allocated + by_others + down + reserved + idle = capacity + overcommitted`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Parts {
    pub capacity: i128,
    pub allocated: i128,
    pub by_others: i128,
    pub down: i128,
    pub reserved: i128,
    pub overcommitted: i128,
}

impl Parts {
    pub fn idle(&self) -> i128 {
        self.capacity + self.overcommitted - self.allocated - self.by_others - self.down - self.reserved
    }

    pub fn absorb(&mut self, other: &Parts) {
        self.capacity += other.capacity;
        self.allocated += other.allocated;
        self.by_others += other.by_others;
        self.down += other.down;
        self.reserved += other.reserved;
        self.overcommitted += other.overcommitted;
    }

    /// An estimated share may not fit its node. It then takes the place of unused time, in order, before it overcommits.
    pub(super) fn balance(&mut self) {
        let mut excess = (-self.idle()).max(0);
        for unused in [&mut self.reserved, &mut self.down] {
            let taken = excess.min(*unused);
            (*unused, excess) = (*unused - taken, excess - taken);
        }
        self.overcommitted += excess;
    }
}

/// One group's use of one resource.
#[derive(Clone, Debug, Default)]
pub struct Series {
    len: usize,
    /// Each part's amount in each period. Most nodes are never down or reserved, and then those lists stay empty.
    amounts: [Vec<i128>; 6],
    pub is_estimated: bool,
    /// A reservation holds nodes of unknown size, so its part of this resource is unknown.
    pub is_reserved_unknown: bool,
    /// Jobs ran on a node of unknown size, so only what is allocated is known.
    pub is_size_unknown: bool,
}

impl Series {
    pub fn new(periods: usize) -> Series {
        Series { len: periods, ..Series::default() }
    }

    pub fn get(&self, period: usize) -> Parts {
        let [capacity, allocated, by_others, down, reserved, overcommitted] =
            self.amounts.each_ref().map(|amounts| amounts.get(period).copied().unwrap_or(0));
        Parts { capacity, allocated, by_others, down, reserved, overcommitted }
    }

    pub fn periods(&self) -> impl ExactSizeIterator<Item = Parts> {
        (0..self.len).map(|period| self.get(period))
    }

    /// All periods together.
    pub fn total(&self) -> Parts {
        let mut total = Parts::default();
        self.periods().for_each(|parts| total.absorb(&parts));
        total
    }

    pub fn change(&mut self, period: usize, change: impl FnOnce(&mut Parts)) {
        let mut parts = self.get(period);
        change(&mut parts);
        let Parts { capacity, allocated, by_others, down, reserved, overcommitted } = parts;
        for (amounts, amount) in
            self.amounts.iter_mut().zip([capacity, allocated, by_others, down, reserved, overcommitted])
        {
            if amount != 0 || !amounts.is_empty() {
                amounts.resize(self.len, 0);
                amounts[period] = amount;
            }
        }
    }

    pub fn change_all(&mut self, change: impl Fn(&mut Parts)) {
        (0..self.len).for_each(|period| self.change(period, &change));
    }

    pub fn absorb(&mut self, other: Series) {
        self.is_estimated |= other.is_estimated;
        self.is_reserved_unknown |= other.is_reserved_unknown;
        self.is_size_unknown |= other.is_size_unknown;
        self.len = self.len.max(other.len);
        for (own, other) in self.amounts.iter_mut().zip(other.amounts) {
            if own.is_empty() {
                *own = other;
            } else {
                own.iter_mut().zip(other).for_each(|(own, other)| *own += other);
            }
        }
    }
}
