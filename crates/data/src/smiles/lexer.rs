//! Splits a SMILES string into atoms, bonds and ring labels.

/// The rule of [`tokens`] as a regular expression, for `tokenizer.json`.
pub(super) const PATTERN: &str = r"\[[^\[\]]*\]|Br|Cl|%[0-9]{2}|[\s\S]";

/// The tokens of `text`, which add up to `text`: any other character is a token by itself.
pub(crate) fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match text.as_bytes() {
            [b'[', rest @ ..] => match rest.iter().position(|byte| matches!(byte, b'[' | b']')) {
                Some(end) if rest[end] == b']' => end + 2,
                _ => 1,
            },
            [b'B', b'r', ..] | [b'C', b'l', ..] => 2,
            [b'%', b'0'..=b'9', b'0'..=b'9', ..] => 3,
            _ => text.chars().next()?.len_utf8(),
        };
        let token;
        (token, text) = text.split_at(length);
        Some(token)
    })
}

/// Whether `text` has an atom and only tokens that SMILES has. The molecule may still be invalid.
pub(super) fn is_spelled_like_smiles(text: &str) -> bool {
    tokens(text).next().is_some_and(is_atom) && tokens(text).all(is_smiles_token)
}

/// Whether `token` is an atom, a bond, a branch or a ring label.
pub(super) fn is_smiles_token(token: &str) -> bool {
    is_atom(token)
        || token.starts_with(|c: char| c.is_ascii_digit() || r"()-=#$:/\.%<>~".contains(c))
}

/// Whether `words` are the tokens of one molecule, such as `C C ( = O ) O`.
pub(super) fn is_spaced_out(words: &[&str]) -> bool {
    words.iter().all(|word| tokens(word).count() == 1 && is_smiles_token(word))
        && words.iter().filter(|word| is_atom(word)).count() > 2
}

fn is_atom(token: &str) -> bool {
    match token.as_bytes() {
        [b'[', inner @ .., b']'] => {
            inner.iter().any(|byte| byte.is_ascii_alphabetic() || *byte == b'*')
        }
        [b'B' | b'C', _] => true,
        [letter] => b"BCNOPSFIbcnops*".contains(letter),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn atoms_and_ring_labels_are_one_token_each() {
        let expected =
            ["Cl", "[C@@H]", "%10", "(", "Br", ")", "C", "%10", "1", "é", "[", "[N+]", "%", "1"];
        assert_eq!(tokens(&expected.concat()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn words_and_numbers_are_not_taken_for_molecules() {
        for text in ["smiles", "SMILES", "ID", "12", "-0.5", "ZINC01", "[1]", ""] {
            assert!(!is_spelled_like_smiles(text), "{text}");
        }
        for text in ["C", "[Na+].[Cl-]", "C1CC(", r"F/C=C\F", "CC>>CO"] {
            assert!(is_spelled_like_smiles(text), "{text}");
        }
    }
}
