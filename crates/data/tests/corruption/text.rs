//! Text, tables in text, and molecules.

use std::path::Path;

use emberloom_core::Result;
use emberloom_data::humaneval::Problem;
use emberloom_data::smiles::SmilesFiles;
use emberloom_data::{DataFiles, Skipped, TextSource};

use crate::{gzip, records, survives};

const PROSE: &str = "The first line.\r\nÉ uma segunda, de 1922.\n\n三行目\nThe last, with no end";
const CSV: &str = "id,text,score\n1,plain,0.5\n2,\"a, \"\"quoted\"\"\nline\",12\n3,é,\n4,last,7\n";
const TEXTS: &str = r#"{"id": 1, "text": "one \u00e9 \ud83d\ude00", "meta": {"tags": [1.5e3, null]}}
{"id": 2, "text": "two\nlines"}
{"id": 3, "text": null}
"#;
const CHATS: &str = r#"{"messages": [{"role": "user", "content": [{"type": "text", "text": "1+1"}]},
{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{\"x\": 1}"}}]},
{"role": "tool", "content": "2"}, {"role": "assistant", "content": "2", "weight": 1}]}
"#;
const TOKENS: &str = r#"{"input_ids": [1, 2, 3, 4], "labels": [-100, 2, -100, 4], "cu_seqlens": [0, 2, 4]}
{"input_ids": [5, 6, 7, 0], "labels": [5, 6, 7, -100], "attention_mask": [1, 1, 1, 0]}
{"input_ids": [5, 6, 7, 8], "seq_lengths": [2, 2], "position_ids": [0, 1, 0, 1]}
"#;
const MOLECULES: &str =
    "smiles name\nCCO ethanol\n# rings\nc1ccccc1 benzene\nC[C@H](N)C(=O)O ala\n";

#[test]
fn lines_and_documents() {
    survives("a.txt", PROSE, records);
    survives("a.rs", PROSE, records);
    survives("a.dat", PROSE, |path| DataFiles::source_tree([path])?.read(&mut |_| Ok(())));
}

#[test]
fn other_encodings() {
    let units = || "\u{feff}".encode_utf16().chain(CSV.encode_utf16());
    survives("little.csv", Vec::from_iter(units().flat_map(u16::to_le_bytes)), records);
    survives("big.txt", Vec::from_iter(units().skip(1).flat_map(u16::to_be_bytes)), records);
    survives("a.txt", encoding_rs::SHIFT_JIS.encode("一行目\n二行目\n").0, |path| {
        DataFiles::open([path])?.encoding("shift_jis")?.read(&mut |_| Ok(()))
    });
}

#[test]
fn separated_cells() {
    survives("a.csv", CSV, records);
    survives("a.tsv", CSV.replace(',', "\t"), records);
    survives("a.txt", "question;answer\n1+1;2\n\"2;2\";4\n", records);
}

#[test]
fn json() {
    let array = format!("[{}]", Vec::from_iter(TEXTS.lines()).join(",\n"));
    survives("texts.jsonl", TEXTS, records);
    survives("array.json", &array, records);
    survives("wrapped.json", format!(r#"{{"version": 1, "data": {array}}}"#), records);
    survives("chats.jsonl", CHATS.replace(",\n", ", ").repeat(2), records);
    survives("tokens.jsonl", TOKENS, records);
}

#[test]
fn gzip_and_zstd() {
    for (name, text) in [("a.txt", PROSE), ("a.csv", CSV), ("a.jsonl", TEXTS)] {
        survives(&format!("{name}.gz"), gzip(text), records);
        survives(&format!("{name}.zst"), zstd::encode_all(text.as_bytes(), 3).unwrap(), records);
    }
}

pub(crate) fn molecules(path: &Path) -> Result<Skipped> {
    SmilesFiles::open([path])?.read(&mut |_| Ok(()))
}

#[test]
fn molecules_in_text() {
    survives("a.smi", MOLECULES, molecules);
    survives("a.smi.gz", gzip(MOLECULES), molecules);
    survives("a.csv", "id,name,SMILES\n1,\"a, b\",CCO\n2,c,NA\n3,d,c1ccccc1\n", molecules);
    survives("a.jsonl", "{\"smiles\": \"CCO\"}\n{\"smiles\": \"C1CC1\", \"n\": 3}\n", molecules);
}

#[test]
fn humaneval() {
    let problems = r#"{"task_id": "HumanEval/0", "prompt": "def f():\n", "suffix": ""}"#;
    let problems = format!("{problems}\n").repeat(2);
    survives("a.jsonl", &problems, |path| Problem::read_all(path));
    survives("a.jsonl.gz", gzip(&problems), |path| Problem::read_all(path));
}
