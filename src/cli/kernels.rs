//! The `kernels` command, whose table is too long to hold, and so is written as it is made.

use super::args::Format;
use super::console::{Console, files_read};
use crate::api::Analysis;
use crate::api::questions::kernels::KernelsQuestion;
use crate::disk::{OutputFile, ending};
use crate::error::{Error, Result};
use std::path::{Path, PathBuf};

/// The kinds of file that the table can be written to.
enum TableFile {
    Csv,
    Parquet,
}

impl TableFile {
    fn of(path: &Path) -> Result<Self> {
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

pub(super) fn kernels(console: &Console, trace: PathBuf, output: Option<&Path>) -> Result<()> {
    if let Some(output) = output {
        return write_table(console, trace, output);
    }
    if console.common.format == Format::Csv {
        return write_table(console, trace, Path::new("-"));
    }

    let analysis = console.open(&[trace])?;
    let table = KernelsQuestion {}.ask(&analysis);
    if console.common.format == Format::Json {
        table.write_json(console.standard_output()?)?;
    } else {
        console.print_document(&table.document()?)?;
    }
    console.tell_diagnostics(&table.diagnostics());
    Ok(())
}

fn write_table(console: &Console, trace: PathBuf, output: &Path) -> Result<()> {
    let kind = TableFile::of(output)?;
    let inputs = [trace];
    let options = console.options(&inputs, 1)?;
    let file = OutputFile::create(output, &files_read(&inputs, &options))?;
    let analysis = Analysis::open_all(&inputs, &options)?;
    console.warn_of_unused_options(&[&analysis]);
    console.progress.finish();

    let table = KernelsQuestion {}.ask(&analysis);
    match kind {
        TableFile::Csv => table.write_csv(file, output)?,
        TableFile::Parquet => table.write_parquet(file, output)?,
    }
    console.tell_diagnostics(&table.diagnostics());
    Ok(())
}
