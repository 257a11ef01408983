use std::hint::black_box;
use std::time::{Duration, Instant};

use super::Isa;
use super::cpu::{Lanes, vectorize};

/// Enough to keep two pipelines of any latency full, and few enough for 16 registers.
const CHAINS: usize = 12;
/// Between two looks at the clock.
const ROUNDS: usize = 1 << 13;
const TRIAL: Duration = Duration::from_millis(2);
const TRIALS: usize = 9;

/// The f32 operations a second that all threads together reach on nothing but multiply-adds.
///
/// It is the best of a few trials, since other work on the machine can only lower one.
pub(crate) fn cpu_peak() -> f64 {
    let isa = Isa::chosen_or_fastest();
    let trial = |_| {
        // One clock for all, since more threads than cores take turns.
        let start = Instant::now();
        let operations = rayon::broadcast(|_| {
            let mut operations = 0;
            while operations == 0 || start.elapsed() < TRIAL {
                operations += vectorize!(isa, |lanes| multiply_and_add(lanes));
            }
            operations
        });
        operations.iter().sum::<usize>() as f64 / start.elapsed().as_secs_f64()
    };
    (0..TRIALS).map(trial).fold(0.0, f64::max)
}

/// Returns the number of operations.
#[inline(always)]
fn multiply_and_add<L: Lanes>(lanes: L) -> usize {
    let (factor, mut sums) = black_box((lanes.splat(0.5), [lanes.splat(1.0); CHAINS]));
    for _ in 0..ROUNDS {
        for sum in &mut sums {
            *sum = sum.mul_add(factor, factor);
        }
    }
    black_box(sums);
    2 * ROUNDS * CHAINS * L::F32_LANES
}
