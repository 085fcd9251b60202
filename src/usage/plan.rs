//! What the kernel is asked to sum, and the fields that this takes.

use super::figures::Totals;
use super::kernel::Tally;
use super::meter::Meter;
use super::shapes::Cut;
use super::{Error, List, Selector, Witness, derived};
use crate::model::{Facts, Field, Fields, Periods};
use crate::query::{Extra, Filters, MAX_ROWS};
use crate::source::Data;

/// What to sum, and how to group it.
#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub meter: &'a dyn Meter,
    pub by: &'a [Field],
    pub filters: &'a Filters,
    pub extras: &'a [Extra],
    pub explain: bool,
}

impl<'a> Plan<'a> {
    pub fn new(meter: &'a dyn Meter, by: &'a [Field], filters: &'a Filters) -> Plan<'a> {
        Plan { meter, by, filters, extras: &[], explain: false }
    }

    pub(super) fn cut(&self) -> Cut {
        Cut {
            by_node: self.by.contains(&Field::Node) || !self.filters.nodes.is_empty(),
            by_gpu_type: self.by.contains(&Field::GpuType) || !self.filters.gpu_types.is_empty(),
        }
    }

    pub(super) fn extra_fields(&self) -> Fields {
        self.extras.iter().fold(Fields::default(), |fields, extra| fields | extra.fields())
    }

    /// The stored fields that this needs.
    pub fn fields(&self, facts: &Facts) -> Fields {
        let grouped =
            self.by.iter().fold(Selector::fields(self.filters), |fields, &field| fields | derived::sources(field));
        let explained = if self.explain { Fields::of(&[Field::Job, Field::Part]) } else { Fields::default() };
        grouped | self.cut().fields(self.meter, facts) | self.extra_fields() | explained
    }

    pub fn run(&self, data: &Data, periods: &Periods) -> Result<Totals, Error> {
        use rayon::prelude::*;
        let tallies = data.fold(
            self.fields(&data.facts).into(),
            periods.window(),
            || Tally::new(*self, data, periods),
            Tally::add,
        )?;
        let mut totals = Totals { fields: self.by.to_vec(), rows: List::default(), witness: Witness::default() };
        for (rows, witness) in tallies.into_par_iter().map(Tally::finish).collect::<Vec<_>>() {
            totals.rows.append(rows);
            totals.witness.absorb(witness);
        }
        totals.rows.regroup(Some);
        if totals.rows.len() > MAX_ROWS { Err(Error::TooManyRows) } else { Ok(totals) }
    }
}
