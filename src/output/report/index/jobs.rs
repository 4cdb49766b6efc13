//! The index's tables of jobs, and of the changes that would save most over all jobs.

use super::traces::{Links, MAX_ROWS};
use crate::analysis::summary::job_row::JobRow;
use crate::output::document::{Cell, Table, TableBuilder};
use crate::output::views::utilisation;
use crate::units::{duration, shortened};
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_CHANGES: usize = 30;

struct ListedJob {
    /// The folder of a job of several files, and otherwise its one file.
    name: String,
    row: JobRow,
    links: Links,
}

/// What one change would save in all jobs.
#[derive(Default)]
struct Saving {
    jobs: u64,
    time_us: f64,
    /// The job that gains most.
    best_job: BestJob,
}

#[derive(Default)]
struct BestJob {
    name: String,
    saves_us: f64,
    /// The path from the index to the job's report.
    report: Option<String>,
}

#[derive(Default)]
pub(super) struct Jobs {
    pub count: usize,
    /// The job whose plan saves most comes first.
    listed: Vec<ListedJob>,
    /// The savings by their change, of the jobs on GPUs and of the others.
    on_gpus: BTreeMap<String, Saving>,
    on_cpus: BTreeMap<String, Saving>,
}

impl Jobs {
    /// `findings` are the job's rows of the `findings` table.
    pub fn add(&mut self, name: &str, row: &JobRow, findings: &[Value], annotated: Option<String>) {
        self.count += 1;
        let name = shortened(name, 80);
        let savings = match row.timed_on.as_deref() {
            Some("gpu") => &mut self.on_gpus,
            _ => &mut self.on_cpus,
        };
        for finding in findings {
            if let Some(change) = finding["change"].as_str()
                && let Some(time_us) = finding["plan_saves_us"].as_f64()
            {
                let saving = savings.entry(shortened(change, 80)).or_default();
                saving.jobs += 1;
                saving.time_us += time_us;
                if time_us > saving.best_job.saves_us {
                    saving.best_job = BestJob {
                        name: name.clone(),
                        saves_us: time_us,
                        report: row.report.clone(),
                    };
                }
            }
        }

        let position = self
            .listed
            .partition_point(|other| other.row.plan_saves_us >= row.plan_saves_us);
        let links = Links {
            report: row.report.clone(),
            trace: annotated,
        };
        self.listed.insert(
            position,
            ListedJob {
                name,
                row: row.clone(),
                links,
            },
        );
        self.listed.truncate(MAX_ROWS);
    }

    pub fn table(&self) -> Table {
        let mut table = TableBuilder::new(&self.listed);
        table.text("job", |job| job.name.as_str());
        table.number("step", |job| match job.row.step_us {
            Some(step_us) if job.row.is_cold == Some(true) => {
                Cell::number(step_us, |time| format!("{} (cold)", duration(time)))
            }
            step_us => Cell::time(step_us),
        });
        table.number("plan saves", |job| {
            Cell::percent(job.row.plan_saves_fraction)
        });
        table.number("time saved", |job| Cell::time(job.row.plan_saves_us));
        table.text("limit", |job| {
            job.row.limit.as_deref().unwrap_or("-").replace('_', " ")
        });
        table.text("first change", |job| {
            shortened(job.row.first_change.as_deref().unwrap_or("-"), 80)
        });
        table.number("ranks", |job| Cell::count(job.row.ranks as u64));
        table.number("straggler", |job| Cell::id(job.row.straggler));
        table.number("MFU", |job| {
            let is_lower_bound = job.row.is_lower_bound == Some(true);
            let is_upper_bound = job.row.is_upper_bound == Some(true);
            Cell::number(job.row.mfu, |mfu| {
                utilisation(mfu, is_lower_bound, is_upper_bound)
            })
        });
        table.text("device", |job| {
            shortened(job.row.device.as_deref().unwrap_or("-"), 40)
        });
        table.build().compact()
    }

    /// The links for each row of [`Self::table`].
    pub fn links(&self) -> Vec<&Links> {
        self.listed.iter().map(|job| &job.links).collect()
    }

    /// The changes, with the largest saving first. A CPU's time is not worth a GPU's, so it is
    /// listed only if no job on a GPU would save any.
    fn ranked_changes(&self) -> Vec<(&String, &Saving)> {
        let savings = if self.on_gpus.is_empty() {
            &self.on_cpus
        } else {
            &self.on_gpus
        };
        let mut ranked = Vec::from_iter(savings);
        ranked.sort_by(|(_, a), (_, b)| b.time_us.total_cmp(&a.time_us));
        ranked.truncate(MAX_CHANGES);
        ranked
    }

    pub fn changes_table(&self) -> Table {
        let title = if self.on_gpus.is_empty() {
            "CPU time saved"
        } else {
            "GPU time saved"
        };
        let ranked = self.ranked_changes();
        let mut table = TableBuilder::new(&ranked);
        table.text("change", |(change, _)| change.as_str());
        table.number(title, |(_, saving)| Cell::time(saving.time_us));
        table.number("jobs", |(_, saving)| Cell::count(saving.jobs));
        table.text("most of all in", |(_, saving)| {
            saving.best_job.name.as_str()
        });
        table.build()
    }

    /// For each row of [`Self::changes_table`], the report of the job that gains most.
    pub fn reports_of_changes(&self) -> Vec<Option<&str>> {
        let ranked = self.ranked_changes().into_iter();
        ranked
            .map(|(_, saving)| saving.best_job.report.as_deref())
            .collect()
    }
}
