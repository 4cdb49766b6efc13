//! The one pattern language in which users name operators, kernels, modules, ranges and functions.
//!
//! Case is ignored, and `*` matches anything. A name can be typed as it was printed, or as is easiest:
//!
//! ```text
//! printed                          also matched by
//! matmul 16×559×64                 matmul 16x559x64
//! data movement                    data_movement
//! ampere_bf16_s168…gemm_nn         the printed text itself, since … matches anything too
//! ```

use crate::units::{joined, shortened};
use std::collections::BTreeSet;

/// An error suggests this many names.
const MAX_SUGGESTIONS: usize = 5;
/// A suggested name is shortened to this many characters.
const MAX_SUGGESTION_LENGTH: usize = 60;
/// Comparing two names takes the square of their length, so only their beginnings are compared.
const MAX_COMPARED_LENGTH: usize = 100;

/// A name as the user typed it, which may hold `*`.
#[derive(Clone, Debug)]
pub(crate) struct NamePattern {
    text: String,
    /// The plain text between the stars. There is at least one piece.
    pieces: Vec<String>,
}

impl NamePattern {
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        Self {
            text: text.to_owned(),
            pieces: text.split(['*', '…']).map(as_typed).collect(),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// In `Attention.forward (bert.py:364)`, the file and the line already tell the class.
    pub fn without_class(&self) -> Self {
        match self.text.split_once(".forward (") {
            Some((_, source)) => Self::new(&format!("forward ({source}")),
            None => self.clone(),
        }
    }

    /// Whether the pattern matches all of `name`.
    pub fn is(&self, name: &str) -> bool {
        let name = as_typed(name);
        let [first, middle @ .., last] = &self.pieces[..] else {
            return name == self.pieces[0];
        };
        let Some(mut rest) = name.strip_prefix(first.as_str()) else {
            return false;
        };
        for piece in middle {
            match rest.split_once(piece.as_str()) {
                Some((_, after)) => rest = after,
                None => return false,
            }
        }
        rest.ends_with(last.as_str())
    }

    /// Like [`is`](Self::is), but text without `*` may be any part of `name`.
    pub fn is_in(&self, name: &str) -> bool {
        match &self.pieces[..] {
            [text] => as_typed(name).contains(text.as_str()),
            _ => self.is(name),
        }
    }

    /// Like [`is_in`](Self::is_in), but a number that ends the text must end there too. So `layer_1`
    /// is in `layer_1/mlp`, and not in `layer_12`.
    pub fn is_in_numbered(&self, name: &str) -> bool {
        let [text] = &self.pieces[..] else {
            return self.is(name);
        };
        let is_digit = |letter: char| letter.is_ascii_digit();
        let name = as_typed(name);
        name.match_indices(text.as_str()).any(|(start, _)| {
            !text.ends_with(is_digit) || !name[start + text.len()..].starts_with(is_digit)
        })
    }

    /// The `names` that are most like the pattern, quoted and listed for an error.
    pub fn nearest(&self, names: impl IntoIterator<Item = impl Into<String>>) -> String {
        let wanted = compared_part(&self.pieces.concat());
        let distinct: BTreeSet<String> = names.into_iter().map(Into::into).collect();
        let mut scored = Vec::new();
        for name in distinct {
            let mut score = strsim::jaro_winkler(&wanted, &compared_part(&name));
            if as_typed(&name).contains(&wanted) {
                score += 1.0;
            }
            scored.push((score, name));
        }
        scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let best = scored.iter().take(MAX_SUGGESTIONS);
        joined(
            best.map(|(_, name)| format!("'{}'", shortened(name, MAX_SUGGESTION_LENGTH))),
            ", ",
        )
    }
}

/// Spells text so that what is printed and what is typed become equal.
fn as_typed(text: &str) -> String {
    let spelt = text.to_lowercase();
    spelt.replace(['×', ','], "x").replace('_', " ")
}

fn compared_part(name: &str) -> String {
    as_typed(name).chars().take(MAX_COMPARED_LENGTH).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_anything_and_case_is_ignored() {
        let pattern = NamePattern::new("ATEN::*mm");
        assert!(pattern.is("aten::mm") && pattern.is("aten::addmm"));
        assert!(!pattern.is("aten::mm_backward") && !pattern.is_in("aten::mm_backward"));
        assert!(!NamePattern::new("ab*ba").is("aba"));
        assert!(NamePattern::new("a[0]?").is("a[0]?"));
    }

    #[test]
    fn plain_text_is_a_whole_name_or_a_part_of_one() {
        let pattern = NamePattern::new("mm");
        assert!(!pattern.is("aten::addmm") && pattern.is_in("aten::addmm"));
        let layer = NamePattern::new("layer_1");
        assert!(layer.is_in_numbered("layer_1/mlp") && !layer.is_in_numbered("layer_12"));
    }

    #[test]
    fn a_name_matches_as_it_was_printed() {
        assert!(NamePattern::new("matmul 8x64").is("matmul 8×64"));
        assert!(NamePattern::new("data movement").is("data_movement"));
        assert!(NamePattern::new("ampere_…_nn").is("ampere_sgemm_128x64_nn"));
    }

    #[test]
    fn the_nearest_name_comes_first() {
        let nearest = NamePattern::new("Atention").nearest(["Linear", "Attention"]);
        assert_eq!(nearest, "'Attention', 'Linear'");
    }
}
