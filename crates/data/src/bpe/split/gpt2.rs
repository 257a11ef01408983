//! GPT-2's split pattern without a regular expression, which is most of a trainer's time:
//! `'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`.

use std::sync::{LazyLock, OnceLock};

use tokenizers::utils::SysRegex;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Letter,
    Number,
    Space,
    Other,
}

/// Calls `sink` on each word, spelled with a printable character for each byte.
pub(super) fn words(mut text: &str, sink: &mut impl FnMut(&str)) {
    let mut spelled = String::new();
    while !text.is_empty() {
        let word;
        (word, text) = text.split_at(word_length(text));
        if word.bytes().all(|byte| byte.is_ascii_graphic()) {
            sink(word);
        } else {
            spelled.clear();
            spelled.extend(word.bytes().map(spell));
            sink(&spelled);
        }
    }
}

/// The character that stands for `byte`: itself if it is printable, or else the next from U+0100.
fn spell(byte: u8) -> char {
    let code = match u32::from(byte) {
        code @ 0..=0x20 => 0x100 + code,
        code @ 0x7f..=0xa0 => 0x121 + (code - 0x7f),
        0xad => 0x143,
        code => code,
    };
    char::from_u32(code).expect("the code is below the surrogates")
}

fn word_length(text: &str) -> usize {
    let start = match text.as_bytes() {
        [b'\'', b's' | b't' | b'm' | b'd', ..] => return 2,
        [b'\'', b'r' | b'v', b'e', ..] | [b'\'', b'l', b'l', ..] => return 3,
        [b' ', _, ..] => 1,
        _ => 0,
    };
    let rest = &text[start..];
    let kind = rest.chars().next().map_or(Class::Other, class);
    let Some(run) = rest.find(|next| class(next) != kind) else { return text.len() };
    let end = start + run;
    // The last of several spaces is left for the word that follows.
    match text.floor_char_boundary(end - 1) {
        last @ 1.. if kind == Class::Space => last,
        _ => end,
    }
}

#[inline]
fn class(character: char) -> Class {
    match character {
        'a'..='z' | 'A'..='Z' => Class::Letter,
        ' ' | '\t'..='\r' => Class::Space,
        '0'..='9' => Class::Number,
        '\0'..='\x7f' => Class::Other,
        _ => class_beyond_ascii(character),
    }
}

/// Asks the encoder's own regular expressions, so that the two agree on the version of Unicode.
fn class_beyond_ascii(character: char) -> Class {
    const BLOCK: usize = 256;
    const BLOCKS: usize = (char::MAX as usize + 1) / BLOCK;
    static KNOWN: [OnceLock<Box<[Class; BLOCK]>>; BLOCKS] = [const { OnceLock::new() }; BLOCKS];
    static PATTERNS: LazyLock<[(SysRegex, Class); 3]> = LazyLock::new(|| {
        [(r"\p{L}", Class::Letter), (r"\p{N}", Class::Number), (r"\s", Class::Space)]
            .map(|(pattern, class)| (SysRegex::new(pattern).expect("the pattern is valid"), class))
    });
    let ask = |code: usize| {
        let text = char::from_u32(code as u32).unwrap_or_default().to_string();
        let found = PATTERNS.iter().find(|(pattern, _)| pattern.find_iter(&text).next().is_some());
        found.map_or(Class::Other, |&(_, class)| class)
    };
    let (block, place) = (character as usize / BLOCK, character as usize % BLOCK);
    KNOWN[block].get_or_init(|| Box::new(std::array::from_fn(|at| ask(block * BLOCK + at))))[place]
}
