//! Parquet files.

use std::sync::Arc;

use arrow_array::{RecordBatch, StringArray};
use emberloom_data::{DataFiles, TextSource};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding};
use parquet::file::properties::{
    EnabledStatistics, WriterProperties, WriterPropertiesBuilder, WriterVersion,
};
use parquet::file::reader::{FileReader, SerializedFileReader};
use tempfile::TempDir;

use crate::harness::varint;
use crate::text::molecules;
use crate::{batches, records, refusal, replace, survives, write};

/// With few bytes that are never read, so that most damage lands on those that are.
fn lean() -> WriterPropertiesBuilder {
    WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None)
}

fn file(batch: &RecordBatch, properties: WriterPropertiesBuilder) -> Vec<u8> {
    let properties = Some(properties.build());
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), properties).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn dictionary_pages() {
    for (name, batch) in batches::all() {
        survives(&format!("{name}.parquet"), file(&batch, lean()), records);
    }
}

#[test]
fn plain_pages() {
    for (name, batch) in batches::all() {
        let properties = lean().set_dictionary_enabled(false);
        survives(&format!("{name}.parquet"), file(&batch, properties), records);
    }
}

fn deltas() -> WriterPropertiesBuilder {
    lean().set_dictionary_enabled(false).set_writer_version(WriterVersion::PARQUET_2_0)
}

#[test]
fn delta_pages() {
    for (name, batch) in batches::all() {
        survives(&format!("{name}.parquet"), file(&batch, deltas()), records);
    }
    let lengths =
        lean().set_dictionary_enabled(false).set_encoding(Encoding::DELTA_LENGTH_BYTE_ARRAY);
    survives("lengths.parquet", file(&batches::views(), lengths), records);
}

#[test]
fn compressed_pages() {
    for (name, codec) in [
        ("snappy", Compression::SNAPPY),
        ("gzip", Compression::GZIP(Default::default())),
        ("brotli", Compression::BROTLI(Default::default())),
        ("zstd", Compression::ZSTD(Default::default())),
        ("lz4", Compression::LZ4),
        ("lz4_raw", Compression::LZ4_RAW),
    ] {
        let bytes = file(&batches::views(), lean().set_compression(codec));
        survives(&format!("{name}.parquet"), bytes, records);
    }
}

#[test]
fn molecules_in_several_row_groups_with_statistics() {
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(2));
    survives("a.parquet", file(&batches::texts(), properties), molecules);
}

/// How Thrift writes the `i32` in a struct's next field.
fn field(value: usize) -> Vec<u8> {
    [vec![0x15], varint(2 * value as u64)].concat()
}

const HUGE: usize = i32::MAX as usize;
/// Where the first page's header has its unpacked size, after the signature and its type.
const FIRST_SIZE: usize = 6;

#[test]
fn a_page_cannot_unpack_to_more_than_its_column() {
    let bytes = file(&batches::views(), lean().set_compression(Compression::SNAPPY));
    let error = refusal("a.parquet", bytes, records, |bytes| {
        bytes.splice(FIRST_SIZE..FIRST_SIZE + 2, field(HUGE));
    });
    assert!(error.contains("larger than the whole of its column"), "{error}");
}

/// DuckDB 0.5 writes such files.
#[test]
fn a_column_that_states_no_size_may_have_a_large_page() {
    let text = "a".repeat(17 << 20);
    let batch =
        RecordBatch::try_from_iter([("text", Arc::new(StringArray::from(vec![&*text])) as _)]);
    let mut bytes = file(&batch.unwrap(), deltas().set_compression(Compression::SNAPPY));
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes.clone())).unwrap();
    let size = varint(2 * reader.metadata().row_group(0).column(0).uncompressed_size() as u64);
    let at = bytes.windows(size.len()).position(|window| window == size).unwrap();
    bytes[at..][..size.len()].copy_from_slice(&[0x80, 0x80, 0x80, 0]);

    let folder = TempDir::new().unwrap();
    let path = folder.path().join("a.parquet");
    std::fs::write(&path, bytes).unwrap();
    let mut read = Vec::new();
    DataFiles::open([path])
        .unwrap()
        .read(&mut |text| {
            read.push(text.len());
            Ok(())
        })
        .unwrap();
    assert_eq!(read, [text.len()]);
}

#[test]
fn a_dictionary_cannot_have_more_values_than_fit_it() {
    let header = |count| [vec![0x4c], field(count)].concat();
    let error = refusal("a.parquet", file(&batches::views(), lean()), records, |bytes| {
        replace(bytes, header(3), header(HUGE));
    });
    assert!(error.contains("as many values"), "{error}");
}

#[test]
fn a_run_of_deltas_cannot_be_longer_than_its_page() {
    // Blocks of 128 values in 4 miniblocks, and 4 values in all.
    let header = [0x80, 1, 4, 4];
    let bytes = file(&batches::views(), deltas());
    let runs = Vec::from_iter((0..bytes.len()).filter(|&at| bytes[at..].starts_with(&header)));
    assert_eq!(runs.len(), 2);
    for at in runs {
        let error = refusal("a.parquet", &bytes, records, |bytes| {
            bytes[at + 3..][..7].copy_from_slice(&varint(1 << 42));
        });
        assert!(error.contains("as many values"), "{error}");
    }
}

#[test]
fn long_runs_of_deltas_pass_the_checks_in_both_kinds_of_page() {
    let text = |row: usize| (row % 7 != 3).then(|| format!("{}{row}", "ab".repeat(row * row % 97)));
    for rows in [1, 2, 38, 39, 151, 152, 1000] {
        let texts = Arc::new(StringArray::from_iter((0..rows).map(text)));
        let batch = RecordBatch::try_from_iter([("text", texts as _)]).unwrap();
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            for encoding in [Encoding::DELTA_BYTE_ARRAY, Encoding::DELTA_LENGTH_BYTE_ARRAY] {
                let properties = deltas().set_writer_version(version).set_encoding(encoding);
                let (folder, mut found) = (TempDir::new().unwrap(), Vec::new());
                let files = DataFiles::open([write(&folder, "a", file(&batch, properties))]);
                let mut keep = |text: &str| {
                    found.push(text.to_owned());
                    Ok(())
                };
                files.unwrap().read(&mut keep).unwrap();
                assert_eq!(found, Vec::from_iter((0..rows).filter_map(text)));
            }
        }
    }
}
