//! Reads files that have no columns: a record for each line, or one for the file.

use std::borrow::Cow;
use std::io::Read;

use emberloom_core::Result;
use encoding_rs::Encoding;

use super::charset::{Charset, changed, into_text};
use super::format::is_source_extension;
use super::lines::{Lines, MAX_RECORD_BYTES};
use super::{Input, Skipped};
use crate::Record;

/// How much of a document is read before the rest.
const HEAD_BYTES: u64 = 1024;

pub(super) fn read_lines(
    input: &Input,
    encoding: Option<&'static Encoding>,
    sink: &mut dyn FnMut(Record) -> Result<()>,
    skipped: &mut Skipped,
) -> Result<()> {
    let mut lines = Lines::new(input.text_in(encoding)?, MAX_RECORD_BYTES);
    let (mut line, mut charset) = (Vec::new(), Charset::of(input.path()));
    while lines.read(&mut line).map_err(|error| input.error_at(lines.number(), error))? {
        let number = lines.number();
        let decoded = charset.decode_line(&line, lines.is_at_end()).map(changed);
        let text = decoded.and_then(|decoded| into_text(&mut line, decoded));
        let mut text = text.map_err(|error| input.error_at(number, error))?;
        // Files that were joined keep their byte-order marks.
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        if text.trim().is_empty() {
            skipped.count("blank rows");
        } else {
            sink(Record::Text(text)).map_err(|error| input.locate(number, error))?;
        }
    }
    if lines.number() == 1 {
        skipped.count("empty files");
    }
    Ok(())
}

/// A tree of sources holds all sorts of files, so one that is not text is counted, not refused.
pub(super) fn read_document(
    input: &Input,
    encoding: Option<&'static Encoding>,
    sink: &mut dyn FnMut(Record) -> Result<()>,
    skipped: &mut Skipped,
) -> Result<()> {
    let reader: Box<dyn Read> = if is_source_extension(&input.extension()) {
        input.unpacked()?.1
    } else {
        Box::new(input.file()?)
    };
    let mut bytes = Vec::new();
    let mut reader = reader.take(MAX_RECORD_BYTES as u64 + 1);
    let failed = |error| input.unreadable(error);
    // Binary files are often the largest in a tree, and their start gives them away.
    reader.by_ref().take(HEAD_BYTES).read_to_end(&mut bytes).map_err(failed)?;
    let encoding = encoding.unwrap_or(encoding_rs::UTF_8);
    if !encoding.decode(&bytes).0.contains('\0') {
        reader.read_to_end(&mut bytes).map_err(failed)?;
    }
    match document(bytes, encoding) {
        Ok(text) => sink(Record::Text(text)).map_err(|error| error.context(input.path().display())),
        Err(reason) => {
            skipped.count(reason);
            Ok(())
        }
    }
}

/// The text, or the reason for passing it over.
fn document(bytes: Vec<u8>, encoding: &'static Encoding) -> Result<String, &'static str> {
    if bytes.len() > MAX_RECORD_BYTES {
        return Err("files over the size limit");
    }
    let (text, _, is_malformed) = encoding.decode(&bytes);
    if text.contains('\0') {
        Err("binary files")
    } else if is_malformed {
        Err("files that are not UTF-8")
    } else if text.trim().is_empty() {
        Err("empty files")
    } else if matches!(text, Cow::Borrowed(text) if text.len() == bytes.len()) {
        String::from_utf8(bytes).map_err(|_| "files that are not UTF-8")
    } else {
        Ok(text.into_owned())
    }
}
