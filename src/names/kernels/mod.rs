//! What a GPU kernel does, from its name alone. Each library's naming scheme stands in its own file.
//!
//! The tables see a [`Signature`]'s subject: the demangled name without its return type, its parameters, or a launcher
//! that only wraps the real kernel.

mod aiter;
mod aten;
mod cublas;
mod cudnn;
pub(super) mod demangle;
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
        /// Prepares or finishes a product, and multiplies nothing itself.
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
    /// Of a product, the type in which it multiplies. TF32 counts as fp32.
    pub dtype: Option<Dtype>,
    /// Only for kernels that compute products.
    pub uses_matrix_units: Option<bool>,
}

type ReadDtype = fn(&str) -> Option<Dtype>;

/// In each table, the first row that fits decides.
struct Library {
    classes: &'static [(Family, Option<Role>, Pattern)],
    /// For names whose first type is absent, encoded or misleading.
    dtypes: &'static [(Pattern, ReadDtype)],
    matrix_units: &'static [(bool, Pattern)],
}

impl Library {
    const EMPTY: Self = Self {
        classes: &[],
        dtypes: &[],
        matrix_units: &[],
    };
}

/// Attention and convolutions come before plain products, because their names speak of GEMMs too.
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

fn facts_of(signature: &Signature) -> KernelFacts {
    let subject = signature.subject();
    let name = Name::new(subject);
    let class = LIBRARIES
        .iter()
        .flat_map(|library| library.classes)
        .find(|row| row.2.matches(&name));
    let (family, role) = class.map_or((Family::Other, None), |row| (row.0, row.1));
    let multiplies = family.is_product() && matches!(role, None | Some(Role::Experts));
    let dtype = match LIBRARIES
        .iter()
        .flat_map(|library| library.dtypes)
        .find(|row| row.0.matches(&name))
    {
        Some((_, read)) => read(subject),
        // A product's arguments also name its output and scales; a quantiser's own name tells only its output.
        None if multiplies => {
            dtypes::in_function(subject).or_else(|| dtypes::in_arguments(subject))
        }
        None => dtypes::in_arguments(subject).or_else(|| dtypes::in_function(subject)),
    };
    let mut units = LIBRARIES.iter().flat_map(|library| library.matrix_units);
    let uses_matrix_units = if multiplies {
        units.find(|row| row.1.matches(&name)).map(|row| row.0)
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

/// Each line is all that is known, then ` | ` and a real name with fewer arguments.
#[cfg(test)]
fn check(table: &str) {
    let wrong = table
        .lines()
        .filter(|line| !line.trim().is_empty())
        .filter_map(|line| {
            let (expected, name) = line.trim().split_once(" | ").unwrap();
            let facts = kernel_facts(name);
            let units = facts
                .uses_matrix_units
                .map(|uses| if uses { "matrix" } else { "vector" });
            let known = [
                Some(facts.family.name()),
                facts.role.map(Role::name),
                facts.dtype.map(Dtype::name),
                units,
            ];
            let found = known.into_iter().flatten().collect::<Vec<_>>().join(" ");
            (found != expected).then(|| format!("{name}: {found}, not {expected}\n"))
        });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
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
        let names: Vec<String> = (starts
            .iter()
            .flat_map(|start| parts.map(|part| (start, part))))
        .flat_map(|(start, part)| [1, 40].map(|times| format!("{start}{}", part.repeat(times))))
        .chain([
            "é<(".repeat(250_000),
            format!("_Z1f{}", "P".repeat(1_000_000)),
        ])
        .collect();
        let titles = kernel_titles(&names.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(titles.iter().all(|title| title.chars().count() <= 56));
        assert_eq!(kernel_facts("").family, Family::Other);
    }
}
