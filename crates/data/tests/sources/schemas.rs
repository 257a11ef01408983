//! Rows whose columns could be misread.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use serde_json::json;

use crate::columnar::saved;
use crate::{assert_error, assert_read, read};

#[test]
fn a_wrapper_is_not_read_as_its_version() {
    for data in [json!(["a b"]), json!({"train": [{"text": "a b"}]})] {
        let file = json!({"version": "1.0", "data": data}).to_string();
        assert_error(read("a.json", &file, None), &["\"version\", \"data\"", "JSON lines"]);
        assert_read(read("a.json", &file, Some("version")), &["1.0"], "nothing");
    }
    assert_read(read("a.json", r#"{"body": "a", "meta": {"url": "b"}}"#, None), &["a"], "nothing");
}

#[test]
fn the_rows_are_found_inside_an_object() {
    let rows = r#"[{"text": "a", "n": "x"},
{"text": "b", "n": "y"}]"#;
    assert_read(read("a.json", format!(r#"{{"data": {rows}}}"#), None), &["a", "b"], "nothing");
    let file = format!(r#"{{"tags": ["t"], "about": {{"by": [{{}}]}}, "rows": {rows}, "v": 1}}"#);
    let skipped = "keys beside the list of records: 3";
    assert_read(read("a.json", &file, None), &["a", "b"], skipped);
    assert_read(read("a.json", &file, Some("n")), &["x", "y"], skipped);
    for cut in [1, 10, 20] {
        assert_error(read("a.json", &file[..file.len() - cut], None), &["a.json, line 2"]);
    }
    let two = format!(r#"{{"train": {rows}, "test": {rows}}}"#);
    assert_error(read("a.json", two, None), &["\"train\", \"test\""]);
}

#[test]
fn a_record_with_a_list_is_not_taken_for_a_wrapper() {
    assert_read(
        read("a.json", r#"{"spans": [{"text": "s"}], "text": "a"}"#, None),
        &["a"],
        "nothing",
    );
    let row = r#"{"body": "a", "spans": [{"text": "s"}]}"#;
    assert_error(read("a.jsonl", format!("{row}\n{row}"), None), &["more inside \"spans\""]);
    let chat = r#"{"chosen": [{"role": "user", "content": "q"}]}"#;
    assert_error(read("a.json", chat, None), &["chosen"]);
}

#[test]
fn a_list_is_unwrapped_only_where_it_is_clearly_the_records() {
    let authors = r#"{"authors": [{"name": "Ann"}], "data": ["first", "second"]}"#;
    assert_error(read("a.json", authors, None), &["\"authors\", \"data\""]);
    let licensed = r#"{"code": "def f(): pass", "licenses": [{"name": "MIT"}]}"#;
    assert_error(read("a.jsonl", licensed, None), &["more inside \"licenses\""]);
    assert_error(read("a.json", r#"{"version": "1.0", "data": []}"#, None), &["no records"]);

    let beside = "keys beside the list of records: 1";
    assert_read(read("a.json", r#"{"v": "1", "data": [{"body": "a"}]}"#, None), &["a"], beside);
    assert_read(read("a.json", r#"{"poems": [{"body": "a"}], "v": 1}"#, None), &["a"], beside);
    let content = r#"{"content": [{"text": "a"}, {"text": "b"}], "v": "1"}"#;
    assert_read(read("a.json", content, None), &["a", "b"], beside);
    let chats = r#"{"conversations": [{"messages": [{"role": "user", "content": "q"}]}]}"#;
    assert_read(read("a.json", chats, None), &["q"], "nothing");
}

#[test]
fn rows_of_every_schema_load_wherever_they_are() {
    let rows = [
        (json!({"text": "t"}), "t"),
        (json!({"content": "k"}), "k"),
        (json!({"text": null, "content": "b"}), "b"),
        (json!({"messages": [{"role": "user", "content": "m"}]}), "m"),
        (json!({"conversations": [{"from": "human", "value": "c"}]}), "c"),
        (json!({"instruction": "i", "output": "o"}), "i\no"),
        (json!({"messages": null, "text": "n"}), "n"),
    ];
    for (many, text) in &rows {
        for (one, last) in &rows {
            for count in [99, 100] {
                let file = format!("{}{one}", format!("{many}\n").repeat(count));
                let expected = [vec![*text; count], vec![*last]].concat();
                assert_read(read("a.jsonl", file, None), &expected, "nothing");
            }
        }
    }
}

#[test]
fn each_row_may_use_text_or_content() {
    let table = "id,text,content\n1,a,\n2,,b\n3,c,c\n4,,\n";
    assert_read(read("a.csv", table, None), &["a", "b", "c"], "null or blank records: 1");
    let both = format!("{table}5,d,e\n");
    assert_error(
        read("a.csv", both, None),
        &["line 6", "\"text\", \"content\" could all be meant"],
    );
    assert_error(read("a.csv", "text,text\na,b\n", None), &["could all be meant"]);
}

#[test]
fn joined_tables_give_their_texts_and_their_chats() {
    let column =
        |values: [Option<&str>; 2]| Arc::new(StringArray::from(values.to_vec())) as ArrayRef;
    let chats = column([None, Some(r#"[{"role": "user", "content": "m"}]"#)]);
    let batch =
        RecordBatch::try_from_iter([("text", column([Some("t"), None])), ("messages", chats)]);
    for (name, content) in saved(&batch.unwrap()) {
        assert_read(read(name, content, None), &["t", "m"], "nothing");
    }
}

#[test]
fn a_row_of_no_known_schema_is_not_called_blank() {
    let file = r#"{"text": "a"} {"body": "b"} {"text": null, "url": "c"}"#;
    let skipped = "null or blank records: 1, records with text only in other columns: 1";
    assert_read(read("a.jsonl", file, None), &["a"], skipped);
}

#[test]
fn a_column_of_turns_follows_its_prompt_once() {
    let user = json!({"role": "user", "content": "q"});
    let answer = json!({"role": "assistant", "content": "a"});
    for prompt in [json!("q"), json!([user])] {
        for chosen in [json!([answer]), json!([user, answer])] {
            let row = json!({"system": "s", "prompt": prompt, "chosen": chosen}).to_string();
            assert_read(read("a.jsonl", row, Some("chosen")), &["s\nq\na"], "nothing");
        }
    }
}

#[test]
fn half_of_a_surrogate_pair_costs_only_its_row() {
    let file =
        r#"{"text": "\ud83d"} {"text": "\ud83d\ude00 \\ud83d"} {"text": "\uDE00", "y": NaN}"#;
    let skipped = "records with half of a surrogate pair: 2";
    assert_read(read("a.jsonl", file, None), &["😀 \\ud83d"], skipped);
    assert_error(read("a.jsonl", r#"{"text": "\ud83d" 1}"#, None), &["not valid JSON"]);
}
