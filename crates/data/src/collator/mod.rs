mod identity;
mod packing;
mod padding;

pub use identity::IdentityCollator;
pub use packing::PackingCollator;
pub use padding::PaddingCollator;
