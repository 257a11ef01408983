use emberloom_core::Dataset;
use serde::{Deserialize, Serialize};

const MOST_SAMPLES: usize = 10_000;
const MOST_BINS: usize = 40;

/// A histogram of the lengths of some of a dataset's samples, which are spread evenly over it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lengths {
    /// Bin `i` starts at `i * bin_width` tokens.
    pub(super) bin_width: usize,
    pub(super) counts: Vec<u32>,
}

impl Lengths {
    /// `None` if the dataset gives no lengths.
    pub(crate) fn of(dataset: &impl Dataset) -> Option<Self> {
        let indices = (0..dataset.len()).step_by(dataset.len().div_ceil(MOST_SAMPLES).max(1));
        let lengths = indices.map(|index| dataset.length(index)).collect::<Option<Vec<_>>>()?;
        let longest = *lengths.iter().max()?;
        let bin_width = longest / MOST_BINS + 1;
        let mut counts = vec![0; longest / bin_width + 1];
        lengths.into_iter().for_each(|length| counts[length / bin_width] += 1);
        Some(Self { bin_width, counts })
    }
}
