//! A name as its words, so that `small_reduce` holds no `all_reduce`.

use super::pattern::contains;

/// In lower case, each between two blanks.
pub(super) struct Words(String);

impl Words {
    /// A word ends at any other character, between letters and digits, and where a capital begins one.
    pub fn of(name: &str) -> Self {
        let bytes = name.as_bytes();
        let mut words = String::from(" ");
        for (index, &byte) in bytes.iter().enumerate() {
            let before = index.checked_sub(1).map_or(b' ', |earlier| bytes[earlier]);
            let ends_acronym = before.is_ascii_uppercase()
                && bytes.get(index + 1).is_some_and(u8::is_ascii_lowercase);
            let begins_word = (byte.is_ascii_uppercase()
                && (before.is_ascii_lowercase() || ends_acronym))
                || byte.is_ascii_digit() != before.is_ascii_digit();
            if (begins_word || !byte.is_ascii_alphanumeric()) && !words.ends_with(' ') {
                words.push(' ');
            }
            if byte.is_ascii_alphanumeric() {
                words.push(char::from(byte.to_ascii_lowercase()));
            }
        }
        Self(words + " ")
    }

    /// `words` follow each other, separated by blanks.
    pub fn has(&self, words: &str) -> bool {
        let is_blank = |index: usize| self.0.as_bytes()[index] == b' ';
        contains(&self.0, words)
            && self
                .0
                .match_indices(words)
                .any(|(start, _)| is_blank(start - 1) && is_blank(start + words.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_joining_words_is_undone() {
        let words = Words::of("void tk::moeA2ADispatchKernel_RMSNorm_f16");
        assert!(
            ["moe a 2 a dispatch", "rms norm", "f 16"]
                .iter()
                .all(|part| words.has(part))
        );
        assert!(!Words::of("small_reduce").has("all reduce"));
    }
}
