//! The one typeface, DejaVu Sans, which is built in so that no system font is needed.

use base64::Engine;
use font_subset::Font;
use std::collections::BTreeSet;
use std::sync::LazyLock;
use ttf_parser::{Face, RawFace, Tag};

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

static UPGRADED: LazyLock<[Option<Vec<u8>>; 2]> = LazyLock::new(|| [false, true].map(|bold| modernised(data(bold))));
static SUBSETTABLE: LazyLock<[Option<Font<'static>>; 2]> =
    LazyLock::new(|| UPGRADED.each_ref().map(|font| Font::opentype(font.as_ref()?).ok()));

/// The subsetter insists on today's values for two fields that do not affect drawing.
fn modernised(font: &[u8]) -> Option<Vec<u8>> {
    let mut font = font.to_vec();
    // Version 2 only adds five optional fields.
    replace_table(&mut font, b"OS/2", |table| {
        table.resize(96, 0);
        table[1] = 2;
    })?;
    // The checksum adjustment, which is left out of the checksum, and the direction hint.
    replace_table(&mut font, b"head", |table| {
        table[8..12].fill(0);
        table[48..50].copy_from_slice(&[0, 2]);
    })?;
    Some(font)
}

/// Appends the changed table, and points the font's directory at it.
fn replace_table(font: &mut Vec<u8>, tag: &[u8; 4], change: impl FnOnce(&mut Vec<u8>)) -> Option<()> {
    let mut table = RawFace::parse(font, 0).ok()?.table(Tag::from_bytes(tag))?.to_vec();
    change(&mut table);
    let length = table.len() as u32;
    table.resize(table.len().next_multiple_of(4), 0);
    font.resize(font.len().next_multiple_of(4), 0);
    let checksum = table.as_chunks().0.iter().fold(0_u32, |sum, word| sum.wrapping_add(u32::from_be_bytes(*word)));
    let (entry, fields) =
        (memchr::memmem::find(font, tag)?, [checksum, font.len() as u32, length].map(u32::to_be_bytes));
    font[entry + 4..entry + 16].copy_from_slice(fields.as_flattened());
    font.extend(table);
    Some(())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subset_holds_the_characters_asked_for_and_few_others() {
        for bold in [false, true] {
            let font = modernised(data(bold)).unwrap();
            let subset = Font::opentype(&font).unwrap().subset(&"a×µé".chars().collect()).unwrap().to_opentype();
            let face = Face::parse(&subset, 0).unwrap();
            assert_eq!(['×', 'é', 'b'].map(|c| face.glyph_index(c).is_some()), [true, true, false]);
        }
    }
}
