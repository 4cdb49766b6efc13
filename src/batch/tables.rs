//! Joins the parts of a batch into its tables and its index page.
//!
//! The parts are read one at a time, so memory hardly grows with their number. Each is read twice.
//! A first pass over their heads groups the traces into jobs, since every row names its job. The
//! second pass writes the rows.

use super::analyse::Settings;
use super::folder::Folder;
use super::job_parts::JobParts;
use super::jobs::{Jobs, job_folder};
use super::manifest::{Manifest, PartEntry, all_parts};
use super::part::{Part, PartHead};
use crate::analysis::job::comms::CommRow;
use crate::analysis::summary::archive::{TraceKey, TraceRow};
use crate::analysis::summary::job_row::{FindingRow, JobRow};
use crate::analysis::{OpRow, StepRow};
use crate::disk::{OutputFile, OwnFiles};
use crate::error::{Error, Result};
use crate::output::csv::CsvTable;
use crate::output::parquet::ParquetTable;
use crate::output::report::Index;
use crate::table::{ColumnSchema, Columns};
use serde_json::Value;
use std::io;

/// What came of writing the tables.
pub(super) struct Written {
    /// The names of the parts of whole jobs, which no manifest lists.
    pub job_parts: Vec<String>,
    pub warnings: Vec<String>,
}

/// Replaces the folder's tables with those of `manifests`. `settings` are those of the manifests, if
/// they are known.
pub(super) fn write_tables(
    folder: &Folder,
    manifests: &[Manifest],
    settings: Option<&Settings>,
) -> Result<Written> {
    // Sorting makes the tables the same for any number of shards.
    let mut entries: Vec<&PartEntry> = all_parts(manifests).collect();
    entries.sort_by_key(|entry| &entry.path);
    let leaders = job_leaders(folder, &entries)?;
    let job_parts = JobParts::make(folder, settings, &entries, &leaders)?;
    let mut files_of_job = vec![0; entries.len()];
    for &leader in leaders.iter().flatten() {
        files_of_job[leader] += 1;
    }

    folder.begin_tables();
    let own_files = folder.tables();
    let analysed_count = leaders.iter().flatten().count();
    let mut tables = Tables::create(folder, &own_files, analysed_count)?;
    for (index, (entry, leader)) in entries.iter().zip(leaders).enumerate() {
        let mut part: Part = folder.read_part(&entry.file)?;
        part.trace.key.job = leader.map(|leader| entries[leader].path.clone());
        tables
            .add_part(&part)
            .map_err(|error| write_error(folder, &error))?;
        if leader == Some(index) {
            let job_part: Option<Part> = job_parts
                .files
                .get(&index)
                .map(|file| folder.read_part(file))
                .transpose()?;
            tables
                .add_job(&part, files_of_job[index], job_part.as_ref())
                .map_err(|error| write_error(folder, &error))?;
        }
    }
    let files = tables.finish(folder, &own_files)?;

    let set_aside = own_files.commit(files, "")?;
    let mut warnings = Vec::from_iter(job_parts.warning());
    if !set_aside.is_empty() {
        warnings.push(format!(
            "{}: it had no record of its files, so the earlier ones are kept as {}; delete them unless you edited them",
            folder.path.display(),
            set_aside.join(", ")
        ));
    }
    Ok(Written {
        job_parts: job_parts.files.into_values().collect(),
        warnings,
    })
}

/// For each entry, the index of the entry whose path names its job.
fn job_leaders(folder: &Folder, entries: &[&PartEntry]) -> Result<Vec<Option<usize>>> {
    let mut jobs = Jobs::default();
    for entry in entries {
        let head: PartHead = folder.read_part(&entry.file)?;
        jobs.add(&head.trace);
    }
    Ok(jobs.leaders())
}

fn write_error(folder: &Folder, error: &io::Error) -> Error {
    Error::unwritable(folder.path.display(), error)
}

/// The columns that identify a trace, followed by the other columns of `Row`.
fn columns_with_trace_key<Row: Columns>() -> Vec<ColumnSchema> {
    let key_columns = TraceKey::columns();
    let mut other_columns = Row::columns();
    other_columns.retain(|column| !key_columns.contains(column));
    key_columns.into_iter().chain(other_columns).collect()
}

/// A finding is of a whole job, so only the columns that identify a job come before its own.
fn finding_columns() -> Vec<ColumnSchema> {
    let mut columns = TraceKey::columns();
    columns.retain(|column| column.name != "path" && column.name != "rank");
    columns.extend(FindingRow::columns());
    columns
}

fn create_parquet(
    folder: &Folder,
    own_files: &OwnFiles,
    name: &str,
    columns: Vec<ColumnSchema>,
) -> Result<ParquetTable<OutputFile>> {
    let file = own_files.create(name)?;
    ParquetTable::new(file, columns).map_err(|error| write_error(folder, &error))
}

/// The tables while they are being written. They replace nothing until their files are committed.
struct Tables {
    traces: ParquetTable<OutputFile>,
    steps: ParquetTable<OutputFile>,
    ops: ParquetTable<OutputFile>,
    collectives: ParquetTable<OutputFile>,
    jobs: ParquetTable<OutputFile>,
    findings: ParquetTable<OutputFile>,
    jobs_csv: CsvTable<OutputFile>,
    traces_csv: CsvTable<OutputFile>,
    index: Index,
}

impl Tables {
    /// `analysed_count` is the number of traces that did not fail.
    fn create(folder: &Folder, own_files: &OwnFiles, analysed_count: usize) -> Result<Self> {
        let parquet = |name, columns| create_parquet(folder, own_files, name, columns);
        Ok(Self {
            traces: parquet("traces.parquet", TraceRow::columns())?,
            steps: parquet("steps.parquet", columns_with_trace_key::<StepRow>())?,
            ops: parquet("ops.parquet", columns_with_trace_key::<OpRow>())?,
            collectives: parquet("collectives.parquet", columns_with_trace_key::<CommRow>())?,
            jobs: parquet("jobs.parquet", JobRow::columns())?,
            findings: parquet("findings.parquet", finding_columns())?,
            jobs_csv: CsvTable::new(own_files.create("jobs.csv")?, JobRow::columns())
                .map_err(|error| write_error(folder, &error))?,
            traces_csv: CsvTable::new(own_files.create("traces.csv")?, TraceRow::columns())
                .map_err(|error| write_error(folder, &error))?,
            index: Index::new(analysed_count),
        })
    }

    fn add_part(&mut self, part: &Part) -> io::Result<()> {
        let trace = serde_json::json!(part.trace);
        self.traces.push(&[&trace])?;
        self.traces_csv.push(&trace)?;
        self.index.add_trace(&part.trace);

        // A column that a row lacks, such as `path`, is taken from the trace's own row.
        for row in part.steps.rows() {
            self.steps.push(&[&row, &trace])?;
        }
        for row in part.ops.rows() {
            self.index.add_operator(&row);
            self.ops.push(&[&row, &trace])?;
        }
        for row in part.collectives.rows() {
            self.collectives.push(&[&row, &trace])?;
        }
        Ok(())
    }

    /// Adds the job of which `leader` is the lowest rank. A job of several files has a part of its
    /// own, unless its ranks could not be read together.
    fn add_job(
        &mut self,
        leader: &Part,
        file_count: usize,
        job_part: Option<&Part>,
    ) -> io::Result<()> {
        let path = &leader.trace.key.path;
        let (part, name, annotated) = if file_count == 1 {
            (Some(leader), path.as_str(), leader.trace.annotated.clone())
        } else {
            let folder = Some(job_folder(path)).filter(|folder| !folder.is_empty());
            (job_part, folder.unwrap_or(path), None)
        };
        let mut job = match part.and_then(|part| part.job.clone()) {
            Some(job) => job,
            None => JobRow::of_leader(&leader.trace, file_count),
        };
        job.job = path.clone();
        let stored_findings = part.and_then(|part| part.findings.as_ref());
        let findings: Vec<Value> = stored_findings
            .iter()
            .flat_map(|rows| rows.rows())
            .collect();

        let row = serde_json::json!(job);
        self.jobs.push(&[&row])?;
        self.jobs_csv.push(&row)?;
        let key = serde_json::json!({"job": job.job, "device": job.device, "recorded_at": job.recorded_at});
        for finding in &findings {
            self.findings.push(&[finding, &key])?;
        }
        self.index.add_job(name, &job, &findings, annotated);
        Ok(())
    }

    /// Completes the tables and writes the index page. Returns the files, ready to be committed.
    fn finish(self, folder: &Folder, own_files: &OwnFiles) -> Result<Vec<OutputFile>> {
        let unwritable = |error: io::Error| write_error(folder, &error);
        let mut files = vec![
            self.traces_csv.finish().map_err(unwritable)?,
            self.jobs_csv.finish().map_err(unwritable)?,
        ];
        for table in [
            self.traces,
            self.steps,
            self.ops,
            self.collectives,
            self.jobs,
            self.findings,
        ] {
            files.push(table.finish().map_err(unwritable)?);
        }
        let index_file = own_files.create("index.html")?;
        files.push(index_file.holding(self.index.into_page()?)?);
        Ok(files)
    }
}
