use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

use super::*;

fn splitter(normalizer: Value, pre_tokenizer: Value) -> Splitter {
    let model = json!({"type": "BPE", "vocab": {}, "merges": []});
    let file = json!({"normalizer": normalizer, "pre_tokenizer": pre_tokenizer, "model": model});
    Splitter::new(file.to_string().parse().unwrap()).unwrap()
}

fn byte_level(add_prefix_space: bool) -> Splitter {
    let stage =
        json!({"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": true});
    splitter(Value::Null, stage)
}

fn llama2() -> Splitter {
    let stages = json!([
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]);
    splitter(json!({"type": "Sequence", "normalizers": stages}), Value::Null)
}

fn with_shortcuts() -> Vec<Splitter> {
    let metaspace = ["first", "always", "never"].map(|scheme| {
        let stage =
            json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false});
        splitter(Value::Null, stage)
    });
    [byte_level(false), byte_level(true), llama2()].into_iter().chain(metaspace).collect()
}

fn llama3() -> Splitter {
    let pattern = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    let split = json!({"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": false});
    splitter(Value::Null, split)
}

fn whole(text: &str) -> Piece<'_> {
    Piece { text, lead: 0 }
}

fn words<'a>(splitter: &Splitter, pieces: impl IntoIterator<Item = Piece<'a>>) -> Vec<String> {
    let mut words = Vec::new();
    for piece in pieces {
        splitter.words(piece, &mut |word| words.push(word.to_owned())).unwrap();
    }
    words
}

#[track_caller]
fn assert_shortcut_is_exact(mut splitter: Splitter, text: &str) {
    assert!(splitter.shortcut.is_some());
    let fast = words(&splitter, [whole(text)]);
    splitter.shortcut = None;
    assert_eq!(fast, words(&splitter, [whole(text)]), "{text:?}");
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

const TRICKY: &str = "( |  |\n|\r\n|\t|\x0b|\x1c|\u{85}|\u{a0}|\u{2028}|\u{3000}|'|'s|'re|'ll|'D|[a-f]|[0-2]|[.(_]|é|\u{301}|中|٣|Ⅷ|½|▁|Ġ|😀|\\PC){0,24}";

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_shortcut_gives_the_words_of_the_general_path(text in TRICKY) {
        with_shortcuts().into_iter().for_each(|splitter| assert_shortcut_is_exact(splitter, &text));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn pieces_give_the_words_of_the_whole_text(text in TRICKY, gap in "x y|。\n中") {
        let text = format!("{text}{gap}").repeat(9000 / (text.len() + gap.len()));
        for splitter in with_shortcuts().into_iter().chain([llama3()]) {
            assert!(splitter.pieces(&text).count() > 1);
            assert_eq!(words(&splitter, splitter.pieces(&text)), words(&splitter, [whole(&text)]));
        }
    }
}

#[test]
fn the_shortcut_classes_and_spells_characters_as_the_pattern_does() {
    let characters = ('\0'..'\u{3100}').chain(('\u{3100}'..=char::MAX).step_by(97));
    let text: String = characters.flat_map(|it| ['a', it, '1', it, '.', it, '\n']).collect();
    byte_level(false)
        .pieces(&text)
        .for_each(|it| assert_shortcut_is_exact(byte_level(false), it.text));
}

#[test]
fn indentation_stays_with_the_word_that_it_leads_to() {
    let expected = ["▁if", "▁a:", "\n▁▁▁▁b(c)", "▁\n"];
    assert_eq!(words(&llama2(), [whole("if a:\n    b(c) \n")]), expected);
    assert!(llama2().splits_at_word_starts() && !byte_level(false).splits_at_word_starts());
}

#[test]
fn a_long_word_is_cut_between_characters_and_nothing_is_lost() {
    let (text, mut found) = ("中".repeat(3000), Vec::new());
    let cuts = llama2().words(whole(&text), &mut |word| found.push(word.to_owned())).unwrap();
    assert_eq!((cuts, found.concat()), (2, format!("▁{text}")));
    assert!(found.iter().all(|word| word.chars().count() <= LONGEST_WORD));
    assert_eq!(words(&llama2(), llama2().pieces(&text)).concat(), found.concat());
}
