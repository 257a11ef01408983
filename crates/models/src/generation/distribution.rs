use emberloom_compute::kernels::exponentiate;
use emberloom_core::{Error, Result};

/// Weights are sorted into so many classes, of which 32 span a factor of two.
const CLASSES: usize = 1024;
/// Sums and maxima have so many independent chains, so that they are vectorized.
const CHAINS: usize = 8;

/// The tokens that may be drawn at one position. Among equals, lower ids rank first.
///
/// Diffusion needs one for each mask in each step, so nothing here sorts the vocabulary.
pub(crate) struct Distribution {
    /// For each id, against the likeliest, whose weight is 1. It is 0 for one that cannot be drawn.
    weights: Vec<f32>,
    /// Kept so that the entropy takes no logarithms. They are finite.
    log_weights: Vec<f32>,
    total: f64,
    likeliest: usize,
    is_greedy: bool,
}

impl Distribution {
    /// At temperature 0 it has the model's own probabilities, but always gives the likeliest token.
    pub(super) fn new(logits: &[f32], temperature: f64) -> Result<Self> {
        let larger = |a: f32, b: f32| if b > a { b } else { a };
        let largest = reduce(logits, f32::NEG_INFINITY, larger);
        let is_greedy = temperature == 0.0;
        let scale = if is_greedy {
            1.0
        } else {
            (temperature.recip() as f32).clamp(f32::MIN_POSITIVE, f32::MAX)
        };
        let mut log_weights = Vec::from_iter(logits.iter().map(|logit| (logit - largest) * scale));
        let mut weights = log_weights.clone();
        exponentiate(&mut weights);
        log_weights.iter_mut().for_each(|log| *log = larger(f32::MIN, *log));
        // A logit that is NaN, or a largest one that is infinite, makes it NaN.
        let total = sum(&weights);
        let likeliest = logits.iter().position(|&logit| logit == largest).filter(|_| total >= 1.0);
        let broken =
            || Error::data("the model's logits are not finite; its training may have diverged");
        Ok(Self {
            likeliest: likeliest.ok_or_else(broken)?,
            weights,
            log_weights,
            total,
            is_greedy,
        })
    }

    pub(super) fn total(&self) -> f64 {
        self.total
    }

    pub(super) fn keep_likeliest(&mut self, count: usize) {
        self.keep(count as f64, |_| 1.0);
    }

    /// Keeps the fewest tokens whose weights add up to `weight`.
    pub(super) fn keep_weight(&mut self, weight: f64) {
        self.keep(weight, f64::from);
    }

    /// Keeps the likeliest tokens until the `measure`s of their weights reach `amount`. Only the class
    /// in which that happens is sorted.
    fn keep(&mut self, mut amount: f64, measure: impl Fn(f32) -> f64) {
        let mut classes = [0.0; CLASSES];
        for &weight in &self.weights {
            classes[class(weight)] += measure(weight);
        }
        let Some(last_class) = reach(classes, &mut amount) else { return };
        amount += classes[last_class];
        let ids = (0..self.weights.len()).filter(|&id| class(self.weights[id]) == last_class);
        let mut ids = Vec::from_iter(ids);
        // By the logarithms, since at a high temperature the weights round to 1.
        let logs = &self.log_weights;
        ids.sort_by(|&a, &b| logs[b].partial_cmp(&logs[a]).expect("they are finite"));
        let last = reach(ids.iter().map(|&id| measure(self.weights[id])), &mut amount);
        for id in ids.into_iter().skip(last.map_or(usize::MAX, |last| last + 1)) {
            self.weights[id] = 0.0;
        }
        for weight in &mut self.weights {
            *weight = if class(*weight) > last_class { 0.0 } else { *weight };
        }
        self.total = sum(&self.weights);
    }

    /// The id that a `uniform` number in `[0, 1)` stands for.
    pub(crate) fn draw(&self, uniform: f64) -> u32 {
        const RUN: usize = 16 * CHAINS;
        if self.is_greedy {
            return self.likeliest as u32;
        }
        // It is above 0, so that a token without weight cannot use it up.
        let mut left = (uniform * self.total).max(f64::MIN_POSITIVE);
        let drawn = reach(self.weights.chunks(RUN).map(sum), &mut left).and_then(|run| {
            let weights = &self.weights[run * RUN..self.weights.len().min((run + 1) * RUN)];
            left = (left + sum(weights)).max(f64::MIN_POSITIVE);
            Some(run * RUN + reach(weights.iter().copied().map(f64::from), &mut left)?)
        });
        drawn.unwrap_or(self.likeliest) as u32
    }

    pub(crate) fn probability(&self, id: u32) -> f64 {
        f64::from(self.weights[id as usize]) / self.total
    }

    /// The highest probability, less the second highest.
    pub(crate) fn margin(&self) -> f64 {
        let others = [&self.weights[..self.likeliest], &self.weights[self.likeliest + 1..]];
        let second = others.into_iter().flatten().map(|weight| weight.to_bits()).max();
        (1.0 - f64::from(f32::from_bits(second.unwrap_or(0)))) / self.total
    }

    /// In nats.
    pub(crate) fn entropy(&self) -> f64 {
        let terms = self.weights.iter().zip(&self.log_weights).map(|(weight, log)| weight * log);
        self.total.ln() - sum(&Vec::from_iter(terms)) / self.total
    }
}

/// Likelier tokens have lower classes. The bits of floats that are not negative ascend as they do.
fn class(weight: f32) -> usize {
    ((1.0_f32.to_bits().saturating_sub(weight.to_bits()) >> 18) as usize).min(CLASSES - 1)
}

fn sum(values: &[f32]) -> f64 {
    reduce(values, 0.0, |a, b| a + b)
}

fn reduce<T: Copy + From<f32>>(values: &[f32], start: T, join: impl Fn(T, T) -> T) -> T {
    let ((whole, rest), mut chains) = (values.as_chunks::<CHAINS>(), [start; CHAINS]);
    for values in whole {
        chains = std::array::from_fn(|at| join(chains[at], values[at].into()));
    }
    rest.iter().map(|&value| value.into()).chain(chains).fold(start, join)
}

/// Takes `amounts` from `left`, up to the one that uses it up.
fn reach(amounts: impl IntoIterator<Item = f64>, left: &mut f64) -> Option<usize> {
    amounts.into_iter().position(|amount| {
        *left -= amount;
        *left <= 0.0
    })
}

#[cfg(test)]
mod tests {
    use emberloom_core::Seed;

    use super::*;

    #[test]
    fn the_filters_keep_what_sorting_everything_keeps() {
        for (seed, spread) in [0.0, 0.01, 1.0, 10.0, 100.0].into_iter().enumerate() {
            let mut random = Seed::new(seed as u64).random();
            // They are rounded, so that some are equal.
            let logits = Vec::from_iter(
                (0..3001).map(|_| ((random.normal() * 99.0).round() / 99.0 * spread) as f32),
            );
            let whole = Distribution::new(&logits, 1.0).unwrap();
            let mut ranked =
                Vec::from_iter((0..logits.len()).filter(|&id| whole.weights[id] > 0.0));
            ranked.sort_by(|&a, &b| logits[b].partial_cmp(&logits[a]).unwrap());
            let assert_keeps = |count: usize, filter: &dyn Fn(&mut Distribution)| {
                let mut found = Distribution::new(&logits, 1.0).unwrap();
                filter(&mut found);
                let mut expected = ranked[..count.min(ranked.len())].to_vec();
                expected.sort();
                let kept = Vec::from_iter((0..logits.len()).filter(|&id| found.weights[id] > 0.0));
                assert_eq!(kept, expected, "{count} at a spread of {spread}");
                for uniform in [0.0, 0.3, 1.0 - f64::EPSILON] {
                    assert!(kept.contains(&(found.draw(uniform) as usize)));
                }
            };
            for count in [1, 2, 50, 3000, 4000] {
                assert_keeps(count, &|it| it.keep_likeliest(count));
            }
            for weight in [1e-9, 0.4999, 0.95].map(|share| share * whole.total) {
                let weights = ranked.iter().map(|&id| f64::from(whole.weights[id]));
                assert_keeps(reach(weights, &mut { weight }).unwrap() + 1, &|it| {
                    it.keep_weight(weight)
                });
            }
        }
    }
}
