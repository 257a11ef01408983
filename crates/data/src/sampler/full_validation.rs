use emberloom_core::Sampler;

/// Reads every item once, in order, and then ends.
#[derive(Clone, Copy, Debug, Default)]
pub struct FullValidationSampler;

impl Sampler for FullValidationSampler {
    fn index(&self, position: u64, len: usize) -> Option<usize> {
        usize::try_from(position).ok().filter(|&index| index < len)
    }

    fn positions(&self, len: usize) -> Option<u64> {
        Some(len as u64)
    }
}
