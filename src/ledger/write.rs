//! A month of runs as the bytes of a Parquet file, laid out for reading quickly.

use std::sync::Arc;

use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, Int64Array, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowWriterOptions, compute_leaves};
use parquet::basic::{Compression, Encoding};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use rayon::prelude::*;

use super::schema::{self, COLUMNS, SCHEMA, Source};
use super::{Month, checksums};
use crate::model::field::Kind;
use crate::model::names::ABSENT;
use crate::model::time::HOUR;
use crate::model::{Batch, Field, Fields, Map, Names, Resources, Span, mark, settle};

const GROUP_ROWS: usize = 1 << 16;

/// Many questions read these, and decompressing them would take longer than summing them.
const HOT: Fields =
    Fields::of(&[Field::From, Field::Until, Field::Start, Field::Suspended, Field::User, Field::Account, Field::Tres]);

/// Files are by months of UTC. Further east, the next month begins up to this much earlier.
const EASTMOST: u32 = 14 * HOUR;

/// Whether a run belongs in the row groups at the end of its file, so that later months need none of the others.
fn is_straggler(batch: &Batch, row: usize, month: Month) -> bool {
    batch[Field::Until].get(row) >= month.0.end.saturating_sub(EASTMOST)
        || batch[Field::Marks].get(row) & mark::OPEN != 0
}

/// These rows in the order in which they are stored.
pub fn sorted(batch: &Batch, rows: impl Iterator<Item = usize>, month: Month) -> Batch {
    let key = |row| {
        (
            is_straggler(batch, row, month),
            batch[Field::From].get(row),
            batch.id(row),
            batch[Field::Submit].get(row),
            row as u32,
        )
    };
    let mut keys: Vec<_> = rows.map(key).collect();
    keys.par_sort_unstable();
    batch.select(&keys.iter().map(|key| key.4).collect::<Vec<_>>())
}

/// Encodes a batch that is `sorted`.
pub fn encode(batch: &Batch, month: Month, names: &Names) -> Result<Vec<u8>> {
    let rows: Vec<u32> = (0..batch.len() as u32).collect();
    let (usual, stragglers) = rows.split_at(rows.partition_point(|&row| !is_straggler(batch, row as usize, month)));
    // Groups of equal size share out evenly between threads.
    let size = |rows: &[u32]| rows.len().div_ceil(rows.len().div_ceil(GROUP_ROWS).max(1)).max(1);
    let groups: Vec<&[u32]> = usual.chunks(size(usual)).chain(stragglers.chunks(size(stragglers))).collect();

    let mut bytes = Vec::new();
    let options = ArrowWriterOptions::new().with_properties(properties()).with_skip_arrow_metadata(true);
    let (mut file, factory) =
        ArrowWriter::try_new_with_options(&mut bytes, SCHEMA.clone(), options)?.into_serialized_writer()?;
    let encode_group = |(index, rows): (usize, &&[u32])| -> Result<Vec<ArrowColumnChunk>> {
        let group = batch.select(rows);
        let (allocations, keys) = distinct(&group, Field::Tres);
        let allocations: Vec<Resources> =
            allocations.iter().map(|&id| Resources::trusted(names.read(Field::Tres).get(id))).collect();
        let columns = factory.create_column_writers(index)?.into_iter().zip(COLUMNS.iter().zip(SCHEMA.fields()));
        let encode_column = |(mut writer, ((_, source), field)): (
            parquet::arrow::arrow_writer::ArrowColumnWriter,
            (&(_, Source), _),
        )| {
            let array = match source {
                Source::Field(field) => field_array(&group, *field, names),
                Source::ArrayTask => Arc::new(Int64Array::from_iter(
                    (0..group.len()).map(|row| group.id(row).array_task().map(i64::from)),
                )),
                Source::Count(resource) => {
                    let counts: Vec<_> =
                        allocations.iter().map(|set| set.knows(resource).then(|| set.get(resource) as i64)).collect();
                    Arc::new(Int64Array::from_iter(keys.iter().map(|key| counts[key? as usize])))
                }
            };
            compute_leaves(AsRef::as_ref(field), &array)?.iter().try_for_each(|leaf| writer.write(leaf))?;
            writer.close()
        };
        columns.map(encode_column).collect()
    };
    for chunks in groups.par_iter().enumerate().map(encode_group).collect::<Result<Vec<_>>>()? {
        let mut group = file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
    }
    let metadata = file.close()?;
    let chunks = metadata.row_groups().iter().flat_map(|group| group.columns()).map(|column| column.byte_range());
    let extent = settle::extent(batch).unwrap_or(Span::ALWAYS);
    checksums::add(&mut bytes, chunks.map(|(start, length)| start as usize..(start + length) as usize), extent);
    Ok(bytes)
}

fn properties() -> WriterProperties {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(Default::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_statistics_truncate_length(Some(128))
        .set_offset_index_disabled(true)
        .set_data_page_row_count_limit(GROUP_ROWS)
        .set_write_batch_size(8192)
        .set_dictionary_page_size_limit(64 << 20);
    for (name, source) in &COLUMNS {
        let Source::Field(field) = *source else { continue };
        if field.kind() != Kind::Name
            && !matches!(field, Field::Suspended | Field::Continues | Field::Marks | Field::Limit)
        {
            properties = properties
                .set_column_dictionary_enabled((*name).into(), false)
                .set_column_encoding((*name).into(), Encoding::DELTA_BINARY_PACKED);
        }
        if HOT.has(field) {
            properties = properties.set_column_compression((*name).into(), Compression::UNCOMPRESSED);
        }
    }
    properties.build()
}

/// The ids of a field's names, and each row's index among them.
fn distinct(batch: &Batch, field: Field) -> (Vec<u32>, Int32Array) {
    let (mut ids, mut indexes) = (Vec::new(), Map::default());
    let index = |row| {
        let id = Some(batch[field].get(row)).filter(|&id| id != ABSENT)?;
        Some(*indexes.entry(id).or_insert_with(|| {
            ids.push(id);
            ids.len() as i32 - 1
        }))
    };
    let keys = (0..batch.len()).map(index).collect();
    (ids, keys)
}

fn field_array(batch: &Batch, field: Field, names: &Names) -> ArrayRef {
    let rows = 0..batch.len();
    match field.kind() {
        Kind::Name => {
            let ((ids, keys), dictionary) = (distinct(batch, field), names.read(field));
            let values = StringArray::from_iter_values(ids.iter().map(|&id| dictionary.get(id)));
            Arc::new(DictionaryArray::<Int32Type>::new(keys, Arc::new(values)))
        }
        _ if schema::is_required(field) => {
            Arc::new(Int64Array::from_iter_values(rows.map(|row| batch[field].get(row).into())))
        }
        kind => {
            let value = |row| if kind == Kind::Wide { batch.wide(field, row) } else { batch[field].get(row).into() };
            Arc::new(Int64Array::from_iter(
                rows.map(value).map(|value| (value != 0).then(|| (value - schema::bias(field)) as i64)),
            ))
        }
    }
}
