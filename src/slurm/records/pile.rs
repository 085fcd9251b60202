//! Keeping what a reader hands over.

use std::sync::{Mutex, MutexGuard};

use crate::model::Batch;

/// Batches that any thread may add to.
#[derive(Default)]
pub struct Pile(Mutex<Vec<Batch>>);

impl Pile {
    pub fn batches(&self) -> MutexGuard<'_, Vec<Batch>> {
        self.0.lock().expect("no thread panics while it holds the batches")
    }

    /// A reader's sink that adds to the pile.
    pub fn sink(&self) -> impl Fn(Batch) -> std::io::Result<()> + Sync {
        |mut batch| {
            batch.shrink();
            self.batches().push(batch);
            Ok(())
        }
    }

    pub fn take(&self) -> Vec<Batch> {
        std::mem::take(&mut self.batches())
    }
}
