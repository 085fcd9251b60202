//! `billing --verify`: the runs whose stored billing the weights do not give, and when that began.

use std::collections::BTreeMap;

use super::{Cell, Column, Document, Error, Kind, Row, Table, billing, notes};
use crate::model::names::ABSENT;
use crate::model::weights::{Mode, RATE_SCALE};
use crate::model::{Batch, Field, Fields, JobId, Map, Resource, Resources, Time};
use crate::query::{Question, Topics};
use crate::row;
use crate::source::{Data, Source, counted, some_of};
use crate::usage::Selector;
use crate::usage::billing::{self as bills, Bill, Trial};

/// A table for people is no use beyond this many runs.
const SHOWN: usize = 20;

struct Mismatch {
    start: Time,
    cluster: u32,
    job: JobId,
    partition: u32,
    tres: u32,
    verdict: Verdict,
}

#[derive(Clone, Copy)]
struct Verdict {
    stored: u64,
    expected: u64,
    exact: i128,
}

#[derive(Default)]
struct Findings {
    verdicts: Map<(u32, u32, u32, usize), Option<Verdict>>,
    mismatches: Vec<Mismatch>,
    /// The starts of the runs that match, by cluster and partition.
    matches: Map<(u32, u32), Vec<Time>>,
    unknown: BTreeMap<u32, usize>,
}

pub fn verify(source: &Source, question: &Question, trial: &Trial) -> Result<Document, Error> {
    let fields = Selector::fields(&question.filters) | Fields::IDENTITY | Field::Partition | Field::Tres;
    let topics = Topics::SETTINGS | Topics::PARTITIONS | Topics::ACCOUNTS.when(!question.filters.accounts.is_empty());
    let data = source.load(question, topics, |_| fields.into())?;
    let mut changes = bills::changes(&data.facts);
    changes.sort_unstable();
    let add = |(selector, findings): &mut (Selector, Findings), batch: &Batch| {
        selector
            .rows(batch, data.window, true)?
            .into_iter()
            .try_for_each(|row| findings.add(&data, trial, &changes, batch, row as usize))
    };
    let mut all = Findings::default();
    for (_, findings) in
        data.fold(fields.into(), data.window, || (Selector::new(&data, &question.filters), Findings::default()), add)?
    {
        all.mismatches.extend(findings.mismatches);
        findings.matches.into_iter().for_each(|(key, starts)| all.matches.entry(key).or_default().extend(starts));
        findings.unknown.into_iter().for_each(|(partition, runs)| *all.unknown.entry(partition).or_default() += runs);
    }
    all.mismatches.sort_by_key(|mismatch| (mismatch.start, mismatch.job));
    let checked = all.mismatches.len() + all.matches.values().map(Vec::len).sum::<usize>();
    let unknown: Vec<String> = all.unknown.keys().map(|&id| data.names.text(Field::Partition, id)).collect();
    if checked == 0 && !unknown.is_empty() {
        return Err(Error::NoWeights(format!("partition {}", some_of(&unknown))));
    }

    let mut document =
        Document::on("billing", "Stored billing, checked against the weights".to_owned(), question, data.window);
    document.notes = data.notes.iter().cloned().chain(billing::assumed_mode(&data)).collect();
    if !unknown.is_empty() {
        document.notes.push(format!(
            "{} not checked: the weights of partition {} are unknown.",
            counted(all.unknown.values().sum(), "run"),
            some_of(&unknown)
        ));
    }
    super::spelling::check_trial(&data, trial)?;
    document.notes.extend((checked == 0).then(|| notes::no_rows(question, &data)));
    document.has_finding = !all.mismatches.is_empty();
    document.text(match all.mismatches.len() {
        0 => format!("{} checked. Each has the billing that the weights give.", counted(checked, "run")),
        wrong => format!("{} checked. The weights do not give the stored billing of {wrong}.", counted(checked, "run")),
    });
    document.notes.extend(dates(&all, &data, question));
    let rows = |count: usize| {
        all.mismatches.iter().take(count).map(|mismatch| mismatch.row(&data, question)).collect::<Vec<Row>>()
    };
    document.table(Table::new(columns(), rows(usize::MAX)).only_for(super::Audience::Programs));
    document.table(Table::new(columns(), rows(SHOWN)).only_for(super::Audience::People));
    if all.mismatches.len() > SHOWN {
        document.text(format!("These are the first {SHOWN}. --format csv lists all."));
    }
    Ok(document)
}

fn columns() -> Vec<Column> {
    let mut columns = Vec::from(["cluster", "job", "partition"].map(Column::text));
    columns.extend([
        Column::named("start", Kind::Time),
        Column::named("stored", Kind::COUNT),
        Column::named("expected", Kind::COUNT),
    ]);
    columns
        .extend([Column::named("exact", Kind::Exact(RATE_SCALE)), Column::new("alloc_tres", "AllocTRES", Kind::Text)]);
    columns
}

impl Mismatch {
    fn row(&self, data: &Data, question: &Question) -> Vec<Cell<'static>> {
        let (text, Verdict { stored, expected, exact }) = (|field, id| data.names.text(field, id), self.verdict);
        let start = question.calendar.zone.rfc3339(self.start);
        row![
            text(Field::Cluster, self.cluster),
            self.job.to_string(),
            text(Field::Partition, self.partition),
            start,
            stored,
            expected,
            exact,
            text(Field::Tres, self.tres)
        ]
    }
}

impl Findings {
    fn add(&mut self, data: &Data, trial: &Trial, changes: &[Time], batch: &Batch, row: usize) -> Result<(), Error> {
        let [cluster, partition, tres, start] =
            [Field::Cluster, Field::Partition, Field::Tres, Field::From].map(|field| batch[field].get(row));
        if partition == ABSENT {
            return Err(data.lacking(Field::Partition).into());
        }
        let key = (cluster, partition, tres, changes.partition_point(|&change| change <= start));
        let verdict = match self.verdicts.get(&key) {
            Some(&known) => known,
            None => {
                let held = Some(Resources::trusted(&data.names.text(Field::Tres, tres)))
                    .filter(|held| !held.partial && tres != ABSENT);
                let held = held.ok_or_else(|| data.lacking(Field::Tres))?;
                let (facts, name) = (
                    data.facts.of(&data.names.text(Field::Cluster, cluster)),
                    data.names.text(Field::Partition, partition),
                );
                let mode = facts.settings.at(start).map_or(Mode::Sum, |settings| settings.billing_mode());
                let tried = trial.get(&name).or(trial.get("")).map(|weights| Bill::new(weights, mode, &held));
                let bill = tried.or_else(|| Bill::of(facts, &name, start, &held));
                *self.verdicts.entry(key).or_insert(bill.map(|bill| Verdict {
                    stored: held.get(&Resource::BILLING),
                    expected: bill.truncated,
                    exact: bill.exact(),
                }))
            }
        };
        match verdict {
            None => *self.unknown.entry(partition).or_default() += 1,
            Some(verdict) if verdict.stored == verdict.expected => {
                self.matches.entry((cluster, partition)).or_default().push(start)
            }
            Some(verdict) => {
                self.mismatches.push(Mismatch { start, cluster, job: batch.id(row), partition, tres, verdict })
            }
        }
        Ok(())
    }
}

/// For each partition, when its runs differ, and when the weights seem to have changed.
fn dates(findings: &Findings, data: &Data, question: &Question) -> Vec<String> {
    let mut partitions: BTreeMap<(String, u32, u32), Vec<Time>> = BTreeMap::new();
    for mismatch in &findings.mismatches {
        partitions
            .entry((data.names.text(Field::Partition, mismatch.partition), mismatch.cluster, mismatch.partition))
            .or_default()
            .push(mismatch.start);
    }
    let moment = |time| question.calendar.zone.slurm(time).replace('T', " ");
    let describe = |((name, cluster, partition), starts): ((String, u32, u32), Vec<Time>)| {
        let (first, last) = (starts[0], starts[starts.len() - 1]);
        let matching = || findings.matches.get(&(cluster, partition)).into_iter().flatten().copied();
        let cause =
            match (matching().filter(|&start| start < first).max(), matching().filter(|&start| start > last).min()) {
                (None, Some(next)) => format!(
                    "All later ones match, so the weights probably changed between {} and {}.",
                    moment(last),
                    moment(next)
                ),
                (Some(previous), None) => format!(
                    "All earlier ones match, so the weights probably changed between {} and {}.",
                    moment(previous),
                    moment(first)
                ),
                (Some(previous), Some(next)) => format!(
                    "Those up to {} and from {} match, so other weights may have held in between.",
                    moment(previous),
                    moment(next)
                ),
                (None, None) => "These may not be the weights, or the PriorityFlags, of that time.".to_owned(),
            };
        format!(
            "In partition {name}, the billing differs for {} that started from {} to {}. {cause}",
            counted(starts.len(), "run"),
            moment(first),
            moment(last)
        )
    };
    partitions.into_iter().map(describe).collect()
}
