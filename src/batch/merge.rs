//! Joins the parts of all shards into the tables and the index, one part in memory at a time.

use super::Outcome;
use super::folder::{Folder, Manifest, PartName};
use super::jobs::name_jobs;
use super::part::{Part, PartHead};
use crate::analysis::comms::rank_ranges;
use crate::error::{Error, Result};
use crate::output::atomic::{OutputFile, TEMPORARY_PREFIX};
use crate::output::columns::{self, ORIGIN};
use crate::output::parquet::ParquetTable;
use crate::output::report::{ArchiveOperator, index_page};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Also gives the shards that are missing, which is an error unless allowed.
pub(crate) fn merge(path: &Path, allow_missing: bool) -> Result<(Outcome, Option<String>)> {
    let folder = Folder::open(path)?;
    let mut manifests = folder.manifests()?;
    let newest = manifests.first().map(|manifest| (manifest.shard.count, manifest.settings.clone()));
    let (count, settings) =
        newest.ok_or_else(|| Error::input(path.display(), "no shard has finished; run `rooftrace batch` first"))?;
    manifests.retain(|manifest| manifest.shard.count == count && manifest.settings == settings);
    let present: BTreeSet<u64> = manifests.iter().map(|manifest| manifest.shard.index).collect();
    let missing: Vec<u64> = (0..count).filter(|index| !present.contains(index)).collect();
    let complaint = missing.first().map(|first| {
        format!(
            "missing shards of {count}: {}; run each, as with --shard {first}/{count} and the others' options",
            rank_ranges(&missing)
        )
    });
    if let Some(complaint) = complaint.as_ref().filter(|_| !allow_missing) {
        return Err(Error::input(path.display(), format!("{complaint}, or pass --allow-missing")));
    }
    let parts = || manifests.iter().flat_map(|manifest| &manifest.parts);
    let outcome = Outcome {
        files: parts().count(),
        reused: 0,
        failures: parts().filter_map(|part| part.failure.clone()).collect(),
    };
    write_tables(&folder, manifests, missing.is_empty())?;
    Ok((outcome, complaint))
}

pub(super) fn write_tables(folder: &Folder, manifests: Vec<Manifest>, is_complete: bool) -> Result<()> {
    let mut parts: Vec<&PartName> = manifests.iter().flat_map(|manifest| &manifest.parts).collect();
    parts.sort_by_key(|part| &part.path);
    let mut traces: Vec<Value> =
        parts.iter().map(|part| Ok(folder.read_part::<PartHead>(&part.file)?.trace)).collect::<Result<_>>()?;
    name_jobs(&mut traces);

    const TAG: &str = "tables-";
    folder.remove_where("", |name| name.starts_with(&format!("{TEMPORARY_PREFIX}{TAG}")));
    let create = |name: &str| OutputFile::tagged(&folder.0.join(name), &[], TAG);
    let fail = |error| Error::unwritable(folder.0.display(), &std::io::Error::other(error));
    let table =
        |name: &str, columns| ParquetTable::new(create(&format!("{name}.parquet"))?, &[ORIGIN, columns]).map_err(fail);
    let mut tables = [
        table("traces", columns::TRACES)?,
        table("steps", columns::STEPS)?,
        table("ops", columns::OPS)?,
        table("collectives", columns::COLLECTIVES)?,
    ];
    let mut operators = BTreeMap::new();
    for (name, trace) in parts.iter().zip(&traces) {
        let part: Part = folder.read_part(&name.file)?;
        tables[0].push(&[trace]).map_err(fail)?;
        for (table, rows) in tables[1..].iter_mut().zip([&part.steps, &part.ops, &part.collectives]) {
            rows.as_array().into_iter().flatten().try_for_each(|row| table.push(&[row, trace])).map_err(fail)?;
        }
        add_operators(&mut operators, part.ops.as_array().map_or(&[], Vec::as_slice));
    }
    let mut files = vec![
        create("traces.csv")?.holding(columns::csv(&[ORIGIN, columns::TRACES], &traces))?,
        create("index.html")?.holding(index_page(&traces, &operators)?)?,
    ];
    for table in tables {
        files.push(table.finish().map_err(fail)?);
    }
    files.into_iter().try_for_each(OutputFile::commit)?;
    if is_complete {
        folder.keep_only(&manifests);
    }
    Ok(())
}

fn add_operators(operators: &mut BTreeMap<String, ArchiveOperator>, rows: &[Value]) {
    let mut seen = BTreeSet::new();
    for row in rows {
        let (Some(name), Some(time), Some(floor)) =
            (row["name"].as_str(), row["time_us"].as_f64(), row["floor_us"].as_f64())
        else {
            continue;
        };
        let sums = operators.entry(name.to_owned()).or_default();
        sums.traces += u64::from(seen.insert(name));
        sums.calls += row["calls"].as_u64().unwrap_or(0);
        sums.time_us += time;
        sums.recoverable_us += (time - floor).max(0.0);
    }
}
