//! Fast Fourier transforms, by the customary count for radix 2, whatever algorithm ran. A complex
//! signal of 1024 points takes 5·1024·10 FLOPs.

use super::Family::Other;
use super::{Cost, Count, Inputs, Nesting, Rule, Unmodeled};
use crate::trace::Tensor;

/// The FLOPs for each point in each of a transform's log2(N) stages. A real signal needs half.
const COMPLEX_FLOPS_PER_POINT: f64 = 5.0;
const REAL_FLOPS_PER_POINT: f64 = 2.5;

/// Each transform stands for the copies and the smaller transforms inside it.
pub(super) const RULES: &[Rule] = &[
    Rule::new(Other, "_fft_c2c", complex_to_complex).nested(Nesting::Everything),
    Rule::new(Other, "_fft_r2c", real_to_complex).nested(Nesting::Everything),
    Rule::new(Other, "_fft_c2r", complex_to_real).nested(Nesting::Everything),
];

/// The axes of the input that are transformed.
fn axes(op: &Inputs) -> Result<Vec<usize>, Unmodeled> {
    let x = op.input()?;
    let dims = op
        .ints("dim")
        .ok_or(Unmodeled::NotRecorded("the dims that it transforms"))?;
    if x.dims.is_empty() {
        return Err(Unmodeled::InconsistentShapes);
    }
    dims.iter().map(|&dim| x.axis(dim)).collect()
}

/// A real signal's spectrum is symmetric, so only half of the last transformed axis is kept.
fn halved_axis(axes: &[usize]) -> Result<usize, Unmodeled> {
    axes.last().copied().ok_or(Unmodeled::InconsistentShapes)
}

/// The FLOPs and the read of a transform. `signal` is the shape of the side that is not halved.
fn transform(
    x: &Tensor,
    signal: &[u64],
    axes: &[usize],
    per_point: f64,
) -> Result<Cost, Unmodeled> {
    let points = Count::of(signal).get().ok_or(Unmodeled::Overflow)?;
    let stages: f64 = axes
        .iter()
        .map(|&axis| (signal[axis].max(1) as f64).log2())
        .sum();
    let flops = (per_point * points as f64 * stages).round() as u64;
    let cost = Cost::new(
        "5·N·log2(N) for each signal of N points; half that for a real one",
        x.dtype.real(),
    );
    Ok(cost.flops(flops.into()).reads(x.stored_bytes()))
}

fn complex_to_complex(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    Ok(transform(x, &x.dims, &axes(op)?, COMPLEX_FLOPS_PER_POINT)?.writes(x.dense_bytes()))
}

fn real_to_complex(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let axes = axes(op)?;
    let mut spectrum = x.dims.clone();
    if op.flag("onesided") != Some(false) {
        let halved = halved_axis(&axes)?;
        spectrum[halved] = spectrum[halved] / 2 + 1;
    }
    Ok(transform(x, &x.dims, &axes, REAL_FLOPS_PER_POINT)?
        .writes(x.dtype.bytes(Count::of(&spectrum) * 2)))
}

fn complex_to_real(op: &Inputs) -> Result<Cost, Unmodeled> {
    let x = op.input()?;
    let axes = axes(op)?;
    let mut signal = x.dims.clone();
    signal[halved_axis(&axes)?] = op
        .size("last_dim_size")
        .ok_or(Unmodeled::NotRecorded("the length of its result"))?;
    Ok(transform(x, &signal, &axes, REAL_FLOPS_PER_POINT)?
        .writes(x.dtype.real().bytes(Count::of(&signal))))
}

#[cfg(test)]
mod tests {
    use crate::cost::testing::{check, cost};

    #[test]
    fn a_real_signal_takes_half_the_work() {
        check(&[
            (
                "_fft_c2c",
                "complex64[3,8] [1] 0 1",
                3 * 5 * 8 * 3,
                2 * 24 * 8,
            ),
            (
                "_fft_c2c",
                "complex64[4,8] [0,1] 0 1",
                5 * 32 * 5,
                2 * 32 * 8,
            ),
            ("_fft_r2c", "f32[3,8] [1] 0 1", 180, 24 * 4 + 15 * 8),
            ("_fft_r2c", "f32[3,8] [1] 0 0", 180, 24 * 4 + 24 * 8),
            ("_fft_c2r", "complex64[3,5] [1] 2 8", 180, 15 * 8 + 24 * 4),
        ]);
        assert!(cost("_fft_c2c", "complex64[3,8] ? ? ?", &[]).is_err());
    }
}
