//! The typed question, and what a source has to supply to answer it.

mod needs;
mod question;
pub mod sreport;
pub mod when;

pub use needs::{Needs, Topics};
pub use question::{Compare, Extra, Filters, Group, Question, Unit};

/// Why a question cannot be asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a valid time. Write it like 2026-03-14, 2026-03-14T09:30:00, 03/14/26, today or now-2weeks")]
    Time(String),
    #[error(
        "{0:?} is not a period. Write it like 2026, FY2026, 2026-Q1, 2026-03, 2026-W12, 2026-03-14, yesterday, \
         last-week or this-month"
    )]
    Period(String),
    #[error("the window is empty: it starts at {start} and ends at {end}. A date alone means the start of that day")]
    EmptyWindow { start: String, end: String },
    #[error("{0:?} is not a time zone. Give an IANA name, such as Europe/Berlin or UTC")]
    Zone(String),
    #[error("{0}")]
    Conflict(&'static str),
}

/// The most rows that one result may have.
pub const MAX_ROWS: usize = 20_000_000;
