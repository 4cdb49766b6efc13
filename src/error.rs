//! The one error type that leaves the library.

use std::fmt::{
    Display, {self},
};
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::Arc;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An input is missing, unreadable or damaged beyond repair.
    Input,
    /// An input is sound JSON, but no profiler trace.
    NotATrace,
    /// An output could not be written.
    Output,
    /// The reader of standard output went away.
    ClosedPipe,
    /// An option has a value that cannot work.
    Usage,
}

/// A one-line message that names the file, the place and what to try.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    file: Option<String>,
    problem: String,
    source: Option<Arc<AssertUnwindSafe<io::Error>>>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{file}: {}", self.problem),
            None => f.write_str(&self.problem),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.source.as_deref()?.0)
    }
}

impl Error {
    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file that it is about, as the message names it.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_deref().map(Path::new)
    }

    /// The message, which leaves out the file if that is the given one.
    pub(crate) fn told_of(&self, file: &str) -> String {
        if self.file.as_deref() == Some(file) {
            self.problem.clone()
        } else {
            self.to_string()
        }
    }

    pub(crate) fn new(kind: ErrorKind, file: impl Display, problem: impl Display) -> Self {
        Self {
            kind,
            file: Some(file.to_string()),
            problem: problem.to_string(),
            source: None,
        }
    }

    fn caused_by(self, error: &io::Error) -> Self {
        let copy = error.raw_os_error().map_or_else(
            || io::Error::new(error.kind(), error.to_string()),
            io::Error::from_raw_os_error,
        );
        Self {
            source: Some(Arc::new(AssertUnwindSafe(copy))),
            ..self
        }
    }

    pub(crate) fn input(file: impl Display, problem: impl Display) -> Self {
        Self::new(ErrorKind::Input, file, problem)
    }

    pub(crate) fn unreadable(file: impl Display, error: &io::Error) -> Self {
        let problem = match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                "there is no such file; check the path".to_owned()
            }
            io::ErrorKind::IsADirectory => "it is a folder; name one file in it".to_owned(),
            io::ErrorKind::PermissionDenied => {
                format!("cannot read it: {error}; check its permissions")
            }
            _ => format!("cannot read it: {error}; check that it is whole, or copy it again"),
        };
        Self::input(file, problem).caused_by(error)
    }

    pub(crate) fn unwritable(file: impl Display, error: &io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::BrokenPipe => ErrorKind::ClosedPipe,
            _ => ErrorKind::Output,
        };
        let advice = "check that the folder exists, is writable and has room";
        Self::new(kind, file, format!("cannot write it: {error}; {advice}")).caused_by(error)
    }

    pub(crate) fn usage(problem: impl Display) -> Self {
        Self {
            kind: ErrorKind::Usage,
            file: None,
            problem: problem.to_string(),
            source: None,
        }
    }
}
