//! A task for each block of queries of each head. It keeps the log of each row's softmax denominator.

use rayon::prelude::*;

use super::group::{BLOCK, Group, block, side_by_side, stacked, written};
use crate::kernels::cpu::{Element, Lanes, MatrixMut, Panels, Product, vectorize};

impl<E: Element> Group<'_, E> {
    pub(super) fn forward(&self, output: MatrixMut<'_, E>, log_sums: MatrixMut<'_>) {
        let output = stacked(output).flat_map(|rows| side_by_side(rows, self.heads));
        let log_sums = stacked(log_sums).flat_map(|rows| side_by_side(rows, self.heads));
        // Causal tasks differ in size, so any one of them may be stolen.
        let tasks =
            Vec::from_iter(output.zip(log_sums)).into_par_iter().enumerate().with_max_len(1);
        self.with_packed([(self.keys, true), (self.values, false)], |packed| {
            tasks.for_each(|(task, (output, log_sums))| {
                self.cpu.with_room(BLOCK * (BLOCK + output.shape()[1]), |room| {
                    self.attend(
                        [task / self.heads, task % self.heads],
                        packed,
                        output,
                        log_sums,
                        room,
                    );
                });
            });
        });
    }

    fn attend(
        &self,
        [query_block, head]: [usize; 2],
        packed: &[[Panels<'_>; 2]],
        mut output: MatrixMut<'_, E>,
        mut log_sums: MatrixMut<'_>,
        room: &mut [f32],
    ) {
        let (scores, mixed) = room.split_at_mut(BLOCK * BLOCK);
        let (queries, mut mixed) =
            (block(self.queries, query_block), MatrixMut::new(mixed, output.shape()));
        let own_queries = self.part(self.queries, &queries, head);
        // Each row's largest score so far, and its sum of `exp(score - largest)`.
        let (mut largest, mut sums) = ([f32::NEG_INFINITY; BLOCK], [0.0; BLOCK]);
        for (index, &[own_keys, values]) in
            packed[..self.key_blocks(query_block)].iter().enumerate()
        {
            let keys = block(self.keys, index);
            self.scores(own_queries, own_keys, scores);
            // In passes over all rows, since within a row each step waits for the one before.
            vectorize!(self.cpu.isa, |lanes| {
                let mut kept = largest;
                for (row, scores) in scores.chunks_exact(BLOCK).take(queries.len()).enumerate() {
                    let seen = &scores[..self.seen(queries.start + row, &keys)];
                    largest[row] = largest[row].max(lanes.largest(seen) * self.scale);
                }
                for at in lanes.starts(queries.len()) {
                    (lanes.load(&kept[at..]) - lanes.load(&largest[at..]))
                        .exp()
                        .store(&mut kept[at..]);
                }
                for (row, scores) in scores.chunks_exact_mut(BLOCK).take(queries.len()).enumerate()
                {
                    let seen = self.seen(queries.start + row, &keys);
                    let mut sum = lanes.splat(0.0);
                    for at in lanes.starts(keys.len()) {
                        let weights = self.weights(lanes, scores, at, seen, largest[row]);
                        weights.store(&mut scores[at..]);
                        sum = sum + weights;
                    }
                    sums[row] = sums[row] * kept[row] + sum.sum();
                    if keys.start > 0 {
                        lanes.scale(mixed.row(row), kept[row]);
                    }
                }
            });
            Product::new(written(scores, queries.len(), keys.len()), values)
                .accumulate(keys.start > 0)
                .write(self.cpu.isa, mixed.whole());
        }
        for row in 0..queries.len() {
            log_sums.row(row)[0] = largest[row] + sums[row].ln();
        }
        vectorize!(self.cpu.isa, |lanes| {
            for (row, sum) in sums[..queries.len()].iter().enumerate() {
                let (mixed, output, share) = (mixed.row(row), output.row(row), sum.recip());
                for at in lanes.starts(output.len()) {
                    (lanes.load(&mixed[at..]) * share).store(&mut output[at..]);
                }
            }
        });
    }
}
