//! The table as Parquet, with typed columns.

use std::io::{self, Write};
use std::sync::Arc;

use arrow_array::{
    ArrayRef, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMillisecondArray,
};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::reports::{Audience, Cell, Kind, Table};

const BATCH: usize = 16_384;
const MONEY_DECIMALS: u32 = 6;

pub fn write(table: &Table, out: &mut (dyn Write + Send)) -> io::Result<()> {
    let (columns, count, width) = (table.columns_for(Audience::Programs), table.rows.count(), table.columns.len());
    let batch = |first: usize| {
        let mut cells = Vec::new();
        (first..count.min(first + BATCH)).for_each(|index| _ = table.rows.fill(index, &mut cells));
        let arrays = columns
            .iter()
            .map(|&(index, column)| (&column.name, array(cells.iter().skip(index).step_by(width), column.kind), true));
        RecordBatch::try_from_iter_with_nullable(arrays).map_err(io::Error::other)
    };
    let first = batch(0)?;
    let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())).build();
    let mut writer = ArrowWriter::try_new(out, first.schema(), Some(properties))?;
    writer.write(&first)?;
    for start in (BATCH..count).step_by(BATCH) {
        writer.write(&batch(start)?)?;
    }
    Ok(writer.close().map(drop)?)
}

fn array<'a>(cells: impl Iterator<Item = &'a Cell<'a>> + Clone, kind: Kind) -> ArrayRef {
    let texts = cells.clone().map(|cell| if let Cell::Text(text) = cell { Some(&**text) } else { None });
    match kind {
        Kind::Text => Arc::new(StringArray::from_iter(texts)),
        Kind::Time if texts.clone().flatten().any(|time| time.len() == 10) => {
            let days =
                |date: &str| Some((date.parse::<jiff::civil::Date>().ok()? - jiff::civil::date(1970, 1, 1)).get_days());
            Arc::new(Date32Array::from_iter(texts.map(|date| days(date?))))
        }
        Kind::Time => {
            let instants = texts.map(|time| Some(time?.parse::<jiff::Timestamp>().ok()?.as_millisecond()));
            Arc::new(TimestampMillisecondArray::from_iter(instants).with_timezone("UTC"))
        }
        Kind::Money => {
            let scaled = |cell: &Cell| {
                if let Cell::Money(amount) = cell {
                    Some((amount * rust_decimal::Decimal::from(10u32.pow(MONEY_DECIMALS))).round().mantissa())
                } else {
                    None
                }
            };
            Arc::new(
                Decimal128Array::from_iter(cells.map(scaled))
                    .with_precision_and_scale(38, MONEY_DECIMALS as i8)
                    .expect("38 digits are allowed"),
            )
        }
        Kind::Amount(1) | Kind::Exact(1) => Arc::new(Int64Array::from_iter(
            cells.map(|cell| if let Cell::Integer(value) = cell { i64::try_from(*value).ok() } else { None }),
        )),
        _ => Arc::new(Float64Array::from_iter(cells.map(|cell| cell.number(kind)))),
    }
}
