use std::str::FromStr;
use std::{env, fmt};

use burn::Tensor;
use burn::backend::DispatchDevice;
use burn::tensor::kind::Basic;
use burn::tensor::{DType, Device, TensorData, Transaction};
use emberloom_core::{Error, ErrorKind, Result, machine_memory, unwind};
use serde::{Deserialize, Serialize};

use crate::out_of_memory::{EXHAUSTED, is_out_of_memory};
use crate::profile::count_read_back;

/// Where Open MPI, MPICH and Slurm's `srun` give a process's number on its machine. Slurm's comes
/// last, since `mpirun` inside a job hands the same one down to all its ranks.
const LOCAL_RANKS: [&str; 3] = ["OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"];

/// Where to compute.
///
/// Prefer it to Burn's `Device::default()`, which panics in a CUDA build on a machine with no driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DeviceChoice {
    /// A CUDA GPU, or else a discrete Vulkan GPU, or else the CPU.
    #[default]
    Auto,
    /// All cores. `RAYON_NUM_THREADS` limits them.
    Cpu,
    /// An NVIDIA GPU of those that `CUDA_VISIBLE_DEVICES` allows: the ranks on a machine take them
    /// in turn, and a single process takes the first. Needs the `cuda` feature.
    Cuda,
    /// The first Vulkan device, discrete GPUs before others. Needs the `vulkan` feature.
    Vulkan,
}

impl DeviceChoice {
    /// Finds the device and runs a small computation on it.
    ///
    /// [`Auto`](Self::Auto) passes over a GPU that fails this, with a warning.
    pub fn open(self) -> Result<Device> {
        let (found, needs) = match self {
            Self::Auto => return Ok(first_working_gpu().unwrap_or_else(Device::flex)),
            Self::Cpu => return Ok(Device::flex()),
            Self::Cuda => (cuda_devices(), "an NVIDIA GPU and its driver"),
            Self::Vulkan => (vulkan_devices(false), "a Vulkan driver"),
        };
        let refuse =
            |why| Error::new(ErrorKind::Device, format!("the device is {self}, but {why}"));
        let found = found.ok_or_else(|| {
            refuse(format!("this program was built without it; add `--features {self}`"))
        })?;
        let none = || refuse(format!("none was found; it needs {needs}, or choose the device cpu"));
        probe(self, found.into_iter().next().ok_or_else(none)?)
    }
}

fn first_working_gpu() -> Option<Device> {
    let first = |choice, found: Option<Vec<Device>>| {
        probe(choice, found?.into_iter().next()?)
            .inspect_err(|error| tracing::warn!("{error}"))
            .ok()
    };
    first(DeviceChoice::Cuda, cuda_devices())
        .or_else(|| first(DeviceChoice::Vulkan, vulkan_devices(true)))
}

/// A GPU compiles its kernels on first use, so that is when a missing compiler shows.
fn probe(choice: DeviceChoice, device: Device) -> Result<Device> {
    let compute = || match read_floats(
        Tensor::<1>::from_data([1.0f32, 2.0], &device).mul_scalar(2).sum(),
    )?[..]
    {
        [6.0] => Ok(()),
        ref sum => Err(Error::data(format!("2 + 4 came to {sum:?}"))),
    };
    let advice = match choice {
        DeviceChoice::Cuda => "; it needs NVRTC, and CUDA's headers in $CUDA_PATH/include",
        _ => "",
    };
    match unwind::catch(compute) {
        Ok(()) => Ok(device),
        Err(why) => Err(Error::new(
            ErrorKind::Device,
            format!("the {choice} device does not work ({why}){advice}"),
        )),
    }
}

/// This rank's own comes first. `None` in a build without the backend.
fn cuda_devices() -> Option<Vec<Device>> {
    let found = cfg_select! {
        feature = "cuda" => { Some(enumerate(burn::tensor::DeviceType::Cuda)) }
        _ => { None }
    };
    found.map(|gpus| own_first(gpus, |name| env::var(name).ok()))
}

/// `gpus`, from the one that falls to this rank by the launcher's `variable`s.
fn own_first<T>(mut gpus: Vec<T>, variable: impl Fn(&str) -> Option<String>) -> Vec<T> {
    let local_rank = LOCAL_RANKS.iter().find_map(|name| variable(name)?.parse::<usize>().ok());
    let own = local_rank.and_then(|rank| rank.checked_rem(gpus.len()));
    gpus.rotate_left(own.unwrap_or(0));
    gpus
}

/// `None` in a build without the backend.
#[cfg_attr(not(feature = "vulkan"), expect(unused_variables))]
fn vulkan_devices(only_discrete: bool) -> Option<Vec<Device>> {
    cfg_select! {
        feature = "vulkan" => {{
            let found = enumerate(burn::tensor::DeviceType::Vulkan);
            let discrete = Device::vulkan(burn::tensor::DeviceKind::DiscreteGpu(0));
            Some(if found.contains(&discrete) { vec![discrete] } else if only_discrete { Vec::new() } else { found })
        }}
        _ => { None }
    }
}

#[cfg(feature = "gpu")]
fn enumerate(kind: burn::tensor::DeviceType) -> Vec<Device> {
    unwind::catch(|| Ok(Device::enumerate(kind).into_vec())).unwrap_or_default()
}

pub(crate) fn is_cpu(device: &Device) -> bool {
    matches!(device.clone().without_autodiff().as_dispatch(), DispatchDevice::Flex(_))
}

#[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
pub(crate) fn is_gpu(device: &Device) -> bool {
    cfg_select! {
        feature = "gpu" => { matches!(device.clone().without_autodiff().as_dispatch(), DispatchDevice::Cube(_)) }
        _ => { false }
    }
}

#[cfg(feature = "gpu")]
pub(crate) fn gpu_client(device: &Device) -> Option<cubecl::client::Client> {
    match device.clone().without_autodiff().as_dispatch() {
        DispatchDevice::Cube(device) => Some(device.client()),
        _ => None,
    }
}

/// A GPU's bytes of memory, or a CPU's machine's, if the system tells.
pub fn device_memory(device: &Device) -> Option<u64> {
    if is_cpu(device) {
        return machine_memory();
    }
    cfg_select! {
        feature = "gpu" => { gpu_client(device)?.properties().memory.max_memory() }
        _ => { None }
    }
}

/// Whether it is a GPU with tensor cores for `dtype`.
#[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
pub(crate) fn has_tensor_cores(device: &Device, dtype: DType) -> bool {
    cfg_select! {
        feature = "gpu" => {{
            let element = burn::backend::cubecl::dtype_to_storage_type(dtype);
            gpu_client(device).is_some_and(|client| client.features().matmul.cmma.iter().any(|mma| mma.a_type == element))
        }}
        _ => { false }
    }
}

/// A device's name for people, such as `cpu (AVX2, 8 threads)`.
pub fn describe_device(device: &Device) -> String {
    if is_cpu(device) {
        return format!(
            "cpu ({}, {} threads)",
            crate::kernels::Isa::chosen_or_fastest(),
            rayon::current_num_threads()
        );
    }
    #[cfg(feature = "gpu")]
    if let Some(identity) = device.identity() {
        return format!("gpu ({})", identity.name);
    }
    format!("{device:?}")
}

/// Waits for a tensor, and copies it to the host.
pub fn read_floats<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>> {
    count_read_back(&tensor.device());
    tensor.try_into_vec_as().map_err(failed)
}

/// As [`read_floats`] for each of `tensors`, but it waits only once, and launches no kernel.
pub fn read_all_floats(tensors: Vec<Tensor<1>>) -> Result<Vec<Vec<f32>>> {
    let Some(first) = tensors.first() else { return Ok(Vec::new()) };
    count_read_back(&first.device());
    let all = tensors.into_iter().fold(Transaction::default(), Transaction::register);
    Ok(all.try_execute().map_err(failed)?.iter().map(|data| data.iter().collect()).collect())
}

/// As [`read_floats`], for any kind of tensor, and in its own type.
pub(crate) fn read_data<const D: usize, K: Basic>(tensor: Tensor<D, K>) -> Result<TensorData> {
    count_read_back(&tensor.device());
    tensor.try_into_data().map_err(failed)
}

pub(crate) fn failed(cause: impl fmt::Display) -> Error {
    let message = format!("the device failed: {cause}");
    Error::new(ErrorKind::Device, if is_out_of_memory(&message) { EXHAUSTED } else { &message })
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Auto => "auto",
            Self::Cpu => "cpu",
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
        })
    }
}

impl FromStr for DeviceChoice {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        emberloom_core::choose(
            "the device",
            name,
            [Self::Auto, Self::Cpu, Self::Cuda, Self::Vulkan],
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ranks_on_a_machine_take_its_gpus_in_turn() {
        let own = |gpus: usize, variables: &[(&str, &str)]| {
            let variable =
                |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
            own_first(Vec::from_iter(0..gpus), variable).first().copied()
        };
        assert_eq!(own(4, &[]), Some(0));
        for name in LOCAL_RANKS {
            assert_eq!(own(4, &[(name, "2")]), Some(2));
            assert_eq!(own(4, &[(name, "5")]), Some(1));
            assert_eq!(own(1, &[(name, "3")]), Some(0));
            assert_eq!(own(0, &[(name, "3")]), None);
            assert_eq!(own(4, &[(name, "")]), Some(0));
        }
        assert_eq!(own(4, &[("SLURM_LOCALID", "0"), ("OMPI_COMM_WORLD_LOCAL_RANK", "3")]), Some(3));
    }
}
