//! Where a document goes, and in which format.

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::Args;

use super::Error;
use super::options::one_of;
use crate::ledger::replace_file;
use crate::render::{self, Format, Terminal};
use crate::reports::Document;

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// The format [default: table, or as the file's ending says]
    #[arg(long, value_parser = one_of(&Format::NAMES), ignore_case = true)]
    pub format: Option<Format>,
    /// Replace this file, whole or not at all
    #[arg(short = 'o', long, value_name = "FILE")]
    pub output: Option<PathBuf>,
}

impl OutputArgs {
    fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-"))
    }

    pub fn format(&self) -> Result<Format, Error> {
        let by_ending = |path: &Path| match path.extension() {
            Some(ending) => Format::from_extension(&ending.to_string_lossy())
                .ok_or_else(|| Error::UnknownExtension(path.to_owned())),
            None if path.file_name().is_some_and(|name| name.as_encoded_bytes().contains(&b',')) => {
                Err(Error::ColumnsAsOutput)
            }
            None => Ok(Format::Table),
        };
        let format = self.format.map(Ok).or(self.file().map(by_ending)).unwrap_or(Ok(Format::Table))?;
        match format.is_binary() && self.file().is_none() && io::stdout().is_terminal() {
            true => Err(Error::BinaryToTerminal(format.extension())),
            false => Ok(format),
        }
    }

    /// Writes the document, and its notes to standard error. Returns whether it found something.
    pub fn show(&self, document: &Document) -> Result<bool, Error> {
        let format = self.format()?;
        match self.file() {
            Some(path) => save(path, document, format)?,
            None => print(|out| render::write(document, format, terminal(io::stdout()), out))?,
        }
        if !format.holds_explanation() && !document.explanation.is_empty() {
            tell(&render::printable_lines(&document.explanation.join("\n")));
        }
        notes(&document.notes);
        Ok(document.has_finding)
    }
}

pub fn notes(notes: &[String]) {
    notes.iter().for_each(|note| tell(&terminal(io::stderr()).paragraph(&format!("note: {note}"))));
}

/// Writes a line to standard error. If that is closed, there is nobody left to tell.
pub fn tell(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Writes to standard output. A reader that has had enough is no error.
pub fn print(write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe && !source.to_string().contains("Broken pipe") => {
            // Whatever is still in the buffer would be a part of the result.
            drop(out.into_parts());
            Err(Error::Output { target: "the result".to_owned(), source })
        }
        _ => Ok(()),
    }
}

pub fn save(path: &Path, document: &Document, format: Format) -> Result<(), Error> {
    let write = |file: &mut File| {
        let mut out = BufWriter::new(file);
        render::write(document, format, Terminal::default(), &mut out).and_then(|()| out.flush())
    };
    let existing = fs::metadata(path).ok();
    let saved = if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) || path.starts_with("/dev") {
        File::options().append(true).open(path).and_then(|mut device| write(&mut device))
    } else {
        let target = path.canonicalize().unwrap_or_else(|_| Path::new(".").join(path));
        replace_file(
            &target,
            target.parent().unwrap_or(Path::new(".")),
            existing.map(|metadata| metadata.permissions().mode() & 0o777),
            write,
        )
    };
    saved.map_err(|source| Error::Output { target: path.display().to_string(), source })
}

fn terminal(stream: impl IsTerminal + std::os::fd::AsFd) -> Terminal {
    if !stream.is_terminal() {
        return Terminal::default();
    }
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let measured = terminal_size::terminal_size_of(stream).map(|(width, _)| usize::from(width.0));
    let width = measured.or_else(|| variable("COLUMNS")?.parse().ok()).unwrap_or(80).max(20);
    Terminal {
        width: Some(width),
        colour: variable("NO_COLOR").is_none() && variable("TERM").is_none_or(|term| term != "dumb"),
    }
}
