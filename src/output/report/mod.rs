//! The report folder: a page, its Markdown twin, charts, tables and the annotated trace.

mod index;
mod page;
mod sections;

pub(crate) use index::Index;

use super::annotate::{self, Compression};
use super::atomic::OutputFile;
use super::chart::{Picture, Style};
use super::columns;
use crate::analysis::comms::Comms;
use crate::analysis::{Analysis, GroupBy, Summary};
use crate::error::Result;
use sections::Report;
use std::path::{Path, PathBuf};

pub(crate) const PAGE: &str = "report.html";
pub(crate) const ANNOTATED: &str = "annotated.json.gz";

/// A file's name without its folder and endings.
pub(crate) fn short_name(path: &str) -> &str {
    let name = path.trim_end_matches('/').rsplit(['/', '\\']).next().unwrap_or(path);
    [".gz", ".zst", ".json", ".trace", ".pt"]
        .iter()
        .fold(name, |name, ending| name.strip_suffix(ending).unwrap_or(name))
}

pub(crate) struct Folder<'a> {
    pub path: &'a Path,
    pub inputs: &'a [PathBuf],
    pub with_annotated: bool,
}

/// `comms` may span a whole job, of which `analysis` is one rank. No file replaces an earlier one
/// until all are written.
pub(crate) fn write(
    folder: &Folder,
    name: &str,
    analysis: &Analysis,
    summary: &Summary,
    comms: &Comms,
    style: &Style,
) -> Result<()> {
    let create = |name: &str| OutputFile::create(&folder.path.join(name), folder.inputs);
    let pages = || {
        let rows = analysis.ops(GroupBy::Shape);
        let report = Report::new(name, analysis, summary, &rows, comms, style);
        let mut files = vec![
            create(PAGE)?.holding(page::report(&report)?)?,
            create("report.md")?.holding(report.to_markdown())?,
            create("ops.csv")?.holding(columns::csv(&[columns::OPS], &rows))?,
            create("summary.json")?.holding_json(summary)?,
        ];
        if !comms.rows.is_empty() {
            files.push(create("comms.json")?.holding_json(comms)?);
        }
        for figure in report.sections.iter().flat_map(|section| &section.figures) {
            files.push(create(&format!("{}.svg", figure.name))?.holding(&figure.svg)?);
        }
        files.push(create("roofline.png")?.holding(report.roofline.to_bytes(Picture::Png)?)?);
        Ok(files)
    };
    let annotated = || {
        let mut file = create(ANNOTATED)?;
        annotate::write(analysis, Compression::Gzip, &mut file).map(|()| file)
    };
    let (pages, annotated) = rayon::join(pages, || folder.with_annotated.then(annotated).transpose());
    pages?.into_iter().chain(annotated?).try_for_each(OutputFile::commit)
}
