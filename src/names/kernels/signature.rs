//! The part of a C++ signature that says what a kernel is, which we call its *subject*.
//!
//! The subject of `void cutlass::device_kernel<flash::Fwd<1>>(Params)` begins at `flash::Fwd`. The
//! return type, the parameters and the launcher around the real kernel are all left out.

use crate::names::demangle::{MAX_NAME_BYTES, demangle};
use std::ops::Range;

pub(super) struct Signature {
    text: String,
    subject: Range<usize>,
}

impl Signature {
    pub fn of(name: &str) -> Self {
        const NOISE: [&str; 3] = [
            "(anonymous namespace)::",
            "<unnamed>::",
            "`anonymous namespace'::",
        ];
        let name = name[..name.floor_char_boundary(MAX_NAME_BYTES)].trim();
        let name = name
            .trim_end_matches(" [clone .kd]")
            .trim_end_matches(".kd");
        let mut text = demangle(name).unwrap_or_else(|| name.to_owned());
        for noise in NOISE {
            text = text.replace(noise, "");
        }
        let mut subject = function_range(&text);
        while let Some(start) = start_of_launched_kernel(&text[subject.clone()]) {
            subject.start += start;
        }
        // The CuTe DSL appends a description of every argument.
        if let Some(end) = text[subject.clone()].find("_object_at_") {
            subject.end = subject.start + end;
        }
        Self { text, subject }
    }

    /// The qualified function and its template arguments.
    pub fn subject(&self) -> &str {
        &self.text[self.subject.clone()]
    }

    /// The subject and all that follows it.
    pub fn onwards(&self) -> &str {
        &self.text[self.subject.start..]
    }
}

/// The qualified function, without its template arguments.
pub(super) fn head(subject: &str) -> &str {
    subject.split(['<', ',', '>']).next().unwrap_or("")
}

pub(super) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

fn return_type_length(text: &str) -> usize {
    const CONDITION_END: &str = ">::type ";
    // The condition of an `enable_if` may hold unbalanced comparisons, so its end is found by name.
    if text.starts_with("std::enable_if")
        && let Some(at) = text.find(CONDITION_END)
    {
        at + CONDITION_END.len()
    } else if text.starts_with("void ") {
        "void ".len()
    } else {
        0
    }
}

/// Where the function stands in a signature, without its return type and its parameters.
fn function_range(text: &str) -> Range<usize> {
    let start = return_type_length(text);
    let mut depth = 0_usize;
    for (at, byte) in text.bytes().enumerate().skip(start) {
        match byte {
            b'<' => depth += 1,
            b'>' => depth = depth.saturating_sub(1),
            // A blank before it makes it a remark, as in `Memcpy DtoH (Device -> Pinned)`.
            b'(' if depth == 0 && at > start && !text[..at].ends_with(' ') => return start..at,
            _ => {}
        }
    }
    start..text.len()
}

/// Where the real kernel begins, if the function only launches its template argument.
fn start_of_launched_kernel(subject: &str) -> Option<usize> {
    let (function, arguments) = subject.split_once('<')?;
    let last = function.rsplit("::").next()?;
    let is_launcher = matches!(last, "device_kernel" | "kentry")
        || (matches!(last, "Kernel" | "Kernel2") && function.contains("cutlass"))
        || last.starts_with("enable_sm");
    if !is_launcher {
        return None;
    }
    let mut kernel = after_numbers(arguments);
    // Newer versions of Composable Kernel put a target before the kernel.
    if let Some((first, rest)) = kernel.split_once(", ")
        && is_target(first)
    {
        kernel = after_numbers(rest);
    }
    if kernel.is_empty() {
        return None;
    }
    Some(subject.len() - kernel.len())
}

/// Skips the template arguments at the start that are only numbers.
fn after_numbers(arguments: &str) -> &str {
    arguments.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == ' ')
}

fn is_target(argument: &str) -> bool {
    argument.trim_start_matches("ck_tile::").starts_with("gfx")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subject_is_the_real_kernel() {
        for (name, subject) in [
            (
                "void (anonymous namespace)::scan<(Mode)1>(Op<float>)",
                "scan<(Mode)1>",
            ),
            (
                "std::enable_if<(((8)>(0))), void>::type vllm::norm<8>(float*)",
                "vllm::norm<8>",
            ),
            (
                "void cutlass::device_kernel<flash::enable_sm90_or_later<flash::Fwd<1> > >(P)",
                "flash::Fwd<1> > >",
            ),
            (
                "Memcpy DtoH (Device -> Pinned)",
                "Memcpy DtoH (Device -> Pinned)",
            ),
            ("attn_fwd.kd", "attn_fwd"),
        ] {
            assert_eq!(Signature::of(name).subject(), subject);
        }
    }
}
