//! What each job was allocated: from AllocTRES, or else put together from older columns.

use super::cache::Cache;
use super::decoder::{Jobs, name};
use crate::model::names::EMPTY;
use crate::model::{Batch, Field, Names, Resource, Resources};
use crate::slurm::table::{self, Doubt, Layout, Row};
use crate::slurm::{Fault, Problem, gres, values};

pub struct Allocations {
    tres: Option<usize>,
    /// The columns of CPUs, nodes and GRES.
    older: [Option<usize>; 3],
    whole: Cache,
    assembled: Cache,
}

impl Allocations {
    pub fn new(layout: &Layout) -> Allocations {
        let older =
            [&["alloccpus", "ncpus"][..], &["allocnodes", "nnodes"], &["allocgres"]].map(|names| layout.find(names));
        Allocations { tres: layout.find(&["alloctres"]), older, whole: Cache::default(), assembled: Cache::default() }
    }

    pub fn decode(&mut self, jobs: &mut Jobs, batch: &mut Batch, names: &Names) {
        let mut ids = match self.tres {
            Some(column) => jobs.cached(column, &mut self.whole, |cell| match Doubt::of(cell) {
                (Some(Doubt::Cut), _) => Ok(EMPTY),
                _ => name(Field::Tres, cell, names),
            }),
            None if self.older == [None; 3] => return,
            None => vec![EMPTY; batch.len()],
        };
        let has_gres = self.older[2].is_some();
        let mut key = Vec::new();
        for (job, id) in ids.iter_mut().enumerate().filter(|(_, id)| **id == EMPTY || has_gres) {
            let (row, start, end) = (jobs.rows[job], batch[Field::Start].get(job), batch[Field::End].get(job));
            if start == 0 {
                continue;
            }
            let [tres, cpus, nodes, gres] =
                [self.tres, self.older[0], self.older[1], self.older[2]].map(|column| jobs.cells.optional(row, column));
            if let (Some(Doubt::Cut), value) = Doubt::of(tres) {
                jobs.remarks
                    .first_cut
                    .get_or_insert_with(|| Fault::new(row.line as usize, "AllocTRES", value, Problem::Cut));
            } else if tres.is_empty() && self.tres.is_some() && end != 0 && end <= start {
                // Older versions give a job that was cancelled while it waited a Start at its End.
                batch.set(Field::Start, job, 0);
                continue;
            }
            key.clear();
            [tres, cpus, nodes, gres].iter().for_each(|cell| key.extend(cell.iter().chain(b"\n")));
            let columns = (self.tres, self.older);
            match self
                .assembled
                .get(&key, || assemble(jobs, row, columns).map(|set| names.intern(Field::Tres, &set.to_string())))
            {
                Ok(assembled) => *id = assembled,
                Err((column, problem)) => jobs.fail(row, column, problem),
            }
        }
        batch[Field::Tres] = ids.into();
    }
}

fn assemble(
    jobs: &Jobs,
    row: Row,
    (tres, [cpus, nodes, gres]): (Option<usize>, [Option<usize>; 3]),
) -> Result<Resources, (usize, Problem)> {
    let filled = |column: Option<usize>| column.filter(|_| !jobs.cells.optional(row, column).is_empty());
    let mut set = Resources::unknown();
    if let Some(column) = filled(tres) {
        let (doubt, cell) = Doubt::of(jobs.cells.get(row, column));
        let text = table::text(cell).map_err(|problem| (column, problem))?;
        set = match doubt {
            // The entries before the cut are whole. Typed GPUs come before the total, so the total tells that all are there.
            Some(_) => Resources::trusted(&format!("{},+", text.rsplit_once(',').map_or("", |(whole, _)| whole))),
            None => Resources::parse(&text).map_err(|problem| (column, problem.into()))?,
        };
    } else if filled(cpus).is_none() && (tres.is_some() || cpus.is_some()) {
        return Err((tres.or(cpus).unwrap_or(0), Problem::Blank));
    }
    for (resource, column) in [(Resource::CPU, cpus), (Resource::NODE, nodes)] {
        match filled(column)
            .filter(|_| set.listed(&resource).is_none())
            .map(|column| (column, values::whole(jobs.cells.get(row, column))))
        {
            Some((_, Ok(count))) => set.set(resource, count),
            Some((column, Err(problem))) if resource == Resource::CPU => return Err((column, problem)),
            _ => {}
        }
    }
    // A cut-off AllocGRES leaves the GPUs unknown.
    if let Some((column, Ok(list))) = gres.map(|column| (column, table::text(jobs.cells.get(row, column))))
        && set.get(&Resource::GPU) == 0
    {
        let mut generic = Resources::default();
        gres::add_list(&list, &mut generic).map_err(|problem| (column, problem))?;
        generic.iter().for_each(|(resource, count)| set.set(resource.clone(), count));
        if set.partial {
            set.add(Resource::GPU, 0);
        }
    }
    Ok(set)
}
