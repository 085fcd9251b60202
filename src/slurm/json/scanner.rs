//! Finding the jobs in a stream of JSON, so that they can be parsed a few at a time and on several threads.

use std::io::Read;
use std::ops::Range;

use crate::slurm::blocks::{BLOCK, Blocks, Stop};
use crate::slurm::input::Stream;
use crate::slurm::{Fault, MAX_RECORD, Problem};

const MAX_DEPTH: usize = 64;

/// The text of some jobs.
#[derive(Default)]
pub struct Jobs {
    pub bytes: Vec<u8>,
    /// Each job's line within the block, and its place in `bytes`.
    pub jobs: Vec<(usize, Range<usize>)>,
    pub line_count: usize,
}

/// What the elements of the list that is being read are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum List {
    Jobs,
    Errors,
    Other,
}

pub struct Scanner {
    stream: Stream,
    carried: Vec<u8>,
    finished: bool,
    /// Where in a document the next block begins: 0 outside, 1 in its object, 2 in a list of it.
    depth: usize,
    /// The document is a list of jobs with no object around it.
    bare: bool,
    list: List,
}

/// Whether a document opens here. A shell prompt may begin with a bracket too.
pub fn opens_document(text: &[u8]) -> bool {
    match text.trim_ascii_start() {
        [b'{', ..] => true,
        [b'[', rest @ ..] => {
            let is_inside = |byte: &&u8| **byte != b'[' && !byte.is_ascii_whitespace();
            matches!(rest.iter().find(is_inside), None | Some(b'{' | b']'))
        }
        _ => false,
    }
}

/// The end of the string, object or list that begins `text`, if it is all there.
fn value_end(text: &[u8]) -> Result<Option<usize>, Problem> {
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b'"' => loop {
                match text.get(at) {
                    None => return Ok(None),
                    Some(b'"') => break at += 1,
                    Some(b'\\') => at += 2,
                    Some(_) => at += 1,
                }
            },
            b'{' | b'[' if depth >= MAX_DEPTH => return Err(Problem::TooDeep),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            // Most of sacct's JSON is indentation.
            b' ' => {
                while text[at..].starts_with(b"        ") {
                    at += 8;
                }
                continue;
            }
            _ => continue,
        }
        if depth == 0 {
            return Ok(Some(at));
        }
    }
    Ok(None)
}

impl Scanner {
    pub fn new(stream: Stream) -> Scanner {
        Scanner { stream, carried: Vec::new(), finished: false, depth: 0, bare: false, list: List::Other }
    }

    /// Steps over whatever begins `rest`. Returns its length and whether it is a job, or nothing if it is not all there.
    fn step(&mut self, rest: &[u8]) -> Result<Option<(usize, bool)>, Problem> {
        match (self.depth, rest[0]) {
            (_, b' ' | b'\n' | b'\r' | b'\t') => {}
            (0, _) if rest.len() < 4096 && !self.finished => return Ok(None),
            (0, first) if opens_document(rest) => {
                self.bare = first == b'[';
                (self.depth, self.list) = if self.bare { (2, List::Jobs) } else { (1, List::Other) };
            }
            (0, _) if rest.starts_with(b"sacct: error") => return Err(Problem::SlurmError),
            (0, _) => {
                return Ok(memchr::memchr(b'\n', rest).or(self.finished.then_some(rest.len())).map(|end| (end, false)));
            }
            (1, b'}') => self.depth = 0,
            (1, b'[') => self.depth = 2,
            (2, b']') => (self.depth, self.list) = (usize::from(!self.bare), List::Other),
            (1, b']') | (2, b'}') => return Err(Problem::Json("the brackets do not match".to_owned())),
            (depth, first @ (b'"' | b'{' | b'[')) => {
                let Some(end) = value_end(rest)? else { return Ok(None) };
                match (depth, &rest[..end]) {
                    (1, b"\"jobs\"") => self.list = List::Jobs,
                    (1, b"\"errors\"") => self.list = List::Errors,
                    (1, b"\"job_id\"") => return Err(Problem::Json("the jobs are not in a list".to_owned())),
                    (1, _) => self.list = List::Other,
                    _ if self.list == List::Errors => return Err(Problem::SlurmError),
                    _ => {}
                }
                return Ok(Some((end, depth == 2 && self.list == List::Jobs && first != b'"')));
            }
            _ => {}
        }
        Ok(Some((1, false)))
    }
}

impl Blocks for Scanner {
    type Block = Jobs;

    fn next(&mut self, block: &mut Jobs) -> Result<bool, Stop> {
        block.jobs.clear();
        block.bytes.clear();
        block.bytes.append(&mut self.carried);
        let wanted = BLOCK.max(block.bytes.len()) as u64;
        let read = self.stream.by_ref().take(wanted).read_to_end(&mut block.bytes).map_err(Stop::Io)?;
        self.finished = (read as u64) < wanted;

        let bytes = &block.bytes;
        let (mut at, mut counted, mut line) = (0, 0, 0);
        let mut line_at = |offset: usize| {
            line += memchr::memchr_iter(b'\n', &bytes[counted..offset]).count();
            counted = offset;
            line
        };
        let fault = |line, at: usize, problem| {
            let words: Vec<&[u8]> = bytes[at..bytes.len().min(at + 400)]
                .split(u8::is_ascii_whitespace)
                .filter(|word| !word.is_empty())
                .collect();
            Stop::Fault(Fault::new(line, "", &words.join(&b' '), problem))
        };
        while at < bytes.len() {
            let step = self.step(&bytes[at..]).map_err(|problem| fault(line_at(at), at, problem))?;
            if step.map_or(bytes.len() - at, |(length, _)| length) > MAX_RECORD {
                return Err(fault(line_at(at), at, Problem::TooLong));
            }
            let Some((length, is_job)) = step else { break };
            if is_job {
                block.jobs.push((line_at(at), at..at + length));
            }
            at += length;
        }
        block.line_count = line_at(at);
        if self.finished && self.depth > 0 {
            return Err(fault(block.line_count, at, Problem::Unfinished));
        }
        self.carried.extend_from_slice(&bytes[at..]);
        Ok(!bytes.is_empty())
    }
}
