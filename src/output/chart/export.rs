//! Turns a finished chart into the bytes of an SVG, PNG or PDF file, and saves it.

use super::{Chart, font};
use crate::control::Control;
use crate::disk::OutputFile;
use crate::error::{Error, ErrorKind, Result};
use resvg::{tiny_skia, usvg};
use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

/// A PNG has this many pixels each way for each pixel of the chart, so that it stays sharp.
const PNG_SCALE: f32 = 2.0;
/// CSS has this many pixels in an inch, so a PDF's page is as large as the SVG is in a browser.
const PDF_DPI: f32 = 96.0;

/// The file format of a chart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Picture {
    Svg,
    Png,
    Pdf,
}

impl Picture {
    /// The format that a file name's ending asks for. Standard output, named `-`, gets SVG.
    pub fn of(path: &Path) -> Result<Self> {
        match crate::disk::ending(path).as_str() {
            "svg" => Ok(Self::Svg),
            "png" => Ok(Self::Png),
            "pdf" => Ok(Self::Pdf),
            _ if path == Path::new("-") => Ok(Self::Svg),
            _ => Err(Error::usage(format!(
                "{}: a chart's name ends in .svg, .png or .pdf",
                path.display()
            ))),
        }
    }
}

impl Chart {
    /// The chart as an SVG document, with its font embedded.
    pub fn svg(&self) -> &str {
        &self.svg
    }

    /// Saves the chart as SVG, PNG or PDF, as the ending of `path` says.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let bytes = self.to_bytes(Picture::of(path)?)?;
        OutputFile::create(path, &[])?.holding(bytes)?.commit()
    }

    /// The content of a file that holds the chart in the given format.
    pub(crate) fn to_bytes(&self, picture: Picture) -> Result<Vec<u8>> {
        match picture {
            Picture::Svg => Ok(self.svg.clone().into_bytes()),
            Picture::Pdf => self.to_pdf(),
            Picture::Png => self.to_png(),
        }
    }

    fn to_pdf(&self) -> Result<Vec<u8>> {
        let tree = self.parse_svg()?;
        let conversion = svg2pdf::ConversionOptions::default();
        let page = svg2pdf::PageOptions { dpi: PDF_DPI };
        svg2pdf::to_pdf(&tree, conversion, page).map_err(|error| self.cannot_draw(error))
    }

    fn to_png(&self) -> Result<Vec<u8>> {
        let tree = self.parse_svg()?;
        let size = tree.size().to_int_size().scale_by(PNG_SCALE);
        let pixmap = size.and_then(|size| tiny_skia::Pixmap::new(size.width(), size.height()));
        let Some(mut pixmap) = pixmap else {
            return Err(self.cannot_draw("it is too large"));
        };
        let scale = tiny_skia::Transform::from_scale(PNG_SCALE, PNG_SCALE);
        resvg::render(&tree, scale, &mut pixmap.as_mut());
        pixmap.encode_png().map_err(|error| self.cannot_draw(error))
    }

    /// Parses the SVG for rendering. usvg ignores embedded fonts, so it is given the built-in ones.
    fn parse_svg(&self) -> Result<usvg::Tree> {
        let mut options = usvg::Options {
            font_family: font::FAMILY.to_owned(),
            ..usvg::Options::default()
        };
        for weight in font::Weight::ALL {
            let source = usvg::fontdb::Source::Binary(Arc::new(font::data(weight)));
            options.fontdb_mut().load_font_source(source);
        }
        usvg::Tree::from_str(&self.svg, &options).map_err(|error| self.cannot_draw(error))
    }

    fn cannot_draw(&self, problem: impl Display) -> Error {
        let message = format!(
            "cannot draw the chart: {problem}; try SVG, or a smaller {}",
            Control::Size
        );
        Error::new(ErrorKind::Output, &self.title, message)
    }
}
