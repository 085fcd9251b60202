//! Invented runs, and what they come to by the plainest arithmetic.

use proptest::prelude::*;

/// 2026-03-01, in UTC. The clocks of Europe and America change in the weeks that follow.
pub const MARCH: u32 = 1_772_323_200;
pub const DAY: u32 = 86_400;
pub const HEADER: &str = "Cluster|JobID|User|Account|Partition|State|Submit|Start|End|Suspended|NodeList|AllocTRES\n";
pub const NODES: &str = "ClusterName=c\nNodeName=n[1-2] CPUs=16 RealMemory=64000 Gres=gpu:a100:4\nNodeName=n[3-4] CPUs=8 \
    RealMemory=64000 Gres=gpu:v100:2\nPartitionName=p0 Nodes=n[1-2]\nPartitionName=p1 Nodes=n[3-4]\n";

#[derive(Clone, Debug)]
pub struct Run {
    pub user: u32,
    pub start: u32,
    pub end: u32,
    pub suspended: u32,
    pub nodes: std::ops::RangeInclusive<u32>,
    pub cpus: u32,
    pub gpus: u32,
}

pub fn runs() -> impl Strategy<Value = Vec<Run>> {
    let run = (0..4u32, 0..40 * DAY, 0..9 * DAY, 0..4u32, 1..5u32, 0..3u32, 1..9u32, 0..3u32);
    let run = run.prop_map(|(user, start, length, paused, first, more, cpus, gpus)| {
        let nodes = first..=(first + more).min(4);
        let (start, count) = (MARCH + start, nodes.clone().count() as u32);
        Run {
            user,
            start,
            end: start + length,
            suspended: if paused == 0 { length / 3 } else { 0 },
            nodes,
            cpus: cpus + count - 1,
            gpus,
        }
    });
    prop::collection::vec(run, 1..30)
}

impl Run {
    pub fn line(&self, id: usize) -> String {
        let Run { user, start, end, suspended, nodes, cpus, gpus } = self;
        let (first, last, count) = (nodes.start(), nodes.end(), nodes.clone().count());
        let gres = if *gpus > 0 { format!("gres/gpu={gpus},") } else { String::new() };
        let (names, times) =
            (format!("u{user}|a{}|p{}", user / 2, id % 2), format!("{}|{start}|{end}|{suspended}", start - 60));
        format!("c|{}|{names}|COMPLETED|{times}|n[{first}-{last}]|cpu={cpus},{gres}mem=1G,node={count}\n", id + 1)
    }

    /// The CPU-seconds and GPU-seconds between two moments.
    pub fn seconds(&self, from: u32, until: u32) -> (i128, i128) {
        let [from, until] = [from, until].map(|time| i128::from(time.clamp(self.start, self.end) - self.start));
        let passed = |elapsed: i128| i128::from(self.suspended) * elapsed / i128::from((self.end - self.start).max(1));
        (
            i128::from(self.cpus) * (until - from - (passed(until) - passed(from))),
            i128::from(self.gpus) * (until - from),
        )
    }
}

pub fn export(runs: &[Run]) -> String {
    HEADER.to_owned() + &runs.iter().enumerate().map(|(id, run)| run.line(id)).collect::<String>()
}

pub fn seconds(runs: &[Run], from: u32, until: u32) -> (i128, i128) {
    runs.iter().map(|run| run.seconds(from, until)).fold((0, 0), |sum, own| (sum.0 + own.0, sum.1 + own.1))
}

/// So many runs, one every ten minutes from March on.
pub fn steady(count: u32) -> Vec<Run> {
    let run = |index: u32| {
        let start = MARCH + 600 * index;
        Run {
            user: index % 4,
            start,
            end: start + 1 + index % 9000,
            suspended: 0,
            nodes: 1..=1,
            cpus: 1 + index % 7,
            gpus: index % 2,
        }
    };
    (0..count).map(run).collect()
}
