//! The columns of sacct and sacctmgr, and what each can hold.

use super::{clock, table, values};
use crate::model::{JobId, state};

/// What a column holds. That tells where a record begins, and which column a surplus delimiter belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    JobId,
    Time,
    /// A duration that is never blank.
    Elapsed,
    /// A number, size or duration, or nothing.
    Figure,
    State,
    Resources,
    /// Names between commas.
    List,
    Name,
    /// Text that a user or an administrator writes.
    Free,
    Other,
}

const KNOWN: [(Kind, &str); 10] = [
    (Kind::JobId, "jobid jobidraw"),
    (Kind::Time, "submit eligible start end timestart timeend"),
    (Kind::Elapsed, "elapsed suspended cputime"),
    (
        Kind::Figure,
        "alloccpus allocnodes associd avecpu avecpufreq avediskread avediskwrite avepages averss avevmsize \
         consumedenergy consumedenergyraw cputimeraw dbindex derivedexitcode elapsedraw exitcode gid id maxdiskread \
         maxdiskwrite maxpages maxrss maxvmsize mincpu ncpus nnodes ntasks planned plannedcpu plannedcpuraw priority \
         qosraw reqcpus reqmem reqnodes reservationid reserved restarts resvcpu resvcpuraw systemcpu totalcpu uid \
         usagefactor usercpu wckeyid maxdiskreadtask maxdiskwritetask maxpagestask maxrsstask maxvmsizetask mincputask",
    ),
    (Kind::State, "state"),
    (
        Kind::Resources,
        "alloctres reqtres tres grptres grptresmins tresusageinave tresusageinmax tresusageinmaxnode \
         tresusageinmaxtask tresusageinmin tresusageinminnode tresusageinmintask tresusageintot tresusageoutave \
         tresusageoutmax tresusageoutmaxnode tresusageoutmaxtask tresusageoutmin tresusageoutminnode \
         tresusageoutmintask tresusageouttot",
    ),
    (
        Kind::List,
        "nodelist partition flags allocgres reqgres licenses nodename nodenames clusternodes assocs associations",
    ),
    (Kind::Name, "cluster user account group qos reservation parentname parname name type event"),
    (
        Kind::Free,
        "jobname comment admincomment systemcomment constraints container extra stderr stdin stdout submitline wckey \
         workdir reason descr",
    ),
    (
        Kind::Other,
        "blockid failednode layout maxdiskreadnode maxdiskwritenode maxpagesnode maxrssnode maxvmsizenode mcslabel \
         mincpunode qosreq reqcpufreq reqcpufreqgov reqcpufreqmax reqcpufreqmin reqreservation segmentsize sluid \
         originalsluid exclusive oversubscribe timelimit timelimitraw share gracetime preempt preemptmode usagethres \
         grpjobs grpsubmit grpwall maxjobs maxsubmit maxwall maxtres maxtresmins maxtrespernode defqos grptresrunmins \
         unusedwall",
    ),
];

/// A column's name in lower case and without spaces or punctuation, as `find` takes it.
pub fn normalise(title: &str) -> String {
    let name = title.split('%').next().unwrap_or(title);
    name.chars().filter(char::is_ascii_alphanumeric).map(|letter| letter.to_ascii_lowercase()).collect()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    KNOWN.iter().flat_map(|(_, names)| names.split(' '))
}

/// The kind of the column with this normalised name, if Slurm has it.
pub fn kind(name: &str) -> Option<Kind> {
    static KINDS: std::sync::LazyLock<crate::model::Map<&str, Kind>> = std::sync::LazyLock::new(|| {
        KNOWN.iter().flat_map(|&(kind, names)| names.split(' ').map(move |name| (name, kind))).collect()
    });
    KINDS.get(name).copied()
}

/// What a cell says about having been cut out of its line at the right places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    For,
    Against,
    None,
}

impl Kind {
    /// Whether a value of this kind can hold `delimiter`.
    pub fn may_hold(self, delimiter: &[u8]) -> bool {
        match delimiter {
            b"," => matches!(self, Kind::Free | Kind::List),
            b" " => matches!(self, Kind::Free | Kind::List | Kind::State),
            _ => self == Kind::Free,
        }
    }

    pub fn judge(self, cell: &[u8]) -> Evidence {
        let cell = table::trim(cell);
        let fits = match self {
            Kind::Free | Kind::Other => return Evidence::None,
            Kind::Figure | Kind::Resources | Kind::List | Kind::Name | Kind::State if cell.is_empty() => {
                return Evidence::None;
            }
            Kind::Name => {
                return if cell.iter().any(|byte| b"=\n".contains(byte)) { Evidence::Against } else { Evidence::None };
            }
            Kind::List => {
                return if cell.contains(&b'\n') || clock::looks_like_date(cell) {
                    Evidence::Against
                } else {
                    Evidence::None
                };
            }
            Kind::JobId => JobId::parse_prefix(cell).is_some_and(|(_, rest)| rest.is_empty() || rest[0] == b'.'),
            Kind::Time => clock::looks_like_time(cell),
            Kind::Elapsed => values::duration(cell).is_ok() && cell.contains(&b':'),
            Kind::Figure => (cell[0].is_ascii_digit() && !clock::looks_like_date(cell)) || cell == b"INVALID",
            Kind::State => state::canonical(&String::from_utf8_lossy(cell)).is_some(),
            Kind::Resources => cell.contains(&b'=') && !cell.contains(&b'\n'),
        };
        if fits { Evidence::For } else { Evidence::Against }
    }
}
