//! Everything that knows Slurm's formats: one reader for each, and the client that runs Slurm's commands.
//!
//! Job records of any format become [`table::Cells`] under sacct's column names, and [`records`] turns those into runs.

mod blocks;
pub mod client;
mod clock;
pub mod columns;
pub mod conf;
mod error;
mod gres;
pub mod input;
pub mod json;
mod pairs;
pub mod queries;
pub mod recognise;
pub mod records;
pub mod sacct;
pub mod sacctmgr;
pub mod scontrol;
pub mod sreport;
pub mod table;
mod values;

pub use clock::DateOrder;
pub use error::{Error, Fault, Problem};

/// The longest record that is read, in bytes.
pub const MAX_RECORD: usize = 16 << 20;

/// The export that answers every question. It has no column that users write, so nobody can forge a record.
pub const EXPORT_COMMAND: &str = "SLURM_TIME_FORMAT=%s sacct -a -D -P --noconvert -S START -E END -o Cluster,JobID,\
JobIDRaw,User,Account,AssocID,Partition,QOS,Reservation,ReservationId,State,Submit,Eligible,Start,End,ElapsedRaw,Suspended,\
Timelimit,NodeList,AllocTRES,ReqTRES,TotalCPU,MaxRSS,TRESUsageInTot,ConsumedEnergyRaw";
