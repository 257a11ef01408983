use emberloom_core::Sampler;

/// Reads the dataset in its own order, again and again. For data that is already shuffled.
#[derive(Clone, Copy, Debug, Default)]
pub struct PretrainingSampler;

impl Sampler for PretrainingSampler {
    fn index(&self, position: u64, len: usize) -> Option<usize> {
        position.checked_rem(len as u64).map(|index| index as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn starts_again_at_the_end() {
        let order: Vec<_> = (0..7).filter_map(|at| PretrainingSampler.index(at, 3)).collect();
        assert_eq!(order, [0, 1, 2, 0, 1, 2, 0]);
        assert_eq!(PretrainingSampler.index(0, 0), None);
    }
}
