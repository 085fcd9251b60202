//! Telling from its first lines what an input is.

use super::input::Input;
use super::sacctmgr::List;
use super::table::{Layout, lines};
use super::{Error, json};

pub enum Format {
    Sacct(Layout),
    Json,
    Sacctmgr(List, Layout),
    Scontrol,
    Conf,
    /// With the end of a sentence that begins with the input's name.
    Unknown(&'static str),
}

/// `columns` names the columns of a table that has no header.
pub fn recognise(input: &Input, columns: &[String]) -> Result<Format, Error> {
    let head = &input.head[..];
    let holds = |text: &str| memchr::memmem::find(head, text.as_bytes()).is_some();
    let opens_line = |keys: &[&str]| {
        lines(head).any(|(_, line)| {
            let line = &line[line.iter().take_while(|byte| b" \t>".contains(byte)).count()..];
            let has = |key: &&str| {
                line.split_at_checked(key.len()).is_some_and(|(start, rest)| {
                    start.eq_ignore_ascii_case(key.as_bytes())
                        && (rest.trim_ascii_start().starts_with(b"=") || key.ends_with(' '))
                })
            };
            keys.iter().any(has)
        })
    };
    if head.trim_ascii().is_empty() && input.is_short() {
        return Ok(Format::Unknown("is empty, as a failed export leaves it. Export it again"));
    }
    if let Some(why) = foreign(head) {
        return Ok(Format::Unknown(why));
    }
    if json::start(head).is_some() {
        return Ok(match head {
            _ if holds("\"job_state\"") => {
                Format::Unknown("is the controller's list of jobs, as from squeue --json. Export sacct --json instead")
            }
            _ if holds("\"jobs\"") || holds("\"job_id\"") || holds("[[[[") || !input.is_short() => Format::Json,
            _ => Format::Unknown("is JSON, but not a list of jobs from sacct --json or slurmrestd"),
        });
    }
    let is_scontrol = (opens_line(&["JobId"]) && holds("SubmitTime=") && holds("RunTime="))
        || (opens_line(&["NodeName"]) && holds("CPUTot="))
        || (opens_line(&["PartitionName"]) && holds("TotalNodes="))
        || (opens_line(&["ReservationName"]) && holds("StartTime="))
        || holds("Configuration data as of")
        || opens_line(&["SLURM_VERSION"])
        || ["No reservations in the system", "No jobs in the system"]
            .iter()
            .any(|text| head.starts_with(text.as_bytes()));
    let is_conf = opens_line(&[
        "ClusterName",
        "NodeName",
        "PartitionName",
        "NodeSet",
        "SlurmctldHost",
        "AccountingStorageTRES",
        "PriorityFlags",
        "AutoDetect",
        "Include ",
    ]) || (opens_line(&["Name"]) && (holds("File=") || holds("Count=")));
    let is_sreport = holds("Usage reported in") || holds("Time reported in");
    let is_comment = |layout: &Layout| is_conf && layout.titles[0].starts_with('#');
    let table = Layout::from_header(head).filter(|layout| !is_sreport && !is_comment(layout));
    Ok(match table.map(|layout| (List::with(&layout), layout)) {
        Some((None, layout)) if layout.find(&["jobid", "jobidraw"]).is_some() => Format::Sacct(layout),
        _ if is_scontrol => Format::Scontrol,
        _ if is_conf => Format::Conf,
        Some((Some(list), layout)) => Format::Sacctmgr(list, layout),
        Some((None, layout)) if layout.find(&["start", "end", "elapsed", "elapsedraw"]).is_some() => {
            Format::Sacct(layout)
        }
        _ if is_sreport => Format::Unknown(
            "is sreport's output, which has no jobs. Give it to `sledger explain` or `sledger reconcile --sreport`",
        ),
        _ if !columns.is_empty() => match Layout::from_columns(columns, head)? {
            Some(layout) => Format::Sacct(layout),
            None => Format::Unknown(
                "does not fit the columns given with --columns. It must be from sacct -P or -p, with those columns in that order",
            ),
        },
        _ if holds("sacct: error") => Format::Unknown("holds an error from sacct in place of jobs. Export it again"),
        _ if !input.is_short() && !head.contains(&b'\n') => Format::Unknown(
            "has a first line too long to be a header, so it is not Slurm's output (no record may be longer than the limit of 16 MiB)",
        ),
        _ => Format::Unknown(
            "is not Slurm output that sledger knows. If it is from sacct and has no header, name its columns with --columns",
        ),
    })
}

/// Files that people may expect to work.
fn foreign(head: &[u8]) -> Option<&'static str> {
    match head {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            Some("is a workbook or a zip archive. Save it as CSV, or unpack it")
        }
        [b'B', b'Z', b'h', ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Some("is compressed with bzip2 or xz. Unpack it, or pipe it to --input -")
        }
        [b'P', b'A', b'R', b'1', ..] => Some("is a Parquet file. A ledger is read with --ledger"),
        _ if head.get(257..262) == Some(b"ustar") => Some("is a tar archive. Unpack it"),
        _ => None,
    }
}
