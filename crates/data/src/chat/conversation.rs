use serde::Serialize;
use serde_json::Value;

/// A chat in OpenAI's form, which is the one that chat templates read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Conversation {
    /// The turns, in order.
    pub messages: Vec<Message>,
    /// The JSON schemas of the tools that may be called.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<Value>,
}

/// One turn of a [`Conversation`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// `system`, `user`, `assistant` or `tool`.
    pub role: String,
    /// The text, which may be empty.
    pub content: String,
}
