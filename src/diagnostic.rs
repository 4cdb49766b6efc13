//! Problems that the analysis continues past, each reported once with a count.

mod code;
#[cfg(test)]
mod manual;

pub(crate) use code::Code;
use serde::Serialize;

/// How much a diagnostic bears on the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Results are incomplete or doubtful.
    Warning,
    /// Results stand; this helps to read them.
    Note,
}

/// Something that was repaired, assumed or left out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// A stable name for scripts, such as `repaired` or `truncated`.
    pub code: &'static str,
    /// How much it bears on the results.
    pub severity: Severity,
    /// How many events, rows or files it concerns.
    pub count: u64,
    /// Its effect on the results, and what to try.
    pub message: String,
}

impl Diagnostic {
    pub(crate) fn warning(code: Code, count: usize, message: impl Into<String>) -> Self {
        Self {
            code: code.name(),
            severity: Severity::Warning,
            count: count as u64,
            message: message.into(),
        }
    }

    /// Whether it says that the file itself is damaged or incomplete.
    pub(crate) fn is_of_damage(&self) -> bool {
        [Code::Repaired, Code::Truncated, Code::LostRecords]
            .into_iter()
            .any(|code| self.code == code)
    }

    /// Names the input, for when the diagnostics of several are shown together.
    pub(crate) fn about(self, input: &str) -> Self {
        // The message may already begin with the input, or with a file in its folder.
        if self
            .message
            .strip_prefix(input)
            .is_some_and(|rest| rest.starts_with([':', '/', '\\']))
        {
            return self;
        }
        Self {
            message: format!("{input}: {}", self.message),
            ..self
        }
    }

    pub(crate) fn note(code: Code, count: usize, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Note,
            ..Self::warning(code, count, message)
        }
    }
}

/// The messages that say what is selected. They open a result, since they bear on all of it.
pub(crate) fn selection_lines(diagnostics: &[Diagnostic]) -> Vec<String> {
    let about_selection = diagnostics
        .iter()
        .filter(|found| found.code == Code::Selected);
    about_selection.map(|found| found.message.clone()).collect()
}
