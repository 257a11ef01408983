use super::Isa;
use super::cpu::{Lanes, vectorize};

/// Replaces each `x` with `exp(x)`, which is 0 below -87, with the CPU's vector instructions.
pub fn exponentiate(values: &mut [f32]) {
    vectorize!(Isa::chosen_or_fastest(), |lanes| lanes.exponentiate(values, 1.0, 0.0));
}
