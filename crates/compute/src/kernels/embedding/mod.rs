mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod reference;

use burn::Tensor;
use emberloom_core::Result;

use super::Kernels;
use super::call::{ANY, Call, Code};
use super::cpu::typed;

impl Kernels {
    /// The rows `ids` of a `[entries, width]` table, plus `residual`: `[ids, width]`.
    ///
    /// The result has the type of `residual`, if there is one.
    pub fn embedding(
        &self,
        table: Tensor<2>,
        ids: &[u32],
        residual: Option<Tensor<2>>,
    ) -> Result<Tensor<2>> {
        let mut call = Call::new(self, "embedding");
        let [entries, width] = call.parameter("table", &table, [ANY, ANY])?;
        if ids.is_empty() {
            return Err(call.refuse("the number of ids", 0, "it must be at least 1"));
        }
        call.ids(ids.iter().copied(), entries)?;
        call.optional("residual", residual.as_ref(), [ids.len(), width])?;
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => typed!(
                residual.as_ref().unwrap_or(&table),
                cpu::embedding(cpu, table, ids, residual)
            ),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::embedding(gpu, table, ids, residual),
            Code::Reference => reference::embedding(table, ids, residual),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, check_gradients, random};
    use super::*;

    #[test]
    fn matches_the_reference_with_repeated_and_unused_ids() {
        for [entries, width] in AWKWARD {
            let ids: Vec<u32> = (0..150).map(|row| row * row % entries as u32).collect();
            check_gradients([[entries, width]], |kernels, [table]| {
                kernels.embedding(table, &ids, None)
            });
            check_gradients([[entries, width], [150, width]], |kernels, [table, residual]| {
                kernels.embedding(table, &ids, Some(kernels.lowered(residual)))
            });
        }
    }

    #[test]
    fn an_id_outside_the_table_is_named() {
        let error = Kernels::new().embedding(random([4, 2], 0), &[1, 4], None).unwrap_err();
        assert_eq!(error.to_string(), "embedding: an id is 4, but the table has 4 rows");
    }
}
