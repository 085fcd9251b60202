//! Reading one input on several threads.
//!
//! The threads take turns to read a block, which is small enough to stay in the cache of the core that decodes it.

use std::sync::Mutex;

use super::records::{Reading, Remarks};
use super::{Error, Fault};

/// About how many bytes a block has.
pub const BLOCK: usize = 256 << 10;

/// Why no further block can be read.
pub enum Stop {
    Io(std::io::Error),
    /// Its line counts from the start of the block.
    Fault(Fault),
}

/// Cuts an input into blocks of whole records.
pub trait Blocks: Send {
    type Block: Default;

    /// Fills `block`, or returns false at the end.
    fn next(&mut self, block: &mut Self::Block) -> Result<bool, Stop>;
}

/// What came of one block: its remarks and how many lines it had.
pub type Decoded = Result<(Remarks, usize), Error>;

struct Shared<B> {
    blocks: B,
    /// One entry for each block handed out.
    results: Vec<Option<Decoded>>,
    stop: Option<Stop>,
    done: bool,
}

/// Decodes every block, with one decoder from `decoder` on each thread. The blocks begin at `first_line`.
pub fn read<B: Blocks, D: FnMut(&mut B::Block) -> Decoded>(
    blocks: B,
    (file, first_line): (&str, usize),
    reading: &Reading,
    decoder: impl Fn() -> D + Sync,
) -> Result<Remarks, Error> {
    let shared = Mutex::new(Shared { blocks, results: Vec::new(), stop: None, done: false });
    let lock = || shared.lock().expect("no thread panics while it reads");
    let work = |mut on_second_block: Option<&dyn Fn()>| {
        let (mut block, mut decode) = (B::Block::default(), None);
        let mut finished = None;
        loop {
            let mut shared = lock();
            if let Some((index, result)) = finished.take() {
                shared.done |= !matches!(&result, Ok((Remarks { bad, .. }, _)) if *bad == 0 || reading.skip_bad_rows);
                shared.results[index] = Some(result);
            }
            if !shared.done {
                match shared.blocks.next(&mut block) {
                    Ok(more) => shared.done = !more,
                    Err(stop) => (shared.stop, shared.done) = (Some(stop), true),
                }
            }
            if shared.done {
                return;
            }
            let index = shared.results.len();
            shared.results.push(None);
            drop(shared);
            on_second_block.take_if(|_| index == 1).inspect(|start_helpers| start_helpers());
            finished = Some((index, decode.get_or_insert_with(&decoder)(&mut block)));
        }
    };
    rayon::scope(|scope| work(Some(&|| (1..rayon::current_num_threads()).for_each(|_| scope.spawn(|_| work(None))))));

    let Shared { results, stop, .. } = shared.into_inner().expect("no thread panics while it reads");
    let (mut remarks, mut line) = (Remarks::default(), first_line);
    for result in results.into_iter().flatten() {
        let (later, lines) = result?;
        remarks.append(later, line);
        line += lines;
    }
    let remarks = remarks.finish(file, reading)?;
    match stop {
        None => Ok(remarks),
        Some(Stop::Io(error)) => Err(Error::io(file)(error)),
        Some(Stop::Fault(fault)) => Err(Fault { line: fault.line + line, ..fault }.in_file(file)),
    }
}
