use serde::{Serialize, Serializer};

use super::ToolCall;

/// One turn of a [`Conversation`](super::Conversation).
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Message {
    pub(super) role: String,
    pub(super) content: String,
    #[serde(rename = "reasoning_content", skip_serializing_if = "Option::is_none")]
    pub(super) reasoning: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) tool_calls: Vec<ToolCall>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) tool_call_id: Option<String>,
    #[serde(rename = "weight", serialize_with = "weight")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) untrained: bool,
}

fn weight<S: Serializer>(untrained: &bool, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_u8((!untrained).into())
}

impl Message {
    /// A turn of any role.
    pub fn new(role: impl Into<String>, content: impl Into<String>) -> Self {
        Self { role: role.into(), content: content.into(), ..Self::default() }
    }

    /// Instructions for the whole conversation.
    pub fn system(content: impl Into<String>) -> Self {
        Self::new("system", content)
    }

    /// A turn of the user.
    pub fn user(content: impl Into<String>) -> Self {
        Self::new("user", content)
    }

    /// A turn of the assistant, which is what a model learns.
    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new("assistant", content)
    }

    /// What a tool returned.
    pub fn tool(content: impl Into<String>) -> Self {
        Self::new("tool", content)
    }

    /// Sets what the assistant thought before it answered.
    #[must_use]
    pub fn with_reasoning(self, reasoning: impl Into<String>) -> Self {
        Self { reasoning: Some(reasoning.into()), ..self }
    }

    /// Names the speaker, or the tool which answers.
    #[must_use]
    pub fn with_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Adds a call of a tool.
    #[must_use]
    pub fn with_tool_call(mut self, call: ToolCall) -> Self {
        self.tool_calls.push(call);
        self
    }

    /// Names the call that this turn answers.
    #[must_use]
    pub fn with_tool_call_id(self, id: impl Into<String>) -> Self {
        Self { tool_call_id: Some(id.into()), ..self }
    }

    /// Keeps an assistant turn as context, without learning it.
    #[must_use]
    pub fn untrained(self) -> Self {
        Self { untrained: true, ..self }
    }

    /// `system`, `user`, `assistant` or `tool`, unless the data has other speakers.
    pub fn role(&self) -> &str {
        &self.role
    }

    /// The text, which may be empty.
    pub fn content(&self) -> &str {
        &self.content
    }

    /// What the assistant thought before it answered. Templates see it as `reasoning_content`.
    pub fn reasoning(&self) -> Option<&str> {
        self.reasoning.as_deref()
    }

    /// The speaker's name, or that of the tool which answers.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The tools that the assistant calls in this turn.
    pub fn tool_calls(&self) -> &[ToolCall] {
        &self.tool_calls
    }

    /// The id of the call that this turn answers.
    pub fn tool_call_id(&self) -> Option<&str> {
        self.tool_call_id.as_deref()
    }

    /// Whether this assistant turn is only context, and not learned: OpenAI's `"weight": 0`.
    pub fn is_untrained(&self) -> bool {
        self.untrained
    }

    /// Whether the turn says nothing and calls nothing.
    pub(super) fn is_blank(&self) -> bool {
        self.content.trim().is_empty() && self.reasoning.is_none() && self.tool_calls.is_empty()
    }
}
