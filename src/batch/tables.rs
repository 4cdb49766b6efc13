//! Streams parts into the tables and the index, so that memory hardly grows with their number.

use super::folder::{Folder, Manifest, PartName};
use super::jobs::Jobs;
use super::part::{Part, PartHead};
use crate::analysis::job::comms::CommRow;
use crate::analysis::summary::archive::{TraceKey, TraceRow};
use crate::analysis::{OpRow, StepRow};
use crate::error::{Error, Result};
use crate::output::csv::CsvTable;
use crate::output::parquet::ParquetTable;
use crate::output::report::Index;
use crate::table::{Column, Columns};
use serde_json::Value;
use std::io;

/// Gives a warning if earlier tables had to be set aside.
pub(super) fn write_tables(folder: &Folder, manifests: &[Manifest]) -> Result<Option<String>> {
    let mut parts: Vec<&PartName> = manifests
        .iter()
        .flat_map(|manifest| &manifest.parts)
        .collect();
    parts.sort_by_key(|part| &part.path);
    let mut jobs = Jobs::default();
    for part in &parts {
        jobs.add(&folder.read_part::<PartHead>(&part.file)?.trace);
    }
    let leaders = jobs.leaders();

    folder.begin_tables();
    let own = folder.tables();
    let create = |name: &str| own.create(name);
    let fail = |error: io::Error| Error::unwritable(folder.path.display(), &error);
    let table = |name: &str, columns| {
        ParquetTable::new(create(&format!("{name}.parquet"))?, columns).map_err(fail)
    };
    let keyed = |name: &str, own: Vec<Column>| {
        let mut columns = TraceKey::columns();
        columns.extend(
            own.into_iter()
                .filter(|column| !TraceKey::columns().contains(column)),
        );
        table(name, columns)
    };
    let mut traces = table("traces", TraceRow::columns())?;
    let mut steps = keyed("steps", StepRow::columns())?;
    let mut ops = keyed("ops", OpRow::columns())?;
    let mut collectives = keyed("collectives", CommRow::columns())?;
    let mut csv = CsvTable::new(create("traces.csv")?, TraceRow::columns()).map_err(fail)?;
    let mut index = Index::new(leaders.iter().flatten().count());
    for (name, leader) in parts.iter().zip(leaders) {
        let mut part: Part = folder.read_part(&name.file)?;
        part.trace.key.job = leader.map(|leader| parts[leader].path.clone());
        let trace = serde_json::json!(part.trace);
        traces
            .push(&[&trace])
            .and_then(|()| csv.push(&trace))
            .map_err(fail)?;
        index.add_trace(&part.trace);
        let push =
            |table: &mut ParquetTable<_>, row: Value| table.push(&[&row, &trace]).map_err(fail);
        part.steps
            .rows()
            .try_for_each(|row| push(&mut steps, row))?;
        part.ops
            .rows()
            .inspect(|row| index.add_operator(row))
            .try_for_each(|row| push(&mut ops, row))?;
        part.collectives
            .rows()
            .try_for_each(|row| push(&mut collectives, row))?;
    }
    let mut files = vec![csv.finish().map_err(fail)?];
    for table in [traces, steps, ops, collectives] {
        files.push(table.finish().map_err(fail)?);
    }
    files.push(create("index.html")?.holding(index.into_page()?)?);
    let set_aside = own.commit(files, "")?;
    if set_aside.is_empty() {
        return Ok(None);
    }
    Ok(Some(format!(
        "{}: it had no record of its files, so the earlier ones are kept as {}; delete them unless you edited them",
        folder.path.display(),
        set_aside.join(", ")
    )))
}
