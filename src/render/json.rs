//! JSON, with one row on each line. Numbers are written as in CSV, so no digit is lost to a double.

use std::io::{self, Write};

use super::write_rows;
use crate::reports::{Audience, Block, Cell, Column, Document, Table, number};

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{{")?;
    for (name, value) in [("command", document.command), ("title", &document.title)]
        .into_iter()
        .chain(document.about.iter().map(|(name, value)| (*name, value.as_str())))
    {
        writeln!(out, "  {}: {},", quoted(name), quoted(value))?;
    }
    for table in document.data() {
        write_table(table, out)?;
    }
    let texts: Vec<&String> = document
        .blocks
        .iter()
        .filter_map(|block| if let Block::Text(text) = block { Some(text) } else { None })
        .collect();
    let list = |lines: &mut dyn Iterator<Item = &String>| {
        lines.map(|line| format!("\n    {}", quoted(line))).collect::<Vec<_>>().join(",")
    };
    for (name, lines) in
        [("text", list(&mut texts.into_iter())), ("explanation", list(&mut document.explanation.iter()))]
    {
        if !lines.is_empty() {
            writeln!(out, "  \"{name}\": [{lines}\n  ],")?;
        }
    }
    let notes = list(&mut document.notes.iter());
    writeln!(out, "  \"notes\": [{notes}{}]\n}}", if notes.is_empty() { "" } else { "\n  " })
}

/// A JSON string. Unlike the library alone, this also escapes the control codes above ASCII.
fn quoted(text: &str) -> String {
    let json = serde_json::to_string(text).expect("any text is valid JSON");
    if !json.contains(char::is_control) {
        return json;
    }
    json.chars()
        .map(
            |character| {
                if character.is_control() { format!("\\u{:04x}", u32::from(character)) } else { character.to_string() }
            },
        )
        .collect()
}

fn write_table(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let columns: Vec<(usize, &Column, String)> = table
        .columns_for(Audience::Programs)
        .into_iter()
        .map(|(index, column)| (index, column, quoted(&column.name)))
        .collect();
    let push_row = |index: usize, cells: &[Cell], is_total: bool, text: &mut Vec<u8>| {
        text.extend_from_slice(if index == 0 { b"\n    {" } else { b",\n    {" });
        let shown =
            columns.iter().filter(|(at, column, _)| !is_total || column.kind.is_number() || cells[*at] != Cell::Empty);
        for (place, (at, column, name)) in shown.enumerate() {
            [if place == 0 { "" } else { ", " }, name, ": "]
                .iter()
                .for_each(|piece| text.extend_from_slice(piece.as_bytes()));
            match &cells[*at] {
                Cell::Empty => text.extend_from_slice(b"null"),
                Cell::Text(name) => text.extend_from_slice(quoted(name).as_bytes()),
                cell => number::push_cell(text, cell, column.kind),
            }
        }
        text.push(b'}');
    };
    write!(out, "  {}: [", quoted(table.name))?;
    write_rows(table, table.rows.count(), out, |index, cells, _, text| push_row(index, cells, false, text))?;
    writeln!(out, "{}],", if table.rows.count() == 0 { "" } else { "\n  " })?;
    if !table.totals.is_empty() && table.name == "rows" {
        let mut text = Vec::new();
        table.totals.iter().enumerate().for_each(|(index, cells)| push_row(index, cells, true, &mut text));
        writeln!(out, "  \"totals\": [{}\n  ],", String::from_utf8_lossy(&text))?;
    }
    Ok(())
}
