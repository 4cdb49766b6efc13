//! A chart as the bytes of an SVG, PNG or PDF file.

use super::{Chart, font};
use crate::control::Control;
use crate::error::{Error, ErrorKind, Result};
use resvg::{tiny_skia, usvg};
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Picture {
    Svg,
    Png,
    Pdf,
}

impl Picture {
    /// Standard output gets SVG.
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
    pub(crate) fn to_bytes(&self, picture: Picture) -> Result<Vec<u8>> {
        const PNG_SCALE: f32 = 2.0;
        let fail = |problem: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::Output,
                &self.title,
                format!(
                    "cannot draw the chart: {problem}; try SVG, or a smaller {}",
                    Control::Size
                ),
            )
        };
        let tree = || {
            let mut options = usvg::Options {
                font_family: font::FAMILY.to_owned(),
                ..usvg::Options::default()
            };
            for weight in font::Weight::ALL {
                options
                    .fontdb_mut()
                    .load_font_source(usvg::fontdb::Source::Binary(std::sync::Arc::new(
                        font::data(weight),
                    )));
            }
            usvg::Tree::from_str(&self.svg, &options).map_err(|error| fail(&error))
        };
        match picture {
            Picture::Svg => Ok(self.svg.clone().into_bytes()),
            Picture::Pdf => svg2pdf::to_pdf(
                &tree()?,
                svg2pdf::ConversionOptions::default(),
                svg2pdf::PageOptions { dpi: 96.0 },
            )
            .map_err(|error| fail(&error)),
            Picture::Png => {
                let tree = tree()?;
                let size = tree.size().to_int_size().scale_by(PNG_SCALE);
                let mut pixels = size
                    .and_then(|size| tiny_skia::Pixmap::new(size.width(), size.height()))
                    .ok_or_else(|| fail(&"it is too large"))?;
                resvg::render(
                    &tree,
                    tiny_skia::Transform::from_scale(PNG_SCALE, PNG_SCALE),
                    &mut pixels.as_mut(),
                );
                pixels.encode_png().map_err(|error| fail(&error))
            }
        }
    }
}
