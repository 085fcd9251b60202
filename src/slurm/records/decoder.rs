//! Decoding one block of cells.

use super::allocation::Allocations;
use super::cache::{Cache, Key, SHORT, Table};
use super::steps::Steps;
use super::times::Times;
use super::{PLAIN, Reading, Remarks};
use crate::model::names::EMPTY;
use crate::model::{Batch, Column, Field, Fields, JobId, Names, Resources, hostlist, mark, state, vectorized};
use crate::slurm::table::{self, Cell, Cells, Doubt, Layout, Row};
use crate::slurm::{Error, Fault, Problem, values};

/// The job rows of a block, and the faults found in them so far.
pub(super) struct Jobs<'a> {
    pub layout: &'a Layout,
    pub cells: &'a Cells,
    pub rows: Vec<Row>,
    pub faults: Vec<Fault>,
    pub remarks: Remarks,
}

impl Jobs<'_> {
    #[cold]
    pub fn fail(&mut self, row: Row, column: usize, problem: Problem) {
        let (doubt, value) = Doubt::of(self.cells.get(row, column));
        let problem = doubt.map_or(problem, Doubt::problem);
        self.faults.push(Fault::new(row.line as usize, &self.layout.titles[column], value.trim_ascii(), problem));
    }

    /// One value for each job, from `column`.
    #[inline(always)]
    pub fn column(&mut self, column: usize, mut read: impl FnMut(&[u8]) -> Result<u32, Problem>) -> Vec<u32> {
        let mut failures = Vec::new();
        let value = |&row: &Row| {
            read(self.cells.get(row, column)).unwrap_or_else(|problem| {
                failures.push((row, problem));
                0
            })
        };
        let values = self.rows.iter().map(value).collect();
        failures.into_iter().for_each(|(row, problem)| self.fail(row, column, problem));
        values
    }

    /// The same, where `read` is needed only once for each distinct cell.
    pub fn cached(
        &mut self,
        column: usize,
        cache: &mut Cache,
        read: impl Fn(&[u8]) -> Result<u32, Problem>,
    ) -> Vec<u32> {
        let mut sample = self.rows.iter().step_by(self.rows.len() / 16 + 1);
        let (mut values, missed) = match sample.all(|&row| self.cells.get(row, column).len() < 8 * SHORT) {
            true => self.look_up(column, &mut cache.short, &read),
            false => self.look_up(column, &mut cache.long, &read),
        };
        for job in missed {
            let (row, cells) = (self.rows[job], self.cells);
            match cache.get(cells.get(row, column), || read(cells.get(row, column))) {
                Ok(value) => values[job] = value,
                Err(problem) => self.fail(row, column, problem),
            }
        }
        values
    }

    /// The values, and the jobs whose cells are bad or make no key.
    fn look_up<const WORDS: usize>(
        &self,
        column: usize,
        table: &mut Table<WORDS>,
        read: &dyn Fn(&[u8]) -> Result<u32, Problem>,
    ) -> (Vec<u32>, Vec<usize>) {
        let (mut values, mut missed) = (vec![0; self.rows.len()], Vec::new());
        let cells = self.cells.column(&self.rows, column);
        let mut learn = |table: &mut Table<WORDS>, job: usize, cell: Cell| {
            let learnt =
                Key::new(cell).and_then(|key| read(cell.bytes()).ok().inspect(|&value| table.insert(key, value)));
            missed.extend(learnt.is_none().then_some(job));
            learnt.unwrap_or(0)
        };
        vectorized!(for (job, (cell, value)) in cells.zip(&mut values).enumerate() {
            *value = match Key::new(cell).and_then(|key| table.get(&key)) {
                Some(known) => known,
                None => learn(table, job, cell),
            };
        });
        (values, missed)
    }
}

/// A step's row, and the index of its job among the job rows.
pub(super) struct Step {
    pub row: Row,
    pub job: usize,
    pub is_batch: bool,
}

/// Decodes the blocks of one table on one thread.
pub struct Decoder<'a> {
    reading: Reading<'a>,
    layout: &'a Layout,
    plain: Vec<(Field, usize, Cache)>,
    lacks: Fields,
    times: Times,
    allocations: Allocations,
    steps: Steps,
}

impl<'a> Decoder<'a> {
    pub fn new(layout: &'a Layout, reading: Reading<'a>) -> Decoder<'a> {
        let wanted = PLAIN.iter().filter(|(field, _)| (reading.fields | Field::Cluster).has(*field));
        let plain = wanted.filter_map(|&(field, names)| Some((field, layout.find(names)?, Cache::default())));
        let others =
            [(Field::Submit, &["submit"][..]), (Field::Eligible, &["eligible"]), (Field::Tres, &["alloctres"])];
        Decoder {
            reading,
            layout,
            plain: plain.collect(),
            lacks: PLAIN
                .iter()
                .chain(&others)
                .filter(|(_, names)| layout.find(names).is_none())
                .map(|&(field, _)| field)
                .collect(),
            times: Times::new(layout, &reading),
            allocations: Allocations::new(layout),
            steps: Steps::new(layout, reading.fields),
        }
    }

    /// Hands the block's jobs to the sink.
    pub fn decode(&mut self, cells: &mut Cells) -> Result<Remarks, Error> {
        let Reading { names, fields, .. } = self.reading;
        let faults = std::mem::take(&mut cells.faults);
        let mut jobs = Jobs { layout: self.layout, cells, rows: Vec::new(), faults, remarks: Remarks::default() };
        let (mut batch, steps) = self.sort_rows(&mut jobs);
        for (field, column, cache) in &mut self.plain {
            let in_minutes = self.layout.find(&["timelimit"]) != Some(*column);
            batch[*field] = Column::from(match *field {
                Field::RawId | Field::ReservationId => jobs.column(*column, id_number),
                Field::Limit => jobs.column(*column, |cell| Ok(time_limit(cell, in_minutes))),
                field => jobs.cached(*column, cache, |cell| name(field, cell, names)),
            });
        }
        self.times.decode(&mut jobs, &mut batch);
        if let Some(column) = self.layout.find(&["associd"]) {
            let lacking =
                jobs.rows.iter().enumerate().filter(|&(_, &row)| table::trim(jobs.cells.get(row, column)) == b"0");
            lacking.for_each(|(job, _)| batch.add_mark(job, mark::UNASSOCIATED));
        }
        if fields.has(Field::Tres) {
            self.allocations.decode(&mut jobs, &mut batch, names);
        }
        self.steps.decode(&mut jobs, &steps, &mut batch, names);

        let Jobs { rows, mut faults, mut remarks, .. } = jobs;
        faults.sort_by_key(|fault| fault.line);
        faults.dedup_by_key(|fault| fault.line);
        if !faults.is_empty() {
            batch = batch
                .filter(|job| faults.binary_search_by_key(&(rows[job].line as usize), |fault| fault.line).is_err());
        }
        (remarks.jobs, remarks.bad, remarks.lacks) = (batch.len(), faults.len(), self.lacks);
        remarks.first_bad = faults.into_iter().next();
        (self.reading.sink)(batch).map_err(Error::Sink)?;
        Ok(remarks)
    }

    /// Tells jobs from steps and from rows that are no record.
    fn sort_rows(&self, jobs: &mut Jobs) -> (Batch, Vec<Step>) {
        let (layout, cells) = (self.layout, jobs.cells);
        let column = layout.find(&["jobid", "jobidraw"]).expect("the columns were checked");
        let (is_raw, raw_column) = (!layout.has("jobid"), layout.find(&["jobidraw"]));
        // Steps have neither of these.
        let owner = layout.find(&["user", "partition"]);
        let is_owned = |row: Row| !cells.optional(row, owner).is_empty();
        let (mut numbers, mut parts) = (Vec::with_capacity(cells.rows.len()), Vec::with_capacity(cells.rows.len()));
        let (mut steps, mut previous) = (Vec::new(), None);
        jobs.rows.reserve(cells.rows.len());
        for (&row, cell) in cells.rows.iter().zip(cells.column(&cells.rows, column)) {
            let parsed = JobId::parse_prefix(cell.onwards).and_then(|(id, rest)| {
                let step = cell.onwards.get(cell.onwards.len() - rest.len()..cell.length)?;
                step.first().is_none_or(|&byte| byte == b'.').then_some((id, step))
            });
            let Some((id, step)) = parsed.or_else(|| odd_id(cell.bytes(), cells.optional(row, raw_column))) else {
                self.reject(jobs, row, column);
                continue;
            };
            let follows_job = previous == Some(id);
            // A spreadsheet turns step 7.0 into 7.
            let lost_suffix = follows_job && !is_owned(row) && jobs.rows.last().is_some_and(|&job| is_owned(job));
            if step.is_empty() && !lost_suffix {
                let id = if is_raw { JobId::raw(id.number) } else { id };
                numbers.push(id.number);
                parts.push(id.part);
                jobs.rows.push(row);
            } else if step.trim_ascii_end() == b".0" && !follows_job && is_owned(row) {
                jobs.fail(row, column, Problem::JobAsStep);
            } else {
                jobs.remarks.steps += 1;
                if follows_job && self.steps.are_needed() {
                    steps.push(Step { row, job: jobs.rows.len() - 1, is_batch: step.starts_with(b".b") });
                }
                continue;
            }
            previous = step.is_empty().then_some(id);
        }
        let mut batch = Batch::new(jobs.rows.len());
        (batch[Field::Job], batch[Field::Part]) = (numbers.into(), parts.into());
        (batch, steps)
    }

    #[cold]
    fn reject(&self, jobs: &mut Jobs, row: Row, column: usize) {
        match table::odd_row(self.layout, jobs.cells, row) {
            table::OddRow::Noise => {}
            table::OddRow::OtherHeader(line) => {
                jobs.faults.push(Fault::new(row.line as usize, "", &line, Problem::OtherHeader))
            }
            table::OddRow::Record => jobs.fail(row, column, Problem::JobId),
        }
    }
}

/// An id with spaces or quotes around it, that of waiting tasks, or one that is cut off but still tells enough.
#[cold]
fn odd_id<'a>(cell: &'a [u8], raw: &'a [u8]) -> Option<(JobId, &'a [u8])> {
    let (doubt, text) = Doubt::of(cell);
    let whole = |text| JobId::parse_prefix(text).filter(|(_, rest)| rest.is_empty() || rest[0] == b'.');
    match doubt {
        None => whole(table::trim(text)),
        Some(Doubt::Cut) => {
            whole(table::trim(text)).or_else(|| whole(raw).map(|(id, step)| (JobId::raw(id.number), step)))
        }
        Some(Doubt::Shifted) => None,
    }
}

fn id_number(cell: &[u8]) -> Result<u32, Problem> {
    if table::trim(cell).is_empty() { Ok(0) } else { values::count(cell) }
}

/// A time limit in seconds. Words such as UNLIMITED and Partition_Limit give none.
pub(super) fn time_limit(cell: &[u8], in_minutes: bool) -> u32 {
    values::duration(cell).map_or(0, |limit| limit.saturating_mul(if in_minutes { 60 } else { 1 }))
}

/// Checks a cell and interns it.
pub(super) fn name(field: Field, cell: &[u8], names: &Names) -> Result<u32, Problem> {
    let text = match Doubt::of(cell) {
        (Some(Doubt::Cut), start) if field == Field::State => table::text(start)?,
        _ => table::text(cell)?,
    };
    let text = match field {
        _ if text.is_empty() => return Ok(if field == Field::Cluster { 0 } else { EMPTY }),
        Field::State => state::canonical(&text).ok_or(Problem::State)?.into(),
        // Slurm keeps these in lower case, so another case is somebody's typing.
        Field::Cluster | Field::Account | Field::Qos => text.to_lowercase().into(),
        // A star marks the WCKey that was given by default.
        Field::Wckey => text.trim_start_matches('*').to_owned().into(),
        Field::NodeList | Field::BatchNode if hostlist::count(&text)? == 0 => return Ok(EMPTY),
        Field::Tres | Field::ReqTres | Field::BatchTres => Resources::parse(&text).map(|_| text)?,
        _ => text,
    };
    Ok(names.intern(field, &text))
}
