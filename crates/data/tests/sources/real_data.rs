//! Public files that other programs wrote.

use std::fs;
use std::path::{Path, PathBuf};

use emberloom_data::Record;
use emberloom_data::TextSource;
use emberloom_data::smiles::SmilesFiles;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{assert_error, open, records, texts};

fn test_data(name: &str) -> PathBuf {
    let root = std::env::var_os("EMBERLOOM_TEST_DATA").expect("EMBERLOOM_TEST_DATA is not set");
    Path::new(&root).join("data").join(name)
}

#[derive(Deserialize)]
struct Case {
    file: String,
    column: Option<String>,
    smiles: bool,
    records: usize,
    skipped: u64,
    sha256: String,
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn every_file_gives_the_expected_records() {
    let cases: Vec<Case> =
        serde_json::from_slice(&fs::read(test_data("expected.json")).unwrap()).unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let (path, column) = (test_data(&case.file), case.column.as_deref());
        let source: Box<dyn TextSource> = if case.smiles {
            Box::new(SmilesFiles::open([path]).unwrap().column(column))
        } else {
            Box::new(open(path).column(column))
        };
        let mut found = Vec::new();
        let skipped = source.read(&mut |text| {
            found.push(text.to_owned());
            Ok(())
        });
        let hash = format!("{:x}", Sha256::digest(found.join("\n")));
        let expected = (case.records, case.skipped, case.sha256);
        assert_eq!((found.len(), skipped.unwrap().total(), hash), expected, "{}", case.file);
    }
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn every_chat_file_loads() {
    let chats = |name: &str| {
        let found = records(&open(test_data(name))).unwrap();
        assert!(found.iter().all(|record| matches!(record, Record::Chat(_))), "{name}");
        found.len()
    };
    assert_eq!(chats("chat"), 1100 + 500 + 300 + 449 + 86 + 200);
    for name in ["hf/gsm8k_messages", "hf/openai_toolcall.parquet", "hf/sharegpt_dummy.parquet"] {
        assert!(chats(name) > 0, "{name}");
    }
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn molecules_are_found_in_parquet_and_saved_data_sets() {
    for (name, count) in [("hf/moses_dict", 2000), ("parquet/derived_moses_brotli.parquet", 2200)] {
        let molecules = texts(&SmilesFiles::open([test_data(name)]).unwrap()).unwrap();
        assert_eq!(molecules.0.len(), count);
        assert_eq!(molecules, texts(&open(test_data(name)).column("smiles")).unwrap());
    }
    let empty = open(test_data("arrow/generated_primitive_no_batches.stream"));
    assert_error(texts(&empty.column("utf8_nullable")), &["no records"]);
}
