//! Prints the peak of this CPU, which the shares in docs/performance.md are taken of.

use emberloom::{DeviceChoice, Hardware, Precision, Result};

fn main() -> Result<()> {
    let cpu = Hardware::of(&DeviceChoice::Cpu.open()?);
    let peak = cpu.peak_flops(Precision::F32).expect("a CPU's peak is measured");
    println!("{:.0} GFLOP/s in f32 on {cpu}", peak / 1e9);
    Ok(())
}
