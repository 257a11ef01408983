//! The frequencies of rotary positions.

use std::f32::consts::TAU;

use emberloom_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::checks::positive;

/// How rotary positions are stretched for a longer context. In JSON, it is Transformers' `rope_scaling`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RopeScaling(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "rope_type", rename_all = "snake_case", deny_unknown_fields)]
enum Kind {
    Linear {
        factor: f64,
    },
    Llama3 {
        factor: f64,
        low_freq_factor: f64,
        high_freq_factor: f64,
        original_max_position_embeddings: usize,
    },
}

impl RopeScaling {
    /// Divides every frequency by `factor`.
    pub fn linear(factor: f64) -> Self {
        Self(Kind::Linear { factor })
    }

    /// Llama 3's. Frequencies that turn fewer than `low` times over the `original_length` are
    /// divided by `factor`, those that turn more than `high` times are kept, and the rest lie between.
    pub fn llama3(factor: f64, low: f64, high: f64, original_length: usize) -> Self {
        Self(Kind::Llama3 {
            factor,
            low_freq_factor: low,
            high_freq_factor: high,
            original_max_position_embeddings: original_length,
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        let (Kind::Linear { factor } | Kind::Llama3 { factor, .. }) = self.0;
        positive("the factor of rope_scaling", factor)?;
        match self.0 {
            Kind::Llama3 { low_freq_factor: low, high_freq_factor: high, .. } if high <= low => {
                Err(Error::setting("high_freq_factor", high, format!("it must be above {low}")))
            }
            _ => Ok(()),
        }
    }

    fn scale(&self, frequency: f32) -> f32 {
        match self.0 {
            Kind::Linear { factor } => frequency / factor as f32,
            Kind::Llama3 {
                factor,
                low_freq_factor: low,
                high_freq_factor: high,
                original_max_position_embeddings: length,
            } => {
                let turns = length as f32 / (TAU / frequency);
                let kept = ((turns - low as f32) / (high - low) as f32).clamp(0.0, 1.0);
                (1.0 - kept) * frequency / factor as f32 + kept * frequency
            }
        }
    }
}

/// The angle by which each pair of a head's columns turns from one position to the next. It is
/// computed in f32 as Transformers does, since long contexts magnify any other rounding.
pub(super) fn frequencies(head_width: usize, base: f64, scaling: Option<&RopeScaling>) -> Vec<f32> {
    let plain = |column: usize| (base as f32).powf(column as f32 / head_width as f32).recip();
    let scaled = |frequency| scaling.map_or(frequency, |scaling| scaling.scale(frequency));
    (0..head_width).step_by(2).map(plain).map(scaled).collect()
}
