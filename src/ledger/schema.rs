//! The columns of the Parquet files. docs/ledger.md describes them.

use std::sync::{Arc, LazyLock};

use arrow_schema::{DataType, Schema, SchemaRef};

use crate::model::field::Kind;
use crate::model::{Field, Resource};

/// Where a column's values come from.
#[derive(Clone, Debug)]
pub enum Source {
    Field(Field),
    /// Only for other programs: one count of `alloc_tres`.
    Count(Resource),
    /// Only for other programs.
    ArrayTask,
}

pub const COLUMNS: [(&str, Source); 42] = [
    ("cluster", Source::Field(Field::Cluster)),
    ("job_id", Source::Field(Field::Job)),
    ("job_part", Source::Field(Field::Part)),
    ("array_task", Source::ArrayTask),
    ("job_id_raw", Source::Field(Field::RawId)),
    ("user_name", Source::Field(Field::User)),
    ("account", Source::Field(Field::Account)),
    ("partition_name", Source::Field(Field::Partition)),
    ("qos", Source::Field(Field::Qos)),
    ("wckey", Source::Field(Field::Wckey)),
    ("job_name", Source::Field(Field::JobName)),
    ("state", Source::Field(Field::State)),
    ("reservation", Source::Field(Field::Reservation)),
    ("reservation_id", Source::Field(Field::ReservationId)),
    ("held_from", Source::Field(Field::From)),
    ("held_until", Source::Field(Field::Until)),
    ("suspended", Source::Field(Field::Suspended)),
    ("cpus", Source::Count(Resource::CPU)),
    ("gpus", Source::Count(Resource::GPU)),
    ("mem_mib", Source::Count(Resource::MEM)),
    ("node_count", Source::Count(Resource::NODE)),
    ("billing", Source::Count(Resource::BILLING)),
    ("alloc_tres", Source::Field(Field::Tres)),
    ("req_tres", Source::Field(Field::ReqTres)),
    ("node_list", Source::Field(Field::NodeList)),
    ("batch_node", Source::Field(Field::BatchNode)),
    ("batch_tres", Source::Field(Field::BatchTres)),
    ("placement", Source::Field(Field::Placement)),
    ("submit_time", Source::Field(Field::Submit)),
    ("eligible_time", Source::Field(Field::Eligible)),
    ("start_time", Source::Field(Field::Start)),
    ("end_time", Source::Field(Field::End)),
    ("seen_time", Source::Field(Field::Seen)),
    ("next_submit_time", Source::Field(Field::NextSubmit)),
    ("time_limit", Source::Field(Field::Limit)),
    ("continues", Source::Field(Field::Continues)),
    ("marks", Source::Field(Field::Marks)),
    ("slices", Source::Field(Field::Slices)),
    ("cpu_used_ms", Source::Field(Field::CpuUsed)),
    ("peak_memory_bytes", Source::Field(Field::PeakMemory)),
    ("gpu_percent_seconds", Source::Field(Field::GpuBusy)),
    ("energy_joules", Source::Field(Field::Energy)),
];

/// The fields whose zero is a value. Any other's zero means "not known" and is stored as null.
pub fn is_required(field: Field) -> bool {
    matches!(
        field,
        Field::Job | Field::Part | Field::From | Field::Until | Field::Suspended | Field::Continues | Field::Marks
    )
}

/// By how much a field's number exceeds what is stored.
pub fn bias(field: Field) -> u64 {
    u64::from(field == Field::GpuBusy)
}

pub fn position(field: Field) -> Option<usize> {
    COLUMNS.iter().position(|(_, source)| matches!(source, Source::Field(other) if *other == field))
}

pub static SCHEMA: LazyLock<SchemaRef> = LazyLock::new(|| {
    let column = |(name, source): &(&str, Source)| match source {
        Source::Field(field) if field.kind() == Kind::Name => {
            arrow_schema::Field::new_dictionary(*name, DataType::Int32, DataType::Utf8, true)
        }
        _ => arrow_schema::Field::new(
            *name,
            DataType::Int64,
            !matches!(source, Source::Field(field) if is_required(*field)),
        ),
    };
    Arc::new(Schema::new(COLUMNS.iter().map(column).collect::<Vec<_>>()))
});
