//! Fills the HTML templates, which escape every value that is not marked safe.

use crate::error::{Error, ErrorKind, Result};
use crate::output::chart::dark_mode_css;
use crate::output::text::{printable, xml};
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use serde::Serialize;

const TEMPLATES: [(&str, &str); 3] = [
    ("base.html", include_str!("assets/base.html")),
    ("report.html", include_str!("assets/report.html")),
    ("index.html", include_str!("assets/index.html")),
];

/// The page's one script. Each file may use what the files before it define.
const SCRIPT: &str = concat!(
    include_str!("assets/common.js"),
    include_str!("assets/search.js"),
    include_str!("assets/tables.js"),
    include_str!("assets/charts.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/timeline_svg.js"),
    include_str!("assets/timeline_controls.js"),
    include_str!("assets/selection.js"),
);

/// Gives a page that needs no other file. The template finds `page` under that name.
pub(super) fn render(template: &str, page: &impl Serialize) -> Result<String> {
    fill(template, page).map_err(|error| {
        let message = format!("cannot fill the page: {error}");
        Error::new(ErrorKind::Output, template, message)
    })
}

fn fill(template: &str, page: &impl Serialize) -> std::result::Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.add_filter("printable", printable);
    environment.add_filter("prose", prose);
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    let style = format!(
        "{}\n@media screen and (prefers-color-scheme: dark) {{{}}}",
        include_str!("assets/page.css"),
        dark_mode_css()
    );
    environment.get_template(template)?.render(context! {
        page => Serde(page),
        style,
        script => SCRIPT,
        version => env!("CARGO_PKG_VERSION"),
    })
}

/// Escapes a sentence, and marks what stands between two backticks as code.
fn prose(text: &str) -> Value {
    let mut html = String::new();
    let mut rest = text;
    while let Some((before, after_opening)) = rest.split_once('`')
        && let Some((code, after_closing)) = after_opening.split_once('`')
    {
        html += &format!("{}<code>{}</code>", xml(before), xml(code));
        rest = after_closing;
    }
    Value::from_safe_string(html + &xml(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_paired_backticks_make_code() {
        let html = prose("Pass `a<b`, not `c").to_string();
        assert_eq!(html, "Pass <code>a&lt;b</code>, not `c");
    }
}
