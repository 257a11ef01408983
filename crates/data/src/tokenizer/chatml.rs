use emberloom_core::Result;

use super::HfTokenizer;
use crate::chat::CHATML;

impl HfTokenizer {
    /// Unless it has a chat template, makes ChatML its own, with `<|im_start|>` and `<|im_end|>` as
    /// special tokens. So a model that learns to chat is saved with the template that it learnt.
    pub fn with_chatml_if_needed(self) -> Result<Self> {
        if self.chat_template().is_some() {
            return Ok(self);
        }
        // A template of a tokenizer's own writes the start token itself.
        let start = self.decode(&self.encode_prompt("")?)?;
        self.with_special_token("turn_start_token", "<|im_start|>")?
            .with_special_token("turn_end_token", "<|im_end|>")?
            .with_chat_template(start + CHATML)
    }
}
