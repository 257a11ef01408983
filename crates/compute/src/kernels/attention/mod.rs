mod cpu;
mod reference;

use burn::Tensor;
use emberloom_core::{BatchLayout, Result, Spans};

use super::Kernels;
use super::call::{ANY, Call};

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
    /// Multi-head scaled dot-product attention within each sample of `spans`: `[rows, width]`.
    ///
    /// `qkv` is `[rows, 3 * width]`: each row's queries, then its keys, then its values. The CPU
    /// kernel's memory grows with the number of rows, and not with the square of any length. Padded
    /// spans run the reference, and their rows of padding get values of no meaning.
    pub fn attention(
        &self,
        qkv: Tensor<2>,
        spans: &Spans,
        heads: usize,
        visibility: Visibility,
    ) -> Result<Tensor<2>> {
        let kernels = if spans.layout() == BatchLayout::Packed { self } else { &self.reference() };
        let mut call = Call::new(kernels, "attention");
        check_qkv(&mut call, &qkv, spans.rows(), heads)?;
        Ok(match call.choose() {
            Some(cpu) => cpu::attention(cpu, qkv, spans, heads, visibility),
            None => reference::attention(qkv, spans, heads, visibility),
        })
    }
}

/// Returns the width.
pub(super) fn check_qkv(
    call: &mut Call<'_>,
    qkv: &Tensor<2>,
    rows: usize,
    heads: usize,
) -> Result<usize> {
    let [found, columns] = call.operand("qkv", qkv, [ANY, ANY])?;
    if found != rows {
        return Err(call.refuse(
            "the number of rows of qkv",
            found,
            format!("there are {rows} tokens"),
        ));
    }
    if !columns.is_multiple_of(heads.saturating_mul(3)) {
        let problem =
            format!("the {columns} columns of qkv do not divide into 3 times that many parts");
        return Err(call.refuse("the number of heads", heads, problem));
    }
    Ok(columns / 3)
}

#[cfg(test)]
mod tests {
    use super::super::testing::{assert_close, check_gradients, random};
    use super::*;
    use crate::read_floats;

    const BOTH: [Visibility; 2] = [Visibility::Causal, Visibility::Bidirectional];

    #[test]
    fn matches_the_reference() {
        let cases: [(&[usize], _, _); 4] = [
            (&[1], 1, 1),
            (&[3, 0, 5, 1], 2, 3),
            (&[37, 16, 17], 4, 64),
            (&[127, 128, 129, 300], 2, 17),
        ];
        for (lengths, heads, head_width) in cases {
            let spans = Spans::packed(lengths.iter().copied());
            for visibility in BOTH {
                check_gradients([[spans.rows(), 3 * heads * head_width]], |kernels, [qkv]| {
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
    fn heads_must_divide_the_width() {
        for heads in [0, 3] {
            let error =
                Kernels::new().attention(random([2, 12], 0), &Spans::packed([2]), heads, BOTH[0]);
            assert!(error.unwrap_err().to_string().contains(&format!("heads is {heads}")));
        }
    }
}
