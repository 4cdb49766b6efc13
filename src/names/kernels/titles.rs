//! Short titles for kernels, whose names often run to thousands of characters.
//!
//! A title is the kernel's function and its dtype, such as `elementwise mul bf16`. Kernels that
//! would share a title are *namesakes*. Each of them also gets the first few words in which their
//! names differ, so `f<1, 64>` and `f<1, 32>` become `f <64>` and `f <32>`. If even those words are
//! the same, the titles are numbered.

use super::signature::{Signature, head};
use super::{aten, cublas, dtypes, facts_of, rocm};
use std::collections::{BTreeMap, HashMap, HashSet};

/// The most characters of a title. It leaves room for a table's figures on one line of a terminal.
const MAX_TITLE_WIDTH: usize = 48;
/// The most characters of a title together with the details that tell it from its namesakes.
const MAX_WIDTH_WITH_DETAILS: usize = 56;
/// At most this many differing words are shown, in at most `MAX_DETAILS_WIDTH` characters.
const MAX_DETAILS: usize = 3;
const MAX_DETAILS_WIDTH: usize = 24;
/// The most characters of the number that ends a Triton kernel's name.
const MAX_NUMBER_WIDTH: usize = 12;

fn kernel_title(name: &str) -> String {
    Title::of(&Signature::of(name)).within(MAX_TITLE_WIDTH, "")
}

/// Like [`kernel_title`] for each name, but different names get different titles.
pub(crate) fn kernel_titles(names: &[&str]) -> Vec<String> {
    // The maps are sorted, so that a title does not depend on the order of the names.
    let signatures: BTreeMap<&str, Signature> = names
        .iter()
        .map(|&name| (name, Signature::of(name)))
        .collect();
    let mut by_title: BTreeMap<String, Vec<Kernel>> = BTreeMap::new();
    for (name, signature) in &signatures {
        let kernel = Kernel {
            name,
            title: Title::of(signature),
            words: words(signature),
            details: Vec::new(),
        };
        let shared_title = kernel.title.within(MAX_TITLE_WIDTH, "");
        by_title.entry(shared_title).or_default().push(kernel);
    }

    let mut unique_titles = UniqueTitles::default();
    let mut title_of_name = HashMap::new();
    for mut namesakes in by_title.into_values() {
        tell_apart(&mut namesakes, 0, MAX_DETAILS);
        for kernel in namesakes {
            title_of_name.insert(kernel.name, unique_titles.take(&kernel));
        }
    }
    let titles = names.iter().map(|name| title_of_name[name].clone());
    titles.collect()
}

/// Hands out titles, and numbers those that are taken already.
#[derive(Default)]
struct UniqueTitles {
    taken: HashSet<String>,
    /// The last number that was tried for each title, so that no number is tried twice.
    last_numbers: HashMap<String, usize>,
}

impl UniqueTitles {
    fn take(&mut self, kernel: &Kernel) -> String {
        let mut details = cut_to(&kernel.details.join(","), MAX_DETAILS_WIDTH);
        let mut width = MAX_TITLE_WIDTH;
        if !details.is_empty() {
            details = format!(" <{details}>");
            width = MAX_WIDTH_WITH_DETAILS;
        }
        let mut title = kernel.title.within(width, &details);
        let number = self.last_numbers.entry(title.clone()).or_insert(1);
        while !self.taken.insert(title.clone()) {
            *number += 1;
            let numbered = format!("{details} #{number}");
            title = kernel.title.within(MAX_WIDTH_WITH_DETAILS, &numbered);
        }
        title
    }
}

struct Title {
    function: String,
    /// A dtype or a number, after a blank. It stays when the function is shortened.
    ending: String,
}

impl Title {
    fn of(signature: &Signature) -> Self {
        let subject = signature.subject();
        if let Some(title) = Self::of_inductor_kernel(subject) {
            return title;
        }
        let function = aten::title(subject)
            .or_else(|| rocm::title(subject))
            .or_else(|| cublas::title(subject))
            .unwrap_or_else(|| unqualified(subject));
        let ending = match facts_of(signature).dtype {
            // The dtype is not repeated if the function spells it already.
            Some(dtype) if dtypes::in_function(&function) != Some(dtype) => {
                format!(" {}", dtype.name())
            }
            _ => String::new(),
        };
        Self { function, ending }
    }

    /// Turns `triton_poi_fused_add_cos_0` into `triton_poi add_cos 0`.
    fn of_inductor_kernel(subject: &str) -> Option<Self> {
        if !subject.starts_with("triton_") {
            return None;
        }
        let (kind, rest) = subject.split_once("_fused_")?;
        let (operators, number) = rest.rsplit_once('_').unwrap_or((rest, ""));
        let operators = operators.trim_start_matches('_').replace("__", "_");
        let ending = format!(" {}", cut_to(number, MAX_NUMBER_WIDTH));
        Some(Self {
            function: format!("{kind} {operators}"),
            ending: ending.trim_end().to_owned(),
        })
    }

    /// The title followed by `details`, with the function cut so that all fits in `width`.
    fn within(&self, width: usize, details: &str) -> String {
        let room = width.saturating_sub(self.ending.chars().count() + details.chars().count());
        format!("{}{}{details}", cut_to(&self.function, room), self.ending)
    }
}

/// The function without its namespaces. One stays only where the function's own name says nothing.
fn unqualified(subject: &str) -> String {
    const EMPTY_NAMES: [&str; 4] = ["kernel", "Kernel", "globalKernel", "trampoline_kernel"];
    // A remark in brackets stays, as in `Memcpy DtoH (Device -> Pinned)`.
    let has_remark = subject.contains(" (") && !subject.contains('<');
    let function = if has_remark || head(subject).is_empty() {
        subject
    } else {
        head(subject).trim()
    };
    let mut path = function.rsplit("::");
    let last = path.next().unwrap_or("");
    if EMPTY_NAMES.contains(&last)
        && let Some(namespace) = path.find(|namespace| is_telling(namespace))
    {
        return format!("{namespace}::{last}");
    }
    // The CuTe DSL runs a module's path and its class together. The class has the first capital.
    if let Some(rest) = last.strip_prefix("kernel_cutlass_") {
        let class_start = rest.find(|c: char| c.is_ascii_uppercase()).unwrap_or(0);
        return rest[class_start..].to_owned();
    }
    last.to_owned()
}

fn is_telling(namespace: &str) -> bool {
    !["impl", "detail"].contains(&namespace) && !namespace.ends_with("_NS")
}

fn cut_to(text: &str, width: usize) -> String {
    if text.chars().nth(width).is_none() {
        return text.to_owned();
    }
    let kept = text.chars().take(width.saturating_sub(1));
    kept.chain(['…']).collect()
}

struct Kernel<'a> {
    name: &'a str,
    title: Title,
    words: Vec<&'a str>,
    /// The words that tell this kernel from its namesakes.
    details: Vec<&'a str>,
}

impl Kernel<'_> {
    /// Adds the word at this position to the details, unless the title shows it already.
    fn show_word(&mut self, position: usize) {
        if let Some(&word) = self.words.get(position)
            && !self.title.function.split(' ').any(|shown| shown == word)
        {
            self.details.push(word);
        }
    }
}

/// The words of the function's own name, and then its arguments. Namespaces are left out, since
/// they seldom say how two kernels differ.
fn words(signature: &Signature) -> Vec<&str> {
    let paths = signature
        .onwards()
        .split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    let mut names = paths.filter_map(|path| path.rsplit(':').next());
    let function = names.next().unwrap_or("").split('_');
    let words = function.chain(names);
    words.filter(|word| !word.is_empty()).collect()
}

/// Gives each kernel its word at the first position from `start` on where the kernels differ. It
/// then does the same among the kernels that share that word, for `rounds` rounds in all.
fn tell_apart(kernels: &mut [Kernel], start: usize, rounds: usize) {
    if kernels.len() < 2 || rounds == 0 {
        return;
    }
    let Some(at) = (start..=kernels[0].words.len()).find(|&at| differ_at(kernels, at)) else {
        return;
    };
    kernels.sort_by_key(|kernel| kernel.words.get(at).copied());
    for alike in kernels.chunk_by_mut(|one, other| one.words.get(at) == other.words.get(at)) {
        for kernel in alike.iter_mut() {
            kernel.show_word(at);
        }
        tell_apart(alike, at + 1, rounds - 1);
    }
}

fn differ_at(kernels: &[Kernel], position: usize) -> bool {
    let first = kernels[0].words.get(position);
    let mut words = kernels.iter().map(|kernel| kernel.words.get(position));
    words.any(|word| word != first)
}

/// What a kernel computes, in one word: `mul` for a kernel whose title is `elementwise mul bf16`.
pub(crate) fn kernel_operation(name: &str) -> String {
    let title = kernel_title(name);
    let operation = title.split(' ').find(|&word| word != "elementwise");
    operation.unwrap_or(&title).to_owned()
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
