//! Writes a set of files into a folder, and replaces only those that rooftrace provably wrote.
//!
//! For a report or a batch, the user names the folder but not the files in it. A file called
//! `index.html` may well be the user's own. So rooftrace keeps a hidden [`Record`] of the checksums
//! of what it wrote. A file is *proven* if it still has its recorded checksum.
//!
//! | A file in the folder is | When a new set is committed, it |
//! |---|---|
//! | proven, and in the new set | is replaced |
//! | proven, and not in the new set | is removed, as stale |
//! | not proven, and in the new set | stops the commit, before anything has changed |
//! | not proven, and not in the new set | is left alone |
//!
//! The third case has two exceptions: an empty file is replaced, and with
//! [`OwnFiles::setting_aside_unrecorded`] a file can be renamed out of the way.

use super::atomic::OutputFile;
use super::checksum::checksum_of_file;
use super::destination::{is_input, refuse_input, refuse_read_only};
use super::lock::{Access, Lock};
use super::record::{AcceptedChecksums, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::units::joined;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Which set of files is meant. Each set has its own record, so that both can share a folder.
#[derive(Clone, Copy)]
pub(crate) enum OutputKind {
    /// The pages, charts and other files of one report.
    Report,
    /// The tables and the index page of a batch.
    Tables,
}

/// The checksum of each proven file, by the file's name.
type ProvenFiles = BTreeMap<String, String>;

/// One set of rooftrace's files in one folder.
pub(crate) struct OwnFiles<'a> {
    folder: &'a Path,
    kind: OutputKind,
    /// The files that are being read. They are never replaced or removed, even if they are proven.
    inputs: &'a [PathBuf],
    /// The text that marks this writer's temporary files.
    tag: &'a str,
    sets_aside_unrecorded: bool,
}

impl<'a> OwnFiles<'a> {
    /// Changes nothing on disk. The folder need not exist.
    pub fn new(folder: &'a Path, kind: OutputKind, inputs: &'a [PathBuf]) -> Self {
        Self {
            folder,
            kind,
            inputs,
            tag: "",
            sets_aside_unrecorded: false,
        }
    }

    /// Marks the temporary files with `tag`, as [`OutputFile::tagged`] does.
    pub fn tagged(self, tag: &'a str) -> Self {
        Self { tag, ..self }
    }

    /// If the folder has no record, renames the files that are in the way instead of refusing them.
    ///
    /// This is for a folder that a batch is known to have filled. Its files are most likely ours,
    /// but without a record nothing says whether the user has edited them.
    pub fn setting_aside_unrecorded(self) -> Self {
        Self {
            sets_aside_unrecorded: true,
            ..self
        }
    }

    /// Begins a file of the set. The file appears when it is passed to [`Self::commit`].
    pub fn create(&self, name: &str) -> Result<OutputFile> {
        OutputFile::tagged(&self.folder.join(name), self.inputs, self.tag)
    }

    /// Fails now, before the slow work, if committing files with these names would fail.
    pub fn claim(&self, names: &[&str]) -> Result<()> {
        let _lock = self.lock_folder();
        self.refuse_unproven(names, &self.proven_files()?)
    }

    /// Puts `files` in place of the whole set that was written here before. `made_from` is stored
    /// for [`Self::are_made_from`]. Returns the new names of any files that were set aside.
    pub fn commit(&self, files: Vec<OutputFile>, made_from: &str) -> Result<Vec<String>> {
        let _lock = self.lock_folder();

        // Everything that can be refused is checked before anything changes.
        let earlier_files = self.proven_files()?;
        let names: Vec<String> = files.iter().map(OutputFile::name).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        self.refuse_unproven(&names, &earlier_files)?;
        let stale_files = self.stale_files(&earlier_files, &names);
        for path in &stale_files {
            refuse_read_only(path)?;
        }
        let new_checksums = checksums_of(&files)?;

        let set_aside = self.set_aside_unrecorded(&new_checksums)?;

        // While the files are being swapped, the record accepts the old and the new contents. So
        // every file stays proven, wherever the process is killed.
        let mut old_and_new_checksums = new_checksums.clone();
        for (name, checksum) in earlier_files {
            let accepted = old_and_new_checksums.entry(name).or_default();
            accepted.push(checksum);
        }
        self.write_record(&Record::new(old_and_new_checksums, ""))?;
        for file in files {
            file.commit()?;
        }
        for path in stale_files {
            std::fs::remove_file(&path)
                .map_err(|error| Error::unwritable(path.display(), &error))?;
        }
        self.write_record(&Record::new(new_checksums, made_from))?;
        Ok(set_aside)
    }

    /// Whether files that are in the way would be renamed, since the folder has no record of them.
    pub fn must_set_aside(&self) -> bool {
        self.sets_aside_unrecorded && !self.record_path().exists()
    }

    /// The paths of the proven files. A record that cannot be read proves none; its error is
    /// reported by [`Self::claim`] and [`Self::commit`], where it matters.
    pub fn paths(&self) -> Vec<PathBuf> {
        let proven = self.proven_files().unwrap_or_default();
        proven.keys().map(|name| self.folder.join(name)).collect()
    }

    /// Whether the last commit was made from `origin`, and all its files are still there. Without a
    /// record that can be read, the answer is no.
    pub fn are_made_from(&self, origin: &str) -> bool {
        let Ok(Some(record)) = Record::read(&self.record_path()) else {
            return false;
        };
        let mut names = record.files.keys();
        record.made_from == origin && names.all(|name| self.folder.join(name).exists())
    }

    /// Keeps other processes from committing here. A folder that does not exist yet is not locked.
    fn lock_folder(&self) -> Option<Lock> {
        if !self.folder.is_dir() {
            return None;
        }
        Some(Lock::wait(self.folder, Access::Exclusive))
    }

    fn record_path(&self) -> PathBuf {
        self.folder.join(match self.kind {
            OutputKind::Report => ".rooftrace.report.json",
            OutputKind::Tables => ".rooftrace.tables.json",
        })
    }

    fn write_record(&self, record: &Record) -> Result<()> {
        let mut file = OutputFile::tagged(&self.record_path(), self.inputs, self.tag)?;
        file.put(&record.to_json())?;
        file.commit()
    }

    /// The files that are still as rooftrace wrote them. A file that cannot be read is not proven.
    fn proven_files(&self) -> Result<ProvenFiles> {
        let mut proven = ProvenFiles::new();
        let Some(record) = Record::read(&self.record_path())? else {
            return Ok(proven);
        };
        for (name, accepted_checksums) in record.files {
            let path = self.folder.join(&name);
            // A record may have come with someone else's folder. A name such as `../x` in it must
            // not reach outside the folder.
            let is_plain_name = path.file_name().is_some_and(|last| *last == *name);
            if is_plain_name
                && path.is_file()
                && let Ok(checksum) = checksum_of_file(&path)
                && accepted_checksums.contains(&checksum)
            {
                proven.insert(name, checksum);
            }
        }
        Ok(proven)
    }

    /// Fails if a file with one of these names would replace an input, a read-only file, or a file
    /// that is not proven.
    fn refuse_unproven(&self, names: &[&str], proven: &ProvenFiles) -> Result<()> {
        let mut in_the_way = Vec::new();
        for &name in names {
            let path = self.folder.join(name);
            refuse_input(&path, self.inputs)?;
            if holds_something(&path) && !self.can_set_aside(&path) && !proven.contains_key(name) {
                in_the_way.push(name);
            } else {
                refuse_read_only(&path)?;
            }
        }
        if in_the_way.is_empty() {
            return Ok(());
        }
        let names = joined(&in_the_way, ", ");
        let pronoun = if in_the_way.len() == 1 { "it" } else { "them" };
        let problem = format!(
            "this would replace {names}, which rooftrace has no record of writing, or which changed \
             since; move {pronoun} away, or choose another folder"
        );
        let folder = self.folder.display();
        Err(Error::new(ErrorKind::Output, folder, problem))
    }

    /// The proven files that the new set no longer has, and that can go. Links and inputs stay.
    fn stale_files(&self, proven: &ProvenFiles, new_names: &[&str]) -> Vec<PathBuf> {
        proven
            .keys()
            .filter(|name| !new_names.contains(&name.as_str()))
            .map(|name| self.folder.join(name))
            .filter(|path| !path.is_symlink() && !is_input(path, self.inputs))
            .collect()
    }

    fn can_set_aside(&self, path: &Path) -> bool {
        // The new file would go where a link leads, so renaming the link would save nothing.
        self.must_set_aside() && path.is_file() && !path.is_symlink()
    }

    /// If [`Self::must_set_aside`], renames the files that the new set would change. Returns their
    /// new names.
    fn set_aside_unrecorded(&self, new_checksums: &AcceptedChecksums) -> Result<Vec<String>> {
        let mut new_names = Vec::new();
        if !self.must_set_aside() {
            return Ok(new_names);
        }
        for (name, checksums) in new_checksums {
            let path = self.folder.join(name);
            if !path.is_file() {
                continue;
            }
            // A file that equals its replacement loses nothing. One that cannot be read is kept.
            if checksum_of_file(&path).is_ok_and(|checksum| checksums.contains(&checksum)) {
                continue;
            }
            let new_name = self.free_name_for_old(name);
            std::fs::rename(&path, self.folder.join(&new_name))
                .map_err(|error| Error::unwritable(path.display(), &error))?;
            new_names.push(new_name);
        }
        Ok(new_names)
    }

    /// The first of `NAME.old`, `NAME.old.old` and so on that nothing in the folder is called.
    fn free_name_for_old(&self, name: &str) -> String {
        let mut new_name = format!("{name}.old");
        // Unlike `exists`, this also sees a link that leads nowhere.
        while self.folder.join(&new_name).symlink_metadata().is_ok() {
            new_name.push_str(".old");
        }
        new_name
    }
}

/// Whether something would be lost by replacing `path`. An empty file holds nothing to lose, and a
/// shell makes one for `> out/summary.json` before rooftrace starts.
fn holds_something(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| !metadata.is_file() || metadata.len() > 0)
}

/// The checksums of files that are written but not committed yet. A file that went to a stream
/// cannot be read back, and gets none.
fn checksums_of(files: &[OutputFile]) -> Result<AcceptedChecksums> {
    let mut checksums_by_name = AcceptedChecksums::new();
    for file in files {
        let mut checksums = Vec::new();
        if let Some(path) = file.temporary_path() {
            checksums.push(checksum_of_file(path).map_err(|error| file.error(&error))?);
        }
        checksums_by_name.insert(file.name(), checksums);
    }
    Ok(checksums_by_name)
}
