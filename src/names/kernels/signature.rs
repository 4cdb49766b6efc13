//! The part of a C++ signature that says what a kernel is.

use super::demangle::{LONGEST, demangle};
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
        let name = name[..name.floor_char_boundary(LONGEST)].trim();
        let name = name
            .trim_end_matches(" [clone .kd]")
            .trim_end_matches(".kd");
        let text = demangle(name).unwrap_or_else(|| name.to_owned());
        let text = NOISE
            .iter()
            .fold(text, |text, noise| text.replace(noise, ""));
        let mut subject = function(&text);
        while let Some(start) = launched(&text[subject.clone()]) {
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

/// Before any template arguments.
pub(super) fn head(subject: &str) -> &str {
    subject.split(['<', ',', '>']).next().unwrap_or("")
}

pub(super) fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// Without the return type and the parameters.
fn function(text: &str) -> Range<usize> {
    // The condition of an `enable_if` may hold unbalanced comparisons, so its end is found by name.
    let after_condition = text
        .starts_with("std::enable_if")
        .then(|| text.find(">::type "))
        .flatten();
    let start = after_condition.map_or(
        if text.starts_with("void ") {
            "void ".len()
        } else {
            0
        },
        |at| at + ">::type ".len(),
    );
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
fn launched(subject: &str) -> Option<usize> {
    let (function, arguments) = subject.split_once('<')?;
    let last = function.rsplit("::").next()?;
    let is_launcher = matches!(last, "device_kernel" | "kentry")
        || (matches!(last, "Kernel" | "Kernel2") && function.contains("cutlass"))
        || last.starts_with("enable_sm");
    let kernel = arguments.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == ' ');
    // Newer versions of Composable Kernel put a target before the kernel.
    let kernel = kernel
        .split_once(", ")
        .filter(|(first, _)| is_target(first))
        .map_or(kernel, |(_, rest)| rest);
    let kernel = kernel.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == ' ');
    (is_launcher && !kernel.is_empty()).then(|| subject.len() - kernel.len())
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
