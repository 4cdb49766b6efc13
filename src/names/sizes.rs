//! What a kernel's name and launch geometry say of its size, where no shapes were recorded.
//!
//! Where versions of a library share a name, the smallest of their sizes is taken. As with recorded
//! shapes, each operand counts: a tensor that is passed twice is read twice.

/// The least that a kernel reads and writes, in bytes. A true lower bound: never above the real traffic.
pub(crate) fn least_traffic(
    kernel: &str,
    grid: Option<[u32; 3]>,
    block: Option<[u32; 3]>,
) -> Option<u64> {
    let (name, arguments) = template(kernel)?;
    if let Some(name) = name.strip_prefix("deep_gemm::") {
        return weights(name, &arguments);
    }
    let ([blocks, 1, 1], [threads, 1, 1]) = (grid?, block?) else {
        return None;
    };
    // Some ROCm traces have the threads of a block under `grid`, and those of the whole launch under `block`.
    if blocks >= 128 && threads.is_multiple_of(blocks) {
        return None;
    }
    let (per_thread, bytes) = elementwise(name.strip_prefix("at::native::")?, &arguments)?;
    // The last block may hold a single element.
    let full_threads = u64::from(blocks.checked_sub(1)?) * u64::from(threads);
    let elements = full_threads.checked_mul(per_thread)?.checked_add(1)?;
    // ATen splits what 32 bits cannot index, so a larger grid does not count blocks.
    i32::try_from(elements).ok()?;
    elements.checked_mul(bytes)
}

/// The number of a product's weights, where its kernel's name gives it.
pub(crate) fn weights_of(kernel: &str) -> Option<u64> {
    let (name, arguments) = template(kernel)?;
    weights(name.strip_prefix("deep_gemm::")?, &arguments)
}

/// DeepGEMM compiles N and K into the kernel, and its weights take a byte each. M is not known.
fn weights(name: &str, arguments: &[&str]) -> Option<u64> {
    // Only the plain product: the groups of a masked one may all be empty, and then it reads no weights.
    if !arguments.contains(&"(deep_gemm::GemmType)0") {
        return None;
    }
    let numbers: Vec<u64> = arguments
        .iter()
        .filter_map(|number| number.strip_suffix('u')?.parse().ok())
        .collect();
    let (("fp8_gemm_kernel", [n, k, ..]) | ("sm90_fp8_gemm_1d2d_impl", [_, n, k, ..])) =
        (name, &numbers[..])
    else {
        return None;
    };
    // A size that is not compiled in is zero.
    n.checked_mul(*k).filter(|&bytes| bytes > 0)
}

/// Elements for each thread and bytes for each element, from the launches in ATen's `CUDALoops.cuh`.
fn elementwise(name: &str, arguments: &[&str]) -> Option<(u64, u64)> {
    const FEWEST_PER_THREAD: u64 = 4;
    let (per_thread, functor, is_dense, may_cast) = match (name, arguments) {
        // Since PyTorch 2.7 a thread takes 8 or 16 elements, but only a wide vector shows it in the name.
        ("vectorized_elementwise_kernel", [vector, functor, ..]) => (
            FEWEST_PER_THREAD.max(vector.parse().ok()?),
            *functor,
            true,
            false,
        ),
        ("unrolled_elementwise_kernel", [functor, rest @ ..]) => {
            let has = |word| rest.iter().any(|argument| argument.contains(word));
            (
                FEWEST_PER_THREAD,
                *functor,
                has("TrivialOffsetCalculator<"),
                !has("StoreWithoutCast"),
            )
        }
        ("elementwise_kernel" | "elementwise_kernel_manual_unroll", [_, per_thread, launcher]) => {
            let (launcher, functor) = template(launcher)?;
            let may_cast = match launcher {
                "at::native::gpu_kernel_impl_nocast" => false,
                // Older versions launch both kinds from here, but never a cast with two elements a thread.
                "at::native::gpu_kernel_impl" => *per_thread != "2",
                _ => return None,
            };
            (per_thread.parse().ok()?, *functor.first()?, false, may_cast)
        }
        _ => return None,
    };
    let (mut inputs, mut output) = operands(functor)?;
    if may_cast {
        // The tensors' own types are not in the name, except that a copy is named for its destination.
        inputs.fill(1);
        if !functor.contains("direct_copy_kernel_cuda") {
            output = 1;
        }
    }
    // An input with strides may be one broadcast number.
    Some((
        per_thread,
        output + if is_dense { inputs.iter().sum() } else { 0 },
    ))
}

/// A lambda's name has no result. In these functions it is as wide as the widest argument.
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
fn operands(functor: &str) -> Option<(Vec<u64>, u64)> {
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
    let widths: Vec<u64> = template(functor)?.1.into_iter().map_while(width).collect();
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

/// The name before the first `<`, and the arguments up to its `>`.
fn template(text: &str) -> Option<(&str, Vec<&str>)> {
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
