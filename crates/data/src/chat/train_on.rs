use serde::{Deserialize, Serialize};

/// Which tokens of a chat a model learns to predict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TrainOn {
    /// What the assistant says, with its tool calls and the token that ends its turn.
    #[default]
    Assistant,
    /// Every token, prompts and the template's own included.
    Everything,
}
