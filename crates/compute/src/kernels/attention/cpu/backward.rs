//! Each block's probabilities are computed again, from the logs of the softmax denominators.
//!
//! The scores of query block `i` and key block `j` add to the gradients of both. Those with the same
//! `i + j` share neither, so the diagonals run in turn, each on all threads. Every sum keeps one
//! order that way, and no thread needs partial sums of its own.

use rayon::prelude::*;

use super::group::{BLOCK, Group, block, side_by_side, stacked, written};
use crate::kernels::cpu::{Element, Lanes, Matrix, MatrixMut, Panels, Product, vectorize};

/// What the blocks read. The matrices have a row for each query.
#[derive(Clone, Copy)]
struct Known<'a, E> {
    /// The output's gradient.
    upstream: Matrix<'a, E>,
    log_sums: Matrix<'a>,
    /// The mean of the probabilities' gradients, weighted by them.
    means: Matrix<'a>,
    /// For each block: the transposed keys, the transposed values, and the keys.
    packed: &'a [[Panels<'a>; 3]],
}

impl<E: Element> Group<'_, E> {
    /// Writes the `gradients` of the queries, the keys and the values. Those of blocks of keys that
    /// no query sees are left as they are.
    pub(super) fn backward(
        &self,
        output: Matrix<'_, E>,
        log_sums: Matrix<'_>,
        upstream: Matrix<'_, E>,
        mut gradients: [MatrixMut<'_, E>; 3],
    ) {
        let [queries, _] = output.shape();
        let keys = block(self.keys, self.seen_blocks() - 1).end;
        for gradient in &mut gradients[1..] {
            *gradient = gradient.take_rows(keys);
        }
        let shapes = gradients.each_ref().map(MatrixMut::shape);
        let len = shapes.iter().map(|[rows, columns]| rows * columns).sum::<usize>();
        self.cpu.with_room(len + queries * self.heads, |mut room| {
            let mut sums = shapes.map(|shape @ [rows, columns]| {
                MatrixMut::new(room.split_off_mut(..rows * columns).expect("it was counted"), shape)
            });
            self.find_means(output, upstream, room);
            let means = Matrix::new(room, [queries, self.heads]);
            self.with_packed(
                [(self.keys, true), (self.values, true), (self.keys, false)],
                |packed| {
                    let sums = sums.each_mut().map(MatrixMut::whole);
                    self.sum_diagonals(Known { upstream, log_sums, means, packed }, sums);
                },
            );
            for (sums, gradient) in sums.into_iter().zip(gradients) {
                let tasks = Vec::from_iter(stacked(sums).zip(stacked(gradient)));
                tasks.into_par_iter().for_each(|(mut sums, mut gradient)| {
                    vectorize!(self.cpu.isa, |lanes| {
                        for row in 0..sums.shape()[0] {
                            lanes.convert(sums.row(row), gradient.row(row));
                        }
                    });
                });
            }
        });
    }

    fn find_means(&self, output: Matrix<'_, E>, upstream: Matrix<'_, E>, means: &mut [f32]) {
        let [_, width] = self.keys.shape();
        means.par_chunks_mut(BLOCK * self.heads).enumerate().for_each(|(index, means)| {
            vectorize!(self.cpu.isa, |lanes| {
                for (row, means) in block(output, index).zip(means.chunks_exact_mut(self.heads)) {
                    let (output, upstream) = (output.row(row), upstream.row(row));
                    for (head, mean) in means.iter_mut().enumerate() {
                        *mean = lanes.dot(
                            &output[head * width..][..width],
                            &upstream[head * width..][..width],
                        );
                    }
                }
            });
        });
    }

    fn sum_diagonals(&self, known: Known<'_, E>, sums: [MatrixMut<'_>; 3]) {
        let [mut for_queries, mut for_keys, mut for_values] =
            sums.map(|it| Vec::from_iter(stacked(it)));
        let count = for_queries.len();
        for diagonal in 0..count + for_keys.len() - 1 {
            let last = diagonal.min(count - 1);
            let sees = |&query_block: &usize| diagonal - query_block < self.key_blocks(query_block);
            let Some(first) = (0..=last).find(sees) else { continue };
            let key_blocks = diagonal - last..=diagonal - first;
            let tasks = (
                for_queries[first..=last].par_iter_mut(),
                for_keys[key_blocks.clone()].par_iter_mut().rev(),
                for_values[key_blocks].par_iter_mut().rev(),
            );
            tasks.into_par_iter().enumerate().for_each(|(task, (queries, keys, values))| {
                let place = [first + task, diagonal - first - task];
                self.cpu.with_room(2 * BLOCK * BLOCK, |room| {
                    for (head, queries) in side_by_side(queries.whole(), self.heads).enumerate() {
                        let sums = [queries, keys.whole(), values.whole()];
                        self.add_gradients(place, head, known, sums, room);
                    }
                });
            });
        }
    }

    /// The backward pass of one block of one head's scores. The first to reach a sum overwrites it.
    fn add_gradients(
        &self,
        [query_block, key_block]: [usize; 2],
        head: usize,
        known: Known<'_, E>,
        [for_queries, for_keys, for_values]: [MatrixMut<'_>; 3],
        room: &mut [f32],
    ) {
        let (queries, keys) = (block(self.queries, query_block), block(self.keys, key_block));
        let [own_queries, upstream] =
            [self.queries, known.upstream].map(|it| self.part(it, &queries, head));
        let [log_sums, means] =
            [known.log_sums, known.means].map(|it| self.part(it, &queries, head));
        let [transposed_keys, transposed_values, own_keys] = known.packed[key_block];
        let (weights, slopes) = room.split_at_mut(BLOCK * BLOCK);
        self.scores(own_queries, transposed_keys, weights);
        self.scores(upstream, transposed_values, slopes);
        vectorize!(self.cpu.isa, |lanes| {
            let rows = weights.chunks_exact_mut(BLOCK).zip(slopes.chunks_exact_mut(BLOCK));
            for (row, (weights, slopes)) in rows.take(queries.len()).enumerate() {
                let seen = self.seen(queries.start + row, &keys);
                let (log_sum, mean) = (log_sums.row(row)[0], means.row(row)[0]);
                for at in lanes.starts(keys.len()) {
                    let weight = self.weights(lanes, weights, at, seen, log_sum);
                    let slope = lanes
                        .load(&slopes[at..])
                        .mul_add(lanes.splat(self.scale), lanes.splat(-mean * self.scale));
                    weight.store(&mut weights[at..]);
                    (slope * weight).store(&mut slopes[at..]);
                }
            }
        });
        let [weights, slopes] =
            [weights, slopes].map(|block| written(block, queries.len(), keys.len()));
        let seen_before =
            head > 0 || (query_block > 0 && key_block < self.key_blocks(query_block - 1));
        Product::new(slopes, own_keys).accumulate(key_block > 0).write(self.cpu.isa, for_queries);
        for (left, right, sum) in [(slopes, own_queries, for_keys), (weights, upstream, for_values)]
        {
            Product::new(left.transposed(), right).accumulate(seen_before).write(self.cpu.isa, sum);
        }
    }
}
