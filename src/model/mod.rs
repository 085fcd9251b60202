//! What sledger knows about a cluster, free of any format or I/O.

pub mod accounts;
pub mod batch;
pub mod calendar;
mod column;
pub mod dated;
pub mod facts;
pub mod field;
pub mod hostlist;
pub mod job_id;
pub mod merge;
pub mod names;
pub mod nodes;
pub mod periods;
pub mod placement;
mod quick;
pub mod resources;
pub mod settle;
pub mod state;
pub mod suspension;
pub mod time;
pub mod twins;
pub mod views;
pub mod weights;

pub use batch::{Batch, Run};
pub use calendar::{Calendar, Every};
pub use column::Column;
pub use facts::{ClusterFacts, Facts};
pub use field::{Field, Fields, mark};
pub use job_id::JobId;
pub use names::Names;
pub use periods::Periods;
pub(crate) use quick::{leading_digits, mix, range, vectorized};
pub use resources::{Resource, Resources};
pub use time::{Span, Time, Zone};

/// A hash map for keys that are hashed millions of times.
pub type Map<K, V> = foldhash::HashMap<K, V>;
/// The set that goes with [`Map`].
pub type Set<K> = foldhash::HashSet<K>;
