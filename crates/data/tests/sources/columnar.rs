//! Parquet and Arrow.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder, StructBuilder};
use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, BinaryArray, DictionaryArray, Int32Array, LargeStringArray, RecordBatch, StringArray,
    StringViewArray,
};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Field};
use emberloom_data::chat::{Conversation, Message};
use emberloom_data::smiles::SmilesFiles;
use emberloom_data::{Record, arrow60};
use parquet::arrow::ArrowWriter;

use crate::{assert_error, assert_read, folder, open, read, records, texts};

fn batch(name: &str, column: ArrayRef) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int32Array::from_iter_values(0..column.len() as i32));
    RecordBatch::try_from_iter([("n", ids), (name, column)]).unwrap()
}

fn strings(name: &str, values: &[&str]) -> RecordBatch {
    batch(name, Arc::new(StringArray::from(values.to_vec())))
}

pub(crate) fn saved(batch: &RecordBatch) -> [(&'static str, Vec<u8>); 3] {
    let mut parquet = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    parquet.write(batch).unwrap();
    let mut file = FileWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    file.write(batch).unwrap();
    let mut stream = StreamWriter::try_new(Vec::new(), batch.schema_ref()).unwrap();
    stream.write(batch).unwrap();
    [
        ("a.parquet", parquet.into_inner().unwrap()),
        ("b.feather", file.into_inner().unwrap()),
        ("c.arrow", stream.into_inner().unwrap()),
    ]
}

#[test]
fn text_is_read_from_every_type_that_holds_it() {
    let values = [Some("a"), None, Some(" "), Some("b")];
    let columns: [ArrayRef; 5] = [
        Arc::new(StringArray::from_iter(values)),
        Arc::new(LargeStringArray::from_iter(values)),
        Arc::new(StringViewArray::from_iter(values)),
        Arc::new(BinaryArray::from_iter(values)),
        Arc::new(DictionaryArray::<Int8Type>::from_iter(values)),
    ];
    for column in columns {
        let (batch, skipped) = (batch("body", column), "null or blank records: 2");
        for (name, bytes) in saved(&batch) {
            assert_read(read(name, &bytes, None), &["a", "b"], skipped);
            assert_read(read("no_extension", &bytes, None), &["a", "b"], skipped);
            assert_error(read(name, &bytes, Some("n")), &[name, "neither text nor chats"]);
        }
        assert_read(texts(&arrow60::from_batches([batch]).unwrap()), &["a", "b"], skipped);
    }
}

#[test]
fn nested_turns_become_a_chat() {
    let fields = ["role", "content"].map(|name| Field::new(name, DataType::Utf8, true));
    let mut chats = ListBuilder::new(StructBuilder::from_fields(fields.to_vec(), 2));
    for turn in [["user", "Hi"], ["assistant", "Ho"]] {
        for (index, value) in turn.into_iter().enumerate() {
            chats.values().field_builder::<StringBuilder>(index).unwrap().append_value(value);
        }
        chats.values().append(true);
    }
    chats.append(true);
    let folder = folder(&saved(&batch("messages", Arc::new(chats.finish()))));
    let chat = Conversation::new(vec![Message::user("Hi"), Message::assistant("Ho")]);
    assert_eq!(records(&open(&folder)).unwrap(), vec![Record::Chat(chat); 3]);
}

#[test]
fn molecules_are_read_from_columns() {
    let folder = folder(&saved(&strings("canonical_smiles", &["CCO", "NA"])));
    let files = SmilesFiles::open([&folder]).unwrap();
    assert_read(texts(&files), &["CCO"; 3], "rows without a molecule: 3");
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    for (name, bytes) in saved(&strings("text", &["one", "two"])) {
        assert_error(read(name, &bytes[..bytes.len() - 20], None), &[name, "cut short"]);
        for at in (0..bytes.len()).step_by(3) {
            let mut damaged = bytes.clone();
            damaged[at] ^= 0x55;
            if let Err(error) = read(name, damaged, None) {
                assert!(error.to_string().contains(name), "byte {at}: {error}");
            }
        }
    }
    let bytes = batch("text", Arc::new(BinaryArray::from_vec(vec![b"a", b"\xff"])));
    assert_error(read("a.parquet", &saved(&bytes)[0].1, None), &["a.parquet, row 2", "UTF-8"]);
}

#[test]
fn a_saved_data_set_gives_its_training_shards_alone() {
    let shard = |text| saved(&strings("text", &[text]))[2].1.clone();
    let state = br#"{"_data_files": [{"filename": "data-0.arrow"}]}"#;
    let folder = folder(&[
        ("dataset_dict.json", br#"{"splits": ["test", "train"]}"#.to_vec()),
        ("train/state.json", state.to_vec()),
        ("train/data-0.arrow", shard("train")),
        ("train/cache-1.arrow", shard("cache")),
        ("test/state.json", state.to_vec()),
        ("test/dataset_info.json", b"{}".to_vec()),
        ("test/data-0.arrow", shard("test")),
    ]);
    assert_read(texts(&open(&folder)), &["train"], "splits other than train: 1");
    assert_read(texts(&open(folder.path().join("test"))), &["test"], "nothing");
}

#[test]
fn batches_must_agree_in_their_columns_but_not_in_their_nulls() {
    let gap = batch("text", Arc::new(StringArray::from(vec![None, Some("b")])));
    let files = arrow60::from_batches([strings("text", &["a"]), gap]).unwrap();
    assert_read(texts(&files), &["a", "b"], "null or blank records: 1");

    let batches = [strings("text", &["a"]), strings("body", &["b"])];
    let schema = batches[0].schema();
    let reader = arrow_array::RecordBatchIterator::new(batches.map(Ok), schema);
    assert_error(arrow60::from_reader(reader), &["batch 2", "\"body\""]);
    assert_error(arrow60::from_batches([]), &["batches is empty"]);
}
