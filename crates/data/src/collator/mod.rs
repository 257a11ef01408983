mod identity;
mod image;
mod packing;
mod padded_images;
mod padded_sequences;
mod padded_size;
mod padding;

pub use identity::IdentityCollator;
pub use image::Image;
pub use packing::PackingCollator;
pub use padded_images::PaddedImages;
pub use padded_sequences::PaddedSequences;
pub use padded_size::PadTo;
pub use padding::PaddingCollator;
