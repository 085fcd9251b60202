//! Cutting a span at period edges. Usage, capacity, prices and the rollup all cut here.

use super::{Calendar, Every, Span, Time};

/// Consecutive periods that fill a window.
#[derive(Clone, Debug)]
pub struct Periods {
    edges: Vec<Time>,
}

impl Periods {
    /// The window, cut at those of `cuts` that lie inside it.
    pub fn cut_at(window: Span, cuts: impl IntoIterator<Item = Time>) -> Periods {
        let mut edges: Vec<Time> = cuts.into_iter().filter(|&cut| window.contains(cut)).collect();
        edges.push(window.start);
        edges.sort_unstable();
        edges.dedup();
        edges.push(window.end.max(window.start));
        Periods { edges }
    }

    /// The window in calendar periods, or whole. The window may cut the first and the last short.
    pub fn calendar(window: Span, every: Option<Every>, calendar: &Calendar) -> Periods {
        let next = |&time: &Time| {
            let next = calendar.start(every?, time, 1);
            (time < next && next < window.end).then_some(next)
        };
        Periods::cut_at(window, std::iter::successors(Some(window.start), next))
    }

    /// The same periods, with further cuts.
    pub fn refined(&self, cuts: impl IntoIterator<Item = Time>) -> Periods {
        Periods::cut_at(self.window(), self.edges.iter().copied().chain(cuts))
    }

    pub fn count(&self) -> usize {
        self.edges.len() - 1
    }

    pub fn window(&self) -> Span {
        Span::new(self.edges[0], self.edges[self.count()])
    }

    #[inline]
    pub fn span(&self, index: usize) -> Span {
        Span::new(self.edges[index], self.edges[index + 1])
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> + '_ {
        (0..self.count()).map(|index| self.span(index))
    }

    /// The period that holds `time`, or the nearest one.
    pub fn index(&self, time: Time) -> usize {
        self.edges[1..self.count()].partition_point(|&edge| edge <= time)
    }

    /// Calls `piece` for each period that `span` overlaps, with the overlap.
    ///
    /// Runs come roughly in order of time, so `hint` remembers where the last one began.
    #[inline(always)]
    pub fn cut(&self, span: Span, hint: &mut usize, mut piece: impl FnMut(usize, Span)) {
        let Span { mut start, end } = span.clip(self.window());
        if start >= end {
            return;
        }
        if !self.span(*hint).contains(start) {
            *hint = self.index(start);
        }
        let mut index = *hint;
        loop {
            let edge = self.edges[index + 1];
            piece(index, Span::new(start, end.min(edge)));
            if end <= edge {
                return;
            }
            (start, index) = (edge, index + 1);
        }
    }
}
