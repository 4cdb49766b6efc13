//! Paragraphs and tables for people, which render alike to a terminal, Markdown and HTML.
//!
//! A [`Document`] holds plain text, which may come from a trace. Each renderer escapes that text
//! for its own format, so the code that builds a document never has to.

mod cell;
mod html;
#[cfg(feature = "charts")]
mod markdown;
mod table;
mod terminal;

pub(crate) use cell::Cell;
pub(crate) use table::{Table, TableBuilder};

use serde::Serialize;

#[derive(Clone, Serialize)]
#[serde(tag = "kind", content = "body", rename_all = "snake_case")]
pub(crate) enum Block {
    Heading(String),
    /// A paragraph whose line breaks are kept.
    Lines(Vec<String>),
    Table(Table),
    /// Lines of our own code, whose indentation is kept. It holds no text from a trace.
    Code(String),
    /// A picture that only Markdown shows.
    #[cfg(feature = "charts")]
    Picture {
        /// The name of a file beside the document.
        file: String,
        description: String,
    },
}

/// A list of blocks. Empty paragraphs and tables without rows are left out as they are added.
#[derive(Clone, Default, Serialize)]
#[serde(transparent)]
pub(crate) struct Document {
    pub blocks: Vec<Block>,
}

impl Document {
    pub fn block(mut self, block: Block) -> Self {
        self.blocks.push(block);
        self
    }

    pub fn heading(self, text: impl Into<String>) -> Self {
        self.block(Block::Heading(text.into()))
    }

    /// Adds one paragraph.
    pub fn lines(self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let lines: Vec<String> = lines.into_iter().map(Into::into).collect();
        if lines.is_empty() {
            return self;
        }
        self.block(Block::Lines(lines))
    }

    pub fn table(self, table: Table) -> Self {
        if table.rows.is_empty() {
            return self;
        }
        self.block(Block::Table(table))
    }

    /// Adds all blocks of another document.
    pub fn followed_by(mut self, more: Self) -> Self {
        self.blocks.extend(more.blocks);
        self
    }

    /// Drops, from every table, the columns in which nothing is known.
    #[cfg(feature = "charts")]
    pub fn compact(self) -> Self {
        let mut compacted = Self::default();
        for block in self.blocks {
            compacted = match block {
                Block::Table(table) => compacted.table(table.compact()),
                other => compacted.block(other),
            };
        }
        compacted
    }

    /// Keeps the first `max_rows` rows of every table, and says so under each table that had more.
    pub fn cut_to(self, max_rows: usize) -> Self {
        let mut shortened = Self::default();
        for block in self.blocks {
            shortened = match block {
                Block::Table(mut table) if table.rows.len() > max_rows => {
                    let note = format!("The first {max_rows} of {} rows.", table.rows.len());
                    table.rows.truncate(max_rows);
                    shortened.table(table).lines([note])
                }
                other => shortened.block(other),
            };
        }
        shortened
    }
}
