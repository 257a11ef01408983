//! Chooses the symbols that merges start from, and spells words in them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use emberloom_core::Result;

use super::blueprint::{Blueprint, Symbols};
use super::count::WordCounts;
use super::pages::Pages;
use super::vocabulary::{OUTSIDE, Vocabulary};
use crate::smiles;

const CHARACTERS: usize = char::MAX as usize + 1;
/// Bounds on the atoms of several characters, for text that is not SMILES after all.
const LONGEST_ATOM: usize = 32;
const MOST_ATOMS: usize = 1 << 15;

pub(super) struct Alphabet {
    symbols: Symbols,
    /// For each character, its place in `forms` from 1, or 0.
    characters: Pages<u32>,
    atoms: BTreeMap<String, u32>,
    /// The ids of a symbol: at a word's start, after it, and each of those at a word's end.
    forms: Vec<[u32; 4]>,
    /// How many kinds of symbols the corpus has that are not in the alphabet.
    pub(super) left_out: usize,
}

impl Alphabet {
    /// The symbols that are in the alphabet whatever the corpus holds.
    pub(super) fn required(blueprint: &Blueprint, space: &[char]) -> BTreeSet<String> {
        let space = space.iter().map(char::to_string);
        match blueprint.symbols {
            Symbols::Bytes => {
                let bytes = tokenizers::pre_tokenizers::byte_level::ByteLevel::alphabet();
                bytes.into_iter().map(String::from).collect()
            }
            Symbols::Characters => space.collect(),
            Symbols::Atoms => ('!'..='~')
                .map(String::from)
                .chain(["Br".into(), "Cl".into()])
                .chain(space)
                .collect(),
        }
    }

    /// Adds the `required` symbols to `vocabulary`, and the most frequent others up to `limit` in all.
    pub(super) fn choose(
        counts: &WordCounts,
        blueprint: &Blueprint,
        mut required: BTreeSet<String>,
        limit: usize,
        vocabulary: &mut Vocabulary,
    ) -> Result<Self> {
        let mut others = frequencies(counts, blueprint.symbols)?;
        others.retain(|(symbol, _)| !required.contains(symbol));
        others.sort_by_key(|&(_, count)| Reverse(count));
        let left_out = others.len().saturating_sub(limit.saturating_sub(required.len()));
        others.truncate(others.len() - left_out);
        required.extend(others.into_iter().map(|(symbol, _)| symbol));
        Ok(Self { left_out, ..Self::of(&required, blueprint, vocabulary)? })
    }

    /// Adds `symbols` to `vocabulary`.
    pub(super) fn of(
        symbols: &BTreeSet<String>,
        blueprint: &Blueprint,
        vocabulary: &mut Vocabulary,
    ) -> Result<Self> {
        let (prefix, suffix) = (blueprint.inner_prefix(), blueprint.end_suffix());
        let (mut characters, mut atoms) = (Pages::zeroed(CHARACTERS)?, BTreeMap::new());
        let mut forms = vec![[OUTSIDE; 4]];
        // An encoder must build the atoms in brackets first, or it would find `Cl` inside `[Cl-]`.
        let mut symbols = Vec::from_iter(symbols);
        symbols.sort_by_key(|it| single(it).is_none().then(|| !it.starts_with('[')));
        for symbol in symbols {
            let place = forms.len() as u32;
            if let Some(character) = single(symbol) {
                characters[character as usize] = place;
                let affixes = [("", ""), (prefix, ""), ("", suffix), (prefix, suffix)];
                forms.push(affixes.map(|(a, z)| vocabulary.add(&format!("{a}{symbol}{z}"))));
            } else {
                atoms.insert(symbol.clone(), place);
                forms.push([vocabulary.add_compound(symbol); 4]);
            }
        }
        Ok(Self { symbols: blueprint.symbols, characters, atoms, forms, left_out: 0 })
    }

    /// Replaces `ids` with those of the symbols of `word`.
    pub(super) fn spell(&self, word: &str, ids: &mut Vec<u32>) {
        ids.clear();
        let mut left = word.len();
        for_each_symbol(word, self.symbols, |symbol| {
            let place = match single(symbol) {
                Some(character) => self.characters[character as usize],
                None => self.atoms.get(symbol).copied().unwrap_or(0),
            };
            left -= symbol.len();
            let form = usize::from(!ids.is_empty()) + 2 * usize::from(left == 0);
            ids.push(self.forms[place as usize][form]);
        });
    }
}

/// Each symbol with its count, characters first and in order.
fn frequencies(counts: &WordCounts, symbols: Symbols) -> Result<Vec<(String, u64)>> {
    let (mut characters, mut atoms) = (Pages::<u64>::zeroed(CHARACTERS)?, BTreeMap::new());
    for word in counts.words() {
        for_each_symbol(word.text(), symbols, |symbol| match single(symbol) {
            Some(character) => characters[character as usize] += word.weight,
            None if symbol.len() > LONGEST_ATOM => {}
            None if atoms.len() == MOST_ATOMS && !atoms.contains_key(symbol) => {}
            None => *atoms.entry(symbol).or_default() += word.weight,
        });
    }
    let characters = ('\0'..=char::MAX).map(|it| (it, characters[it as usize]));
    let characters = characters.filter(|&(_, count)| count > 0).map(|(it, n)| (it.into(), n));
    Ok(characters.chain(atoms.into_iter().map(|(atom, count)| (atom.into(), count))).collect())
}

fn for_each_symbol<'a>(word: &'a str, symbols: Symbols, sink: impl FnMut(&'a str)) {
    match symbols {
        Symbols::Atoms => smiles::tokens(word).for_each(sink),
        _ => word.char_indices().map(|(at, it)| &word[at..at + it.len_utf8()]).for_each(sink),
    }
}

fn single(symbol: &str) -> Option<char> {
    symbol.chars().next().filter(|first| first.len_utf8() == symbol.len())
}
