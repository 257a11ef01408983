mod measured;
mod split;
mod subset;

pub use measured::Measured;
pub use split::Split;
pub use subset::Subset;
