use std::io::Write;

use clap::Args;
use emberloom::smiles::SmilesFiles;
use emberloom::{Error, Record, RecordSource, Result, TextSource};

use crate::exit::say;
use crate::histogram::Histogram;
use crate::{Data, excerpt};

const FILES_SHOWN: usize = 5;

#[derive(Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    data: Data,
    /// Read molecules, as smiles_gpt does
    #[arg(long)]
    smiles: bool,
}

pub(crate) fn show(flags: &Flags, json: bool, out: &mut impl Write) -> Result<()> {
    let (mut lengths, mut first, mut schemas) = (Histogram::default(), None, Vec::new());
    let mut sink = |record: Record| {
        if json {
            return Ok(writeln!(out, "{}", serde_json::to_string(&record).map_err(Error::other)?)?);
        }
        lengths.add(match &record {
            Record::Chat(chat) => {
                chat.messages().iter().map(|turn| turn.content().chars().count()).sum()
            }
            Record::Tokens(sample) => sample.len(),
            other => other.to_string().chars().count(),
        });
        first.get_or_insert(record);
        Ok(())
    };
    let skipped = if flags.smiles {
        let files = SmilesFiles::open(&flags.data.data)?.column(flags.data.column.as_deref());
        files.read(&mut |molecule| sink(Record::Text(molecule.to_owned())))?
    } else {
        let files = flags.data.open()?;
        for description in files.describe().take(FILES_SHOWN) {
            schemas.push(description?.to_string());
        }
        if let more @ 1.. = files.describe().len().saturating_sub(FILES_SHOWN) {
            schemas.push(format!("and {more} more files"));
        }
        files.records(&mut sink)?
    };
    say!("skipped {skipped}");

    if let Some(first) = first {
        let unit = if matches!(first, Record::Tokens(_)) { "tokens" } else { "characters" };
        schemas.iter().try_for_each(|schema| writeln!(out, "{schema}"))?;
        writeln!(
            out,
            "\nin {unit}, {lengths}\n\nthe first record:\n{}",
            excerpt(&first.to_string())
        )?;
    }
    Ok(())
}
