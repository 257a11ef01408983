mod cpu;
#[cfg(feature = "gpu")]
mod gpu;
mod reference;

use burn::Tensor;
use burn::tensor::{Device, TensorData};
use emberloom_core::Result;
use rayon::prelude::*;

use super::call::{ANY, Call, Code};
use super::cpu::ROWS_PER_TASK;
use super::cpu::typed;
use super::{Heads, Kernels};

/// The angles by which [`Kernels::rope`] turns each row. Clones share them.
#[derive(Clone, Debug)]
pub struct Rotation {
    /// `[rows, head_width]`: each row's cosines, then its sines. It is outside any graph.
    table: Tensor<2>,
}

impl Kernels {
    /// The rotation of rows at `positions`, for heads twice as wide as `inverse_frequencies`.
    ///
    /// Each angle is the f32 product of a position and a frequency, as in Transformers. Make it once
    /// for all layers. It serves tensors on `device` whether or not they record gradients.
    pub fn rotation(
        &self,
        positions: &[u32],
        inverse_frequencies: &[f32],
        device: &Device,
    ) -> Result<Rotation> {
        let (call, half) = (Call::new(self, "rotation"), inverse_frequencies.len());
        if positions.is_empty() {
            return Err(call.refuse("the number of positions", 0, "it must be at least 1"));
        }
        if half == 0 {
            return Err(call.refuse("the number of frequencies", 0, "it must be at least 1"));
        }
        if let Some(frequency) = inverse_frequencies.iter().find(|value| !value.is_finite()) {
            return Err(call.refuse("a frequency", frequency, "it must be finite"));
        }

        // On the host for every device, as a GPU's sine is coarse for large angles.
        let mut table = vec![0.0_f32; positions.len() * 2 * half];
        let rows = table.par_chunks_mut(2 * half).zip(positions).with_min_len(ROWS_PER_TASK);
        rows.for_each(|(row, &position)| {
            for (pair, frequency) in inverse_frequencies.iter().enumerate() {
                (row[half + pair], row[pair]) = (position as f32 * frequency).sin_cos();
            }
        });
        let table = TensorData::new(table, [positions.len(), 2 * half]);
        Ok(Rotation { table: Tensor::from_data(table, &device.clone().without_autodiff()) })
    }

    /// Rotary position embedding: `qkv` with its queries and keys turned, and its values as they are.
    ///
    /// `qkv` is as in [`attention`](Self::attention). Column `i` of a head pairs with column
    /// `i + head_width / 2`, as in Transformers' `rotate_half`. The kernels work in place unless
    /// a clone of `qkv` is alive.
    pub fn rope(
        &self,
        qkv: Tensor<2>,
        heads: impl Into<Heads>,
        rotation: &Rotation,
    ) -> Result<Tensor<2>> {
        let (mut call, heads) = (Call::new(self, "rope"), heads.into());
        let [rows, turned] = call.parameter("rotation", &rotation.table, [ANY, ANY])?;
        let head_width = heads.check(&mut call, &qkv, rows)?;
        if head_width != turned {
            let problem = format!("the rotation's {} frequencies turn {turned}", turned / 2);
            return Err(call.refuse("the width of a head", head_width, problem));
        }
        let table = rotation.table.clone();
        Ok(call.run(|code| match code {
            Code::Cpu(cpu) => typed!(qkv, cpu::rope(cpu, qkv, heads, table)),
            #[cfg(feature = "gpu")]
            Code::Gpu(gpu) => gpu::rope(gpu, qkv, heads, table),
            Code::Reference => reference::rope(qkv, heads, table),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{AWKWARD, assert_close, check_gradients, random};
    use super::*;
    use crate::read_floats;

    #[test]
    fn matches_the_reference() {
        let counts = [(1, 1), (4, 2), (3, 1), (2, 2)].into_iter().cycle();
        for ([rows, half], (queries, key_values)) in AWKWARD.into_iter().zip(counts) {
            let heads = Heads::grouped(queries, key_values);
            let positions: Vec<_> = (0..rows as u32).map(|row| row * 977 % 5000 + 1).collect();
            let frequencies: Vec<_> = (0..half).map(|pair| 0.9_f32.powi(pair as i32)).collect();
            check_gradients([[rows, heads.total() * 2 * half]], |kernels, [qkv]| {
                let rotation = kernels.rotation(&positions, &frequencies, &qkv.device())?;
                // The first call finds its input shared, and the second works in place.
                kernels.rope(
                    kernels.rope(kernels.lowered(qkv), heads, &rotation)?,
                    heads,
                    &rotation,
                )
            });
        }
    }

    #[test]
    fn turns_halves_and_leaves_values_and_clones_alone() {
        let (head, device) = ([1.0, 2.0, 3.0, 4.0], Device::flex());
        for kernels in [Kernels::new(), Kernels::new().reference()] {
            let quarter = std::f32::consts::FRAC_PI_4;
            let rotation = kernels.rotation(&[2], &[quarter, 0.0], &device.clone().autodiff());
            let qkv = Tensor::from_data(TensorData::new(head.repeat(3), [1, 12]), &device);
            let output = kernels.rope(qkv.clone(), 1, &rotation.unwrap()).unwrap();
            assert!(!output.is_autodiff());
            let turned = [-3.0, 2.0, 1.0, 4.0];
            assert_close(&read_floats(output).unwrap(), &[turned, turned, head].concat(), "rope");
            assert_eq!(read_floats(qkv).unwrap(), head.repeat(3));
        }
    }

    #[test]
    fn a_rotation_for_other_heads_is_named() {
        let kernels = Kernels::new();
        let rotation = kernels.rotation(&[0, 1], &[1.0, 0.1], &Device::flex()).unwrap();
        assert_eq!(
            kernels.rope(random([2, 18], 0), 1, &rotation).unwrap_err().to_string(),
            "rope: the width of a head is 6, but the rotation's 2 frequencies turn 4"
        );
    }
}
