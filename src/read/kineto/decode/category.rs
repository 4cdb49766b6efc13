//! What kind of event a `cat` names, in each version of the format and for each vendor.

use crate::read::nvtx::NvtxName;
use crate::trace::{GpuKind, OpKind};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Category {
    Op(OpKind),
    /// A call of the GPU's runtime or driver, whether or not it starts a kernel.
    Launch,
    Gpu(GpuKind),
    /// A frame of the Python stack.
    Python,
    /// An allocation or a free.
    Memory,
    /// A synchronisation, as the GPU's driver reports it.
    Wait,
    /// Time that the profiler or the driver took for itself, such as to load a kernel.
    Overhead,
    /// Work of an accelerator that is not analysed.
    Foreign,
    /// Hardware counters, recorded instead of kernels.
    Counters,
    /// An event that is not analysed.
    Other,
}

/// How the categories of other accelerators start.
const FOREIGN_PREFIXES: [&str; 5] = ["mtia_", "xpu_", "hpu_", "glow_", "privateuse1_"];

/// Classifies an event by its `cat` or, where that is not a known one, by its name.
pub(super) fn category(cat: &str, name: &str) -> Category {
    match cat {
        "python_function" => Category::Python,
        "cpu_op" => Category::Op(OpKind::Operator),
        "user_annotation" => Category::Op(OpKind::Annotation),
        "cuda_runtime" | "cuda_driver" | "Runtime" | "hip_runtime" | "xpu_runtime" | "cuda_api" => {
            Category::Launch
        }
        "kernel" | "Kernel" => Category::Gpu(GpuKind::Kernel),
        "gpu_memcpy" | "Memcpy" => Category::Gpu(GpuKind::Copy),
        "gpu_memset" | "Memset" => Category::Gpu(GpuKind::Memset),
        "gpu_graph" => Category::Gpu(GpuKind::Graph),
        "Operator" => Category::Op(OpKind::Operator),
        "cuda_sync" => Category::Wait,
        "overhead" => Category::Overhead,
        "cuda_profiler_range" => Category::Counters,
        "gpu_user_annotation" => Category::Other,
        _ if name == "[memory]" => Category::Memory,
        _ if FOREIGN_PREFIXES
            .iter()
            .any(|prefix| cat.starts_with(prefix)) =>
        {
            Category::Foreign
        }
        // Tools that convert NVTX ranges choose their own category. They may repeat a range on the
        // GPU's row, under a category with "kernel" in it, and that copy is no operator.
        _ if !cat.to_ascii_lowercase().contains("kernel") && NvtxName::parse(name).is_some() => {
            Category::Op(OpKind::Operator)
        }
        _ => Category::Other,
    }
}
