//! Demangles the C++ names that the profiler left mangled, usually because they are very long.

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;

/// No table looks further into a name than this. The limit is needed because back references can
/// make a short symbol expand without end.
pub(super) const MAX_NAME_BYTES: usize = 16 * 1024;

/// The codes of the 16-bit floating types, which are the only built-in types that tables look for.
const HALF_PRECISION_CODES: [(&str, &str); 3] = [
    ("DF16b", "__bf16"),
    ("DF16_", "_Float16"),
    ("Dh", "_Float16"),
];

/// Gives `None` if the name is not mangled.
pub(super) fn demangle(name: &str) -> Option<String> {
    let rest = name.strip_prefix("_Z")?;
    let mut text = BoundedText(String::new());
    if let Ok(symbol) = Symbol::new(name.as_bytes())
        && let Ok(()) = symbol.structured_demangle(&mut text, &DemangleOptions::new())
    {
        return Some(text.0);
    }
    outline(rest)
}

/// A text that refuses to grow much beyond [`MAX_NAME_BYTES`].
struct BoundedText(String);

impl fmt::Write for BoundedText {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.0.push_str(part);
        if self.0.len() > MAX_NAME_BYTES {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// The function and a flat list of the names in its arguments, for a symbol that is cut off, too
/// deep or too new.
fn outline(mangled: &str) -> Option<String> {
    let mut rest = mangled.trim_start_matches(['N', 'L']);
    let function = take_path(&mut rest)?;
    let mut arguments = Vec::new();
    // Without template arguments only parameters follow.
    rest = rest.strip_prefix('I').unwrap_or("");
    while !rest.is_empty() {
        let mut codes = HALF_PRECISION_CODES.into_iter();
        if let Some((code, name)) = codes.find(|(code, _)| rest.starts_with(code)) {
            arguments.push(name.to_owned());
            rest = &rest[code.len()..];
        } else if let Some(name) = take_path(&mut rest) {
            arguments.push(name);
        } else {
            rest = after_code(rest);
        }
    }
    Some(if arguments.is_empty() {
        function
    } else {
        format!("{function}<{}>", arguments.join(", "))
    })
}

/// Takes consecutive identifiers from the start of `rest`, and joins them with `::`.
fn take_path(rest: &mut &str) -> Option<String> {
    let mut parts = Vec::new();
    while let Some(part) = take_identifier(rest) {
        let is_anonymous_namespace = part.starts_with("_GLOBAL__N");
        if !is_anonymous_namespace {
            parts.push(part);
        }
    }
    if parts.is_empty() {
        return None;
    }
    Some(parts.join("::"))
}

/// Takes a length from the start of `rest`, and then that many bytes.
fn take_identifier<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let length: usize = rest[..rest.len() - text.len()].parse().ok()?;
    let (name, after) = text.split_at_checked(length.min(text.len()))?;
    if name.is_empty() {
        return None;
    }
    *rest = after;
    Some(name)
}

/// Skips one code of the mangling that is no identifier.
///
/// The digits of a literal (`Li64E`, `E1E`) or of a back reference (`S1_`) are no length.
fn after_code(rest: &str) -> &str {
    let mut characters = rest.chars();
    let code = characters.next();
    let after = characters.as_str();
    let is_digit = |c: char| c.is_ascii_digit();
    let skipped = match code {
        Some('S' | 'T') => after
            .trim_start_matches(|c: char| is_digit(c) || c.is_ascii_uppercase())
            .strip_prefix('_'),
        Some('L') => after
            .strip_prefix(|c: char| c.is_ascii_lowercase())
            .map(|value| value.trim_start_matches(is_digit)),
        Some('E') => after
            .strip_prefix(is_digit)
            .and_then(|value| value.strip_prefix('E')),
        _ => None,
    };
    skipped.unwrap_or(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_symbol_keeps_its_names() {
        assert_eq!(
            demangle("_ZN4vllm4normIfEEvPT_").unwrap(),
            "void vllm::norm<float>(float*)"
        );
        let cut_off = "_ZN7ck_tile6kentryILi1ENS_12Rmsnorm2dFwdINS1_7ProblemIDF16bLi3072E";
        assert_eq!(
            demangle(cut_off).unwrap(),
            "ck_tile::kentry<Rmsnorm2dFwd, Problem, __bf16>"
        );
        assert_eq!(["gemm", "_Zero_kernel"].map(demangle), [None, None]);
    }
}
