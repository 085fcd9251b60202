//! sacct's JobID: `7`, `7_1`, `7_[2-9]` or `16+0`.

use std::fmt;

const COMPONENT: u32 = 1 << 30;
const WAITING: u32 = 2 << 30;
const RAW_ONLY: u32 = 3 << 30;
const KIND: u32 = 3 << 30;

/// A job, an array task or a component of a heterogeneous job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId {
    pub number: u32,
    /// Zero for a plain job. Otherwise two bits for the kind, and an index.
    pub part: u32,
}

impl JobId {
    pub fn plain(number: u32) -> JobId {
        JobId { number, part: 0 }
    }

    /// An id from JobIDRaw alone, which does not tell whether the job is part of another.
    pub fn raw(number: u32) -> JobId {
        JobId { number, part: RAW_ONLY }
    }

    pub fn is_raw(self) -> bool {
        self.part == RAW_ONLY
    }

    /// Whether this is an array task or a component, whose JobIDRaw differs from its JobID.
    pub fn is_member(self) -> bool {
        self.part != 0 && !self.is_raw()
    }

    pub fn array_task(self) -> Option<u32> {
        (self.part & KIND == 0).then(|| self.part.checked_sub(1)).flatten()
    }

    pub fn component(self) -> Option<u32> {
        (self.part & KIND == COMPONENT).then_some(self.part & !KIND)
    }

    /// How many array tasks wait in this one record.
    pub fn waiting_tasks(self) -> Option<u32> {
        (self.part & KIND == WAITING).then_some(self.part & !KIND)
    }

    /// The same for every view of one record.
    #[inline]
    pub fn identity(self) -> JobId {
        match self.part & KIND {
            WAITING => JobId { part: WAITING, ..self },
            RAW_ONLY => JobId::plain(self.number),
            _ => self,
        }
    }

    /// Reads an id, and returns what follows it: nothing for a job, and `.batch` or the like for a step.
    #[inline(always)]
    pub fn parse_prefix(text: &[u8]) -> Option<(JobId, &[u8])> {
        let (number, rest) = leading_number(text)?;
        let indexed = |first: u32, digits| {
            let (index, rest) = leading_number(digits).filter(|&(index, _)| index < COMPONENT - 1)?;
            Some((JobId { number, part: first + index }, rest))
        };
        match rest {
            [b'_', b'[', tasks @ ..] => Some((JobId { number, part: WAITING + count_tasks(tasks) }, &[])),
            [b'_', digits @ ..] => indexed(1, digits),
            [b'+', digits @ ..] => indexed(COMPONENT, digits),
            _ => Some((JobId::plain(number), rest)),
        }
    }

    pub fn parse(text: &str) -> Option<JobId> {
        JobId::parse_prefix(text.as_bytes()).and_then(|(id, rest)| rest.is_empty().then_some(id))
    }
}

#[inline(always)]
fn leading_number(text: &[u8]) -> Option<(u32, &[u8])> {
    let (mut number, mut length) = text.first_chunk().map_or((0, 0), |&word| super::leading_digits(word));
    while let Some(digit) = text.get(length).filter(|byte| byte.is_ascii_digit() && length < 11) {
        number = number * 10 + u64::from(digit - b'0');
        length += 1;
    }
    Some((u32::try_from(number).ok().filter(|_| length > 0)?, &text[length..]))
}

/// The number of tasks in `1-9:2,12%3]`. sacct cuts long lists, so this can be too low.
fn count_tasks(list: &[u8]) -> u32 {
    let count = |range: &[u8]| {
        let (first, rest) = leading_number(range)?;
        let Some((last, rest)) = rest.strip_prefix(b"-").and_then(leading_number) else { return Some(1) };
        let step = rest.strip_prefix(b":").and_then(leading_number).map_or(1, |(step, _)| step.max(1));
        Some(u64::from(last.saturating_sub(first) / step) + 1)
    };
    let end = list.iter().position(|byte| !b"0123456789-:,".contains(byte)).unwrap_or(list.len());
    list[..end].split(|&byte| byte == b',').filter_map(count).sum::<u64>().clamp(1, u64::from(!KIND)) as u32
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.array_task(), self.component(), self.waiting_tasks()) {
            (Some(task), ..) => write!(out, "{}_{task}", self.number),
            (_, Some(component), _) => write!(out, "{}+{component}", self.number),
            (.., Some(tasks)) => write!(out, "{}_[{tasks} tasks]", self.number),
            _ => write!(out, "{}", self.number),
        }
    }
}
