//! Splits text into the words within which merges are learnt, spelled as the model sees them.

mod gpt2;
mod pieces;
mod shortcut;
#[cfg(test)]
mod tests;

use emberloom_core::{Error, Result, unwind};
use serde_json::json;
use tokenizers::{Decoder, OffsetReferential, OffsetType, PreTokenizer, Tokenizer};

use self::pieces::LineCut;
pub(super) use self::pieces::Piece;
use self::shortcut::Shortcut;

/// A word of more characters is cut, since a merge takes time in line with the length of each word it is in.
pub(super) const LONGEST_WORD: usize = 1024;

pub(super) struct Splitter {
    /// It has no vocabulary.
    general: Tokenizer,
    shortcut: Option<Shortcut>,
    /// What white space is spelled as, if the tokenizer leaves it inside its words.
    gaps: Vec<char>,
    /// What a space is spelled as, if it is kept at all.
    space: Vec<char>,
    line_cut: LineCut,
}

impl Splitter {
    /// Finds out how `general` treats white space by trying it, whatever its stages are.
    pub(super) fn new(general: Tokenizer) -> Result<Self> {
        let has_added_tokens = !general.get_added_vocabulary().is_empty();
        let shortcut =
            Shortcut::of(&json!(general.get_normalizer()), &json!(general.get_pre_tokenizer()));
        let shortcut = shortcut.filter(|_| !has_added_tokens);
        let (gaps, space) = (Vec::new(), Vec::new());
        let mut splitter = Self { general, shortcut, gaps, space, line_cut: LineCut::Before };

        let between = |words: &[String]| -> Vec<char> {
            words.concat().split('x').nth(1).unwrap_or_default().chars().collect()
        };
        let spaced = splitter.probe("x x")?;
        splitter.space = between(&spaced);
        if spaced.len() == 1 {
            for text in ["x x", "x\nx", "x\rx", "x\tx"] {
                splitter.gaps.extend(between(&splitter.probe(text)?));
            }
        }
        // Llama 3's pattern keeps a line's end with the punctuation before it.
        if splitter.gaps.is_empty() && !splitter.probe("x.\nx")?.starts_with(&splitter.probe("x.")?)
        {
            splitter.line_cut = LineCut::After;
        }
        Ok(splitter)
    }

    /// Whether words are split here that the tokenizer leaves joined.
    pub(super) fn splits_at_word_starts(&self) -> bool {
        !self.gaps.is_empty()
    }

    /// The characters that stand for a space. They cannot be left to byte fallback, since they
    /// would then be decoded as themselves.
    pub(super) fn space(&self) -> &[char] {
        &self.space
    }

    /// Whether the decoder gives `token` back as it is spelled.
    pub(super) fn decodes_unchanged(&self, token: &str) -> bool {
        let decoder = self.general.get_decoder();
        decoder.is_none_or(|it| it.decode(vec![token.into()]).is_ok_and(|text| text == token))
    }

    /// The parts of `text` to hand to [`words`](Self::words), each of a few kilobytes at most.
    pub(super) fn pieces<'a>(&self, text: &'a str) -> impl Iterator<Item = Piece<'a>> + use<'a> {
        pieces::pieces(text, self.line_cut)
    }

    /// Calls `sink` on each word of `piece`, and returns how many cuts long words needed.
    pub(super) fn words(&self, piece: Piece<'_>, sink: &mut impl FnMut(&str)) -> Result<u64> {
        let (mut lead, mut cuts) = (0, 0);
        if piece.lead > 0 {
            self.pre_tokenize(&piece.text[..piece.lead], &mut |word| lead += word.len())?;
        }
        self.pre_tokenize(piece.text, &mut |word| {
            let mut rest = &word[word.ceil_char_boundary(lead)..];
            lead = lead.saturating_sub(word.len());
            while !rest.is_empty() {
                let mut end = self.end_of_word(rest);
                if end > LONGEST_WORD
                    && let Some((cut, _)) = rest[..end].char_indices().nth(LONGEST_WORD)
                {
                    (end, cuts) = (cut, cuts + 1);
                }
                sink(&rest[..end]);
                rest = &rest[end..];
            }
        })?;
        Ok(cuts)
    }

    /// A word is white space and then what follows it. So indentation can merge, and no merge that
    /// is learnt reaches over a word's start: the encoder, which does not split, cuts there too.
    fn end_of_word(&self, text: &str) -> usize {
        if self.gaps.is_empty() {
            return text.len();
        }
        let body = text.trim_start_matches(&self.gaps[..]);
        text.len() - body.len() + body.find(&self.gaps[..]).unwrap_or(body.len())
    }

    fn probe(&self, text: &str) -> Result<Vec<String>> {
        let mut words = Vec::new();
        self.pre_tokenize(text, &mut |word| words.push(word.to_owned()))?;
        Ok(words)
    }

    fn pre_tokenize(&self, text: &str, sink: &mut impl FnMut(&str)) -> Result<()> {
        if let Some(shortcut) = &self.shortcut {
            shortcut.pre_tokenize(text, sink);
            return Ok(());
        }
        // `tokenizers` panics on some normalizers.
        let words = unwind::catch(|| {
            let added = self.general.get_added_vocabulary();
            let mut words = added.extract_and_normalize(self.general.get_normalizer(), text);
            if let Some(splitter) = self.general.get_pre_tokenizer() {
                splitter.pre_tokenize(&mut words).map_err(Error::data)?;
            }
            Ok(words)
        });
        let words = words.map_err(|error| error.context("cannot split a text into words"))?;
        let words = words.get_splits(OffsetReferential::Normalized, OffsetType::None);
        words.iter().filter(|(.., added)| added.is_none()).for_each(|(word, ..)| sink(word));
        Ok(())
    }
}
