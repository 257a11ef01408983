//! Token stores of texts and chats.

#[path = "chat_support/bytes.rs"]
mod bytes;
mod chat_support;

use std::fs;
use std::path::PathBuf;

use bytes::{folder, tokenizer};
use chat_support::{Records, TOOLS};
use emberloom_core::{Dataset, Result, TokenSample};
use emberloom_data::chat::{Conversation, Message, ToolCall, TrainOn};
use emberloom_data::smiles::SmilesTokenizer;
use emberloom_data::{HfTokenizer, InMemory, Record, TokenCache, TokenStore, Tokenizer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tempfile::TempDir;

fn chat(question: &str, answer: Message) -> Record {
    Record::Chat(Conversation::new([Message::user(question), answer]))
}

fn build(records: Vec<Record>, tokenizer: &impl Tokenizer) -> Result<TokenStore> {
    TokenCache::at(TempDir::new().unwrap().path()).store_records(&Records(records), tokenizer)
}

fn samples(store: &TokenStore) -> Vec<TokenSample> {
    (0..store.len()).map(|index| store.get(index).unwrap()).collect()
}

fn fixture(name: &str) -> PathBuf {
    std::path::absolute("../../tests/fixtures").unwrap().join(name)
}

#[test]
fn a_store_of_text_keeps_the_fingerprint_of_version_1() {
    let old = TokenStore::open(fixture("v1/molecules.tokens")).unwrap();
    let text = fs::read_to_string(fixture("v1/molecules.smi")).unwrap();
    let molecules = InMemory::new(text.lines().collect::<Vec<_>>());
    let (folder, tokenizer) = (TempDir::new().unwrap(), SmilesTokenizer::fit(&molecules).unwrap());
    let new = TokenStore::build(folder.path().join("new"), &molecules, &tokenizer).unwrap();
    assert_eq!((new.fingerprint(), samples(&new)), (old.fingerprint(), samples(&old)));
    assert_eq!(fs::read(new.path()).unwrap()[8], 2);
}

#[test]
fn a_version_2_store_opens() {
    let records = vec![Record::Text("a".into()), chat("q", Message::assistant("a"))];
    let store = TokenStore::open(fixture("v2/chats.tokens")).unwrap();
    assert_eq!(samples(&store), samples(&build(records, &tokenizer()).unwrap()));
}

#[test]
fn the_mask_counts_in_the_fingerprint() {
    let [masked, whole] =
        [Message::assistant("a").untrained(), Message::assistant("a")].map(|first| {
            let chat = Conversation::new([Message::user("q"), first, Message::assistant("b")]);
            build(vec![Record::Chat(chat)], &tokenizer()).unwrap()
        });
    assert_eq!(masked.get(0).unwrap().tokens(), whole.get(0).unwrap().tokens());
    assert_ne!(masked.fingerprint(), whole.fingerprint());
}

#[test]
fn all_that_is_lost_is_counted() {
    let call = Message::assistant("").with_tool_call(ToolCall::new("f", "{}").unwrap());
    let records = vec![
        chat("q", Message::assistant("a")),
        chat("q", call),
        chat("q", Message::new("narrator", "a")),
        Record::Text("~".into()),
    ];
    let lacking = "records with characters that the tokenizer lacks: 1";
    let store = build(records.clone(), &tokenizer()).unwrap();
    assert_eq!(store.skipped().to_string(), format!("chats with nothing to learn: 2, {lacking}"));
    assert_eq!(store.omitted().to_string(), "tool calls that the template does not render: 1");
    let store = build(records, &tokenizer().with_chat_template(TOOLS).unwrap()).unwrap();
    let skipped = format!("chats that the template refuses: 1, {lacking}");
    assert_eq!((store.len(), store.skipped().to_string()), (2, skipped));
}

#[test]
fn nothing_to_learn_in_any_chat_is_an_error() {
    let error = build(vec![chat("q", Message::assistant("")); 3], &tokenizer()).unwrap_err();
    assert!(error.to_string().contains("nothing to learn: 3; the first is record 1"), "{error}");
}

#[test]
fn a_chat_for_a_tokenizer_of_text_is_an_error_with_its_address() {
    let tokenizer = SmilesTokenizer::fit(&InMemory::new(["C"])).unwrap();
    let records = vec![Record::Text("C".into()), chat("C", Message::assistant("C"))];
    let error = build(records, &tokenizer).unwrap_err();
    assert!(error.to_string().starts_with("item 1: this is a chat"), "{error}");
}

#[test]
fn a_store_is_rebuilt_when_the_tokenizer_or_a_setting_changes() {
    let folder = folder(json!({"eos_token": "</s>"}));
    let load = || HfTokenizer::load(&folder).unwrap();
    let records = Records(vec![chat("q", Message::assistant("a"))]);
    let cache = TokenCache::at(folder.path().join("cache"));
    let store = |tokenizer| cache.store_records(&records, &tokenizer).unwrap();
    let first = store(load());
    assert_eq!(store(load()).path(), first.path());
    store(load().train_on(TrainOn::Everything));
    store(load().parse_special_tokens(true));
    store(load().with_chat_template(TOOLS).unwrap());
    store(load().with_end_token("<|im_end|>").unwrap());

    let file = folder.path().join("tokenizer.json");
    let json = fs::read_to_string(&file).unwrap();
    let swapped = json.replace("\"a\":", "\0").replace("\"q\":", "\"a\":").replace('\0', "\"q\":");
    fs::write(&file, swapped).unwrap();
    assert_ne!(samples(&store(load())), samples(&first));
    assert_eq!(fs::read_dir(cache.folder().join("locks")).unwrap().count(), 6);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_store_gives_back_each_sample_with_its_mask(
        rows in prop::collection::vec(("[a-z]{0,20}", prop::option::of("[a-z]{1,9}")), 1..8),
    ) {
        let records = rows.into_iter().map(|(text, answer)| match answer {
            Some(answer) => chat(&text, Message::assistant(answer)),
            None => Record::Text(text),
        });
        let (records, tokenizer): (Vec<_>, _) = (records.collect(), tokenizer());
        let encode = |record| tokenizer.encode_record(record).unwrap().into_sample().unwrap();
        let expected: Vec<_> = records.iter().map(encode).collect();
        prop_assert_eq!(samples(&build(records, &tokenizer).unwrap()), expected);
    }
}

#[test]
fn a_store_tells_what_is_trained_without_loading() {
    let (text, chat) = (Record::Text("abc".into()), chat("q", Message::assistant("a")));
    for records in [vec![text.clone()], vec![text, chat]] {
        let store = build(records, &tokenizer()).unwrap();
        for (index, sample) in samples(&store).iter().enumerate() {
            for (start, end) in
                (0..=sample.len()).flat_map(|end| (0..=end).map(move |at| (at, end)))
            {
                let expected = (start..end).any(|at| sample.is_trained(at));
                assert_eq!(store.any_trained(index, start..end), Some(expected));
            }
        }
    }
}

#[test]
fn a_boxed_tokenizer_still_reads_chats() {
    let plain = tokenizer();
    let boxed: Box<dyn Tokenizer> = Box::new(plain.clone());
    let records = || vec![chat("q", Message::assistant("a"))];
    assert_eq!(boxed.fingerprint(), plain.fingerprint());
    assert_eq!(
        samples(&build(records(), &boxed).unwrap()),
        samples(&build(records(), &plain).unwrap())
    );
}
