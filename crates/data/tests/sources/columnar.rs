//! Parquet and Arrow.

use std::sync::Arc;

use arrow_array::builder::{ListBuilder, StringBuilder, StructBuilder};
use arrow_array::types::Int8Type;
use arrow_array::{
    ArrayRef, BinaryArray, Date32Array, Decimal128Array, DictionaryArray, FixedSizeBinaryArray,
    Float32Array, Int32Array, LargeStringArray, RecordBatch, StringArray, StringViewArray,
    StructArray,
};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, Field};
use emberloom_data::chat::{Conversation, Message, ToolCall};
use emberloom_data::smiles::SmilesFiles;
use emberloom_data::{Record, arrow60};
use parquet::arrow::ArrowWriter;

use crate::warnings::assert_warns;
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

fn one(text: &str) -> ArrayRef {
    Arc::new(StringArray::from(vec![text]))
}

#[test]
fn a_stream_must_end_where_its_file_does() {
    let [.., (name, bytes)] = saved(&strings("text", &["a"]));
    assert_error(read(name, bytes.repeat(2), None), &["c.arrow", "more follows"]);
    assert_read(assert_warns(&[], || read(name, &bytes, None)), &["a"], "nothing");
    let unmarked = || read(name, &bytes[..bytes.len() - 8], None);
    assert_read(assert_warns(&["c.arrow has no end marker"], unmarked), &["a"], "nothing");
    assert_error(read("a.feather", b"FEA1\0\0\0\0", None), &["version 1"]);
}

#[test]
fn dates_and_decimals_are_read_as_they_are_written() {
    let decimal = Decimal128Array::from(vec![150]).with_precision_and_scale(5, 2).unwrap();
    let answers: [(ArrayRef, _); 3] = [
        (Arc::new(decimal), "q\n1.50"),
        (Arc::new(Float32Array::from(vec![0.1])), "q\n0.1"),
        (Arc::new(Date32Array::from(vec![18263])), "q\n2020-01-02"),
    ];
    for (answer, expected) in answers {
        let batch = RecordBatch::try_from_iter([("question", one("q")), ("answer", answer)]);
        for (name, bytes) in saved(&batch.unwrap()) {
            assert_read(read(name, bytes, None), &[expected], "nothing");
        }
    }
}

#[test]
fn uuids_and_a_frames_index_are_not_text() {
    let uuids = Arc::new(FixedSizeBinaryArray::try_from_iter([[0xff; 16]].into_iter()).unwrap());
    let columns = [("key", uuids as ArrayRef), ("body", one("a")), ("__index_level_0__", one("x"))];
    for (name, bytes) in saved(&RecordBatch::try_from_iter(columns).unwrap()) {
        assert_read(read(name, bytes, None), &["a"], "nothing");
    }
}

#[test]
fn a_number_tells_apart_two_columns_of_one_name() {
    let batch = RecordBatch::try_from_iter([("text", one("a")), ("text", one("b"))]).unwrap();
    for (name, bytes) in [("a.csv", b"text,text\na,b\n".to_vec()), saved(&batch)[2].clone()] {
        assert_eq!(read(name, &bytes, Some("1")).unwrap().0, ["a"]);
        assert_eq!(read(name, &bytes, Some("2")).unwrap().0, ["b"]);
    }
}

#[test]
fn a_tool_call_does_not_get_the_arguments_of_other_tools() {
    let object = |fields: Vec<(&str, ArrayRef)>| Arc::new(StructArray::try_from(fields).unwrap());
    let arguments = object(vec![("x", one("1")), ("y", Arc::new(StringArray::new_null(1)))]);
    let call = object(vec![("name", one("f")), ("arguments", arguments)]);
    let turn = object(vec![("role", one("assistant")), ("tool_calls", call)]);
    let call = ToolCall::new("f", r#"{"x": "1"}"#).unwrap();
    let expected = Conversation::new([Message::assistant("").with_tool_call(call)]);
    let files = arrow60::from_batches([batch("messages", turn)]).unwrap();
    assert_eq!(records(&files).unwrap(), [Record::Chat(expected)]);
}

#[test]
fn a_shard_without_columns_is_an_empty_file() {
    let empty = RecordBatch::new_empty(Arc::new(arrow_schema::Schema::empty()));
    let folder = folder(&[saved(&strings("text", &["a"]))[0].clone(), saved(&empty)[2].clone()]);
    assert_read(texts(&open(&folder)), &["a"], "empty files: 1");
}

#[test]
fn a_page_that_differs_from_its_checksum_is_an_error() {
    // From pyarrow's `write_page_checksum=True`, as the `parquet` crate writes no checksums.
    let mut bytes = *b"\
        PAR1\x15\x06\x15\x22\x15\x22\x15\xf8\xd9\x97\xb8\x01L\x15\x02\x15\0\x15\x02\x15\0\x15\
        \x04\x15\0\x12\x1c\0\0\0\x02\x01\x0b\0\0\0hello\x20world\x15\x04\x19,5\0\x18\x06schema\
        \x15\x02\0\x15\x0c%\x02\x18\x04text%\0L\x1c\0\0\0\x16\x02\x19\x1c\x19\x1c&\0\x1c\x15\x0c\
        \x19%\x06\0\x19\x18\x04text\x15\0\x16\x02\x16^\x16^&\x08I\x1c\x15\0\x15\0\x15\x02\0<\x16\
        \x16\x19\x06\x19&\0\x02\0\0\0\x16^\x16\x02&\x08\x16^\0(\x20parquet-cpp-arrow\x20version\
        \x2027.0.0\x19\x1c\x1c\0\0\0\x88\0\0\0PAR1";
    assert_read(read("a.parquet", bytes, None), &["hello world"], "nothing");
    let at = bytes.windows(5).position(|window| window == b"hello").unwrap();
    bytes[at] = b'j';
    assert_error(read("a.parquet", bytes, None), &["a.parquet, row 1", "checksum"]);
}
