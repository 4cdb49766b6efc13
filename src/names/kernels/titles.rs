//! Short labels for kernels.

use super::signature::{Signature, head};
use super::{aten, cublas, dtypes, facts_of, rocm};
use std::collections::{BTreeMap, HashMap, HashSet};

const WIDTH: usize = 48;
/// With what tells it from its namesakes.
const FULL_WIDTH: usize = 56;
const DETAILS: usize = 3;
const DETAIL_WIDTH: usize = 24;

fn kernel_title(name: &str) -> String {
    Title::of(&Signature::of(name)).within(WIDTH, "")
}

/// Like [`kernel_title`], but different names get different titles.
pub(crate) fn kernel_titles(names: &[&str]) -> Vec<String> {
    // Sorted, so that a title does not depend on the order of the names.
    let signatures: BTreeMap<&str, Signature> = names
        .iter()
        .map(|&name| (name, Signature::of(name)))
        .collect();
    let mut namesakes: BTreeMap<String, Vec<Kernel>> = BTreeMap::new();
    for (name, signature) in &signatures {
        let kernel = Kernel {
            name,
            title: Title::of(signature),
            words: words(signature),
            details: Vec::new(),
        };
        namesakes
            .entry(kernel.title.within(WIDTH, ""))
            .or_default()
            .push(kernel);
    }
    let mut titles = HashMap::new();
    let mut taken = HashSet::new();
    let mut numbers = HashMap::new();
    for (shared, mut kernels) in namesakes {
        tell_apart(&mut kernels, 0, DETAILS);
        for kernel in kernels {
            let details = cut_to(&kernel.details.join(","), DETAIL_WIDTH);
            let details = if details.is_empty() {
                details
            } else {
                format!(" <{details}>")
            };
            let mut title = if details.is_empty() {
                shared.clone()
            } else {
                kernel.title.within(FULL_WIDTH, &details)
            };
            let number = numbers.entry(title.clone()).or_insert(1_usize);
            while !taken.insert(title.clone()) {
                *number += 1;
                title = kernel
                    .title
                    .within(FULL_WIDTH, &format!("{details} #{number}"));
            }
            titles.insert(kernel.name, title);
        }
    }
    names.iter().map(|name| titles[name].clone()).collect()
}

struct Title {
    function: String,
    /// What stays when the function is shortened.
    ending: String,
}

impl Title {
    fn of(signature: &Signature) -> Self {
        let subject = signature.subject();
        if subject.starts_with("triton_")
            && let Some((kind, operators)) = subject.split_once("_fused_")
        {
            let (operators, number) = operators.rsplit_once('_').unwrap_or((operators, ""));
            let function = format!(
                "{kind} {}",
                operators.trim_start_matches('_').replace("__", "_")
            );
            return Self {
                function,
                ending: format!(" {}", cut_to(number, 12)).trim_end().to_owned(),
            };
        }
        let own = [aten::title, rocm::title, cublas::title]
            .iter()
            .find_map(|title| title(subject));
        let function = own.unwrap_or_else(|| unqualified(subject));
        let dtype = facts_of(signature)
            .dtype
            .filter(|&dtype| dtypes::in_function(&function) != Some(dtype));
        Self {
            function,
            ending: dtype.map_or_else(String::new, |dtype| format!(" {}", dtype.name())),
        }
    }

    fn within(&self, width: usize, details: &str) -> String {
        let room = width.saturating_sub(self.ending.chars().count() + details.chars().count());
        format!("{}{}{details}", cut_to(&self.function, room), self.ending)
    }
}

/// A namespace stays only where the function's own name says nothing.
fn unqualified(subject: &str) -> String {
    let is_remark = subject.contains(" (") && !subject.contains('<');
    let function = if is_remark || head(subject).is_empty() {
        subject
    } else {
        head(subject).trim()
    };
    let mut path = function.rsplit("::");
    let last = path.next().unwrap_or("");
    if ["kernel", "Kernel", "globalKernel", "trampoline_kernel"].contains(&last)
        && let Some(space) =
            path.find(|space| !["impl", "detail"].contains(space) && !space.ends_with("_NS"))
    {
        return format!("{space}::{last}");
    }
    // The CuTe DSL runs a module's path and its class together.
    if let Some(rest) = last.strip_prefix("kernel_cutlass_") {
        return rest[rest.find(|c: char| c.is_ascii_uppercase()).unwrap_or(0)..].to_owned();
    }
    last.to_owned()
}

fn cut_to(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_none() {
        return text.to_owned();
    }
    text.chars()
        .take(width.saturating_sub(1))
        .chain(['…'])
        .collect()
}

struct Kernel<'a> {
    name: &'a str,
    title: Title,
    words: Vec<&'a str>,
    details: Vec<&'a str>,
}

/// The words of the function's own name, then its arguments. Namespaces seldom say how two kernels differ.
fn words(signature: &Signature) -> Vec<&str> {
    let paths = signature
        .onwards()
        .split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    let mut names = paths.filter_map(|path| path.rsplit(':').next());
    let function = names.next().unwrap_or("").split('_');
    function
        .chain(names)
        .filter(|word| !word.is_empty())
        .collect()
}

/// Gives each kernel its word at the first place where they differ, then goes on among those that share that word.
fn tell_apart(kernels: &mut [Kernel], from: usize, rounds: usize) {
    if kernels.len() < 2 || rounds == 0 {
        return;
    }
    let differs = |at: &usize| {
        kernels
            .iter()
            .any(|kernel| kernel.words.get(*at) != kernels[0].words.get(*at))
    };
    let Some(at) = (from..=kernels[0].words.len()).find(differs) else {
        return;
    };
    kernels.sort_by_key(|kernel| kernel.words.get(at).copied());
    for alike in kernels.chunk_by_mut(|one, other| one.words.get(at) == other.words.get(at)) {
        for kernel in alike.iter_mut() {
            kernel.details.extend(
                kernel
                    .words
                    .get(at)
                    .filter(|&&word| !kernel.title.function.split(' ').any(|shown| shown == word)),
            );
        }
        tell_apart(alike, at + 1, rounds - 1);
    }
}

/// `mul`, of a kernel whose title is `elementwise mul bf16`.
pub(crate) fn kernel_operation(name: &str) -> String {
    let title = kernel_title(name);
    title
        .split(' ')
        .find(|&word| word != "elementwise")
        .unwrap_or(&title)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_says_what_the_kernel_does() {
        let mul = "void at::native::vectorized_elementwise_kernel<4, at::native::BinaryFunctor<c10::BFloat16, \
            c10::BFloat16, c10::BFloat16, at::native::binary_internal::MulFunctor<float> > >(int)";
        for (name, title) in [
            (mul, "elementwise mul bf16"),
            (
                "Cijk_Alik_Bljk_BBS_BH_Bias_UserArgs_MT256x224x64_MI16x16x1_SN",
                "Cijk_Alik_Bljk MT256x224x64 bf16",
            ),
            (
                "sm90_xmma_gemm_f32f32_tf32f32_f32_tn_n_tilesize128x128x32_execute",
                "sm90_xmma_gemm_tn 128x128x32 fp32",
            ),
            ("triton_poi_fused_add_cos_sin_0", "triton_poi add_cos_sin 0"),
            ("_ZN4vllm15rms_norm_kernelIfEEvPT_", "rms_norm_kernel fp32"),
            (
                "Memcpy DtoH (Device -> Pinned)",
                "Memcpy DtoH (Device -> Pinned)",
            ),
        ] {
            assert_eq!(kernel_title(name), title);
        }
    }

    #[test]
    fn namesakes_show_how_they_differ() {
        let names = [
            "void f<1, 64>(int)",
            "void f<1, 32>(int)",
            "void f<1, 64>(int)",
            "a::g",
            "b::g",
            "h",
        ];
        assert_eq!(
            kernel_titles(&names),
            ["f <64>", "f <32>", "f <64>", "g", "g #2", "h"]
        );
    }
}
