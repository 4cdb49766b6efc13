//! The one typeface, DejaVu Sans, which is built in so that no system font is needed.

use base64::Engine;
use font_subset::Font;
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

static UPGRADED: LazyLock<[Option<Vec<u8>>; 2]> =
    LazyLock::new(|| [false, true].map(|bold| with_os2_version_2(data(bold))));
static SUBSETTABLE: LazyLock<[Option<Font<'static>>; 2]> =
    LazyLock::new(|| UPGRADED.each_ref().map(|font| Font::opentype(font.as_ref()?).ok()));

/// The subsetter refuses version 1 of the `OS/2` table. Version 2 only adds five optional fields.
fn with_os2_version_2(font: &[u8]) -> Option<Vec<u8>> {
    const TABLE_BYTES: usize = 96;
    let mut table = ttf_parser::RawFace::parse(font, 0).ok()?.table(ttf_parser::Tag::from_bytes(b"OS/2"))?.to_vec();
    table.resize(TABLE_BYTES, 0);
    table[1] = 2;
    let checksum = table.as_chunks().0.iter().fold(0_u32, |sum, word| sum.wrapping_add(u32::from_be_bytes(*word)));
    let entry = memchr::memmem::find(font, b"OS/2")?;
    let mut font = font.to_vec();
    font.resize(font.len().next_multiple_of(4), 0);
    let fields = [checksum, font.len() as u32, TABLE_BYTES as u32].map(u32::to_be_bytes);
    font[entry + 4..entry + 16].copy_from_slice(fields.as_flattened());
    font.extend(table);
    Some(font)
}

/// A `@font-face` rule that holds only these characters.
pub(super) fn face_rule(characters: &BTreeSet<char>, bold: bool) -> Option<String> {
    let face = FACES[usize::from(bold)].as_ref()?;
    let present: BTreeSet<char> =
        characters.iter().copied().filter(|&c| face.glyph_index(c).is_some()).chain([' ']).collect();
    let subset = SUBSETTABLE[usize::from(bold)].as_ref()?.subset(&present).ok()?.to_opentype();
    let encoded = base64::engine::general_purpose::STANDARD.encode(subset);
    // The range lets several charts on one page each bring their own characters.
    let range = crate::units::joined(present.iter().map(|&c| format!("U+{:X}", c as u32)), ",");
    Some(format!(
        "@font-face{{font-family:'{FAMILY}';font-weight:{};src:url(data:font/ttf;base64,{encoded});unicode-range:{range}}}",
        if bold { 700 } else { 400 }
    ))
}
