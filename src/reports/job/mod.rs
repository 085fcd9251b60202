//! Everything about one job: each run's times, resources, nodes, billing and efficiency.

mod describe;
mod subject;

use itertools::Itertools;

use self::describe::summarise;
use self::subject::{Subject, resource_columns, run_columns, share_columns, term_columns};
use super::{Audience, Column, Document, Error, Kind, Row, Table, billing};
use crate::model::{Batch, Field, Fields, JobId, Run, Span};
use crate::query::{Needs, Question, Topics};
use crate::row;
use crate::source::{Data, Source, counted};
use crate::usage::Selector;

/// Of a larger array, people are shown only the summary and the first runs.
const DETAILED: usize = 10;

/// The job is the one in `question.filters.jobs`.
pub fn job(source: &Source, question: &Question) -> Result<Document, Error> {
    let topics = Topics::SETTINGS | Topics::NODES | Topics::PARTITIONS | Topics::QOS;
    let needs = Needs { waiting: true, ..Fields::ALL.into() };
    let data = source.load(question, topics, |_| needs)?;
    let runs = runs(&data, question, needs)?;
    let id = question.filters.jobs.iter().map(JobId::to_string).collect::<Vec<_>>().join(", ");
    if runs.is_empty() {
        return Err(Error::NoSuchJob { id, origin: data.origin.clone() });
    }
    let subjects: Vec<Subject> = runs.into_iter().map(|run| Subject::new(run, &data, question)).collect();
    let started: Vec<&Subject> = subjects.iter().filter(|subject| subject.run[Field::From] != 0).collect();

    let mut document = Document::new("job", format!("Job {id}: allocated time, in {}", counted(started.len(), "run")));
    document.subtitles.push(format!("Times are in {}", question.calendar.zone.name()));
    document.about =
        vec![("timezone", question.calendar.zone.name().to_owned()), ("unit", question.unit.name().to_owned())];
    document.notes = data.notes.iter().cloned().chain(billing::assumed_mode(&data)).collect();
    type RowsOf = fn(&Subject) -> Vec<Row>;
    let tables: [(&str, Vec<Column>, RowsOf); 4] = [
        ("rows", resource_columns(question.unit), |subject| subject.resource_rows()),
        ("runs", run_columns(), |subject| vec![subject.run_row()]),
        ("shares", share_columns(), |subject| subject.share_rows()),
        ("billing", term_columns(), |subject| subject.term_rows()),
    ];
    for (name, columns, rows) in tables {
        let identity = |subject: &Subject| {
            row![
                subject.text(Field::Cluster),
                subject.run.id().to_string(),
                question.calendar.zone.rfc3339(subject.run[Field::From])
            ]
        };
        let rows: Vec<Row> = started
            .iter()
            .flat_map(|subject| rows(subject).into_iter().map(|row| [identity(subject), row].concat()))
            .collect();
        let columns =
            [vec![Column::text("cluster"), Column::text("job"), Column::named("start", Kind::Time)], columns].concat();
        document.table(Table { name, ..Table::new(columns, rows).only_for(Audience::Programs) });
    }
    let firsts = started.iter().filter(|subject| subject.run[Field::Continues] == 0);
    let is_one_job = firsts.map(|subject| subject.run.id()).all_unique()
        && started.iter().map(|subject| (subject.run[Field::Cluster], subject.run[Field::User])).all_equal();
    if !is_one_job {
        document.notes.push(format!(
            "Unrelated jobs have had this id, so their runs are not added up. `sledger -j {id}` sums those that -M or -S \
             and -E choose."
        ));
    } else if started.len() > 1 {
        summarise(&started, question.unit, &mut document);
    }
    subjects.iter().take(DETAILED).for_each(|subject| subject.describe(&mut document));
    if subjects.len() > DETAILED {
        document.text(format!(
            "These are the first {DETAILED} of {}. Ask for one task by its id, or for all with --format csv.",
            subjects.len()
        ));
    }
    Ok(document)
}

fn runs(data: &Data, question: &Question, needs: Needs) -> Result<Vec<Run>, Error> {
    let add = |(selector, runs): &mut (Selector, Vec<Run>), batch: &Batch| {
        let rows = selector.filter(batch, (0..batch.len() as u32).collect())?;
        runs.extend(rows.iter().map(|&row| batch.run(row as usize)));
        Ok::<_, Error>(())
    };
    let window = Span::new(data.window.start.saturating_sub(1), data.window.end);
    let found = |window| data.fold(needs, window, || (Selector::new(data, &question.filters), Vec::new()), add);
    let mut runs: Vec<Run> = found(window)?.into_iter().flat_map(|(_, runs)| runs).collect();
    runs.sort_by_key(|run| {
        (data.names.text(Field::Cluster, run[Field::Cluster]), run.id(), run[Field::Submit], run[Field::From])
    });
    Ok(runs)
}
