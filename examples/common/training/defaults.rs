//! What the training examples do where no flag says otherwise.

use emberloom::{AdamW, Decay, Muon, RunLength, Schedule};

use super::{OptimizerKind, Training};

/// The widest new model that Muon is the default for. Its rates were tuned on such models, and its
/// share of a step grows with the width.
const WIDEST_FOR_MUON: usize = 128;

/// What an example does where no flag says otherwise.
pub(crate) struct Defaults {
    pub(crate) length: RunLength,
    pub(crate) schedule: Schedule,
    pub(crate) tokens_per_step: usize,
    pub(crate) micro_batch_tokens: Option<usize>,
    pub(crate) optimizer: OptimizerKind,
    /// Under Muon, it updates what Muon leaves.
    pub(crate) adamw: AdamW,
    pub(crate) muon: Muon,
}

impl Defaults {
    /// A user's data is trained on once. Other data is only there to show something.
    pub(crate) fn new(is_users_data: bool) -> Self {
        let length = if is_users_data { RunLength::Epochs(1) } else { RunLength::Minutes(2.0) };
        Self {
            length,
            schedule: Schedule::new(1e-3),
            tokens_per_step: 4096,
            micro_batch_tokens: None,
            optimizer: OptimizerKind::Adamw,
            adamw: AdamW::new(),
            muon: Muon::new(),
        }
    }

    /// With the optimizer and the schedule for a new model.
    #[allow(dead_code, reason = "`chat_sft` makes no model")]
    pub(crate) fn for_new_model(self, flags: &Training, width: usize) -> Self {
        let suited =
            if width <= WIDEST_FOR_MUON { OptimizerKind::Muon } else { OptimizerKind::Adamw };
        let optimizer = flags.optimizer.unwrap_or(suited);
        // The best rate falls as the width grows.
        let rate = match optimizer {
            OptimizerKind::Muon => (1.0 / width as f64).min(8e-3),
            OptimizerKind::Adamw => (0.4 / width as f64).min(3e-3),
        };
        Self { optimizer, schedule: Schedule::new(rate).decay(Decay::Linear).floor(0.0), ..self }
    }
}
