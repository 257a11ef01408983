//! Holds each CPU kernel to its reference.

use burn::Tensor;
use burn::tensor::{Device, TensorData};
use emberloom_core::{Result, Seed};

use super::cpu::{Cpu, Isa};
use super::{Implementation, Kernels};
use crate::{Precision, read_floats, widened};

/// Below, at and above a vector, a tile and a task.
pub(super) const AWKWARD: [[usize; 2]; 7] =
    [[1, 1], [2, 3], [5, 16], [7, 17], [64, 63], [65, 100], [131, 257]];

/// Shares of a result's largest value. One rounding to bf16 makes up to 0.4%.
const TOLERANCE: f32 = 2e-5;
const BF16_TOLERANCE: f32 = 3e-2;

pub(super) fn random(shape: [usize; 2], seed: u64) -> Tensor<2> {
    let mut random = Seed::new(seed).random();
    let values: Vec<f32> = (0..shape[0] * shape[1]).map(|_| random.normal() as f32).collect();
    Tensor::from_data(TensorData::new(values, shape), &Device::flex())
}

pub(super) fn vector(row: Tensor<2>) -> Tensor<1> {
    row.squeeze_dim(0)
}

/// Checks `operation`'s result, and its gradient for each random input of the given shapes.
///
/// Whatever it passes through [`Kernels::lowered`] is checked in bf16 too.
pub(super) fn check_gradients<const N: usize>(
    shapes: [[usize; 2]; N],
    operation: impl Fn(&Kernels, [Tensor<2>; N]) -> Result<Tensor<2>> + Sync,
) {
    check(format!("{shapes:?}"), |kernels| {
        let inputs: [_; N] =
            std::array::from_fn(|at| random(shapes[at], at as u64).autodiff().require_grad());
        let output = widened(operation(kernels, inputs.clone())?);
        let upstream = random(output.dims(), 99).autodiff();
        let gradients = (output.clone() * upstream).sum().backward();
        let gradients =
            inputs.iter().map(|input| input.grad(&gradients).expect("each input has a gradient"));
        Ok([output.inner()].into_iter().chain(gradients).collect())
    });
}

/// Checks that on each instruction set, `run` comes close to what it gives with the references, and
/// gives the same bits on 1 thread and on 3.
pub(super) fn check(case: String, run: impl Fn(&Kernels) -> Result<Vec<Tensor<2>>> + Sync) {
    let values = |kernels: &Kernels, threads| -> Vec<Vec<f32>> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| {
            run(kernels).unwrap().into_iter().map(|tensor| read_floats(tensor).unwrap()).collect()
        })
    };
    let expected = values(&Kernels::new().reference(), 1);
    for isa in Isa::available() {
        for (precision, tolerance) in
            [(Precision::F32, TOLERANCE), (Precision::Bf16, BF16_TOLERANCE)]
        {
            let kernels = Kernels { cpu: Some(Cpu::new(isa)), precision, ..Kernels::new() };
            let (found, case) = (values(&kernels, 1), format!("{case} on {isa} in {precision}"));
            assert_eq!(kernels.used().into_values().next(), Some(Implementation::Cpu));
            for (tensor, (found, expected)) in found.iter().zip(&expected).enumerate() {
                assert_within(tolerance, found, expected, &format!("{case}, result {tensor}"));
            }
            assert!(values(&kernels, 3) == found, "{case} depends on the number of threads");
        }
    }
}

pub(super) fn assert_close(found: &[f32], expected: &[f32], case: &str) {
    assert_within(TOLERANCE, found, expected, case);
}

fn assert_within(share: f32, found: &[f32], expected: &[f32], case: &str) {
    assert_eq!(found.len(), expected.len(), "{case}");
    let tolerance = share * expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
    for (at, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance,
            "{case}, element {at}: {found} is not {expected}"
        );
    }
}
