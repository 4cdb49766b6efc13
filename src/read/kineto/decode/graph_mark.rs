//! Decodes the annotation that PyTorch puts on a kernel of a CUDA graph.
//!
//! Kineto's exporter writes the annotation's fields among the kernel's `args`. Cuspy's writes them
//! as JSON text, in a list:
//!
//! ```text
//! "args": {"name": "layers.0.mlp", "autograd_phase": "backward"}
//! "args": {"annotation": "[{\"name\": \"layers.0.mlp\", \"autograd_phase\": \"backward\"}]"}
//! ```
//!
//! torchtitan gives its module's path as `module_fqn`, which then counts in place of `name`.

use super::Decoder;
use crate::read::kineto::json::Value;
use crate::trace::NameId;

/// The texts of at most this many annotations are remembered at a time.
const MAX_CACHED_TEXTS: usize = 4096;

#[derive(Clone, Copy, Default)]
pub(super) struct Mark {
    pub name: Option<NameId>,
    pub is_backward: bool,
}

impl Decoder<'_> {
    /// The annotation in a GPU event's `args`.
    pub(super) fn graph_mark(&mut self, args: Value) -> Mark {
        let own = self.mark_of_fields(|key| args.text_of(key));
        let Some(text) = args.text_of("annotation") else {
            return own;
        };
        let in_text = self.mark_in_text(text);
        Mark {
            name: own.name.or(in_text.name),
            is_backward: own.is_backward || in_text.is_backward,
        }
    }

    fn mark_of_fields<'t>(&mut self, field: impl Fn(&str) -> Option<&'t str>) -> Mark {
        let name = field("module_fqn").or_else(|| field("name"));
        Mark {
            name: name
                .filter(|name| !name.is_empty())
                .map(|name| self.symbols.name(name)),
            is_backward: field("autograd_phase") == Some("backward"),
        }
    }

    /// Every replay repeats the same texts, so each is parsed once.
    fn mark_in_text(&mut self, text: &str) -> Mark {
        if let Some(&mark) = self.marks_by_text.get(text) {
            return mark;
        }
        // A text that is no JSON is itself the name.
        let parsed = serde_json::from_str(text).unwrap_or_else(|_| serde_json::json!(text));
        let entries = match &parsed {
            serde_json::Value::Array(entries) => entries.as_slice(),
            single => std::slice::from_ref(single),
        };
        // Where several scopes marked a kernel, the last one counts.
        let mark = self.mark_of_fields(|key| {
            entries.iter().rev().find_map(|entry| match entry.as_str() {
                Some(name) if key == "name" => Some(name),
                _ => entry[key].as_str(),
            })
        });
        if self.marks_by_text.len() == MAX_CACHED_TEXTS {
            self.marks_by_text.clear();
        }
        self.marks_by_text.insert(text.to_owned(), mark);
        mark
    }
}
