//! What the trained model writes.

use std::io::{self, Write};
use std::path::Path;

use emberloom::humaneval::{Problem, write_completions};
use emberloom::prelude::*;

use crate::exit::say;
use crate::flags::{Flags, Writing};
use crate::reveal::Reveal;

/// Each is the text before the blanks, and the text after them.
const PROMPTS: [(&str, &str); 3] = [
    ("def fibonacci(n):\n", ""),
    ("class Stack:\n    def __init__(self):\n", ""),
    ("def read_lines(path):\n", "\n    return lines\n"),
];

/// Prints the samples, and returns them.
pub(crate) fn print_samples(flags: &Flags, model: &Pretrained) -> Result<Vec<String>> {
    let Writing { samples: count, prompt, suffix, .. } = &flags.writing;
    let prompts = match prompt {
        Some(prompt) => vec![(prompt.as_str(), suffix.as_deref().unwrap_or_default()); *count],
        None => PROMPTS.into_iter().cycle().take(*count).collect(),
    };
    let mut samples = Vec::new();
    for ((prefix, suffix), text) in prompts.iter().zip(fill(flags, model, &prompts)?) {
        writeln!(io::stdout(), "{}\n", samples.push_mut(format!("{prefix}{text}{suffix}")))?;
    }
    Ok(samples)
}

/// Writes the completions to `--completions`, or else into `folder`.
pub(crate) fn complete(
    flags: &Flags,
    model: &Pretrained,
    problems: &[Problem],
    folder: &Path,
) -> Result<()> {
    let path = flags.writing.completions.clone().unwrap_or(folder.join("completions.jsonl"));
    say!("completing {} problems into {}", problems.len(), path.display());
    let prompts = problems.iter().map(|problem| (problem.prompt(), problem.suffix().unwrap_or("")));
    let texts = fill(flags, model, &Vec::from_iter(prompts))?;
    write_completions(
        &path,
        problems.iter().zip(&texts).map(|(it, text)| (it, it.completion(text))),
    )
}

fn fill(flags: &Flags, model: &Pretrained, prompts: &[(&str, &str)]) -> Result<Vec<String>> {
    let (tokenizer, max_length) = (&model.tokenizer, crate::max_length(flags, &model.model)?);
    let count = flags.writing.new_tokens.min(max_length / 2);
    let (mut all, mut trimmed) = (Vec::new(), 0);
    for (prefix, suffix) in prompts {
        let (prefix, suffix) = (tokenizer.encode_prompt(prefix)?, tokenizer.encode_middle(suffix)?);
        trimmed += usize::from(prefix.len() + count + suffix.len() > max_length);
        all.push(Blanks::infilling(&prefix, count, &suffix).trimmed_to(max_length));
    }
    if trimmed > 0 {
        say!("{trimmed} prompts were trimmed to fit --max-length {max_length}");
    }

    let unmasking = model.unmasking()?.order(flags.writing.algorithm).top_p(0.95);
    let unmasking = unmasking
        .temperature(flags.writing.temperature)
        .seed(flags.training.seed)
        .precision(flags.training.precision);
    // On a terminal, one text appears after another.
    let mut view = Reveal::new();
    let unmasking = if view.is_some() { unmasking.batch_size(1) } else { unmasking };
    let filled = unmasking.fill_watching(&model.model, &all, |step| {
        let (prefix, suffix) = prompts[step.index()];
        view.iter_mut().for_each(|view| view.show(prefix, step.tokens(), suffix, tokenizer));
        Ok(())
    })?;
    filled.iter().map(|ids| model.text(ids)).collect()
}
