use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use emberloom_core::{Error, Fingerprint, Result};

use super::{lexer, tokenizer_json};
use crate::tokenizer::locate;
use crate::{TextSource, TokenCache, Tokenizer};

pub(crate) const PAD: &str = "<pad>";
pub(crate) const START: &str = "<bos>";
pub(crate) const END: &str = "<eos>";
/// Only for other programs that load the tokenizer. Here, an unknown token is an error.
pub(crate) const UNKNOWN: &str = "<unk>";
pub(super) const SPECIAL: [&str; 4] = [PAD, START, END, UNKNOWN];

/// A tokenizer with one token for each atom, bond and ring label, such as `Cl`, `[C@@H]` and `%10`.
///
/// ```
/// # use emberloom_data::{InMemory, Tokenizer, smiles::SmilesTokenizer};
/// let tokenizer = SmilesTokenizer::fit(&InMemory::new(["CCO", "CCN"]))?;
/// assert_eq!(tokenizer.decode(&tokenizer.encode("NCO")?)?, "NCO");
/// assert!(tokenizer.encode("CCCl").is_err());
/// # Ok::<(), emberloom_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct SmilesTokenizer {
    tokens: Vec<String>,
    ids: HashMap<String, u32>,
    /// The ids of one-byte tokens, which are nearly all of any molecule.
    ascii_ids: [Option<u32>; 128],
}

impl SmilesTokenizer {
    /// A tokenizer for the tokens in `source`. The order of the records plays no part.
    pub fn fit(source: &impl TextSource) -> Result<Self> {
        let (mut ascii, mut longer) = ([false; 128], HashSet::new());
        source.read(&mut |text| {
            for token in lexer::tokens(text) {
                match token.as_bytes() {
                    &[byte] => ascii[usize::from(byte)] = true,
                    _ if longer.contains(token) => {}
                    _ => drop(longer.insert(token.to_owned())),
                }
            }
            Ok(())
        })?;
        let ascii = (0..128u8)
            .filter(|&byte| ascii[usize::from(byte)])
            .map(|byte| char::from(byte).to_string());
        let found: BTreeSet<String> = ascii.chain(longer).collect();
        if found.is_empty() {
            return Err(Error::data(
                "there are no molecules to fit a tokenizer to: the dataset is empty",
            ));
        }
        Ok(Self::new(SPECIAL.map(str::to_owned).into_iter().chain(found).collect()))
    }

    /// Like [`fit`](Self::fit), but `source` is read only if `cache` has not seen it.
    pub fn fit_cached(source: &impl TextSource, cache: &TokenCache) -> Result<Self> {
        let key = Fingerprint::builder().bytes(lexer::PATTERN).part(source.content_id()?).finish();
        cache.remember(key, || Ok(Self::fit(source)?.tokens)).map(Self::new)
    }

    /// Reads the `tokenizer.json` that [`save`](Self::save) wrote, given the file or its folder.
    ///
    /// What is not on disk and has the form `owner/name` is fetched from the Hugging Face Hub, with
    /// a warning that says so. That needs the feature `hub`.
    pub fn load(path_or_id: impl AsRef<Path>) -> Result<Self> {
        tokenizer_json::read(&locate(path_or_id.as_ref())?).map(Self::new)
    }

    /// Writes the files that Transformers' `AutoTokenizer.from_pretrained` loads into `folder`.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        tokenizer_json::write(&self.ids, folder.as_ref())
    }

    fn new(tokens: Vec<String>) -> Self {
        let ids: HashMap<String, u32> = tokens.iter().cloned().zip(0..).collect();
        let ascii_ids =
            std::array::from_fn(|byte| ids.get(&char::from(byte as u8).to_string()).copied());
        Self { tokens, ids, ascii_ids }
    }

    /// The text of `ids`, less a start token at the start and an end token at the end.
    ///
    /// Special tokens elsewhere are spelled out, so that a model's slip does not pass as a molecule.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let ids = ids.strip_prefix(&[self.start_id()]).unwrap_or(ids);
        let ids = ids.strip_suffix(&[self.end_id()]).unwrap_or(ids);
        let token = |&id: &u32| {
            let unknown =
                || Error::data(format!("id {id} is not among the {} tokens", self.tokens.len()));
            self.tokens.get(id as usize).map(String::as_str).ok_or_else(unknown)
        };
        ids.iter().map(token).collect()
    }

    /// The tokens that SMILES does not have. They are a sign of rows that are not molecules.
    pub fn foreign_tokens(&self) -> Vec<&str> {
        let tokens = self.tokens.iter().map(String::as_str);
        tokens.filter(|token| !SPECIAL.contains(token) && !lexer::is_smiles_token(token)).collect()
    }

    /// The id that starts every molecule.
    pub fn start_id(&self) -> u32 {
        self.ids[START]
    }

    /// The id that ends every molecule.
    pub fn end_id(&self) -> u32 {
        self.ids[END]
    }

    /// The id for padding.
    pub fn pad_id(&self) -> u32 {
        self.ids[PAD]
    }
}

impl Tokenizer for SmilesTokenizer {
    fn encode(&self, text: &str) -> Result<Vec<u32>> {
        let mut ids = Vec::with_capacity(text.len() + 2);
        ids.push(self.start_id());
        for token in lexer::tokens(text) {
            let id = match token.as_bytes() {
                &[byte] => self.ascii_ids[usize::from(byte)],
                _ => self.ids.get(token).copied(),
            };
            ids.push(id.ok_or_else(|| {
                Error::data(format!("{token:?} in {text:?} is not in the vocabulary; fit the tokenizer to data that has it"))
            })?);
        }
        ids.push(self.end_id());
        Ok(ids)
    }

    fn vocab_size(&self) -> usize {
        self.tokens.len()
    }

    fn fingerprint(&self) -> Fingerprint {
        let mut builder = Fingerprint::builder();
        builder.bytes(lexer::PATTERN);
        for token in &self.tokens {
            builder.bytes(token);
        }
        builder.finish()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::InMemory;

    #[test]
    fn an_unknown_atom_is_an_error_and_never_vanishes() {
        let tokenizer = SmilesTokenizer::fit(&InMemory::new(["CCO", "CCN"])).unwrap();
        let error = tokenizer.encode("CCCl").unwrap_err();
        assert!(
            error.to_string().starts_with(r#""Cl" in "CCCl" is not in the vocabulary"#),
            "{error}"
        );
    }

    #[test]
    fn a_special_token_inside_a_molecule_stays_visible() {
        let tokenizer = SmilesTokenizer::fit(&InMemory::new(["C"])).unwrap();
        assert_eq!(tokenizer.decode(&[1, 4, 0, 4, 2]).unwrap(), "C<pad>C");
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_saved_file_gives_the_same_ids_in_the_tokenizers_crate(
            texts in prop::collection::vec(r"[CBlrc\[\]%019@H+()=\\. é\n]{1,30}", 20),
        ) {
            let folder = tempfile::tempdir().unwrap();
            let ours = SmilesTokenizer::fit(&InMemory::new(texts.clone())).unwrap();
            ours.save(&folder).unwrap();
            prop_assert_eq!(SmilesTokenizer::load(&folder).unwrap().fingerprint(), ours.fingerprint());
            let theirs = tokenizers::Tokenizer::from_file(folder.path().join("tokenizer.json")).unwrap();
            for text in &texts {
                let ids = ours.encode(text).unwrap();
                prop_assert_eq!(&theirs.encode(text.as_str(), true).unwrap().get_ids().to_vec(), &ids);
                prop_assert_eq!(&theirs.decode(&ids, true).unwrap(), text);
                prop_assert_eq!(&ours.decode(&ids).unwrap(), text);
            }
        }
    }
}
