//! Arrow files and streams.

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};

use crate::{batches, gzip, records, survives};

fn options(codec: Option<CompressionType>) -> IpcWriteOptions {
    let options = IpcWriteOptions::try_new(8, false, arrow_ipc::MetadataVersion::V5).unwrap();
    options.try_with_compression(codec).unwrap()
}

fn file(batch: &RecordBatch, codec: Option<CompressionType>) -> Vec<u8> {
    let schema = batch.schema_ref();
    let mut writer = FileWriter::try_new_with_options(Vec::new(), schema, options(codec)).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

pub(crate) fn stream(batch: &RecordBatch, codec: Option<CompressionType>) -> Vec<u8> {
    let (schema, options) = (batch.schema_ref(), options(codec));
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), schema, options).unwrap();
    (0..2).for_each(|_| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

#[test]
fn files() {
    for (name, batch) in batches::all() {
        survives(&format!("{name}.feather"), file(&batch, None), records);
    }
}

#[test]
fn streams() {
    for (name, batch) in batches::all() {
        survives(&format!("{name}.arrow"), stream(&batch, None), records);
    }
}

#[test]
fn compressed_buffers() {
    for codec in [CompressionType::LZ4_FRAME, CompressionType::ZSTD] {
        survives(&format!("texts.{codec:?}.arrow"), file(&batches::texts(), Some(codec)), records);
        survives(
            &format!("views.{codec:?}.arrow"),
            stream(&batches::views(), Some(codec)),
            records,
        );
    }
}

#[test]
fn a_stream_that_was_damaged_before_or_after_gzip() {
    let stream = stream(&batches::texts(), None);
    survives("a.arrow.gz", gzip(&stream), records);
    survives("a.arrow", stream, |path| {
        let packed = path.with_added_extension("gz");
        std::fs::write(&packed, gzip(std::fs::read(path).unwrap())).unwrap();
        records(&packed)
    });
}
