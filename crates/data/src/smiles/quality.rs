use std::collections::HashSet;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use emberloom_core::{Dataset, Result, TokenSample};
use rayon::prelude::*;

use super::validity::parse;
use super::{SmilesTokenizer, canonical};

/// Validity, uniqueness and novelty of generated molecules, as the MOSES benchmark defines them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SampleQuality {
    /// The number of samples.
    pub samples: usize,
    /// How many of them are valid molecules.
    pub valid: usize,
    /// How many different molecules those are.
    pub unique: usize,
    /// How many of the different molecules are not in the training set, in any spelling.
    pub novel: usize,
}

impl SampleQuality {
    /// Judges `samples` against the molecules that the model was trained on.
    pub fn measure(
        samples: &[impl AsRef<str> + Sync],
        training: &impl Dataset<Item = TokenSample>,
        tokenizer: &SmilesTokenizer,
    ) -> Result<Self> {
        let valid: Vec<String> =
            samples.par_iter().filter_map(|text| canonical(text.as_ref())).collect();
        let unique: HashSet<&str> = valid.iter().map(String::as_str).collect();
        let skeletons: HashSet<u64> = unique.iter().filter_map(|text| skeleton(text)).collect();

        // Canonical forms are slow, so only molecules with a sample's skeleton get one.
        let sampled = |index| -> Result<Option<String>> {
            let text = tokenizer.decode(training.get(index)?.tokens())?;
            let is_candidate =
                skeleton(&text).is_some_and(|skeleton| skeletons.contains(&skeleton));
            Ok(is_candidate
                .then(|| canonical(&text))
                .flatten()
                .filter(|text| unique.contains(text.as_str())))
        };
        let to_search = if unique.is_empty() { 0 } else { training.len() };
        let known = (0..to_search).into_par_iter().filter_map(|index| sampled(index).transpose());
        let known: HashSet<String> = known.collect::<Result<_>>()?;
        Ok(Self {
            samples: samples.len(),
            valid: valid.len(),
            unique: unique.len(),
            novel: unique.len() - known.len(),
        })
    }

    /// The share of samples that are valid.
    pub fn validity(&self) -> f64 {
        share(self.valid, self.samples)
    }

    /// The share of valid samples that are different.
    pub fn uniqueness(&self) -> f64 {
        share(self.unique, self.valid)
    }

    /// The share of different molecules that are new.
    pub fn novelty(&self) -> f64 {
        share(self.novel, self.unique)
    }
}

impl fmt::Display for SampleQuality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "validity {:.3} ({} of {}), ", self.validity(), self.valid, self.samples)?;
        write!(f, "uniqueness {:.3} ({}), ", self.uniqueness(), self.unique)?;
        write!(f, "novelty {:.3} ({})", self.novelty(), self.novel)
    }
}

fn share(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// A hash of each heavy atom's element and its neighbours' neighbours, which no spelling changes.
fn skeleton(smiles: &str) -> Option<u64> {
    let molecule = parse(smiles)?;
    let is_heavy = |atom| molecule.atom(atom).element.atomic_number() != 1;
    let heavy: Vec<_> =
        molecule.atoms().map(|(atom, _)| atom).filter(|&atom| is_heavy(atom)).collect();
    let mut labels: Vec<u64> =
        molecule.atoms().map(|(_, atom)| hash(atom.element.atomic_number())).collect();
    for _ in 0..2 {
        let previous = labels.clone();
        for &atom in &heavy {
            let around = molecule.neighbors(atom).filter(|&(next, _)| is_heavy(next));
            let around =
                around.map(|(next, _)| previous[next.0 as usize]).fold(0, u64::wrapping_add);
            labels[atom.0 as usize] = hash((previous[atom.0 as usize], around));
        }
    }
    Some(heavy.iter().map(|atom| labels[atom.0 as usize]).fold(0, u64::wrapping_add))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::InMemory;
    use crate::Tokenizer;

    #[test]
    fn other_spellings_are_neither_unique_nor_novel() {
        let training = ["[H]OCC", "C1=CC=CC=C1", "C=CN"];
        let tokenizer = SmilesTokenizer::fit(&InMemory::new(training)).unwrap();
        let training: InMemory<TokenSample> =
            training.iter().map(|text| tokenizer.encode(text).unwrap().into()).collect();
        let samples = ["CCO", "OCC", "c1ccccc1", "CCN", "C1CC", "", "C(=)C", "c1cccc1"];
        let quality = SampleQuality::measure(&samples, &training, &tokenizer).unwrap();
        assert_eq!(quality, SampleQuality { samples: 8, valid: 4, unique: 3, novel: 1 });
        assert_eq!(
            quality.to_string(),
            "validity 0.500 (4 of 8), uniqueness 0.750 (3), novelty 0.333 (1)"
        );
    }
}
