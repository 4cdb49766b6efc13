//! Splits a name into words, so that a search for `all reduce` does not find `small_reduce`.
//!
//! For example, `moeA2ADispatch_RMSNorm` has the words `moe a 2 a dispatch rms norm`.

/// The words of a name in lower case, each between two blanks.
pub(super) struct Words(String);

impl Words {
    pub fn of(name: &str) -> Self {
        let bytes = name.as_bytes();
        let mut words = String::from(" ");
        for (index, &byte) in bytes.iter().enumerate() {
            let is_separator = !byte.is_ascii_alphanumeric();
            if (is_separator || begins_word(bytes, index)) && !words.ends_with(' ') {
                words.push(' ');
            }
            if !is_separator {
                words.push(char::from(byte.to_ascii_lowercase()));
            }
        }
        words.push(' ');
        Self(words)
    }

    /// Whether the name has these whole words in this order. They are separated by blanks.
    pub fn has(&self, words: &str) -> bool {
        // Most names lack the words altogether, and this search is the quicker one.
        if !contains(&self.0, words) {
            return false;
        }
        let text = self.0.as_bytes();
        self.0
            .match_indices(words)
            .any(|(start, _)| text[start - 1] == b' ' && text[start + words.len()] == b' ')
    }
}

/// A word begins between letters and digits, at a capital after a small letter, and at the last
/// capital of a series that a small letter follows, as `Norm` does in `RMSNorm`.
fn begins_word(name: &[u8], index: usize) -> bool {
    let byte = name[index];
    let before = if index == 0 { b' ' } else { name[index - 1] };
    if byte.is_ascii_digit() != before.is_ascii_digit() {
        return true;
    }
    let follows_acronym =
        before.is_ascii_uppercase() && name.get(index + 1).is_some_and(u8::is_ascii_lowercase);
    byte.is_ascii_uppercase() && (before.is_ascii_lowercase() || follows_acronym)
}

/// Like `str::contains`, which on a short name spends most of its time setting up.
pub(super) fn contains(text: &str, part: &str) -> bool {
    let text = text.as_bytes();
    let Some(first_byte) = part.bytes().next() else {
        return true;
    };
    memchr::memchr_iter(first_byte, text).any(|start| text[start..].starts_with(part.as_bytes()))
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
