//! What a device is, and what it has.

mod choice;
mod read;

use burn::backend::DispatchDevice;
use burn::tensor::{DType, Device};
use emberloom_core::machine_memory;

pub use self::choice::DeviceChoice;
pub(crate) use self::read::{failed, read_data};
pub use self::read::{read_all_floats, read_floats};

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
