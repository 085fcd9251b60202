//! One job of any schema, as rows under sacct's column names.

use std::borrow::Cow;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::{Field, Fields};
use crate::slurm::table::Cells;

pub const COLUMNS: [&str; 25] = [
    "Cluster",
    "JobID",
    "JobIDRaw",
    "User",
    "Account",
    "Partition",
    "QOS",
    "WCKey",
    "JobName",
    "Reservation",
    "ReservationId",
    "State",
    "Submit",
    "Eligible",
    "Start",
    "End",
    "ElapsedRaw",
    "Suspended",
    "TimelimitRaw",
    "NodeList",
    "AllocTRES",
    "ReqTRES",
    "TotalCPU",
    "TRESUsageInTot",
    "ConsumedEnergyRaw",
];

/// A number, which from v0.0.39 may be wrapped as `{set, infinite, number}`. Negative ones mean "not gathered".
#[derive(Clone, Copy, Default)]
struct Number(Option<u64>);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Number, D::Error> {
        #[derive(Deserialize)]
        struct Wrapped {
            set: bool,
            #[serde(default)]
            infinite: bool,
            number: Number,
        }
        let text = <&RawValue>::deserialize(input)?.get().trim_matches('"');
        if let Ok(number) = text.parse::<u64>() {
            return Ok(Number((number < 1 << 62).then_some(number)));
        }
        if text.starts_with('{') {
            let wrapped: Wrapped = serde_json::from_str(text).map_err(D::Error::custom)?;
            return Ok(if wrapped.set && !wrapped.infinite { wrapped.number } else { Number(None) });
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Ok(Number((0.0..4e18).contains(&number).then_some(number as u64))),
            _ if matches!(text, "null" | "") => Ok(Number(None)),
            _ => Err(D::Error::custom(format!("{text} is not a number"))),
        }
    }
}

impl Number {
    fn or_zero(self) -> u64 {
        self.0.unwrap_or(0)
    }

    fn cell(self) -> Cow<'static, str> {
        self.0.map_or("".into(), |number| number.to_string().into())
    }
}

/// A string. Some schemas have null or a meaningless number in its place.
#[derive(Default)]
struct Text<'a>(Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Text<'a>, D::Error> {
        let raw = <&RawValue>::deserialize(input)?.get();
        Ok(Text(match raw.strip_circumfix('"', '"') {
            Some(plain) if !plain.contains('\\') => plain.into(),
            Some(_) => serde_json::from_str::<String>(raw).map_err(D::Error::custom)?.into(),
            None => "".into(),
        }))
    }
}

impl Text<'_> {
    fn cell(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.0)
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Job<'a> {
    job_id: Number,
    time: Times,
    state: State<'a>,
    tres: Tres<'a>,
    #[serde(default)]
    cluster: Text<'a>,
    #[serde(default)]
    user: Text<'a>,
    #[serde(default)]
    account: Text<'a>,
    #[serde(default)]
    partition: Text<'a>,
    #[serde(default)]
    qos: Text<'a>,
    #[serde(default)]
    name: Text<'a>,
    #[serde(default)]
    nodes: Text<'a>,
    #[serde(default)]
    array: Member<'a>,
    #[serde(default)]
    het: Member<'a>,
    #[serde(default)]
    association: Labels<'a>,
    #[serde(default)]
    reservation: Labels<'a>,
    #[serde(default)]
    wckey: Labels<'a>,
    steps: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Member<'a> {
    job_id: Number,
    task_id: Number,
    job_offset: Number,
    task: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Labels<'a> {
    id: Option<&'a RawValue>,
    name: Text<'a>,
    user: Text<'a>,
    wckey: Text<'a>,
    range: Text<'a>,
}

#[derive(Deserialize)]
struct Times {
    start: Number,
    end: Number,
    #[serde(default)]
    submission: Number,
    #[serde(default)]
    eligible: Number,
    #[serde(default)]
    elapsed: Number,
    #[serde(default)]
    suspended: Number,
    #[serde(default)]
    limit: Number,
    #[serde(default)]
    total: CpuTime,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CpuTime {
    seconds: Number,
    microseconds: Number,
}

impl CpuTime {
    fn cell(&self) -> Cow<'static, str> {
        let milliseconds =
            self.seconds.or_zero().saturating_mul(1000).saturating_add(self.microseconds.or_zero() / 1000);
        let seconds = milliseconds / 1000;
        format!("{}:{:02}:{:02}.{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, milliseconds % 1000).into()
    }
}

#[derive(Deserialize)]
struct State<'a> {
    #[serde(borrow)]
    current: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Tres<'a> {
    allocated: Vec<Count<'a>>,
    requested: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Count<'a> {
    #[serde(rename = "type")]
    kind: Text<'a>,
    #[serde(default)]
    name: Text<'a>,
    count: Number,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Step<'a> {
    step: Labels<'a>,
    time: Times,
    #[serde(default)]
    nodes: Labels<'a>,
    tres: Tres<'a>,
}

/// A step's usage, which the schemas file under "requested".
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Usage<'a> {
    total: Vec<Count<'a>>,
}

fn list(counts: &[Count]) -> Cow<'static, str> {
    let mut list = String::new();
    for Count { kind, name, count } in counts.iter().filter(|entry| entry.count.0.is_some()) {
        let slash = if name.0.is_empty() { "" } else { "/" };
        list.extend([if list.is_empty() { "" } else { "," }, kind.0.trim(), slash, name.0.trim(), "=", &count.cell()]);
    }
    list.into()
}

fn nested<'a, T: Deserialize<'a> + Default>(raw: Option<&'a RawValue>) -> serde_json::Result<T> {
    raw.map_or(Ok(T::default()), |raw| serde_json::from_str(raw.get()))
}

/// Adds the row of the job in `text`, and those of its steps.
pub fn push(text: &str, line: usize, fields: Fields, cells: &mut Cells) -> serde_json::Result<()> {
    let job: Job = serde_json::from_str(text)?;
    let mut push_row = |row: &[(&str, Cow<str>)]| {
        let mut given = row.iter().peekable();
        let cell =
            |column: &&str| given.next_if(|(name, _)| name == column).map_or(&b""[..], |(_, cell)| cell.as_bytes());
        cells.push_row(line, COLUMNS.iter().map(cell));
    };
    let id = job.id();
    let steps: Vec<Step> = nested(job.steps.filter(|_| fields.has_any(Fields::FROM_STEPS)))?;
    let (time, (state, is_old_schema)) = (&job.time, job.state()?);
    let mut start = time.start.or_zero();
    // Before 22.05.8, `start` holds the eligible time.
    if is_old_schema && start != 0 && time.elapsed.0.is_some() {
        start = start
            .max(time.end.or_zero().saturating_sub(time.elapsed.or_zero().saturating_add(time.suspended.or_zero())));
    }
    // Slurm's "no value" and "infinite" are the highest 32-bit numbers.
    let stamp = |time: u64| Cow::from(if time >= 0xffff_fffe { 0 } else { time }.to_string());
    let energy =
        job.tres.allocated.iter().find(|entry| entry.kind.0 == "energy").map_or(Number(None), |entry| entry.count);
    push_row(&[
        ("Cluster", job.cluster.cell()),
        ("JobID", id.as_str().into()),
        ("JobIDRaw", job.job_id.cell()),
        ("User", if job.user.0.is_empty() { job.association.user.cell() } else { job.user.cell() }),
        ("Account", job.account.cell()),
        ("Partition", job.partition.cell()),
        ("QOS", job.qos.cell()),
        ("WCKey", job.wckey.wckey.cell()),
        ("JobName", job.name.cell()),
        ("Reservation", job.reservation.name.cell()),
        ("ReservationId", nested::<Number>(job.reservation.id)?.cell()),
        ("State", state),
        ("Submit", stamp(time.submission.or_zero())),
        ("Eligible", stamp(time.eligible.or_zero())),
        ("Start", stamp(start)),
        ("End", stamp(time.end.or_zero())),
        ("ElapsedRaw", time.elapsed.cell()),
        ("Suspended", time.suspended.cell()),
        ("TimelimitRaw", time.limit.cell()),
        ("NodeList", job.nodes.cell()),
        ("AllocTRES", list(&job.tres.allocated)),
        ("ReqTRES", list(&nested::<Vec<Count>>(job.tres.requested.filter(|_| fields.has(Field::ReqTres)))?)),
        ("TotalCPU", if fields.has(Field::CpuUsed) { time.total.cell() } else { "".into() }),
        ("ConsumedEnergyRaw", energy.cell()),
    ]);
    for step in &steps {
        let is_batch = step.step.id.is_some_and(|id| id.get().ends_with("batch\""));
        push_row(&[
            ("JobID", format!("{id}.{}", if is_batch { "batch" } else { "step" }).into()),
            ("ElapsedRaw", step.time.elapsed.cell()),
            ("NodeList", step.nodes.range.cell()),
            ("AllocTRES", list(&step.tres.allocated)),
            ("TotalCPU", step.time.total.cell()),
            ("TRESUsageInTot", list(&nested::<Usage>(step.tres.requested)?.total)),
        ]);
    }
    Ok(())
}

impl Job<'_> {
    fn id(&self) -> String {
        let index = |number: Number| number.0.filter(|&index| index < 0xffff_fffe);
        match (
            self.array.job_id.or_zero(),
            index(self.array.task_id),
            self.het.job_id.or_zero(),
            index(self.het.job_offset),
        ) {
            (array @ 1.., Some(task), ..) => format!("{array}_{task}"),
            (array @ 1.., None, ..) => format!("{array}_[{}]", self.array.task.0),
            (.., leader @ 1.., Some(offset)) => format!("{leader}+{offset}"),
            _ => self.job_id.cell().into_owned(),
        }
    }

    /// The state, and whether it came as a string, as it does up to 23.02.
    fn state(&self) -> serde_json::Result<(Cow<'static, str>, bool)> {
        let raw = self.state.current.get();
        if !raw.starts_with('[') {
            return Ok((serde_json::from_str::<String>(raw)?.into(), true));
        }
        // A run that was requeued or resized is given as PENDING with a flag.
        let mut words: Vec<String> = serde_json::from_str(raw)?;
        let flag = words.iter().position(|word| matches!(word.as_str(), "REQUEUED" | "RESIZING" | "REVOKED"));
        let state = if words.is_empty() { String::new() } else { words.swap_remove(flag.unwrap_or(0)) };
        Ok((state.into(), false))
    }
}
