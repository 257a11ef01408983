//! The tokens so far, and the merges that made them.

use std::sync::Arc;

use ahash::{AHashMap, AHashSet};

/// The ids of two neighbours.
pub(super) type Pair = (u32, u32);

/// Stands for what the alphabet lacks. It merges with nothing.
pub(super) const OUTSIDE: u32 = u32::MAX;

#[derive(Clone)]
pub(super) struct Vocabulary {
    tokens: Vec<Arc<str>>,
    ids: AHashMap<Arc<str>, u32>,
    /// In symbols of the alphabet.
    lengths: Vec<usize>,
    merges: Vec<Pair>,
    refused: AHashSet<Pair>,
    longest: usize,
    /// What marks a token that goes on with a word, such as `##`.
    inner_prefix: String,
}

impl Vocabulary {
    pub(super) fn new(longest: usize, inner_prefix: &str) -> Self {
        let (tokens, ids, lengths, merges, refused) = Default::default();
        Self { tokens, ids, lengths, merges, refused, longest, inner_prefix: inner_prefix.into() }
    }

    pub(super) fn len(&self) -> usize {
        self.tokens.len()
    }

    /// The spellings, by id.
    pub(super) fn tokens(&self) -> &[Arc<str>] {
        &self.tokens
    }

    pub(super) fn merges(&self) -> &[Pair] {
        &self.merges
    }

    pub(super) fn id(&self, token: &str) -> Option<u32> {
        self.ids.get(token).copied()
    }

    /// The id of `token`, which is added as one symbol unless it is there.
    pub(super) fn add(&mut self, token: &str) -> u32 {
        self.id(token).unwrap_or_else(|| {
            let (id, token) = (self.tokens.len() as u32, Arc::<str>::from(token));
            self.ids.insert(token.clone(), id);
            self.tokens.push(token);
            self.lengths.push(1);
            id
        })
    }

    /// Adds a symbol of several characters, with the merges that build it from the left.
    pub(super) fn add_compound(&mut self, symbol: &str) -> u32 {
        let (last, _) = symbol.char_indices().last().unwrap_or_default();
        if last > 0 && self.id(symbol).is_none() {
            let pair = (self.add_compound(&symbol[..last]), self.add(&symbol[last..]));
            self.merges.push(pair);
        }
        self.add(symbol)
    }

    pub(super) fn may_merge(&self, pair: Pair) -> bool {
        self.length(pair).is_some_and(|length| length <= self.longest)
            && !self.refused.contains(&pair)
    }

    /// Makes a token of `pair`, unless it would be taken for a special token or for a byte.
    pub(super) fn learn(&mut self, pair: Pair) -> Option<u32> {
        let (left, right) = (&self.tokens[pair.0 as usize], &self.tokens[pair.1 as usize]);
        let token = format!("{left}{}", right.strip_prefix(&self.inner_prefix).unwrap_or(right));
        if self.id(&token).is_some() || is_byte_token(&token) {
            self.refused.insert(pair);
            return None;
        }
        let id = self.add(&token);
        self.lengths[id as usize] = self.length(pair)?;
        self.merges.push(pair);
        Some(id)
    }

    fn length(&self, (left, right): Pair) -> Option<usize> {
        Some(self.lengths.get(left as usize)? + self.lengths.get(right as usize)?)
    }
}

/// Whether `tokenizers` decodes `token` as a byte. It takes more spellings than it writes.
pub(super) fn is_byte_token(token: &str) -> bool {
    let digits = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    digits.is_some_and(|digits| digits.len() == 2 && u8::from_str_radix(digits, 16).is_ok())
}
