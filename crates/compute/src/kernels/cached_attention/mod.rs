mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::call::{Call, Code};
use super::cpu::typed;
use super::{Heads, Kernels};

/// One layer's keys and values of the tokens so far, for several sequences that are being generated.
#[derive(Debug)]
pub struct KeyValueCache {
    /// `[sequences * capacity, 2 * key_values * head_width]`, made on first use.
    entries: Option<Tensor<2>>,
    /// How many tokens each sequence holds.
    lengths: Vec<usize>,
    capacity: usize,
}

impl KeyValueCache {
    /// Room for `sequences` of up to `capacity` tokens each.
    pub fn new(sequences: usize, capacity: usize) -> Self {
        Self { entries: None, lengths: vec![0; sequences], capacity }
    }

    /// How many tokens each sequence holds.
    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }
}

/// The rows of the cache that a token attends to. The last is its own.
type Window = std::ops::Range<usize>;

impl Kernels {
    /// Causal attention for generation, without gradients: `[rows, queries * head_width]`.
    ///
    /// `qkv` is as in [`attention`](Self::attention). Row `i` is appended to the sequence
    /// `sequences[i]` of `cache`, and attends to itself and to what came before it there.
    #[doc(hidden)]
    pub fn cached_attention(
        &self,
        qkv: Tensor<2>,
        sequences: &[usize],
        heads: impl Into<Heads>,
        cache: &mut KeyValueCache,
    ) -> Result<Tensor<2>> {
        let qkv = qkv.without_autodiff();
        let (mut call, heads) = (Call::new(self, "cached_attention"), heads.into());
        let head_width = heads.check(&mut call, &qkv, sequences.len())?;
        let (mut lengths, capacity) = (cache.lengths.clone(), cache.capacity);
        let shape = [lengths.len() * capacity, 2 * heads.key_values() * head_width];
        call.optional("cache", cache.entries.as_ref(), shape)?;
        let append = |&sequence: &usize| match lengths.get_mut(sequence) {
            Some(length) if *length < capacity => {
                *length += 1;
                Ok(sequence * capacity..sequence * capacity + *length)
            }
            _ => {
                let problem = format!("sequence {sequence} needs more");
                Err(call.refuse(
                    "the cache's size",
                    format!("{} x {capacity}", cache.lengths.len()),
                    problem,
                ))
            }
        };
        let windows = sequences.iter().map(append).collect::<Result<Vec<Window>>>()?;

        let entries = cache
            .entries
            .take()
            .unwrap_or_else(|| Tensor::zeros(shape, (&qkv.device(), qkv.dtype())));
        let (output, entries) = call.without_gpu().run(|code| match code {
            Code::Cpu(cpu) => {
                typed!(qkv, cpu::cached_attention(cpu, qkv, &windows, heads, entries))
            }
            _ => reference::cached_attention(qkv, &windows, heads, entries),
        });
        (cache.entries, cache.lengths) = (Some(entries), lengths);
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use emberloom_core::Spans;

    use super::super::Visibility;
    use super::super::testing::{assert_close, check, random};
    use super::*;
    use crate::read_floats;

    #[test]
    fn matches_the_reference_and_attention_over_whole_samples() {
        for (queries, key_values, head_width) in [(1, 1, 1), (3, 3, 17), (2, 1, 64), (6, 2, 5)] {
            let heads = Heads::grouped(queries, key_values);
            let qkv = random([25, heads.total() * head_width], 0);
            let in_pieces = |kernels: &Kernels| {
                let mut cache = KeyValueCache::new(3, 20);
                let sequences = [vec![2; 5], vec![0; 20]].concat();
                let piece = |rows: std::ops::Range<usize>| {
                    let qkv = kernels.lowered(qkv.clone().narrow(0, rows.start, rows.len()));
                    kernels
                        .cached_attention(qkv, &sequences[rows], heads, &mut cache)
                        .map(crate::widened)
                };
                Ok(Tensor::cat(
                    [0..1, 1..9, 9..24, 24..25].into_iter().map(piece).collect::<Result<_>>()?,
                    0,
                ))
            };
            check(format!("{heads:?} x {head_width}"), |kernels| Ok(vec![in_pieces(kernels)?]));
            let kernels = Kernels::new().reference();
            let whole =
                kernels.attention(qkv.clone(), &Spans::packed([5, 20]), heads, Visibility::Causal);
            let [pieces, whole] =
                [in_pieces(&kernels), whole].map(|output| read_floats(output.unwrap()).unwrap());
            assert_close(&pieces, &whole, "in pieces");
        }
    }

    #[test]
    fn a_full_cache_is_an_error_and_keeps_its_content() {
        let mut cache = KeyValueCache::new(1, 2);
        let error =
            Kernels::new().cached_attention(random([3, 3], 0), &[0; 3], 1, &mut cache).unwrap_err();
        assert_eq!(
            error.to_string(),
            "cached_attention: the cache's size is 1 x 2, but sequence 0 needs more"
        );
        assert_eq!(cache.lengths(), [0]);
    }
}
