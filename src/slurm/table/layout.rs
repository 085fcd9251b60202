//! A table's columns and delimiter, from its header.

use std::ops::Range;

use super::{fit, fixed, lines};
use crate::slurm::Error;
use crate::slurm::columns::{self, Evidence, Kind};

/// How many lines of titles and prompts may stand above a header.
const PREAMBLE: usize = 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Syntax {
    Delimited(Vec<u8>),
    /// Where each column lies, in bytes.
    Fixed(Vec<Range<usize>>),
}

#[derive(Clone, Debug)]
pub struct Layout {
    pub syntax: Syntax,
    /// The column names as they are written.
    pub titles: Vec<String>,
    pub(super) names: Vec<String>,
    pub(super) kinds: Vec<Kind>,
    /// The offset and the line at which the records begin.
    pub body: (usize, usize),
}

impl Layout {
    /// The layout of rows that sledger puts together itself.
    pub fn of(titles: &[&str]) -> Layout {
        Layout::new(Syntax::Delimited(b"|".to_vec()), titles.iter().map(|&title| title.to_owned()).collect())
    }

    fn new(syntax: Syntax, titles: Vec<String>) -> Layout {
        let mut names: Vec<String> = titles.iter().map(|title| columns::normalise(title)).collect();
        if let Syntax::Fixed(spans) = &syntax {
            let cut = names
                .iter_mut()
                .zip(spans)
                .filter(|(name, span)| name.len() == span.len() && columns::kind(name).is_none());
            for (name, _) in cut {
                *name = columns::names().find(|whole| whole.starts_with(name.as_str())).unwrap_or(name).to_owned();
            }
        }
        let kinds = names.iter().map(|name| columns::kind(name).unwrap_or(Kind::Other)).collect();
        Layout { syntax, titles, names, kinds, body: (0, 0) }
    }

    pub fn width(&self) -> usize {
        self.names.len()
    }

    /// The first column with one of these normalised names, which are in order of preference.
    pub fn find(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.names.iter().position(|other| other == name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(&[name]).is_some()
    }

    pub fn columns_of(&self, kind: Kind) -> impl Iterator<Item = usize> + '_ {
        (0..self.width()).filter(move |&column| self.kinds[column] == kind)
    }

    fn known(&self) -> usize {
        self.names.iter().filter(|name| columns::kind(name).is_some()).count()
    }

    /// Finds the header, below any title or prompt.
    pub fn from_header(head: &[u8]) -> Option<Layout> {
        let lines: Vec<(usize, &[u8])> = lines(head).take(PREAMBLE + 2).collect();
        (0..lines.len().min(PREAMBLE)).find_map(|index| {
            let ruled = lines.get(index + 1).and_then(|(_, rule)| fixed::spans(rule)).and_then(|spans| {
                let title = |span: &Range<usize>| {
                    String::from_utf8_lossy(fixed::cut_out(lines[index].1, span)).trim().to_owned()
                };
                let titles = spans.iter().map(title).collect();
                Some(Layout::new(Syntax::Fixed(spans), titles)).filter(|layout| layout.known() >= 2)
            });
            let first = index + 1 + usize::from(ruled.is_some());
            let body = (lines.get(first).map_or(head.len(), |&(offset, _)| offset), first);
            Some(Layout { body, ..ruled.or_else(|| Layout::from_header_line(lines[index].1))? })
        })
    }

    pub(super) fn from_header_line(line: &[u8]) -> Option<Layout> {
        let line = str::from_utf8(line).ok().filter(|line| line.len() < 8192)?.trim_start_matches('\u{feff}');
        // A command that lists the columns is not the header.
        if line.contains("sacct ") || line.contains("sacctmgr ") || line.contains("format=") {
            return None;
        }
        let layout = |delimiter: &str| {
            let titles = line.split(delimiter).map(|title| title.trim().trim_matches('"').to_owned());
            Layout::new(Syntax::Delimited(delimiter.into()), titles.collect())
        };
        let layouts = punctuation(line).into_iter().chain(between_first_names(line)).map(layout);
        let best = layouts.max_by_key(|layout| (layout.known(), layout.delimiter().len()))?;
        let titled = best.names.iter().filter(|name| !name.is_empty()).count();
        let has_figures =
            best.names.iter().any(|name| name.starts_with(|c: char| c.is_ascii_digit()) && name.len() > 4);
        // Sites add columns of their own, however many.
        let is_slurms = best.known() >= 2 && best.known() * 3 > titled.min(12);
        (is_slurms && !has_figures).then_some(best)
    }

    /// The layout of a table with no header, if its first lines fit the columns that the user names.
    pub fn from_columns(list: &[String], head: &[u8]) -> Result<Option<Layout>, Error> {
        if let Some(unknown) = list.iter().find(|title| columns::kind(&columns::normalise(title)).is_none()) {
            return Err(Error::UnknownColumn(unknown.clone()));
        }
        let layout_of = |(number, (offset, line)): (usize, (usize, &[u8]))| {
            let text = String::from_utf8_lossy(&line[..line.len().min(8192)]);
            let layouts = punctuation(&text).into_iter().map(|delimiter| {
                let mut titles = list.to_vec();
                // sacct -p ends each line with the delimiter.
                let mut sample = lines(&head[offset..]).take(5).map(|(_, line)| line).filter(|line| !line.is_empty());
                let cells = |line: &[u8]| fit::tokens(line, delimiter.as_bytes()).len();
                if sample.all(|line| line.ends_with(delimiter.as_bytes())) && cells(line) > list.len() {
                    titles.push(String::new());
                }
                Layout { body: (offset, number), ..Layout::new(Syntax::Delimited(delimiter.into()), titles) }
            });
            let support = |layout: &Layout| {
                let tokens = fit::tokens(line, layout.delimiter());
                let evidence = tokens.iter().zip(&layout.kinds).map(|(token, kind)| kind.judge(&line[token.clone()]));
                evidence.filter(|&evidence| evidence == Evidence::For).count()
            };
            layouts
                .filter(|layout| layout.starts_record(line))
                .max_by_key(|layout| (support(layout), layout.delimiter().len()))
        };
        let first = lines(head).enumerate().take(PREAMBLE).find_map(layout_of);
        // Lines above the first that fits are judged like any others, unless they are plainly a title.
        Ok(first.map(|layout| {
            let delimiter = layout.delimiter();
            let mut above = lines(head).enumerate().take(layout.body.1);
            let earlier = above.find(|(_, (_, line))| fit::tokens(line, delimiter).len() * 2 > layout.width());
            Layout { body: earlier.map_or(layout.body, |(number, (offset, _))| (offset, number)), ..layout.clone() }
        }))
    }

    pub(super) fn delimiter(&self) -> &[u8] {
        match &self.syntax {
            Syntax::Delimited(delimiter) => delimiter,
            Syntax::Fixed(_) => b"",
        }
    }

    /// Whether `line` is the first of a record, whole or not.
    pub fn starts_record(&self, line: &[u8]) -> bool {
        match &self.syntax {
            Syntax::Delimited(_) => fit::starts_record(self, line),
            Syntax::Fixed(spans) => {
                let cells =
                    spans.iter().take_while(|span| span.start < line.len()).map(|span| fixed::cut_out(line, span));
                fit::is_supported(self.kinds.iter().copied().zip(cells))
            }
        }
    }

    /// The cell in `column` of a record's first line, as far as that line alone tells.
    pub fn peek<'a>(&self, line: &'a [u8], column: usize) -> Option<&'a [u8]> {
        let cell = match &self.syntax {
            Syntax::Delimited(delimiter) => {
                let tokens = fit::tokens(line, delimiter);
                let fitted = (tokens.len() > self.width()).then(|| fit::fit(self, line, &tokens)).flatten();
                &line[fitted.map_or(tokens, |fitted| fitted.cells).get(column)?.clone()]
            }
            Syntax::Fixed(spans) => fixed::cut_out(line, &spans[column]),
        };
        Some(super::trim(cell))
    }
}

/// The runs of punctuation in a line, any of which may be its delimiter.
fn punctuation(line: &str) -> Vec<&str> {
    let runs = line.split(|c: char| c.is_ascii_alphanumeric()).map(|run| run.trim_matches([' ', '"']));
    let mut found: Vec<&str> = runs.filter(|run| !run.is_empty()).take(12).collect();
    let first_characters: Vec<&str> = found.iter().filter_map(|run| run.split_inclusive(|_| true).next()).collect();
    found.extend(first_characters);
    found.extend(["|", ";", ",", "\t", " "].into_iter().filter(|delimiter| line.contains(delimiter)));
    found.sort_unstable();
    found.dedup();
    found
}

/// What stands before or after `JobID`, for a delimiter with letters in it.
fn between_first_names(line: &str) -> Vec<&str> {
    let Some((before, after)) = line.split_once("JobID") else { return Vec::new() };
    let repeated = |text: &&str| line.matches(*text).count() > 1 && text.contains(|c: char| c.is_ascii_alphanumeric());
    let lengths = 2..=32.min(line.len() / 3);
    let around = lengths.flat_map(|length| [after.get(..length), before.get(before.len().saturating_sub(length)..)]);
    around.flatten().filter(repeated).collect()
}
