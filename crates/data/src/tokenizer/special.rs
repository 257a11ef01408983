//! Finds special tokens in text, and keeps text that spells one from becoming it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};

use emberloom_core::{Error, Result};

/// Unicode's noncharacters, which are set aside for a program's own marks.
pub(crate) const MARKS: RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

/// Two marks that `text` does not hold.
pub(crate) fn unused_marks(text: &str) -> Result<[char; 2]> {
    let mut unused = MARKS.filter(|&mark| !text.contains(mark));
    let marks = unused.next().zip(unused.next()).map(<[char; 2]>::from);
    marks.ok_or_else(|| Error::data("the text is full of the noncharacters U+FDD0 to U+FDEF"))
}

/// The spellings of a tokenizer's special tokens.
#[derive(Clone)]
pub(crate) struct SpecialTokens {
    spellings: HashSet<String>,
    /// Each length in bytes once, longest first.
    lengths: Vec<usize>,
    first_bytes: [bool; 256],
}

impl SpecialTokens {
    pub(crate) fn new(spellings: impl IntoIterator<Item = String>) -> Self {
        let spellings: HashSet<_> = spellings.into_iter().filter(|it| !it.is_empty()).collect();
        let mut lengths: Vec<_> = spellings.iter().map(String::len).collect();
        lengths.sort_unstable_by(|a, b| b.cmp(a));
        lengths.dedup();
        let mut first_bytes = [false; 256];
        for spelling in &spellings {
            first_bytes[usize::from(spelling.as_bytes()[0])] = true;
        }
        Self { spellings, lengths, first_bytes }
    }

    pub(crate) fn contains(&self, token: &str) -> bool {
        self.spellings.contains(token)
    }

    /// Where `text` spells a special token, overlaps included.
    pub(crate) fn find(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let starts = text.bytes().enumerate();
        starts.filter(|&(_, byte)| self.first_bytes[usize::from(byte)]).filter_map(
            move |(at, _)| {
                let mut ranges = self.lengths.iter().map(|length| at..at + length);
                ranges.find(|range| text.get(range.clone()).is_some_and(|it| self.contains(it)))
            },
        )
    }

    /// Breaks each special token in `text` by putting `mark` after its first character.
    ///
    /// The marks pass through a chat template, and are taken out once the template's own special
    /// tokens have been found. So a text is cut into tokens in one piece, whatever it spells.
    pub(crate) fn escape<'a>(&self, text: &'a str, mark: char) -> Cow<'a, str> {
        let (mut escaped, mut copied) = (String::new(), 0);
        for token in self.find(text) {
            let cut = text.ceil_char_boundary(token.start + 1);
            escaped.push_str(&text[copied..cut]);
            escaped.push(mark);
            copied = cut;
        }
        if copied == 0 { text.into() } else { (escaped + &text[copied..]).into() }
    }
}
