//! Records that are large enough to be moved or freed, and not copied.

use serde_json::json;

use crate::{assert_error, read};

fn large() -> String {
    "a \"b\" é \\ud83d ".repeat(80_000) + "end"
}

#[test]
fn a_large_record_is_read_as_a_small_one_is() {
    let (text, lines) = (large(), format!("x\n{}", large()));
    let quoted = |text: &str| format!("id,body\n1,\"{}\"\n2,b\n", text.replace('"', "\"\""));
    for (name, content, expected) in [
        ("a.txt", format!("\u{feff}{text}\nb\n"), vec![&*text, "b"]),
        ("a.txt", format!("id\ttext\n1\t{text}\n2\tb\n"), vec![&*text, "b"]),
        ("a.py", text.clone(), vec![&*text]),
        ("a.py", format!("\u{feff}{text}"), vec![&*text]),
        ("a.csv", quoted(&text), vec![&*text, "b"]),
        ("a.csv", quoted(&lines), vec![&*lines, "b"]),
        ("a.jsonl", format!("{{\"n\": NaN, \"text\": {}}}\n\"b\"", json!(text)), vec![&*text, "b"]),
    ] {
        assert!(read(name, content, None).unwrap().0 == expected, "{name}");
    }
}

#[test]
fn a_large_json_record_is_checked_as_a_small_one_is() {
    let file = |value| format!("{{\"text\": {}, \"more\": {value}}}\n\"b\"", json!(large()));
    let skipped = |value| read("a.jsonl", file(value), None).map(|(_, skipped)| skipped);
    assert_eq!(skipped(r#""\ud83d\ude00""#).unwrap(), "nothing");
    for half in [r#""\ud83d""#, r#""\uDE00""#] {
        assert_eq!(skipped(half).unwrap(), "records with half of a surrogate pair: 1");
    }
    assert_error(skipped("\nnope"), &["a.jsonl, line 1", "not valid JSON", "on line 2"]);
}
