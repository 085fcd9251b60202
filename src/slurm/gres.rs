//! Lists of generic resources, such as `gpu:a100:4(S:0-1),scratch:900G`.

use super::Problem;
use crate::model::resources::parse_amount;
use crate::model::{Resource, Resources};

/// What old versions print in place of `gpu`: its plugin's number.
const GPU_PLUGIN_ID: &str = "7696487";

/// Adds the listed resources to `set`, each under its plain name and, if it has a type, under that too.
pub fn add_list(list: &str, set: &mut Resources) -> Result<(), Problem> {
    let outside_parentheses: String = list.split(['(', ')']).step_by(2).collect();
    for entry in outside_parentheses.split(',').map(str::trim).filter(|entry| !matches!(*entry, "" | "N/A")) {
        let entry = entry.trim_start_matches("gres:").trim_start_matches("gres/");
        let mut parts: Vec<&str> = entry.split([':', '=']).filter(|&part| part != "no_consume").collect();
        let count = parts.get(1..).and_then(<[_]>::last).and_then(|last| parse_amount(last, false));
        parts.truncate(parts.len() - usize::from(count.is_some()));
        match parts[..] {
            [name] => add(set, name, "", count.unwrap_or(1))?,
            [name, kind] => add(set, name, kind, count.unwrap_or(1))?,
            _ => return Err(Problem::Gres),
        }
    }
    Ok(())
}

pub fn add(set: &mut Resources, name: &str, kind: &str, count: u64) -> Result<(), Problem> {
    let name = if name == GPU_PLUGIN_ID { "gpu" } else { name };
    let typed = (!kind.is_empty()).then(|| format!("gres/{name}:{kind}"));
    for resource in [format!("gres/{name}")].into_iter().chain(typed).map(|name| Resource::new(&name)) {
        if !resource.is_well_formed() || set.iter().count() > 500 {
            return Err(Problem::Gres);
        }
        set.add(resource, count);
    }
    Ok(())
}
