//! Streams the members of tar and zip archives, without unpacking them.
//!
//! An archive may come from anywhere, so nothing in it is trusted. A member's name only labels a
//! row, and never becomes a path on disk. The number of members, the length of their names and the
//! size of a tar's headers are all bounded.

use crate::disk::may_be_trace;
use crate::read::decompress;
use crate::units::grouped;
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

const ARCHIVE_ENDINGS: [&str; 6] = [".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst", ".zip"];

/// Bounds the headers before a tar's member, which the parser holds in memory, and the padding
/// after the last member.
const MAX_TAR_HEADER_BYTES: u64 = 16_000_000;

/// Bounds a member's name, which stays in memory until the tables are written. No real path is
/// longer.
const MAX_NAME_BYTES: usize = 4096;

/// Bounds the number of names that stay in memory for one archive.
const MAX_MEMBERS: usize = 1_000_000;

/// A function that is called with each member's name, its size, and its bytes or the reason why
/// they cannot be had. It returns `Break` to stop early.
pub(super) type Visit<'a> = dyn FnMut(&str, u64, io::Result<&mut dyn Read>) -> ControlFlow<()> + 'a;

type ArchiveFile = BufReader<File>;

pub(super) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ARCHIVE_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Calls `visit` for each member that may be a trace or an archive. An error means that some
/// members may have been missed; those before the fault have been visited.
pub(super) fn visit_members(path: &Path, visit: &mut Visit) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    // The first bytes decide the format, whatever the name says. After `PK`, a zip has 3 for a
    // member, 5 if it is empty, or 7 if it was split.
    match file.fill_buf()? {
        [] => Err(io::Error::other("it is empty")),
        [b'P', b'K', 3 | 5 | 7, ..] => visit_zip(file, visit),
        _ => visit_tar(file, visit),
    }
}

/// An archive inside an archive is never opened. It is visited so that a row can say so.
fn is_wanted(name: &str) -> bool {
    may_be_trace(name) || is_archive_name(name)
}

/// Fails if a member is beyond the limits. `index` counts all members before it, wanted or not.
fn check_limits(index: usize, name: &str) -> io::Result<()> {
    if index >= MAX_MEMBERS {
        let problem = format!("it has over {} members", grouped(MAX_MEMBERS as f64));
        return Err(io::Error::other(problem));
    }
    if name.len() > MAX_NAME_BYTES {
        let problem = format!("a member's name is over {MAX_NAME_BYTES} bytes");
        return Err(io::Error::other(problem));
    }
    Ok(())
}

/// The bytes of a tar, which cannot be read past a bound.
///
/// The tar parser reads a header of any length into memory. So the bound is kept at
/// [`MAX_TAR_HEADER_BYTES`] past the end of the current member.
struct BoundedTar<R> {
    inner: R,
    position: u64,
    /// The parser owns this reader, so the bound is moved through a shared cell.
    bound: Rc<Cell<u64>>,
}

impl<R: Read> Read for BoundedTar<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.bound.get() {
            let megabytes = MAX_TAR_HEADER_BYTES / 1_000_000;
            let problem = format!("it has over {megabytes} MB of headers or padding in one place");
            return Err(io::Error::other(problem));
        }
        let count = self.inner.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

fn visit_tar(file: ArchiveFile, visit: &mut Visit) -> io::Result<()> {
    let bound = Rc::new(Cell::new(MAX_TAR_HEADER_BYTES));
    let mut archive = tar::Archive::new(BoundedTar {
        inner: decompress(Box::new(file))?,
        position: 0,
        bound: Rc::clone(&bound),
    });
    for (index, member) in archive.entries()?.enumerate() {
        let mut member = member?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        check_limits(index, &name)?;
        bound.set(end_of_member(&member)?.saturating_add(MAX_TAR_HEADER_BYTES));

        let kind = member.header().entry_type();
        let is_file = kind.is_file() || kind.is_gnu_sparse();
        if !is_file || !is_wanted(&name) {
            continue;
        }
        if visit(&name, member.size(), Ok(&mut member)).is_break() {
            return Ok(());
        }
    }
    check_end_of_tar(archive.into_inner())
}

/// The offset in the tar at which a member's bytes end.
fn end_of_member(member: &tar::Entry<impl Read>) -> io::Result<u64> {
    // The size of a sparse file includes its holes, which the archive does not store.
    let stored_bytes = if member.header().entry_type().is_gnu_sparse() {
        member.header().entry_size()?
    } else {
        member.size()
    };
    Ok(member.raw_file_position().saturating_add(stored_bytes))
}

/// Checks what follows a tar's last member, so that no member is missed without a word. A whole tar
/// ends in two blocks of zeros, and the parser has read the first.
fn check_end_of_tar(rest: impl Read) -> io::Result<()> {
    let mut rest = BufReader::new(rest);
    if rest.fill_buf()?.is_empty() {
        return Err(io::Error::other("it is cut off between two members"));
    }
    for byte in rest.bytes() {
        if byte? != 0 {
            let problem = "more follows its end, as when archives are joined";
            return Err(io::Error::other(problem));
        }
    }
    Ok(())
}

fn visit_zip(file: ArchiveFile, visit: &mut Visit) -> io::Result<()> {
    let archive = zip::ZipArchive::new(file)?;
    if !archive.has_duplicate_names() {
        return visit_zip_by_index(archive, visit);
    }

    // The index keeps only the last member of each name. Most zips can also be read from front to
    // back, which finds all members. A dry run shows whether this one can.
    let mut file = archive.into_inner();
    let dry_run = visit_zip_from_front(&mut file, &mut |_, _, _| ControlFlow::Continue(()));
    if dry_run.is_ok() {
        return visit_zip_from_front(&mut file, visit);
    }
    visit_zip_by_index(zip::ZipArchive::new(file)?, visit)?;
    let problem = "names repeat in it, and only the last of each was read";
    Err(io::Error::other(problem))
}

/// Visits the members that the index at the end of a zip lists.
fn visit_zip_by_index(
    mut archive: zip::ZipArchive<ArchiveFile>,
    visit: &mut Visit,
) -> io::Result<()> {
    for index in 0..archive.len() {
        let name = String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw()).into_owned();
        check_limits(index, &name)?;
        if !is_wanted(&name) {
            continue;
        }
        let flow = match archive.by_index(index) {
            Ok(mut member) => visit(&name, member.size(), Ok(&mut member)),
            // A member that cannot be opened, such as an encrypted one, does not spoil the others.
            Err(error) => visit(&name, 0, Err(error.into())),
        };
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}

/// Visits the members of a zip in the order in which they are stored, without its index.
fn visit_zip_from_front(file: &mut ArchiveFile, visit: &mut Visit) -> io::Result<()> {
    file.rewind()?;
    for index in 0.. {
        let Some(mut member) = zip::read::read_zipfile_from_stream(file)? else {
            break;
        };
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        check_limits(index, &name)?;
        if !is_wanted(&name) {
            continue;
        }
        if visit(&name, member.size(), Ok(&mut member)).is_break() {
            break;
        }
    }
    Ok(())
}
