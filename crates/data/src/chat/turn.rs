//! Brings turns, their parts, tool calls and tools into OpenAI's form.

use emberloom_core::{Error, Result};
use serde_json::{Map, Value, json};

use super::fields::{among, field, list, object, text};
use super::{Message, ToolCall};

/// ShareGPT's speaker for an assistant turn whose text is a tool call.
const CALLER: &str = "function_call";

const ROLE: &[&str] = &["role", "from"];
const CONTENT: &[&str] = &["content", "value", "text"];
const CALLS: &[&str] = &["tool_calls", "function_call"];
const REASONING: &[&str] = &["reasoning_content", "reasoning", "thinking"];
/// Keys that hold neither a turn's speaker nor its words.
const LABELS: &[&str] = &["id", "timestamp", "created_at", "metadata", "annotations", "weight"];
/// Keys that do not hold a turn's words.
const EXTRAS: &[&str] =
    &["name", "tool_call_id", "type", "status", "audio", "model", "finish_reason"];

/// Reads a list of turns. Unknown speakers get the role `unknown`, or else keep their own.
pub(super) fn read_all(turns: &Value, unknown: Option<&str>) -> Result<Vec<Message>> {
    let turns = list(turns)?;
    let messages = turns.iter().zip(1u64..).map(|(turn, number)| {
        read(turn, unknown).map_err(|error| error.context(format_args!("turn {number}")))
    });
    messages.collect()
}

fn read(turn: &Value, unknown: Option<&str>) -> Result<Message> {
    let turn = object(turn)?;
    let speaker = optional_text(&turn, ROLE)?;
    let content = field(&turn, CONTENT).or_else(|| field(&turn, &["refusal"]));
    let content = content.map(|(_, content)| content);
    if speaker.is_none() {
        refuse_others(&turn, "role", &[CONTENT, REASONING, LABELS])?;
    }
    if content.is_none() {
        refuse_others(&turn, "content", &[ROLE, CALLS, REASONING, LABELS, EXTRAS])?;
    }
    let speaker = speaker.map_or_else(|| "user".into(), |name| name.trim().to_lowercase());
    let content = content.unwrap_or(&Value::Null);
    let mut message = match speaker.as_str() {
        CALLER => Message { tool_calls: read_calls(content)?, ..Message::assistant("") },
        other => with_content(role(other).or(unknown).unwrap_or(other), content)?,
    };
    if let Some((_, calls)) = field(&turn, CALLS) {
        message.tool_calls.extend(read_calls(calls)?);
    }
    let reasoning = optional_text(&turn, REASONING)?;
    Ok(Message {
        reasoning: message.reasoning.take().or(reasoning),
        name: optional_text(&turn, &["name"])?,
        tool_call_id: optional_text(&turn, &["tool_call_id"])?,
        untrained: turn.get("weight").and_then(Value::as_f64) == Some(0.0),
        ..message
    })
}

/// Fails if the `missing` part of a turn could be under a key that is not among the `known`.
fn refuse_others(turn: &Map<String, Value>, missing: &str, known: &[&[&str]]) -> Result<()> {
    let is_known = |key: &str| known.iter().any(|names| among(names, key));
    let holds_more = |value: &Value| match value {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.values().all(Value::is_null),
        _ => false,
    };
    let other = turn.iter().find(|(key, value)| holds_more(value) && !is_known(key));
    let Some((other, _)) = other else { return Ok(()) };
    let keys: Vec<_> = turn.keys().map(String::as_str).collect();
    Err(Error::data(format!(
        "expected `role` and `content`, or `from` and `value`, but found: {}; if `{other}` holds \
         the {missing}, rename it to `{missing}`, or else give the turn its {missing}",
        keys.join(", ")
    )))
}

/// Whether `value` is a turn, and not a part of one's content.
pub(super) fn is_turn(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|turn| field(turn, ROLE).is_some() || turn.contains_key("speaker"))
}

fn role(speaker: &str) -> Option<&'static str> {
    match speaker {
        "system" | "developer" => Some("system"),
        "user" | "human" => Some("user"),
        "assistant" | "gpt" | "model" | "chatgpt" | "bing" | "bard" | "ai" | "bot" => {
            Some("assistant")
        }
        "tool" | "function" | "observation" | "function_response" | "ipython" => Some("tool"),
        _ => None,
    }
}

/// A turn whose content is text, null or a list of parts. A tool may also answer with any JSON.
pub(super) fn with_content(role: &str, content: &Value) -> Result<Message> {
    let parts = match content {
        Value::Array(parts) => parts.as_slice(),
        Value::Object(_) => std::slice::from_ref(content),
        _ => return Ok(Message::new(role, text(content)?)),
    };
    let mut message = Message::new(role, "");
    match add_parts(&mut message, parts) {
        Err(_) if role == "tool" => Ok(Message::tool(content.to_string())),
        outcome => outcome.map(|()| message),
    }
}

fn add_parts(message: &mut Message, parts: &[Value]) -> Result<()> {
    if parts.len() > 1 && parts.iter().all(Value::is_string) {
        return Err(several(parts.len()));
    }
    parts.iter().try_for_each(|part| add_part(message, part))
}

/// The error for a list whose items could be alternatives, or else parts of one text.
pub(super) fn several(count: usize) -> Error {
    Error::data(format!(
        "expected one text, but found a list of {count}; keep one of them, or join them"
    ))
}

fn add_part(message: &mut Message, part: &Value) -> Result<()> {
    let Value::Object(fields) = part else {
        let Some(text) = part.as_str() else {
            return Err(Error::data("a part of the content is neither text nor an object"));
        };
        message.content.push_str(text);
        return Ok(());
    };
    let kind = optional_text(fields, &["type"])?;
    let kind = kind.as_deref().or(fields.contains_key("text").then_some("text"));
    let names = ["text", "value", "content", kind.unwrap_or("text")];
    let payload = || optional_text(fields, &names).map(Option::unwrap_or_default);
    match kind {
        Some("text" | "input_text" | "output_text" | "refusal") => message.content += &payload()?,
        Some("reasoning" | "thinking") => *message.reasoning.get_or_insert_default() += &payload()?,
        Some("tool_call" | "tool_use") => {
            let calls = field(fields, &names).map_or(part, |(_, calls)| calls);
            message.tool_calls.extend(read_calls(calls)?);
        }
        Some(other) => {
            return Err(Error::data(format!(
                "the content has a part of type `{other}`, but only text, reasoning and tool_call \
                 can be read"
            )));
        }
        None => return Err(Error::data("a part of the content has no `type`")),
    }
    Ok(())
}

fn read_calls(calls: &Value) -> Result<Vec<ToolCall>> {
    let calls = list(calls).and_then(|calls| calls.iter().map(read_call).collect());
    calls.map_err(|error| error.context("a tool call"))
}

fn read_call(call: &Value) -> Result<ToolCall> {
    let call = object(call)?;
    let nested = field(&call, &["function"]).map(|(_, function)| object(function)).transpose()?;
    let function = nested.as_ref().unwrap_or(&call);
    let name = optional_text(function, &["name"])?.ok_or_else(|| Error::data("it has no name"))?;
    let arguments = match field(function, &["arguments", "parameters", "input"]) {
        // OpenAI stores JSON text, which a template's `tojson` would quote a second time.
        Some((_, value)) => {
            object(value).map_or_else(|_| value.clone(), |it| it.into_owned().into())
        }
        None => json!({}),
    };
    Ok(ToolCall { id: optional_text(&call, &["id"])?, name, arguments })
}

/// Reads the tools on offer. A bare function gets the wrapper that templates expect.
pub(super) fn read_tools(tools: &Value) -> Result<Vec<Value>> {
    let wrapped = |tool: &Value| {
        let tool = object(tool)?.into_owned();
        let bare = tool.contains_key("name") && !tool.contains_key("function");
        Ok(if bare { json!({ "type": "function", "function": tool }) } else { tool.into() })
    };
    list(tools)?.iter().map(wrapped).collect()
}

fn optional_text(object: &Map<String, Value>, names: &[&str]) -> Result<Option<String>> {
    let Some((name, value)) = field(object, names) else { return Ok(None) };
    text(value).map(Some).map_err(|error| error.context(format_args!("`{name}`")))
}
