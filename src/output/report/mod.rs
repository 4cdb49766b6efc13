//! The report folder: a page, its Markdown twin, charts, tables and the annotated trace.
//!
//! `content.rs` decides what a report says, out of the sections in `sections.rs`. `page.rs` fills
//! the templates in `assets/` with it, and `markdown.rs` writes the twin. The pages of a `diff`
//! (`comparison.rs`) and of an archive (`index/`) use the same templates and scripts.

mod comparison;
mod content;
mod fixes;
mod index;
mod markdown;
mod operator_details;
mod page;
mod section;
mod sections;
mod trust;
mod zoomable;

pub(crate) use comparison::{create_diff_page, diff_page};
pub(crate) use index::Index;

use super::annotate::{self, Compression};
use super::chart::Picture;
use super::csv::csv_of;
use crate::analysis::job::comms::Comms;
use crate::analysis::{OpRow, Summary, rows_by_shape};
use crate::api::Analysis;
use crate::disk::{OutputFile, OutputKind, OwnFiles};
use crate::error::Result;
use crate::parallel;
use content::Report;
use rayon::prelude::*;
use section::Figure;
use std::path::Path;

pub(crate) const PAGE: &str = "report.html";
pub(crate) const ANNOTATED: &str = "annotated.json.gz";
/// The files that every report has. Other charts and `comms.json` depend on the trace.
pub(crate) const FILES: [&str; 8] = [
    PAGE,
    "report.md",
    "ops.csv",
    "summary.json",
    "roofline.svg",
    "roofline.png",
    "steps.svg",
    ANNOTATED,
];

impl Analysis {
    /// Writes `report.html`, charts, tables and the annotated trace to a folder. It replaces only
    /// files that an earlier report wrote there.
    pub fn report(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.report_with_title(folder.as_ref(), None)
    }

    /// Like [`report`](Self::report), with another heading than the input's name.
    pub fn report_with_title(&self, folder: &Path, title: Option<&str>) -> Result<()> {
        let inputs = self.files_read();
        let folder = OwnFiles::new(folder, OutputKind::Report, &inputs);
        folder.claim(&FILES)?;
        self.ask(|_| write(&folder, title, self))?;
        Ok(())
    }
}

/// Writes a whole report, and returns the summary that it holds. No file appears in the folder
/// until all of them are complete.
pub(crate) fn write(
    folder: &OwnFiles,
    title: Option<&str>,
    analysis: &Analysis,
) -> Result<Summary> {
    analysis.view.require_work()?;
    let summary = analysis.summary();
    let comms = analysis.comms();
    let name = analysis.name();
    let (pages, annotated) = parallel::join(
        || pages(folder, title.unwrap_or(&name), analysis, &summary, &comms),
        || annotated(folder, analysis),
    );
    let mut files = pages?;
    files.push(annotated?);
    folder.commit(files, "")?;
    Ok(summary)
}

/// Every file of a report but the annotated trace. The caller has to commit them to the folder.
pub(crate) fn pages(
    folder: &OwnFiles,
    name: &str,
    analysis: &Analysis,
    summary: &Summary,
    comms: &Comms,
) -> Result<Vec<OutputFile>> {
    let report = Report::new(name, analysis, summary, comms);
    let mut files = Vec::new();

    let page = page::render("report.html", &report)?;
    files.push(folder.create(PAGE)?.holding(page)?);
    let twin = markdown::of_report(&report, summary);
    files.push(folder.create("report.md")?.holding(twin)?);

    let operators = analysis.ask(|view| csv_of::<OpRow>(rows_by_shape(view, |_, _| true)));
    files.push(folder.create("ops.csv")?.holding(operators)?);
    files.push(folder.create("summary.json")?.holding_json(summary)?);
    if !comms.rows.is_empty() {
        files.push(folder.create("comms.json")?.holding_json(comms)?);
    }

    let figures: Vec<&Figure> = report.figures().collect();
    let pngs: Vec<_> = figures
        .par_iter()
        .map(|figure| figure.chart.to_bytes(Picture::Png))
        .collect();
    for (figure, png) in figures.into_iter().zip(pngs) {
        let name = figure.name;
        files.push(
            folder
                .create(&format!("{name}.svg"))?
                .holding(figure.chart.svg())?,
        );
        files.push(folder.create(&format!("{name}.png"))?.holding(png?)?);
    }
    Ok(files)
}

/// The annotated trace of a report. The caller has to commit it to the folder.
pub(crate) fn annotated(folder: &OwnFiles, analysis: &Analysis) -> Result<OutputFile> {
    let mut file = folder.create(ANNOTATED)?;
    annotate::write(analysis, &Default::default(), Compression::Gzip, &mut file)?;
    Ok(file)
}
