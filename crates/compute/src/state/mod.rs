//! A module's tensors under their names, in memory and in safetensors files.

mod file;
mod named;
mod walk;

pub use file::{TensorFile, write_tensors};
pub use named::{NamedTensor, load_module, module_tensors};
pub use walk::{Mapper, Visitor, map_module, visit_module};
