//! Prometheus's text format: one gauge for each column of figures, with the names as labels.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::{printable_lines, write_rows};
use crate::reports::{Audience, Cell, Column, Kind, Table, number};

pub fn write(command: &str, table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let (figures, labels): (Vec<_>, Vec<_>) =
        table.columns_for(Audience::Programs).into_iter().partition(|(_, column)| column.kind.is_number());
    let labels_type = labels.iter().any(|(_, column)| column.name == "gpu_type");
    let mut metrics: BTreeMap<String, Vec<(usize, Column)>> = BTreeMap::new();
    for (index, column) in figures {
        // Prometheus wants base units, and an invoice has hours whatever the unit.
        let column = match column.kind {
            Kind::Exact(per_hour) if column.name == "hours" => Column::named("seconds", Kind::Exact(per_hour / 3600)),
            _ => column.clone(),
        };
        // A GPU type is data, so it becomes a label.
        let name = match column.gpu_type.as_ref().filter(|_| !labels_type) {
            Some(gpu_type) => format!(
                "gpu_type{}",
                column.name.chars().skip("gpu_".len() + gpu_type.chars().count()).collect::<String>()
            ),
            None => column.name.clone(),
        };
        metrics
            .entry(format!("sledger_{command}_{}", name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")))
            .or_default()
            .push((index, column));
    }
    for (metric, columns) in metrics {
        writeln!(
            out,
            "# HELP {metric} The column {} of sledger {command}.\n# TYPE {metric} gauge",
            &metric[command.len() + 9..]
        )?;
        write_rows(table, table.rows.count(), out, |_, cells, _, text| {
            for &(index, ref column) in columns.iter().filter(|(index, _)| cells[*index] != Cell::Empty) {
                let named = labels.iter().filter_map(|&(index, label)| {
                    if let Cell::Text(value) = &cells[index] { Some((label.name.as_str(), &**value)) } else { None }
                });
                let typed = column.gpu_type.as_deref().filter(|_| !labels_type).map(|gpu_type| ("gpu_type", gpu_type));
                let pairs: Vec<String> = named.chain(typed).map(|(name, value)| label(name, value)).collect();
                text.extend(
                    if pairs.is_empty() { format!("{metric} ") } else { format!("{metric}{{{}}} ", pairs.join(",")) }
                        .bytes(),
                );
                number::push_cell(text, &cells[index], column.kind);
                text.push(b'\n');
            }
        })?;
    }
    Ok(())
}

fn label(name: &str, value: &str) -> String {
    // Prometheus sets `job` itself.
    let name = if name == "job" { "slurm_job" } else { name };
    format!("{name}=\"{}\"", printable_lines(value).replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}
