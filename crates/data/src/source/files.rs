use std::collections::HashSet;
use std::path::Path;

use emberloom_core::{Error, Fingerprint, Result};
use encoding_rs::Encoding;

use super::listing::{self, Listed};
use super::selection::Selection;
use super::table::is_table;
use super::{
    Columns, FileDescription, FileFormat, Input, Skipped, Table, TextSource, corpus, plain,
};
use crate::chat::Message;
use crate::megatron::IndexedDataset;
use crate::{Record, RecordSource};

/// Raise it when the same file would give other records, so that cached tokens are made again.
const READER_VERSION: u64 = 5;

/// The texts or chats in files, read one at a time.
///
/// It reads text, CSV, TSV and JSON, each plain, gzip or zstd; Parquet and Arrow; source code; and
/// the tokens of Megatron corpora.
///
/// Each file's format and column are found on their own, so files of several kinds can be mixed.
/// As a [`TextSource`], it gives a chat as the contents of its turns with line feeds between them.
///
/// ```no_run
/// use emberloom_data::{DataFiles, RecordSource};
///
/// let files = DataFiles::open(["corpus/*.jsonl.zst", "more.parquet"])?.column("body");
/// let skipped = files.records(&mut |record| {
///     println!("{record:?}");
///     Ok(())
/// })?;
/// println!("skipped {skipped}");
/// # Ok::<(), emberloom_core::Error>(())
/// ```
#[derive(Debug)]
pub struct DataFiles {
    /// Never empty. A file has a format here if it is not to be found from the file itself.
    inputs: Vec<(Input, Option<FileFormat>)>,
    /// The `.bin` files of the corpora whose indices are among `inputs`.
    token_files: Vec<Input>,
    column: Option<String>,
    encoding: Option<&'static Encoding>,
    unlisted: Skipped,
}

/// How one file is read.
enum Reading<'a> {
    Lines,
    Document,
    Corpus,
    Table(Box<Table<'a>>, Selection),
    Empty,
}

impl DataFiles {
    /// Opens files, folders and patterns such as `data/**/*.parquet`. A pipe is copied to a
    /// temporary file. With the feature `hub`, `owner/name` is a data set there unless it is on disk.
    ///
    /// A folder with more bytes of source files than of data files is read as a
    /// [`source_tree`](Self::source_tree).
    pub fn open(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::list(super::locate(paths)?, listing::find)
    }

    /// Opens folders or files so that each file is one record, whatever its type.
    ///
    /// What `.gitignore` names is left out. So are empty files, binary files and those that are not
    /// UTF-8, all of them counted.
    pub fn source_tree(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self> {
        Self::list(paths, listing::find_documents)
    }

    fn list(
        paths: impl IntoIterator<Item = impl AsRef<Path>>,
        find: fn(&Path, &mut Skipped) -> Result<Vec<Listed>>,
    ) -> Result<Self> {
        let (mut inputs, mut unlisted) = (Vec::new(), Skipped::default());
        let (mut token_files, mut corpora) = (Vec::new(), HashSet::new());
        for path in paths {
            for (file, format) in find(path.as_ref(), &mut unlisted)? {
                if format == Some(FileFormat::Megatron) {
                    // A pattern, or a shell's, names both files of a pair.
                    if !corpora.insert(file.clone()) {
                        continue;
                    }
                    token_files.push(Input::open(&corpus::tokens_of(&file))?);
                }
                inputs.push((Input::open(&file)?, format));
            }
        }
        if inputs.is_empty() {
            return Err(Error::setting("the list of files", "empty", "one is needed"));
        }
        Ok(Self { inputs, token_files, column: None, encoding: None, unlisted })
    }

    pub(super) fn single(input: Input, format: FileFormat) -> Self {
        let inputs = vec![(input, Some(format))];
        Self {
            inputs,
            token_files: Vec::new(),
            column: None,
            encoding: None,
            unlisted: Skipped::default(),
        }
    }

    /// Chooses the column by its name, or by its number from 1. `None` has it found.
    #[must_use]
    pub fn column<'a>(self, name: impl Into<Option<&'a str>>) -> Self {
        Self { column: name.into().map(str::to_owned), ..self }
    }

    /// Names the encoding of text that has no byte-order mark, such as `"shift_jis"`, `"gbk"` or
    /// `"windows-1251"`. UTF-8, UTF-16 and Windows-1252 are found without it.
    pub fn encoding(self, label: &str) -> Result<Self> {
        let encoding = Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
            Error::setting("the encoding", label, "the WHATWG Encoding Standard has no such label")
        })?;
        Ok(Self { encoding: Some(encoding), ..self })
    }

    /// Says how each file will be read. Only its schema or its first rows are read for this, and
    /// not before the iterator reaches it.
    pub fn describe(&self) -> impl ExactSizeIterator<Item = Result<FileDescription>> {
        self.inputs.iter().map(|(input, format)| {
            let (format, reading) = self.plan(input, *format)?;
            let mut description = FileDescription {
                path: input.path().to_owned(),
                format,
                columns: Vec::new(),
                chosen: Vec::new(),
                is_chat: false,
                is_tokens: false,
                chat_schema: None,
            };
            match reading {
                Reading::Table(table, selection) => {
                    description.columns = table.columns().names().map(str::to_owned).collect();
                    description.chosen = selection.columns();
                    description.is_chat =
                        matches!(selection, Selection::Chat(_) | Selection::Turns(..));
                    description.is_tokens = matches!(selection, Selection::Tokens(_));
                    if let Selection::Chat(schema) = selection {
                        description.chat_schema = Some(schema.name());
                    }
                }
                Reading::Corpus => {
                    IndexedDataset::open(input.path())?;
                    description.is_tokens = true;
                }
                Reading::Lines | Reading::Document | Reading::Empty => {}
            }
            Ok(description)
        })
    }

    fn plan<'a>(
        &self,
        input: &'a Input,
        format: Option<FileFormat>,
    ) -> Result<(FileFormat, Reading<'a>)> {
        let wanted = self.column.as_deref();
        let is_known = |columns: &Columns| !matches!(Selection::by_name(columns, None), Ok(None));
        let format = match format.map_or_else(|| FileFormat::of(input), Ok)? {
            // Spreadsheets save tables as `.txt`, and lines of text have no column but "text".
            FileFormat::Lines if wanted.is_some_and(|name| name != "text") => FileFormat::Csv,
            FileFormat::Lines if is_table(input, self.encoding, &is_known)? => FileFormat::Csv,
            FileFormat::Lines => return Ok((FileFormat::Lines, Reading::Lines)),
            FileFormat::Document => return Ok((FileFormat::Document, Reading::Document)),
            FileFormat::Megatron => return Ok((FileFormat::Megatron, Reading::Corpus)),
            format => format,
        };
        let is_named = |columns: &Columns| match wanted {
            Some(wanted) => columns.has(wanted),
            None => is_known(columns),
        };
        let Some(mut table) = Table::open(input, format, self.encoding, &is_named)? else {
            return Ok((format, Reading::Empty));
        };
        table.single_out(wanted);
        let selection = Selection::choose(table.columns(), wanted)
            .map_err(|error| error.context(input.path().display()))?;
        Ok((format, Reading::Table(Box::new(table), selection)))
    }

    fn no_records(&self, skipped: &Skipped) -> Error {
        let (first, others) = (self.inputs[0].0.path().display(), self.inputs.len() - 1);
        let others = if others > 0 { format!(" or the {others} other files") } else { "".into() };
        let why = if skipped.total() > 0 { format!(" ({skipped})") } else { "".into() };
        Error::data(format!("there are no records in {first}{others}{why}"))
    }
}

impl RecordSource for DataFiles {
    fn records(&self, sink: &mut dyn FnMut(Record) -> Result<()>) -> Result<Skipped> {
        let (mut skipped, mut is_empty) = (self.unlisted.clone(), true);
        let sink = &mut |record| {
            is_empty = false;
            sink(record)
        };
        for (input, format) in &self.inputs {
            match self.plan(input, *format)?.1 {
                Reading::Lines => plain::read_lines(input, self.encoding, sink, &mut skipped)?,
                Reading::Document => {
                    plain::read_document(input, self.encoding, sink, &mut skipped)?
                }
                Reading::Table(table, selection) => {
                    selection.read(&table, self.column.is_some(), &mut skipped, sink)?;
                }
                Reading::Corpus => corpus::read(input.path(), sink, &mut skipped)?,
                Reading::Empty => skipped.count("empty files"),
            }
            input.check_unchanged()?;
        }
        self.token_files.iter().try_for_each(Input::check_unchanged)?;
        if is_empty { Err(self.no_records(&skipped)) } else { Ok(skipped) }
    }

    fn records_id(&self) -> Result<Fingerprint> {
        let mut builder = Fingerprint::builder();
        builder.bytes("data files").number(READER_VERSION).bytes(self.unlisted.to_string());
        builder.number(self.column.is_some().into()).bytes(self.column.as_deref().unwrap_or(""));
        builder.bytes(self.encoding.map_or("", Encoding::name));
        for (input, format) in &self.inputs {
            builder.part(input.content()?).bytes(input.extension()).number(format.is_some().into());
        }
        for tokens in &self.token_files {
            builder.part(tokens.content()?);
        }
        Ok(builder.finish())
    }
}

impl TextSource for DataFiles {
    fn read(&self, sink: &mut dyn FnMut(&str) -> Result<()>) -> Result<Skipped> {
        self.records(&mut |record| match record {
            Record::Text(text) => sink(&text),
            Record::Chat(chat) => {
                let turns: Vec<&str> = chat.messages().iter().map(Message::content).collect();
                sink(&turns.join("\n"))
            }
            Record::Tokens(_) => Err(Error::data(
                "the row holds token ids, not text, so it needs the tokenizer that made them; start from a model that has it, and store the rows with `store_records`",
            )),
        })
    }

    fn content_id(&self) -> Result<Fingerprint> {
        Ok(Fingerprint::builder().bytes("as text").part(self.records_id()?).finish())
    }
}
