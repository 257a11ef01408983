use burn::Tensor;
use rayon::prelude::*;

use crate::kernels::cpu::{
    Cpu, Element, Host, Lanes, ROWS_PER_TASK, attach, detach, detach_optional, vectorize,
};

pub(super) fn embedding<E: Element>(
    cpu: &Cpu,
    table: Tensor<2>,
    ids: &[u32],
    residual: Option<Tensor<2>>,
) -> Tensor<2> {
    let (table, table_link) = detach(table);
    let (residual, residual_link) = detach_optional::<E, 2>(residual);
    let [entries, width] = table.dims();

    let mut output: Host<E> = cpu.alloc([ids.len(), width]);
    let (table, residual) = (table.matrix(), residual.as_ref().map(Host::matrix));
    let rows = output.values_mut().par_chunks_mut(width).zip(ids).enumerate();
    rows.with_min_len(ROWS_PER_TASK).for_each(|(row, (output, &id))| {
        vectorize!(cpu.isa, |lanes| {
            lanes.convert(table.row(id as usize), output);
            if let Some(residual) = residual {
                lanes.add_to(output, residual.row(row));
            }
        });
    });

    let (cpu, ids) = (cpu.clone(), ids.to_vec());
    attach(output, [table_link, residual_link], move |gradient, wanted| {
        [
            wanted[0].then(|| table_gradient(&cpu, &ids, &gradient, entries).into()),
            Some(gradient.into()),
        ]
    })
}

/// Each task owns some of the table's rows and scans all ids, so every sum is in the rows' order.
fn table_gradient(cpu: &Cpu, ids: &[u32], gradient: &Host<impl Element>, entries: usize) -> Host {
    let [_, width] = gradient.dims();
    let gradient = gradient.matrix();
    let owned = entries.div_ceil(4 * rayon::current_num_threads());
    let mut table: Host = cpu.alloc([entries, width]);
    table.values_mut().par_chunks_mut(owned * width).enumerate().for_each(|(task, sums)| {
        sums.fill(0.0);
        vectorize!(cpu.isa, |lanes| {
            for (row, &id) in ids.iter().enumerate() {
                if let Some(entry) =
                    (id as usize).checked_sub(task * owned).filter(|&entry| entry < owned)
                {
                    lanes.add_to(&mut sums[entry * width..][..width], gradient.row(row));
                }
            }
        });
    });
    table
}
