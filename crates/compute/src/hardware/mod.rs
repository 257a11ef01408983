use std::fmt;
use std::str::FromStr;

use burn::tensor::Device;
use emberloom_core::{Error, Result};
use serde::Deserialize;

use crate::device::{device_memory, is_cpu};
use crate::kernels::{Isa, cpu_peak};
use crate::{Precision, describe_device};

/// Bytes a second between two devices of a machine, as assumed for estimates.
const NVLINK: f64 = 200e9;
const PCIE: f64 = 15e9;
/// More are taken for a slip.
const MOST_DEVICES: usize = 1 << 16;

/// Equal devices, each with its memory and its peak speed: one that is here, or some to plan for.
///
/// ```
/// # use emberloom_compute::{Hardware, Precision};
/// let node: Hardware = "8xA100".parse()?;
/// assert_eq!((node.count(), node.peak_flops(Precision::Bf16)), (8, Some(312e12)));
/// # Ok::<(), emberloom_core::Error>(())
/// ```
///
/// The names are `A100`, `A100-40GB`, `H100`, `H100-PCIe`, `H200`, `L40S` and `RTX4090`, in any case.
#[derive(Clone, Debug)]
pub struct Hardware {
    name: String,
    count: usize,
    is_gpu: bool,
    memory: Option<u64>,
    /// In f32, and in 16 bits.
    peaks: Option<[f64; 2]>,
    bandwidth: f64,
}

/// NVIDIA's figures, in TFLOP/s on tensor cores: without sparsity, and with sums in f32.
#[derive(Deserialize)]
struct KnownGpu {
    name: String,
    gib: u64,
    tf32: f64,
    half: f64,
    nvlink: bool,
    /// Its names in the driver, in whole, since a GPU with a longer name is often a slower one.
    drivers: Vec<String>,
}

fn known_gpus() -> Vec<KnownGpu> {
    serde_json::from_str(include_str!("gpus.json")).expect("the file is well formed")
}

impl Hardware {
    /// What `device` is. A CPU's peak is measured, which takes 20 ms, and a GPU's is known by its name.
    pub fn of(device: &Device) -> Self {
        let (name, memory) = (describe_device(device), device_memory(device));
        if is_cpu(device) {
            let peak = cpu_peak();
            let gain = if Isa::chosen_or_fastest().favours_bf16() { 2.0 } else { 1.0 };
            let peaks = Some([peak, gain * peak]);
            return Self { name, count: 1, is_gpu: false, memory, peaks, bandwidth: PCIE };
        }
        let is_it = |driver: &String| name.ends_with(&format!("({driver})"));
        let known = known_gpus().into_iter().find(|gpu| gpu.drivers.iter().any(is_it));
        let (peaks, bandwidth) =
            known.map(Self::known).map_or((None, PCIE), |it| (it.peaks, it.bandwidth));
        Self { name, count: 1, is_gpu: true, memory, peaks, bandwidth }
    }

    /// `count` GPUs of a kind that is not known by name, each with so many bytes of `memory` and so
    /// many dense operations a second in 16 bits. Half as many are assumed in f32.
    pub fn gpus(count: usize, name: &str, memory: u64, peak_flops: f64) -> Result<Self> {
        if !(peak_flops.is_finite() && peak_flops > 0.0) {
            return Err(Error::setting(
                "the peak",
                peak_flops,
                "it must be a finite number above 0",
            ));
        }
        let (name, memory) = (name.to_owned(), Some(memory));
        let peaks = Some([peak_flops / 2.0, peak_flops]);
        Self { name, count: 1, is_gpu: true, memory, peaks, bandwidth: PCIE }.times(count)
    }

    fn known(gpu: KnownGpu) -> Self {
        Self {
            name: gpu.name,
            count: 1,
            is_gpu: true,
            memory: Some(gpu.gib << 30),
            peaks: Some([gpu.tf32 * 1e12, gpu.half * 1e12]),
            bandwidth: if gpu.nvlink { NVLINK } else { PCIE },
        }
    }

    fn times(self, count: usize) -> Result<Self> {
        if !(1..=MOST_DEVICES).contains(&count) {
            let problem = format!("it must be from 1 to {MOST_DEVICES}");
            return Err(Error::setting("the number of GPUs", count, problem));
        }
        Ok(Self { count, ..self })
    }

    /// The number of devices, each of which takes one rank.
    pub fn count(&self) -> usize {
        self.count
    }

    /// False for a CPU.
    pub fn is_gpu(&self) -> bool {
        self.is_gpu
    }

    /// The bytes of one device, if they are known. A CPU has those of its machine or its container.
    pub fn memory(&self) -> Option<u64> {
        self.memory
    }

    /// The operations a second that one device reaches at best, if that is known.
    /// [`Precision::Auto`] stands for the fastest.
    pub fn peak_flops(&self, precision: Precision) -> Option<f64> {
        self.peaks.map(|[single, half]| if precision == Precision::F32 { single } else { half })
    }

    /// The bytes a second that estimates assume between two devices of one machine.
    #[doc(hidden)]
    pub fn bandwidth(&self) -> f64 {
        self.bandwidth
    }
}

/// Such as `H100` or `8xA100`.
impl FromStr for Hardware {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = |name: &str| name.to_lowercase().replace([' ', '-', '_'], "");
        let counted = text.split_once(['x', 'X']);
        let counted = counted.and_then(|(count, name)| Some((count.trim().parse().ok()?, name)));
        let (count, name) = counted.unwrap_or((1, text));
        let Some(gpu) = known_gpus().into_iter().find(|gpu| plain(&gpu.name) == plain(name)) else {
            let names = Vec::from_iter(known_gpus().into_iter().map(|gpu| gpu.name)).join(", ");
            let problem = format!("it must be like 8xA100, with one of {names}");
            return Err(Error::setting("the hardware", format!("{text:?}"), problem));
        };
        Self::known(gpu).times(count)
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.count {
            1 => f.write_str(&self.name),
            count => write!(f, "{count} x {}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hardware_is_a_name_with_or_without_a_count() {
        let read = |text: &str| match text.parse::<Hardware>() {
            Ok(hardware) => hardware.to_string(),
            Err(error) => error.to_string(),
        };
        assert_eq!(read("8xa100"), "8 x A100");
        assert_eq!(read("8 x A100"), "8 x A100");
        assert_eq!(read("RTX 4090"), "RTX4090");
        assert_eq!(read("2Xrtx4090"), "2 x RTX4090");
        assert!(read("0xH100").contains("from 1"));
        assert!(read("8xV100").contains("\"8xV100\"") && read("").contains("A100-40GB"));
    }
}
