use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use emberloom::chat::TrainOn;
use emberloom::{Dataset, HfTokenizer, Result, TokenCache, TokenSample};
use serde_json::json;

use crate::exit::say;
use crate::histogram::Histogram;
use crate::{Data, excerpt};

#[derive(Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    data: Data,
    /// A folder with a tokenizer.json, or a model on the Hugging Face Hub
    #[arg(long, value_name = "FOLDER_OR_HUB_ID")]
    tokenizer: PathBuf,
    /// Train on every turn of a chat, and not only the assistant's
    #[arg(long)]
    train_on_all: bool,
    /// Take text that spells a special token for that token
    #[arg(long)]
    parse_special_tokens: bool,
}

pub(crate) fn show(flags: &Flags, json: bool, out: &mut impl Write) -> Result<()> {
    let files = flags.data.open()?;
    let tokenizer = HfTokenizer::load(&flags.tokenizer)?
        .train_on(if flags.train_on_all { TrainOn::Everything } else { TrainOn::default() })
        .parse_special_tokens(flags.parse_special_tokens);
    let store = TokenCache::default().store_records(&files, &tokenizer)?;
    say!("skipped {}", store.skipped());
    if store.omitted().total() > 0 {
        say!("the chat template leaves out {}", store.omitted());
    }

    let (mut lengths, mut targets) = (Histogram::default(), 0);
    for index in 0..store.len() {
        let sample = store.get(index)?;
        if json {
            let trained: Vec<u8> = is_target(&sample).map(u8::from).collect();
            writeln!(out, "{}", json!({ "ids": sample.tokens(), "trained": trained }))?;
        }
        lengths.add(sample.len());
        targets += is_target(&sample).filter(|&is_target| is_target).count();
    }
    if !json {
        let marked = excerpt(&marked(&store.get(0)?, &tokenizer)?);
        writeln!(out, "in tokens, {lengths}\n{targets} tokens are targets")?;
        writeln!(out, "\nthe first sample, with its targets «marked»:\n{marked}")?;
    }
    Ok(())
}

/// Nothing comes before the first token to predict it.
fn is_target(sample: &TokenSample) -> impl Iterator<Item = bool> {
    (0..sample.len()).map(|at| at > 0 && sample.is_trained(at))
}

fn marked(sample: &TokenSample, tokenizer: &HfTokenizer) -> Result<String> {
    let tokens: Vec<(u32, bool)> = sample.tokens().iter().copied().zip(is_target(sample)).collect();
    let decode = |run: &[(u32, bool)]| {
        let text = tokenizer.decode(&run.iter().map(|token| token.0).collect::<Vec<_>>())?;
        Ok(if run[0].1 { format!("«{text}»") } else { text })
    };
    tokens.chunk_by(|a, b| a.1 == b.1).map(decode).collect()
}
