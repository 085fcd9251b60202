//! The lines of a statement.

use std::collections::BTreeMap;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use crate::model::Time;

/// Quantities are resource-seconds in 1024ths, so that memory in GiB is a whole number too.
const PER_HOUR: i128 = 1024 * 3600;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LineKind {
    Usage,
    Free,
    IdleReservation,
    Credit,
}

/// What a line is for. Charges with the same item make one line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Item {
    pub account: String,
    /// The start of the closed period that the line adjusts.
    pub adjusts: Option<u32>,
    pub kind: LineKind,
    /// As `--tres` spells it.
    pub resource: String,
    /// What else tells the price apart, or the reason for a credit.
    pub detail: String,
    pub price: Option<Decimal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub item: Item,
    pub quantity: i128,
    pub amount: Decimal,
    /// An adjustment has none.
    pub parts: Vec<Part>,
}

/// What one run, or one user, adds to a line. The cluster and the start tell where its account then lay in the tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub cluster: String,
    pub start: Time,
    pub job: String,
    pub user: String,
    pub quantity: i128,
    pub amount: Decimal,
}

impl Line {
    pub const PER_HOUR: i128 = PER_HOUR;

    /// Rounds the whole once, and shares the result out so that the parts sum to it. Nothing if it overflows.
    pub(super) fn priced(item: Item, mut parts: Vec<Part>, decimals: u32) -> Option<Line> {
        let price = item.price.unwrap_or_default();
        let (mut quantity, mut amount) = (0, Decimal::new(0, decimals));
        for part in &mut parts {
            quantity += part.quantity;
            let before = std::mem::replace(&mut amount, cost(quantity, price, decimals)?);
            part.amount = fixed(amount - before, decimals);
        }
        Some(Line { item, quantity, amount, parts })
    }

    /// The line with only the parts that pass `keep`, if any does.
    pub fn narrowed(mut self, keep: impl Fn(&Part) -> bool) -> Option<Line> {
        self.parts.retain(keep);
        self.quantity = self.parts.iter().map(|part| part.quantity).sum();
        self.amount = fixed(self.parts.iter().map(|part| part.amount).sum(), self.amount.scale());
        (!self.parts.is_empty()).then_some(self)
    }
}

/// Rounds half up.
fn cost(quantity: i128, price: Decimal, decimals: u32) -> Option<Decimal> {
    let divisor = PER_HOUR * 10i128.pow(price.scale());
    let exact = quantity.checked_mul(price.mantissa())?.checked_mul(10i128.pow(decimals))?;
    let units = exact.checked_add(divisor / 2)? / divisor;
    // Far below what a decimal holds, so that no sum of lines can overflow.
    (units < 1 << 70).then(|| Decimal::from_i128_with_scale(units, decimals))
}

/// The amount with exactly so many decimals.
pub(super) fn fixed(amount: Decimal, decimals: u32) -> Decimal {
    let mut amount = if amount.is_zero() { Decimal::ZERO } else { amount };
    amount.rescale(decimals);
    amount
}

/// The lines that take what was `billed` for the period that began at `period` to what is `due` for it now.
pub fn adjustments<'a>(period: u32, due: &[Line], billed: impl Iterator<Item = &'a Line>, decimals: u32) -> Vec<Line> {
    let mut changes: BTreeMap<Item, (i128, Decimal)> = BTreeMap::new();
    let mut add = |line: &Line, sign: i8| {
        let change = changes.entry(Item { adjusts: Some(period), ..line.item.clone() }).or_default();
        *change = (change.0 + line.quantity * i128::from(sign), change.1 + line.amount * Decimal::from(sign));
    };
    due.iter().for_each(|line| add(line, 1));
    billed.for_each(|line| add(line, -1));
    let line = |(item, (quantity, amount))| Line { item, quantity, amount: fixed(amount, decimals), parts: Vec::new() };
    changes.into_iter().filter(|(_, (quantity, amount))| *quantity != 0 || !amount.is_zero()).map(line).collect()
}
