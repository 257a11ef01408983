//! Arrow batches that are read a row at a time.

use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow_array::builder::{ListBuilder, MapBuilder, StringBuilder, StringDictionaryBuilder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int16Type, Int32Type};
use arrow_array::{
    ArrayRef, BinaryArray, BinaryViewArray, DictionaryArray, FixedSizeListArray, Int32Array,
    LargeBinaryArray, LargeStringArray, ListViewArray, NullArray, RecordBatch, RunArray,
    StringArray, StringViewArray, StructArray, UnionArray,
};
use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use arrow_schema::{DataType, Field};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{assert_error, assert_read, read};

const CODECS: [Option<CompressionType>; 3] =
    [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)];

fn saved(batches: &[RecordBatch], codec: Option<CompressionType>) -> [(&'static str, Vec<u8>); 2] {
    let options = || IpcWriteOptions::default().try_with_compression(codec).unwrap();
    let schema = batches[0].schema_ref();
    let mut file = FileWriter::try_new_with_options(Vec::new(), schema, options()).unwrap();
    let mut stream = StreamWriter::try_new_with_options(Vec::new(), schema, options()).unwrap();
    for batch in batches {
        file.write(batch).unwrap();
        stream.write(batch).unwrap();
    }
    [("a.feather", file.into_inner().unwrap()), ("b.arrow", stream.into_inner().unwrap())]
}

/// The values in each type that holds text, and in the other layouts of buffers.
fn columns(values: &[Option<String>]) -> (Vec<ArrayRef>, Vec<ArrayRef>) {
    let (len, values) = (values.len(), || values.iter().map(Option::as_deref));
    let texts: Vec<ArrayRef> = vec![
        Arc::new(StringArray::from_iter(values())),
        Arc::new(LargeStringArray::from_iter(values())),
        Arc::new(BinaryArray::from_iter(values())),
        Arc::new(LargeBinaryArray::from_iter(values())),
        Arc::new(StringViewArray::from_iter(values())),
        Arc::new(BinaryViewArray::from_iter(values())),
        Arc::new(DictionaryArray::<Int16Type>::from_iter(values())),
    ];
    let mut lists = ListBuilder::new(StringDictionaryBuilder::<Int16Type>::new());
    let mut maps = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for value in values() {
        lists.append_value([value]);
        maps.keys().append_value("key");
        maps.values().append_option(value);
        maps.append(true).unwrap();
    }
    let item = Arc::new(Field::new("item", DataType::Utf8, true));
    let (places, strings) = (|| 0..len as i32, || texts[0].clone());
    let union = |offsets| {
        let fields = [(0, item.clone())].into_iter().collect();
        UnionArray::try_new(fields, vec![0; len].into(), offsets, vec![strings()]).unwrap()
    };
    let ends = Int32Array::from_iter_values(places().map(|place| place + 1));
    let sizes = vec![1; len].into();
    let others: Vec<ArrayRef> = vec![
        Arc::new(NullArray::new(len)),
        Arc::new(lists.finish()),
        Arc::new(maps.finish()),
        Arc::new(StructArray::try_from(vec![("a", texts[4].clone()), ("b", strings())]).unwrap()),
        Arc::new(FixedSizeListArray::new(item.clone(), 1, strings(), None)),
        Arc::new(ListViewArray::new(item.clone(), places().collect(), sizes, strings(), None)),
        Arc::new(RunArray::<Int32Type>::try_new(&ends, &texts[0]).unwrap()),
        Arc::new(union(None)),
        Arc::new(union(Some(places().collect()))),
        Arc::new(ends),
    ];
    (texts, others)
}

/// The column `text` as Arrow's own reader gives it.
fn reference(stream: &[u8]) -> Vec<Option<String>> {
    fn value(array: &ArrayRef, row: usize) -> Option<String> {
        let bytes: &[u8] = match array.data_type() {
            _ if array.is_null(row) => return None,
            DataType::Utf8 => array.as_string::<i32>().value(row).as_ref(),
            DataType::LargeUtf8 => array.as_string::<i64>().value(row).as_ref(),
            DataType::Binary => array.as_binary::<i32>().value(row),
            DataType::LargeBinary => array.as_binary::<i64>().value(row),
            DataType::Utf8View => array.as_string_view().value(row).as_ref(),
            DataType::BinaryView => array.as_binary_view().value(row),
            _ => {
                let array = array.as_dictionary::<Int16Type>();
                return value(array.values(), array.key(row)?);
            }
        };
        Some(String::from_utf8(bytes.to_vec()).unwrap())
    }
    let batches = StreamReader::try_new(Cursor::new(stream), None).unwrap().map(Result::unwrap);
    let rows = |batch: RecordBatch| (0..batch.num_rows()).map(move |at| value(&batch["text"], at));
    batches.flat_map(rows).collect()
}

fn value() -> impl Strategy<Value = Option<String>> {
    let repeats = prop_oneof![30 => 0..8usize, 1 => 20_000..30_000usize];
    prop::option::of((1..4usize, repeats, any::<u8>()).prop_map(|(len, repeats, seed)| {
        (0..len).map(|at| char::from(seed | 0x40 | at as u8)).collect::<String>().repeat(repeats)
    }))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn rows_are_those_of_arrows_own_reader(
        mut values in prop::collection::vec(value(), 1..40),
        kind in 0..7usize,
        beside in prop::collection::vec(0..17usize, 0..6),
        place in 0..8usize,
        cuts in prop::collection::vec((0..40usize, 0..40usize), 0..3),
        codec in 0..3usize,
    ) {
        values.push(Some("last".into()));
        let (texts, others) = columns(&values);
        let all = [&texts[..], &others].concat();
        let mut named: Vec<_> =
            beside.iter().enumerate().map(|(at, &it)| (format!("c{at}"), all[it].clone())).collect();
        named.insert(place.min(named.len()), ("text".into(), texts[kind].clone()));
        let whole = RecordBatch::try_from_iter(named).unwrap();
        let slice = |&(start, len): &(usize, usize)| {
            let start = start % values.len();
            whole.slice(start, len.min(values.len() - start))
        };
        let batches: Vec<_> = cuts.iter().map(slice).chain([whole.clone()]).collect();
        let files = saved(&batches, CODECS[codec]);
        let rows = reference(&files[1].1);
        let expected: Vec<_> =
            rows.iter().flatten().map(String::as_str).filter(|it| !it.trim().is_empty()).collect();
        let skipped = match rows.len() - expected.len() {
            0 => "nothing".to_owned(),
            count => format!("null or blank records: {count}"),
        };
        for (name, bytes) in files {
            assert_read(read(name, bytes, Some("text")), &expected, &skipped);
        }
    }
}

fn two_texts(kind: usize) -> RecordBatch {
    let (texts, _) = columns(&[Some("one ".repeat(50)), None, Some("two".into())]);
    RecordBatch::try_from_iter([("text", texts[kind].clone())]).unwrap()
}

#[test]
fn a_cut_anywhere_is_an_error_that_names_the_file() {
    for (kind, codec) in [(0, CODECS[1]), (1, CODECS[2]), (4, None)] {
        for (name, bytes) in saved(&[two_texts(kind)], codec) {
            for len in (8..bytes.len() - 8).step_by(7) {
                assert_error(read(name, &bytes[..len], None), &[name]);
            }
        }
    }
}

#[test]
fn offsets_that_fall_or_pass_the_values_are_an_error() {
    let offsets = |last: i32| [0, 200, 200, last].map(i32::to_le_bytes).concat();
    for (name, mut bytes) in saved(&[two_texts(0)], None) {
        let at = bytes.windows(16).position(|window| window == offsets(203)).unwrap();
        for last in [199, 900] {
            bytes[at..at + 16].copy_from_slice(&offsets(last));
            assert_error(read(name, &bytes, None), &[name, "row 3", "damaged"]);
        }
    }
}

#[test]
fn a_stream_may_be_inside_gzip() {
    let [_, (_, stream)] = saved(&[two_texts(0)], None);
    let gzip = |bytes: &[u8]| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(bytes).unwrap();
        gzip.finish().unwrap()
    };
    assert_eq!(read("a.arrow.gz", gzip(&stream), None).unwrap().0[1], "two");
    assert_error(read("a.arrow.gz", gzip(&stream.repeat(2)), None), &["more follows"]);
}
