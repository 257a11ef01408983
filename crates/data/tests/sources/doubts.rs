//! Files that could be read in two ways.

use crate::warnings::assert_warns;
use crate::{assert_error, assert_read, folder, open, read, texts};

const TEXTS: [&str; 2] = ["hello there", "bye now"];

#[test]
fn a_stray_quote_does_not_swallow_rows() {
    let rows = "1\t\"Hello there\n2\tsecond row\n3\the is 5 ft 3\"\n4\tlast\n";
    assert_error(read("a.tsv", rows, None), &["line 1", "stray"]);
    let table = format!("id\ttext\n{rows}");
    for name in ["a.tsv", "a.csv", "a.txt"] {
        assert_error(read(name, &table, None), &["line 2", "stray"]);
    }
    assert_warns(&["line 2: a quoted cell"], || read("a.csv", table.replace('\t', ","), None))
        .unwrap();
    for content in ["id\ttext\n1\t\"a\nb\"\n", "text\tid\n\"a\nb\"\t1\n"] {
        assert_read(read("a.tsv", content, None), &["a\nb"], "nothing");
    }
}

#[test]
fn stray_quotes_around_lines_of_text_give_a_warning() {
    let joined = "Hello there\nsecond row\nhe is 5 ft 3";
    for name in ["a.csv", "a.tsv"] {
        let read = || read(name, format!("text\n\"{joined}\"\nlast\n"), None);
        assert_read(assert_warns(&["line 2: a quoted cell"], read), &[joined, "last"], "nothing");
    }
    let labelled = "text,label\n\"Hello,1\nhe is 5 ft 3\",0\nlast,1\n";
    assert_warns(&["line 2: a quoted cell"], || read("a.csv", labelled, None)).unwrap();
    let meant = assert_warns(&[], || read("a.csv", "text\n\"a \"\"b\"\"\nc\"\n", None));
    assert_read(meant, &["a \"b\"\nc"], "nothing");
}

#[test]
fn a_table_is_found_in_a_text_file() {
    for column in [None, Some("text")] {
        for (content, skipped) in [
            ("row id\ttext\n1\thello there\n2\tbye now\n", "nothing"),
            ("My export\nid\ttext\n1\thello there\n2\tbye now\n", "rows above the table: 1"),
            ("\"id\",\"text\"\n1,\"hello there\"\n2,\"bye now\"\n", "nothing"),
            ("row id|Text\n1|hello there\n2|bye now\n", "nothing"),
        ] {
            assert_read(assert_warns(&[], || read("a.txt", content, column)), &TEXTS, skipped);
        }
    }
    let chat = "instruction\toutput\nsay hi\thi\n";
    assert_read(read("a.txt", chat, None), &["say hi\nhi"], "nothing");
    assert_error(read("a.txt", chat, Some("text")), &["no column \"text\""]);
    let found = assert_warns(&["looks like a table"], || read("a.txt", "id\tbody\n1\ta\n", None));
    assert_read(found, &["id\tbody", "1\ta"], "nothing");
}

#[test]
fn prose_is_not_taken_for_a_table() {
    let lines = ["Images, text, sound", "are all media.", "\"So he said", "Well, text"];
    assert_read(assert_warns(&[], || read("a.txt", lines.join("\n"), None)), &lines, "nothing");
}

#[test]
fn a_guess_at_the_header_is_reported() {
    for content in [
        "good movie\nhello there\nbye now\n",
        "id,What did you think?\n1,hello there\n2,bye now\n",
        "review,2020\nhello there,1\nbye now,2\n",
        "great film,NA\nhello there,1\nbye now,2\n",
        ",0\n0,hello there\n1,bye now\n",
        "0\nhello there\nbye now\n",
    ] {
        let found =
            assert_warns(&["line 1 is taken for a header"], || read("a.csv", content, None));
        assert_read(found, &TEXTS, "rows guessed to be headers: 1");
    }
    let years = "hello there,2020\nbye now,1999\n";
    let found = assert_warns(&["line 1 is taken for a record"], || read("a.csv", years, None));
    assert_read(found, &TEXTS, "nothing");
    let named = || read("a.csv", "review\nhello there\nbye now\n", Some("review"));
    assert_read(assert_warns(&[], named), &TEXTS, "nothing");
}

#[test]
fn the_header_of_an_r_table_is_one_cell_short() {
    for content in [
        "\"text\"\t\"label\"\n\"1\"\t\"hello there\"\t0\n\"2\"\t\"bye now\"\t1\n",
        "\"text\"\t\"label\"\n\"a\"\t\"hello there\"\t0\n\"b\"\t\"bye now\"\t1\n",
        "\"text\"\n\"1\"\t\"hello there\"\n\"2\"\t\"bye now\"\n",
    ] {
        for (name, separator) in [("a.tsv", "\t"), ("a.csv", ","), ("a.txt", " ")] {
            assert_read(read(name, content.replace('\t', separator), None), &TEXTS, "nothing");
        }
    }
    let bare = "text\tlabel\n1\thello there\t0\n2\tbye now\t1\n";
    assert_read(read("a.tsv", bare, None), &TEXTS, "nothing");
    assert_error(read("a.csv", "id,text\n1,Hi, you\n2,Bye, now\n", None), &["line 2", "3 cells"]);
}

#[test]
fn damage_is_not_read_as_text() {
    for name in ["a.csv", "a.txt"] {
        assert_error(read(name, b"id,text\n1,hello\n2,wor\0\0\0", None), &["line 3", "zero byte"]);
        for end in [&b"\xc3"[..], b"\xe2\x80", b"\xf0\x9f\x98"] {
            let content = [&b"text\nplain\ncut caf"[..], end].concat();
            assert_error(read(name, content, None), &["line 3", "cut short", "encoding"]);
        }
    }
    let folder = folder(&[("a.txt", b"caf\xe9")]);
    assert_read(texts(&open(&folder).encoding("windows-1252").unwrap()), &["café"], "nothing");
}

#[test]
fn windows_1252_gives_one_warning() {
    for (name, start) in [("a.txt", ""), ("a.csv", "text\n")] {
        let content = [start.as_bytes(), b"caf\xe9\nth\xe9"].concat();
        let found = assert_warns(&[&format!("{name} is not UTF-8")], || read(name, content, None));
        assert_read(found, &["café", "thé"], "nothing");
    }
    let found = assert_warns(&["a.jsonl is not UTF-8"], || read("a.jsonl", b"\"caf\xe9\"", None));
    assert_read(found, &["café"], "nothing");
}
