mod in_memory;
mod measured;
mod split;
mod subset;

pub use in_memory::InMemory;
pub use measured::Measured;
pub use split::Split;
pub use subset::Subset;
