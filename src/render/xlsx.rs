//! A workbook with real numbers and dates. Names are written as strings, so none becomes a formula.

use std::io::{self, Write};

use rust_xlsxwriter::{DocProperties, ExcelDateTime, Format, Workbook, Worksheet, XlsxError};

use super::printable_lines;
use crate::reports::{Audience, Cell, Document, Kind, Table};

const MAX_ROWS: usize = 1_048_575;
const MAX_TEXT: usize = 32_767;

pub fn write(document: &Document, out: &mut dyn Write) -> io::Result<()> {
    if document.data().any(|table| table.rows.count() > MAX_ROWS) {
        return Err(io::Error::other("a spreadsheet holds at most 1,048,575 rows; use CSV or Parquet"));
    }
    out.write_all(&workbook(document).map_err(io::Error::other)?)
}

fn workbook(document: &Document) -> Result<Vec<u8>, XlsxError> {
    let mut workbook = Workbook::new();
    // With a fixed date, the same figures give the same bytes.
    workbook.set_properties(&DocProperties::new().set_creation_datetime(&ExcelDateTime::from_ymd(2000, 1, 1)?));
    for table in document.data() {
        fill(
            workbook.add_worksheet_with_constant_memory()?.set_name(if table.name == "rows" {
                document.command
            } else {
                table.name
            })?,
            table,
        )?;
    }
    let about = workbook.add_worksheet().set_name("about")?.set_column_width(0, 120)?;
    let lines =
        [&document.title].into_iter().chain(&document.subtitles).chain(&document.notes).chain(&document.explanation);
    for (row, line) in (0..).zip(lines) {
        about.write_string(row, 0, text(line))?;
    }
    workbook.save_to_buffer()
}

fn text(name: &str) -> String {
    printable_lines(name).chars().take(MAX_TEXT).collect()
}

fn fill(sheet: &mut Worksheet, table: &Table) -> Result<(), XlsxError> {
    let columns = table.columns_for(Audience::Programs);
    let format = |pattern| Format::new().set_num_format(pattern);
    let (date, moment, whole, fraction) =
        (format("yyyy-mm-dd"), format("yyyy-mm-dd hh:mm:ss"), format("#,##0"), format("#,##0.00"));
    for (place, (_, column)) in (0..).zip(&columns) {
        sheet.set_column_width(
            place,
            column.name.len().max(if column.kind.is_number() { 12 } else { 17 }) as f64 + 3.0,
        )?;
        sheet.write_string_with_format(0, place, &column.name, &Format::new().set_bold())?;
    }
    sheet.set_freeze_panes(1, 0)?.autofilter(0, 0, table.rows.count() as u32, columns.len() as u16 - 1)?;
    let mut row = 0;
    table.each(0..table.rows.count(), |cells, _| {
        row += 1;
        for (place, &(index, column)) in (0..).zip(&columns) {
            match (&cells[index], cells[index].number(column.kind)) {
                // A spreadsheet has no zones, so a time is the wall-clock time of the report's.
                (Cell::Text(time), _) if column.kind == Kind::Time => {
                    let local = ExcelDateTime::parse_from_str(time.get(..19).unwrap_or(time))?;
                    sheet.write_datetime_with_format(
                        row,
                        place,
                        local,
                        if time.len() > 10 { &moment } else { &date },
                    )?
                }
                (Cell::Text(name), _) => sheet.write_string(row, place, text(name))?,
                (_, Some(value)) => sheet.write_number_with_format(
                    row,
                    place,
                    value,
                    if column.kind.divisor() == 1 && matches!(cells[index], Cell::Integer(_)) {
                        &whole
                    } else {
                        &fraction
                    },
                )?,
                (_, None) => sheet,
            };
        }
        Ok(())
    })
}
