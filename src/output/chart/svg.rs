//! A plotters back end that writes SVG into memory.
//!
//! The stock back end cannot embed a font, and has no groups, by which a page's script finds the
//! shapes.

use super::font::{self, Weight};
use crate::output::text::{printable, xml};
use crate::units::joined;
use plotters_backend::text_anchor::{HPos, VPos};
use plotters_backend::{
    BackendColor, BackendCoord, BackendStyle, BackendTextStyle, DrawingBackend, DrawingErrorKind,
    FontStyle, FontTransform,
};
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

/// The result that plotters expects of each drawing call.
pub(super) type Drawn = Result<(), DrawingErrorKind<Infallible>>;

/// An SVG document that is being written.
pub(super) struct SvgBackend {
    /// The width and height in the back end's own units, which the view box scales to pixels.
    size: (u32, u32),
    /// The elements that have been drawn so far.
    body: String,
    /// The characters written in each weight, which the embedded fonts must hold.
    characters: BTreeMap<Weight, BTreeSet<char>>,
}

impl SvgBackend {
    pub fn new(size: (u32, u32)) -> Self {
        Self {
            size,
            body: String::new(),
            characters: BTreeMap::new(),
        }
    }

    /// Starts a group of shapes. Each name and value in `data` becomes a `data-*` attribute.
    pub fn open_group(&mut self, class: &str, data: &[(&str, &str)]) {
        self.body += &format!(r#"<g class="{class}""#);
        for (name, value) in data {
            self.body += &format!(r#" data-{name}="{}""#, xml(value));
        }
        self.body += ">";
    }

    pub fn close_group(&mut self) {
        self.body += "</g>\n";
    }

    /// The whole SVG file, with all that was drawn, scaled to this many pixels.
    pub fn document(&self, title: &str, (width, height): (u32, u32)) -> String {
        let (right, bottom) = self.size;
        let size = format!(r#"width="{width}" height="{height}" viewBox="0 0 {right} {bottom}""#);
        let label = format!(r#"role="img" aria-label="{}""#, xml(title));
        let family = format!(r#"font-family="{}, Verdana, sans-serif""#, font::FAMILY);
        let root = format!(r#"<svg xmlns="http://www.w3.org/2000/svg" {size} {label} {family}>"#);
        let fonts: String = self
            .characters
            .iter()
            .filter_map(|(&weight, characters)| font::face_rule(characters, weight))
            .collect();
        format!("{root}\n<style>{fonts}</style>\n{}</svg>\n", self.body)
    }

    /// Writes one element, filled or outlined. `geometry` holds the attributes that place it.
    fn shape(
        &mut self,
        tag: &str,
        geometry: &str,
        style: &impl BackendStyle,
        is_filled: bool,
    ) -> Drawn {
        let paint = if is_filled {
            paint("fill", style.color())
        } else {
            format!(
                r#"fill="none" {} stroke-width="{}""#,
                paint("stroke", style.color()),
                style.stroke_width()
            )
        };
        self.body += &format!("<{tag} {geometry} {paint}/>\n");
        Ok(())
    }
}

/// The `fill` or `stroke` attribute for a colour. `dark_mode_css` selects shapes by this exact
/// spelling.
fn paint(attribute: &str, colour: BackendColor) -> String {
    let (red, green, blue) = colour.rgb;
    let solid = format!(r##"{attribute}="#{red:02X}{green:02X}{blue:02X}""##);
    if colour.alpha < 1.0 {
        format!(r#"{solid} opacity="{}""#, colour.alpha)
    } else {
        solid
    }
}

/// The `points` attribute of a polyline or polygon.
fn points(corners: impl IntoIterator<Item = BackendCoord>) -> String {
    format!(
        r#"points="{}""#,
        joined(corners.into_iter().map(|(x, y)| format!("{x},{y}")), " ")
    )
}

/// The attributes that anchor and turn a text.
fn placement(style: &impl BackendTextStyle, (x, y): BackendCoord) -> String {
    let anchor = match style.anchor().h_pos {
        HPos::Left => "start",
        HPos::Center => "middle",
        HPos::Right => "end",
    };
    let baseline = match style.anchor().v_pos {
        VPos::Top => "0.76em",
        VPos::Center => "0.5ex",
        VPos::Bottom => "-0.5ex",
    };
    let level = format!(r#"x="{x}" y="{y}" dy="{baseline}" text-anchor="{anchor}""#);
    let degrees = match style.transform() {
        FontTransform::None => return level,
        FontTransform::Rotate90 => 90,
        FontTransform::Rotate180 => 180,
        FontTransform::Rotate270 => 270,
    };
    format!(r#"{level} transform="rotate({degrees}, {x}, {y})""#)
}

impl DrawingBackend for SvgBackend {
    type ErrorType = Infallible;

    fn get_size(&self) -> (u32, u32) {
        self.size
    }

    fn ensure_prepared(&mut self) -> Drawn {
        Ok(())
    }

    fn present(&mut self) -> Drawn {
        Ok(())
    }

    fn draw_pixel(&mut self, (x, y): BackendCoord, colour: BackendColor) -> Drawn {
        self.draw_rect((x, y), (x + 1, y + 1), &colour, true)
    }

    fn draw_line<S: BackendStyle>(
        &mut self,
        from: BackendCoord,
        to: BackendCoord,
        style: &S,
    ) -> Drawn {
        self.draw_path([from, to], style)
    }

    fn draw_path<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        path: I,
        style: &S,
    ) -> Drawn {
        self.shape("polyline", &points(path), style, false)
    }

    fn fill_polygon<S: BackendStyle, I: IntoIterator<Item = BackendCoord>>(
        &mut self,
        corners: I,
        style: &S,
    ) -> Drawn {
        self.shape("polygon", &points(corners), style, true)
    }

    fn draw_rect<S: BackendStyle>(
        &mut self,
        (left, top): BackendCoord,
        (right, bottom): BackendCoord,
        style: &S,
        is_filled: bool,
    ) -> Drawn {
        let geometry = format!(
            r#"x="{left}" y="{top}" width="{}" height="{}""#,
            right - left,
            bottom - top
        );
        self.shape("rect", &geometry, style, is_filled)
    }

    fn draw_circle<S: BackendStyle>(
        &mut self,
        (x, y): BackendCoord,
        radius: u32,
        style: &S,
        is_filled: bool,
    ) -> Drawn {
        self.shape(
            "circle",
            &format!(r#"cx="{x}" cy="{y}" r="{radius}""#),
            style,
            is_filled,
        )
    }

    /// Writes text in the built-in typeface, whatever family the style names.
    fn draw_text<S: BackendTextStyle>(&mut self, text: &str, style: &S, at: BackendCoord) -> Drawn {
        let weight = match style.style() {
            FontStyle::Bold => Weight::Bold,
            FontStyle::Normal | FontStyle::Italic | FontStyle::Oblique => Weight::Regular,
        };
        self.characters
            .entry(weight)
            .or_default()
            .extend(printable(text).chars());

        let mut font = format!(r#"font-size="{}""#, style.size());
        if weight == Weight::Bold {
            font += r#" font-weight="bold""#;
        }
        let fill = paint("fill", style.color());
        self.body += &format!(
            "<text {} {font} {fill}>{}</text>\n",
            placement(style, at),
            xml(text)
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use plotters::prelude::{BLACK, IntoFont};

    #[test]
    fn a_group_holds_its_shapes_and_text_stays_text() {
        let mut backend = SvgBackend::new((40, 20));
        backend.open_group("mark", &[("name", "\"<b>")]);
        backend.draw_circle((1, 2), 3, &BLACK, true).unwrap();
        backend.close_group();
        backend
            .draw_text(
                "<b>&",
                &(font::FAMILY, 10).into_font().color(&BLACK),
                (0, 0),
            )
            .unwrap();

        let svg = backend.document("<b>", (10, 5));
        let group = r##"<g class="mark" data-name="&quot;&lt;b&gt;"><circle cx="1" cy="2" r="3" fill="#000000"/>"##;
        assert!(svg.contains(&format!("{group}\n</g>")));
        assert!(svg.contains(">&lt;b&gt;&amp;</text>"));
        assert!(!svg.contains("<b>"));
    }
}
