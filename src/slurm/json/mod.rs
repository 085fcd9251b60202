//! `sacct --json` and slurmrestd's job lists, in every schema from dbv0.0.37 on.

mod job;
mod scanner;

use super::blocks;
use super::input::Input;
use super::records::{Decoder, Reading, Remarks};
use super::table::{Cells, Layout};
use super::{Error, Fault, Problem};

pub fn read(input: Input, reading: Reading) -> Result<Remarks, Error> {
    let file = input.name.clone();
    let layout = Layout::of(&job::COLUMNS);
    blocks::read(scanner::Scanner::new(input.stream_from(0)), (&file, 0), &reading, || {
        let (mut decoder, mut cells) = (Decoder::new(&layout, reading), Cells::default());
        move |block: &mut scanner::Jobs| {
            cells.clear();
            for (line, range) in &block.jobs {
                let bytes = &block.bytes[range.clone()];
                let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
                if let Err(error) = job::push(&text, *line, reading.fields, &mut cells) {
                    let place = text.lines().nth(error.line().saturating_sub(1)).unwrap_or("").as_bytes();
                    let near = place.get(error.column().saturating_sub(60)..).unwrap_or(place).trim_ascii();
                    let message = error.to_string();
                    let problem = Problem::Json(message.split(" at line ").next().unwrap_or("").to_owned());
                    cells.faults.push(Fault::new(line + error.line().saturating_sub(1), "", near, problem));
                }
            }
            Ok((decoder.decode(&mut cells)?, block.line_count))
        }
    })
}

/// Where the first JSON document begins, below any prompt or code fence.
pub fn start(head: &[u8]) -> Option<usize> {
    super::table::lines(head)
        .take(20)
        .map(|(offset, _)| offset)
        .find(|&offset| scanner::opens_document(&head[offset..]))
}
