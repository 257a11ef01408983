use std::fs;
use std::path::Path;

use emberloom_core::{Dataset, Result, TokenSample};
use emberloom_data::InMemory;
use emberloom_data::megatron::{IdType, IndexedDataset};
use tempfile::tempdir;

use crate::{assert_fails, cases, field, golden, items};

fn write(prefix: &Path, id_type: IdType, sequences: &[&[u32]]) -> Result<IndexedDataset> {
    let samples = InMemory::from_iter(sequences.iter().map(|ids| TokenSample::new(ids.to_vec())));
    IndexedDataset::write_dataset(prefix, id_type, &samples)
}

fn sequences(corpus: &IndexedDataset) -> Vec<Vec<u32>> {
    items(corpus).iter().map(|sample| sample.tokens().to_vec()).collect()
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn megatrons_files_are_read_and_written_byte_for_byte() {
    for case in cases("indexed.json", "files") {
        let prefix = golden(&field::<String>(&case, "prefix"));
        let expected: Vec<Vec<u32>> = field(&case, "sequences");
        let boundaries: Vec<usize> = field(&case, "document_indices");
        let documents: Vec<_> = boundaries.windows(2).map(|pair| pair[0]..pair[1]).collect();

        let corpus = IndexedDataset::open(&prefix).unwrap();
        assert_eq!(sequences(&corpus), expected);
        assert_eq!(corpus.documents(), documents.len());
        assert!((0..).map_while(|at| corpus.document(at)).eq(documents.iter().cloned()));
        assert!((0..).map_while(|at| corpus.length(at)).eq(expected.iter().map(Vec::len)));

        let folder = tempdir().unwrap();
        let copy = folder.path().join("copy");
        let id_type =
            IdType::for_vocabulary(if case["dtype"] == "uint16" { 65_499 } else { 65_500 });
        let written = IndexedDataset::write(&copy, id_type, |writer| {
            for document in documents {
                expected[document].iter().try_for_each(|ids| writer.push(ids))?;
                writer.end_document();
            }
            Ok(())
        });
        assert_eq!(written.unwrap().fingerprint(), corpus.fingerprint());
        for extension in ["bin", "idx"] {
            let bytes = |prefix: &Path| fs::read(prefix.with_extension(extension)).unwrap();
            assert_eq!(bytes(&copy), bytes(&prefix));
        }
    }
}

#[test]
fn every_id_type_holds_its_largest_id_and_refuses_the_next() {
    use IdType::*;
    let folder = tempdir().unwrap();
    let prefix = folder.path().join("corpus");
    let limits = [(U8, 255), (I8, 127), (I16, 32_767), (U16, 65_535), (F32, 1 << 24)];
    for (id_type, id) in
        [&limits[..], &[(I32, u32::MAX / 2), (I64, u32::MAX), (F64, u32::MAX)]].concat()
    {
        write(&prefix, id_type, &[&[0, id], &[], &[1]]).unwrap();
        if let Some(next) = id.checked_add(1) {
            assert_fails(write(&prefix, id_type, &[&[1], &[next]]), "sequence 1: id");
        }
        let corpus = IndexedDataset::open(&prefix).unwrap();
        assert_eq!(sequences(&corpus), [vec![0, id], vec![], vec![1]]);
        assert_eq!((corpus.id_type(), corpus.tokens()), (id_type, 3));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

#[test]
fn a_corpus_is_named_by_its_prefix_or_either_file() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let corpus = write(&path("web.v1"), IdType::U16, &[&[1, 2]]).unwrap();
    for name in ["web.v1", "web.v1.bin", "web.v1.idx"] {
        assert_eq!(IndexedDataset::open(path(name)).unwrap().fingerprint(), corpus.fingerprint());
    }
    assert_fails(IndexedDataset::open(path("web")), "web.idx");
    let replaced = write(&path("web.v1"), IdType::U16, &[&[1, 3]]).unwrap();
    assert_ne!(replaced.fingerprint(), corpus.fingerprint());
    assert_eq!(sequences(&corpus), [[1, 2]]);
    assert!(write(&path("empty"), IdType::U16, &[]).unwrap().is_empty());
}

#[test]
fn the_last_document_ends_by_itself_and_masks_are_refused() {
    let folder = tempdir().unwrap();
    let prefix = folder.path().join("corpus");
    let corpus = IndexedDataset::write(&prefix, IdType::U8, |writer| writer.push(&[1])).unwrap();
    assert_eq!((corpus.documents(), corpus.document(0)), (1, Some(0..1)));
    let masked = InMemory::new([TokenSample::with_mask(vec![1, 2], vec![true, false]).unwrap()]);
    assert_fails(IndexedDataset::write_dataset(&prefix, IdType::U8, &masked), "it has a mask");
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let folder = tempdir().unwrap();
    let [bin, idx] = ["corpus.bin", "corpus.idx"].map(|name| folder.path().join(name));
    drop(write(&bin, IdType::I32, &[&[1, 2, 3], &[4]]).unwrap());
    let whole = fs::read(&idx).unwrap();
    let open = |path: &Path, bytes: &[u8]| {
        fs::write(path, bytes).unwrap();
        IndexedDataset::open(path)
    };
    for at in 0..whole.len() {
        assert_fails(open(&idx, &whole[..at]), "corpus.idx");
        let mut flipped = whole.clone();
        flipped[at] ^= 0xff;
        assert_fails(open(&idx, &flipped), "corpus.idx");
    }
    // A length or an offset that is off by a little still lies within the `.bin` file.
    for (at, value) in [(34, 2), (34, 4), (42, 4)] {
        let mut shifted = whole.clone();
        shifted[at] = value;
        assert_fails(open(&idx, &shifted), "does not start at byte");
    }
    let multimodal = open(&idx, &[&whole[..], &[0, 3]].concat()).map(|corpus| corpus.mode(1));
    assert_eq!(multimodal.unwrap(), Some(3));
    assert_eq!(open(&idx, &whole).unwrap().mode(1), None);
    assert_fails(open(&bin, &[0; 12]), "describes 16 bytes, but the .bin file has 12");
    assert_fails(
        open(&bin, &[0xff; 16]).unwrap().get(1),
        "corpus.bin, sequence 1: token 0 is negative",
    );
}
