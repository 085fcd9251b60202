//! Closed periods, as one JSON file each. A file is written once and never changes.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Ledger, Writer};
use crate::model::Span;

const FOLDER: &str = "invoices";

fn file(period: Span) -> PathBuf {
    Path::new(FOLDER).join(format!("{}-{}.json", period.start, period.end))
}

impl Ledger {
    /// The closed periods, oldest first.
    pub fn closed_periods(&self) -> Result<Vec<Span>, Error> {
        let period = |name: &String| {
            let (start, end) = name.strip_suffix(".json")?.split_once('-')?;
            Some(Span::new(start.parse().ok()?, end.parse().ok()?))
        };
        let mut periods: Vec<Span> = self.list(Path::new(FOLDER))?.iter().filter_map(period).collect();
        periods.sort();
        Ok(periods)
    }

    pub fn closed<T: DeserializeOwned>(&self, period: Span) -> Result<T, Error> {
        self.read_json(&file(period))?.ok_or_else(|| Error::damaged(&self.root().join(file(period)), "it is missing"))
    }
}

impl Writer {
    pub fn close(&self, period: Span, invoice: &impl Serialize) -> Result<(), Error> {
        self.write(&file(period), &serde_json::to_vec(invoice).expect("an invoice has only text for keys"))
    }
}
