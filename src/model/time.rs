//! Instants, half-open spans and time zones.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

/// Seconds since 1970. As in Slurm, zero stands for "not known".
pub type Time = u32;

pub const HOUR: u32 = 3600;
pub const DAY: u32 = 24 * HOUR;

/// The present moment.
pub fn now() -> Time {
    clamp(Timestamp::now().as_second())
}

/// The nearest representable time.
pub fn clamp(seconds: i64) -> Time {
    seconds.clamp(0, i64::from(Time::MAX)) as Time
}

/// The time from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub start: Time,
    pub end: Time,
}

impl Span {
    pub const ALWAYS: Span = Span { start: 0, end: Time::MAX };

    pub fn new(start: Time, end: Time) -> Span {
        Span { start, end }
    }

    pub fn seconds(self) -> u32 {
        self.end.saturating_sub(self.start)
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn contains(self, time: Time) -> bool {
        self.start <= time && time < self.end
    }

    pub fn covers(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn overlaps(self, other: Span) -> bool {
        !self.clip(other).is_empty()
    }

    /// The part that lies inside `bounds`, which may be empty.
    pub fn clip(self, bounds: Span) -> Span {
        Span::new(self.start.max(bounds.start), self.end.min(bounds.end))
    }

    /// The shortest span that covers both.
    pub fn hull(self, other: Span) -> Span {
        Span::new(self.start.min(other.start), self.end.max(other.end))
    }

    /// The parts that none of `others` covers.
    pub fn without(self, others: &[Span]) -> Vec<Span> {
        let mut gaps = Vec::new();
        let mut from = self.start;
        for other in Span::union(others.to_vec()) {
            gaps.push(Span::new(from, other.start).clip(self));
            from = from.max(other.end);
        }
        gaps.push(Span::new(from, self.end));
        gaps.retain(|gap| !gap.is_empty());
        gaps
    }

    /// The same time as sorted spans that do not touch.
    pub fn union(mut spans: Vec<Span>) -> Vec<Span> {
        spans.retain(|span| !span.is_empty());
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                *kept = kept.hull(*next);
            }
            touches
        });
        spans
    }
}

/// A time zone, which turns instants into wall-clock times and back.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

impl Zone {
    pub const UTC: Zone = Zone(TimeZone::UTC);

    pub fn local() -> Zone {
        let linked =
            || Some(std::fs::read_link("/etc/localtime").ok()?.to_str()?.split_once("zoneinfo/")?.1.to_owned());
        let name = std::env::var("TZ").ok().or_else(linked);
        name.and_then(|name| Zone::installed(&name)).unwrap_or_else(|| TimeZone::try_system().map_or(Zone::UTC, Zone))
    }

    /// The zone with this IANA name, such as `Europe/Berlin`.
    pub fn named(name: &str) -> Option<Zone> {
        Zone::installed(name).or_else(|| TimeZone::get(name).ok().map(Zone))
    }

    /// Reads one zone's file. jiff would first list all of them, which takes longer than many a report.
    fn installed(name: &str) -> Option<Zone> {
        let is_plain = !name.contains('.') && !name.starts_with('/') && std::env::var_os("TZDIR").is_none();
        let rules = is_plain.then(|| std::fs::read(format!("/usr/share/zoneinfo/{name}")))?.ok()?;
        TimeZone::tzif(name, &rules).ok().map(Zone)
    }

    pub fn name(&self) -> &str {
        self.0.iana_name().unwrap_or("local time")
    }

    pub fn rules(&self) -> &TimeZone {
        &self.0
    }

    pub fn civil(&self, time: Time) -> DateTime {
        self.0.to_datetime(timestamp(time))
    }

    /// Seconds ahead of UTC at `time`.
    pub fn offset(&self, time: Time) -> i64 {
        self.0.to_offset(timestamp(time)).seconds().into()
    }

    /// The first moment at which the clock shows `civil`, or the moment it jumps past it.
    pub fn instant(&self, civil: DateTime) -> Time {
        let out_of_range = if civil.year() < 1970 { 0 } else { Time::MAX };
        self.0.to_timestamp(civil).map_or(out_of_range, |instant| clamp(instant.as_second()))
    }

    /// `2026-03-14T09:30:00`, as Slurm prints it.
    pub fn slurm(&self, time: Time) -> String {
        self.civil(time).to_string()
    }

    /// `2026-03-14 09:30:00`, or the date alone at midnight.
    pub fn plain(&self, time: Time) -> String {
        let text = self.slurm(time);
        text.trim_end_matches("T00:00:00").replace('T', " ")
    }

    pub fn plain_span(&self, span: Span) -> String {
        format!("{} to {}", self.plain(span.start), self.plain(span.end))
    }

    pub fn rfc3339(&self, time: Time) -> String {
        timestamp(time).display_with_offset(self.0.to_offset(timestamp(time))).to_string()
    }
}

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_second(time.into()).expect("every u32 is a valid timestamp")
}

/// A duration as Slurm prints it: `1-02:03:04`.
pub fn duration_text(seconds: impl Into<u64>) -> String {
    let (seconds, day) = (seconds.into(), u64::from(DAY));
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    if seconds >= day { format!("{}-{clock}", seconds / day) } else { clock }
}
