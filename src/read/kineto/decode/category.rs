//! What kind of event a category names, in each era and for each vendor.

use crate::read::nvtx::NvtxName;
use crate::trace::{GpuKind, OpKind};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Category {
    Op(OpKind),
    Launch,
    Gpu(GpuKind),
    Python,
    Memory,
    Wait,
    Overhead,
    /// Work of an accelerator that is not analysed.
    Foreign,
    /// Hardware counters, recorded instead of kernels.
    Counters,
    Other,
}

pub(crate) fn category(cat: &str, name: &str) -> Category {
    const FOREIGN: [&str; 5] = ["mtia_", "xpu_", "hpu_", "glow_", "privateuse1_"];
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
        "Operator" => Category::Op(OpKind::Operator),
        "cuda_sync" => Category::Wait,
        "overhead" => Category::Overhead,
        "cuda_profiler_range" => Category::Counters,
        "gpu_user_annotation" => Category::Other,
        _ if name == "[memory]" => Category::Memory,
        _ if FOREIGN.iter().any(|prefix| cat.starts_with(prefix)) => Category::Foreign,
        // Converters choose their own category; a copy of a range on the device's row is no operator.
        _ if !cat.to_ascii_lowercase().contains("kernel") && NvtxName::parse(name).is_some() => {
            Category::Op(OpKind::Operator)
        }
        _ => Category::Other,
    }
}
