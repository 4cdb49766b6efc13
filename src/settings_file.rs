//! TOML that people write: device and formula files.

use crate::error::{Error, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use std::io::Read;
use std::path::Path;

/// The newest version of both formats.
const FORMAT_VERSION: u32 = 1;
const MAX_BYTES: u64 = 16 << 20;

pub(crate) struct SettingsFile {
    name: String,
    text: String,
}

impl SettingsFile {
    /// Reads UTF-8 or UTF-16, with or without a byte-order mark.
    pub fn open(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| {
                let decoder = DecodeReaderBytesBuilder::new().strip_bom(true).build(file);
                decoder.take(MAX_BYTES).read_to_end(&mut bytes)
            })
            .map_err(|error| Error::unreadable(path.display(), error))?;
        Ok(Self::from_text(path.display().to_string(), &String::from_utf8_lossy(&bytes)))
    }

    pub fn from_text(name: String, text: &str) -> Self {
        let unix = text.replace("\r\n", "\n").replace('\r', "\n");
        Self { name, text: unix.split_inclusive('\n').map(with_lowercase_key).collect() }
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        match self.deserialize::<Versioned>()?.version {
            Some(version) if version > FORMAT_VERSION => {
                let problem = format!("it has format version {version}; upgrade rooftrace to read it");
                Err(Error::input(&self.name, problem))
            }
            _ => self.deserialize(),
        }
    }

    fn deserialize<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text)
            .map_err(|error| self.error_at(error.span().map_or(0, |span| span.start), error.message()))
    }

    pub fn error_at(&self, offset: usize, problem: &str) -> Error {
        let line = self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
        Error::input(&self.name, format!("line {line}: {}", problem.replace('\n', "; ")))
    }
}

/// Keys and table names match in any letter case; values keep theirs.
fn with_lowercase_key(line: &str) -> String {
    let is_table = line.trim_start().starts_with('[');
    let end = if is_table { line.len() } else { line.find('=').unwrap_or(0) };
    line[..end].to_ascii_lowercase() + &line[end..]
}
