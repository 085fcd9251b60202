//! The sums of each group and period that has any.

use super::figures::Extras;
use super::keys::Level;

#[derive(Default)]
pub struct Cells {
    pub slots: Level,
    pub width: usize,
    pub sums: Vec<i128>,
    pub doubts: Vec<u64>,
    pub extras: Vec<Extras>,
    /// For each group, the period that most runs now lie in, and its slot.
    pub latest: Vec<(u32, u32)>,
}

impl Cells {
    pub fn new(width: usize) -> Cells {
        Cells { width, ..Cells::default() }
    }

    #[inline(always)]
    pub fn slot(&mut self, group: u32, period: usize) -> usize {
        let slot = self.slots.number(group, period as u32) as usize;
        if slot == self.doubts.len() {
            self.doubts.push(0);
            self.sums.resize(self.sums.len() + self.width, 0);
        }
        slot
    }

    pub fn make_latest(&mut self, group: u32, period: usize) {
        self.latest.resize(self.latest.len().max(group as usize + 1), (u32::MAX, 0));
        self.latest[group as usize] = (period as u32, self.slot(group, period) as u32);
    }

    pub fn extras(&mut self, group: u32, period: usize) -> &mut Extras {
        let slot = self.slot(group, period);
        self.extras.resize_with(self.extras.len().max(slot + 1), Extras::default);
        &mut self.extras[slot]
    }
}
