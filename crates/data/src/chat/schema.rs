use emberloom_core::{Error, Result};
use serde_json::{Map, Value};

use super::fields::{among, field, kind, list, text};
use super::{Conversation, Message, turn};

const MESSAGES: &[&str] = &["messages"];
const CONVERSATIONS: &[&str] = &["conversations", "conversation"];
const INSTRUCTION: &[&str] = &["instruction", "prompt", "query", "question"];
const INPUT: &[&str] = &["input", "context"];
const OUTPUT: &[&str] = &["output", "response", "completion", "answer"];
const HISTORY: &[&str] = &["history"];
const SYSTEM: &[&str] = &["system", "system_prompt"];
const TOOLS: &[&str] = &["tools", "functions"];

/// How the rows of a data set hold conversations: as OpenAI messages, ShareGPT or Alpaca.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ChatSchema {
    layout: Layout,
    columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Layout {
    OpenAi,
    ShareGpt,
    Alpaca,
}

impl Layout {
    /// The columns that tell this layout, each with its synonyms.
    fn required(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::OpenAi => &[MESSAGES],
            Self::ShareGpt => &[CONVERSATIONS],
            Self::Alpaca => &[INSTRUCTION, OUTPUT],
        }
    }

    fn optional(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::OpenAi | Self::ShareGpt => &[OUTPUT, SYSTEM, TOOLS],
            Self::Alpaca => &[INPUT, HISTORY, SYSTEM, TOOLS],
        }
    }
}

impl ChatSchema {
    /// The schema that these column names tell, in any letter case, or `None` if they hold no chat.
    ///
    /// The first match wins: `messages`, then `conversations`, then an instruction with an output.
    pub(crate) fn detect(columns: &[&str]) -> Option<Self> {
        let present = |names: &&[&str]| columns.iter().any(|column| among(names, column));
        let layout = [Layout::OpenAi, Layout::ShareGpt, Layout::Alpaca]
            .into_iter()
            .find(|layout| layout.required().iter().all(present))?;
        let known = [layout.required(), layout.optional()].concat().concat();
        let columns = columns.iter().filter(|column| among(&known, column));
        Some(Self { layout, columns: columns.map(|&column| column.to_owned()).collect() })
    }

    pub(crate) fn name(&self) -> &'static str {
        match self.layout {
            Layout::OpenAi => "OpenAI messages",
            Layout::ShareGpt => "ShareGPT",
            Layout::Alpaca => "Alpaca",
        }
    }

    /// Those of the columns given to [`detect`](Self::detect) that a conversation is read from.
    pub(crate) fn columns(&self) -> Vec<String> {
        self.columns.clone()
    }

    /// The conversation in `row`, or `None` if all of its turns are empty.
    ///
    /// Where rows can differ in their keys, as in JSON, pass the whole row: a key such as `tools`
    /// is read even if [`detect`](Self::detect) did not see it.
    pub(crate) fn conversation(&self, row: &Map<String, Value>) -> Result<Option<Conversation>> {
        let messages = match self.layout {
            Layout::OpenAi => column(row, MESSAGES, |turns| turn::read_all(turns, None))?,
            Layout::ShareGpt => {
                column(row, CONVERSATIONS, |turns| turn::read_all(turns, Some("user")))?
            }
            Layout::Alpaca => alpaca(row)?,
        };
        let messages =
            if self.layout == Layout::Alpaca { messages } else { answered(messages, row)? };
        complete(messages, row)
    }

    /// Whether any schema reads a column of this name.
    pub(crate) fn is_known(column: &str) -> bool {
        [MESSAGES, CONVERSATIONS, OUTPUT].iter().any(|names| among(names, column))
            || Self::is_context(column)
    }

    /// Whether [`continuation`](Self::continuation) reads a column of this name.
    pub(crate) fn is_context(column: &str) -> bool {
        [INSTRUCTION, INPUT, HISTORY, SYSTEM, TOOLS].iter().any(|names| among(names, column))
    }

    /// The conversation of `turns`, after the prompt in `row` unless they have that already.
    pub(crate) fn continuation(
        turns: &Value,
        row: &Map<String, Value>,
    ) -> Result<Option<Conversation>> {
        let mut messages = turn::read_all(turns, None)?;
        let start = messages.iter().take_while(|turn| turn.role == "system").count();
        let opens = messages.get(start).is_some_and(|turn| turn.role == "user");
        let has_turns = field(row, INSTRUCTION).is_some_and(|(_, prompt)| prompt.is_array());
        if start < messages.len() && (has_turns || !opens) {
            let mut prompt = prompt(row)?;
            let is_missing = |last: &Message| {
                !(last.is_blank() || messages.contains(last) || opens && last.role == "user")
            };
            if prompt.last().is_some_and(is_missing) {
                prompt.retain(|turn| !messages[..start].contains(turn));
                messages.splice(start..start, prompt);
            }
        }
        complete(messages, row)
    }
}

/// Adds the row's answer, if the turns end in wait for one.
fn answered(mut messages: Vec<Message>, row: &Map<String, Value>) -> Result<Vec<Message>> {
    // A tool may have nothing to say, and is answered all the same.
    let last = messages.iter().rfind(|turn| !turn.is_blank() || turn.role == "tool");
    if last.is_none_or(|turn| turn.role == "assistant") {
        return Ok(messages);
    }
    let answer = column(row, OUTPUT, |value| side(value, "assistant"))?;
    if answer.iter().all(Message::is_blank) {
        return Ok(messages);
    }
    while messages.pop_if(|turn| turn.role == "assistant" && turn.is_blank()).is_some() {}
    join(messages, answer)
}

/// The turns of `prompt` and then those of `answer`, which may repeat the last of them, or all.
fn join(mut prompt: Vec<Message>, mut answer: Vec<Message>) -> Result<Vec<Message>> {
    let start = |turns: &[Message]| turns.iter().take_while(|turn| turn.role == "system").count();
    let system: Vec<_> = answer.drain(..start(&answer)).collect();
    if start(&prompt) == 0 {
        prompt.splice(..0, system);
    } else if !system.iter().all(|turn| turn.is_blank() || prompt.contains(turn)) {
        return Err(Error::data(
            "the prompt and the answer hold different system prompts; remove one",
        ));
    }
    let repeated = (0..=answer.len()).rfind(|&count| prompt.ends_with(&answer[..count]));
    prompt.extend(answer.drain(repeated.unwrap_or(0)..));
    Ok(prompt)
}

/// Adds the row's system prompt and tools. `None` if all of the turns are empty.
fn complete(mut messages: Vec<Message>, row: &Map<String, Value>) -> Result<Option<Conversation>> {
    if messages.iter().all(Message::is_blank) {
        return Ok(None);
    }
    let system = column(row, SYSTEM, text)?;
    match &mut messages[0] {
        _ if system.is_empty() => {}
        first if first.role != "system" => messages.insert(0, Message::system(system)),
        first if first.is_blank() => first.content = system,
        first if first.content.contains(system.trim()) => {}
        _ => {
            return Err(Error::data(
                "the system column and the first turn hold different system prompts; remove one",
            ));
        }
    }
    Ok(Some(Conversation { messages, tools: column(row, TOOLS, turn::read_tools)? }))
}

/// Reads the first of the synonyms `names` that holds something.
fn column<T: Default>(
    row: &Map<String, Value>,
    names: &[&str],
    read: impl FnOnce(&Value) -> Result<T>,
) -> Result<T> {
    let Some((name, value)) = field(row, names) else { return Ok(T::default()) };
    read(value).map_err(|error| error.context(format_args!("`{name}`")))
}

/// The turns before the answer.
fn prompt(row: &Map<String, Value>) -> Result<Vec<Message>> {
    refuse_rivals(row, INSTRUCTION)?;
    refuse_rivals(row, INPUT)?;
    let mut messages = column(row, HISTORY, history)?;
    let mut prompt = column(row, INSTRUCTION, |value| side(value, "user"))?;
    let input = column(row, INPUT, text)?;
    match prompt.last_mut() {
        Some(last) if !input.is_empty() => last.content = format!("{}\n\n{input}", last.content),
        Some(_) => {}
        None => prompt.push(Message::user(input)),
    }
    messages.extend(prompt);
    Ok(messages)
}

fn alpaca(row: &Map<String, Value>) -> Result<Vec<Message>> {
    let prompt = prompt(row)?;
    let answer = column(row, OUTPUT, |value| side(value, "assistant"))?;
    join(prompt, if answer.is_empty() { vec![Message::assistant("")] } else { answer })
}

/// Fails if one of the synonyms `names` holds text that the one which is read lacks.
fn refuse_rivals(row: &Map<String, Value>, names: &[&str]) -> Result<()> {
    let mut filled = names.iter().filter_map(|&name| field(row, &[name]));
    let Some((first, Value::String(kept))) = filled.next() else { return Ok(()) };
    // A longer text around the one that is read is the same prompt in some template.
    let differs = |text: &str| !kept.contains(text.trim()) && !text.contains(kept.trim());
    match filled.find(|(_, value)| value.as_str().is_some_and(differs)) {
        Some((second, _)) => Err(Error::data(format!(
            "`{first}` and `{second}` hold different texts, and only one is read; join them, or \
             remove one"
        ))),
        None => Ok(()),
    }
}

/// A prompt or an answer: the content of one turn, or whole turns.
fn side(value: &Value, role: &str) -> Result<Vec<Message>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if items.iter().any(turn::is_turn) {
        return turn::read_all(value, None);
    }
    if items.len() > 1 && items.iter().all(|item| item.get("type").is_none()) {
        return Err(turn::several(items.len()));
    }
    Ok(vec![turn::with_content(role, value)?])
}

/// Earlier exchanges, as pairs of a prompt and an answer.
fn history(value: &Value) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for pair in list(value)?.iter() {
        let Some([prompt, answer]) = pair.as_array().map(Vec::as_slice) else {
            let found = kind(pair);
            return Err(Error::data(format!("expected [prompt, answer], but found {found}")));
        };
        messages.extend([Message::user(text(prompt)?), Message::assistant(text(answer)?)]);
    }
    Ok(messages)
}
