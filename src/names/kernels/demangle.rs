//! Names that the profiler left mangled, usually because they are very long.

use cpp_demangle::{DemangleOptions, Symbol};
use std::fmt;

/// No table looks further. Back references can make a short symbol expand without end.
pub(super) const LONGEST: usize = 16 * 1024;

/// `None` if the name is not mangled.
pub(in crate::names) fn demangle(name: &str) -> Option<String> {
    let rest = name.strip_prefix("_Z")?;
    let mut text = Bounded(String::new());
    let is_whole = Symbol::new(name.as_bytes()).is_ok_and(|symbol| {
        symbol
            .structured_demangle(&mut text, &DemangleOptions::new())
            .is_ok()
    });
    if is_whole {
        Some(text.0)
    } else {
        outline(rest)
    }
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.0.push_str(part);
        if self.0.len() > LONGEST {
            Err(fmt::Error)
        } else {
            Ok(())
        }
    }
}

/// The function and a flat list of the names in its arguments, for a symbol that is cut off, too deep or too new.
fn outline(mangled: &str) -> Option<String> {
    let mut rest = mangled.trim_start_matches(['N', 'L']);
    let function = path(&mut rest)?;
    let mut arguments = Vec::new();
    // Without template arguments only parameters follow.
    rest = rest.strip_prefix('I').unwrap_or("");
    while !rest.is_empty() {
        let built_in = [
            ("DF16b", "__bf16"),
            ("DF16_", "_Float16"),
            ("Dh", "_Float16"),
        ];
        if let Some((code, name)) = built_in
            .into_iter()
            .find(|(code, _)| rest.starts_with(code))
        {
            arguments.push(name.to_owned());
            rest = &rest[code.len()..];
        } else if let Some(name) = path(&mut rest) {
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

fn path(rest: &mut &str) -> Option<String> {
    let parts =
        std::iter::from_fn(|| identifier(rest)).filter(|part| !part.starts_with("_GLOBAL__N"));
    Some(parts.collect::<Vec<_>>().join("::")).filter(|path| !path.is_empty())
}

/// Takes a length, and that many bytes.
fn identifier<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start_matches(|c: char| c.is_ascii_digit());
    let length: usize = rest[..rest.len() - text.len()].parse().ok()?;
    let (name, after) = text
        .split_at_checked(length.min(text.len()))
        .filter(|(name, _)| !name.is_empty())?;
    *rest = after;
    Some(name)
}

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
