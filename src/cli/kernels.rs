//! The `kernels` command, whose table is too long to hold, and so is written as it is made.

use super::args::Format;
use super::console::{Console, files_read};
use crate::api::Analysis;
use crate::api::questions::kernel_files::TableFile;
use crate::disk::OutputFile;
use crate::error::Result;
use std::path::{Path, PathBuf};

pub(super) fn kernels(console: &Console, trace: PathBuf, output: Option<&Path>) -> Result<()> {
    if let Some(output) = output {
        return write_table(console, trace, output);
    }
    if console.common.format == Format::Csv {
        return write_table(console, trace, Path::new("-"));
    }

    let analysis = console.open(&[trace])?;
    let table = analysis.kernel_table(console.common.top)?;
    if let Some(longest) = table.longest()? {
        return console.show(&longest);
    }
    if console.common.format == Format::Json {
        table.write_json(console.standard_output()?)?;
    } else {
        console.print_document(table.document()?, &table.diagnostics())?;
    }
    console.tell_after_result(&table.diagnostics());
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

    let table = analysis.kernel_table(console.common.top)?;
    table.write(kind, file, output)?;
    console.tell_diagnostics(&table.diagnostics());
    Ok(())
}
