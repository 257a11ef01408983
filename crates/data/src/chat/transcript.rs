//! One chat in one template: its text, where the answers lie in it, and what is missing from it.
//!
//! A template is a program that tells nothing but its output. So each question is answered by
//! putting a mark into the chat, and looking for it in what the template then writes.

use std::collections::HashSet;
use std::ops::Range;

use emberloom_core::{Error, Result};
use minijinja::{Value, context};

use super::template::Frame;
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
pub(crate) struct Omissions {
    pub(crate) counts: Skipped,
    /// For each turn, whether nothing of it is written. It would teach a model to say nothing.
    pub(crate) silent: Vec<bool>,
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

    /// What `text`, the chat as it is written, lacks.
    pub(crate) fn omissions(&self, text: &str) -> Result<Omissions> {
        // Each part of each turn gets its number as a tag.
        let (mut tagged, mut parts) = (self.chat.messages.clone(), Vec::new());
        for (index, message) in tagged.iter_mut().enumerate() {
            let content = Some(&mut message.content).filter(|text| !text.trim().is_empty());
            let content = content.into_iter().map(|text| (text, "turns"));
            let calls = message.tool_calls.iter_mut().map(|call| (&mut call.name, "tool calls"));
            let reasoning = message.reasoning.iter_mut().map(|text| (text, "reasoning texts"));
            for (text, kind) in content.chain(calls).chain(reasoning) {
                *text += &format!("{0}{1}{0}", self.probe, parts.len());
                parts.push((index, kind));
            }
        }
        let tagged = self.render(&tagged.iter().map(turn).collect::<Vec<_>>(), false)?;
        let tags = tagged.split(self.probe).skip(1).step_by(2);
        let written: HashSet<usize> = tags.filter_map(|tag| tag.parse().ok()).collect();

        let silent = vec![true; self.turns.len()];
        let mut omissions = Omissions { counts: Skipped::default(), silent };
        for (number, (index, kind)) in parts.into_iter().enumerate() {
            if written.contains(&number) {
                omissions.silent[index] = false;
            } else {
                omissions.counts.count(&unrendered(kind));
            }
        }
        if !self.tools.is_empty() {
            let without = self.template.render(&self.turns, &[], false).ok();
            if without.as_deref() == Some(text) {
                self.tools.iter().for_each(|_| omissions.counts.count(&unrendered("tools")));
            }
        }
        Ok(omissions)
    }

    /// The bytes of `text` that hold each trained turn and its end token, in order.
    pub(crate) fn answers(&self, text: &str, silent: &[bool]) -> Result<Vec<Range<usize>>> {
        let trained = self.chat.messages.iter().enumerate().filter(|&(index, message)| {
            message.role == "assistant" && !message.untrained && !silent[index]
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
        let probed = self.probed(index)?;
        let (before, after) = probed.split_once(self.probe)?;
        let before = before.strip_suffix(&self.template.frame.lead).unwrap_or(before);
        // A space before an answer's text may be missing before a tool call.
        let before = if text.starts_with(before) { before } else { before.trim_end() };
        let rest = text.strip_prefix(before)?;
        let answer = rest.strip_suffix(&after[self.closing_length(after)..])?;
        let span = before.len()..before.len() + answer.len();
        (!self.reaches_tool_result(index, span.end)).then_some(span)
    }

    /// Whether the turn after `index` is a tool's, with its text before the byte `end`. Some
    /// templates write a result as a part of its call, so that it goes when the call does.
    fn reaches_tool_result(&self, index: usize, end: usize) -> bool {
        let next = self.chat.messages.get(index + 1).filter(|next| next.role == "tool");
        let start = next.and_then(|_| self.probed(index + 1)?.find(self.probe));
        start.is_some_and(|start| start < end)
    }

    /// The text if the turn at `index` held nothing but the probe.
    fn probed(&self, index: usize) -> Option<String> {
        let Message { role, name, tool_call_id, .. } = &self.chat.messages[index];
        let (name, tool_call_id) = (name.clone(), tool_call_id.clone());
        let mut turns = self.turns.clone();
        turns[index] = turn(&Message { name, tool_call_id, ..Message::new(role, self.probe) });
        self.render(&turns, false).ok()
    }

    /// Finds a turn as what it adds to the prompt for it. This holds for templates that write a
    /// tool's result only after its call, which the probe takes away.
    fn by_prefixes(&self, text: &str, index: usize) -> Option<Range<usize>> {
        let question = self.render(&self.turns[..index], false).ok()?;
        let prompt = self.render(&self.turns[..index], true).ok()?;
        let through = self.render(&self.turns[..=index], false).ok()?;
        let through = through.trim_end();
        // The prompt may end in what the turn lacks, such as an empty block of reasoning.
        let start = shared_length(&prompt, through);
        (text.starts_with(through) && start >= shared_length(&prompt, &question))
            .then_some(start..through.len())
    }

    /// How many bytes of what follows an answer still belong to its turn: those up to the end of
    /// its end token, or of the plain text that a template has in place of one.
    fn closing_length(&self, after: &str) -> usize {
        let Frame { closing, closes_every_turn, .. } = &self.template.frame;
        if *closes_every_turn && after.starts_with(closing.trim_end()) {
            return closing.trim_end().len();
        }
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
        shared_length(after, closing)
    }
}

/// The bytes in the longest common prefix.
fn shared_length(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(same, _)| same.len_utf8()).sum()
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
