//! The one typeface, DejaVu Sans, which is built in so that no system font is needed.

use base64::Engine;
use std::collections::BTreeSet;
use std::sync::LazyLock;
use ttf_parser::Face;

pub(super) const FAMILY: &str = "DejaVu Sans";

pub(super) fn data(bold: bool) -> &'static [u8] {
    if bold { dejavu::sans::bold() } else { dejavu::sans::regular() }
}

static FACES: LazyLock<[Option<Face<'static>>; 2]> =
    LazyLock::new(|| [false, true].map(|bold| Face::parse(data(bold), 0).ok()));

pub(super) fn width(text: &str, size: f64, bold: bool) -> f64 {
    let face = FACES[usize::from(bold)].as_ref();
    let advance = |c: char| {
        face.and_then(|face| {
            Some(f64::from(face.glyph_hor_advance(face.glyph_index(c)?)?) / f64::from(face.units_per_em()))
        })
    };
    text.chars().map(|c| advance(c).unwrap_or(1.0)).sum::<f64>() * size
}

/// `text`, shortened until it is no wider than `room`.
pub(super) fn fitted(text: &str, size: f64, bold: bool, room: f64) -> String {
    let mut lengths =
        (2..=text.chars().count().clamp(2, 240)).rev().map(|length| crate::units::shortened(text, length));
    lengths.find(|shown| width(shown, size, bold) <= room).unwrap_or_default()
}

/// A `@font-face` rule that holds only these characters.
pub(super) fn face_rule(characters: &BTreeSet<char>, bold: bool) -> Option<String> {
    let face = FACES[usize::from(bold)].as_ref()?;
    let present: BTreeSet<char> =
        characters.iter().copied().filter(|&c| face.glyph_index(c).is_some()).chain([' ']).collect();
    let subset = font_subset::Font::opentype(data(bold)).ok()?.subset(&present).ok()?.to_opentype();
    let encoded = base64::engine::general_purpose::STANDARD.encode(subset);
    // The range lets several charts on one page each bring their own characters.
    let range = crate::units::joined(present.iter().map(|&c| format!("U+{:X}", c as u32)), ",");
    Some(format!(
        "@font-face{{font-family:'{FAMILY}';font-weight:{};src:url(data:font/ttf;base64,{encoded});unicode-range:{range}}}",
        if bold { 700 } else { 400 }
    ))
}
