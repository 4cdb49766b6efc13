//! Opens an export without trusting it, and reads its columns by name.
//!
//! Schemas differ between versions: empty tables are left out, and new columns appear anywhere. So a
//! missing table has no rows, and a missing column is null.

use crate::names::{Tag, without_api_version};
use crate::read::problem::Problem;
use crate::read::symbols::SymbolCache;
use crate::trace::{NameId, Span};
use crate::units::joined;
use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, OptionalExtension, Statement};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::path::Path;

/// The longest name or row that is read.
const MAX_VALUE_BYTES: i32 = 16_000_000;
/// The latest time of an event, in nanoseconds from the start of the session. It is over a year.
const MAX_TIME: i64 = 1 << 55;

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        // The error's own text can quote the file, and so its environment.
        let cause = match error.sqlite_error() {
            Some(error) => rusqlite::ffi::code_to_str(error.extended_code.get()),
            None => "it has a value of the wrong type",
        };
        Self::DamagedExport(cause.to_owned())
    }
}

pub(super) struct Database {
    connection: Connection,
    /// The ordinary tables. Views and virtual tables can run code of the file's choosing.
    tables: Vec<String>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self, Problem> {
        // An immutable file gets no locks, and no journal beside it.
        let escaped = joined(
            path.as_os_str()
                .as_encoded_bytes()
                .iter()
                .map(|byte| format!("%{byte:02X}")),
            "",
        );
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
            | OpenFlags::SQLITE_OPEN_URI
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(format!("file:{escaped}?immutable=1"), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_TRUSTED_SCHEMA, false)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
        connection.pragma_update(None, "cell_size_check", true)?;

        // SQLite itself would read the missing end of a last page as zeros.
        let number = |name| connection.pragma_query_value(None, name, |row| row.get::<_, u32>(0));
        if path.metadata()?.len()
            < u64::from(number("page_count")?) * u64::from(number("page_size")?)
        {
            return Err(Problem::DamagedExport("it is cut off".to_owned()));
        }

        let tables = connection
            .prepare("SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0")?
            .query_map([], |row| row.get(0))?
            .collect::<Result<Vec<String>, _>>()?;
        let database = Self { connection, tables };
        if database
            .tables
            .iter()
            .any(|table| table.starts_with("rocpd_"))
        {
            return Err(Problem::Rocprof);
        }
        // Without this key, each search for a string would read them all.
        if !database
            .columns("StringIds")?
            .contains(&("id".to_owned(), true))
        {
            return Err(Problem::OtherDatabase);
        }
        Ok(database)
    }

    /// The name of each stored column, and whether it is the table's first key.
    fn columns(&self, table: &str) -> Result<Vec<(String, bool)>, Problem> {
        let mut columns = Vec::new();
        if self.tables.iter().any(|known| known == table) {
            self.connection.pragma(None, "table_info", table, |row| {
                columns.push((row.get("name")?, row.get::<_, i64>("pk")? == 1));
                Ok(())
            })?;
        }
        Ok(columns)
    }

    /// Calls `visit` for each row of a table, with the values of `columns` in their order.
    pub fn for_each_row<const N: usize>(
        &self,
        table: &'static str,
        columns: [&'static str; N],
        mut visit: impl FnMut([Value; N]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let present = self.columns(table)?;
        if present.is_empty() {
            return Ok(());
        }
        let has = |column: &str| present.iter().any(|(name, _)| name == column);
        if let Some(missing) = columns
            .iter()
            .find(|&&column| ["start", "end"].contains(&column) && !has(column))
        {
            return Err(Problem::DamagedExport(format!(
                "its table {table} has no column {missing}"
            )));
        }
        let selected = columns.map(|column| {
            if has(column) {
                format!("[{column}]")
            } else {
                "NULL".to_owned()
            }
        });
        let mut statement = self
            .connection
            .prepare(&format!("SELECT {} FROM {table}", selected.join(", ")))?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            visit(std::array::from_fn(|index| {
                Value(row.get_ref(index).unwrap_or(ValueRef::Null))
            }))?;
        }
        Ok(())
    }

    pub fn names(&self) -> Result<Names<'_>, Problem> {
        Ok(Names {
            statement: self
                .connection
                .prepare("SELECT value FROM StringIds WHERE id = ?")?,
            known: FxHashMap::default(),
            known_calls: FxHashMap::default(),
        })
    }
}

/// One cell of a table.
#[derive(Clone, Copy)]
pub(super) struct Value<'a>(ValueRef<'a>);

impl<'a> Value<'a> {
    /// The value as any kind of integer, or `None` if it is no such number.
    pub fn number<T: TryFrom<i64>>(self) -> Option<T> {
        match self.0 {
            ValueRef::Integer(number) => number.try_into().ok(),
            _ => None,
        }
    }

    pub fn text(self) -> Option<Cow<'a, str>> {
        match self.0 {
            ValueRef::Text(bytes) => Some(String::from_utf8_lossy(bytes)),
            _ => None,
        }
    }

    /// A time in nanoseconds, if the value is a possible one.
    pub fn time(self) -> Option<i64> {
        self.number()
            .filter(|time| (-MAX_TIME..MAX_TIME).contains(time))
    }

    /// The span from this time to `end`, unless a time is missing or they are out of order.
    pub fn until(self, end: Self) -> Option<Span> {
        let span = Span {
            start: self.time()?,
            end: end.time()?,
        };
        (span.length() >= 0).then_some(span)
    }

    /// The process and the thread of a `globalTid` or `globalPid`.
    pub fn process_and_thread(self) -> (i64, i64) {
        const MASK: i64 = (1 << 24) - 1;
        let id: i64 = self.number().unwrap_or(0);
        ((id >> 24) & MASK, id & MASK)
    }
}

/// Fetches the strings that events name by an id.
pub(super) struct Names<'a> {
    statement: Statement<'a>,
    known: FxHashMap<Option<i64>, NameId>,
    known_calls: FxHashMap<Option<i64>, (NameId, bool)>,
}

impl Names<'_> {
    /// An id without a string gives an empty text.
    pub fn text(&mut self, id: Value) -> Result<String, Problem> {
        let found = self.statement.query_row([id.number::<i64>()], |row| {
            Ok(Value(row.get_ref(0)?).text().map(Cow::into_owned))
        });
        Ok(found.optional()?.flatten().unwrap_or_default())
    }

    pub fn interned(&mut self, id: Value, symbols: &mut SymbolCache) -> Result<NameId, Problem> {
        if let Some(&name) = self.known.get(&id.number()) {
            return Ok(name);
        }
        let name = symbols.name(&self.text(id)?);
        self.known.insert(id.number(), name);
        Ok(name)
    }

    /// The name of an API call without its version, and whether the call launches a kernel.
    pub fn of_call(
        &mut self,
        id: Value,
        symbols: &mut SymbolCache,
    ) -> Result<(NameId, bool), Problem> {
        if let Some(&known) = self.known_calls.get(&id.number()) {
            return Ok(known);
        }
        let text = self.text(id)?;
        let name = without_api_version(&text);
        let known = (symbols.name(name), Tag::KernelLaunch.fits(name));
        self.known_calls.insert(id.number(), known);
        Ok(known)
    }
}
