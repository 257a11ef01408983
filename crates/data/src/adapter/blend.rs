use std::fmt;
use std::ops::Range;

use emberloom_core::{Dataset, Error, Fingerprint, Result};

use super::wrapped;

/// Items from several datasets, mixed by weight in Megatron-LM's order.
///
/// Each position takes the next item of the source that is furthest behind its share, so every
/// stretch of the blend has the right mix. A source that runs out starts again, and the
/// [`summary`](Self::summary) says so. Sources are read from their start: to take a random part of
/// one, pass it through [`Subset::shuffled`](crate::Subset::shuffled).
#[derive(Clone, Debug)]
pub struct Blend<D> {
    sources: Vec<D>,
    /// For each position, the source and the index in it.
    draws: Vec<(usize, usize)>,
    summary: BlendSummary,
}

impl<D: Dataset> Blend<D> {
    /// Draws `len` items from `sources`, each a dataset and its weight.
    ///
    /// Weights need not add up to 1. A source of weight 0 is never drawn, and may be empty.
    pub fn new(sources: impl IntoIterator<Item = (D, f64)>, len: usize) -> Result<Self> {
        let (sources, weights): (Vec<D>, Vec<f64>) = sources.into_iter().unzip();
        let mut uses = shares(&sources, &weights)?;
        let mut draws = Vec::new();
        draws.try_reserve_exact(len).map_err(|_| {
            Error::setting("the blend's size", len, "its order does not fit in memory")
        })?;
        for position in 0..len {
            let source = furthest_behind(&uses, position);
            let used = &mut uses[source];
            draws.push((source, used.drawn % used.items));
            used.drawn += 1;
        }
        Ok(Self { sources, draws, summary: BlendSummary(uses) })
    }

    /// The source of item `index`, and its index there.
    pub fn origin(&self, index: usize) -> Option<(usize, usize)> {
        self.draws.get(index).copied()
    }

    /// How much of each source is drawn, repeated and left unused.
    pub fn summary(&self) -> &BlendSummary {
        &self.summary
    }
}

/// Checks the weights, and scales them to a sum of 1.
fn shares(sources: &[impl Dataset], weights: &[f64]) -> Result<Vec<SourceUse>> {
    for (at, (source, &weight)) in sources.iter().zip(weights).enumerate() {
        let refuse = |why| Err(Error::setting(&format!("the weight of source {at}"), weight, why));
        if !weight.is_finite() || weight < 0.0 {
            return refuse("it must be a finite number, and not negative");
        }
        if weight > 0.0 && source.is_empty() {
            return refuse("that source is empty");
        }
    }
    let total = weights.iter().fold(0.0, |total, weight| total + weight);
    if total == 0.0 || total.is_infinite() {
        return Err(Error::setting(
            "the sum of the weights",
            total,
            "it must be finite and above 0",
        ));
    }
    // Shares such as 0.7, 0.2 and 0.1 miss 1 by rounding alone. Scaling them would only move ties.
    let total = if (total - 1.0).abs() < 1e-14 { 1.0 } else { total };
    let unused = |(source, weight): (&_, &f64)| SourceUse {
        share: weight / total,
        items: Dataset::len(source),
        drawn: 0,
    };
    Ok(sources.iter().zip(weights).map(unused).collect())
}

/// The first wins a tie.
fn furthest_behind(uses: &[SourceUse], position: usize) -> usize {
    let mut furthest = (0, f64::NEG_INFINITY);
    for (source, used) in uses.iter().enumerate().filter(|(_, used)| used.share > 0.0) {
        let behind = used.share * position.max(1) as f64 - used.drawn as f64;
        if behind > furthest.1 {
            furthest = (source, behind);
        }
    }
    furthest.0
}

impl<D: Dataset> Dataset for Blend<D> {
    type Item = D::Item;

    fn len(&self) -> usize {
        self.draws.len()
    }

    fn get(&self, index: usize) -> Result<D::Item> {
        let (source, index) = self.origin(index).ok_or_else(|| Error::index(index, self.len()))?;
        wrapped::load(&self.sources[source], index)
            .map_err(|error| error.context(format_args!("source {source}")))
    }

    fn length(&self, index: usize) -> Option<usize> {
        let (source, index) = self.origin(index)?;
        self.sources[source].length(index)
    }

    fn any_trained(&self, index: usize, tokens: Range<usize>) -> Option<bool> {
        let (source, index) = self.origin(index)?;
        self.sources[source].any_trained(index, tokens)
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        let mut builder = wrapped::fingerprint("blend", &self.sources);
        for used in self.summary.sources() {
            builder.number(used.share.to_bits());
        }
        Some(builder.number(self.len() as u64).finish())
    }
}

/// What a [`Blend`] takes from its sources. It prints as one line.
#[derive(Clone, Debug, PartialEq)]
pub struct BlendSummary(Vec<SourceUse>);

impl BlendSummary {
    /// One entry for each source, in order.
    pub fn sources(&self) -> &[SourceUse] {
        &self.0
    }
}

impl fmt::Display for BlendSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (source, used) in self.0.iter().enumerate() {
            let separator = if source == 0 { "" } else { "; " };
            write!(f, "{separator}source {source}: {} draws of {} items", used.drawn, used.items)?;
            match (used.repeats(), used.unused()) {
                (0, 0) => {}
                (0, unused) => write!(f, " (unused: {unused})")?,
                (repeats, _) => write!(f, " (repeats: {repeats})")?,
            }
        }
        Ok(())
    }
}

/// What a [`Blend`] takes from one source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SourceUse {
    share: f64,
    items: usize,
    drawn: usize,
}

impl SourceUse {
    /// The source's weight, as a part of 1.
    pub fn share(&self) -> f64 {
        self.share
    }

    /// The number of the blend's items that come from this source.
    pub fn drawn(&self) -> usize {
        self.drawn
    }

    /// How many of those draws give an item that was drawn before.
    pub fn repeats(&self) -> usize {
        self.drawn.saturating_sub(self.items)
    }

    /// How many of the source's items are never drawn.
    pub fn unused(&self) -> usize {
        self.items.saturating_sub(self.drawn)
    }
}
