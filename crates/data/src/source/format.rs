//! Finds how a file is laid out.

use std::fmt;
use std::io::Read;

use emberloom_core::{Error, Result};
use serde::Serialize;

use super::{Input, corpus};

/// The extensions of data files.
pub(crate) const DATA_EXTENSIONS: [&str; 15] = [
    "txt",
    "text",
    "csv",
    "tsv",
    "json",
    "jsonl",
    "ndjson",
    "parquet",
    "pq",
    "arrow",
    "arrows",
    "arrow_file",
    "feather",
    "ipc",
    "stream",
];
/// The extensions of code and markup, with spaces between them.
const SOURCE_EXTENSIONS: &str = "adoc asm bash bat c cc cjs clj cmake cpp cs css cu cuh cxx dart el \
    erl ex exs f f90 fs glsl go groovy h hh hpp hs htm html java jl js jsx kt lean lisp lua m \
    markdown md mjs ml mm nim php pl pm proto ps1 py pyi pyx r rb rs rst s scala scm scss sh sol sql \
    sv svelte swift tex toml ts tsx v vhd vue wgsl xml yaml yml zig zsh";

/// How a file is divided into records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileFormat {
    /// Text in which each line is a record.
    Lines,
    /// A file that is one record, such as source code.
    Document,
    /// Rows of cells with commas, tabs, semicolons or bars between them.
    Csv,
    /// JSON lines, or one JSON array.
    Json,
    /// Apache Parquet.
    Parquet,
    /// An Apache Arrow file or stream.
    Arrow,
    /// A Megatron-LM corpus: a `.bin` file of token ids, and its `.idx` file.
    Megatron,
}

impl FileFormat {
    /// Goes by a binary format's signature, then by the extension, then by how the text starts.
    pub(crate) fn of(input: &Input) -> Result<Self> {
        let (stored, extension) = (head(input, input.file()?)?, input.extension());
        if stored.starts_with(b"PAR1\x15") {
            return Ok(Self::Parquet);
        } else if stored.starts_with(b"ARROW1\0") || stored.starts_with(&[0xff; 4]) {
            return Ok(Self::Arrow);
        } else if is_source_extension(&extension) {
            return Ok(Self::Document);
        } else if extension == corpus::TOKENS || stored.starts_with(corpus::SIGNATURE) {
            // Small ids of two bytes would pass for UTF-16.
            return Err(Error::data(format!(
                "{} is not text; a Megatron corpus needs its .bin and .idx files side by side and \
                 unpacked, and gives tokens",
                input.path().display()
            )));
        }
        let mut text = head(input, input.text()?)?;
        text.retain(|byte| !byte.is_ascii_whitespace());
        Ok(match extension.as_str() {
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "arrow_file" | "feather" | "ipc" => Self::Arrow,
            "csv" | "tsv" => Self::Csv,
            "json" | "jsonl" | "ndjson" => Self::Json,
            _ if text.starts_with(b"{\"") || text.starts_with(b"[{\"") => Self::Json,
            _ => Self::Lines,
        })
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lines => "lines of text",
            Self::Document => "one document",
            Self::Csv => "CSV",
            Self::Json => "JSON",
            Self::Parquet => "Parquet",
            Self::Arrow => "Arrow",
            Self::Megatron => "a Megatron corpus",
        })
    }
}

pub(super) fn is_source_extension(extension: &str) -> bool {
    SOURCE_EXTENSIONS.split(' ').any(|known| known == extension)
}

fn head(input: &Input, reader: impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    reader.take(32).read_to_end(&mut head).map_err(|error| input.error_at(1, error))?;
    Ok(head)
}
