use emberloom_core::{Error, Result};
use serde::Serialize;
use serde_json::Value;

use super::{Message, ToolCall};

/// A chat in OpenAI's form, which is the one that chat templates read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Conversation {
    pub(super) messages: Vec<Message>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tools: Vec<Value>,
}

impl Conversation {
    /// A conversation without tools.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        Self { messages: messages.into_iter().collect(), tools: Vec::new() }
    }

    /// Offers tools, each as the JSON text
    /// `{"type": "function", "function": {"name": .., "parameters": ..}}`.
    pub fn with_tools(self, tools: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let tools = tools.into_iter().zip(1u64..).map(|(tool, number)| {
            serde_json::from_str(tool.as_ref())
                .map_err(|error| Error::data(format!("tool {number} is not JSON: {error}")))
        });
        Ok(Self { tools: tools.collect::<Result<_>>()?, ..self })
    }

    /// The turns, in order.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The schemas of the tools that may be called, each as compact JSON.
    pub fn tools(&self) -> impl ExactSizeIterator<Item = String> {
        self.tools.iter().map(Value::to_string)
    }

    /// Applies `edit` to all the text that a template may write.
    pub(super) fn edit_text(&mut self, edit: &dyn Fn(&mut String)) {
        for Message { role, content, reasoning, name, tool_calls, tool_call_id, .. } in
            &mut self.messages
        {
            [role, content].into_iter().chain(reasoning).chain(name).for_each(edit);
            tool_call_id.iter_mut().for_each(edit);
            for ToolCall { id, name, arguments } in tool_calls {
                id.iter_mut().chain([name]).for_each(edit);
                edit_json(arguments, edit);
            }
        }
        self.tools.iter_mut().for_each(|tool| edit_json(tool, edit));
    }
}

fn edit_json(value: &mut Value, edit: &dyn Fn(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_json(item, edit)),
        Value::Object(entries) => {
            for (mut key, mut value) in std::mem::take(entries) {
                edit(&mut key);
                edit_json(&mut value, edit);
                entries.insert(key, value);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
