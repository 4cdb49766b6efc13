//! What a kernel's name and launch geometry say of its size, where no shapes were recorded.
//!
//! The result is a true lower bound on the kernel's memory traffic. For example, ATen's vectorised
//! kernel for adding two bf16 tensors says in its name that each thread takes 8 elements. With 100
//! blocks of 128 threads, it handles more than 99 × 128 × 8 elements, at 2 + 2 + 2 bytes each.
//!
//! Where versions of a library share a name, the smallest of their sizes is taken. As with recorded
//! shapes, each operand counts: a tensor that is passed twice is read twice.

/// No version of ATen gives a thread of its dense elementwise kernels fewer elements than this.
const MIN_ELEMENTS_PER_THREAD: u64 = 4;

/// A number under `grid` that is at least this large could really be the threads of a block.
const MIN_THREADS_PER_BLOCK: u32 = 128;

/// The fewest bytes that a kernel can have read and written.
pub(crate) fn least_traffic(
    kernel: &str,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
) -> Option<u64> {
    let (name, arguments) = split_template(kernel)?;
    if let Some(name) = name.strip_prefix("deep_gemm::") {
        return deep_gemm_weights(name, &arguments);
    }
    let [blocks, 1, 1] = grid? else {
        return None;
    };
    let [threads, 1, 1] = block? else {
        return None;
    };
    // Some ROCm traces have the threads of a block under `grid`, and those of the whole launch
    // under `block`. A launch that could be such a one gives no bound.
    if blocks >= MIN_THREADS_PER_BLOCK && threads.is_multiple_of(blocks) {
        return None;
    }
    let kernel = ElementwiseKernel::parse(name.strip_prefix("at::native::")?, &arguments)?;
    // The last block may hold a single element.
    let threads_in_full_blocks = u64::from(blocks.checked_sub(1)?) * u64::from(threads);
    let elements = threads_in_full_blocks
        .checked_mul(kernel.elements_per_thread)?
        .checked_add(1)?;
    // ATen splits what 32 bits cannot index, so a larger grid does not count blocks.
    if elements > i32::MAX as u64 {
        return None;
    }
    elements.checked_mul(kernel.bytes_per_element()?)
}

/// The number of a matmul's weights, where its kernel's name gives it.
pub(crate) fn weights_of(kernel: &str) -> Option<u64> {
    let (name, arguments) = split_template(kernel)?;
    deep_gemm_weights(name.strip_prefix("deep_gemm::")?, &arguments)
}

/// Among how many ranks an engine's own all-reduce runs, where its kernel's name gives that, as in
/// `vllm::cross_device_reduce_1stage<__nv_bfloat16, 4>`.
pub(crate) fn ranks_of_all_reduce(kernel: &str) -> Option<u64> {
    let (name, arguments) = split_template(kernel)?;
    if !name.contains("cross_device_reduce") {
        return None;
    }
    arguments.get(1)?.parse().ok()
}

/// DeepGEMM compiles N and K into the kernel, and its weights take a byte each. M is not known.
fn deep_gemm_weights(name: &str, arguments: &[&str]) -> Option<u64> {
    // Only the plain matmul counts. The groups of a masked one may all be empty, and then it reads
    // no weights.
    if !arguments.contains(&"(deep_gemm::GemmType)0") {
        return None;
    }
    let numbers: Vec<u64> = arguments
        .iter()
        .filter_map(|number| number.strip_suffix('u')?.parse().ok())
        .collect();
    let weights = match (name, &numbers[..]) {
        ("fp8_gemm_kernel", [n, k, ..]) | ("sm90_fp8_gemm_1d2d_impl", [_, n, k, ..]) => {
            n.checked_mul(*k)?
        }
        _ => return None,
    };
    // A size that is not compiled in is zero.
    if weights == 0 { None } else { Some(weights) }
}

/// One of the kernels that ATen's `CUDALoops.cuh` launches, as its template arguments describe it.
struct ElementwiseKernel<'a> {
    elements_per_thread: u64,
    /// The C++ type of the function that is applied to each element.
    functor: &'a str,
    /// Whether all operands are contiguous.
    is_dense: bool,
    /// Whether the tensors may have other types than the functor, and are cast on the way.
    may_cast: bool,
}

impl<'a> ElementwiseKernel<'a> {
    fn parse(name: &str, arguments: &[&'a str]) -> Option<Self> {
        match (name, arguments) {
            ("vectorized_elementwise_kernel", [vector_width, functor, ..]) => Some(Self {
                // Since PyTorch 2.7 a thread takes 8 or 16 elements, but only a wide vector shows
                // it in the name.
                elements_per_thread: MIN_ELEMENTS_PER_THREAD.max(vector_width.parse().ok()?),
                functor,
                is_dense: true,
                may_cast: false,
            }),
            ("unrolled_elementwise_kernel", [functor, helpers @ ..]) => {
                let uses = |name| helpers.iter().any(|helper| helper.contains(name));
                Some(Self {
                    elements_per_thread: MIN_ELEMENTS_PER_THREAD,
                    functor,
                    is_dense: uses("TrivialOffsetCalculator<"),
                    may_cast: !uses("StoreWithoutCast"),
                })
            }
            (
                "elementwise_kernel" | "elementwise_kernel_manual_unroll",
                [_, per_thread, launcher],
            ) => Self::with_strides(per_thread, launcher),
            _ => None,
        }
    }

    fn with_strides(per_thread: &str, launcher: &'a str) -> Option<Self> {
        let (launcher, launcher_arguments) = split_template(launcher)?;
        let may_cast = match launcher {
            "at::native::gpu_kernel_impl_nocast" => false,
            // Older versions launch both kinds from here, but never a cast with two elements for
            // each thread.
            "at::native::gpu_kernel_impl" => per_thread != "2",
            _ => return None,
        };
        Some(Self {
            elements_per_thread: per_thread.parse().ok()?,
            functor: launcher_arguments.first()?,
            is_dense: false,
            may_cast,
        })
    }

    /// The fewest bytes that are read and written for each element of the output.
    fn bytes_per_element(&self) -> Option<u64> {
        let (mut inputs, mut output) = operand_widths(self.functor)?;
        if self.may_cast {
            // The tensors' own types are not in the name, so each may be one byte wide. Only a copy
            // is named for the type of its destination.
            inputs.fill(1);
            if !self.functor.contains("direct_copy_kernel_cuda") {
                output = 1;
            }
        }
        if self.is_dense {
            Some(output + inputs.iter().sum::<u64>())
        } else {
            // An input with strides may be one number that is broadcast.
            Some(output)
        }
    }
}

/// A lambda's name does not give its result's type. In these functions, the result is as wide as
/// the widest argument.
const KEEP_THEIR_TYPE: &[&str] = &[
    "GeluBackwardCUDAKernelImpl",
    "GeluCUDAKernelImpl",
    "addcmul_cuda_kernel",
    "clamp_min_scalar_kernel_impl",
    "direct_copy_kernel_cuda",
    "exp_kernel_cuda",
    "launch_clamp_scalar",
    "lerp_scalar_kernel",
    "log_kernel_cuda",
    "masked_fill_kernel",
    "nan_to_num_kernel_cuda",
    "neg_kernel_cuda",
    "pow_tensor_scalar_kernel_impl",
    "rsqrt_kernel_cuda",
    "sigmoid_backward_kernel_cuda",
    "sigmoid_kernel_cuda",
    "silu_kernel",
    "sqrt_kernel_cuda",
    "tanh_backward_kernel_cuda",
    "tanh_kernel_cuda",
    "threshold_kernel_impl",
    "where_kernel_impl",
];

/// The widths of a functor's inputs and of its output, in bytes.
fn operand_widths(functor: &str) -> Option<(Vec<u64>, u64)> {
    let name = functor.replace("(anonymous namespace)::", "");
    let name = name.split(['<', '(']).next()?.rsplit("::").next()?;
    if functor.ends_with('}') {
        let (arguments, _) = functor.rsplit_once("{lambda(")?.1.split_once(')')?;
        let inputs: Vec<u64> = arguments.split(", ").map(width).collect::<Option<_>>()?;
        let output = match name {
            "bfloat16_copy_kernel_cuda" | "float16_copy_kernel_cuda" => 2,
            _ if KEEP_THEIR_TYPE.contains(&name) => *inputs.iter().max()?,
            _ => 1,
        };
        return Some((inputs, output));
    }
    let (_, types) = split_template(functor)?;
    let widths: Vec<u64> = types.into_iter().map_while(width).collect();
    Some(match (name, &widths[..]) {
        ("BinaryFunctor", &[a, b, output]) => (vec![a, b], output),
        // The other operand is a scalar.
        ("AUnaryFunctor", &[_, input, output]) | ("BUnaryFunctor", &[input, _, output]) => {
            (vec![input], output)
        }
        ("CUDAFunctor_add" | "AddFunctor", &[each, ..]) => (vec![each; 2], each),
        ("CUDAFunctorOnSelf_add" | "MulScalarFunctor", &[each, ..]) => (vec![each], each),
        ("FillFunctor", &[output]) => (Vec::new(), output),
        _ => return None,
    })
}

fn width(type_name: &str) -> Option<u64> {
    Some(match type_name {
        "bool" | "signed char" | "unsigned char" => 1,
        "c10::BFloat16" | "c10::Half" | "short" => 2,
        "float" | "int" => 4,
        "c10::complex<float>" | "double" | "long" => 8,
        "c10::complex<double>" => 16,
        _ => return None,
    })
}

/// Splits `void f<a, g<b>>(…)` into `f` and the template arguments `a` and `g<b>`.
fn split_template(text: &str) -> Option<(&str, Vec<&str>)> {
    let (name, rest) = text.trim_start_matches("void ").split_once('<')?;
    let mut arguments = Vec::new();
    let mut start = 0;
    let mut depth = 0_usize;
    for (at, byte) in rest.bytes().enumerate() {
        match byte {
            b',' | b'>' if depth == 0 => {
                arguments.push(rest.get(start..at)?.trim());
                if byte == b'>' {
                    return Some((name, arguments));
                }
                start = at + 1;
            }
            b'<' | b'(' => depth += 1,
            b'>' | b')' => depth = depth.checked_sub(1)?,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADD: &str = "void at::native::vectorized_elementwise_kernel<8, at::native::CUDAFunctor_add<c10::BFloat16>, \
        std::array<char*, 3ul> >(int, at::native::CUDAFunctor_add<c10::BFloat16>, std::array<char*, 3ul>)";
    const STRIDED_ADD: &str = "void at::native::elementwise_kernel<128, 2, void at::native::gpu_kernel_impl_nocast<\
        at::native::CUDAFunctor_add<float> >(at::TensorIteratorBase&, at::native::CUDAFunctor_add<float> const&)::\
        {lambda(int)#1}>";
    const GELU: &str = "void at::native::vectorized_elementwise_kernel<4, at::native::GeluCUDAKernelImpl(\
        at::TensorIteratorBase&, at::native::GeluType)::{lambda()#2}::operator()() const::{lambda()#4}::operator()() \
        const::{lambda(c10::BFloat16)#1}, std::array<char*, 2ul> >";
    const CAST: &str = "void at::native::unrolled_elementwise_kernel<at::native::direct_copy_kernel_cuda(\
        at::TensorIteratorBase&)::{lambda()#3}::operator()() const::{lambda()#7}::operator()() const::\
        {lambda(float)#1}, std::array<char*, 2ul>, 4, TrivialOffsetCalculator<1, unsigned int>, \
        TrivialOffsetCalculator<1, unsigned int>, at::native::memory::LoadWithCast<1>, \
        at::native::memory::StoreWithCast<1> >";
    const GEMM: &str = "void deep_gemm::fp8_gemm_kernel<7168u, 2048u, 64u, 56u, 128u, 1u, 8u, 128u, 128u, 1u, true, \
        (deep_gemm::GemmType)0>";

    fn launched(kernel: &str, blocks: u32, threads: u32) -> Option<u64> {
        least_traffic(kernel, Some([blocks, 1, 1]), Some([threads, 1, 1]))
    }

    #[test]
    fn real_launches() {
        // Each is its tensor, less all but one element of the last block.
        assert_eq!(
            launched(ADD, 37728, 128),
            Some((50304 * 768 - 1023) * (2 + 2 + 2))
        );
        assert_eq!(
            launched(GELU, 4728, 128),
            Some((4 * 197 * 3072 - 511) * (2 + 2))
        );
        assert_eq!(
            launched(CAST, 17888, 128),
            Some((16 * 559 * 1024 - 511) * (1 + 4))
        );
        assert_eq!(
            launched(STRIDED_ADD, 1_064_960, 128),
            Some((1_064_960 * 256 - 255) * 4)
        );
        assert_eq!(least_traffic(GEMM, None, None), Some(7168 * 2048));
    }

    #[test]
    fn what_could_be_less_has_no_bound() {
        assert_eq!(
            least_traffic(&GEMM.replace("GemmType)0", "GemmType)2"), None, None),
            None
        );
        assert_eq!(least_traffic(ADD, None, None), None);
        for (blocks, threads) in [
            (256, 262_144),
            (256, 256),
            (0, 128),
            (u32::MAX, 128),
            (u32::MAX, u32::MAX - 1),
        ] {
            assert_eq!(launched(ADD, blocks, threads), None);
        }
        for kernel in [GELU, CAST, STRIDED_ADD, GEMM, "é<é,>é)>"] {
            assert!(
                kernel
                    .char_indices()
                    .all(|(end, _)| launched(&kernel[..end], 9, 128).is_none())
            );
        }
    }
}
