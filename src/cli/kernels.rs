//! `kernels`, whose table is too long to be held whole.

use super::args::Format;
use super::console::Console;
use super::files::files_read;
use crate::analysis::ops::kernels::KernelRow;
use crate::api::{Analysis, Scope};
use crate::disk::{OutputFile, ending};
use crate::error::{Error, Result};
use crate::output::csv::CsvTable;
use crate::output::json::Rows;
use crate::output::parquet::ParquetTable;
use crate::output::views;
use crate::table::Columns;
use serde::ser::{Error as _, Serialize, SerializeSeq, Serializer};
use serde_json::Value;
use std::cell::OnceCell;
use std::io;
use std::path::Path;

pub(super) fn kernels(console: &Console, trace: &Path, output: Option<&Path>) -> Result<()> {
    let output = output.or((console.common.format == Format::Csv).then_some(Path::new("-")));
    let Some(output) = output else {
        return show(console, trace);
    };
    let is_parquet = match ending(output).as_str() {
        "parquet" => true,
        "csv" => false,
        _ if output == Path::new("-") => false,
        _ => {
            return Err(Error::usage(format!(
                "{}: a table's name ends in .csv or .parquet",
                output.display()
            )));
        }
    };
    let inputs = [trace.to_owned()];
    let options = console.options(&inputs, 1)?;
    let mut file = OutputFile::create(output, &files_read(&inputs, &options))?;
    let analysis = Analysis::open(trace, &options)?;
    console.warn_of_unused_options(&[&analysis]);
    console.end_progress();
    let failed = |error: io::Error| Error::unwritable(output.display(), &error);
    let each_row = |push: &mut dyn FnMut(&Value) -> io::Result<()>| {
        analysis.kernel_rows().try_for_each(|rows| {
            rows?
                .iter()
                .try_for_each(|row| push(&serde_json::to_value(row)?))
                .map_err(failed)
        })
    };
    if is_parquet {
        let mut table = ParquetTable::new(&mut file, KernelRow::columns()).map_err(failed)?;
        each_row(&mut |row| table.push(&[row]))?;
        table.finish().map_err(failed)?;
    } else {
        let mut table = CsvTable::new(&mut file, KernelRow::columns()).map_err(failed)?;
        each_row(&mut |row| table.push(row))?;
        table.finish().map_err(failed)?;
    }
    file.commit()?;
    console.warn(&analysis.diagnostics(Scope::AllRanks));
    Ok(())
}

/// Makes the rows as they are written.
struct AllRows<'a> {
    analysis: &'a Analysis,
    /// Of reading a rank again, which a serialiser would report as its own.
    failure: OnceCell<Error>,
}

impl Serialize for AllRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(None)?;
        for rows in self.analysis.kernel_rows() {
            let rows =
                rows.map_err(|error| S::Error::custom(self.failure.get_or_init(|| error)))?;
            rows.iter()
                .try_for_each(|row| list.serialize_element(row))?;
        }
        list.end()
    }
}

fn show(console: &Console, trace: &Path) -> Result<()> {
    let analysis = console.analyse(trace)?;
    let mut first = Vec::new();
    let mut count = 0;
    if console.is_for_people() {
        for rows in analysis.kernel_rows() {
            let rows = rows?;
            count += rows.len();
            first.extend(rows.into_iter().take(views::kernels::SHOWN - first.len()));
        }
    }
    let diagnostics = analysis.diagnostics(Scope::AllRanks);
    let rows = AllRows {
        analysis: &analysis,
        failure: OnceCell::new(),
    };
    let document = || views::kernels::document(&first, count);
    let shown = console.show(
        &Rows {
            rows: &rows,
            diagnostics: &diagnostics,
        },
        String::new,
        document,
    );
    rows.failure.into_inner().map_or(shown, Err)?;
    console.warn(&diagnostics);
    Ok(())
}
