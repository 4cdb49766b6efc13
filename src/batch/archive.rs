//! Streams the members of tar and zip archives. Their names label rows, and never make a path.

use crate::disk::may_be_trace;
use crate::read::decompress;
use crate::units::grouped;
use std::cell::Cell;
use std::fs::File;
use std::io::{
    BufRead, BufReader, Read, Seek, {self},
};
use std::ops::ControlFlow;
use std::path::Path;
use std::rc::Rc;

/// For the headers before a tar's member, which the parser holds in memory, and for the padding after the last.
const MAX_TAR_HEADER_BYTES: u64 = 16_000_000;
/// The name of each member stays in memory until the tables are written. No path is longer than this.
const MAX_NAME_BYTES: usize = 4096;
const MAX_MEMBERS: usize = 1_000_000;

pub(super) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst", ".zip"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// Takes a member's name, its size, and its bytes or why they cannot be had.
pub(super) type Visit<'a> = dyn FnMut(&str, u64, io::Result<&mut dyn Read>) -> ControlFlow<()> + 'a;

type Stored = BufReader<File>;

pub(super) fn visit_members(path: &Path, visit: &mut Visit) -> io::Result<()> {
    let mut file = BufReader::new(File::open(path)?);
    match file.fill_buf()? {
        [] => Err(io::Error::other("it is empty")),
        [b'P', b'K', 3 | 5 | 7, ..] => visit_zip(file, visit),
        _ => visit_tar(file, visit),
    }
}

fn is_wanted(name: &str) -> bool {
    may_be_trace(name) || is_archive_name(name)
}

/// `index` counts all members before this one.
fn check_member(index: usize, name: &str) -> io::Result<()> {
    if index >= MAX_MEMBERS {
        return Err(io::Error::other(format!(
            "it has over {} members",
            grouped(MAX_MEMBERS as f64)
        )));
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(io::Error::other(format!(
            "a member's name is over {MAX_NAME_BYTES} bytes"
        )));
    }
    Ok(())
}

/// A tar's bytes, which fail past an offset that moves on with each member.
struct BoundedTar<R> {
    inner: R,
    position: u64,
    bound: Rc<Cell<u64>>,
}

impl<R: Read> Read for BoundedTar<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.bound.get() {
            let limit = MAX_TAR_HEADER_BYTES / 1_000_000;
            return Err(io::Error::other(format!(
                "it has over {limit} MB of headers or padding in one place"
            )));
        }
        let count = self.inner.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

fn visit_tar(file: Stored, visit: &mut Visit) -> io::Result<()> {
    let bound = Rc::new(Cell::new(MAX_TAR_HEADER_BYTES));
    let bytes = BoundedTar {
        inner: decompress(Box::new(file))?,
        position: 0,
        bound: Rc::clone(&bound),
    };
    let mut archive = tar::Archive::new(bytes);
    for (index, member) in archive.entries()?.enumerate() {
        let mut member = member?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        check_member(index, &name)?;
        let kind = member.header().entry_type();
        // The size of a sparse file includes its holes, which the archive does not store.
        let stored_bytes = if kind.is_gnu_sparse() {
            member.header().entry_size()?
        } else {
            member.size()
        };
        bound.set(
            member
                .raw_file_position()
                .saturating_add(stored_bytes)
                .saturating_add(MAX_TAR_HEADER_BYTES),
        );
        let is_file = kind.is_file() || kind.is_gnu_sparse();
        if is_file && is_wanted(&name) && visit(&name, member.size(), Ok(&mut member)).is_break() {
            return Ok(());
        }
    }
    // A whole tar ends in two blocks of zeros, of which one has been read.
    let mut rest = BufReader::new(archive.into_inner());
    if rest.fill_buf()?.is_empty() {
        return Err(io::Error::other("it is cut off between two members"));
    }
    for byte in rest.bytes() {
        if byte? != 0 {
            return Err(io::Error::other(
                "more follows its end, as when archives are joined",
            ));
        }
    }
    Ok(())
}

fn visit_zip(file: Stored, visit: &mut Visit) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(file)?;
    let has_repeats = archive.has_duplicate_names();
    if has_repeats {
        // The index keeps only the last member of each name, but most zips can be read from front to back.
        let mut file = archive.into_inner();
        if stream_zip(&mut file, &mut |_, _, _| ControlFlow::Continue(())).is_ok() {
            return stream_zip(&mut file, visit);
        }
        archive = zip::ZipArchive::new(file)?;
    }
    for index in 0..archive.len() {
        let name = String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw()).into_owned();
        check_member(index, &name)?;
        let flow = match archive.by_index(index) {
            _ if !is_wanted(&name) => continue,
            Ok(mut member) => visit(&name, member.size(), Ok(&mut member)),
            Err(error) => visit(&name, 0, Err(error.into())),
        };
        if flow.is_break() {
            break;
        }
    }
    if has_repeats {
        Err(io::Error::other(
            "names repeat in it, and only the last of each was read",
        ))
    } else {
        Ok(())
    }
}

fn stream_zip(file: &mut Stored, visit: &mut Visit) -> io::Result<()> {
    file.rewind()?;
    for index in 0.. {
        let Some(mut member) = zip::read::read_zipfile_from_stream(file)? else {
            break;
        };
        let name = String::from_utf8_lossy(member.name_raw()).into_owned();
        check_member(index, &name)?;
        if is_wanted(&name) && visit(&name, member.size(), Ok(&mut member)).is_break() {
            break;
        }
    }
    Ok(())
}
