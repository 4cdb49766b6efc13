//! The report folder: a page, its Markdown twin, charts, tables and the annotated trace.

mod comparison;
mod content;
mod fixes;
mod index;
mod page;
mod section;
mod sections;
mod trust;
mod zoomable;

pub(crate) use comparison::diff_page;
pub(crate) use index::Index;

use super::annotate::{
    Compression, {self},
};
use super::chart::Picture;
use super::csv::csv_of;
use crate::analysis::job::comms::Comms;
use crate::analysis::{OpRow, Summary, rows_by_shape};
use crate::api::Analysis;
use crate::disk::{OutputFile, OwnFiles, Product};
use crate::error::Result;
use content::Report;
use std::path::Path;

pub(crate) const PAGE: &str = "report.html";
pub(crate) const ANNOTATED: &str = "annotated.json.gz";
/// What every report has. Other charts and `comms.json` depend on the trace.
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
    /// Writes `report.html`, charts, tables and the annotated trace to a folder, in which it replaces only its own files.
    pub fn report(&self, folder: impl AsRef<Path>) -> Result<()> {
        let inputs = self.files_read();
        let folder = OwnFiles::new(folder.as_ref(), Product::Report, &inputs);
        folder.claim(&FILES)?;
        self.ask(|_| write(&folder, None, self)).map(drop)
    }
}

/// Gives the summary that the report holds.
pub(crate) fn write(
    folder: &OwnFiles,
    title: Option<&str>,
    analysis: &Analysis,
) -> Result<Summary> {
    let summary = analysis.summary();
    let comms = analysis.comms();
    let name = analysis.name();
    let (pages, annotated) = rayon::join(
        || pages(folder, title.unwrap_or(&name), analysis, &summary, &comms),
        || annotated(folder, analysis),
    );
    folder.commit(pages?.into_iter().chain([annotated?]).collect(), "")?;
    Ok(summary)
}

/// `comms` may span a whole job, of which `analysis` is one rank. The files are yet to be committed.
pub(crate) fn pages(
    folder: &OwnFiles,
    name: &str,
    analysis: &Analysis,
    summary: &Summary,
    comms: &Comms,
) -> Result<Vec<OutputFile>> {
    let report = Report::new(name, analysis, summary, comms);
    let mut files = vec![
        folder
            .create(PAGE)?
            .holding(page::render("report.html", &report)?)?,
        folder.create("report.md")?.holding(report.to_markdown())?,
        folder
            .create("ops.csv")?
            .holding(analysis.ask(|view| csv_of::<OpRow>(rows_by_shape(view, |_, _| true))))?,
        folder.create("summary.json")?.holding_json(summary)?,
    ];
    if !comms.rows.is_empty() {
        files.push(folder.create("comms.json")?.holding_json(comms)?);
    }
    for figure in report.figures() {
        files.push(
            folder
                .create(&format!("{}.svg", figure.name))?
                .holding(figure.chart.svg())?,
        );
        if figure.name == "roofline" {
            files.push(
                folder
                    .create("roofline.png")?
                    .holding(figure.chart.to_bytes(Picture::Png)?)?,
            );
        }
    }
    Ok(files)
}

pub(crate) fn annotated(folder: &OwnFiles, analysis: &Analysis) -> Result<OutputFile> {
    let mut file = folder.create(ANNOTATED)?;
    annotate::write(analysis, &Default::default(), Compression::Gzip, &mut file)?;
    Ok(file)
}
