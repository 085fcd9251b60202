//! When a run was suspended. Slurm gives only a total, so it is spread evenly over each view that reports one.

use std::fmt;

use super::names::EMPTY;
use super::{Batch, Field, Names, Span, Time};

/// What one view says of a run's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slice {
    pub span: Span,
    pub suspended: u32,
    /// The view has no End, and `span` reaches to when it was seen.
    pub open: bool,
}

impl Slice {
    /// The suspended seconds that have passed by `time`.
    fn passed(&self, time: Time) -> u32 {
        let length = self.span.seconds();
        let elapsed = time.saturating_sub(self.span.start).min(length);
        (u64::from(self.suspended.min(length)) * u64::from(elapsed) / u64::from(length.max(1))) as u32
    }

    fn supersedes(&self, other: &Slice) -> bool {
        self != other && self.span.covers(other.span) && self.suspended >= other.suspended && (other.open || !self.open)
    }
}

/// The slices of one run, none of which another makes redundant. As text: `100-200:5,200-300:0+`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Slices(Vec<Slice>);

impl Slices {
    pub fn new(mut slices: Vec<Slice>) -> Slices {
        slices.sort_unstable();
        slices.dedup();
        Slices(slices.iter().copied().filter(|slice| !slices.iter().any(|other| other.supersedes(slice))).collect())
    }

    pub fn parse(text: &str) -> Slices {
        let slice = |text: &str| {
            let mut numbers = text.split(['-', ':', '+']).map(|number| number.parse().ok());
            let span = Span::new(numbers.next()??, numbers.next()??);
            Some(Slice { span, suspended: numbers.next()??, open: text.ends_with('+') })
        };
        Slices(text.split(',').filter_map(slice).collect())
    }

    pub fn as_slice(&self) -> &[Slice] {
        &self.0
    }

    /// The suspended seconds that have passed by `time`. Where slices overlap, the larger claim holds.
    pub fn passed(&self, time: Time) -> u32 {
        let mut edges: Vec<Time> = self.0.iter().flat_map(|slice| [slice.span.start, slice.span.end]).collect();
        edges.sort_unstable();
        let between = |edge: &[Time]| {
            let claim = |slice: &Slice| slice.passed(edge[1].min(time)) - slice.passed(edge[0].min(time));
            self.0.iter().map(claim).max().unwrap_or(0)
        };
        edges.windows(2).map(between).sum()
    }
}

impl fmt::Display for Slices {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = |slice: &Slice| {
            format!("{}-{}:{}{}", slice.span.start, slice.span.end, slice.suspended, if slice.open { "+" } else { "" })
        };
        out.write_str(&self.0.iter().map(text).collect::<Vec<_>>().join(","))
    }
}

/// The suspension of one run.
#[derive(Clone, Debug)]
pub enum Suspension {
    Even(Slice),
    Sliced(Slices),
}

impl Suspension {
    /// The suspension of a row, if it has any.
    #[inline]
    pub fn of(batch: &Batch, row: usize, names: &Names) -> Option<Suspension> {
        let suspended = batch[Field::Suspended].get(row);
        (suspended > 0).then(|| match batch[Field::Slices].get(row) {
            ..=EMPTY => Suspension::Even(Slice { span: batch.held(row), suspended, open: false }),
            slices => Suspension::Sliced(Slices::parse(names.read(Field::Slices).get(slices))),
        })
    }

    /// The suspended seconds inside `span`. Adjacent spans sum exactly to their union.
    pub fn within(&self, span: Span) -> u32 {
        match self {
            Suspension::Even(slice) => slice.passed(span.end) - slice.passed(span.start),
            Suspension::Sliced(slices) => slices.passed(span.end) - slices.passed(span.start),
        }
    }
}
