//! Small files that people write: devices and formulas in TOML, and a model's configuration.

use crate::error::{Error, Result};
use crate::limits::read_at_most;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::path::Path;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

/// The newest version of both formats.
const FORMAT_VERSION: u32 = 1;
/// A formula takes about 200 bytes, and parsed TOML a hundred times the memory of its text.
pub(crate) const MAX_TOML_BYTES: u64 = 1_000_000;

pub(crate) struct SettingsFile {
    name: String,
    text: String,
}

impl SettingsFile {
    /// Reads UTF-8, or UTF-16 with a byte-order mark.
    pub fn open(path: &Path, max_bytes: u64) -> Result<Self> {
        let bytes = File::open(path)
            .and_then(|file| read_at_most(file, max_bytes))
            .map_err(|error| Error::unreadable(path.display(), &error))?;
        let Some(bytes) = bytes else {
            let problem = format!(
                "it is over {} MB; is it the right file?",
                max_bytes / 1_000_000
            );
            return Err(Error::input(path.display(), problem));
        };
        let (text, _, is_invalid) = encoding_rs::UTF_8.decode(&bytes);
        let file = Self::from_text(path.display().to_string(), &text);
        if is_invalid || text.contains('\0') {
            let offset = file
                .text
                .find([char::REPLACEMENT_CHARACTER, '\0'])
                .unwrap_or(0);
            return Err(file.error_at(
                offset,
                "this is not valid UTF-8 text; save the file as UTF-8",
            ));
        }
        Ok(file)
    }

    pub fn from_text(name: String, text: &str) -> Self {
        Self {
            name,
            text: text.replace("\r\n", "\n").replace('\r', "\n"),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Keys match in any letter case; values keep theirs.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        let mut root = DeTable::parse(&self.text).map_err(|error| self.located(&error))?;
        self.fold_keys(root.get_mut())?;
        match self.deserialize::<Versioned>(root.clone())?.version {
            Some(version) if version > FORMAT_VERSION => {
                let problem =
                    format!("it has format version {version}; upgrade rooftrace to read it");
                Err(Error::input(&self.name, problem))
            }
            _ => self.deserialize(root),
        }
    }

    fn deserialize<T: DeserializeOwned>(&self, root: Spanned<DeTable>) -> Result<T> {
        T::deserialize(Deserializer::from(root)).map_err(|error| self.located(&error))
    }

    fn fold_keys(&self, table: &mut DeTable) -> Result<()> {
        for (key, mut value) in std::mem::take(table) {
            self.fold_keys_inside(value.get_mut())?;
            let folded = Spanned::new(key.span(), key.get_ref().to_lowercase().into());
            match (
                table.get_mut(&folded).map(Spanned::get_mut),
                value.get_ref(),
            ) {
                (None, _) => drop(table.insert(folded, value)),
                // `[[Operator]]` and `[[operator]]` are one list, in the file's order.
                (Some(DeValue::Array(earlier)), DeValue::Array(more))
                    if more.iter().all(|item| item.get_ref().is_table()) =>
                {
                    more.iter().for_each(|item| earlier.push(item.clone()));
                    earlier.sort_by_key(|item| item.span().start);
                }
                _ => {
                    let problem = format!(
                        "`{}` is given twice, as letter case does not count; keep one",
                        key.get_ref()
                    );
                    return Err(self.error_at(key.span().start, &problem));
                }
            }
        }
        Ok(())
    }

    fn fold_keys_inside(&self, value: &mut DeValue) -> Result<()> {
        match value {
            DeValue::Table(table) => self.fold_keys(table),
            DeValue::Array(items) => items
                .iter_mut()
                .try_for_each(|item| self.fold_keys_inside(item.get_mut())),
            _ => Ok(()),
        }
    }

    fn located(&self, error: &toml::de::Error) -> Error {
        self.error_at(error.span().map_or(0, |span| span.start), error.message())
    }

    pub fn error_at(&self, offset: usize, problem: &str) -> Error {
        let line = memchr::memchr_iter(b'\n', &self.text.as_bytes()[..offset.min(self.text.len())])
            .count()
            + 1;
        Error::input(
            &self.name,
            format!("line {line}: {}", problem.replace('\n', "; ")),
        )
    }
}
