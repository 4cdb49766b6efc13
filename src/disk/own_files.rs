//! The files that we wrote into a folder, proven by a hidden record of their checksums.
//!
//! The user names the folder but not the files in it, so only proven ones are replaced or removed.

use super::atomic::OutputFile;
use super::destination::{is_input, refuse_input, refuse_read_only};
use super::lock::{Access, Lock};
use crate::error::{Error, ErrorKind, Result};
use crate::limits::read_at_most;
use crate::units::joined;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

const FORMAT_VERSION: u32 = 1;
/// A record lists about twenty files, in under 2 kB.
const MAX_RECORD_BYTES: u64 = 100_000;

/// Each has its own record, so that both can share a folder.
#[derive(Clone, Copy)]
pub(crate) enum Product {
    Report,
    Tables,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    format_version: u32,
    /// What the writer made the files from, in its own terms.
    made_from: String,
    /// A file has two checksums only while it is being replaced.
    files: BTreeMap<String, Vec<String>>,
}

pub(crate) struct OwnFiles<'a> {
    folder: &'a Path,
    product: Product,
    inputs: &'a [PathBuf],
    tag: &'a str,
    sets_aside: bool,
}

impl<'a> OwnFiles<'a> {
    pub fn new(folder: &'a Path, product: Product, inputs: &'a [PathBuf]) -> Self {
        Self {
            folder,
            product,
            inputs,
            tag: "",
            sets_aside: false,
        }
    }

    /// Marks its temporary files, as [`OutputFile::tagged`] does.
    pub fn tagged(self, tag: &'a str) -> Self {
        Self { tag, ..self }
    }

    /// For a folder that a batch is known to have filled. If it has no record, nothing says whether its files were
    /// edited. So those in the way are renamed, where they would otherwise be refused.
    pub fn setting_aside_unrecorded(self) -> Self {
        Self {
            sets_aside: true,
            ..self
        }
    }

    /// A file that appears with [`Self::commit`].
    pub fn create(&self, name: &str) -> Result<OutputFile> {
        OutputFile::tagged(&self.folder.join(name), self.inputs, self.tag)
    }

    /// Fails now, before the slow work, if committing these files would.
    pub fn claim(&self, names: &[&str]) -> Result<()> {
        let _lock = self.lock();
        self.refuse_others(names, &self.proven()?)
    }

    /// Puts the files in place of all that we wrote here before. Gives the new names of any that were set aside.
    pub fn commit(&self, files: Vec<OutputFile>, made_from: &str) -> Result<Vec<String>> {
        let _lock = self.lock();
        let earlier = self.proven()?;
        let names: Vec<String> = files.iter().map(OutputFile::name).collect();
        self.refuse_others(
            &names.iter().map(String::as_str).collect::<Vec<_>>(),
            &earlier,
        )?;
        let stale = earlier
            .keys()
            .filter(|name| !names.contains(name))
            .map(|name| self.folder.join(name));
        let stale: Vec<PathBuf> = stale
            .filter(|path| !path.is_symlink() && !is_input(path, self.inputs))
            .collect();
        stale.iter().try_for_each(|path| refuse_read_only(path))?;

        let mut written = BTreeMap::new();
        for (name, file) in names.into_iter().zip(&files) {
            let sum = file
                .temporary_path()
                .map(checksum)
                .transpose()
                .map_err(|error| file.error(&error))?;
            written.insert(name, Vec::from_iter(sum));
        }
        let mut set_aside = Vec::new();
        if self.must_set_aside() {
            for (name, sums) in &written {
                set_aside.extend(self.set_aside(name, sums)?);
            }
        }
        // Both generations stay proven until the last rename, wherever the process is killed.
        let mut both = written.clone();
        for (name, sum) in earlier {
            both.entry(name).or_default().push(sum);
        }
        self.write_record(both, "")?;
        files.into_iter().try_for_each(OutputFile::commit)?;
        for path in stale {
            std::fs::remove_file(&path)
                .map_err(|error| Error::unwritable(path.display(), &error))?;
        }
        self.write_record(written, made_from)?;
        Ok(set_aside)
    }

    /// Whether files in the way would be renamed, since there is no record of them.
    pub fn must_set_aside(&self) -> bool {
        self.sets_aside && !self.record_path().exists()
    }

    /// Gives the file a free name that ends in `.old`, unless it is absent or equals its replacement.
    fn set_aside(&self, name: &str, replacement_sums: &[String]) -> Result<Option<String>> {
        let path = self.folder.join(name);
        if !path.is_file() || checksum(&path).is_ok_and(|sum| replacement_sums.contains(&sum)) {
            return Ok(None);
        }
        let mut new_name = format!("{name}.old");
        while self.folder.join(&new_name).symlink_metadata().is_ok() {
            new_name.push_str(".old");
        }
        std::fs::rename(&path, self.folder.join(&new_name))
            .map_err(|error| Error::unwritable(path.display(), &error))?;
        Ok(Some(new_name))
    }

    /// The paths of those that are as we wrote them.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.proven()
            .unwrap_or_default()
            .keys()
            .map(|name| self.folder.join(name))
            .collect()
    }

    /// Whether the last commit was made from this, and all its files are there.
    pub fn are_made_from(&self, origin: &str) -> bool {
        self.record().ok().flatten().is_some_and(|record| {
            record.made_from == origin
                && record
                    .files
                    .keys()
                    .all(|name| self.folder.join(name).exists())
        })
    }

    fn lock(&self) -> Option<Lock> {
        self.folder
            .is_dir()
            .then(|| Lock::wait(self.folder, Access::Exclusive))
    }

    fn record_path(&self) -> PathBuf {
        self.folder.join(match self.product {
            Product::Report => ".rooftrace.report.json",
            Product::Tables => ".rooftrace.tables.json",
        })
    }

    fn record(&self) -> Result<Option<Record>> {
        let path = self.record_path();
        if !path.exists() {
            return Ok(None);
        }
        // Opening a pipe would wait for its other end.
        let bytes = if path.is_file() {
            File::open(&path).and_then(|file| read_at_most(file, MAX_RECORD_BYTES))
        } else {
            Ok(None)
        };
        let bytes = bytes.map_err(|error| Error::unreadable(path.display(), &error))?;
        let problem = match bytes.as_deref().map(serde_json::from_slice::<Record>) {
            Some(Ok(record)) if record.format_version <= FORMAT_VERSION => return Ok(Some(record)),
            Some(Ok(record)) => format!(
                "it has format version {}; upgrade rooftrace",
                record.format_version
            ),
            Some(Err(error)) => format!("it is damaged ({error}); delete it"),
            None => format!(
                "a record is a plain file of at most {} kB; delete it",
                MAX_RECORD_BYTES / 1000
            ),
        };
        Err(Error::new(
            ErrorKind::Output,
            path.display(),
            format!("{problem}, or choose another folder"),
        ))
    }

    fn write_record(&self, files: BTreeMap<String, Vec<String>>, made_from: &str) -> Result<()> {
        let record = Record {
            format_version: FORMAT_VERSION,
            made_from: made_from.to_owned(),
            files,
        };
        let text = serde_json::to_vec(&record).unwrap_or_default();
        OutputFile::tagged(&self.record_path(), self.inputs, self.tag)?
            .holding(text)?
            .commit()
    }

    /// The checksum of each file that is as we wrote it, by name.
    fn proven(&self) -> Result<BTreeMap<String, String>> {
        let mut proven = BTreeMap::new();
        for (name, sums) in self.record()?.unwrap_or_default().files {
            let path = self.folder.join(&name);
            // A record that came with someone else's folder must not reach outside it.
            let is_inside = path.file_name().is_some_and(|last| *last == *name);
            if is_inside
                && path.is_file()
                && let Ok(sum) = checksum(&path)
                && sums.contains(&sum)
            {
                proven.insert(name, sum);
            }
        }
        Ok(proven)
    }

    fn refuse_others(&self, names: &[&str], proven: &BTreeMap<String, String>) -> Result<()> {
        let mut others = Vec::new();
        for &name in names {
            let path = self.folder.join(name);
            refuse_input(&path, self.inputs)?;
            // An empty file holds nothing to lose; a shell makes one for `> out/summary.json`.
            let is_taken = path
                .metadata()
                .is_ok_and(|file| !file.is_file() || file.len() > 0);
            // The new file would go where a link leads, so renaming the link would save nothing.
            let can_move = self.must_set_aside() && path.is_file() && !path.is_symlink();
            if is_taken && !proven.contains_key(name) && !can_move {
                others.push(name);
            } else {
                refuse_read_only(&path)?;
            }
        }
        if others.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "this would replace {}, which rooftrace has no record of writing, or which changed since; move {} away, \
             or choose another folder",
            joined(&others, ", "),
            if others.len() == 1 { "it" } else { "them" }
        );
        Err(Error::new(
            ErrorKind::Output,
            self.folder.display(),
            problem,
        ))
    }
}

fn checksum(path: &Path) -> io::Result<String> {
    super::checksum(File::open(path)?)
}
