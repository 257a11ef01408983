use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use emberloom::prelude::*;
use emberloom::smiles::{SmilesFiles, SmilesTokenizer, SyntheticMolecules};
use emberloom::{Fingerprint, TokenStore};
use proptest::prelude::*;
use tempfile::TempDir;

use crate::support::*;

fn decoded(store: &TokenStore, tokenizer: &SmilesTokenizer) -> Vec<String> {
    (0..store.len())
        .map(|index| tokenizer.decode(store.get(index).unwrap().tokens()).unwrap())
        .collect()
}

/// One token for each number in the text. It counts its calls.
struct Numbers(usize, AtomicUsize);

impl Tokenizer for Numbers {
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        self.1.fetch_add(1, SeqCst);
        text.split_whitespace().map(|number| number.parse().map_err(Error::other)).collect()
    }

    fn vocab_size(&self) -> usize {
        self.0
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::of(self.0.to_string())
    }
}

#[test]
fn a_store_keeps_every_record_in_order() {
    let (folder, molecules) = (TempDir::new().unwrap(), SyntheticMolecules::new(40_000, 0));
    let tokenizer = SmilesTokenizer::fit(&molecules).unwrap();
    let store = TokenStore::build(folder.path().join("tokens"), &molecules, &tokenizer).unwrap();
    assert!(decoded(&store, &tokenizer) == records(&molecules).unwrap().0);
    assert_eq!(
        Some(store.longest()),
        (0..store.len()).filter_map(|index| store.length(index)).max()
    );
}

#[test]
fn the_largest_id_of_any_vocabulary_survives_and_a_larger_one_is_refused() {
    let folder = TempDir::new().unwrap();
    for size in [256, 257, 65_536, 65_537] {
        let build = |id| {
            TokenCache::at(folder.path())
                .store(&InMemory::new([format!("0 {id}")]), &Numbers(size, 0.into()))
        };
        assert_eq!(build(size - 1).unwrap().get(0).unwrap().tokens(), [0, size as u32 - 1]);
        assert_error(build(size), &["item 0", &size.to_string()]);
    }
}

#[test]
fn a_store_is_reused_until_it_is_damaged() {
    let folder = TempDir::new().unwrap();
    let (cache, texts, tokenizer) =
        (TokenCache::at(folder.path()), InMemory::new(["1 2", "3"]), Numbers(4, 0.into()));
    let path = cache.store(&texts, &tokenizer).unwrap().path().to_owned();
    cache.store(&texts, &tokenizer).unwrap();
    assert_eq!(tokenizer.1.load(SeqCst), 2);

    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        for damaged in [&flipped[..], &whole[..at]] {
            fs::write(&path, damaged).unwrap();
            assert!(TokenStore::open(&path).is_err(), "byte {at}");
        }
    }
    assert_eq!(cache.store(&texts, &tokenizer).unwrap().get(0).unwrap().tokens(), [1, 2]);
}

#[test]
fn a_store_is_rebuilt_when_the_data_the_column_or_the_tokenizer_changes() {
    let folder = TempDir::new().unwrap();
    let (cache, file) =
        (TokenCache::at(folder.path().join("cache")), folder.path().join("pairs.csv"));
    let read = |content: &str, column, tokenizer: &SmilesTokenizer| {
        fs::write(&file, content).unwrap();
        decoded(
            &cache.store(&SmilesFiles::open([&file]).unwrap().column(column), tokenizer).unwrap(),
            tokenizer,
        )
    };
    let tokenizer = SmilesTokenizer::fit(&InMemory::new(["CNO"])).unwrap();
    assert_eq!(read("a,b\nCCO,CCN\n", "a", &tokenizer), ["CCO"]);
    assert_eq!(read("a,b\nCCO,CCN\n", "b", &tokenizer), ["CCN"]);
    assert_eq!(read("a,b\nCCO,NCN\n", "b", &tokenizer), ["NCN"]);

    tokenizer.save(folder.path()).unwrap();
    let path = folder.path().join("tokenizer.json");
    let swapped = fs::read_to_string(&path)
        .unwrap()
        .replace("\"C\": 4", "\"C\": 5")
        .replace("\"N\": 5", "\"N\": 4");
    fs::write(&path, swapped).unwrap();
    let swapped = SmilesTokenizer::load(&path).unwrap();
    assert_ne!(swapped.encode("C").unwrap(), tokenizer.encode("C").unwrap());
    assert_eq!(read("a,b\nCCO,NCN\n", "b", &swapped), ["NCN"]);
}

#[test]
fn a_split_of_changed_texts_is_tokenized_again() {
    let folder = TempDir::new().unwrap();
    let first_tokens = |text| {
        let texts = Split::new(InMemory::new([text, text]), 1, 0).unwrap().train;
        let store = TokenCache::at(folder.path()).store(&texts, &Numbers(4, 0.into())).unwrap();
        store.get(0).unwrap().tokens().to_vec()
    };
    assert_eq!(["1", "2"].map(first_tokens), [[1], [2]]);
}

#[test]
fn an_unknown_atom_is_an_error_with_its_address() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("new.smi");
    fs::write(&file, "CCO\nCCCl\n").unwrap();
    let tokenizer = SmilesTokenizer::fit(&InMemory::new(["CCO", "CCN"])).unwrap();
    let store =
        TokenCache::at(folder.path()).store(&SmilesFiles::open([file]).unwrap(), &tokenizer);
    assert_error(store, &["new.smi", "line 2", "\"Cl\""]);
}

proptest! {
    #![proptest_config(seeded_cases())]

    #[test]
    fn no_character_vanishes(text in r"([CNBlrc%0-9@H+\[\]()]|\PC){1,30}") {
        let tokenizer = SmilesTokenizer::fit(&InMemory::new([text.as_str()])).unwrap();
        prop_assert_eq!(tokenizer.decode(&tokenizer.encode(&text).unwrap()).unwrap(), text);
    }
}
