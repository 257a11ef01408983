//! Megatron corpora.

use std::fs;
use std::path::Path;

use emberloom_data::megatron::{IdType, IndexedDataset};
use emberloom_data::{DataFiles, FileFormat, Record, RecordSource};

use crate::warnings::assert_warns;
use crate::{assert_error, folder, open, records, texts};

fn write(prefix: &Path, sequences: &[&[u32]]) {
    IndexedDataset::write(prefix, IdType::U16, |writer| {
        sequences.iter().try_for_each(|ids| writer.push(ids))
    })
    .unwrap();
}

#[test]
fn a_corpus_is_read_once_by_any_of_its_names() {
    let folder = folder(&[("README.md", "about")]);
    write(&folder.path().join("a.v1"), &[&[1, 2, 3], &[], &[9], &[4, 5]]);
    let expected = [vec![1, 2, 3], vec![4, 5]].map(|ids| Record::Tokens(ids.into()));
    for names in
        [&["a.v1"][..], &["a.v1.idx"], &["a.v1.bin"], &[""], &["a.*"], &["a.v1.bin", "a.v1.idx"]]
    {
        let files = DataFiles::open(names.iter().map(|name| folder.path().join(name))).unwrap();
        assert_eq!(assert_warns(&[], || records(&files)).unwrap(), expected, "{names:?}");
        assert_eq!(files.describe().next().unwrap().unwrap().format(), FileFormat::Megatron);
    }
    let files = open(folder.path().join("a.v1"));
    let skipped = files.records(&mut |_| Ok(())).unwrap().to_string();
    assert_eq!(skipped, "empty pieces: 1, pieces with nothing to learn: 1");
    assert_error(texts(&files), &["a.v1.bin, sequence 0", "store_records"]);
}

#[test]
fn other_tokens_under_the_same_index_have_another_id() {
    let folder = folder::<&str>(&[]);
    let [first, second] = [[1, 2], [1, 3]].map(|ids| {
        write(&folder.path().join("a"), &[&ids]);
        open(&folder).records_id().unwrap()
    });
    assert_ne!(first, second);
}

#[test]
fn half_of_a_corpus_is_an_error() {
    let folder = folder::<&str>(&[]);
    let [prefix, bin, idx] = ["a", "a.bin", "a.idx"].map(|name| folder.path().join(name));
    write(&prefix, &[&[65, 66, 67]]);
    fs::remove_file(&idx).unwrap();
    assert_error(records(&open(&bin)), &["a.bin is not text", ".idx"]);
    write(&prefix, &[&[65, 66, 67]]);
    fs::remove_file(&bin).unwrap();
    for path in [&idx, &prefix, folder.path()] {
        assert_error(DataFiles::open([path]), &["a.bin"]);
    }
}

#[test]
fn a_corpus_beside_its_text_gives_a_warning() {
    let folder = folder(&[("a.jsonl", "\"text\""), ("a.jsonl.idx", "0")]);
    assert_eq!(assert_warns(&[], || records(&open(&folder))).unwrap().len(), 1);
    write(&folder.path().join("a_text_document"), &[&[1, 2]]);
    assert_eq!(assert_warns(&["a.jsonl are read"], || records(&open(&folder))).unwrap().len(), 2);
}
