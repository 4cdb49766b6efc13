//! Paragraphs and tables for people, which render alike to a terminal, Markdown and HTML.

use super::text::{markdown, printable, xml};
use crate::units::{
    joined, {self},
};
use comfy_table::{CellAlignment, presets};
use serde::{Serialize, Serializer};

const UNKNOWN: &str = "-";

#[derive(Clone, Default)]
pub(crate) struct Cell {
    pub text: String,
    /// What a page sorts by.
    pub value: Option<f64>,
    pub indent: usize,
}

/// A page holds thousands, and a template's lists are far smaller than its maps.
impl Serialize for Cell {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.text, self.value, self.indent).serialize(serializer)
    }
}

impl Cell {
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn number(value: impl Into<Option<f64>>, spell: impl Fn(f64) -> String) -> Self {
        let value = value.into();
        Self {
            text: value.map_or(UNKNOWN.to_owned(), spell),
            value,
            indent: 0,
        }
    }

    pub fn count(value: impl Into<Option<u64>>) -> Self {
        let value = value.into();
        Self::number(value.map(|count| count as f64), |_| {
            value.unwrap_or(0).to_string()
        })
    }

    pub fn time(micros: impl Into<Option<f64>>) -> Self {
        Self::number(micros, units::duration)
    }

    pub fn percent(fraction: impl Into<Option<f64>>) -> Self {
        Self::number(fraction, units::percent)
    }

    pub fn rate(value: Option<f64>) -> Self {
        Self::number(value, |rate| {
            if rate > 0.0 && rate < 0.001 {
                "<0.001".to_owned()
            } else {
                units::figure(rate)
            }
        })
    }

    pub fn quantity(value: impl Into<Option<u64>>, unit: &str) -> Self {
        Self::number(value.into().map(|count| count as f64), |count| {
            units::quantity(count, unit)
        })
    }

    pub fn indented(self, indent: usize) -> Self {
        Self { indent, ..self }
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Column {
    pub title: String,
    pub is_number: bool,
}

#[derive(Clone, Serialize)]
pub(crate) struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<Cell>>,
}

impl Table {
    /// Titles are separated by `|`, and one that starts with `>` heads numbers.
    pub fn new<const N: usize>(titles: &str, rows: impl IntoIterator<Item = [Cell; N]>) -> Self {
        let column = |title: &str| Column {
            title: title.trim_start_matches('>').to_owned(),
            is_number: title.starts_with('>'),
        };
        Self {
            columns: titles.split('|').map(column).collect(),
            rows: rows.into_iter().map(Vec::from).collect(),
        }
    }

    /// Drops the columns with these titles, if `applies`.
    pub fn without(mut self, applies: bool, titles: &[&str]) -> Self {
        for index in (0..self.columns.len()).rev() {
            if applies && titles.contains(&self.columns[index].title.as_str()) {
                self = self.without_column(index);
            }
        }
        self
    }

    /// Drops the columns in which nothing is known.
    pub fn compact(self) -> Self {
        let is_blank = |index: usize| {
            self.rows
                .iter()
                .all(|row| row[index].text.is_empty() || row[index].text == UNKNOWN)
        };
        let blank: Vec<usize> = (0..self.columns.len())
            .filter(|&index| !self.rows.is_empty() && is_blank(index))
            .collect();
        blank.into_iter().rfold(self, Self::without_column)
    }

    fn without_column(mut self, index: usize) -> Self {
        self.columns.remove(index);
        self.rows.iter_mut().for_each(|row| drop(row.remove(index)));
        self
    }

    /// Sets the first column's title.
    pub fn titled(mut self, title: String) -> Self {
        self.columns[0].title = title;
        self
    }

    fn to_terminal(&self) -> String {
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::NOTHING)
            .set_header(self.columns.iter().map(|column| &column.title));
        table.add_rows(self.rows.iter().map(|row| {
            row.iter()
                .map(|cell| "  ".repeat(cell.indent) + &printable(&cell.text))
        }));
        for (column, own) in table.column_iter_mut().zip(&self.columns) {
            column
                .set_padding((0, 2))
                .set_cell_alignment(if own.is_number {
                    CellAlignment::Right
                } else {
                    CellAlignment::Left
                });
        }
        table.trim_fmt()
    }

    fn to_html(&self) -> String {
        let line = |tag: &str, texts: &mut dyn Iterator<Item = String>| {
            let cell = |(text, column): (String, &Column)| {
                format!(
                    r#"<{tag} style="text-align:{}">{text}</{tag}>"#,
                    if column.is_number { "right" } else { "left" }
                )
            };
            format!(
                "<tr>{}</tr>",
                texts.zip(&self.columns).map(cell).collect::<String>()
            )
        };
        let titles = line(
            "th",
            &mut self.columns.iter().map(|column| xml(&column.title)),
        );
        let rows = self.rows.iter().map(|row| {
            line(
                "td",
                &mut row
                    .iter()
                    .map(|cell| "&emsp;".repeat(cell.indent) + &xml(&cell.text)),
            )
        });
        format!(
            "<table><thead>{titles}</thead><tbody>{}</tbody></table>",
            rows.collect::<String>()
        )
    }

    fn to_markdown(&self) -> String {
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let titles = line(
            self.columns
                .iter()
                .map(|column| markdown(&column.title))
                .collect(),
        );
        let rule = line(
            self.columns
                .iter()
                .map(|column| if column.is_number { "--:" } else { "---" }.to_owned())
                .collect(),
        );
        let rows = self.rows.iter().map(|row| {
            line(
                row.iter()
                    .map(|cell| "&emsp;".repeat(cell.indent) + &markdown(&cell.text))
                    .collect(),
            )
        });
        joined([titles, rule].into_iter().chain(rows), "\n")
    }
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", content = "body", rename_all = "snake_case")]
pub(crate) enum Block {
    Heading(String),
    Lines(Vec<String>),
    Table(Table),
    /// A file beside the document, and what it shows.
    Picture(String, String),
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Document(pub Vec<Block>);

impl Document {
    pub fn heading(mut self, text: impl Into<String>) -> Self {
        self.0.push(Block::Heading(text.into()));
        self
    }

    pub fn lines(mut self, lines: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let lines: Vec<String> = lines.into_iter().map(Into::into).collect();
        self.0
            .extend((!lines.is_empty()).then_some(Block::Lines(lines)));
        self
    }

    pub fn table(mut self, table: Table) -> Self {
        self.0
            .extend((!table.rows.is_empty()).then_some(Block::Table(table)));
        self
    }

    pub fn then(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }

    pub fn to_terminal(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(text) => Some(printable(text)),
            Block::Lines(lines) => Some(joined(lines.iter().map(|line| printable(line)), "\n")),
            Block::Table(table) => Some(table.to_terminal()),
            Block::Picture(..) => None,
        };
        joined(self.0.iter().filter_map(block), "\n\n") + "\n"
    }

    /// No table keeps a column in which nothing is known.
    pub fn compact(self) -> Self {
        let compact = |block| {
            if let Block::Table(table) = block {
                Block::Table(table.compact())
            } else {
                block
            }
        };
        Self(self.0.into_iter().map(compact).collect())
    }

    /// No table keeps more than `most` rows.
    pub fn cut_to(self, most: usize) -> Self {
        self.0
            .into_iter()
            .fold(Self::default(), |mut document, block| match block {
                Block::Table(mut table) if table.rows.len() > most => {
                    let more = format!("The first {most} of {} rows.", table.rows.len());
                    table.rows.truncate(most);
                    document.table(table).lines([more])
                }
                block => {
                    document.0.push(block);
                    document
                }
            })
    }

    /// A fragment that takes its looks from the page around it. MathJax is to leave it alone.
    pub fn to_html(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("<h4>{}</h4>", xml(text)),
            // Spaces that align need to stay.
            Block::Lines(lines) if lines.iter().any(|line| line.contains("  ")) => {
                format!(
                    r#"<pre style="white-space:pre-wrap">{}</pre>"#,
                    joined(lines.iter().map(|line| xml(line)), "\n")
                )
            }
            Block::Lines(lines) => format!(
                "<p>{}</p>",
                joined(lines.iter().map(|line| xml(line)), "<br>")
            ),
            Block::Table(table) => table.to_html(),
            Block::Picture(..) => String::new(),
        };
        format!(
            r#"<div class="tex2jax_ignore mathjax_ignore">{}</div>"#,
            joined(self.0.iter().map(block), "\n")
        )
    }

    pub fn to_markdown(&self) -> String {
        let block = |block: &Block| match block {
            Block::Heading(text) => format!("## {}", markdown(text)),
            Block::Lines(lines) => {
                joined(lines.iter().map(|line| markdown(line.trim_start())), "  \n")
            }
            Block::Table(table) => table.to_markdown(),
            Block::Picture(file, description) => format!("![{}]({file})", markdown(description)),
        };
        joined(self.0.iter().map(block), "\n\n") + "\n"
    }
}
