//! The fields that `format=` takes in each report.

use super::Context;
use crate::query::sreport::abbreviates;
use crate::reports::Error;

/// A field's name, the fewest letters that select it, its heading, and its width. Zero stands for a computed width.
pub type Known = (&'static str, usize, &'static str, i32);

pub const CLUSTER: Known = ("Cluster", 2, "Cluster", 9);
pub const TRES_NAME: Known = ("TresName", 5, "TRES Name", 14);

pub struct Field {
    pub heading: &'static str,
    pub width: i32,
}

/// The fields that were asked for, or else `default`, which lists headings.
pub fn choose(context: &Context, known: &[Known], default: &[&str]) -> Result<Vec<Field>, Error> {
    if context.request.format.is_empty() {
        let field = |heading: &&str| {
            known.iter().find(|field| field.2 == *heading).map(|&(.., heading, width)| Field { heading, width })
        };
        return Ok(default.iter().filter_map(field).collect());
    }
    let field = |(word, asked): &(String, Option<i32>)| {
        // sreport also takes `Accounts` and `Clusters`.
        let is_named = |&&(name, least, ..): &&Known| {
            abbreviates(word, name, least) || word.eq_ignore_ascii_case(&format!("{name}s"))
        };
        let unknown = || Error::UnknownField { name: word.clone(), known: known.iter().map(|field| field.0).collect() };
        let &(.., heading, width) = known.iter().find(is_named).ok_or_else(unknown)?;
        Ok(Field { heading, width: asked.filter(|_| width != 0).unwrap_or(width) })
    };
    context.request.format.iter().map(field).collect()
}

/// With `-T`, the resource's name stands before the first figure unless it was asked for elsewhere.
pub fn name_resources(context: &Context, fields: &mut Vec<Field>) {
    let first_figure = fields.iter().position(|field| field.width == 0);
    if let Some(place) = first_figure.filter(|_| context.request.tres.is_some() && context.request.format.is_empty()) {
        fields.insert(place, Field { heading: TRES_NAME.2, width: TRES_NAME.3 });
    }
}

pub fn columns(fields: &[Field], computed: impl Fn(&str) -> i32) -> Vec<(String, i32)> {
    let column = |field: &Field| {
        (field.heading.to_owned(), if field.width == 0 { computed(field.heading) } else { field.width })
    };
    fields.iter().map(column).collect()
}
