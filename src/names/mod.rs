//! What a name means. Each library's spellings stand in its own file, as a table from [`Tag`] to
//! [`Pattern`] with a test on real names. Nothing above this folder knows a spelling.

mod arguments;
mod aten;
mod batch;
mod c10d;
mod collective;
mod cublas;
mod cuda;
mod cudnn;
mod deepep;
mod demangle;
mod family;
mod flash_attention;
mod groups;
mod inductor;
mod kernels;
mod name_pattern;
mod nccl;
mod pattern;
mod profiler;
mod python;
mod rocm;
mod schema;
mod sglang;
mod sizes;
mod tag;
mod tiles;
mod titles;
mod trainers;
mod variants;
mod vllm;
mod words;

pub(crate) use arguments::Arguments;
pub(crate) use aten::{
    aten_name, list_element_dtype, optimizer_passes, optimizer_states, spatial_axes, without_engine,
};
pub(crate) use batch::{BatchKind, BatchLengths, Reach, RequestBatch};
pub(crate) use collective::CollectiveKind;
pub(crate) use cuda::directed_copy;
#[cfg(feature = "nsight")]
pub(crate) use cuda::without_api_version;
pub(crate) use family::Family;
pub(crate) use groups::Purpose;
pub(crate) use kernels::{
    KernelFacts, Role, kernel_facts, kernel_function, kernel_operation, kernel_titles,
};
pub(crate) use name_pattern::NamePattern;
pub(crate) use profiler::{
    is_ascend_process, is_xla_process, order_of_rank_label, rank_in, rank_label, step_number,
};
pub(crate) use python::{
    frame_in_words, frame_source, frame_title, module_class, module_frame, module_title,
};
pub(crate) use python::{spellings_of_frame, without_folder};
pub(crate) use schema::ParameterKind;
#[cfg(test)]
pub(crate) use schema::kinds_of;
pub(crate) use sizes::{least_traffic, ranks_of_all_reduce, weights_of};
pub(crate) use tag::Tag;
pub(crate) use tiles::tile_grid_of;
pub(crate) use titles::{operation, without_noise};
pub(crate) use variants::{is_class_name, listed_name};

use crate::trace::{IdVec, NameId, Trace};
use pattern::{Name, Pattern};
use std::sync::LazyLock;

/// One library's table. A name has a tag if any of that tag's patterns matches it.
type Library = &'static [(Tag, Pattern)];

const LIBRARIES: &[Library] = &[
    aten::NAMES,
    c10d::NAMES,
    collective::NAMES,
    cublas::NAMES,
    cuda::NAMES,
    cudnn::NAMES,
    deepep::NAMES,
    flash_attention::NAMES,
    inductor::NAMES,
    nccl::NAMES,
    profiler::NAMES,
    python::NAMES,
    rocm::NAMES,
    sglang::NAMES,
    trainers::NAMES,
    vllm::NAMES,
];

/// The patterns of all libraries, indexed by their tag.
static PATTERNS: LazyLock<Vec<Vec<&Pattern>>> = LazyLock::new(|| {
    let mut by_tag: Vec<Vec<&Pattern>> = Vec::new();
    for (tag, pattern) in LIBRARIES.iter().copied().flatten() {
        let index = *tag as usize;
        if by_tag.len() <= index {
            by_tag.resize(index + 1, Vec::new());
        }
        by_tag[index].push(pattern);
    }
    by_tag
});

impl Tag {
    /// Whether any library has a pattern for this tag that matches the name.
    pub fn fits(self, name: &str) -> bool {
        self.fits_name(&Name::new(name))
    }

    /// Whether this fits any of a trace's names.
    pub fn occurs_in(self, trace: &Trace) -> bool {
        trace.symbols.names.values().any(|name| self.fits(name))
    }

    /// For each of a trace's names, whether this fits it. A sweep over events asks this once.
    pub fn among(self, trace: &Trace) -> IdVec<NameId, bool> {
        let names = trace.symbols.names.ids();
        let answers = names.select(|name| Some(self.fits(trace.name(name))));
        answers.into_iter().collect()
    }

    fn fits_name(self, name: &Name) -> bool {
        PATTERNS
            .get(self as usize)
            .is_some_and(|patterns| patterns.iter().any(|pattern| pattern.matches(name)))
    }
}

/// Each case is a real name, the tags that it must have, and those that it must not.
#[cfg(test)]
fn check(cases: &[(&str, &[Tag], &[Tag])]) {
    for &(name, has, lacks) in cases {
        for tag in has {
            assert!(tag.fits(name), "{name} should be {tag:?}");
        }
        for tag in lacks {
            assert!(!tag.fits(name), "{name} should not be {tag:?}");
        }
    }
}
