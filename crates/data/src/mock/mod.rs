//! Made-up samples of realistic lengths, for testing a setup without data.

mod config;
mod dataset;
mod lengths;
mod lognormal;

pub use config::MockConfig;
pub use dataset::MockDataset;
pub use lengths::read_lengths;
