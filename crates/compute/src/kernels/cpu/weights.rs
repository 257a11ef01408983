//! Packs weights for products, and keeps them while they do not change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use super::gemm::{Format, Panels, Right};
use super::prefetch::Region;
use super::{BLOCK_ROWS, Cpu, Element, Host, Matrix};

/// A weight as the right factor of products.
pub(in crate::kernels) struct Weight<'a> {
    matrix: Matrix<'a>,
    packed: Option<(Host, Format)>,
}

impl<'a> From<&'a Weight<'_>> for Right<'a> {
    fn from(Weight { matrix, packed }: &'a Weight<'_>) -> Self {
        match packed {
            Some((words, format)) => {
                Self::Packed(Panels::new(words.values(), *format, matrix.shape()))
            }
            None => (*matrix).into(),
        }
    }
}

/// Packed weights, by where the plain ones lie.
#[derive(Debug)]
pub(in crate::kernels) struct Shelf {
    entries: HashMap<Key, Entry>,
    most_bytes: usize,
}

/// With whether the matrix is row-major.
type Key = (Region, bool, Format);

#[derive(Debug)]
struct Entry {
    /// While this clone lives, whatever writes to the weight gets a copy in another place.
    owner: Host,
    words: Host,
}

impl Shelf {
    pub(in crate::kernels) fn new(most_bytes: usize) -> Self {
        Self { entries: HashMap::new(), most_bytes }
    }

    /// Whether there is room for so many words, once the weights that are gone have been forgotten.
    fn makes_room_for(&mut self, words: usize) -> bool {
        let mut clones = HashMap::new();
        for Entry { owner, .. } in self.entries.values() {
            *clones.entry(owner.address()).or_insert(0) += 1;
        }
        let gone = |owner: &Host| owner.owners() == clones[&owner.address()];
        let keys = Vec::from_iter(
            self.entries.iter().filter(|(_, it)| gone(&it.owner)).map(|(key, _)| *key),
        );
        for key in keys {
            self.entries.remove(&key);
        }
        let held: usize = self.entries.values().map(|entry| entry.words.values().len()).sum();
        (held + words) * size_of::<f32>() <= self.most_bytes
    }
}

impl Cpu {
    /// A clone that keeps packed weights on `shelf`, for as long as that lives.
    pub(in crate::kernels) fn using(&self, shelf: &Arc<Mutex<Shelf>>) -> Self {
        Self { shelf: Arc::downgrade(shelf), ..self.clone() }
    }

    /// `matrix`, which is a part of `owner`, for products with so many `rows` of `E` in all.
    pub(in crate::kernels) fn weight<'a, E: Element>(
        &self,
        owner: &Host,
        matrix: Matrix<'a>,
        rows: usize,
    ) -> Weight<'a> {
        let format = Format::of::<E>();
        let (key, len) =
            ((matrix.region(), matrix.is_row_major(), format), Panels::len(format, matrix.shape()));
        let pack = || {
            let mut words = self.alloc([len]);
            Panels::pack(self.isa, format, matrix.into(), words.values_mut());
            words
        };
        // The lock is not held while packing, as this thread may run another product meanwhile.
        let shelf = self.shelf.upgrade();
        let shelf = || Some(shelf.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner));
        let kept = shelf().and_then(|shelf| Some(shelf.entries.get(&key)?.words.clone()));
        let words = kept.or_else(|| {
            if !shelf().is_some_and(|mut shelf| shelf.makes_room_for(len)) {
                return (rows > BLOCK_ROWS && len <= MOST_PASSING_WORDS).then(pack);
            }
            let words = pack();
            shelf()?.entries.insert(key, Entry { owner: owner.clone(), words: words.clone() });
            Some(words)
        });
        Weight { matrix, packed: words.map(|words| (words, format)) }
    }
}

/// A larger weight is packed whole only to be kept. It is a head, whose rows come in small chunks.
const MOST_PASSING_WORDS: usize = 1 << 24;

#[cfg(test)]
mod tests {
    use burn::Tensor;

    use super::super::super::testing::random;
    use crate::kernels::Kernels;
    use crate::read_floats;

    fn kept(kernels: &Kernels) -> usize {
        kernels.shelf.as_ref().unwrap().lock().unwrap().entries.len()
    }

    fn product(kernels: &Kernels, weight: &Tensor<2>) -> Vec<f32> {
        read_floats(kernels.linear(random([3, 400], 0), weight.clone(), None, None).unwrap())
            .unwrap()
    }

    #[test]
    fn a_kept_weight_gives_the_same_bits_and_is_never_stale() {
        let (plain, keeping) = (Kernels::new(), Kernels::new().keeping_weights(usize::MAX));
        let mut weight = random([400, 400], 1);
        for _ in 0..3 {
            for view in [weight.clone(), weight.clone().transpose(), weight.clone()] {
                assert_eq!(product(&keeping, &view), product(&plain, &view));
            }
            assert_eq!(kept(&keeping), 2);
            weight = weight * 2.0;
        }
    }

    #[test]
    fn no_more_is_kept_than_allowed() {
        let kernels = Kernels::new().keeping_weights(2 * 400 * 64 * size_of::<f32>());
        let weights = [1, 2, 3].map(|seed| random([400, 64], seed));
        for weight in &weights {
            assert_eq!(product(&kernels, weight), product(&Kernels::new(), weight));
        }
        assert_eq!(kept(&kernels), 2);
    }
}
