//! Cuts long texts into pieces that can be split into words apart from each other.

/// `tokenizers` needs up to 200 bytes for each byte of a text that it splits.
const PIECE_BYTES: usize = 4 << 10;

/// The pieces of `text`, which add up to it unless `drop_space` is set. Then a cut takes the space
/// away that it is made at, for a tokenizer that puts one in front of every text.
pub(super) fn pieces(mut text: &str, drop_space: bool) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let piece;
        (piece, text) = text.split_at(end_of_piece(text));
        if drop_space && text.len() > 1 {
            text = text.strip_prefix(' ').unwrap_or(text);
        }
        (!piece.is_empty()).then_some(piece)
    })
}

/// Every common pre-tokenizer starts a word at a space after a word, and most do at a line's end.
fn end_of_piece(text: &str) -> usize {
    if text.len() <= PIECE_BYTES {
        return text.len();
    }
    let head = &text[..text.floor_char_boundary(PIECE_BYTES)];
    let after_word = |gaps: &[char]| {
        let mut places = head.rmatch_indices(gaps).map(|(at, _)| at);
        places.find(|&at| head[..at].ends_with(|last: char| !last.is_whitespace() && last != '▁'))
    };
    after_word(&[' ']).or_else(|| after_word(&['\n', '\r', '\t'])).unwrap_or(head.len())
}
