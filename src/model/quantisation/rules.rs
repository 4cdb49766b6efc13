//! Rules that give a format to the modules whose names fit a pattern. The first rule that fits wins.
//!
//! | Pattern | Fits |
//! |---|---|
//! | `mlp.gate` | A name with these whole parts in a row. So it does not fit `mlp.gate_proj`. |
//! | `*.self_attn` | A name, or a module around it, with any text in place of each star. |
//! | `re:.*q_proj$` | A name whose start fits the regular expression. |

use super::Weights;
use crate::model::Problem;
use crate::units::shortened;
use regex_lite::{Regex, RegexBuilder};
use std::collections::HashMap;

/// Each pattern with wildcards is tried on each layer. The largest checkpoints need a tenth of this
/// many tries.
const MAX_TRIES: usize = 200_000;
/// A try of a regular expression counts as this many tries, since it takes longer.
const TRIES_PER_REGEX: usize = 20;
/// The most memory that one compiled regular expression may take.
const MAX_REGEX_BYTES: usize = 100_000;

/// A format, or `None` for weights that are not quantised.
type Format = Option<Weights>;

enum Wildcard {
    Glob(String),
    Regex(Regex),
}

pub(super) struct Rules {
    /// The format of the modules that no rule fits.
    pub default: Format,
    /// The format of each rule, in the order in which the rules were added.
    formats: Vec<Format>,
    /// The patterns without wildcards, of which there can be 100,000, each with its rule's index.
    literals: HashMap<String, usize>,
    wildcards: Vec<(Wildcard, usize)>,
    layer_count: usize,
    tries: usize,
}

impl Rules {
    pub fn for_layers(layer_count: usize) -> Self {
        Self {
            default: None,
            formats: Vec::new(),
            literals: HashMap::new(),
            wildcards: Vec::new(),
            layer_count,
            tries: 0,
        }
    }

    pub fn add(&mut self, pattern: &str, format: Format) -> Problem<()> {
        let index = self.formats.len();
        self.formats.push(format);
        if let Some(expression) = pattern.strip_prefix("re:") {
            self.tries += TRIES_PER_REGEX * self.layer_count;
            self.wildcards
                .push((Wildcard::Regex(compile(expression)?), index));
        } else if pattern.contains('*') {
            self.tries += self.layer_count;
            self.wildcards
                .push((Wildcard::Glob(pattern.to_owned()), index));
        } else {
            let parts = pattern.trim_matches('.').to_owned();
            self.literals.entry(parts).or_insert(index);
        }
        if self.tries > MAX_TRIES {
            return Err(
                "its quantisation has too many patterns with wildcards; record with \
                        shapes instead"
                    .to_owned(),
            );
        }
        Ok(())
    }

    /// The format of a module that may have any of these names.
    pub fn format_of(&self, names: &[String]) -> Format {
        let first_rule = names
            .iter()
            .filter_map(|name| self.first_rule_for(name))
            .min();
        match first_rule {
            Some(index) => self.formats[index],
            None => self.default,
        }
    }

    fn first_rule_for(&self, name: &str) -> Option<usize> {
        let mut fitting: Vec<usize> = Vec::new();
        for outer_module in with_outer_modules(name) {
            let mut parts = outer_module;
            fitting.extend(self.literals.get(parts));
            while let Some((_, later_parts)) = parts.split_once('.') {
                parts = later_parts;
                fitting.extend(self.literals.get(parts));
            }
        }
        let first_wildcard = self.wildcards.iter().find(|(wildcard, _)| match wildcard {
            Wildcard::Glob(glob) => with_outer_modules(name).any(|module| fits_glob(module, glob)),
            Wildcard::Regex(regex) => regex.is_match(name),
        });
        fitting.extend(first_wildcard.map(|(_, index)| index));
        fitting.into_iter().min()
    }
}

fn compile(expression: &str) -> Problem<Regex> {
    RegexBuilder::new(&format!("^(?:{expression})"))
        .size_limit(MAX_REGEX_BYTES)
        .build()
        .map_err(|error| {
            format!(
                "its quantisation has the pattern '{}', which cannot be read ({error}); list the \
                 modules by name instead",
                shortened(expression, 80)
            )
        })
}

/// For `a.b.c`, the names `a`, `a.b` and `a.b.c`.
fn with_outer_modules(name: &str) -> impl Iterator<Item = &str> {
    let outer_modules = name.match_indices('.').map(|(dot, _)| &name[..dot]);
    outer_modules.chain([name])
}

fn fits_glob(name: &str, glob: &str) -> bool {
    let mut pieces = glob.split('*');
    let start = pieces.next().unwrap_or_default();
    let end = pieces.next_back().unwrap_or_default();
    let Some(mut middle) = name
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end))
    else {
        return false;
    };
    for piece in pieces {
        match middle.split_once(piece) {
            Some((_, after_piece)) => middle = after_piece,
            None => return false,
        }
    }
    true
}
