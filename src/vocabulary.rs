//! Enums whose variants have names: those that appear in results, and those that a user chooses by
//! name. Scripts rely on the names, so tests pin them.

use crate::error::Error;
use std::str::FromStr;

/// An enum that was declared with `vocabulary!`.
pub(crate) trait Vocabulary: FromStr<Err = Error> {
    /// The names of the variants, in their order.
    const NAMES: &[&str];
}

/// The error for a word that names no variant of `T`.
pub(crate) fn unknown_word<T: Vocabulary>(word: &str) -> Error {
    Error::usage(format!("'{word}' is none of {}", T::NAMES.join(", ")))
}

/// Declares an enum from one list of variants and their names. The enum gets `ALL`, `name`,
/// `FromStr` and serde's traits.
macro_rules! vocabulary {
    (
        $(#[$outer:meta])*
        $visibility:vis enum $name:ident {
            $($(#[$inner:meta])* $variant:ident = $word:literal,)+
        }
    ) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        $visibility enum $name {
            $($(#[$inner])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            pub(crate) const ALL: [Self; [$($word),+].len()] = [$(Self::$variant),+];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl $crate::vocabulary::Vocabulary for $name {
            const NAMES: &[&str] = &[$($word),+];
        }

        /// Parses the name that the command and its JSON use.
        impl std::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(word: &str) -> std::result::Result<Self, $crate::Error> {
                Self::ALL
                    .into_iter()
                    .find(|variant| variant.name() == word)
                    .ok_or_else(|| $crate::vocabulary::unknown_word::<Self>(word))
            }
        }

        /// Public results hold the name, and this compares it with a variant.
        impl PartialEq<$name> for &str {
            fn eq(&self, other: &$name) -> bool {
                *self == other.name()
            }
        }
    };
}
pub(crate) use vocabulary;

#[cfg(test)]
mod tests {
    use crate::analysis::diff::metrics::Change;
    use crate::analysis::host::gaps::QueuedCause;
    use crate::analysis::{AboveRoof, Bound, FindingKind, Limit};
    use crate::cost::Family;
    use crate::device::Unit;
    use crate::diagnostic::Code;
    use crate::names::{CollectiveKind, Role};
    use crate::run::{Bucket, HostCause};

    macro_rules! lines {
        ($($name:ident),+) => {
            [$($name::ALL.map(|word| format!("{} {}", stringify!($name), word.name())).to_vec()),+].concat()
        };
    }

    /// A line may be added to the file, but never removed.
    #[test]
    fn names_are_pinned() {
        let current = lines!(
            AboveRoof,
            Bound,
            Bucket,
            Change,
            Code,
            CollectiveKind,
            Family,
            FindingKind,
            HostCause,
            Limit,
            QueuedCause,
            Role,
            Unit
        );
        let pinned: Vec<&str> = include_str!("../testdata/vocabulary.txt").lines().collect();
        let gone: Vec<_> = pinned
            .iter()
            .filter(|line| !current.iter().any(|name| name == *line))
            .collect();
        let unpinned: Vec<_> = current
            .iter()
            .filter(|name| !pinned.contains(&name.as_str()))
            .collect();
        assert!(
            gone.is_empty() && unpinned.is_empty(),
            "gone: {gone:?}; not pinned: {unpinned:?}"
        );
    }
}
