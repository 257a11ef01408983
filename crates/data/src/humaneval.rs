//! HumanEval's problems, and completions in the form that its official harness scores.
//!
//! Nothing here runs generated code.
//!
//! ```no_run
//! use emberloom_data::humaneval::{Problem, write_completions};
//!
//! # let generate = |_: &str| String::new();
//! let problems = Problem::read_all("HumanEval.jsonl.gz")?;
//! let generated: Vec<String> = problems.iter().map(|it| generate(it.prompt())).collect();
//! let completions = problems.iter().zip(&generated).map(|(it, text)| (it, it.completion(text)));
//! write_completions("completions.jsonl", completions)?;
//! # Ok::<(), emberloom_core::Error>(())
//! ```

use std::path::Path;

use emberloom_core::{Error, Result, durable};
use serde_json::{Map, Value, json};

use crate::source::{Columns, FileFormat, Input, Skipped, Table};

/// Where a function's body has ended, and the next statement of the module starts.
const STOP_SEQUENCES: [&str; 5] = ["\nclass", "\ndef", "\n#", "\nif", "\nprint"];

/// A function to complete, or one with a hole to fill.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    task_id: String,
    prompt: String,
    suffix: Option<String>,
}

impl Problem {
    /// Reads JSON lines, plain or compressed, with the keys `task_id`, `prompt` and, for infilling,
    /// `suffix`. Other keys are passed over.
    pub fn read_all(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let path = path.as_ref();
        let input = Input::open(path)?;
        let (mut problems, mut skipped) = (Vec::new(), Skipped::default());
        let is_named = |columns: &Columns| columns.has("task_id");
        if let Some(table) = Table::open(&input, FileFormat::Json, None, &is_named)? {
            let keys = ["task_id", "prompt", "suffix"].map(String::from);
            table.read(&keys, &mut skipped, &mut |row, _| {
                problems.push(Self::of_row(row)?);
                Ok(())
            })?;
        }
        let path = path.display();
        // A score over a part of the problems would pass for the benchmark's.
        if skipped.total() > 0 {
            return Err(Error::data(format!("not all of {path} can be read ({skipped})")));
        }
        if problems.is_empty() {
            return Err(Error::data(format!("there are no problems in {path}")));
        }
        Ok(problems)
    }

    /// The problem's name, such as `HumanEval/0`.
    pub fn task_id(&self) -> &str {
        &self.task_id
    }

    /// The code before what is to be generated.
    pub fn prompt(&self) -> &str {
        &self.prompt
    }

    /// The code after the hole, if this is an infilling problem. It may be empty.
    pub fn suffix(&self) -> Option<&str> {
        self.suffix.as_deref()
    }

    /// The part of the `generated` text, which follows the prompt, that is to be scored.
    ///
    /// It ends before the first `\nclass`, `\ndef`, `\n#`, `\nif` or `\nprint`. What fills a hole
    /// is kept whole.
    pub fn completion<'a>(&self, generated: &'a str) -> &'a str {
        if self.suffix.is_some() {
            return generated;
        }
        let end = STOP_SEQUENCES.into_iter().filter_map(|stop| generated.find(stop)).min();
        &generated[..end.unwrap_or(generated.len())]
    }

    fn of_row(mut row: Map<String, Value>) -> Result<Self> {
        let mut text = |key: &str| match Table::take(&mut row, key) {
            Value::String(text) => Ok(Some(text)),
            Value::Null => Ok(None),
            _ => Err(Error::data(format!("the problem's {key} is not a string"))),
        };
        let missing = |key| Error::data(format!("the record has no {key}, as a problem must"));
        Ok(Self {
            task_id: text("task_id")?.ok_or_else(|| missing("task_id"))?,
            prompt: text("prompt")?.ok_or_else(|| missing("prompt"))?,
            suffix: text("suffix")?,
        })
    }
}

/// Writes a line `{"task_id": .., "completion": ..}` for each pair, with the text as it is given.
///
/// A problem may come many times, for pass@k. The file appears whole or not at all.
pub fn write_completions<'a>(
    path: impl AsRef<Path>,
    completions: impl IntoIterator<Item = (&'a Problem, &'a str)>,
) -> Result<()> {
    let path = path.as_ref();
    durable::replace_with(path, |file| {
        completions.into_iter().try_for_each(|(problem, completion)| {
            let line = json!({"task_id": problem.task_id, "completion": completion});
            writeln!(file, "{line}").map_err(|error| Error::io("write", path, error))
        })
    })
}
