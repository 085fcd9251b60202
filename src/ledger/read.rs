//! Reading the row groups and columns that a question needs, and no others.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use bytes::{Buf, Bytes, BytesMut};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::statistics::Statistics;

use super::schema::{self, COLUMNS, SCHEMA};
use super::{Error, checksums};
use crate::model::field::Kind;
use crate::model::names::ABSENT;
use crate::model::{Batch, Column, Field, Fields, Names, Span, mark};

/// Few enough rows for a batch to stay in the processor's cache.
const BATCH_ROWS: usize = 4096;

/// An open file. It stays the same even if a writer replaces the file of that name.
pub struct RunFile {
    path: PathBuf,
    file: File,
    checksums: Vec<u32>,
    metadata: ArrowReaderMetadata,
}

impl RunFile {
    /// Opens a file, unless none of its runs touches `window`.
    pub fn open(path: &Path, window: Span) -> Result<Option<Arc<RunFile>>, Error> {
        let file = File::open(path).map_err(Error::io(path))?;
        let trailer = checksums::read(&file, path)?;
        if !touches(trailer.extent, window) {
            return Ok(None);
        }
        let options = ArrowReaderOptions::new().with_schema(SCHEMA.clone());
        let metadata = ParquetMetaDataReader::decode_metadata(&trailer.footer)
            .and_then(|metadata| ArrowReaderMetadata::try_new(Arc::new(metadata), options))
            .map_err(|error| Error::damaged(path, error))?;
        Ok(Some(Arc::new(RunFile { path: path.to_owned(), file, checksums: trailer.chunks, metadata })))
    }

    /// The row groups with runs that touch `window`.
    pub fn groups(self: &Arc<RunFile>, window: Span) -> impl Iterator<Item = Group> {
        let groups = (0..self.metadata.metadata().num_row_groups()).map(|index| Group { file: self.clone(), index });
        groups.filter(move |group| group.extent().is_none_or(|extent| touches(extent, window)))
    }

    /// The given fields of every run in the file at `path`.
    pub fn read_all(path: &Path, fields: Fields, names: &Names) -> Result<Vec<Batch>, Error> {
        use rayon::prelude::*;
        let groups: Vec<Group> =
            RunFile::open(path, Span::ALWAYS)?.iter().flat_map(|file| file.groups(Span::ALWAYS)).collect();
        Ok(groups
            .par_iter()
            .map(|group| group.batches(fields, names))
            .collect::<Result<Vec<_>, _>>()?
            .into_iter()
            .flatten()
            .collect())
    }
}

/// Unlike an overlap, this holds for a run of no length too.
fn touches(extent: Span, window: Span) -> bool {
    extent.start < window.end && window.start <= extent.end
}

/// A row group, which one thread reads.
pub struct Group {
    file: Arc<RunFile>,
    index: usize,
}

impl Group {
    fn metadata(&self) -> &RowGroupMetaData {
        self.file.metadata.metadata().row_group(self.index)
    }

    pub fn rows(&self) -> usize {
        self.metadata().num_rows() as usize
    }

    fn statistics(&self, field: Field) -> Option<&Statistics> {
        self.metadata().column(schema::position(field)?).statistics()
    }

    fn range(&self, field: Field) -> Option<(u32, u32)> {
        let Statistics::Int64(statistics) = self.statistics(field)? else { return None };
        Some((*statistics.min_opt()? as u32, *statistics.max_opt()? as u32))
    }

    /// From the first run's start to the last one's end. Jobs that never started have none.
    pub fn extent(&self) -> Option<Span> {
        Some(Span::new(self.range(Field::From)?.0, self.range(Field::Until)?.1)).filter(|extent| extent.start != 0)
    }

    fn has_unknown(&self, field: Field) -> bool {
        self.statistics(field).is_none_or(|statistics| statistics.null_count_opt() != Some(0))
    }

    /// Whether some record here has no End.
    pub fn has_unended(&self) -> bool {
        self.has_unknown(Field::End)
    }

    /// Whether Slurm would select some record here for `window`: one that was submitted by then, and had not ended.
    pub fn is_selected(&self, window: Span) -> bool {
        let is_early = self.extent().is_some_and(|extent| extent.end < window.start) && !self.has_unended();
        let is_late = self.range(Field::Submit).is_some_and(|(first, _)| first >= window.end);
        !is_early && (!is_late || self.has_unknown(Field::Submit))
    }

    /// A field's value, if the statistics show that all rows have the same.
    fn constant(&self, field: Field, names: &Names) -> Option<u32> {
        let statistics = self.statistics(field)?;
        match (statistics.null_count_opt()?, statistics) {
            (nulls, _) if nulls == self.rows() as u64 => Some(ABSENT),
            (0, Statistics::ByteArray(texts)) if texts.min_is_exact() && texts.min_opt() == texts.max_opt() => {
                Some(names.intern(field, texts.min_opt()?.as_utf8().ok()?))
            }
            (0, _) if field.kind() == Kind::Number => {
                self.range(field).and_then(|(least, most)| (least == most).then_some(least))
            }
            _ => None,
        }
    }

    /// Reads the bytes of these columns, and checks them.
    fn chunks(&self, columns: impl Iterator<Item = usize> + Clone) -> Result<Chunks, Error> {
        let RunFile { path, file, checksums, .. } = &*self.file;
        let range = |column| self.metadata().column(column).byte_range();
        // The allocator clears a huge page for each size of buffer, so they share one.
        let mut buffer = BytesMut::zeroed(columns.clone().map(|column| range(column).1 as usize).sum());
        let read = |column: usize| {
            let (start, length) = range(column);
            let mut bytes = buffer.split_to(length as usize);
            file.read_exact_at(&mut bytes, start).map_err(Error::io(path))?;
            if checksums.get(self.index * COLUMNS.len() + column) != Some(&crc32fast::hash(&bytes)) {
                return Err(Error::damaged(
                    path,
                    format!("its column {} does not match its checksum", COLUMNS[column].0),
                ));
            }
            Ok((start, bytes.freeze()))
        };
        columns.map(read).collect::<Result<_, _>>().map(Chunks)
    }

    /// Checks every column against its checksum.
    pub fn verify(&self) -> Result<(), Error> {
        self.chunks(0..COLUMNS.len()).map(drop)
    }

    pub fn batches(&self, fields: Fields, names: &Names) -> Result<Vec<Batch>, Error> {
        let mut batches = Vec::new();
        self.read::<Error>(fields, names, |batch| {
            batches.push(batch);
            Ok(())
        })?;
        Ok(batches)
    }

    /// Hands the rows to `visit`, a batch at a time.
    pub fn read<E: From<Error>>(
        &self,
        mut fields: Fields,
        names: &Names,
        mut visit: impl FnMut(Batch) -> Result<(), E>,
    ) -> Result<(), E> {
        if self.range(Field::Marks).is_some_and(|(_, highest)| highest >= mark::RUNAWAY) {
            // There may be runaways, and every report names those.
            fields |= Fields::IDENTITY;
        }
        let (mut constants, mut varying) = (Vec::new(), Vec::new());
        for (field, column) in fields.iter().filter_map(|field| Some((field, schema::position(field)?))) {
            match self.constant(field, names) {
                Some(value) => constants.push((field, value)),
                None => varying.push((column, Decoder { field, dictionary: None })),
            }
        }
        varying.sort_by_key(|&(column, _)| column);
        let columns = || varying.iter().map(|&(column, _)| column);
        let chunks = self.chunks(columns())?;
        let projection = ProjectionMask::leaves(self.file.metadata.parquet_schema(), columns());
        let damaged = |error: &dyn std::error::Error| Error::damaged(&self.file.path, error);
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, self.file.metadata.clone())
            .with_row_groups(vec![self.index])
            .with_projection(projection)
            .with_batch_size(BATCH_ROWS);
        for arrays in reader.build().map_err(|error| damaged(&error))? {
            let arrays = arrays.map_err(|error| damaged(&error))?;
            let mut batch = Batch::new(arrays.num_rows());
            constants.iter().for_each(|&(field, value)| batch[field] = Column::same(value));
            varying
                .iter_mut()
                .zip(arrays.columns())
                .for_each(|((_, decoder), array)| decoder.decode(array, names, &mut batch));
            visit(batch)?;
        }
        Ok(())
    }
}

struct Decoder {
    field: Field,
    /// The column chunk's dictionary, and the id of each of its names.
    dictionary: Option<(ArrayRef, Vec<u32>)>,
}

impl Decoder {
    fn decode(&mut self, array: &ArrayRef, names: &Names, batch: &mut Batch) {
        let field = self.field;
        let mut values: Vec<u32> = match field.kind() {
            Kind::Name => {
                let array = array.as_dictionary::<Int32Type>();
                self.dictionary.take_if(|(known, _)| {
                    known.as_string::<i32>().values().as_ptr() != array.values().as_string::<i32>().values().as_ptr()
                        || known.len() != array.values().len()
                });
                let (_, ids) = self.dictionary.get_or_insert_with(|| {
                    let mut ids = names.intern_all(field, array.values().as_string::<i32>().iter().flatten());
                    ids.push(ABSENT);
                    (array.values().clone(), ids)
                });
                // The key under a null may be any number.
                let (ids, last) = (&ids[..], ids.len() - 1);
                array.keys().values().iter().map(move |&key| ids[(key as usize).min(last)]).collect()
            }
            Kind::Number => array.as_primitive::<Int64Type>().values().iter().map(|&value| value as u32).collect(),
            Kind::Wide | Kind::High => {
                let numbers = array.as_primitive::<Int64Type>().iter();
                let wide: Vec<u64> =
                    numbers.map(|value| value.map_or(0, |value| value as u64 + schema::bias(field))).collect();
                batch[field.high()] = wide.iter().map(|&value| (value >> 32) as u32).collect();
                wide.iter().map(|&value| value as u32).collect()
            }
        };
        if let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) {
            let mut next = 0;
            for (start, end) in nulls.valid_slices().chain([(values.len(), values.len())]) {
                values[next..start].fill(0);
                next = end;
            }
        }
        batch[field] = values.into();
    }
}

/// The checked column chunks of a row group, each with its offset in the file.
struct Chunks(Vec<(u64, Bytes)>);

impl Chunks {
    fn from(&self, offset: u64) -> Result<Bytes, ParquetError> {
        let chunk = self.0.iter().find(|(start, bytes)| (*start..start + bytes.len() as u64).contains(&offset));
        chunk
            .map(|(start, bytes)| bytes.slice((offset - start) as usize..))
            .ok_or_else(|| ParquetError::EOF("a page lies outside its column".into()))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.iter().map(|(start, bytes)| start + bytes.len() as u64).max().unwrap_or(0)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.from(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.from(start).map(|bytes| bytes.slice(..length.min(bytes.len())))
    }
}
