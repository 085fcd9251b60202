//! The arithmetic: allocated count times seconds, split by period, group and node.

pub mod billing;
pub mod capacity;
mod cells;
mod derived;
mod figures;
mod kernel;
mod keys;
mod list;
pub mod meter;
mod places;
mod plan;
mod select;
mod shapes;
pub mod shares;
mod witness;

pub use derived::gather;
pub use figures::{Extras, Figures, Total, Totals, efficiency};
pub use keys::Keys;
pub use list::List;
pub use plan::Plan;
pub use select::Selector;
pub use shapes::spread;
pub use witness::{Contribution, Witness};

use crate::model::Resource;
use crate::source;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Source(#[from] source::Error),
    #[error(
        "the result would have more rows than the limit of 20,000,000. Shorten the window, lengthen --every or group by less"
    )]
    TooManyRows,
    #[error(
        "the cluster's capacity of {0} is unknown{1}. Add the output of `sacctmgr -P show event All_Time` or `scontrol \
         show node`, or slurm.conf, or give it like --capacity cpu=1968,gpu=48"
    )]
    NoCapacity(Resource, String),
    #[error(
        "this needs the size of each node{}. Add the output of `scontrol show node`, or slurm.conf",
        if .0.is_empty() { String::new() } else { format!(" of the cluster {}", .0) }
    )]
    NoNodes(String),
    #[error("this needs the nodes of each partition. Add the output of `scontrol show partition`, or slurm.conf")]
    NoPartitions,
    #[error(
        "no reservation is known to {0}. To files, add the output of `sacctmgr -P show reservation Start=1970-01-02 \
         format=Cluster,ID,Name,Start,End,NodeNames,Flags,TRES,Associations`"
    )]
    NoReservations(String),
    #[error("no reservation is named {name:?}. There are: {known}")]
    UnknownReservation { name: String, known: String },
}
