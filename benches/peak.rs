//! The CPU's peak rate, which `docs/performance.md` holds the training speeds against.

fn main() {
    println!("{:.0} GFLOP/s in f32", emberloom::kernels::measure_cpu_peak() / 1e9);
}
