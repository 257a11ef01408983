mod cyclic;
mod full_validation;
mod pretraining;

pub use cyclic::CyclicSampler;
pub use full_validation::FullValidationSampler;
pub use pretraining::PretrainingSampler;
