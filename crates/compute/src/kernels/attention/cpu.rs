//! Flash attention: one task for each head of each sample, which holds one block of scores at a time.
//!
//! The forward pass keeps the log of each row's softmax denominator. From that the backward pass
//! computes a block's probabilities again.

use std::ops::Range;

use burn::Tensor;
use emberloom_core::Spans;
use rayon::prelude::*;

use super::Visibility;
use crate::kernels::cpu::{
    Cpu, Host, Isa, Lanes, Matrix, MatrixMut, Product, attach, blocks, detach, vectorize,
};

/// The queries and the keys in a block of scores.
const BLOCK: usize = 128;

pub(super) fn attention(
    cpu: &Cpu,
    qkv: Tensor<2>,
    spans: &Spans,
    heads: usize,
    visibility: Visibility,
) -> Tensor<2> {
    let (qkv, link) = detach(qkv);
    let [rows, columns] = qkv.dims();
    let samples = spans.ranges().iter().filter(|rows| !rows.is_empty()).cloned().collect();
    let batch = Batch { qkv, samples, heads, visibility, isa: cpu.isa };

    let (mut output, mut log_sums) = (cpu.alloc([rows, columns / 3]), cpu.alloc([rows, heads]));
    let tasks = (
        batch.heads(),
        batch.split_mut(output.matrix_mut()),
        batch.split_mut(log_sums.matrix_mut()),
    );
    tasks.into_par_iter().for_each_init(scratch, |scores, (head, output, log_sums)| {
        head.forward(output, log_sums, scores);
    });

    let (cpu, saved) = (cpu.clone(), output.clone());
    attach(output, [link], move |upstream, _| {
        let mut gradient = cpu.alloc([rows, columns]);
        let mut parts = gradient.matrix_mut();
        let [queries, keys, values] =
            [(); 3].map(|()| batch.split_mut(parts.take_columns(columns / 3)));
        let [output, log_sums, upstream] =
            [&saved, &log_sums, &upstream].map(|host| batch.split(host.matrix()));
        (batch.heads(), output, log_sums, upstream, queries, keys, values)
            .into_par_iter()
            .for_each_init(
                || [scratch(), scratch()],
                |scratch, (head, output, log_sums, upstream, queries, keys, values)| {
                    head.backward([output, log_sums, upstream], [queries, keys, values], scratch);
                },
            );
        [Some(gradient)]
    })
}

fn scratch() -> Vec<f32> {
    vec![0.0; BLOCK * BLOCK]
}

struct Batch {
    qkv: Host,
    /// End to end, and none empty.
    samples: Vec<Range<usize>>,
    heads: usize,
    visibility: Visibility,
    isa: Isa,
}

impl Batch {
    fn heads(&self) -> Vec<Head<'_>> {
        let qkv = self.qkv.matrix();
        let width = qkv.shape()[1] / 3;
        let [queries, keys, values] =
            [0, 1, 2].map(|part| self.split(qkv.columns(part * width..(part + 1) * width)));
        let (scale, visibility, isa) =
            (((width / self.heads) as f32).sqrt().recip(), self.visibility, self.isa);
        let head =
            |((queries, keys), values)| Head { queries, keys, values, scale, visibility, isa };
        queries.into_iter().zip(keys).zip(values).map(head).collect()
    }

    /// A block for each head of each sample.
    fn split<'a>(&self, matrix: Matrix<'a>) -> Vec<Matrix<'a>> {
        let width = matrix.shape()[1];
        let samples = self.samples.iter().map(|rows| matrix.rows(rows.clone()));
        samples
            .flat_map(|sample| {
                blocks(width, width / self.heads).map(move |head| sample.columns(head))
            })
            .collect()
    }

    fn split_mut<'a>(&self, mut matrix: MatrixMut<'a>) -> Vec<MatrixMut<'a>> {
        let head_width = matrix.shape()[1] / self.heads;
        let samples = self.samples.iter().map(|rows| matrix.take_rows(rows.len()));
        samples
            .flat_map(|mut sample| (0..self.heads).map(move |_| sample.take_columns(head_width)))
            .collect()
    }
}

/// One head of one sample. Its matrices are `[len, head_width]`.
struct Head<'a> {
    queries: Matrix<'a>,
    keys: Matrix<'a>,
    values: Matrix<'a>,
    scale: f32,
    visibility: Visibility,
    isa: Isa,
}

impl Head<'_> {
    fn len(&self) -> usize {
        self.queries.shape()[0]
    }

    /// The blocks of keys that some of `queries` see. Each of them sees a part of every one.
    fn key_blocks(&self, queries: &Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        blocks(self.visibility.keys(queries.end - 1, self.len()), BLOCK)
    }

    /// Zeroes what `query` does not see in its row of a block, and returns the rest.
    #[inline(always)]
    fn mask<'s>(&self, query: usize, keys: &Range<usize>, row: &'s mut [f32]) -> &'s mut [f32] {
        let (visible, hidden) =
            row.split_at_mut(self.visibility.keys(query, keys.end) - keys.start);
        hidden.fill(0.0);
        visible
    }

    /// `left * right^T` in the start of `scratch`.
    fn products<'s>(
        &self,
        left: Matrix<'_>,
        right: Matrix<'_>,
        scratch: &'s mut [f32],
    ) -> &'s mut [f32] {
        let shape = [left.shape()[0], right.shape()[0]];
        Product::new(left, right.transposed()).write(self.isa, MatrixMut::new(scratch, shape));
        &mut scratch[..shape[0] * shape[1]]
    }

    fn forward(&self, mut output: MatrixMut<'_>, mut log_sums: MatrixMut<'_>, scratch: &mut [f32]) {
        for queries in blocks(self.len(), BLOCK) {
            // Each row's largest score so far, and its sum of `exp(score - largest)`.
            let mut running = [(f32::NEG_INFINITY, 0.0); BLOCK];
            for keys in self.key_blocks(&queries) {
                let scores = self.products(
                    self.queries.rows(queries.clone()),
                    self.keys.rows(keys.clone()),
                    scratch,
                );
                vectorize!(self.isa, |lanes| {
                    let rows =
                        queries.clone().zip(scores.chunks_exact_mut(keys.len())).zip(&mut running);
                    for ((query, row), (largest, sum)) in rows {
                        let row = self.mask(query, &keys, row);
                        let raised = largest.max(lanes.largest(row) * self.scale);
                        if keys.start > 0 {
                            let correction = (*largest - raised).exp();
                            lanes.scale(output.row(query), correction);
                            *sum *= correction;
                        }
                        *sum += lanes.exponentiate(row, self.scale, raised);
                        *largest = raised;
                    }
                });
                Product::new(
                    Matrix::new(scores, [queries.len(), keys.len()]),
                    self.values.rows(keys.clone()),
                )
                .accumulate(keys.start > 0)
                .write(self.isa, output.rows(queries.clone()));
            }
            vectorize!(self.isa, |lanes| {
                for (query, &(largest, sum)) in queries.zip(&running) {
                    lanes.scale(output.row(query), sum.recip());
                    log_sums.row(query)[0] = largest + sum.ln();
                }
            });
        }
    }

    fn backward(
        &self,
        [output, log_sums, upstream]: [Matrix<'_>; 3],
        [mut for_queries, mut for_keys, mut for_values]: [MatrixMut<'_>; 3],
        [weights, slopes]: &mut [Vec<f32>; 2],
    ) {
        let mut keys_reached = 0;
        for queries in blocks(self.len(), BLOCK) {
            let (own_queries, own_upstream) =
                (self.queries.rows(queries.clone()), upstream.rows(queries.clone()));
            for keys in self.key_blocks(&queries) {
                let weights = self.products(own_queries, self.keys.rows(keys.clone()), weights);
                let slopes = self.products(own_upstream, self.values.rows(keys.clone()), slopes);
                vectorize!(self.isa, |lanes| {
                    let rows = weights
                        .chunks_exact_mut(keys.len())
                        .zip(slopes.chunks_exact_mut(keys.len()));
                    for (query, (weights, slopes)) in queries.clone().zip(rows) {
                        lanes.exponentiate(
                            self.mask(query, &keys, weights),
                            self.scale,
                            log_sums.row(query)[0],
                        );
                        let mean = lanes.dot(output.row(query), upstream.row(query));
                        for at in lanes.starts(keys.len()) {
                            let slope =
                                (lanes.load(&slopes[at..]) - mean) * lanes.load(&weights[at..]);
                            (slope * self.scale).store(&mut slopes[at..]);
                        }
                    }
                });
                let [weights, slopes] =
                    [weights, slopes].map(|block| Matrix::new(block, [queries.len(), keys.len()]));
                let add = |left, right, accumulate, sum| {
                    Product::new(left, right).accumulate(accumulate).write(self.isa, sum)
                };
                let seen_before = keys.start < keys_reached;
                add(
                    slopes,
                    self.keys.rows(keys.clone()),
                    keys.start > 0,
                    for_queries.rows(queries.clone()),
                );
                add(slopes.transposed(), own_queries, seen_before, for_keys.rows(keys.clone()));
                add(weights.transposed(), own_upstream, seen_before, for_values.rows(keys.clone()));
                keys_reached = keys_reached.max(keys.end);
            }
        }
    }
}
