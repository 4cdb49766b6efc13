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

const SCRIPT: &str = concat!(
    include_str!("assets/common.js"),
    include_str!("assets/tables.js"),
    include_str!("assets/charts.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/selection.js"),
);

/// What stands between backticks is code.
fn prose(text: &str) -> Value {
    let parts: Vec<String> = text.split('`').map(xml).collect();
    let is_code = |place: usize| place % 2 == 1 && place + 1 < parts.len();
    let marked = parts.iter().enumerate().map(|(place, part)| match place {
        _ if is_code(place) => format!("<code>{part}</code>"),
        _ if place % 2 == 1 => format!("`{part}"),
        _ => part.clone(),
    });
    Value::from_safe_string(marked.collect())
}

pub(super) fn render(template: &str, page: &impl Serialize) -> Result<String> {
    let fill = || {
        let mut environment = Environment::new();
        environment.add_filter("printable", |text: &str| printable(text));
        environment.add_filter("prose", prose);
        TEMPLATES
            .into_iter()
            .try_for_each(|(name, source)| environment.add_template(name, source))?;
        let style = format!(
            "{}\n@media screen and (prefers-color-scheme: dark) {{{}}}",
            include_str!("assets/page.css"),
            dark_mode_css()
        );
        let script = SCRIPT;
        let version = env!("CARGO_PKG_VERSION");
        let values = context! { page => Serde(page), style, script, version };
        environment.get_template(template)?.render(values)
    };
    fill().map_err(|error| {
        Error::new(
            ErrorKind::Output,
            template,
            format!("cannot fill the page: {error}"),
        )
    })
}
