//! One chat in one template: its text, where the answers lie in it, and what is missing from it.
//!
//! A template is a program that tells nothing but its output. So each question is answered by
//! putting a mark into the chat, and looking for it in what the template then writes.

use std::collections::HashSet;
use std::ops::Range;

use emberloom_core::{Error, Result};
use minijinja::{Value, context};

use super::{ChatTemplate, Conversation, Message};
use crate::Skipped;
use crate::tokenizer::{SpecialTokens, unused_marks};

pub(crate) struct Transcript<'a> {
    chat: Conversation,
    template: &'a ChatTemplate,
    special: &'a SpecialTokens,
    turns: Vec<Value>,
    tools: Vec<Value>,
    /// Stands inside the special tokens that the chat spells, where those are to stay text.
    mark: char,
    probe: char,
}

/// What a template leaves out of a chat.
#[derive(Default)]
pub(crate) struct Omissions {
    pub(crate) counts: Skipped,
    /// The turns of which nothing is written, in order. They would teach a model to say nothing.
    pub(crate) silent_turns: Vec<usize>,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(
        chat: &Conversation,
        template: &'a ChatTemplate,
        special: &'a SpecialTokens,
        escape: bool,
    ) -> Result<Self> {
        let [mark, probe] = unused_marks(&serde_json::to_string(chat).map_err(Error::other)?)?;
        let mut chat = chat.clone();
        if escape {
            chat.edit_text(&|text| *text = special.escape(text, mark).into_owned());
        }
        let turns = chat.messages.iter().map(turn).collect();
        let tools = chat.tools.iter().map(Value::from_serialize).collect();
        Ok(Self { chat, template, special, turns, tools, mark, probe })
    }

    /// The character that has to be taken out of the text once its special tokens are found.
    pub(crate) fn mark(&self) -> char {
        self.mark
    }

    pub(crate) fn text(&self) -> Result<String> {
        self.render(&self.turns, false)
    }

    /// The text with the start of the next answer.
    pub(crate) fn prompt(&self) -> Result<String> {
        self.render(&self.turns, true)
    }

    fn render(&self, turns: &[Value], prompt: bool) -> Result<String> {
        self.template.render(turns, &self.tools, prompt)
    }

    pub(crate) fn omissions(&self) -> Result<Omissions> {
        let probe = self.probe;
        let tag = |turn: usize, part: usize| format!("{turn}.{part}");
        let mut tagged = self.chat.messages.clone();
        for (index, message) in tagged.iter_mut().enumerate() {
            let names = message.tool_calls.iter_mut().map(|call| &mut call.name);
            for (part, text) in names.chain(&mut message.reasoning).enumerate() {
                *text += &format!("{probe}{}{probe}", tag(index, part));
            }
        }
        let text = match tagged == self.chat.messages {
            true => String::new(),
            false => self.render(&tagged.iter().map(turn).collect::<Vec<_>>(), false)?,
        };
        let written: HashSet<_> = text.split(probe).collect();

        let mut omissions = Omissions::default();
        for (index, message) in self.chat.messages.iter().enumerate() {
            let calls = message.tool_calls.iter().map(|_| "tool calls");
            let parts = calls.chain(message.reasoning.iter().map(|_| "reasoning texts"));
            let mut silent = message.content.trim().is_empty();
            for (part, kind) in parts.enumerate() {
                match written.contains(tag(index, part).as_str()) {
                    true => silent = false,
                    false => omissions.counts.count(&unrendered(kind)),
                }
            }
            omissions.silent_turns.extend(silent.then_some(index));
        }
        if !self.tools.is_empty() {
            let without = self.template.render(&self.turns, &[], false).ok();
            if without == Some(self.text()?) {
                self.tools.iter().for_each(|_| omissions.counts.count(&unrendered("tools")));
            }
        }
        Ok(omissions)
    }

    /// The bytes of `text` that hold each trained turn and its end token, in order.
    pub(crate) fn answers(&self, text: &str, silent_turns: &[usize]) -> Result<Vec<Range<usize>>> {
        let trained = self.chat.messages.iter().enumerate().filter(|(index, message)| {
            message.role == "assistant"
                && !message.untrained
                && silent_turns.binary_search(index).is_err()
        });
        let spans = trained.map(|(index, _)| {
            self.by_probe(text, index).or_else(|| self.by_prefixes(text, index)).ok_or_else(|| {
                Error::data(format!(
                    "cannot tell where the chat template puts turn {}; use another template, or \
                     train on everything",
                    index + 1
                ))
            })
        });
        spans.collect()
    }

    /// Finds a turn as what changes when the probe takes its place. Unlike a comparison of
    /// prefixes, this holds for templates that treat the last turn in a way of its own.
    fn by_probe(&self, text: &str, index: usize) -> Option<Range<usize>> {
        let mut probe = Message::assistant(self.probe);
        probe.name.clone_from(&self.chat.messages[index].name);
        let mut turns = self.turns.clone();
        turns[index] = turn(&probe);
        let probed = self.render(&turns, false).ok()?;
        let (before, after) = probed.split_once(self.probe)?;
        let before = before.strip_suffix(&self.template.frame.lead).unwrap_or(before);
        // A space before an answer's text may be missing before a tool call.
        let before = if text.starts_with(before) { before } else { before.trim_end() };
        let rest = text.strip_prefix(before)?;
        let answer = rest.strip_suffix(&after[self.closing_length(after)..])?;
        Some(before.len()..before.len() + answer.len())
    }

    /// Finds a turn as what it adds to the prompt for it. This holds for templates that write a
    /// tool's answer only after its call, which the probe takes away.
    fn by_prefixes(&self, text: &str, index: usize) -> Option<Range<usize>> {
        let prompt = self.render(&self.turns[..index], true).ok()?;
        let through = self.render(&self.turns[..=index], false).ok()?;
        let through = through.trim_end();
        (text.starts_with(through) && through.starts_with(&prompt))
            .then_some(prompt.len()..through.len())
    }

    /// How many bytes of what follows an answer still belong to its turn: those up to the end of
    /// its end token, or of the plain text that a template has in place of one.
    fn closing_length(&self, after: &str) -> usize {
        let closing = self.template.frame.closing.as_str();
        let closing = match self.special.find(closing).next() {
            Some(end_token) => {
                let next = self.special.find(after).next();
                if let Some(next) = next.filter(|next| after[..next.start].trim().is_empty()) {
                    return next.end;
                }
                &closing[..end_token.end]
            }
            None => closing.trim_end(),
        };
        let shared = after.chars().zip(closing.chars()).take_while(|(a, b)| a == b);
        shared.map(|(character, _)| character.len_utf8()).sum()
    }
}

fn unrendered(kind: &str) -> String {
    format!("{kind} that the template does not render")
}

/// A turn as a template sees it. Like Transformers, it offers reasoning under both usual names.
fn turn(message: &Message) -> Value {
    let turn = Value::from_serialize(message);
    match &message.reasoning {
        Some(thinking) => context! { thinking, ..turn },
        None => turn,
    }
}
