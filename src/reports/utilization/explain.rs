//! The arithmetic behind a utilization table.

use super::lines::amounts;
use crate::model::{Periods, Resource};
use crate::query::{self, Group, Question};
use crate::reports::measures::Quantity;
use crate::reports::number::exact;
use crate::reports::{Error, arithmetic};
use crate::source::Data;
use crate::usage::capacity::{Series, Survey};

pub fn explain(
    question: &Question,
    data: &Data,
    groups: &[Group],
    totals: &[(Resource, Series)],
) -> Result<Vec<String>, Error> {
    let mut lines = arithmetic::window(question, data.window);
    lines.push("Each second of a resource counts once, as the first that applies of: allocated, used by others, down, reserved idle, idle.".to_owned());
    for (resource, total) in totals {
        let (parts, scale) = (&total.total(), resource.scale());
        lines.extend([
            String::new(),
            format!("{}, summed over all rows:", Quantity::of(resource, 0).title_in(query::Unit::Seconds)),
        ]);
        if groups.contains(&Group::Reservation) {
            lines.extend(explain_reservations(question, data, resource)?);
        } else {
            lines.extend(arithmetic::capacity(question, data, resource)?);
        }
        let [capacity, allocated, others, down, reserved, idle, over] =
            amounts(parts).map(|amount| exact(amount, scale));
        if total.is_size_unknown {
            lines.push(format!(
                "  {allocated} allocated. Some nodes' size is unknown, so there is no sum and no percentage."
            ));
            continue;
        }
        let unused = match total.is_reserved_unknown {
            true => format!("{} reserved idle or idle", exact(parts.reserved + parts.idle(), scale)),
            false => format!("{reserved} reserved idle + {idle} idle"),
        };
        lines.push(format!("  {allocated} allocated + {others} used by others + {down} down + {unused}"));
        lines.push(format!("    = {capacity} capacity + {over} overcommitted"));
        lines.push(arithmetic::division(parts.allocated, parts.capacity, scale));
    }
    Ok(lines)
}

/// What each reservation held, as count times seconds.
fn explain_reservations(question: &Question, data: &Data, resource: &Resource) -> Result<Vec<String>, Error> {
    let reservations = || {
        data.facts
            .all()
            .flat_map(|cluster| &cluster.reservations)
            .filter(|reservation| reservation.span.overlaps(data.window))
    };
    let stretches = Periods::cut_at(
        data.window,
        reservations().flat_map(|reservation| [reservation.span.start, reservation.span.end]),
    );
    let survey = Survey {
        resources: std::slice::from_ref(resource),
        by: &[Group::Reservation],
        filters: &question.filters,
        given: None,
    };
    let mut lines = Vec::new();
    for ((names, _), series) in survey.capacity(data, &stretches)? {
        let counts: Vec<_> = stretches
            .spans()
            .zip(series.periods())
            .map(|(span, parts)| (span, parts.capacity / i128::from(span.seconds())))
            .collect();
        for same in counts.chunk_by(|a, b| a.1 == b.1).filter(|same| same[0].1 != 0) {
            let (span, count, scale) = (same[0].0.hull(same[same.len() - 1].0), same[0].1, resource.scale());
            let (when, seconds) = (question.calendar.zone.plain_span(span), i128::from(span.seconds()));
            lines.push(format!(
                "  {}, {when}: {} x {} s = {}",
                names[0],
                exact(count, scale),
                exact(seconds, 1),
                exact(count * seconds, scale)
            ));
        }
    }
    Ok(lines)
}
