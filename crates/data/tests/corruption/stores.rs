//! Token stores, the token cache and Megatron corpora.

use std::fs;
use std::path::{self, Path};

use emberloom_core::{Dataset, Fingerprint, Result};
use emberloom_data::megatron::{IdType, IndexedDataset};
use emberloom_data::smiles::SmilesTokenizer;
use emberloom_data::{InMemory, TokenCache, TokenStore, Tokenizer};
use tempfile::TempDir;

use crate::harness::Trial;
use crate::{items, records, refusal, replace, survives, trial};

const CHECKSUM_BYTES: usize = 32;

fn stores() -> [Vec<u8>; 2] {
    let fixtures = path::absolute("../../tests/fixtures").unwrap();
    ["v1/molecules.tokens", "v2/chats.tokens"].map(|name| fs::read(fixtures.join(name)).unwrap())
}

fn samples(path: &Path) -> Result<()> {
    let store = TokenStore::open(path)?;
    assert!(store.longest() as u64 <= store.tokens());
    items(&store)
}

#[test]
fn token_stores() {
    for store in stores() {
        survives("a.tokens", store, samples);
    }
}

/// Reads a store that lacks only its checksum, as one that another program wrote wrongly.
fn sealed_samples(path: &Path) -> Result<()> {
    let (content, sealed) = (fs::read(path).unwrap(), path.with_added_extension("tokens"));
    let checksum = Fingerprint::of(&content).to_string();
    fs::write(&sealed, [&content, checksum.as_bytes()].concat()).unwrap();
    samples(&sealed)
}

#[test]
fn token_stores_whose_checksums_cover_the_damage() {
    for store in stores() {
        survives("a", &store[..store.len() - CHECKSUM_BYTES], sealed_samples);
    }
}

#[test]
fn a_store_must_agree_with_its_summary() {
    let [store, _] = stores();
    let store = &store[..store.len() - CHECKSUM_BYTES];
    let tokens = 46_u64.to_le_bytes();
    for end in [45, 47, 1 << 60] {
        let damage = |bytes: &mut _| replace(bytes, tokens, u64::to_le_bytes(end));
        assert!(refusal("a", store, sealed_samples, damage).contains("damaged"));
    }
}

#[test]
fn the_token_cache_gives_the_same_whatever_happens_to_its_files() {
    let folder = TempDir::new().unwrap();
    let cache = TokenCache::at(folder.path());
    let fingerprints = move || -> Result<_> {
        let molecules = InMemory::new(["CCO", "c1ccccc1Cl"]);
        let tokenizer = SmilesTokenizer::fit_cached(&molecules, &cache)?;
        Ok((tokenizer.fingerprint(), cache.store(&molecules, &tokenizer)?.fingerprint()))
    };
    let expected = fingerprints().unwrap();
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(files.filter(|path| path.is_file()));
    assert_eq!(files.len(), 2);
    for file in files {
        let fingerprints = fingerprints.clone();
        let check = move || fingerprints().map(|found| assert_eq!(found, expected));
        Trial::new(file, check).cases(32).run();
    }
}

fn sequences(path: &Path) -> Result<()> {
    let corpus = IndexedDataset::open(path)?;
    for document in 0..corpus.documents() {
        assert!(corpus.document(document).unwrap().end <= corpus.len());
    }
    items(&corpus)
}

#[test]
fn megatron_corpora() {
    for id_type in [IdType::U16, IdType::I32, IdType::F64] {
        let folder = TempDir::new().unwrap();
        let prefix = folder.path().join("corpus");
        IndexedDataset::write(&prefix, id_type, |writer| {
            writer.push(&[1, 2, 3])?;
            writer.end_document();
            writer.push(&[])?;
            writer.push(&[4, 5])
        })
        .unwrap();
        for file in ["idx", "bin"].map(|extension| prefix.with_extension(extension)) {
            trial(file, |path| sequences(path).and(records(path))).naming(&prefix).run();
        }
    }
}
