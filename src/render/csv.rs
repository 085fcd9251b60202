//! CSV: a header, and no total.

use std::io::{self, Write};

use super::{printable_lines, write_rows};
use crate::reports::{Audience, Cell, Table, number};

pub fn write(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let columns = table.columns_for(Audience::Programs);
    let mut header = Vec::new();
    for (_, column) in &columns {
        push_text(&mut header, &column.name);
        header.push(b',');
    }
    header.pop();
    header.push(b'\n');
    out.write_all(&header)?;
    write_rows(table, table.rows.count(), out, |_, cells, _, text| {
        for &(index, column) in &columns {
            match &cells[index] {
                Cell::Text(name) => push_text(text, name),
                cell => number::push_cell(text, cell, column.kind),
            }
            text.push(b',');
        }
        text.pop();
        text.push(b'\n');
    })
}

fn push_text(text: &mut Vec<u8>, name: &str) {
    if !name.starts_with('-') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/".contains(&byte)) {
        return text.extend_from_slice(name.as_bytes());
    }
    let name = printable_lines(name);
    // An apostrophe keeps a spreadsheet from running the rest as a formula.
    let guard = if name.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let quote = if name.contains([',', ';', '"', '\n']) { "\"" } else { "" };
    text.extend([quote, guard, &name.replace('"', "\"\""), quote].iter().flat_map(|piece| piece.bytes()));
}
