use std::sync::Arc;

use crate::{Result, Seed, Settings};

/// Turns the items of one micro-batch into host buffers, on a worker thread.
pub trait Collator<Item>: Send + Sync {
    /// What the objective receives.
    type Batch;

    /// Builds a batch from one or more items.
    fn collate(&self, items: Vec<Item>, context: &CollateContext) -> Result<Self::Batch>;

    /// The number of real tokens in an item, where that has a meaning.
    ///
    /// The loader counts tokens with it, and checks the dataset's lengths against it.
    fn length(&self, item: &Item) -> Option<usize> {
        let _ = item;
        None
    }

    /// The length that it pads items to, if it pads, in a batch whose longest item has `longest` tokens.
    ///
    /// A run's plan counts the padding with it.
    fn padded_length(&self, longest: usize) -> Option<usize> {
        let _ = longest;
        None
    }

    /// Whether ranks can share its batches. If not, context parallelism is refused before the first step.
    fn can_share_samples(&self) -> bool {
        true
    }

    /// Whatever changes what a batch holds, such as a rate of noise.
    ///
    /// If it differs when a run resumes, that is reported.
    fn settings(&self) -> Settings {
        Settings::new()
    }
}

macro_rules! forward_collator {
    ($($pointer:ty),*) => {$(
        impl<Item, C: Collator<Item> + ?Sized> Collator<Item> for $pointer {
            type Batch = C::Batch;

            fn collate(&self, items: Vec<Item>, context: &CollateContext) -> Result<Self::Batch> {
                (**self).collate(items, context)
            }

            fn length(&self, item: &Item) -> Option<usize> {
                (**self).length(item)
            }

            fn padded_length(&self, longest: usize) -> Option<usize> {
                (**self).padded_length(longest)
            }

            fn can_share_samples(&self) -> bool {
                (**self).can_share_samples()
            }

            fn settings(&self) -> Settings {
                (**self).settings()
            }
        }
    )*};
}

forward_collator!(Box<C>, Arc<C>);

/// Where the items of a micro-batch came from.
#[derive(Clone, Debug)]
pub struct CollateContext {
    seed: Seed,
    positions: Vec<u64>,
}

impl CollateContext {
    /// The context of items that were drawn at the given sampler positions.
    pub fn new(seed: Seed, positions: Vec<u64>) -> Self {
        Self { seed, positions }
    }

    /// The sampler position of each item.
    pub fn positions(&self) -> &[u64] {
        &self.positions
    }

    /// A seed for each item, for augmentation or noise.
    ///
    /// It depends on the item's sampler position, and not on the items that share its batch.
    pub fn seeds(&self, purpose: &str) -> impl ExactSizeIterator<Item = Seed> + '_ {
        let seed = self.seed.derive(purpose);
        self.positions.iter().map(move |&position| seed.at(position))
    }
}
