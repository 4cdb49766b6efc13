//! A document as text for a terminal.

use super::{Block, Cell, Document, Table};
use crate::output::text::printable;
use crate::units::joined;
use comfy_table::{CellAlignment, presets};

impl Document {
    pub fn to_terminal(&self) -> String {
        let mut paragraphs = Vec::new();
        for block in &self.blocks {
            match block {
                Block::Code(code) => {
                    paragraphs.push(format!("    {}", code.replace('\n', "\n    ")))
                }
                Block::Heading(text) => paragraphs.push(printable(text)),
                Block::Lines(lines) => {
                    paragraphs.push(joined(lines.iter().map(|line| printable(line)), "\n"));
                }
                Block::Table(table) => paragraphs.push(table_text(table)),
                #[cfg(feature = "charts")]
                Block::Picture { .. } => {}
            }
        }
        paragraphs.join("\n\n") + "\n"
    }
}

fn table_text(table: &Table) -> String {
    let mut layout = comfy_table::Table::new();
    layout.load_style(presets::NOTHING);
    layout.set_header(table.columns.iter().map(|header| &header.title));
    for row in &table.rows {
        layout.add_row(row.iter().map(cell_text));
    }
    for (column, header) in layout.column_iter_mut().zip(&table.columns) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if header.is_number {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    layout.trim_fmt()
}

fn cell_text(cell: &Cell) -> String {
    "  ".repeat(cell.indent) + &printable(&cell.text)
}
