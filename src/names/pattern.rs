//! The ways in which a table can describe names.

use super::Tag;
use super::kernels::demangle::demangle;
use super::words::Words;
use std::cell::OnceCell;

/// Any one of them is enough.
type Spellings = &'static [&'static str];

pub(super) enum Pattern {
    Is(Spellings),
    Starts(Spellings),
    Ends(Spellings),
    Has(Spellings),
    /// In any letter case. The spellings are in lower case.
    HasLetters(Spellings),
    /// The same, but before a kernel's template arguments and parameters, which name its helpers.
    HeadHasLetters(Spellings),
    /// Whole words, in lower case and separated by blanks, before any template arguments.
    HeadHasWords(Spellings),
    /// How an API call's name ends, before any suffix such as `_ptsz` or `_v2`.
    CallEnds(Spellings),
    Tagged(Tag),
    Not(&'static Pattern),
    All(&'static [Pattern]),
    Test(fn(&str) -> bool),
}

/// A name, and the forms of it that patterns have asked for.
pub(super) struct Name<'a> {
    text: &'a str,
    lower_case: OnceCell<String>,
    head_words: OnceCell<Words>,
}

impl<'a> Name<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            lower_case: OnceCell::new(),
            head_words: OnceCell::new(),
        }
    }

    fn lower_case(&self) -> &str {
        self.lower_case
            .get_or_init(|| self.text.to_ascii_lowercase())
    }

    fn head_words(&self) -> &Words {
        self.head_words.get_or_init(|| {
            // In a mangled name, lengths stand between the words and nothing marks the template arguments.
            let plain = demangle(self.text);
            Words::of(
                plain
                    .as_deref()
                    .unwrap_or(self.text)
                    .split('<')
                    .next()
                    .unwrap_or(""),
            )
        })
    }

    fn head(&self) -> &str {
        self.lower_case().split('<').next().unwrap_or("")
    }
}

impl Pattern {
    pub fn matches(&self, name: &Name) -> bool {
        match *self {
            Self::Is(spellings) => spellings.contains(&name.text),
            Self::Starts(spellings) => spellings.iter().any(|part| name.text.starts_with(part)),
            Self::Ends(spellings) => spellings.iter().any(|part| name.text.ends_with(part)),
            Self::Has(spellings) => spellings.iter().any(|part| contains(name.text, part)),
            Self::HasLetters(spellings) => spellings
                .iter()
                .any(|part| contains(name.lower_case(), part)),
            Self::HeadHasLetters(spellings) => {
                spellings.iter().any(|part| contains(name.head(), part))
            }
            Self::HeadHasWords(spellings) => {
                spellings.iter().any(|words| name.head_words().has(words))
            }
            Self::CallEnds(spellings) => {
                let call = name.text.split('_').next().unwrap_or("");
                spellings.iter().any(|part| call.ends_with(part))
            }
            Self::Tagged(tag) => tag.fits_name(name),
            Self::Not(pattern) => !pattern.matches(name),
            Self::All(patterns) => patterns.iter().all(|pattern| pattern.matches(name)),
            Self::Test(holds) => holds(name.text),
        }
    }
}

/// On a short name, `str::contains` spends most of its time setting up.
pub(super) fn contains(text: &str, part: &str) -> bool {
    memchr::memmem::find(text.as_bytes(), part.as_bytes()).is_some()
}
