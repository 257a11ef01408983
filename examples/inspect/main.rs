//! Shows what training would see: the records in files, their tokens, and how a step is packed.

#[path = "../common/exit.rs"]
mod exit;
mod histogram;
mod plan;
mod records;
mod tokens;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use emberloom::{DataFiles, Result, World};

/// Shows what training would see.
#[derive(Parser)]
struct Flags {
    #[command(subcommand)]
    command: Command,
    /// Print JSON for programs, in place of a summary for people
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// The texts or chats in files
    Records(records::Flags),
    /// The ids of each sample, and which of them are trained
    Tokens(tokens::Flags),
    /// How one step's samples are placed on ranks
    Plan(plan::Flags),
}

#[derive(Args)]
struct Data {
    /// Files, folders, patterns, or data sets on the Hugging Face Hub
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    data: Vec<PathBuf>,
    /// The column, by name or by number from 1 [default: found from the content]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
}

impl Data {
    fn open(&self) -> Result<DataFiles> {
        Ok(DataFiles::open(&self.data)?.column(self.column.as_deref()))
    }
}

fn main() -> ExitCode {
    let Flags { command, json } = Flags::parse();
    let out = &mut BufWriter::new(io::stdout().lock());
    exit::run(Ok(World::single()), || {
        let shown = match command {
            Command::Records(flags) => records::show(&flags, json, out),
            Command::Tokens(flags) => tokens::show(&flags, json, out),
            Command::Plan(flags) => plan::show(&flags, json, out),
        };
        let is_closed = |cause: &io::Error| cause.kind() == io::ErrorKind::BrokenPipe;
        match shown.and_then(|()| Ok(out.flush()?)) {
            // A reader such as `head` has seen enough.
            Err(error)
                if error
                    .get_ref()
                    .and_then(|cause| cause.downcast_ref())
                    .is_some_and(is_closed) =>
            {
                Ok(())
            }
            other => other,
        }
    })
}

/// The start of `text`, for people.
fn excerpt(text: &str) -> String {
    match text.char_indices().nth(1000) {
        Some((end, _)) => format!("{} ...", &text[..end]),
        None => text.to_owned(),
    }
}
