//! Streams the table of kernels to a file as CSV, Parquet or JSON, without holding its rows.

use super::kernels::KernelTable;
use crate::analysis::ops::kernels::KernelRow;
use crate::disk::{OutputFile, ending};
use crate::error::{Error, Result};
use crate::output::csv::CsvTable;
use crate::output::json::Rows;
use crate::output::parquet::ParquetTable;
use crate::table::Columns;
use serde::ser::{Error as _, Serialize, SerializeSeq, Serializer};
use serde_json::Value;
use std::cell::OnceCell;
use std::io;
use std::path::Path;

/// The kinds of file that the table can be written to.
#[derive(Clone, Copy)]
pub(crate) enum TableFile {
    Csv,
    Parquet,
}

impl TableFile {
    pub fn of(path: &Path) -> Result<Self> {
        match ending(path).as_str() {
            "parquet" => Ok(Self::Parquet),
            "csv" => Ok(Self::Csv),
            _ if path == Path::new("-") => Ok(Self::Csv),
            _ => Err(Error::usage(format!(
                "{}: a table's name ends in .csv or .parquet",
                path.display()
            ))),
        }
    }
}

impl KernelTable<'_> {
    /// Writes and commits `file`. Errors call it `path`.
    pub fn write(&self, kind: TableFile, file: OutputFile, path: &Path) -> Result<()> {
        match kind {
            TableFile::Csv => self.write_csv(file, path),
            TableFile::Parquet => self.write_parquet(file, path),
        }
    }

    fn write_csv(&self, mut file: OutputFile, path: &Path) -> Result<()> {
        let unwritable = |error| Error::unwritable(path.display(), &error);
        let mut table = CsvTable::new(&mut file, KernelRow::columns()).map_err(unwritable)?;
        self.write_rows(path, |row| table.push(row))?;
        table.finish().map_err(unwritable)?;
        file.commit()
    }

    fn write_parquet(&self, mut file: OutputFile, path: &Path) -> Result<()> {
        let unwritable = |error| Error::unwritable(path.display(), &error);
        let mut table = ParquetTable::new(&mut file, KernelRow::columns()).map_err(unwritable)?;
        self.write_rows(path, |row| table.push(&[row]))?;
        table.finish().map_err(unwritable)?;
        file.commit()
    }

    /// Writes the rows and the diagnostics to `file`, and commits it.
    pub fn write_json(&self, file: OutputFile) -> Result<()> {
        let rows = StreamedRows {
            table: self,
            read_error: OnceCell::new(),
        };
        let written = file.holding_json(&Rows {
            rows: &rows,
            diagnostics: &self.diagnostics(),
        });
        if let Some(error) = rows.read_error.into_inner() {
            return Err(error);
        }
        written?.commit()
    }

    /// Passes the JSON of each row to `write`.
    fn write_rows(
        &self,
        path: &Path,
        mut write: impl FnMut(&Value) -> io::Result<()>,
    ) -> Result<()> {
        for chunk in self.chunks() {
            chunk?
                .iter()
                .try_for_each(|row| write(&serde_json::to_value(row)?))
                .map_err(|error| Error::unwritable(path.display(), &error))?;
        }
        Ok(())
    }
}

/// Serialises as the list of all rows, which it makes as they are written.
struct StreamedRows<'a> {
    table: &'a KernelTable<'a>,
    /// The error of reading a rank again. Serde would pass it on as a failure to write.
    read_error: OnceCell<Error>,
}

impl Serialize for StreamedRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for chunk in self.table.chunks() {
            let rows = match chunk {
                Ok(rows) => rows,
                Err(error) => return Err(S::Error::custom(self.read_error.get_or_init(|| error))),
            };
            for row in &rows {
                list.serialize_element(row)?;
            }
        }
        list.end()
    }
}
