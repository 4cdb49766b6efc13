//! Measures text in the charts' one typeface, DejaVu Sans, and embeds the typeface in an SVG.
//!
//! The font is built in, so a chart needs no system font and is laid out alike on every machine.
//! Each SVG embeds only the characters that it uses, which takes a few kilobytes.

use crate::units::joined;
use base64::Engine;
use skera::{DEFAULT_DROP_TABLES, Plan, SubsetFlags};
use skrifa::instance::{LocationRef, Size};
use skrifa::raw::collections::IntSet;
use skrifa::string::StringId;
use skrifa::{FontRef, MetadataProvider, Tag};
use std::collections::BTreeSet;
use std::sync::LazyLock;

pub(super) const FAMILY: &str = "DejaVu Sans";

/// The font's tables for kerning and ligatures, which a subset drops. Text is measured without
/// them, so a browser should draw it without them too.
const LAYOUT_TABLES: [Tag; 5] = [
    Tag::new(b"GDEF"),
    Tag::new(b"GPOS"),
    Tag::new(b"GSUB"),
    Tag::new(b"MATH"),
    Tag::new(b"kern"),
];

/// The entries of the font's name table that a subset keeps: its identity and its licence.
const KEPT_NAMES: [StringId; 6] = [
    StringId::COPYRIGHT_NOTICE,
    StringId::FAMILY_NAME,
    StringId::SUBFAMILY_NAME,
    StringId::FULL_NAME,
    StringId::POSTSCRIPT_NAME,
    StringId::LICENSE_URL,
];
/// The OpenType id of the language in which the names are kept.
const US_ENGLISH: u16 = 0x0409;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Weight {
    Regular,
    Bold,
}

impl Weight {
    pub const ALL: [Self; 2] = [Self::Regular, Self::Bold];

    /// The value of the CSS property `font-weight`.
    fn css(self) -> u32 {
        match self {
            Self::Regular => 400,
            Self::Bold => 700,
        }
    }
}

/// The bytes of the whole font file.
pub(super) fn data(weight: Weight) -> &'static [u8] {
    match weight {
        Weight::Regular => dejavu::sans::regular(),
        Weight::Bold => dejavu::sans::bold(),
    }
}

/// The parsed font. Each weight is parsed once.
fn face(weight: Weight) -> &'static FontRef<'static> {
    fn parse(weight: Weight) -> FontRef<'static> {
        FontRef::new(data(weight)).expect("the built-in font is valid")
    }
    static REGULAR: LazyLock<FontRef> = LazyLock::new(|| parse(Weight::Regular));
    static BOLD: LazyLock<FontRef> = LazyLock::new(|| parse(Weight::Bold));
    match weight {
        Weight::Regular => &REGULAR,
        Weight::Bold => &BOLD,
    }
}

/// The width of `text` at a font size of 1.
pub(super) fn ems(text: &str, weight: Weight) -> f64 {
    /// What the font lacks is mostly Chinese, Japanese or Korean, whose characters are square.
    const MISSING_WIDTH: f64 = 1.0;
    let face = face(weight);
    let glyphs = face.charmap();
    let advances = face.glyph_metrics(Size::unscaled(), LocationRef::default());
    let units_per_em = f64::from(
        face.metrics(Size::unscaled(), LocationRef::default())
            .units_per_em,
    );
    let mut width = 0.0;
    for character in text.chars() {
        let advance = glyphs
            .map(character)
            .and_then(|glyph| advances.advance_width(glyph));
        width += match advance {
            Some(font_units) => f64::from(font_units) / units_per_em,
            None => MISSING_WIDTH,
        };
    }
    width
}

/// A font file that holds only these characters.
fn subset(characters: &BTreeSet<char>, weight: Weight) -> Option<Vec<u8>> {
    let code_points = characters.iter().map(|&c| u32::from(c)).collect();
    let dropped_tables = DEFAULT_DROP_TABLES
        .iter()
        .copied()
        .chain(LAYOUT_TABLES)
        .collect();
    let extra_glyphs = IntSet::empty();
    let layout_scripts = IntSet::empty();
    let layout_features = IntSet::empty();
    let plan = Plan::new(
        &extra_glyphs,
        &code_points,
        face(weight),
        SubsetFlags::SUBSET_FLAGS_NOTDEF_OUTLINE,
        &dropped_tables,
        &layout_scripts,
        &layout_features,
        &IntSet::from_iter(KEPT_NAMES),
        &IntSet::from_iter([US_ENGLISH]),
    );
    // A failure can be ignored: the SVG then embeds no font, and its viewer uses an installed one.
    skera::subset_font(face(weight), &plan).ok()
}

/// A CSS `@font-face` rule that embeds only these characters. A character that the font lacks is
/// left to the browser's own fonts.
pub(super) fn face_rule(characters: &BTreeSet<char>, weight: Weight) -> Option<String> {
    let glyphs = face(weight).charmap();
    let mut present: BTreeSet<char> = characters
        .iter()
        .copied()
        .filter(|&c| glyphs.map(c).is_some())
        .collect();
    present.insert(' ');
    let encoded = base64::engine::general_purpose::STANDARD.encode(subset(&present, weight)?);
    // The range lets several charts on one page each bring their own characters.
    let range = joined(
        present.iter().map(|&c| format!("U+{:X}", u32::from(c))),
        ",",
    );
    let source = format!("url(data:font/ttf;base64,{encoded})");
    Some(format!(
        "@font-face{{font-family:'{FAMILY}';font-weight:{};src:{source};unicode-range:{range}}}",
        weight.css()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subset_is_small_and_holds_the_characters_asked_for() {
        for weight in Weight::ALL {
            let file = subset(&"a×µé".chars().collect(), weight).unwrap();
            let glyphs = FontRef::new(&file).unwrap().charmap();
            assert_eq!(
                ['×', 'é', 'b'].map(|c| glyphs.map(c).is_some()),
                [true, true, false]
            );
            assert!(file.len() < 10_000, "{} bytes", file.len());
        }
    }

    #[test]
    fn a_missing_character_is_one_em_wide_and_left_to_the_browser() {
        assert_eq!(ems("漢字", Weight::Regular), 2.0);
        let rule = face_rule(&"a漢".chars().collect(), Weight::Regular).unwrap();
        assert!(rule.ends_with("unicode-range:U+20,U+61}"));
    }
}
