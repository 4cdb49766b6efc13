//! Files that appear whole or not at all, and never in place of an input.

use crate::error::{Error, ErrorKind, Result};
use crate::parallel::lock;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use tempfile::NamedTempFile;

/// The temporary files of this process, for a signal handler to remove.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(crate) const TEMPORARY_PREFIX: &str = ".rooftrace-";

/// Removes every unfinished file and exits, holding the lock so that none is begun meanwhile.
pub(crate) fn abandon_and_exit(status: i32) -> ! {
    let unfinished = lock(&UNFINISHED);
    unfinished.iter().for_each(|path| drop(std::fs::remove_file(path)));
    std::process::exit(status)
}

enum Target {
    Temporary(NamedTempFile, Registration),
    /// Standard output, a pipe or a device, which cannot be replaced.
    Stream(Box<dyn Write + Send>),
}

struct Registration(PathBuf);

impl Drop for Registration {
    fn drop(&mut self) {
        lock(&UNFINISHED).retain(|path| *path != self.0);
    }
}

/// Dropping it without `commit` leaves no trace.
pub(crate) struct OutputFile {
    path: PathBuf,
    target: Target,
}

impl OutputFile {
    /// `-` is standard output.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        Self::tagged(path, inputs, "")
    }

    /// `tag` marks the temporary file, so that its owner can clear it away after being killed.
    pub fn tagged(path: &Path, inputs: &[PathBuf], tag: &str) -> Result<Self> {
        let fail = |error: io::Error| Error::unwritable(path.display(), &error);
        if path == Path::new("-") {
            return Ok(Self { path: "standard output".into(), target: Target::Stream(Box::new(io::stdout())) });
        }
        if path.is_file()
            && inputs.iter().any(|input| input.is_file() && same_file::is_same_file(input, path).unwrap_or(false))
        {
            return Err(Error::new(
                ErrorKind::Output,
                path.display(),
                "it is also an input, and inputs are never changed; choose another output",
            ));
        }
        if path.exists() && !path.is_file() {
            let stream = File::options().write(true).open(path).map_err(fail)?;
            return Ok(Self { path: path.to_owned(), target: Target::Stream(Box::new(stream)) });
        }
        // A link is written through, not replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        std::fs::create_dir_all(folder).map_err(fail)?;
        let mut unfinished = lock(&UNFINISHED);
        let prefix = format!("{TEMPORARY_PREFIX}{tag}");
        // Opened like any file, so that it gets the user's usual permissions.
        let file =
            tempfile::Builder::new().prefix(&prefix).make_in(folder, |path| File::create_new(path)).map_err(fail)?;
        unfinished.push(file.path().to_owned());
        let registration = Registration(file.path().to_owned());
        Ok(Self { path, target: Target::Temporary(file, registration) })
    }

    pub fn error(&self, error: &io::Error) -> Error {
        Error::unwritable(self.path.display(), error)
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|error| self.error(&error))
    }

    pub fn holding(mut self, bytes: impl AsRef<[u8]>) -> Result<Self> {
        self.put(bytes.as_ref()).map(|()| self)
    }

    pub fn commit(mut self) -> Result<()> {
        self.flush().map_err(|error| self.error(&error))?;
        match self.target {
            Target::Temporary(file, _registration) => file
                .persist(&self.path)
                .map(drop)
                .map_err(|failed| Error::unwritable(self.path.display(), &failed.error)),
            Target::Stream(_) => Ok(()),
        }
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.target {
            Target::Temporary(file, _) => file.as_file_mut(),
            Target::Stream(stream) => stream,
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
