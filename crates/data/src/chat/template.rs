use std::collections::BTreeMap;

use emberloom_core::{Error, Fingerprint, Result};
use minijinja::{Environment, Value, context};

use super::jinja;
use crate::tokenizer::MARKS;

pub(crate) const CHATML: &str = "{% for message in messages %}\
    {{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}\
    {% endfor %}\
    {% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

const DEFAULT: &str = "chat_template";
const TOOL_USE: &str = "tool_use";

/// A compiled chat template.
pub(crate) struct ChatTemplate {
    jinja: Environment<'static>,
    source: Option<String>,
    tool_source: Option<String>,
    pub(super) frame: Frame,
}

/// What a template writes around the answer in the simplest of chats.
#[derive(Default)]
pub(super) struct Frame {
    /// What stands between the generation prompt and the answer, such as an empty block of
    /// reasoning. A model has to write it itself.
    pub(super) lead: String,
    /// All that follows the answer.
    pub(super) closing: String,
    /// Whether the closing also follows an answer that is not the last turn.
    pub(super) closes_every_turn: bool,
}

impl ChatTemplate {
    /// ChatML stands in for a missing `source`. Chats with tools use `tool_source`, if there is one.
    pub(crate) fn new(
        source: Option<String>,
        tool_source: Option<String>,
        tokens: &BTreeMap<String, String>,
    ) -> Result<Self> {
        let mut jinja = jinja::environment();
        for (name, token) in tokens {
            jinja.add_global(name.clone(), token.clone());
        }
        let default = source.as_deref().unwrap_or(CHATML);
        let tool_use = tool_source.as_deref().unwrap_or(default);
        for (name, source) in [(DEFAULT, default), (TOOL_USE, tool_use)] {
            compile(&mut jinja, name, source)?;
        }
        let template = Self { jinja, source, tool_source, frame: Frame::default() };
        Ok(Self { frame: template.find_frame().unwrap_or_default(), ..template })
    }

    /// Fails if `source` is not valid Jinja.
    pub(crate) fn check(source: &str) -> Result<()> {
        compile(&mut jinja::environment(), DEFAULT, source)
    }

    /// The same template with other special tokens.
    pub(crate) fn with_tokens(&self, tokens: &BTreeMap<String, String>) -> Result<Self> {
        Self::new(self.source.clone(), self.tool_source.clone(), tokens)
    }

    /// Whether this is ChatML for want of a template.
    pub(crate) fn is_fallback(&self) -> bool {
        self.source.is_none()
    }

    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let [source, tools] = [&self.source, &self.tool_source].map(|it| it.as_deref());
        Fingerprint::builder().bytes(source.unwrap_or("")).bytes(tools.unwrap_or("")).finish()
    }

    /// Writes a chat, and then the start of an answer if `prompt` is set.
    pub(super) fn render(&self, turns: &[Value], tools: &[Value], prompt: bool) -> Result<String> {
        let own = !tools.is_empty() && self.tool_source.is_some();
        let chat = context! {
            messages => Value::from(turns.to_vec()),
            tools => (!tools.is_empty()).then(|| Value::from(tools.to_vec())),
            documents => (),
            add_generation_prompt => prompt,
        };
        let template = self.jinja.get_template(if own { TOOL_USE } else { DEFAULT });
        let text = template.and_then(|template| template.render(chat));
        text.map_err(|error| Error::data(format!("the chat template refuses this chat: {error}")))
    }

    fn find_frame(&self) -> Option<Frame> {
        let mark = *MARKS.start();
        let turns = [
            context! { role => "user", content => "a" },
            context! { role => "assistant", content => mark.to_string() },
            context! { role => "user", content => "a" },
        ];
        let chat = self.render(&turns[..2], &[], false).ok()?;
        let (before, closing) = chat.split_once(mark)?;
        let [question, prompt] = [false, true].map(|it| self.render(&turns[..1], &[], it).ok());
        // A template that has no generation prompt would have its header taken for the lead.
        let prompt = prompt.filter(|prompt| Some(prompt) != question.as_ref());
        let lead = prompt.and_then(|prompt| before.strip_prefix(&prompt)).unwrap_or("");
        let longer = self.render(&turns, &[], false).unwrap_or_default();
        let closes_every_turn = longer.split_once(mark).is_some_and(|it| it.1.starts_with(closing));
        Some(Frame { lead: lead.into(), closing: closing.into(), closes_every_turn })
    }
}

fn compile(jinja: &mut Environment<'static>, name: &'static str, source: &str) -> Result<()> {
    jinja
        .add_template_owned(name, jinja::translate(source))
        .map_err(|error| Error::data(format!("the chat template is broken: {error}")))
}
