//! Stacks the charts of several runs into one picture.

use super::{Chart, Style};
use crate::output::text::xml;

/// Each of the `panels` has the size of `style`, and its own axes.
pub(super) fn stacked(panels: &[Chart], style: &Style) -> Chart {
    let (width, height) = style.size;
    let whole_height = height as usize * panels.len();
    let titles: Vec<&str> = panels.iter().map(|panel| panel.title.as_str()).collect();
    let title = titles.join("; ");

    let size =
        format!(r#"width="{width}" height="{whole_height}" viewBox="0 0 {width} {whole_height}""#);
    let label = format!(r#"role="img" aria-label="{}""#, xml(&title));
    let mut svg = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size} {label}>"#);
    for (index, panel) in panels.iter().enumerate() {
        let top = height as usize * index;
        svg += &format!(r#"<g transform="translate(0, {top})">{}</g>"#, panel.svg);
    }
    Chart {
        title,
        svg: svg + "</svg>\n",
    }
}
