//! Streams the members of tar and zip archives. Their names label rows, and never make a path.

use crate::read::{decompress, may_be_trace};
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;

pub(super) fn is_archive_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst", ".zip"].iter().any(|ending| name.ends_with(ending))
}

/// Takes a member's name, its size, and its bytes or why they cannot be had.
pub(super) type Visit<'a> = dyn FnMut(&str, u64, io::Result<&mut dyn Read>) -> ControlFlow<()> + 'a;

pub(super) fn visit_members(path: &Path, visit: &mut Visit) -> io::Result<()> {
    let mut magic = Vec::new();
    File::open(path)?.take(2).read_to_end(&mut magic)?;
    if magic == b"PK" { visit_zip(path, visit) } else { visit_tar(path, visit) }
}

fn visit_tar(path: &Path, visit: &mut Visit) -> io::Result<()> {
    let mut archive = tar::Archive::new(decompress(Box::new(BufReader::new(File::open(path)?)))?);
    for member in archive.entries()? {
        let mut member = member?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let is_file = member.header().entry_type().is_file() || member.header().entry_type().is_gnu_sparse();
        if is_file
            && (may_be_trace(&name) || is_archive_name(&name))
            && visit(&name, member.size(), Ok(&mut member)).is_break()
        {
            break;
        }
    }
    Ok(())
}

fn visit_zip(path: &Path, visit: &mut Visit) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(File::open(path)?))?;
    for index in 0..archive.len() {
        let name = String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw()).into_owned();
        let flow = match archive.by_index(index) {
            _ if !may_be_trace(&name) && !is_archive_name(&name) => continue,
            Ok(mut member) => visit(&name, member.size(), Ok(&mut member)),
            Err(error) => visit(&name, 0, Err(error.into())),
        };
        if flow.is_break() {
            break;
        }
    }
    Ok(())
}
