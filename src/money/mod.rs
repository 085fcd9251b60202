//! Usage as money: the rate card, and the lines that it gives. Money is decimal, and is rounded once for each line.

mod card;
mod charges;
mod statement;

pub use card::{Budget, Card, Limit};
pub use charges::Pricing;
pub use statement::{Item, Line, LineKind, Part, adjustments};

use crate::usage;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Usage(#[from] usage::Error),
    #[error("{file}, line {line}{}: {why}. docs/billing.md describes the rate card", if key.is_empty() { String::new() } else { format!(", key `{key}`") })]
    Card { file: String, line: usize, key: String, why: String },
    #[error(
        "usage is unpriced: {file} has no price for {what} on {date}. Add a [[price]] for it, with per_hour = 0 if it is free"
    )]
    Unpriced { file: String, what: String, date: String },
    #[error("{file}: the prices on lines {} and {} both apply to {what}, and neither is more specific. Add one for exactly that", lines[0], lines[1])]
    Ambiguous { file: String, lines: [usize; 2], what: String },
    #[error(
        "reservation {0} is not for exactly one account, so it is not clear who pays for its idle time. Give an [[idle_reservation]] with `reservation` and `account`"
    )]
    NoPayer(String),
    #[error("an amount is too large to be money. Check the prices in {0}")]
    TooLarge(String),
}
