//! How an adapter reads the dataset that it wraps.

use emberloom_core::{
    Dataset, Error, Fingerprint, FingerprintBuilder, Result, TokenSample, unwind,
};

/// Loads an item. An error names its index in `dataset`, which is how the user knows it.
pub(crate) fn load<D: Dataset>(dataset: &D, index: usize) -> Result<D::Item> {
    unwind::catch(|| dataset.get(index)).map_err(|error| at_item(error, index))
}

/// Loads a sample, which has as many tokens as the dataset says.
pub(crate) fn load_measured(
    dataset: &impl Dataset<Item = TokenSample>,
    index: usize,
) -> Result<TokenSample> {
    let (length, sample) = (length(dataset, index)?, load(dataset, index)?);
    if sample.len() != length {
        let problem = format!("its length is given as {length}, but it has {}", sample.len());
        return Err(at_item(Error::data(problem), index));
    }
    Ok(sample)
}

/// A sample that has a mask only if it needs one, so that equal samples compare equal.
pub(crate) fn sample(tokens: Vec<u32>, trained: Vec<bool>) -> Result<TokenSample> {
    if trained.contains(&false) {
        TokenSample::with_mask(tokens, trained)
    } else {
        Ok(tokens.into())
    }
}

/// Puts an index of the wrapped dataset in front of an error.
pub(crate) fn at_item(error: Error, index: usize) -> Error {
    error.context(format_args!("item {index} of the whole dataset"))
}

/// The length of an item, for an adapter that cannot do without.
pub(crate) fn length(dataset: &impl Dataset, index: usize) -> Result<usize> {
    dataset.length(index).ok_or_else(|| {
        Error::data(format!(
            "the dataset gives no length for item {index}; implement `Dataset::length`, or wrap \
             the dataset in `Measured`"
        ))
    })
}

/// Starts the fingerprint of the adapter `name`, to which it adds its settings.
///
/// A dataset without a fingerprint stands in with its size, so that a resume still notices when
/// the adapter's settings change.
pub(crate) fn fingerprint<'a, D: Dataset + 'a>(
    name: &str,
    datasets: impl IntoIterator<Item = &'a D>,
) -> FingerprintBuilder {
    let mut builder = Fingerprint::builder();
    builder.bytes(name);
    for dataset in datasets {
        builder.part(dataset.fingerprint().unwrap_or(Fingerprint::of("")));
        builder.number(dataset.len() as u64);
    }
    builder
}
