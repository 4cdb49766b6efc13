//! Analyses each job of several ranks as a whole, since no rank alone shows what the job waits for.
//!
//! Which traces are one job is known only once all have been read, so their ranks are read a second
//! time here. The result is a part like any other. It is named after the parts of its ranks, so a
//! rerun finds it for as long as none of them changes.

use super::analyse::{PartWriter, Settings};
use super::archive::visit_members;
use super::digest::digest;
use super::folder::Folder;
use super::layout::part_name;
use super::manifest::PartEntry;
use super::schedule::{is_already_done, load_member, member_path};
use super::stamp::file_stamp;
use crate::error::{Error, Result};
use crate::read::Source;
use crate::units::counted;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::path::Path;

/// One job that is waiting for its ranks to be loaded.
struct WaitingJob<'a> {
    ranks: Vec<&'a PartEntry>,
    /// The entry of the job's own part.
    entry: PartEntry,
}

/// The parts of the jobs that could be analysed.
#[derive(Default)]
pub(super) struct JobParts {
    /// The name of each part, by the index of its leader among the batch's entries.
    pub files: BTreeMap<usize, String>,
    /// Why the other jobs could not be.
    problems: Vec<Error>,
}

impl JobParts {
    /// Makes the parts that are missing. `leaders` has the index of each entry's leader. Without
    /// `settings`, the options of the batch are unknown, and no part can be made.
    pub fn make(
        folder: &Folder,
        settings: Option<&Settings>,
        entries: &[&PartEntry],
        leaders: &[Option<usize>],
    ) -> Result<Self> {
        let mut parts = Self::default();
        let mut jobs_by_archive: BTreeMap<&str, Vec<(usize, WaitingJob)>> = BTreeMap::new();
        for (leader, job) in jobs_of_several_ranks(entries, leaders) {
            let path = &entries[leader].path;
            if is_already_done(folder, &job.entry) {
                parts.files.insert(leader, job.entry.file);
                continue;
            }
            let Some(settings) = settings else {
                let problem = "the shards ran with other options, or another release; give merge the options of the shards";
                parts.problems.push(Error::input(path, problem));
                continue;
            };
            match archive_of(path) {
                Some(archive) => jobs_by_archive
                    .entry(archive)
                    .or_default()
                    .push((leader, job)),
                None => {
                    let sources = job
                        .ranks
                        .iter()
                        .map(|rank| unchanged_file(rank, settings))
                        .collect();
                    parts.analyse(folder, settings, leader, &job, sources)?;
                }
            }
        }
        if let Some(settings) = settings {
            for (archive, jobs) in jobs_by_archive {
                parts.analyse_jobs_in(archive, folder, settings, &jobs)?;
            }
        }
        Ok(parts)
    }

    fn analyse(
        &mut self,
        folder: &Folder,
        settings: &Settings,
        leader: usize,
        job: &WaitingJob,
        sources: Result<Vec<Source>>,
    ) -> Result<()> {
        let writer = PartWriter {
            settings,
            folder,
            entry: &job.entry,
        };
        let row = writer.write(sources)?;
        match row.span_us {
            Some(_) => {
                self.files.insert(leader, job.entry.file.clone());
            }
            None => self.problems.push(Error::input(
                &job.ranks[0].path,
                row.reason.unwrap_or_default(),
            )),
        }
        Ok(())
    }

    /// Goes through an archive once, and analyses each job as soon as it has all of its ranks.
    fn analyse_jobs_in(
        &mut self,
        archive: &str,
        folder: &Folder,
        settings: &Settings,
        jobs: &[(usize, WaitingJob)],
    ) -> Result<()> {
        let stamp = file_stamp(Path::new(archive));
        let mut job_of_part: FxHashMap<&str, usize> = FxHashMap::default();
        for (index, (_, job)) in jobs.iter().enumerate() {
            job_of_part.extend(job.ranks.iter().map(|rank| (rank.file.as_str(), index)));
        }
        let mut loaded: BTreeMap<usize, Vec<Result<Source>>> =
            (0..jobs.len()).map(|index| (index, Vec::new())).collect();

        let mut occurrences: FxHashMap<String, usize> = FxHashMap::default();
        let mut outcome = Ok(());
        // The first pass has reported any damage. A job that lacks a rank for it is reported below.
        let _ = visit_members(Path::new(archive), &mut |name, size, bytes| {
            let occurrence = occurrences.entry(name.to_owned()).or_default();
            *occurrence += 1;
            let path = member_path(archive, name, *occurrence);
            let Some(&index) = job_of_part.get(&*part_name(&path, &stamp, &settings.digest)) else {
                return ControlFlow::Continue(());
            };
            let (leader, job) = &jobs[index];
            let sources = loaded.entry(index).or_default();
            sources.push(load_member(&path, name, size, bytes));
            if sources.len() == job.ranks.len() {
                let sources = loaded.remove(&index).into_iter().flatten().collect();
                outcome = self.analyse(folder, settings, *leader, job, sources);
            }
            if outcome.is_err() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        self.problems
            .extend(loaded.keys().map(|_| changed(archive)));
        outcome
    }

    /// Tells the user of the jobs whose limit, straggler and findings stay unknown.
    pub fn warning(&self) -> Option<String> {
        let first = self.problems.first()?;
        Some(format!(
            "the ranks of {} could not be read together, so the limit and the fixes of the whole job are unknown: {first}",
            counted(self.problems.len(), "job")
        ))
    }
}

fn jobs_of_several_ranks<'a>(
    entries: &[&'a PartEntry],
    leaders: &[Option<usize>],
) -> Vec<(usize, WaitingJob<'a>)> {
    let mut ranks_by_leader: BTreeMap<usize, Vec<&PartEntry>> = BTreeMap::new();
    for (entry, leader) in entries.iter().zip(leaders) {
        if let Some(leader) = leader {
            ranks_by_leader.entry(*leader).or_default().push(entry);
        }
    }
    ranks_by_leader.retain(|_, ranks| ranks.len() > 1);

    let mut jobs = Vec::new();
    for (leader, ranks) in ranks_by_leader {
        let part_names: Vec<&str> = ranks.iter().map(|rank| rank.file.as_str()).collect();
        let entry = PartEntry {
            // The leader's own path already names the folder of the leader's extras.
            path: format!("{}/job", entries[leader].path),
            file: format!("{}.json", digest(&part_names)),
            failure: None,
        };
        jobs.push((leader, WaitingJob { ranks, entry }));
    }
    jobs
}

/// The archive, if the path is that of a member.
fn archive_of(path: &str) -> Option<&str> {
    let mut candidates = path.match_indices("!/").map(|(end, _)| &path[..end]);
    candidates.find(|archive| Path::new(archive).is_file())
}

/// A rank's file, if it is still the one from which the rank's part was made.
fn unchanged_file(rank: &PartEntry, settings: &Settings) -> Result<Source> {
    let path = Path::new(&rank.path);
    if part_name(&rank.path, &file_stamp(path), &settings.digest) != rank.file {
        return Err(changed(&rank.path));
    }
    Ok(Source::from_path(path))
}

fn changed(path: &str) -> Error {
    Error::input(
        path,
        "it has changed, or cannot be read again from here; run in the folder in which the batch ran",
    )
}
