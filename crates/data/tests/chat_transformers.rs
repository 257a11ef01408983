//! Chats give the ids of Transformers' `apply_chat_template`, with SmolLM2-135M-Instruct's tokenizer.

mod chat_support;
mod python;

use chat_support::{Records, TOOLS};
use emberloom_core::Dataset;
use emberloom_data::chat::{Conversation, Message, ToolCall};
use emberloom_data::{DataFiles, HfTokenizer, Record, RecordSource, TokenCache};
use python::required;
use serde_json::json;

const FILES: [(&str, &str, usize); 6] = [
    ("alpaca_rasbt.json", "Alpaca", 1100),
    ("sharegpt_fastchat_dummy.json", "ShareGPT", 500),
    ("sharegpt_glaive_toolcall.json", "ShareGPT", 300),
    ("openai_gsm8k.jsonl", "OpenAI messages", 449),
    ("openai_stock_toolcall.jsonl", "OpenAI messages", 86),
    ("derived_openai_tool_parts.jsonl", "OpenAI messages", 200),
];

fn tokenizer() -> HfTokenizer {
    HfTokenizer::load(required("EMBERLOOM_TEST_TOKENIZER")).unwrap()
}

fn chats((file, name, count): (&str, &str, usize)) -> Vec<Conversation> {
    let path = required("EMBERLOOM_TEST_DATA").join("data/chat").join(file);
    let (files, mut chats) = (DataFiles::open([path]).unwrap(), Vec::new());
    let mut sink = |record| {
        let Record::Chat(chat) = record else { panic!("{record:?} is no chat") };
        chats.push(chat);
        Ok(())
    };
    files.records(&mut sink).unwrap();
    let description = files.describe().next().unwrap().unwrap();
    assert_eq!((description.chat_schema(), chats.len()), (Some(name), count));
    chats
}

/// Compares the ids, and the masks too if the template marks the answers for Transformers.
fn assert_as_transformers(chats: &[Conversation], template: Option<&str>) {
    let folder = required("EMBERLOOM_TEST_TOKENIZER");
    let content = json!({"tokenizer": folder, "template": template, "chats": chats});
    let expected: Vec<(Vec<u32>, Option<Vec<u8>>)> = python::ask("chat_oracle.py", &content);
    assert_eq!(expected.len(), chats.len());

    let ours = template.map_or_else(tokenizer, |it| tokenizer().with_chat_template(it).unwrap());
    for (chat, (ids, mask)) in chats.iter().zip(expected) {
        let sample = ours.encode_chat(chat).unwrap();
        let text = ours.decode(&ids).unwrap();
        assert_eq!(ours.decode(sample.tokens()).unwrap(), text);
        assert_eq!(sample.tokens(), ids, "{text}");
        assert_eq!(mask.is_some(), template == Some(TOOLS));
        if let Some(mask) = mask {
            let trained: Vec<u8> = (0..ids.len()).map(|at| sample.is_trained(at).into()).collect();
            assert_eq!(trained, mask, "{text}");
        }
    }
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA, EMBERLOOM_TEST_TOKENIZER and EMBERLOOM_PYTHON"]
fn every_chat_file_gives_the_same_ids() {
    assert_as_transformers(&FILES.map(chats).concat(), None);
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA, EMBERLOOM_TEST_TOKENIZER and EMBERLOOM_PYTHON"]
fn tool_calls_give_the_same_ids_and_masks() {
    let files = FILES.into_iter().filter(|(file, ..)| file.contains("tool"));
    assert_as_transformers(&files.flat_map(chats).collect::<Vec<_>>(), Some(TOOLS));
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_TOKENIZER and EMBERLOOM_PYTHON"]
fn values_are_written_as_in_python() {
    let template = "{% set a = messages[1].tool_calls[0].function.arguments %}\r\n\
        {{ a }} {{ a | string }} {{ a.missing }} {{ a.z[0] }} {{ a.z[1] }} {{ eos_token }}
        {{ a | tojson }} {{ a | tojson(indent=2) }} {{ a | tojson(ensure_ascii=True) }}
        {{ a | tojson(separators=(',', ':'), sort_keys=True) }} {{ tools is iterable }}
        {% for key, value in a.items() %}{{ key.upper() }}={{ value }};{% endfor %}
        {% for turn in messages[::-1] %}{{ turn.thinking }}{% endfor %}
        {% for turn in messages %}{{ turn.content.split('b')[-1] | trim }}{% endfor %}\n";
    let arguments = json!({
        "z": [null, true, 1.0, 1e-5, 0.0001, 1e16, -2.5e-120, 7, [], {}],
        "a": {"it's": "<é & \"😀\">\n\\", "'\"": ""},
    });
    let answer = Message::assistant("ab c ").with_reasoning("hm");
    let call = ToolCall::new("f", &arguments.to_string()).unwrap();
    let answer = answer.with_tool_call(call).untrained();
    assert_as_transformers(&[Conversation::new([Message::user("q"), answer])], Some(template));
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA and EMBERLOOM_TEST_TOKENIZER"]
fn a_store_counts_the_tool_calls_that_the_template_drops() {
    let folder = tempfile::tempdir().unwrap();
    let records = Records(chats(FILES[4]).into_iter().map(Record::Chat).collect());
    let store = |tokenizer| TokenCache::at(folder.path()).store_records(&records, &tokenizer);

    let plain = store(tokenizer()).unwrap();
    let calls = ("tool calls that the template does not render", 36);
    assert!(plain.omitted().iter().any(|count| count == calls), "{}", plain.omitted());
    assert_eq!(plain.skipped().to_string(), "chats with nothing to learn: 36");

    let whole = store(tokenizer().with_chat_template(TOOLS).unwrap()).unwrap();
    assert_eq!((whole.len(), whole.skipped().total(), whole.omitted().total()), (86, 0, 0));
}
