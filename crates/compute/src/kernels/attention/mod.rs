mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::{BatchLayout, Result, Spans};

use super::call::Call;
use super::{Heads, Kernels};

/// Which tokens of its own sample a token attends to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Visibility {
    /// Itself and those before it.
    Causal,
    /// All of them.
    Bidirectional,
}

impl Visibility {
    /// How many of a sample's `len` tokens the one at `position` sees. They are the first ones.
    #[inline]
    fn keys(self, position: usize, len: usize) -> usize {
        match self {
            Self::Causal => len.min(position + 1),
            Self::Bidirectional => len,
        }
    }
}

impl Kernels {
    /// Scaled dot-product attention within each sample of `spans`: `[rows, queries * head_width]`.
    ///
    /// `qkv` is `[rows, (queries + 2 * key_values) * head_width]`, with the counts of `heads`: each
    /// row's queries, then its keys, then its values. The CPU kernel's memory grows with the number
    /// of rows, and not with the square of any length. Padded spans run the reference, and their rows
    /// of padding get values of no meaning.
    pub fn attention(
        &self,
        qkv: Tensor<2>,
        spans: &Spans,
        heads: impl Into<Heads>,
        visibility: Visibility,
    ) -> Result<Tensor<2>> {
        let kernels = if spans.layout() == BatchLayout::Packed { self } else { &self.reference() };
        let (mut call, heads) = (Call::new(kernels, "attention"), heads.into());
        heads.check(&mut call, &qkv, spans.rows())?;
        Ok(match call.choose() {
            Some(cpu) => cpu::attention(cpu, qkv, spans, heads, visibility),
            None => reference::attention(qkv, spans, heads, visibility),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_close, check_gradients, random};
    use super::*;
    use crate::read_floats;

    const BOTH: [Visibility; 2] = [Visibility::Causal, Visibility::Bidirectional];

    #[test]
    fn matches_the_reference() {
        let cases: [(&[usize], Heads, _); 7] = [
            (&[1], 1.into(), 1),
            (&[3, 0, 5, 1], 2.into(), 3),
            (&[37, 16, 17], 4.into(), 64),
            (&[127, 128, 129, 300], 2.into(), 17),
            (&[3, 0, 5, 1], Heads::grouped(6, 2), 3),
            (&[129, 40], Heads::grouped(4, 2), 17),
            (&[600], Heads::grouped(3, 1), 8),
        ];
        for (lengths, heads, head_width) in cases {
            let spans = Spans::packed(lengths.iter().copied());
            for visibility in BOTH {
                check_gradients([[spans.rows(), heads.total() * head_width]], |kernels, [qkv]| {
                    kernels.attention(qkv, &spans, heads, visibility)
                });
            }
        }
    }

    #[test]
    fn packed_samples_do_not_see_each_other() {
        for (kernels, visibility) in
            BOTH.into_iter().flat_map(|v| [(Kernels::new(), v), (Kernels::new().reference(), v)])
        {
            let run = |rows: std::ops::Range<usize>, lengths: &[usize]| {
                let qkv =
                    random([8, 24], 0).narrow(0, rows.start, rows.len()).autodiff().require_grad();
                let spans = Spans::packed(lengths.iter().copied());
                let output = kernels.attention(qkv.clone(), &spans, 2, visibility).unwrap();
                let gradient = qkv.grad(&output.clone().square().sum().backward()).unwrap();
                read_floats(Tensor::cat(vec![output.inner(), gradient], 1)).unwrap()
            };
            assert_close(
                &run(0..8, &[3, 5]),
                &[run(0..3, &[3]), run(3..8, &[5])].concat(),
                "packed",
            );
        }
    }

    #[test]
    fn neighbouring_query_heads_share_a_key_value_head() {
        let (qkv, spans) = (random([5, 8 * 3], 0), Spans::packed([5]));
        let repeated = [0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 7, 7];
        let repeated = repeated.map(|head| qkv.clone().narrow(1, 3 * head, 3));
        let run = |qkv, heads: Heads| {
            read_floats(Kernels::new().attention(qkv, &spans, heads, BOTH[0]).unwrap()).unwrap()
        };
        assert_eq!(run(qkv, Heads::grouped(4, 2)), run(Tensor::cat(repeated.into(), 1), 4.into()));
    }

    #[test]
    fn key_value_heads_must_divide_the_query_heads() {
        for key_values in [0, 3, 8] {
            let (qkv, heads) = (random([2, 20], 0), Heads::grouped(4, key_values));
            let error = Kernels::new().attention(qkv, &Spans::packed([2]), heads, BOTH[0]);
            let problem = format!("key-value heads is {key_values}, but it must divide the 4");
            assert!(error.unwrap_err().to_string().contains(&problem));
        }
    }

    #[test]
    fn heads_must_divide_the_width() {
        for heads in [0, 3] {
            let error =
                Kernels::new().attention(random([2, 12], 0), &Spans::packed([2]), heads, BOTH[0]);
            assert!(error.unwrap_err().to_string().contains(&format!("heads is {heads}")));
        }
    }
}
