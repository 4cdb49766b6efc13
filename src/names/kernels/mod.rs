//! What a GPU kernel does, from its name alone. Each library's naming scheme stands in its own
//! file.
//!
//! The tables see a [`Signature`]'s subject: the demangled name without its return type, its
//! parameters, or a launcher that only wraps the real kernel.

mod aiter;
mod aten;
mod cublas;
mod cudnn;
mod dtypes;
mod fbgemm;
mod flash_attention;
mod flashinfer;
mod generic;
mod inductor;
mod quantised;
mod rocm;
mod runtime;
mod serving;
mod signature;
mod state_space;
mod tensorrt_llm;
mod titles;
mod transformer_engine;

pub(crate) use titles::{kernel_operation, kernel_titles};

use super::pattern::{Name, Pattern};
use crate::names::Family;
use crate::trace::Dtype;
use crate::vocabulary::vocabulary;
use signature::Signature;

vocabulary! {
    /// What a kernel is for, where that says more than its family.
    pub(crate) enum Role {
        Experts = "experts",
        Routing = "routing",
        KvCache = "kv_cache",
        Rotary = "rotary",
        Quantisation = "quantisation",
        Sampling = "sampling",
        Softmax = "softmax",
        Embedding = "embedding",
        Loss = "loss",
        Layout = "layout",
        /// It scores the cached keys, so that sparse attention can pick the best.
        Indexer = "indexer",
        /// It prepares or finishes a matmul, and multiplies nothing itself.
        Helper = "helper",
    }
}

impl Role {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Routing => "expert routing",
            Self::KvCache => "KV cache",
            Self::Rotary => "rotary embeddings",
            Self::Embedding => "embeddings",
            Self::Layout => "layout conversions",
            Self::Helper => "helper kernels",
            Self::Indexer => "the attention's indexer",
            Self::Experts | Self::Quantisation | Self::Sampling | Self::Softmax | Self::Loss => {
                self.name()
            }
        }
    }
}

/// Each `None` means that the name does not say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KernelFacts {
    pub family: Family,
    pub role: Option<Role>,
    /// For a matmul, the type in which it multiplies. TF32 counts as fp32.
    pub dtype: Option<Dtype>,
    /// Whether it uses Tensor Cores. Only kernels that compute matmuls have an answer.
    pub uses_matrix_units: Option<bool>,
}

type ReadDtype = fn(&str) -> Option<Dtype>;

/// What one library's kernel names say. In each table, the first row that fits decides.
struct Library {
    /// The family and the role of the kernels that fit a pattern.
    classes: &'static [(Family, Option<Role>, Pattern)],
    /// How to read the dtype of names whose first type is absent, encoded or misleading.
    dtypes: &'static [(Pattern, ReadDtype)],
    /// Whether the kernels that fit a pattern use Tensor Cores.
    matrix_units: &'static [(bool, Pattern)],
}

impl Library {
    const EMPTY: Self = Self {
        classes: &[],
        dtypes: &[],
        matrix_units: &[],
    };
}

/// Attention and convolutions come before plain matmuls, because their names speak of GEMMs too.
const LIBRARIES: &[Library] = &[
    runtime::LIBRARY,
    inductor::LIBRARY,
    aten::LIBRARY,
    fbgemm::LIBRARY,
    state_space::LIBRARY,
    flash_attention::LIBRARY,
    flashinfer::LIBRARY,
    cudnn::LIBRARY,
    aiter::LIBRARY,
    rocm::LIBRARY,
    tensorrt_llm::LIBRARY,
    quantised::LIBRARY,
    serving::LIBRARY,
    transformer_engine::LIBRARY,
    cublas::LIBRARY,
    generic::LIBRARY,
];

pub(crate) fn kernel_facts(name: &str) -> KernelFacts {
    facts_of(&Signature::of(name))
}

/// The kernel's function with its namespaces, as its author wrote it: without the return type, the
/// template arguments and the parameters.
pub(crate) fn kernel_function(name: &str) -> String {
    signature::head(Signature::of(name).subject()).to_owned()
}

fn facts_of(signature: &Signature) -> KernelFacts {
    let subject = signature.subject();
    let name = Name::new(subject);
    let (family, role) = class_of(&name);
    let multiplies = family.is_matmul_like() && matches!(role, None | Some(Role::Experts));
    let dtype = match dtype_reader(&name) {
        Some(read) => read(subject),
        // A matmul's template arguments also name its output and its scales.
        None if multiplies => {
            dtypes::in_function(subject).or_else(|| dtypes::in_arguments(subject))
        }
        // A quantiser's own name tells only its output.
        None => dtypes::in_arguments(subject).or_else(|| dtypes::in_function(subject)),
    };
    let uses_matrix_units = if multiplies {
        uses_matrix_units(&name)
    } else {
        None
    };
    KernelFacts {
        family,
        role,
        dtype,
        uses_matrix_units,
    }
}

fn class_of(name: &Name) -> (Family, Option<Role>) {
    for (family, role, pattern) in LIBRARIES.iter().flat_map(|library| library.classes) {
        if pattern.matches(name) {
            return (*family, *role);
        }
    }
    (Family::Other, None)
}

fn dtype_reader(name: &Name) -> Option<ReadDtype> {
    let mut rows = LIBRARIES.iter().flat_map(|library| library.dtypes);
    let (_, read) = rows.find(|(pattern, _)| pattern.matches(name))?;
    Some(*read)
}

fn uses_matrix_units(name: &Name) -> Option<bool> {
    let mut rows = LIBRARIES.iter().flat_map(|library| library.matrix_units);
    let (uses_them, _) = rows.find(|(_, pattern)| pattern.matches(name))?;
    Some(*uses_them)
}

/// Checks a library's table. Each line has all that should be known of a kernel, then ` | `, and
/// then its real name with fewer arguments.
#[cfg(test)]
fn check(table: &str) {
    let mut wrong = Vec::new();
    for line in table.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (expected, name) = line.split_once(" | ").unwrap();
        let facts = kernel_facts(name);
        let mut known = vec![facts.family.name()];
        known.extend(facts.role.map(Role::name));
        known.extend(facts.dtype.map(Dtype::name));
        match facts.uses_matrix_units {
            Some(true) => known.push("matrix"),
            Some(false) => known.push("vector"),
            None => {}
        }
        let found = known.join(" ");
        if found != expected {
            wrong.push(format!("{name}: {found}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_is_safe() {
        let starts = [
            "",
            "void ",
            "_Z",
            "_ZN",
            "_Z1fI",
            "Cijk_",
            "nvjet_",
            "triton_",
            "cutlass::Kernel<",
            "Marlin<",
        ];
        let parts = [
            "", "é", "<", ">", "(", ")", "::", "_", "9", "1é", "1aI", "P", "Functor<",
        ];
        let mut names = vec![
            "é<(".repeat(250_000),
            format!("_Z1f{}", "P".repeat(1_000_000)),
        ];
        for start in starts {
            for part in parts {
                names.push(format!("{start}{part}"));
                names.push(format!("{start}{}", part.repeat(40)));
            }
        }
        let titles = kernel_titles(&names.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(titles.iter().all(|title| title.chars().count() <= 56));
        assert_eq!(kernel_facts("").family, Family::Other);
    }
}
