//! A table for people, and how one is built from typed rows.

use super::Cell;
use serde::Serialize;

/// The head of one column.
#[derive(Clone, Serialize)]
pub(crate) struct Header {
    pub title: String,
    /// Numbers are aligned to the right, and a page sorts them by value.
    pub is_number: bool,
}

#[derive(Clone, Serialize)]
pub(crate) struct Table {
    pub columns: Vec<Header>,
    /// Each row has one cell for each column.
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    /// Drops the columns in which nothing is known.
    pub fn compact(mut self) -> Self {
        if self.rows.is_empty() {
            return self;
        }
        for column in (0..self.columns.len()).rev() {
            if self.rows.iter().all(|row| row[column].is_blank()) {
                self.columns.remove(column);
                for row in &mut self.rows {
                    row.remove(column);
                }
            }
        }
        self
    }
}

/// Builds a table column by column, so that each title stands beside the code for its cells.
///
/// ```text
/// let mut table = TableBuilder::new(&rows);
/// table.text("name", |row| row.name.as_str());
/// if has_several_gpus {
///     table.number("GPU", |row| Cell::id(row.gpu));
/// }
/// table.number("time", |row| Cell::time(row.time_us));
/// table.build()
/// ```
pub(crate) struct TableBuilder<'a, Row> {
    rows: Vec<&'a Row>,
    table: Table,
}

impl<'a, Row> TableBuilder<'a, Row> {
    pub fn new(rows: impl IntoIterator<Item = &'a Row>) -> Self {
        let rows: Vec<&Row> = rows.into_iter().collect();
        let table = Table {
            columns: Vec::new(),
            rows: vec![Vec::new(); rows.len()],
        };
        Self { rows, table }
    }

    /// Adds a column of text.
    pub fn text<Text: Into<Cell>>(&mut self, title: &str, cell_of: impl Fn(&'a Row) -> Text) {
        self.add_header(title, false);
        for (cells, row) in self.table.rows.iter_mut().zip(&self.rows) {
            cells.push(cell_of(row).into());
        }
    }

    /// Adds a column of numbers.
    pub fn number(&mut self, title: &str, cell_of: impl Fn(&'a Row) -> Cell) {
        self.add_header(title, true);
        for (cells, row) in self.table.rows.iter_mut().zip(&self.rows) {
            cells.push(cell_of(row));
        }
    }

    /// Whether any two rows differ in a field. A column for a field that never does is noise.
    pub fn rows_differ_in<Field: PartialEq>(&self, field_of: impl Fn(&'a Row) -> Field) -> bool {
        self.rows
            .windows(2)
            .any(|pair| field_of(pair[0]) != field_of(pair[1]))
    }

    pub fn build(self) -> Table {
        self.table
    }

    fn add_header(&mut self, title: &str, is_number: bool) {
        self.table.columns.push(Header {
            title: title.to_owned(),
            is_number,
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_drops_only_columns_that_are_blank_in_every_row() {
        let rows = [Some(2.0), None];
        let mut table = TableBuilder::new(&rows);
        table.text("empty", |_| "");
        table.number("partly known", |&time| Cell::time(time));
        table.number("unknown", |_| Cell::time(None));
        let table = table.build().compact();
        assert_eq!(table.columns.len(), 1);
        assert_eq!(table.columns[0].title, "partly known");
        assert_eq!(table.rows[0][0].text, "2 µs");
        assert_eq!(table.rows[1][0].text, "-");
    }
}
