//! What a question needs from its source. Nothing else is read.

use crate::model::Fields;

/// Kinds of facts about a cluster.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Topics(u8);

impl Topics {
    pub const NONE: Topics = Topics(0);
    pub const NODES: Topics = Topics(1);
    pub const PARTITIONS: Topics = Topics(2);
    pub const SETTINGS: Topics = Topics(4);
    pub const QOS: Topics = Topics(8);
    pub const ACCOUNTS: Topics = Topics(16);
    pub const EVENTS: Topics = Topics(32);
    pub const RESERVATIONS: Topics = Topics(64);
    pub const ALL: Topics = Topics(127);

    pub fn has(self, topic: Topics) -> bool {
        self.0 & topic.0 != 0
    }

    pub const fn and(self, other: Topics) -> Topics {
        Topics(self.0 | other.0)
    }

    /// These topics if `wanted`, else none.
    pub fn when(self, wanted: bool) -> Topics {
        if wanted { self } else { Topics::NONE }
    }
}

impl std::ops::BitOr for Topics {
    type Output = Topics;

    fn bitor(self, other: Topics) -> Topics {
        self.and(other)
    }
}

/// What is needed of the runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub fields: Fields,
    /// Also the records of jobs that never started.
    pub waiting: bool,
    /// Also the runs that touch a window only by their wait, or by an End that Slurm never wrote.
    pub stored_times: bool,
}

impl From<Fields> for Needs {
    fn from(fields: Fields) -> Needs {
        Needs { fields, ..Needs::default() }
    }
}
