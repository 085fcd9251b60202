//! What a job consumed, and what its batch step held. Most of it is known only from the job's steps.

use super::cache::Cache;
use super::decoder::{Jobs, Step, name};
use crate::model::{Batch, Field, Fields, Names};
use crate::slurm::table::{Layout, Row, trim};
use crate::slurm::{Problem, values};

pub struct Steps {
    needed: bool,
    /// The columns of the batch step's node and resources, with their fields.
    batch_step: Vec<(Field, usize, Cache)>,
    cpu: Option<usize>,
    energy: Option<usize>,
    rss: Option<usize>,
    tasks: Option<usize>,
    memory: Option<usize>,
    gpu: Option<usize>,
    elapsed: Option<usize>,
}

impl Steps {
    pub fn new(layout: &Layout, fields: Fields) -> Steps {
        let column = |field, names: &[&str]| layout.find(names).filter(|_| fields.has(field));
        let batch_step = [(Field::BatchNode, "nodelist"), (Field::BatchTres, "alloctres")];
        Steps {
            needed: fields.has_any(Fields::FROM_STEPS),
            batch_step: batch_step
                .iter()
                .filter_map(|&(field, name)| Some((field, column(field, &[name])?, Cache::default())))
                .collect(),
            cpu: column(Field::CpuUsed, &["totalcpu"]),
            energy: column(Field::Energy, &["consumedenergyraw"]),
            rss: column(Field::PeakMemory, &["maxrss"]),
            tasks: column(Field::PeakMemory, &["ntasks"]),
            memory: column(Field::PeakMemory, &["tresusageintot"]),
            gpu: column(Field::GpuBusy, &["tresusageintot"]),
            elapsed: column(Field::GpuBusy, &["elapsedraw", "elapsed"]),
        }
    }

    pub fn are_needed(&self) -> bool {
        self.needed
    }

    pub fn decode(&mut self, jobs: &mut Jobs, steps: &[Step], batch: &mut Batch, names: &Names) {
        if self.cpu.is_some() || self.energy.is_some() {
            for job in 0..batch.len() {
                let row = jobs.rows[job];
                batch.set_wide(Field::CpuUsed, job, figure(jobs, row, self.cpu, values::milliseconds));
                batch.set_wide(Field::Energy, job, figure(jobs, row, self.energy, joules));
            }
        }
        for steps in steps.chunk_by(|a, b| a.job == b.job) {
            let job = steps[0].job;
            let (mut cpu, mut peak, mut busy) = (0u64, 0, None);
            for &Step { row, is_batch, .. } in steps {
                for (field, column, cache) in self.batch_step.iter_mut().filter(|_| is_batch) {
                    // A batch step that cannot be read only leaves the shares an estimate.
                    let cell = jobs.cells.get(row, *column);
                    batch.set(*field, job, cache.get(cell, || name(*field, cell, names)).unwrap_or(0));
                }
                cpu = cpu.saturating_add(figure(jobs, row, self.cpu, values::milliseconds));
                // TRESUsageInTot sums the peaks of all tasks, where MaxRSS gives only the largest.
                let (largest, tasks) =
                    (figure(jobs, row, self.rss, values::whole), figure(jobs, row, self.tasks, values::whole));
                let summed =
                    usage(jobs.cells.optional(row, self.memory), b"mem=").unwrap_or(largest.saturating_mul(tasks));
                peak = peak.max(summed).max(largest);
                if let Some(percent) = usage(jobs.cells.optional(row, self.gpu), b"gres/gpuutil=") {
                    let seconds = figure(jobs, row, self.elapsed, values::milliseconds) / 1000;
                    busy = Some(percent.saturating_mul(seconds).saturating_add(busy.unwrap_or(1)));
                }
            }
            if batch.wide(Field::CpuUsed, job) == 0 {
                batch.set_wide(Field::CpuUsed, job, cpu);
            }
            batch.set_wide(Field::PeakMemory, job, peak);
            batch.set_wide(Field::GpuBusy, job, busy.unwrap_or(0));
        }
    }
}

/// A reading, or zero where there is none.
fn figure(jobs: &mut Jobs, row: Row, column: Option<usize>, read: fn(&[u8]) -> Result<u64, Problem>) -> u64 {
    match (column, jobs.cells.optional(row, column)) {
        (None, _) | (_, b"" | b"INVALID" | b"16?") => 0,
        (Some(column), cell) => read(cell).unwrap_or_else(|problem| {
            jobs.fail(row, column, problem);
            0
        }),
    }
}

/// Where Slurm gathered no energy, it may print one of its "no value" numbers.
fn joules(cell: &[u8]) -> Result<u64, Problem> {
    if cell.len() >= 20 || cell == b"4294967294" { Ok(0) } else { values::whole(cell) }
}

fn usage(list: &[u8], key: &[u8]) -> Option<u64> {
    list.split(|&byte| byte == b',').find_map(|entry| values::whole(trim(entry).strip_prefix(key)?).ok())
}
