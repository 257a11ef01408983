//! Cuts long texts into pieces that can be split into words apart from each other.

/// `tokenizers` needs up to 200 bytes for each byte of a text that it splits.
const PIECE_BYTES: usize = 4 << 10;

/// A part of a text, led by the character before it. So a tokenizer does not treat it as a text's
/// start, before which it may put a space.
#[derive(Clone, Copy)]
pub(in crate::bpe) struct Piece<'a> {
    pub(in crate::bpe) text: &'a str,
    /// The bytes at the start of `text` that belong to the piece before.
    pub(in crate::bpe) lead: usize,
}

/// On which side of a line's end the tokenizer starts a word.
#[derive(Clone, Copy)]
pub(super) enum LineCut {
    Before,
    After,
}

pub(super) fn pieces(text: &str, line_cut: LineCut) -> impl Iterator<Item = Piece<'_>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let (from, body) = (text.floor_char_boundary(start.max(1) - 1), start);
        start += end_of_piece(&text[start..], line_cut);
        (start > body).then(|| Piece { text: &text[from..start], lead: body - from })
    })
}

/// Every common pre-tokenizer starts a word at a space after a word.
fn end_of_piece(text: &str, line_cut: LineCut) -> usize {
    if text.len() <= PIECE_BYTES {
        return text.len();
    }
    let head = &text[..text.floor_char_boundary(PIECE_BYTES)];
    let is_ink = |character: char| !character.is_whitespace() && character != '▁';
    let places = |gaps: &'static [char]| head.rmatch_indices(gaps).map(|(at, _)| at);
    let after_word = |gaps| places(gaps).find(|&at| head[..at].ends_with(is_ink));
    let at_line = || match line_cut {
        LineCut::Before => after_word(&['\n', '\r']),
        LineCut::After => {
            places(&['\n']).map(|at| at + 1).find(|&at| text[at..].starts_with(is_ink))
        }
    };
    after_word(&[' ']).or_else(at_line).unwrap_or(head.len())
}
