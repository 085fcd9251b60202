//! An input as a stream of text, whatever it is compressed or encoded with.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Fault, MAX_RECORD, Problem};

pub type Stream = Box<dyn Read + Send>;

/// How much of an input is looked at to recognise it.
const HEAD: u64 = 64 << 10;
/// The limit for files of facts, which are read whole.
const MAX_WHOLE: u64 = 256 << 20;

pub struct Input {
    /// What messages call it.
    pub name: String,
    pub path: PathBuf,
    pub head: Vec<u8>,
    rest: Stream,
    /// The file, if its bytes are the text as they stand.
    pub plain: Option<Arc<File>>,
}

/// A plain file from an offset on. Several threads can read it at once.
#[derive(Clone)]
pub struct Position {
    pub file: Arc<File>,
    pub offset: u64,
}

impl Read for Position {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&length| self.offset += length as u64)
    }
}

impl Input {
    /// Opens a file, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Input, Error> {
        if path == Path::new("-") {
            // A terminal goes on after Ctrl-D, and a chain does not ask it again.
            return Input::new("standard input", path, Box::new(io::stdin().chain(io::empty())));
        }
        let name = path.display().to_string();
        let file = Arc::new(File::open(path).map_err(Error::io(&name))?);
        let mut input = Input::new(&name, path, Box::new(file.clone()))?;
        let mut start = vec![0; input.head.len()];
        let is_plain = !input.is_short() && file.read_exact_at(&mut start, 0).is_ok() && start == input.head;
        input.plain = is_plain.then_some(file);
        Ok(input)
    }

    /// The output of a command.
    pub fn from_bytes(name: &str, bytes: Vec<u8>) -> Result<Input, Error> {
        Input::new(name, Path::new("-"), Box::new(Cursor::new(bytes)))
    }

    fn new(name: &str, path: &Path, stream: Stream) -> Result<Input, Error> {
        let (head, rest) = decode(stream).map_err(Error::io(name))?;
        Ok(Input { name: name.to_owned(), path: path.to_owned(), head, rest, plain: None })
    }

    /// Whether `head` is all there is.
    pub fn is_short(&self) -> bool {
        (self.head.len() as u64) < HEAD
    }

    /// The text from `offset` on, which lies in `head`.
    pub fn stream_from(mut self, offset: usize) -> Stream {
        Box::new(Cursor::new(self.head.split_off(offset)).chain(self.rest))
    }

    /// All of a file that is small by nature.
    pub fn text(mut self) -> Result<String, Error> {
        let mut line_start = 0;
        loop {
            let read_from = self.head.len();
            let read = self.rest.by_ref().take(1 << 20).read_to_end(&mut self.head).map_err(Error::io(&self.name))?;
            line_start = memchr::memrchr(b'\n', &self.head[read_from..]).map_or(line_start, |at| read_from + at);
            if self.head.len() - line_start > MAX_RECORD {
                let line = memchr::memchr_iter(b'\n', &self.head).count();
                return Err(
                    Fault::new(line, "", self.head[line_start..].trim_ascii(), Problem::TooLong).in_file(&self.name)
                );
            }
            if self.head.len() as u64 > MAX_WHOLE {
                return Err(Error::Unrecognised {
                    file: self.name,
                    why: "is larger than 256 MiB, the limit for anything but sacct's output",
                });
            }
            if read == 0 {
                return Ok(String::from_utf8_lossy_owned(self.head));
            }
        }
    }
}

fn peek(mut stream: Stream, length: u64) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::with_capacity(length as usize);
    stream.by_ref().take(length).read_to_end(&mut head)?;
    Ok((head, stream))
}

fn decode(stream: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let (magic, rest) = peek(stream, 4)?;
    let whole = Cursor::new(magic.clone()).chain(rest);
    let plain: Stream = match magic[..] {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(whole)),
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Box::new(zstd::Decoder::new(whole)?),
        _ => Box::new(whole),
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain);
    let (mut head, rest) = peek(Box::new(text), HEAD)?;
    let first_break = memchr::memchr2(b'\r', b'\n', &head).unwrap_or(head.len());
    if head[first_break..].starts_with(b"\r")
        && !head[first_break..].trim_ascii_start().is_empty()
        && !head[first_break..head.len().min(first_break + 3)].contains(&b'\n')
    {
        end_lines_with_newlines(&mut head);
        return Ok((head, Box::new(CarriageReturns(rest))));
    }
    Ok((head, rest))
}

fn end_lines_with_newlines(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// Text whose lines end with a carriage return alone, as Excel for Mac saves it.
struct CarriageReturns(Stream);

impl Read for CarriageReturns {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        end_lines_with_newlines(&mut buffer[..length]);
        Ok(length)
    }
}
