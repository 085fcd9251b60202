//! What is counted for each second of a run.

use super::shares::Share;
use crate::model::{ClusterFacts, Facts, Field, Names, Resource, Resources, Run, Time};

/// One of the runs that are alike in all that a meter looks at.
pub struct Sample<'a> {
    pub run: &'a Run,
    pub names: &'a Names,
    pub cluster: &'a ClusterFacts,
    /// AllocTRES as Slurm has it.
    pub recorded: &'a Resources,
}

/// Turns a share of a run into rates. The kernel asks once for each distinct kind of run, and multiplies by time.
pub trait Meter: Sync {
    /// How many rates it gives.
    fn width(&self) -> usize;

    /// The fields, besides AllocTRES, on which the rates depend.
    fn fields(&self) -> Vec<Field> {
        Vec::new()
    }

    /// The moments at which the rates of new runs change.
    fn changes(&self, _: &Facts) -> Vec<Time> {
        Vec::new()
    }

    fn looks_at(&self, resource: &Resource) -> bool;

    /// Whether GPUs with no recorded type should take that of their nodes.
    fn needs_gpu_types(&self) -> bool {
        false
    }

    /// Whether a rate stops while the job is suspended.
    fn pauses(&self, _rate: usize) -> bool {
        false
    }

    /// Fills `rates`, and returns one bit for each that is unknown.
    fn rate(&self, sample: &Sample, share: &Share, rates: &mut [i128]) -> u64;
}

/// The allocated count of each resource. With `bounds`, all the least possible follow, then all the most.
pub struct Counts {
    pub resources: Vec<Resource>,
    pub bounds: bool,
}

impl Meter for Counts {
    fn width(&self) -> usize {
        self.resources.len() * if self.bounds { 3 } else { 1 }
    }

    fn looks_at(&self, resource: &Resource) -> bool {
        self.resources.iter().any(|counted| counted == resource || (counted.is_gpu() && resource.is_gpu()))
    }

    fn needs_gpu_types(&self) -> bool {
        self.resources.iter().any(|resource| resource.gpu_type().is_some())
    }

    fn pauses(&self, rate: usize) -> bool {
        self.resources[rate % self.resources.len()] == Resource::CPU
    }

    fn rate(&self, sample: &Sample, share: &Share, rates: &mut [i128]) -> u64 {
        let bound = |which: usize| share.bounds.as_ref().map_or(&share.held, |bounds| &bounds[which]);
        for (rates, set) in rates.chunks_mut(self.resources.len()).zip([&share.held, bound(0), bound(1)]) {
            rates.iter_mut().zip(&self.resources).for_each(|(rate, resource)| *rate = set.get(resource).into());
        }
        let unknown = self.resources.iter().enumerate().filter(|(_, resource)| !sample.recorded.knows(resource));
        unknown.fold(0, |bits, (index, _)| bits | 1 << index)
    }
}
