//! A document as a fragment of HTML, for notebooks. Report pages have templates of their own.

use super::table::Header;
use super::{Block, Document, Table};
use crate::output::text::xml;
use crate::units::joined;

impl Document {
    /// The fragment takes its looks from the page around it. Its classes keep a notebook's MathJax
    /// from reading a name with dollar signs as a formula.
    pub fn to_html(&self) -> String {
        let blocks = joined(self.blocks.iter().map(block_html), "\n");
        format!(r#"<div class="tex2jax_ignore mathjax_ignore">{blocks}</div>"#)
    }
}

fn block_html(block: &Block) -> String {
    match block {
        Block::Code(code) => format!("<pre>{}</pre>", joined(code.lines().map(xml), "\n")),
        Block::Heading(text) => format!("<h4>{}</h4>", xml(text)),
        Block::Lines(lines) => paragraph_html(lines),
        Block::Table(table) => table_html(table),
        #[cfg(feature = "charts")]
        Block::Picture { .. } => String::new(),
    }
}

fn paragraph_html(lines: &[String]) -> String {
    let escaped: Vec<String> = lines.iter().map(|line| xml(line)).collect();
    let is_aligned_with_blanks = lines.iter().any(|line| line.contains("  "));
    if is_aligned_with_blanks {
        let text = escaped.join("\n");
        format!(r#"<pre style="white-space:pre-wrap">{text}</pre>"#)
    } else {
        format!("<p>{}</p>", escaped.join("<br>"))
    }
}

fn table_html(table: &Table) -> String {
    let mut html = String::from("<table><thead><tr>");
    for header in &table.columns {
        html += &cell_html("th", header, &xml(&header.title));
    }
    html += "</tr></thead><tbody>";
    for row in &table.rows {
        html += "<tr>";
        for (cell, header) in row.iter().zip(&table.columns) {
            let content = "&emsp;".repeat(cell.indent) + &xml(&cell.text);
            html += &cell_html("td", header, &content);
        }
        html += "</tr>";
    }
    html + "</tbody></table>"
}

fn cell_html(tag: &str, header: &Header, escaped_content: &str) -> String {
    let side = if header.is_number { "right" } else { "left" };
    format!(r#"<{tag} style="text-align:{side}">{escaped_content}</{tag}>"#)
}
