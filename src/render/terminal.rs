//! Tables and text that fit a terminal.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::people::{self, LEGEND, Shown};
use super::{printable, printable_lines, write_rows};
use crate::reports::{Audience, Block, Cell, Document, Kind, Style, Table};

const GAP: usize = 2;
const BAR: usize = 6;
/// Names are not shortened below this.
const NARROWEST: usize = 16;
const PROSE: usize = 110;

const BOLD: &str = "1";
const DIM: &str = "2";
const CYAN: &str = "36";

/// What the output goes to. The default is a pipe or a file: any width, and no colour.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terminal {
    pub width: Option<usize>,
    pub colour: bool,
}

impl Terminal {
    fn paint(self, code: &str, text: &str) -> String {
        if self.colour && !text.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    }

    /// A paragraph, wrapped unless it is a formula or a command.
    pub fn paragraph(self, text: &str) -> String {
        let wrap = |line: &str| match self.width.filter(|_| !line.starts_with("  ")) {
            Some(width) => textwrap::fill(
                line,
                textwrap::Options::new(width.min(PROSE))
                    .break_words(false)
                    .word_splitter(textwrap::WordSplitter::NoHyphenation),
            ),
            None => line.to_owned(),
        };
        printable_lines(text).split('\n').map(wrap).collect::<Vec<_>>().join("\n")
    }

    pub(super) fn write(self, document: &Document, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", self.paint(BOLD, &self.paragraph(&printable(&document.title))))?;
        document.subtitles.iter().try_for_each(|line| writeln!(out, "{}", self.paragraph(&printable(line))))?;
        let mut follows_heading = false;
        for block in &document.blocks {
            match block {
                Block::Heading(text) => writeln!(out, "\n{}", self.paint(BOLD, &self.paragraph(&printable(text))))?,
                Block::Text(text) => {
                    writeln!(out, "{}{}", if follows_heading { "" } else { "\n" }, self.paragraph(text))?
                }
                Block::Table(table) if table.audience != Audience::Programs && table.rows.count() > 0 => {
                    self.write_table(table, out)?
                }
                Block::Table(_) => {}
            }
            follows_heading = matches!(block, Block::Heading(_));
        }
        if !document.explanation.is_empty() {
            writeln!(
                out,
                "\n{}\n{}",
                self.paint(BOLD, "How these figures come about"),
                self.paragraph(&document.explanation.join("\n"))
            )?;
        }
        Ok(())
    }

    fn write_table(self, table: &Table, out: &mut dyn Write) -> io::Result<()> {
        let columns = people::columns(table);
        let mut widths: Vec<usize> = columns
            .iter()
            .map(|shown| self.title_lines(shown).iter().map(|line| line.width()).max().unwrap_or(0))
            .collect();
        let mut has_partial = false;
        let mut measure = |cells: &[Cell], style: Style, is_total| {
            has_partial |= style.is_partial;
            columns.iter().zip(&mut widths).enumerate().for_each(|(place, (shown, width))| {
                *width = (*width).max(text(shown, cells, style, is_total && place == 0).width())
            });
            Ok::<_, io::Error>(())
        };
        table.each(0..table.rows.count(), |cells, style| measure(cells, style, false))?;
        table.totals.iter().try_for_each(|cells| measure(cells, Style::default(), true))?;

        for places in self.fit(&columns, &mut widths) {
            let line = |text_of: &dyn Fn(usize) -> String, cells: Option<&[Cell]>| {
                let cell = |&place: &usize| {
                    let shown = &columns[place];
                    let padded = pad(&text_of(place), widths[place], shown.column.kind.is_number());
                    let value = cells.and_then(|cells| cells[shown.index].number(shown.column.kind));
                    if self.has_bar(shown) {
                        format!("{padded} {}", self.paint(CYAN, &bar(value.unwrap_or(0.0))))
                    } else {
                        padded
                    }
                };
                places.iter().map(cell).collect::<Vec<_>>().join(&" ".repeat(GAP)).trim_end().to_owned()
            };
            writeln!(out)?;
            for row in 0..2 {
                let titles = line(&|place| self.title_lines(&columns[place])[row].clone(), None);
                if places.iter().any(|&place| !self.title_lines(&columns[place])[row].is_empty()) {
                    writeln!(out, "{}", self.paint(BOLD, &titles))?;
                }
            }
            let rule = self.paint(DIM, &line(&|place| "-".repeat(widths[place]), None));
            writeln!(out, "{rule}")?;
            write_rows(table, table.rows.count(), out, |_, cells, style, bytes| {
                let row = line(&|place| text(&columns[place], cells, style, false), Some(cells));
                bytes.extend(row.bytes().chain(*b"\n"));
            })?;
            for (index, cells) in table.totals.iter().enumerate() {
                let row = line(&|place| text(&columns[place], cells, Style::default(), place == 0), None);
                writeln!(
                    out,
                    "{}{}",
                    if index == 0 { format!("{rule}\n") } else { String::new() },
                    self.paint(BOLD, row.trim_end())
                )?;
            }
        }
        if has_partial { writeln!(out, "{}", self.paint(DIM, LEGEND)) } else { Ok(()) }
    }

    fn has_bar(self, shown: &Shown) -> bool {
        self.width.is_some() && shown.column.kind == Kind::Percent
    }

    /// In a terminal, the last word of a long title over figures goes on a line of its own.
    fn title_lines(self, shown: &Shown) -> [String; 2] {
        let title = printable(&shown.column.title);
        match title.rsplit_once(' ').filter(|_| self.width.is_some() && shown.column.kind.is_number()) {
            Some((first, last)) => [first.to_owned(), last.to_owned()],
            None => [String::new(), title.into_owned()],
        }
    }

    /// Shortens long names, and deals the figures out to as many tables as it takes. A number is never cut.
    fn fit(self, columns: &[Shown], widths: &mut [usize]) -> Vec<Vec<usize>> {
        let Some(room) = self.width else { return vec![(0..columns.len()).collect()] };
        let keys = columns.iter().take_while(|shown| !shown.column.kind.is_number()).count();
        let span = |places: &[usize], widths: &[usize]| {
            places
                .iter()
                .map(|&place| widths[place] + GAP + if self.has_bar(&columns[place]) { BAR + 1 } else { 0 })
                .sum::<usize>()
                .saturating_sub(GAP)
        };
        let all: Vec<usize> = (0..columns.len()).collect();
        let floor = |widths: &[usize]| {
            if span(&all[..(keys + 1).min(all.len())], widths) > room { NARROWEST } else { 2 * NARROWEST }
        };
        while span(&all, widths) > room {
            let texts = all
                .iter()
                .copied()
                .filter(|&place| columns[place].column.kind == Kind::Text && widths[place] > floor(widths));
            let Some(widest) = texts.max_by_key(|&place| widths[place]) else { break };
            widths[widest] -= 1 + widths[widest].saturating_sub(room) / 2;
        }
        let mut tables = vec![all[..keys].to_vec()];
        for &place in &all[keys..] {
            let last = tables.len() - 1;
            tables[last].push(place);
            if tables[last].len() > keys + 1 && span(&tables[last], widths) > room {
                tables[last].pop();
                tables.push([&all[..keys], &[place]].concat());
            }
        }
        tables
    }
}

fn text(shown: &Shown, cells: &[Cell], style: Style, labels_total: bool) -> String {
    match shown.text(cells, style) {
        text if labels_total && text.is_empty() => "Total".to_owned(),
        text if shown.is_nested => "  ".repeat(style.depth.into()) + &text,
        text => text,
    }
}

fn pad(text: &str, width: usize, to_the_right: bool) -> String {
    let mut text = text.to_owned();
    if text.width() > width {
        let mut used = 0;
        let fits = |character: &char| {
            used += character.width().unwrap_or(0);
            used < width
        };
        text = text.chars().take_while(fits).chain(['…']).collect();
    }
    let spaces = " ".repeat(width.saturating_sub(text.width()));
    if to_the_right { spaces + &text } else { text + &spaces }
}

fn bar(percent: f64) -> String {
    let eighths = (percent.clamp(0.0, 100.0) / 100.0 * (8 * BAR) as f64).round() as usize;
    let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    format!("{bar:BAR$}")
}
