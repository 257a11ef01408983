use emberloom_core::{Error, Result};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// The assistant's call of a tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolCall {
    pub(super) id: Option<String>,
    pub(super) name: String,
    pub(super) arguments: Value,
}

impl ToolCall {
    /// A call without an id. `arguments` is JSON text, such as `{"city": "Oslo"}`.
    pub fn new(name: impl Into<String>, arguments: &str) -> Result<Self> {
        let name = name.into();
        let arguments = serde_json::from_str(arguments).map_err(|error| {
            Error::data(format!("the arguments of the call of `{name}` are not JSON: {error}"))
        })?;
        Ok(Self { id: None, name, arguments })
    }

    /// Sets what the tool's answer refers to.
    #[must_use]
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// What the tool's answer refers to.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The tool's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The arguments as compact JSON: an object, as chat templates expect, unless the data held
    /// something else.
    pub fn arguments(&self) -> String {
        self.arguments.to_string()
    }
}

impl Serialize for ToolCall {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let function = json!({ "name": self.name, "arguments": self.arguments });
        match &self.id {
            Some(id) => json!({ "id": id, "type": "function", "function": function }),
            None => json!({ "type": "function", "function": function }),
        }
        .serialize(serializer)
    }
}
