//! Enums whose variants appear in results by name. Scripts rely on those names, so a test pins them.

/// Gives an enum `ALL`, `name` and serde's traits, from one list of variants and their names.
macro_rules! vocabulary {
    ($(#[$outer:meta])* $visibility:vis enum $name:ident { $($(#[$inner:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$outer])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        $visibility enum $name {
            $($(#[$inner])* #[serde(rename = $word)] $variant,)+
        }

        #[allow(dead_code, reason = "not every enum is listed, or named outside JSON")]
        impl $name {
            pub const ALL: [Self; [$($word),+].len()] = [$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        /// Public results hold the name.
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
    use crate::analysis::{AboveRoof, Bound, FindingKind, Limit};
    use crate::cost::Family;
    use crate::device::Unit;
    use crate::diagnostic::Code;
    use crate::names::{CollectiveKind, Role};
    use crate::run::Bucket;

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
            Limit,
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
