//! The columns of figures that `report` and `billing` share.

use std::sync::Arc;

use super::grouped::{Line, Measure};
use super::{Cell, Column, Error, Kind};
use crate::model::{Periods, Resource, Span, Time};
use crate::query::{Extra, Group, Question, Unit};
use crate::source::Data;
use crate::usage::capacity::Survey;
use crate::usage::{Extras, Plan, Total, Totals};

/// A name as part of a column's name.
pub fn identifier(name: &str) -> String {
    name.chars()
        .map(|character| if character.is_alphanumeric() { character } else { '_' })
        .collect::<String>()
        .to_lowercase()
}

/// Something that is summed over time, before it has a unit.
#[derive(Clone, Debug)]
pub struct Quantity {
    /// Begins the names of its columns.
    pub stem: String,
    pub title: String,
    /// Its place among the kernel's sums.
    pub index: usize,
    /// How many of the kernel's units make one.
    pub scale: i128,
    pub resource: Option<Resource>,
}

impl Quantity {
    pub fn of(resource: &Resource, index: usize) -> Quantity {
        let title = match (resource.name(), resource.gpu_type()) {
            (_, Some(gpu_type)) => gpu_type,
            ("cpu", _) => "CPU",
            ("gres/gpu", _) => "GPU",
            ("mem", _) => "Memory",
            ("node", _) => "Node",
            ("billing", _) => "Billing",
            (name, _) => name,
        };
        Quantity {
            stem: identifier(resource.short_name()),
            title: title.to_owned(),
            index,
            scale: resource.scale(),
            resource: Some(resource.clone()),
        }
    }

    fn is_memory(&self) -> bool {
        self.resource.as_ref().is_some_and(Resource::is_memory)
    }

    /// `CPU hours`, `Memory GiB hours`.
    pub fn title_in(&self, unit: Unit) -> String {
        format!("{}{} {}", self.title, if self.is_memory() { " GiB" } else { "" }, unit.name())
    }

    pub fn column(&self, unit: Unit, suffix: &str) -> Column {
        let name = format!("{}{}_{}{suffix}", self.stem, if self.is_memory() { "_gib" } else { "" }, unit.name());
        let title = if suffix.is_empty() { self.title_in(unit) } else { format!("{} {}", self.title, &suffix[1..]) };
        self.typed(Column::new(name, title, Kind::Amount(self.scale * unit.seconds())))
    }

    fn percent_column(&self, suffix: &str, title: &str) -> Column {
        self.typed(Column::new(format!("{}_{suffix}", self.stem), format!("{} {title}", self.title), Kind::Percent))
    }

    fn typed(&self, column: Column) -> Column {
        Column { gpu_type: self.resource.as_ref().and_then(Resource::gpu_type).map(str::to_owned), ..column }
    }

    pub fn measure(&self, unit: Unit) -> Measure {
        Measure::sum(self.column(unit, ""), self.index)
    }
}

/// The columns that `--with` asks for.
pub fn extras(
    question: &Question,
    data: &Data,
    periods: &Periods,
    groups: &[Group],
    quantities: &[Quantity],
    totals: &Totals,
) -> Result<Vec<Measure>, Error> {
    let unit = question.unit;
    let of_extras = |column, value: Box<dyn Fn(&Extras) -> Cell<'static> + Send + Sync>| {
        Measure::new(column, move |line| value(line.figures.extras.as_deref().unwrap_or(&Extras::default())))
    };
    let in_unit = move |seconds: f64| seconds / unit.seconds() as f64;
    let timed = |name: &str, title: &str| {
        Column::new(format!("{name}_{}", unit.name()), format!("{title} {}", unit.name()), Kind::Real)
    };
    let all = std::cell::LazyCell::new(|| totals.rows.total());
    let mut measures = Vec::new();
    for extra in &question.with {
        match extra {
            Extra::Jobs => {
                measures.push(of_extras(Column::named("jobs", Kind::COUNT), Box::new(|extras| extras.jobs.into())))
            }
            Extra::Users => measures
                .push(of_extras(Column::named("users", Kind::COUNT), Box::new(|extras| extras.users.len().into()))),
            Extra::Wait => measures.extend([("wait_median", "Median wait", 50), ("wait_p90", "90% wait", 90)].map(
                |(name, title, percent)| {
                    of_extras(timed(name, title), Box::new(move |extras| extras.wait(percent).map(in_unit).into()))
                },
            )),
            Extra::Efficiency => {
                let known =
                    |extras: &Extras, which: usize| Some(extras.efficiency[which]).filter(|&(_, held)| held > 0.0);
                measures.extend([("cpu", "CPU used", 0), ("mem", "Memory used", 1), ("gpu", "GPU used", 2)].map(
                    |(name, title, which)| {
                        let column = Column::new(format!("{name}_efficiency_percent"), title, Kind::Percent);
                        of_extras(
                            column,
                            Box::new(move |extras| known(extras, which).map(|(used, held)| used / held * 100.0).into()),
                        )
                    },
                ));
                let unused =
                    move |extras: &Extras| known(extras, 0).map(|(used, held)| in_unit((held - used).max(0.0))).into();
                measures.push(of_extras(timed("cpu_unused", "Unused CPU"), Box::new(unused)));
            }
            Extra::Energy => {
                let column = Column::new("energy_kwh", "Energy kWh", Kind::Real);
                measures.push(of_extras(column, Box::new(|extras| extras.joules.map(|joules| joules / 3.6e6).into())));
            }
            Extra::Share => measures.extend(quantities.iter().map(|quantity| {
                let (index, total) = (quantity.index, all.sum(quantity.index));
                Measure::new(quantity.percent_column("share", "share"), move |line| {
                    if line.figures.is_unknown(index) {
                        Cell::Empty
                    } else {
                        Cell::percent(line.figures.sum(index), total)
                    }
                })
            })),
            Extra::Percent => {
                for quantity in quantities {
                    let Some(resource) = &quantity.resource else { continue };
                    let (capacity, index) = (Capacity::of(resource, question, data, periods, groups)?, quantity.index);
                    let scale = quantity.scale / resource.scale();
                    let percent =
                        move |line: &Line| Cell::percent(line.figures.sum(index), capacity.behind(line) * scale);
                    measures.push(Measure::new(quantity.percent_column("percent", "of capacity"), percent));
                }
            }
        }
    }
    Ok(measures)
}

/// What a percentage is of: the cluster, or the node, partition or GPU type that a row is about.
pub struct Capacity {
    /// The places among a row's names of those that narrow the capacity.
    places: Vec<usize>,
    by_names: crate::usage::capacity::Table,
    pub whole: Vec<i128>,
}

impl Capacity {
    pub fn of(
        resource: &Resource,
        question: &Question,
        data: &Data,
        periods: &Periods,
        groups: &[Group],
    ) -> Result<Capacity, Error> {
        let knows_partitions =
            data.facts.all().all(|cluster| !cluster.partitions.is_unknown() && !cluster.nodes.is_unknown());
        let narrows = |group: Group| match group {
            Group::Cluster | Group::Node => true,
            Group::Partition => knows_partitions,
            Group::GpuType => resource.is_gpu(),
            _ => false,
        };
        let asked = &question.filters;
        let kept = |group, names: &Vec<String>| if narrows(group) { names.clone() } else { Vec::new() };
        let filters = crate::query::Filters {
            nodes: asked.nodes.clone(),
            partitions: kept(Group::Partition, &asked.partitions),
            gpu_types: kept(Group::GpuType, &asked.gpu_types),
            ..Default::default()
        };
        let (places, by): (Vec<usize>, Vec<Group>) =
            groups.iter().copied().enumerate().filter(|&(_, group)| narrows(group)).unzip();
        let survey = Survey {
            resources: std::slice::from_ref(resource),
            by: &[],
            filters: &filters,
            given: question.capacity.as_ref(),
        };
        let whole = survey.capacity(data, periods)?.into_values().next().unwrap_or_default();
        let by_names =
            if by.is_empty() { Default::default() } else { Survey { by: &by, ..survey }.capacity(data, periods)? };
        Ok(Capacity { places, by_names, whole: whole.periods().map(|parts| parts.capacity).collect() })
    }

    fn behind(&self, line: &Line) -> i128 {
        let in_period = |index: usize| line.period.is_none_or(|period| period == index);
        let is_total = line.period.is_none() && line.names.is_empty();
        if self.places.is_empty() || is_total {
            return self
                .whole
                .iter()
                .enumerate()
                .filter(|&(index, _)| in_period(index))
                .map(|(_, capacity)| capacity)
                .sum();
        }
        // The row of others has no names, and so no capacity of its own.
        let names = self.places.iter().filter_map(|&place| Some(line.names.get(place)?.to_string())).collect();
        let series = self.by_names.get(&(names, 0));
        series.map_or(0, |series| line.period.map_or_else(|| series.total(), |period| series.get(period)).capacity)
    }
}

/// The earlier time that `--compare` sets beside each period.
pub struct Comparison {
    pub window: Span,
    /// For each period, whether it has an earlier counterpart that the source covers.
    is_known: Arc<Vec<bool>>,
    is_covered: bool,
    /// Where the earlier sums begin among a row's.
    pub offset: usize,
}

impl Comparison {
    /// Runs `plan` over the earlier periods too, and appends those sums to each row's.
    pub fn add(
        question: &Question,
        data: &Data,
        periods: &Periods,
        plan: Plan,
        totals: &mut Totals,
    ) -> Result<Option<Comparison>, Error> {
        if question.compare.is_none() {
            return Ok(None);
        }
        let (window, offset) = (question.earlier_span(data.window, data.window), plan.meter.width());
        // No time is compared twice, so a leap day has no counterpart.
        let after_the_last = |reach: &mut Time, span: Span| {
            let span = question.earlier_span(span, data.window).clip(Span::new(*reach, Time::MAX));
            *reach = span.end.max(span.start);
            Some(Span::new(span.start, *reach))
        };
        let spans: Vec<Span> = periods.spans().scan(0, after_the_last).collect();
        let earlier_periods = Periods::cut_at(window, spans.iter().flat_map(|span| [span.start, span.end]));
        let mut rows = Plan { extras: &[], explain: false, ..plan }.run(data, &earlier_periods)?.rows;
        rows.regroup(|row| {
            let start = earlier_periods.span(row.period as usize).start;
            let period = spans.partition_point(|span| span.end <= start);
            spans.get(period).filter(|span| span.contains(start))?;
            Some(Total { period: period as u32, figures: row.figures.shifted(offset), ..row })
        });
        totals.rows.append(rows);
        totals.rows.regroup(Some);
        Ok(Some(Comparison {
            window,
            is_known: Arc::new(spans.iter().map(|&span| !span.is_empty() && data.missing(span).is_empty()).collect()),
            is_covered: data.missing(window).is_empty(),
            offset,
        }))
    }

    pub fn measures(&self, quantity: &Quantity, earlier: usize, unit: Unit) -> [Measure; 3] {
        let index = quantity.index;
        let measure = |column, value: fn(i128, i128) -> Cell<'static>| {
            let (is_known, is_covered) = (self.is_known.clone(), self.is_covered);
            Measure::new(column, move |line| {
                let is_covered = line.period.map_or(is_covered, |period| is_known[period]);
                match is_covered && !line.figures.is_unknown(index) && !line.figures.is_unknown(earlier) {
                    true => value(line.figures.sum(index), line.figures.sum(earlier)),
                    false => Cell::Empty,
                }
            })
        };
        [
            measure(quantity.column(unit, "_previous"), |_, earlier| earlier.into()),
            measure(quantity.column(unit, "_change"), |now, earlier| (now - earlier).into()),
            measure(
                Column { kind: Kind::Real, ..quantity.percent_column("change_percent", "change %") },
                |now, earlier| Cell::percent(now - earlier, earlier),
            ),
        ]
    }

    pub fn describe(&self, question: &Question, document: &mut super::Document) {
        document.subtitles.push(format!("Compared with {}", question.calendar.zone.plain_span(self.window)));
        if !self.is_covered {
            document
                .notes
                .push("The earlier figures are left empty where the source does not cover their time.".to_owned());
        }
    }
}
