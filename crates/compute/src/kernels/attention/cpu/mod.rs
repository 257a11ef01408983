//! Cuts a batch into one [`Group`] for each key-value head of each sample.

mod backward;
mod forward;
mod group;

use std::ops::Range;

use burn::Tensor;
use rayon::prelude::*;

use self::group::{Group, side_by_side};
use super::Reach;
use crate::kernels::Heads;
use crate::kernels::cpu::{Cpu, Element, Host, Matrix, MatrixMut, attach, blocks, detach_as};

pub(super) fn attention<E: Element>(
    cpu: &Cpu,
    qkv: Tensor<2>,
    reach: Reach,
    heads: Heads,
) -> Tensor<2> {
    let (qkv, link) = detach_as::<E, 2>(qkv);
    let [rows, columns] = qkv.dims();
    let head_width = columns / heads.total();
    let batch =
        Batch { cpu: cpu.clone(), queries: qkv.clone(), key_values: qkv, reach, heads, head_width };
    let saved = batch.forward();
    attach(saved.0.clone(), [link], move |upstream, _| {
        let mut gradient = batch.cpu.alloc([rows, columns]);
        let mut parts = gradient.matrix_mut();
        batch.backward(&saved, &upstream, parts.take_columns(batch.width()), parts);
        [Some(gradient.into())]
    })
}

pub(super) fn attention_of_rows<E: Element>(
    cpu: &Cpu,
    queries: Tensor<2>,
    key_values: Tensor<2>,
    reach: Reach,
    heads: Heads,
) -> Tensor<2> {
    let ((queries, query_link), (key_values, key_link)) =
        (detach_as::<E, 2>(queries), detach_as::<E, 2>(key_values));
    let head_width = queries.dims::<2>()[1] / heads.queries();
    let batch = Batch { cpu: cpu.clone(), queries, key_values, reach, heads, head_width };
    let saved = batch.forward();
    attach(saved.0.clone(), [query_link, key_link], move |upstream, _| {
        let mut for_queries = batch.cpu.alloc::<E, 2>(batch.queries.dims());
        let mut for_key_values = batch.cpu.zeros(batch.key_values.dims());
        batch.backward(&saved, &upstream, for_queries.matrix_mut(), for_key_values.matrix_mut());
        [Some(for_queries.into()), Some(for_key_values.into())]
    })
}

pub(super) fn attention_at<E: Element>(
    cpu: &Cpu,
    qkv: Tensor<2>,
    rows: Vec<usize>,
    reach: Reach,
    heads: Heads,
) -> Tensor<2> {
    let (qkv, link) = detach_as::<E, 2>(qkv);
    let head_width = qkv.dims::<2>()[1] / heads.total();
    let queries = cpu.gather(qkv.matrix().columns(0..heads.queries() * head_width), &rows);
    let batch = Batch { cpu: cpu.clone(), queries, key_values: qkv, reach, heads, head_width };
    let saved = batch.forward();
    attach(saved.0.clone(), [link], move |upstream, _| {
        let mut for_queries = batch.cpu.alloc::<E, 2>(batch.queries.dims());
        let mut gradient = batch.cpu.zeros::<E>(batch.key_values.dims());
        let mut for_key_values = gradient.matrix_mut();
        let for_all_queries = for_key_values.take_columns(batch.width());
        batch.backward(&saved, &upstream, for_queries.matrix_mut(), for_key_values);
        batch.cpu.scatter(for_queries.matrix(), &rows, for_all_queries);
        [Some(gradient.into())]
    })
}

struct Batch<E> {
    cpu: Cpu,
    /// The queries are its first columns.
    queries: Host<E>,
    /// The keys and the values are its last columns.
    key_values: Host<E>,
    reach: Reach,
    heads: Heads,
    head_width: usize,
}

#[derive(Clone, Copy)]
enum Rows {
    OfQueries,
    OfKeys,
}

impl<E: Element> Batch<E> {
    /// The output, and the log of each softmax's denominator.
    fn forward(&self) -> (Host<E>, Host) {
        let rows = self.reach.visible.len();
        let mut output = self.cpu.alloc([rows, self.width()]);
        let mut log_sums = self.cpu.alloc([rows, self.heads.queries()]);
        let tasks = (
            self.groups(),
            self.split_mut(output.matrix_mut(), Rows::OfQueries),
            self.split_mut(log_sums.matrix_mut(), Rows::OfQueries),
        );
        tasks.into_par_iter().for_each(|(group, output, log_sums)| group.forward(output, log_sums));
        (output, log_sums)
    }

    fn backward(
        &self,
        (output, log_sums): &(Host<E>, Host),
        upstream: &Host<E>,
        for_queries: MatrixMut<'_, E>,
        mut for_key_values: MatrixMut<'_, E>,
    ) {
        let queries = self.split_mut(for_queries, Rows::OfQueries);
        let [keys, values] = [(); 2]
            .map(|()| self.split_mut(for_key_values.take_columns(self.key_width()), Rows::OfKeys));
        let [output, upstream] =
            [output, upstream].map(|it| self.split(it.matrix(), Rows::OfQueries));
        let log_sums = self.split(log_sums.matrix(), Rows::OfQueries);
        (self.groups(), output, log_sums, upstream, queries, keys, values)
            .into_par_iter()
            .for_each(|(group, output, log_sums, upstream, queries, keys, values)| {
                group.backward(output, log_sums, upstream, [queries, keys, values]);
            });
    }

    fn width(&self) -> usize {
        self.heads.queries() * self.head_width
    }

    fn key_width(&self) -> usize {
        self.heads.key_values() * self.head_width
    }

    fn groups(&self) -> Vec<Group<'_, E>> {
        let (width, [_, end]) = (self.key_width(), self.key_values.dims());
        let queries = self.split(self.queries.matrix().columns(0..self.width()), Rows::OfQueries);
        let [keys, values] = [end - 2 * width, end - width].map(|start| {
            self.split(self.key_values.matrix().columns(start..start + width), Rows::OfKeys)
        });
        let group = |at: usize| Group {
            queries: queries[at],
            keys: keys[at],
            values: values[at],
            visible: &self.reach.visible
                [self.reach.samples[at / self.heads.key_values()].queries.clone()],
            heads: self.heads.group(),
            scale: (self.head_width as f32).sqrt().recip(),
            cpu: &self.cpu,
        };
        (0..queries.len()).map(group).collect()
    }

    fn samples(&self, rows: Rows) -> impl Iterator<Item = Range<usize>> {
        self.reach.samples.iter().map(move |sample| match rows {
            Rows::OfQueries => sample.queries.clone(),
            Rows::OfKeys => sample.keys.clone(),
        })
    }

    /// A block for each group.
    fn split<'a, T: Copy>(&self, matrix: Matrix<'a, T>, rows: Rows) -> Vec<Matrix<'a, T>> {
        let width = matrix.shape()[1];
        let of_sample = |rows| {
            let sample = matrix.rows(rows);
            blocks(width, width / self.heads.key_values()).map(move |group| sample.columns(group))
        };
        self.samples(rows).flat_map(of_sample).collect()
    }

    fn split_mut<'a, T: Copy>(
        &self,
        mut matrix: MatrixMut<'a, T>,
        rows: Rows,
    ) -> Vec<MatrixMut<'a, T>> {
        let mut taken = 0;
        let of_sample = |rows: Range<usize>| {
            matrix.take_rows(rows.start - std::mem::replace(&mut taken, rows.end));
            side_by_side(matrix.take_rows(rows.len()), self.heads.key_values())
        };
        self.samples(rows).flat_map(of_sample).collect()
    }
}
