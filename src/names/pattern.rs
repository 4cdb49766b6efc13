//! The ways in which a table can describe names.

use super::Tag;
use super::demangle::demangle;
use super::words::{Words, contains};
use std::cell::OnceCell;

/// A pattern matches if any one of its spellings does.
type Spellings = &'static [&'static str];

/// A test of a name. The *head* of a kernel's name is the part before its template arguments,
/// which only name the kernel's helpers.
pub(super) enum Pattern {
    Is(Spellings),
    Starts(Spellings),
    Ends(Spellings),
    Has(Spellings),
    /// The name contains a spelling, in any letter case. The spellings are in lower case.
    HasLetters(Spellings),
    /// The head contains a spelling, in any letter case.
    HeadHasLetters(Spellings),
    /// The head contains these whole words, which are in lower case and separated by blanks.
    HeadHasWords(Spellings),
    /// An API call's name ends with a spelling, before any suffix such as `_ptsz` or `_v2`.
    CallEnds(Spellings),
    /// The name has another tag.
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
            // In a mangled name, lengths stand between the words, and nothing marks the template
            // arguments.
            let demangled = demangle(self.text);
            Words::of(head_of(demangled.as_deref().unwrap_or(self.text)))
        })
    }

    fn head(&self) -> &str {
        head_of(self.lower_case())
    }
}

/// The part of a name before its template arguments.
pub(super) fn head_of(name: &str) -> &str {
    name.split_once('<').map_or(name, |(head, _)| head)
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
