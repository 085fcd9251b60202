//! Joining the views of one run. The result depends neither on their order nor on repeats.

use super::field::Kind;
use super::names::EMPTY;
use super::suspension::{Slice, Slices};
use super::{Field, Names, Run, Span, mark};

/// Sorts the records of one job into runs, and joins the views of each.
pub fn runs_of_job(mut records: Vec<Run>, names: &Names) -> Vec<Run> {
    begin_after_resize(&mut records);
    // Records with a Submit come first, so that those without can find them.
    records.sort_unstable_by_key(|record| {
        (
            record[Field::Submit] == 0,
            record[Field::Submit],
            record[Field::Start],
            record.last_seen(),
            record[Field::Marks],
        )
    });
    let mut runs: Vec<Vec<Run>> = Vec::new();
    for record in records {
        // Only a few runs can lie between the two readings of an hour that occurs twice.
        let reach = if record[Field::Submit] == 0 { 10_000 } else { 8 };
        match runs.iter_mut().rev().take(reach).find(|views| views.iter().any(|view| same_run(view, &record))) {
            Some(views) if views.last() == Some(&record) => {}
            Some(views) => views.push(record),
            None => runs.push(vec![record]),
        }
    }
    runs.iter().map(|views| join(views, names)).collect()
}

/// Slurm repeats the first Start after a resize. Without Submit, only the RESIZING record's End gives the true one.
fn begin_after_resize(records: &mut [Run]) {
    let resized = records.iter().filter(|record| record.is(mark::RESIZED));
    let resizes: Vec<Span> = resized.map(|record| Span::new(record[Field::Start], record[Field::End])).collect();
    for record in records.iter_mut().filter(|record| record[Field::Submit] == 0 && record.started()) {
        let (start, end, is_resized) = (record[Field::Start], record.last_seen(), record.is(mark::RESIZED));
        let earlier = resizes
            .iter()
            .filter(|resize| resize.start <= start && resize.end < end + u32::from(!is_resized && record.is_final()));
        record[Field::Start] = earlier.map(|resize| resize.end).fold(start, u32::max);
    }
}

fn same_run(a: &Run, b: &Run) -> bool {
    let (submit_a, submit_b) = (a[Field::Submit], b[Field::Submit]);
    if submit_a != 0 && submit_b != 0 {
        let (earlier, later) = if submit_a < submit_b { (a, b) } else { (b, a) };
        let misread = earlier.is(mark::VAGUE) && !later.is(mark::VAGUE) && submit_a.abs_diff(submit_b) == 3600;
        let shift = |field| later[field].wrapping_sub(earlier[field]);
        return submit_a == submit_b
            || (misread
                && [Field::Start, Field::End]
                    .into_iter()
                    .all(|field| matches!(shift(field), 0 | 3600) || earlier[field] == 0));
    }
    if !a.started() || !b.started() {
        return a.started() == b.started();
    }
    let span = |view: &Run| Span::new(view[Field::Start].max(view[Field::Submit]), view.last_seen());
    let leads_into = |first: &Run, second: &Run| !first.is_final() && span(first).end == span(second).start;
    span(a).overlaps(span(b)) || span(a) == span(b) || leads_into(a, b) || leads_into(b, a)
}

/// One run from its views.
pub fn join(views: &[Run], names: &Names) -> Run {
    if let [only] = views {
        return *only;
    }
    let mut run = Run::default();
    for &field in Field::ALL {
        match field.kind() {
            Kind::Name => run[field] = best_name(views, field, names),
            Kind::Number => {
                let known = views.iter().filter(|view| view[field] != 0);
                run[field] = known.max_by_key(|view| (progress(view), view[field])).map_or(0, |view| view[field]);
            }
            // Readings only grow while a job runs.
            Kind::Wide => run.set_wide(field, views.iter().map(|view| view.wide(field)).max().unwrap_or(0)),
            Kind::High => {}
        }
    }
    let labelled = views.iter().filter(|view| !view.id().is_raw());
    run[Field::Part] = labelled.max_by_key(|view| progress(view)).map_or(run[Field::Part], |view| view[Field::Part]);
    run[Field::Submit] = views.iter().map(|view| view[Field::Submit]).max().unwrap_or(0);
    run[Field::NextSubmit] =
        views.iter().map(|view| view[Field::NextSubmit]).filter(|&time| time != 0).min().unwrap_or(0);
    join_times(&mut run, views, names);
    run
}

/// How far the run had come when the view was taken. Later views know better.
fn progress(view: &Run) -> (bool, bool, bool, u32) {
    (view.is_final(), view.started(), !view.is(mark::VAGUE), view.last_seen())
}

fn best_name(views: &[Run], field: Field, names: &Names) -> u32 {
    let highest = views.iter().map(|view| view[field]).max().unwrap_or(0);
    if views.iter().all(|view| view[field] == highest || view[field] <= EMPTY) {
        return highest;
    }
    let dictionary = names.read(field);
    let merit = |view: &&Run| {
        let text = dictionary.get(view[field]);
        // A partial set ends in a plus, and `sacct --units` rounds memory to a fraction.
        let (whole, unrounded) =
            (!text.ends_with('+'), !text.rsplit("mem=").next().is_some_and(|mem| mem.contains('.')));
        (whole, progress(view), unrounded, text.len(), text)
    };
    views.iter().filter(|view| view[field] > EMPTY).max_by_key(merit).map_or(highest, |view| view[field])
}

fn join_times(run: &mut Run, views: &[Run], names: &Names) {
    let ended = views.iter().any(Run::is_final);
    let exactly_ended = views.iter().any(|view| view.is_final() && !view.is(mark::VAGUE));
    let telling = || views.iter().filter(|view| !(exactly_ended && view.is(mark::VAGUE)));
    let slices = telling().filter(|view| view.started()).flat_map(|view| slices_of(view, names));
    let slices = Slices::new(slices.filter(|slice| !(ended && slice.open)).collect());
    let kept = slices.as_slice();
    let marked = |mark: u32| if telling().any(|view| view.is(mark)) { mark } else { 0 };

    run[Field::Slices] = if kept.len() > 1 { names.intern(Field::Slices, &slices.to_string()) } else { 0 };
    run[Field::Marks] = marked(mark::RESIZED) | marked(mark::VAGUE);
    // A job can gain an association before it starts or ends. Views with no AssocID cannot tell.
    let stage = |view: &Run| (view.is_final(), view.started());
    let last_stage = views.iter().map(stage).max();
    if views.iter().any(|view| view.is(mark::UNASSOCIATED) && Some(stage(view)) == last_stage) {
        run[Field::Marks] |= mark::UNASSOCIATED;
    }
    (run[Field::Start], run[Field::Seen], run[Field::Suspended]) = (0, 0, 0);
    let Some(span) = kept.iter().map(|slice| slice.span).reduce(Span::hull) else {
        run[Field::Marks] |= if ended { 0 } else { marked(mark::SLICE) };
        return;
    };
    run[Field::Start] = telling()
        .filter(|view| view.started() && !(ended && view.is_open()))
        .map(|view| view[Field::Start])
        .min()
        .unwrap_or(span.start);
    if ended && views.iter().any(|view| view[Field::Slices] > EMPTY) && span.start > run[Field::Submit] {
        // A joined view's Start may have come from an open slice that is now replaced.
        run[Field::Start] = span.start;
    }
    run[Field::Suspended] = slices.passed(span.end);
    if kept.iter().any(|slice| slice.open) {
        (run[Field::End], run[Field::Seen]) = (0, span.end);
        run[Field::Marks] |= marked(mark::RUNAWAY);
        if views.iter().all(|view| view[Field::Seen] == 0) {
            run[Field::Seen] = 0;
        }
    } else {
        (run[Field::End], run[Field::NextSubmit]) = (span.end, 0);
        run[Field::Marks] |= if ended { 0 } else { mark::SLICE };
    }
}

fn slices_of(view: &Run, names: &Names) -> Vec<Slice> {
    if view[Field::Slices] > EMPTY {
        return Slices::parse(names.read(Field::Slices).get(view[Field::Slices])).as_slice().to_vec();
    }
    let start = view[Field::Start].max(view[Field::Submit]);
    let span = Span::new(start, view.last_seen().max(start));
    vec![Slice { span, suspended: view[Field::Suspended], open: view.is_open() }]
}
