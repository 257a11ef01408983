use std::str::FromStr;
use std::{env, fmt};

use burn::Tensor;
use burn::tensor::Device;
use emberloom_core::{Error, ErrorKind, Result, unwind};
use serde::{Deserialize, Serialize};

use super::read_floats;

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
