//! Fills the HTML templates, which escape every value that is not marked safe.

use super::sections::Report;
use crate::error::{Error, ErrorKind, Result};
use crate::output::chart::dark_mode_css;
use minijinja::{Environment, context, value::Serde};
use serde::Serialize;

const TEMPLATES: [(&str, &str); 3] = [
    ("base.html", include_str!("assets/base.html")),
    ("report.html", include_str!("assets/report.html")),
    ("index.html", include_str!("assets/index.html")),
];

pub(super) fn report(report: &Report) -> Result<String> {
    render("report.html", report)
}

pub(super) fn render(template: &str, page: &impl Serialize) -> Result<String> {
    let fill = || {
        let mut environment = Environment::new();
        environment.add_filter("printable", |text: &str| crate::output::text::printable(text));
        TEMPLATES.into_iter().try_for_each(|(name, source)| environment.add_template(name, source))?;
        let style = format!(
            "{}\n@media screen and (prefers-color-scheme: dark) {{{}}}",
            include_str!("assets/page.css"),
            dark_mode_css()
        );
        let (script, version) = (include_str!("assets/page.js"), env!("CARGO_PKG_VERSION"));
        let values = context! { page => Serde(page), style, script, version };
        environment.get_template(template)?.render(values)
    };
    fill().map_err(|error| Error::new(ErrorKind::Output, template, format!("cannot fill the page: {error}")))
}
