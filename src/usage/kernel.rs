//! The one loop that every usage figure comes from.

use std::ops::Range;

use smallvec::SmallVec;

use super::cells::Cells;
use super::figures::{Figures, Total, efficiency};
use super::keys::{Keys, Level};
use super::places::Place;
use super::shapes::{ESTIMATED, Shapes};
use super::{Contribution, Error, List, Plan, Selector, Witness, derived};
use crate::model::field::Kind;
use crate::model::names::{ABSENT, EMPTY, Memo};
use crate::model::suspension::Suspension;
use crate::model::{Batch, Field, Fields, Periods, Set, Span, mark, vectorized};
use crate::query::{Extra, MAX_ROWS};
use crate::source::Data;

/// Few enough for their tables to stay in the processor's cache.
const OPEN_JOB_ROWS: usize = 1 << 13;

/// Whether a key is of a share, not of the whole run.
fn is_of_share(field: &Field) -> bool {
    matches!(field, Field::Node | Field::GpuType)
}

#[inline(always)]
fn accumulate(sums: &mut [i128], rates: &[i128], seconds: u32) {
    sums.iter_mut().zip(rates).for_each(|(sum, rate)| *sum += rate * i128::from(seconds));
}

/// One thread's sums.
pub struct Tally<'a> {
    plan: Plan<'a>,
    data: &'a Data,
    periods: &'a Periods,
    selector: Selector<'a>,
    shapes: Shapes<'a>,
    groups: Keys,
    /// Numbers a run's group with a share's node, and that with its GPU type.
    by_node: Option<Level>,
    by_gpu_type: Option<Level>,
    share_filter: Option<ShareFilter<'a>>,
    cells: Cells,
    /// The rows that have left `cells`.
    packed: List,
    witness: Witness,
}

/// `-N` and `--gpu-type`, which keep only some shares of a run.
struct ShareFilter<'a> {
    lists: [(Field, Set<&'a str>, Memo<bool>); 2],
}

impl<'a> Tally<'a> {
    pub fn new(plan: Plan<'a>, data: &'a Data, periods: &'a Periods) -> Tally<'a> {
        let mut shapes = Shapes::new(&data.names, &data.facts, plan.meter, plan.cut());
        shapes.sizes = (plan.extra_fields() != Fields::default()).then(Vec::new);
        let lists = [(Field::Node, &plan.filters.nodes), (Field::GpuType, &plan.filters.gpu_types)];
        let filter = || ShareFilter {
            lists: lists.map(|(field, names)| (field, names.iter().map(String::as_str).collect(), Memo::default())),
        };
        Tally {
            plan,
            data,
            periods,
            selector: Selector::new(data, plan.filters),
            shapes,
            groups: Keys::default(),
            by_node: plan.by.contains(&Field::Node).then(Level::default),
            by_gpu_type: plan.by.contains(&Field::GpuType).then(Level::default),
            share_filter: lists.iter().any(|(_, names)| !names.is_empty()).then(filter),
            cells: Cells::new(plan.meter.width()),
            packed: List::default(),
            witness: Witness {
                accounts: vec![Default::default(); if plan.explain { plan.meter.width() } else { 0 }],
                ..Witness::default()
            },
        }
    }

    /// The fields that key a whole run, and whether a column of zeros goes first because theirs is not dense.
    fn run_fields(&self) -> (Vec<Field>, bool) {
        let fields: Vec<Field> = self.plan.by.iter().copied().filter(|field| !is_of_share(field)).collect();
        let is_dense = fields.first().is_some_and(|field| field.kind() == Kind::Name);
        (fields, !is_dense)
    }

    pub fn add(&mut self, batch: &Batch) -> Result<(), Error> {
        let has_extras = self.shapes.sizes.is_some();
        let rows = self.selector.rows(batch, self.periods.window(), has_extras)?;
        if rows.is_empty() {
            return Ok(());
        }
        let cut = self.plan.cut();
        if cut.by_node && derived::gather(batch, Field::NodeList, &rows).contains(&ABSENT) {
            return Err(self.data.lacking(Field::NodeList).into());
        }
        let (fields, needs_zeros) = self.run_fields();
        let columns = fields.iter().map(|&field| self.selector.columns.get(batch, field, &rows));
        let mut columns = needs_zeros.then(|| vec![0; rows.len()]).into_iter().chain(columns);
        let groups = self.groups.number(columns.next().expect("there is a first column"), columns);
        let (kinds, places) = self.shapes.of(batch, &rows);

        let is_plain = !(cut.by_node || has_extras || self.plan.explain || self.share_filter.is_some());
        let others = match self.cells.width {
            _ if !is_plain => (0..rows.len() as u32).collect(),
            1 => self.add_usual::<1>(batch, &rows, &groups, &kinds),
            2 => self.add_usual::<2>(batch, &rows, &groups, &kinds),
            _ => self.add_usual::<0>(batch, &rows, &groups, &kinds),
        };
        let mut hint = 0;
        for index in others.into_iter().map(|index| index as usize) {
            let (row, parts) = (rows[index] as usize, self.shapes.kinds[kinds[index] as usize].clone());
            let suspension = Suspension::of(batch, row, &self.data.names);
            if is_plain && !cut.by_gpu_type {
                self.add_part(groups[index], parts.start as usize, batch.held(row), suspension.as_ref(), &mut hint);
            } else {
                self.add_shares(batch, row, groups[index], (parts, places.get(index)), suspension.as_ref(), &mut hint)?;
            }
            if self.cells.doubts.len() > MAX_ROWS {
                break;
            }
        }
        // Other groups are met again and again, but a job hardly ever is.
        if self.plan.by.contains(&Field::Job) && self.cells.doubts.len() > OPEN_JOB_ROWS {
            self.pack();
        }
        if self.cells.doubts.len() + self.packed.len() > MAX_ROWS {
            return Err(Error::TooManyRows);
        }
        if self.share_filter.is_none() {
            self.witness.see(batch, &rows);
        }
        Ok(())
    }

    /// Adds the runs that are in one piece, were never suspended, and lie in the period that most of the batch does.
    /// Returns the indexes of the others. `WIDTH` is the meter's, so that its loop is unrolled, or else zero.
    #[inline(never)]
    fn add_usual<const WIDTH: usize>(
        &mut self,
        batch: &Batch,
        rows: &[u32],
        groups: &[u32],
        kinds: &[u32],
    ) -> Vec<u32> {
        let column = |field| match rows.len() == batch.len() {
            true => batch[field].rows(rows.len()),
            false => derived::gather(batch, field, rows).into(),
        };
        let (from, until, suspended) = (column(Field::From), column(Field::Until), column(Field::Suspended));
        let (window, width) = (self.periods.window(), if WIDTH == 0 { self.cells.width } else { WIDTH });
        let period = self.periods.index(from[rows.len() / 2]);
        let edges = self.periods.span(period);
        // Zero stands for a run that is not a usual one.
        let mut seconds = vec![0; rows.len()];
        vectorized!(for (seconds, ((&start, &end), &suspended)) in
            seconds.iter_mut().zip(from.iter().zip(&*until).zip(&*suspended))
        {
            let inside = Span::new(start, end).clip(window);
            let is_usual = (edges.start <= inside.start) & (inside.end <= edges.end) & (suspended == 0);
            *seconds = inside.seconds() * u32::from(is_usual);
        });

        let typed: Vec<u32>;
        let groups = match &mut self.by_gpu_type {
            Some(level) => {
                let group = |((&group, &kind), seconds): ((&u32, &u32), &mut u32)| {
                    let parts = &self.shapes.kinds[kind as usize];
                    *seconds *= u32::from(parts.len() == 1);
                    level.number(group, self.shapes.parts[parts.start as usize].gpu_type)
                };
                typed = groups.iter().zip(kinds).zip(&mut seconds).map(group).collect();
                &typed
            }
            None => groups,
        };
        let (mut others, mut next, has_doubts) = (Vec::new(), 0, self.shapes.has_doubts);
        loop {
            let Cells { sums, doubts, latest, .. } = &mut self.cells;
            let (sums, doubts, latest) = (&mut sums[..], &mut doubts[..], &latest[..]);
            let (ranges, parts, rates) = (&self.shapes.kinds[..], &self.shapes.parts[..], &self.shapes.rates[..]);
            for ((&group, &kind), &seconds) in groups[next..].iter().zip(&kinds[next..]).zip(&seconds[next..]) {
                match latest.get(group as usize) {
                    _ if seconds == 0 => others.push(next as u32),
                    Some(&(other, slot)) if other == period as u32 => {
                        let (slot, part) = (slot as usize, ranges[kind as usize].start as usize);
                        if has_doubts {
                            doubts[slot] |= parts[part].doubts;
                        }
                        accumulate(&mut sums[slot * width..][..width], &rates[part * width..][..width], seconds);
                    }
                    _ => break,
                }
                next += 1;
            }
            let Some(&group) = groups.get(next) else { return others };
            self.cells.make_latest(group, period);
        }
    }

    /// Usage: the rates of one part times the seconds that it was held in each period.
    #[inline(always)]
    fn add_part(&mut self, group: u32, part: usize, held: Span, suspension: Option<&Suspension>, hint: &mut usize) {
        let (cells, meter) = (&mut self.cells, self.plan.meter);
        let (width, doubts) = (cells.width, self.shapes.parts[part].doubts);
        let rates = &self.shapes.rates[part * width..][..width];
        self.periods.cut(held, hint, |period, span| {
            let slot = cells.slot(group, period);
            cells.doubts[slot] |= doubts;
            let sums = &mut cells.sums[slot * width..][..width];
            accumulate(sums, rates, span.seconds());
            if let Some(suspension) = suspension {
                let paused = sums.iter_mut().zip(rates).enumerate().filter(|&(index, _)| meter.pauses(index));
                paused.for_each(|(_, (sum, rate))| *sum -= rate * i128::from(suspension.within(span)));
            }
        });
    }

    fn add_shares(
        &mut self,
        batch: &Batch,
        row: usize,
        run_group: u32,
        (parts, place): (Range<u32>, Option<&Place>),
        suspension: Option<&Suspension>,
        hint: &mut usize,
    ) -> Result<(), Error> {
        let mut kept: SmallVec<usize, 4> = SmallVec::new();
        for index in parts.start as usize..parts.end as usize {
            let part = self.shapes.parts[index];
            let node = self
                .shapes
                .places
                .as_ref()
                .zip(place)
                .and_then(|(places, place)| places.nodes(place).get(part.node as usize));
            let node = node.copied().unwrap_or(EMPTY);
            if let Some(filter) = &mut self.share_filter
                && !filter.passes([node, part.gpu_type], self.data)?
            {
                continue;
            }
            let group = self.by_node.as_mut().map_or(run_group, |level| level.number(run_group, node));
            let group = self.by_gpu_type.as_mut().map_or(group, |level| level.number(group, part.gpu_type));
            self.add_part(group, index, batch.held(row), suspension, hint);
            if self.shapes.sizes.is_some() {
                self.add_extras(batch, row, group, index, kept.is_empty(), suspension)?;
            }
            kept.push(index);
        }
        if self.share_filter.is_some() && !kept.is_empty() {
            self.witness.see(batch, &[row as u32]);
        }
        self.explain(batch, row, &kept, suspension);
        Ok(())
    }

    fn add_extras(
        &mut self,
        batch: &Batch,
        row: usize,
        group: u32,
        part: usize,
        is_first: bool,
        suspension: Option<&Suspension>,
    ) -> Result<(), Error> {
        let (wants, held) = (|extra| self.plan.extras.contains(&extra), batch.held(row));
        let known = |field| Some(batch[field].get(row)).filter(|&value| value != ABSENT);
        let user = wants(Extra::Users).then(|| known(Field::User).ok_or_else(|| self.data.lacking(Field::User)));
        let user = user.transpose()?;
        if is_first && batch[Field::Continues].get(row) == 0 && self.periods.window().contains(held.start) {
            let extras = self.cells.extras(group, self.periods.index(held.start));
            extras.jobs += 1;
            // A run of no length is in no period below.
            extras.users.extend(user.filter(|_| held.is_empty()));
            let eligible = known(Field::Eligible).filter(|_| wants(Extra::Wait));
            extras.waits.extend(eligible.map(|eligible| held.start.saturating_sub(eligible)));
        }
        if user.is_some() {
            self.periods.cut(held, &mut 0, |period, _| self.cells.extras(group, period).users.extend(user));
        }
        if wants(Extra::Efficiency) || wants(Extra::Energy) {
            self.add_readings(batch, row, group, part, suspension);
        }
        Ok(())
    }

    /// Readings are for a whole run, so each period and share gets its part of them.
    fn add_readings(&mut self, batch: &Batch, row: usize, group: u32, part: usize, suspension: Option<&Suspension>) {
        let held = batch.held(row);
        let (weight, counts) = self.shapes.sizes.as_ref().map_or_else(Default::default, |sizes| sizes[part]);
        let running = held.seconds() - suspension.map_or(0, |suspension| suspension.within(held));
        let is_open = batch[Field::Marks].get(row) & mark::OPEN != 0;
        let pairs = efficiency(|field| batch.wide(field, row), is_open, counts, [running, held.seconds()]);
        let (seconds, joules) = (f64::from(held.seconds()), batch.wide(Field::Energy, row));
        self.periods.cut(held, &mut 0, |period, span| {
            let (extras, fraction) = (self.cells.extras(group, period), weight * f64::from(span.seconds()) / seconds);
            for (sum, (used, held)) in
                extras.efficiency.iter_mut().zip(pairs).filter_map(|(sum, pair)| Some((sum, pair?)))
            {
                *sum = (sum.0 + used * fraction, sum.1 + held * fraction);
            }
            if joules > 0 {
                *extras.joules.get_or_insert(0.0) += joules as f64 * fraction;
            }
        });
    }

    fn explain(&mut self, batch: &Batch, row: usize, parts: &[usize], suspension: Option<&Suspension>) {
        let (held, width) = (batch.held(row), self.cells.width);
        let inside = held.clip(self.periods.window());
        for (index, account) in self.witness.accounts.iter_mut().enumerate().filter(|_| !inside.is_empty()) {
            let rate_of = |part: &usize| self.shapes.rates[part * width + index];
            let rate: i128 = parts.iter().map(rate_of).sum();
            let paused = |span| {
                suspension.filter(|_| self.plan.meter.pauses(index)).map_or(0, |suspension| suspension.within(span))
            };
            let seconds = |span: Span| i128::from(span.seconds() - paused(span));
            if rate != 0 {
                let estimated = parts.iter().filter(|&&part| self.shapes.parts[part].doubts & ESTIMATED != 0);
                account.runs += 1;
                account.outside += rate * (seconds(held) - seconds(inside));
                account.suspended += rate * i128::from(paused(inside));
                account.estimated += estimated.map(rate_of).sum::<i128>() * seconds(inside);
                let (amount, job) = (rate * seconds(inside), batch.id(row));
                account.add(Contribution {
                    amount,
                    job,
                    from: held.start,
                    rate,
                    seconds: inside.seconds(),
                    suspended: paused(inside),
                });
            }
        }
    }

    pub fn finish(mut self) -> (List, Witness) {
        self.pack();
        (self.packed, Witness { gpu_types: self.shapes.gpu_types, ..self.witness })
    }

    /// Moves the sums so far to `packed`, and numbers groups afresh.
    fn pack(&mut self) {
        let (by, width) = (self.plan.by, self.cells.width);
        let mut extras = std::mem::take(&mut self.cells.extras).into_iter();
        let total = |slot: usize| {
            let (group, period) = self.cells.slots.pair(slot as u32);
            let (group, gpu_type) = self.by_gpu_type.as_ref().map_or((group, 0), |level| level.pair(group));
            let (group, node) = self.by_node.as_ref().map_or((group, 0), |level| level.pair(group));
            let mut of_run = self.groups.reversed(group);
            let value = |field: &Field| match field {
                Field::Node => node,
                Field::GpuType => gpu_type,
                _ => of_run.next().expect("a group has a value for each field"),
            };
            let mut key: SmallVec<_, _> = by.iter().rev().map(value).collect();
            key.reverse();
            let sums = self.cells.sums[slot * width..][..width].into();
            Total {
                period,
                key,
                figures: Figures { sums, doubts: self.cells.doubts[slot], extras: extras.next().map(Box::new) },
            }
        };
        let count = self.cells.doubts.len();
        self.packed.extend((0..count).map(total), if by.contains(&Field::Job) { MAX_ROWS } else { count });
        (self.cells, self.groups) = (Cells::new(width), Keys::default());
        self.by_node.iter_mut().chain(&mut self.by_gpu_type).for_each(|level| *level = Level::default());
    }
}

impl ShareFilter<'_> {
    fn passes(&mut self, values: [u32; 2], data: &Data) -> Result<bool, Error> {
        for ((field, wanted, verdicts), id) in
            self.lists.iter_mut().zip(values).filter(|((_, wanted, _), _)| !wanted.is_empty())
        {
            if id == ABSENT {
                return Err(data.lacking(*field).into());
            }
            if !*verdicts.get(id, || wanted.contains(data.names.read(*field).get(id))) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
