//! Lines, CSV and JSON.

use std::io::Write;

use emberloom_core::Error;
use emberloom_data::smiles::SmilesFiles;
use emberloom_data::{FileFormat, Record, RecordSource};
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::{assert_error, assert_read, folder, open, read, records, texts};

const TEXTS: [&str; 3] = ["Hello, wörld", "one; two", "the end"];

/// A start, then each text in place of `@` in `row`, then an end.
fn file(start: &str, row: &str, end: &str) -> String {
    format!("{start}{}{end}", TEXTS.map(|text| row.replace('@', text)).concat())
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

#[test]
fn every_way_to_save_a_file_gives_the_same_records() {
    let layouts = [
        ("lines.txt", "", "@\n", ""),
        ("one.csv", "text\n", "\"@\"\n", ""),
        ("unquoted.csv", "Text\n", "@\n", ""),
        ("plain.csv", "id,text,author\n", "1,\"@\",me\n", ""),
        ("spaces.csv", "id, TEXT , y\n", "1, \"@\" , 2\n", ""),
        ("semicolons.csv", "y;content;\n", "0,5;\"@\";\n", ""),
        ("bars.csv", "y|text\n", "0.5|@\n", ""),
        ("tabs.csv", "y\ttext\n", "0.5\t@\n", ""),
        ("excel.txt", "y\ttext\n", "0.5\t@\n", ""),
        ("unknown.csv", ",review,stars\n", "0,\"@\",5\n", ""),
        ("pandas.csv", ",text\n", "0,\"@\"\n", ""),
        ("headless.tsv", "", "1\t@\n", ""),
        ("rows.jsonl", "", "{\"id\": \"a\", \"text\": \"@\"}\n", ""),
        ("rows.json", "", "{\n \"Text\": \"@\",\n \"y\": NaN\n}\n", ""),
        ("array.json", "[\n", "{\"body\": \"@\", \"y\": [1, {}]},\n", "]\n"),
        ("strings.json", "[", "\"@\",", "]"),
        ("no_extension", "", "{\"text\": \"@\"}\n", ""),
    ];
    for (name, start, row, end) in layouts {
        let text = file(start, row, end);
        let marked = format!("\u{feff}{text}");
        let (first, second) = text.as_bytes().split_at(5);
        let forms = [
            (name.to_owned(), text.clone().into_bytes()),
            (name.to_uppercase(), text.trim_end().into()),
            (name.to_owned(), text.replace('\n', "\r\n").into()),
            (name.to_owned(), text.replace('\n', "\r").into()),
            (name.to_owned(), marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
            (name.to_owned(), marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
            (name.to_owned(), marked.into()),
            (name.to_owned(), encoding_rs::WINDOWS_1252.encode(&text).0.into()),
            (format!("{name}.gz"), [gzip(first), gzip(second)].concat()),
            (format!("{name}.zst"), [zstd(first), zstd(second)].concat()),
        ];
        for (form, (name, bytes)) in forms.into_iter().enumerate() {
            let expected = (TEXTS.map(String::from).to_vec(), "nothing".to_owned());
            assert_eq!(read(&name, bytes, None).unwrap(), expected, "{name}, form {form}");
        }
    }
}

#[test]
fn titles_and_gaps_are_counted() {
    for title in ["Text", "Content,,", "Exported,today", "sep=,", "A report, by us"] {
        for name in ["text", "review"] {
            let content = file(&format!("{title}\n\nid,{name},y\n"), "1,\"@\",2\n", ",,\n4,,5\n");
            let skipped = "blank rows: 2, null or blank records: 1, rows above the table: 1";
            assert_read(read("a.csv", content, None), &TEXTS, skipped);
        }
    }
    for start in ["sep=,\ntext\n", "Item,,Marks\nid,review,y\n"] {
        let row = if start.contains("id") { "1,\"@\",2\n" } else { "\"@\"\n" };
        assert_read(read("a.csv", file(start, row, ""), None), &TEXTS, "rows above the table: 1");
    }
    let joined = "id,text\n1,a\n\u{feff}id,text\n2,b\n";
    assert_read(read("a.csv", joined, None), &["a", "b"], "repeated headers: 1");
    assert_read(read("a.txt", "a\n \n  b\n", None), &["a", "  b"], "blank rows: 1");
}

#[test]
fn a_value_is_not_taken_for_the_header() {
    for content in ["id,body,kind\n1,a,text\n2,b,image\n", "body,kind\na,text\nb,text\n"] {
        assert_error(read("a.csv", content, None), &["\"body\", \"kind\""]);
    }
    let content = "id,body\n1,\"a\ntext\nb\"\n";
    assert_read(read("a.csv", content, None), &["a\ntext\nb"], "nothing");
    let ragged = "id,body\n1,a,b\n2,a,b,c\n3,a,b,c,d\n";
    assert_error(read("a.csv", ragged, None), &["line 2", "3 cells"]);
}

#[test]
fn quotes_inside_a_text_are_kept() {
    let content = "id\ttext\n1\t\"No,\" she said\n2\ta 5\" nail\n";
    assert_read(read("a.tsv", content, None), &["\"No,\" she said", "a 5\" nail"], "nothing");
}

#[test]
fn another_encoding_is_refused_until_it_is_named() {
    let bytes = encoding_rs::WINDOWS_1251.encode("text\nПривет\n").0;
    let folder = folder(&[("a.csv", bytes)]);
    assert_error(texts(&open(&folder)), &["a.csv, line 2", "encoding"]);
    assert_read(texts(&open(&folder).encoding("cp1251").unwrap()), &["Привет"], "nothing");
    assert_error(open(&folder).encoding("klingon"), &["klingon"]);
}

#[test]
fn a_column_is_chosen_by_name_or_number_and_never_guessed_among_two() {
    let csv = "n,title,Body\n1,a,b\n";
    let json = r#"{"n": 1, "title": "a", "Body": "b"}"#;
    for (name, content) in [("a.csv", csv), ("a.jsonl", json)] {
        assert_error(read(name, content, None), &[name, "\"title\", \"Body\""]);
        assert_read(read(name, content, Some("body")), &["b"], "nothing");
        assert_read(read(name, content, Some("2")), &["a"], "nothing");
        assert_error(read(name, content, Some("txt")), &[name, "\"txt\"", "\"title\""]);
    }
    assert_error(read("a.csv", "text,content\na,b\n", None), &["\"text\", \"content\""]);
    assert_error(read("a.jsonl", r#"{"text": [1]}"#, None), &["line 1", "not text"]);
}

#[test]
fn the_schema_is_not_guessed_from_the_first_rows() {
    for (early, reason) in [
        ("{\"url\": \"u\", \"text\": null}\n", "null or blank records"),
        ("{\"url\": \"u\"}\n", "records with text only in other columns"),
    ] {
        let content = early.repeat(10_000) + "{\"text\": \"late\"}\n";
        assert_read(read("a.jsonl", content, None), &["late"], &format!("{reason}: 10000"));
    }
}

#[test]
fn chats_are_found_and_keep_tools_that_come_late() {
    let turns = json!([{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Ho"}]);
    let tools = json!([{"type": "function", "function": {"name": "f"}}]);
    let early = format!("{}\n", json!({"messages": turns})).repeat(300);
    let folder = folder(&[
        ("a.jsonl", format!("{early}{}", json!({"messages": turns, "tools": tools}))),
        ("b.csv", "id,instruction,output\n1,Hi,Ho\n".to_owned()),
    ]);
    let found = records(&open(&folder)).unwrap();
    assert!(matches!(&found[300], Record::Chat(chat) if chat.tools().len() == 1));
    assert_eq!((found.len(), &found[301]), (302, &found[0]));

    let pair = json!({"chosen": turns, "rejected": []}).to_string();
    assert_read(read("a.json", pair, Some("chosen")), &["Hi\nHo"], "nothing");
}

#[test]
fn damage_is_named_with_its_file_and_line() {
    let good = "{\"text\": \"é\"}\n".repeat(6);
    for bad in [&b"{\"text\": \"a\""[..], b"{\"text\": \"a}", b"{text}", b"oops", b"}", b"\"\xe9\""]
    {
        let content = [good.as_bytes(), bad, b"\n", good.as_bytes()].concat();
        assert_error(read("a.jsonl", content, None), &["a.jsonl, line 7"]);
    }
    let cases: [(&str, &[u8], &str); 11] = [
        ("a.json", b"[\n{\"text\": \"a\"},\n{\"text\":\n nope}]", "line 4"),
        ("a.json", b"[\n{\"text\": \"a\"},\n", "cut short"),
        ("a.jsonl", b"[{\"content\": \"a\"}]\n[{\"content\": \"b\"}]", "line 2"),
        ("a.csv", b"id,text\n1,a\n2,b,c\n", "line 3"),
        ("a.csv", b"id,text,y\n1,a,1\n2,b", "line 3"),
        ("a.csv", b"id,text\n1,a\n2,\"b\n3,c\n", "line 3"),
        ("a.csv", b"id,text\n1,a\n2,\"b\n3,\"c\"\n", "line 3"),
        ("a.csv", b"id,text\n", "no records"),
        ("a.txt", b"a\nb\xff\n", "line 2"),
        ("a.bin", b"ab\0\0\0", "not text"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ];
    for (name, content, part) in cases {
        assert_error(read(name, content, None), &[name, part]);
    }
    for whole in [gzip(good.as_bytes()), zstd(good.as_bytes())] {
        assert_error(read("a.jsonl", &whole[..whole.len() - 3], None), &["a.jsonl", "cut short"]);
    }
}

#[test]
fn a_record_past_a_limit_is_refused() {
    assert_error(read("a.jsonl", "{\"a\":".repeat(1000), None), &["line 1", "limit of 100"]);
    let long = "a".repeat(65 << 20);
    assert_error(read("a.jsonl", format!("\"{long}\""), None), &["line 1", "64 MiB"]);
    assert_error(read("a.txt", long, None), &["line 1", "64 MiB"]);
}

#[test]
fn the_sinks_error_gets_the_address() {
    let folder = folder(&[("a.csv", "id,text\n\n1,a\n")]);
    let result = open(&folder).records(&mut |_| Err(Error::data("no")));
    assert_error(result, &["a.csv, line 3: no"]);
}

#[test]
fn the_id_follows_the_content_and_the_column() {
    let id = |content, column| {
        let folder = folder(&[("a.csv", content)]);
        open(folder.path()).column(column).records_id().unwrap()
    };
    assert_eq!(id("a,b\nx,y\n", "a"), id("a,b\nx,y\n", "a"));
    assert_ne!(id("a,b\nx,y\n", "a"), id("a,b\nz,y\n", "a"));
    assert_ne!(id("a,b\nx,y\n", "a"), id("a,b\nx,y\n", "b"));
}

#[test]
fn files_are_described() {
    let folder = folder(&[("a.csv", "id,text\n1,a\n"), ("b.txt", "b\n")]);
    let found: Vec<_> = open(&folder).describe().map(Result::unwrap).collect();
    assert!(found[0].to_string().ends_with("a.csv: CSV with the columns id, text; text from text"));
    assert_eq!((found[1].format(), found[1].columns().len()), (FileFormat::Lines, 0));
}

#[test]
fn molecules_are_read_from_json_and_zstd() {
    let json = "{\"name\": \"a\", \"SMILES\": \" CCO x\"}\n{\"name\": \"b\", \"SMILES\": null}\n";
    let folder = folder(&[("a.jsonl.zst", zstd(json.as_bytes())), ("b.smi.zst", zstd(b"CCN\n"))]);
    let files = SmilesFiles::open([&folder]).unwrap();
    assert_read(texts(&files), &["CCO", "CCN"], "rows without a molecule: 1");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_comes_back(written in prop::collection::vec("[ \t]?a[a\"\\\\,;\t\n {}\\[\\]é]{0,12}", 1..6)) {
        let rows = written.iter().map(|text| format!("7,\"{}\"\n", text.replace('"', "\"\"")));
        let csv = format!("id,text\n{}", rows.collect::<String>());
        prop_assert_eq!(&read("a.csv", csv, None).unwrap().0, &written);
        let rows: Vec<_> = written.iter().map(|text| json!({"text": text})).collect();
        prop_assert_eq!(&read("a.json", json!(rows).to_string(), None).unwrap().0, &written);
    }

    #[test]
    fn any_bytes_give_records_or_an_error_that_names_the_file(content in "(text|[a1\"\\\\,:;\t\r\n {}\\[\\]é]){0,30}") {
        for name in ["a.csv", "a.json", "a.txt"] {
            if let Err(error) = read(name, &content, None) {
                prop_assert!(error.to_string().contains(name), "{error}");
            }
        }
    }
}
