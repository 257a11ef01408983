/// The builders of a scheduler that has the fields `cost` and `max_samples`.
///
/// A shared struct would have to be flattened, and serde then cannot refuse unknown keys.
macro_rules! shared_builders {
    () => {
        /// The scheduler with its default settings.
        pub fn new() -> Self {
            Self::default()
        }

        /// Sets what is evened out.
        #[must_use]
        pub fn cost(self, cost: $crate::CostModel) -> Self {
            Self { cost, ..self }
        }

        /// Limits the number of samples in a pack.
        #[must_use]
        pub fn max_samples(self, count: usize) -> Self {
            Self { max_samples: Some(count), ..self }
        }
    };
}

pub(super) use shared_builders;
