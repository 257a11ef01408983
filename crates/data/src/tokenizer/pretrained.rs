use std::path::Path;

use emberloom_core::Result;

use super::HfTokenizer;

impl HfTokenizer {
    /// Like [`load`](Self::load), but what is not on disk and has the form `owner/name` is fetched
    /// from the Hugging Face Hub, with a warning that says so. That needs the feature `hub`.
    pub fn from_pretrained(path_or_id: impl AsRef<Path>) -> Result<Self> {
        cfg_select! {
            feature = "hub" => {{
                const FILES: [&str; 5] = [
                    "tokenizer.json",
                    "tokenizer_config.json",
                    "special_tokens_map.json",
                    "chat_template.jinja",
                    "additional_chat_templates/tool_use.jinja",
                ];
                Self::load(crate::hub::Hub::from_env().resolve_model(path_or_id.as_ref(), &FILES)?)
            }}
            _ => { Self::load(path_or_id) }
        }
    }
}
