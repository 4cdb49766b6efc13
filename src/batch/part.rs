//! The stored form of a part: one JSON file with all the rows that one trace adds to the tables.
//!
//! The names of the fields are part of the folder's format. The rows have the same fields as the
//! JSON that `steps`, `ops` and `comms` print, except that nulls are left out.

use crate::analysis::summary::archive::TraceRow;
use crate::analysis::summary::job_row::JobRow;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// The rows of one trace, with a field for each table. A part is written with [`LazyRows`], and
/// read with [`StoredRows`].
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Part<Rows = StoredRows> {
    pub trace: TraceRow,
    pub steps: Rows,
    pub ops: Rows,
    pub collectives: Rows,
    /// The trace or the ranks as a job. Release 0.2.0 stored neither this nor the findings.
    pub job: Option<JobRow>,
    #[serde(default = "Option::default")]
    pub findings: Option<Rows>,
}

/// A part's first field alone, which is much quicker to read than the whole part.
#[derive(Deserialize)]
pub(super) struct PartHead {
    pub trace: TraceRow,
}

/// Rows that are kept as JSON text, which takes a tenth of the memory of their parsed values. A
/// trace that could not be analysed has `None`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredRows(Option<Vec<Box<RawValue>>>);

impl StoredRows {
    /// Parses the rows, one at a time.
    pub fn rows(&self) -> impl Iterator<Item = Value> {
        let texts = self.0.iter().flatten();
        // The syntax was checked when the part was read, and each row was written from a `Value`.
        // So only a row that someone has edited can fail here, and it is left out.
        texts.filter_map(|text| serde_json::from_str(text.get()).ok())
    }
}

/// Rows of any type, as JSON values that are made one at a time.
pub(super) type JsonRows<'a> = Box<dyn Iterator<Item = Value> + 'a>;

pub(super) fn json_rows<'a>(rows: impl IntoIterator<Item = impl Serialize> + 'a) -> JsonRows<'a> {
    Box::new(rows.into_iter().map(|row| serde_json::json!(row)))
}

/// Rows that are made only as they are written, so that they are never all in memory as JSON. It
/// holds the function that makes them.
pub(super) struct LazyRows<'a>(pub &'a dyn Fn() -> JsonRows<'a>);

impl Serialize for LazyRows<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(make_rows) = self;
        serializer.collect_seq(make_rows().map(without_nulls))
    }
}

fn without_nulls(mut row: Value) -> Value {
    if let Some(fields) = row.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    row
}
