//! A document as Markdown, with GitHub's tables.

use super::{Block, Cell, Document, Table};
use crate::output::text::markdown;
use crate::units::joined;

impl Document {
    pub fn to_markdown(&self) -> String {
        joined(self.blocks.iter().map(block_text), "\n\n") + "\n"
    }
}

fn block_text(block: &Block) -> String {
    match block {
        Block::Code(code) => format!("```\n{code}\n```"),
        Block::Heading(text) => format!("## {}", markdown(text)),
        Block::Lines(lines) => {
            // Leading blanks would start a code block, and two trailing blanks keep a line break.
            joined(lines.iter().map(|line| markdown(line.trim_start())), "  \n")
        }
        Block::Table(table) => table_text(table),
        Block::Picture { file, description } => format!("![{}]({file})", markdown(description)),
    }
}

fn table_text(table: &Table) -> String {
    let titles = table.columns.iter().map(|header| markdown(&header.title));
    let alignments = table
        .columns
        .iter()
        .map(|header| if header.is_number { "--:" } else { "---" });
    let mut lines = vec![table_line(titles), table_line(alignments)];
    for row in &table.rows {
        lines.push(table_line(row.iter().map(cell_text)));
    }
    lines.join("\n")
}

fn table_line(cells: impl Iterator<Item = impl ToString>) -> String {
    format!("| {} |", joined(cells, " | "))
}

fn cell_text(cell: &Cell) -> String {
    "&emsp;".repeat(cell.indent) + &markdown(&cell.text)
}
