//! The things known about a run. Each is one `u32`, and zero always means "not known".

macro_rules! fields {
    ($($(#[$doc:meta])* $field:ident: $kind:ident,)*) => {
        /// One thing known about a run.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Field { $($(#[$doc])* $field,)* }

        impl Field {
            pub const ALL: &[Field] = &[$(Field::$field,)*];

            pub fn kind(self) -> Kind {
                match self { $(Field::$field => Kind::$kind,)* }
            }
        }
    };
}

/// What a field's number stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An id in [`super::Names`].
    Name,
    Number,
    /// The low half of a `u64`. The next field is the high half.
    Wide,
    High,
}

fields! {
    Cluster: Name,
    /// The number of the job, or of the array or heterogeneous job that it is part of.
    Job: Number,
    /// Which part of that; see [`super::JobId`].
    Part: Number,
    RawId: Number,
    Submit: Number,
    Eligible: Number,
    /// As Slurm gives it, which after a resize can be before Submit.
    Start: Number,
    End: Number,
    /// When a run with no End was last seen running.
    Seen: Number,
    Suspended: Number,
    /// The time limit in seconds.
    Limit: Number,
    /// The job's next Submit, for a run with no End.
    NextSubmit: Number,
    /// One if the job had an earlier run.
    Continues: Number,
    /// Bits from [`mark`].
    Marks: Number,
    /// When the run starts to count.
    From: Number,
    /// When the run stops counting.
    Until: Number,
    /// The views that were joined; see [`super::suspension::Slices`].
    Slices: Name,
    State: Name,
    User: Name,
    Account: Name,
    Partition: Name,
    Qos: Name,
    Wckey: Name,
    JobName: Name,
    Reservation: Name,
    ReservationId: Number,
    NodeList: Name,
    /// What was allocated; see [`super::Resources`].
    Tres: Name,
    ReqTres: Name,
    BatchNode: Name,
    BatchTres: Name,
    /// What was held on each node; see [`super::placement::Placement`].
    Placement: Name,
    /// CPU time consumed, in milliseconds.
    CpuUsed: Wide,
    CpuUsedHigh: High,
    /// In bytes.
    PeakMemory: Wide,
    PeakMemoryHigh: High,
    /// GPU utilisation in percent times seconds, plus one, since an idle GPU is a known zero.
    GpuBusy: Wide,
    GpuBusyHigh: High,
    /// In joules.
    Energy: Wide,
    EnergyHigh: High,
    /// Never stored: the node of a share.
    Node: Name,
    /// Never stored: the GPU type of a share.
    GpuType: Name,
    /// Never stored: an account with its ancestors; see [`super::accounts`].
    Lineage: Name,
    /// Never stored: the class of a run's CPU count.
    Size: Name,
}

impl Field {
    pub const COUNT: usize = Field::ALL.len();

    /// The high half of a wide field.
    pub fn high(self) -> Field {
        Field::ALL[self as usize + 1]
    }
}

/// Bits of [`Field::Marks`].
pub mod mark {
    /// Has an End but no final state: a slice cut by `sacct -T`.
    pub const SLICE: u32 = 1;
    /// Ended because the job was resized.
    pub const RESIZED: u32 = 2;
    /// Has a local time that occurs twice, and nothing settled which is meant.
    pub const VAGUE: u32 = 4;
    /// Started and has no End.
    pub const OPEN: u32 = 8;
    /// Open in the database, but no longer running.
    pub const RUNAWAY: u32 = 16;
    /// Its AssocID is zero: its user had no association with its account then.
    pub const UNASSOCIATED: u32 = 32;
}

/// A set of fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u64);

impl Fields {
    pub const ALL: Fields = Fields(u64::MAX);
    /// What tells one run from another.
    pub const IDENTITY: Fields = Fields::of(&[Field::Cluster, Field::Job, Field::Part, Field::Submit]);
    /// What tells how long a run counts.
    pub const HELD: Fields = Fields::of(&[Field::From, Field::Until, Field::Suspended, Field::Slices, Field::Marks]);
    /// What tells how a run was spread over its nodes.
    pub const SHARES: Fields = Fields::of(&[Field::BatchNode, Field::BatchTres, Field::Placement]);
    /// What only a job's steps can tell.
    pub const FROM_STEPS: Fields =
        Fields::of(&[Field::BatchNode, Field::BatchTres, Field::CpuUsed, Field::PeakMemory, Field::GpuBusy]);

    pub const fn of(fields: &[Field]) -> Fields {
        let (mut bits, mut index) = (0, 0);
        while index < fields.len() {
            bits |= 1 << fields[index] as u64;
            index += 1;
        }
        Fields(bits)
    }

    pub fn has(self, field: Field) -> bool {
        self.0 >> field as u64 & 1 == 1
    }

    pub fn has_any(self, other: Fields) -> bool {
        self.0 & other.0 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Field> {
        Field::ALL.iter().copied().filter(move |&field| self.has(field))
    }
}

impl<T: Into<Fields>> std::ops::BitOr<T> for Fields {
    type Output = Fields;

    fn bitor(self, other: T) -> Fields {
        Fields(self.0 | other.into().0)
    }
}

impl<T: Into<Fields>> std::ops::BitOrAssign<T> for Fields {
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}

impl From<Field> for Fields {
    fn from(field: Field) -> Fields {
        Fields::of(&[field])
    }
}

impl FromIterator<Field> for Fields {
    fn from_iter<I: IntoIterator<Item = Field>>(fields: I) -> Fields {
        fields.into_iter().fold(Fields::default(), |set, field| set | field)
    }
}
