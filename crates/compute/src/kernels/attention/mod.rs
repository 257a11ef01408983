mod cpu;
#[cfg(feature = "gpu")]
pub(super) mod gpu;
mod reach;
mod reference;

use burn::Tensor;
use emberloom_core::{BatchLayout, Result, Spans};

use self::reach::Reach;
use super::call::{ANY, Call, Code};
use super::cpu::typed;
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

impl Kernels {
    /// Scaled dot-product attention within each sample of `spans`: `[rows, queries * head_width]`.
    ///
    /// `qkv` is `[rows, (queries + 2 * key_values) * head_width]`, with the counts of `heads`: each
    /// row's queries, then its keys, then its values. The kernels' memory grows with the number
    /// of rows, and not with the square of any length. Padded spans run the reference, and their rows
    /// of padding get values of no meaning.
    pub fn attention(
        &self,
        qkv: Tensor<2>,
        spans: &Spans,
        heads: impl Into<Heads>,
        visibility: Visibility,
    ) -> Result<Tensor<2>> {
        let (kernels, heads) = (self.for_layout(spans), heads.into());
        let mut call = Call::new(&kernels, "attention");
        let head_width = heads.check(&mut call, &qkv, spans.rows())?;
        let reach = Reach::new(spans, &Vec::from_iter(0..spans.rows()), visibility);
        fitted(call, &qkv, head_width).run(|code| match code {
            Code::Cpu(cpu) => Ok(typed!(qkv, cpu::attention(cpu, qkv, reach, heads))),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => Ok(gpu::attention(gpu, qkv, reach, heads)),
            Code::Reference => {
                let (queries, key_values) = heads.split(qkv)?;
                Ok(reference::attention(queries, key_values, &reach, heads))
            }
        })
    }

    /// Some `rows` of [`attention`](Self::attention), which must ascend, as when ranks share a sample.
    ///
    /// `queries` has only those rows: `[rows, queries * head_width]`. `key_values` has every row of
    /// `spans`, with its keys and then its values.
    #[doc(hidden)]
    pub fn attention_of_rows(
        &self,
        queries: Tensor<2>,
        key_values: Tensor<2>,
        spans: &Spans,
        rows: &[usize],
        heads: impl Into<Heads>,
        visibility: Visibility,
    ) -> Result<Tensor<2>> {
        let (kernels, heads) = (self.for_layout(spans), heads.into());
        let mut call = Call::new(&kernels, "attention");
        call.rows(rows, |row| is_in_a_sample(spans, row))?;
        let [_, width] = call.operand("queries", &queries, [rows.len(), ANY])?;
        let head_width = heads
            .width_of_one("the queries", width, heads.queries())
            .map_err(|error| call.blame(error))?;
        call.operand(
            "keys and values",
            &key_values,
            [spans.rows(), 2 * heads.key_values() * head_width],
        )?;
        let reach = Reach::new(spans, rows, visibility);
        Ok(fitted(call, &queries, head_width).run(|code| match code {
            Code::Cpu(cpu) => {
                typed!(queries, cpu::attention_of_rows(cpu, queries, key_values, reach, heads))
            }
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::attention_of_rows(gpu, queries, key_values, reach, heads),
            Code::Reference => reference::attention(queries, key_values, &reach, heads),
        }))
    }

    /// Some `rows` of [`attention`](Self::attention), which must ascend. The CPU computes no others.
    #[doc(hidden)]
    pub fn attention_at(
        &self,
        qkv: Tensor<2>,
        spans: &Spans,
        rows: &[usize],
        heads: Heads,
        visibility: Visibility,
    ) -> Result<Tensor<2>> {
        let kernels = self.for_layout(spans);
        let mut call = Call::new(&kernels, "attention");
        call.rows(rows, |row| is_in_a_sample(spans, row))?;
        heads.check(&mut call, &qkv, spans.rows())?;
        call.run(|code| match code {
            Code::Cpu(cpu) => {
                let reach = Reach::new(spans, rows, visibility);
                Ok(typed!(qkv, cpu::attention_at(cpu, qkv, rows.to_vec(), reach, heads)))
            }
            _ => kernels.select_rows(kernels.attention(qkv, spans, heads, visibility)?, rows),
        })
    }

    fn for_layout(&self, spans: &Spans) -> Self {
        if spans.layout() == BatchLayout::Packed { self.clone() } else { self.reference() }
    }
}

fn is_in_a_sample(spans: &Spans, row: usize) -> bool {
    let sample = spans.ranges().partition_point(|sample| sample.end <= row);
    spans.ranges().get(sample).is_some_and(|sample| sample.contains(&row))
}

/// A head may be too wide for a GPU's shared memory.
#[cfg_attr(not(feature = "gpu"), expect(unused_variables))]
fn fitted<'a>(call: Call<'a>, queries: &Tensor<2>, head_width: usize) -> Call<'a> {
    #[cfg(feature = "gpu")]
    if !gpu::fits(queries, head_width) {
        return call.without_gpu();
    }
    call
}

#[cfg(test)]
mod tests {
    use super::super::call::indices;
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
            (&[191, 192, 193, 400], 2.into(), 17),
            (&[3, 0, 5, 1], Heads::grouped(6, 2), 3),
            (&[193, 40], Heads::grouped(4, 2), 17),
            (&[600], Heads::grouped(3, 1), 8),
        ];
        for (lengths, heads, head_width) in cases {
            let spans = Spans::packed(lengths.iter().copied());
            for visibility in BOTH {
                check_gradients([[spans.rows(), heads.total() * head_width]], |kernels, [qkv]| {
                    kernels.attention(kernels.lowered(qkv), &spans, heads, visibility)
                });
            }
        }
    }

    #[test]
    fn some_rows_are_those_rows_of_the_whole() {
        let (spans, heads) = (Spans::packed([5, 0, 3, 700, 2]), Heads::grouped(4, 2));
        let choices: [Vec<usize>; 4] = [
            vec![0],
            vec![6, 709],
            (1..3).chain(8..100).chain(600..708).collect(),
            (100..400).collect(),
        ];
        for (rows, visibility) in choices.iter().flat_map(|rows| BOTH.map(|it| (rows, it))) {
            check_gradients(
                [[rows.len(), 4 * 5], [710, 4 * 5]],
                |kernels, [queries, key_values]| {
                    let [queries, key_values] = [queries, key_values].map(|it| kernels.lowered(it));
                    kernels.attention_of_rows(queries, key_values, &spans, rows, heads, visibility)
                },
            );
            check_gradients([[710, 8 * 5]], |kernels, [qkv]| {
                kernels.attention_at(kernels.lowered(qkv), &spans, rows, heads, visibility)
            });
            let (kernels, qkv) = (Kernels::new(), random([710, 8 * 5], 0));
            let own = |all: Tensor<2>| all.select(0, indices(rows.clone(), &qkv.device()));
            let [queries, key_values] = [0, 20].map(|first| qkv.clone().narrow(1, first, 20));
            let some = kernels.attention_of_rows(
                own(queries),
                key_values,
                &spans,
                rows,
                heads,
                visibility,
            );
            let whole = kernels.attention(qkv.clone(), &spans, heads, visibility);
            let [some, whole] =
                [some.unwrap(), own(whole.unwrap())].map(|it| read_floats(it).unwrap());
            assert_close(&some, &whole, "some rows");
        }
    }

    #[test]
    fn rows_must_ascend_inside_the_samples() {
        for rows in [[1, 0], [1, 1], [0, 3]] {
            let (queries, key_values, spans) =
                (random([2, 4], 0), random([3, 8], 1), Spans::packed([3]));
            let error =
                Kernels::new().attention_of_rows(queries, key_values, &spans, &rows, 1, BOTH[0]);
            assert!(error.unwrap_err().to_string().contains("must ascend and lie in the samples"));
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
