//! A [`Document`] in each output format. Names are data, and stay text in every one.

mod csv;
pub mod html;
mod json;
mod parquet;
mod people;
pub mod prometheus;
pub mod sreport;
mod terminal;
mod xlsx;

use std::borrow::Cow;
use std::io::{self, Write};

use rayon::prelude::*;
pub use terminal::Terminal;

use crate::reports::{Cell, Document, Style, Table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Table,
    Csv,
    Json,
    Xlsx,
    Parquet,
    Html,
    Prometheus,
}

impl Format {
    pub const NAMES: [(&str, Format); 7] = [
        ("table", Format::Table),
        ("csv", Format::Csv),
        ("json", Format::Json),
        ("xlsx", Format::Xlsx),
        ("parquet", Format::Parquet),
        ("html", Format::Html),
        ("prometheus", Format::Prometheus),
    ];

    pub fn extension(self) -> &'static str {
        match self {
            Format::Table => "txt",
            Format::Prometheus => "prom",
            _ => Format::NAMES[self as usize].0,
        }
    }

    pub fn from_extension(extension: &str) -> Option<Format> {
        let extension = extension.to_lowercase();
        Format::NAMES
            .into_iter()
            .map(|(_, format)| format)
            .find(|format| format.extension() == extension || (*format == Format::Html && extension == "htm"))
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Format::Xlsx | Format::Parquet)
    }

    /// Whether the output has a place for `--explain`.
    pub fn holds_explanation(self) -> bool {
        matches!(self, Format::Table | Format::Json | Format::Html | Format::Xlsx)
    }
}

pub fn write(document: &Document, format: Format, terminal: Terminal, out: &mut (dyn Write + Send)) -> io::Result<()> {
    let only_table = || {
        document.data().next().ok_or_else(|| io::Error::other("this result has no table; use --format table or json"))
    };
    match format {
        Format::Table => terminal.write(document, out),
        Format::Csv => csv::write(only_table()?, out),
        Format::Json => json::write(document, out),
        Format::Xlsx => xlsx::write(document, out),
        Format::Parquet => parquet::write(only_table()?, out),
        Format::Html => html::write(document, None, out),
        Format::Prometheus => prometheus::write(document.command, only_table()?, out),
    }
}

/// Text with the characters that would control a terminal, or reorder what it shows, spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    escape_if(text, |_| true)
}

/// The same for text that may have several lines.
pub fn printable_lines(text: &str) -> Cow<'_, str> {
    escape_if(text, |character| character != '\n')
}

fn escape_if(text: &str, applies: impl Fn(char) -> bool) -> Cow<'_, str> {
    let is_control = |character: char| {
        applies(character)
            && (character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
    };
    if !text.contains(is_control) {
        return text.into();
    }
    text.chars()
        .map(
            |character| {
                if is_control(character) { character.escape_default().to_string() } else { character.to_string() }
            },
        )
        .collect::<String>()
        .into()
}

/// Writes the first `count` rows with `format`, on several threads, in order.
fn write_rows(
    table: &Table,
    count: usize,
    out: &mut dyn Write,
    format: impl Fn(usize, &[Cell], Style, &mut Vec<u8>) + Sync,
) -> io::Result<()> {
    const CHUNK: usize = 2048;
    let chunk = |first: usize, text: &mut Vec<u8>| {
        text.clear();
        let mut index = first;
        let Ok(()) = table.each(first..count.min(first + CHUNK), |cells, style| {
            format(index, cells, style, text);
            index += 1;
            Ok::<_, std::convert::Infallible>(())
        });
    };
    let mut texts = vec![Vec::new(); count.div_ceil(CHUNK).clamp(1, 8 * rayon::current_num_threads())];
    for first in (0..count).step_by(CHUNK * texts.len()) {
        texts.par_iter_mut().enumerate().for_each(|(index, text)| chunk(first + index * CHUNK, text));
        texts.iter().try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}
