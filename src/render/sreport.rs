//! sreport's layout, byte for byte. Like sreport, it measures names in bytes.

use std::io::{self, Write};

use super::printable;
use crate::query::sreport::{Request, Style};
use crate::reports::sreport::{Entry, Sheet};

pub fn write(sheet: &Sheet, request: &Request, out: &mut dyn Write) -> io::Result<()> {
    let line = |cells: Vec<String>| match request.style {
        Style::Separated => cells.join("|"),
        Style::Terminated => cells.join("|") + "|",
        Style::Fixed => cells.iter().zip(&sheet.columns).map(|(cell, &(_, width))| pad(cell, width) + " ").collect(),
    };
    let room = |width: i32| if request.style == Style::Fixed { width.unsigned_abs() as usize } else { usize::MAX };
    if request.has_header {
        let rule = "-".repeat(80);
        writeln!(out, "{rule}\n{}\n{rule}", sheet.banner.join("\n"))?;
        writeln!(
            out,
            "{}",
            line(sheet.columns.iter().map(|(heading, width)| start(heading, room(*width)).to_owned()).collect())
        )?;
        if request.style == Style::Fixed {
            writeln!(out, "{}", line(sheet.columns.iter().map(|&(_, width)| "-".repeat(room(width))).collect()))?;
        }
    }
    let cell = |(entry, &(_, width)): (&Entry, &(String, i32))| match entry {
        Entry::Text(text) if text.len() > room(width) => format!("{}+", start(&printable(text), room(width) - 1)),
        Entry::Text(text) | Entry::Whole(text) => printable(text).into_owned(),
    };
    sheet.rows.iter().try_for_each(|row| writeln!(out, "{}", line(row.iter().zip(&sheet.columns).map(cell).collect())))
}

fn start(text: &str, length: usize) -> &str {
    &text[..text.floor_char_boundary(length)]
}

fn pad(text: &str, width: i32) -> String {
    let spaces = " ".repeat((width.unsigned_abs() as usize).saturating_sub(text.len()));
    if width < 0 { text.to_owned() + &spaces } else { spaces + text }
}
