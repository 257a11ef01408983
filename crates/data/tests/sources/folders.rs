//! Folders, patterns and source trees.

use emberloom_data::DataFiles;

use crate::{assert_error, assert_read, folder, open, texts};

#[test]
fn a_folder_of_data_is_read_in_the_order_of_its_names() {
    let folder = folder(&[
        ("c.txt", "c"),
        ("b/x.csv", "text\nb"),
        ("a.jsonl", "{\"text\": \"a\"}"),
        ("empty.json", "[]"),
        ("README.txt", "about"),
        ("prepare.py", "pass"),
        (".cache/x.txt", "hidden"),
        (".gitignore", "*.jsonl\n*.txt\n*.json\n*.csv"),
    ]);
    assert_read(texts(&open(&folder)), &["a", "b", "c"], "empty files: 1, files of other types: 2");
}

#[test]
fn a_pattern_reads_each_match_once() {
    let folder = folder(&[("b/c/x.txt", "x"), ("a.txt", "a"), ("[1].csv", "text\none")]);
    let read = |pattern| texts(&DataFiles::open([folder.path().join(pattern)])?);
    assert_read(read("**/*.txt"), &["a", "x"], "nothing");
    assert_read(read("**/*"), &["one", "a", "x"], "nothing");
    assert_read(read("[1].csv"), &["one"], "nothing");
    assert_error(read("*.parquet"), &["*.parquet", "no file matches"]);
    assert_error(read("typo.txt"), &["typo.txt"]);
}

#[test]
fn each_file_of_a_source_tree_is_one_record() {
    let folder = folder::<&[u8]>(&[
        (".gitignore", b"target/\n*.gen.py\n"),
        ("Makefile", b"all:\n"),
        ("logo.png", b"\x89PNG\0\0"),
        ("src/__init__.py", b""),
        ("src/a.gen.py", b"ignored"),
        ("src/a.py", b"def f():\n\n    pass\n"),
        ("src/old.py", b"# caf\xe9\n"),
        ("src/x.json", b"{}"),
        ("target/b.py", b"ignored"),
    ]);
    let skipped = "binary files: 1, empty files: 1, files and folders in .gitignore: 2, \
        files that are not UTF-8: 1";
    assert_read(texts(&open(&folder)), &["all:\n", "def f():\n\n    pass\n", "{}"], skipped);
}

#[test]
fn a_repositorys_rules_reach_a_folder_inside_it() {
    let folder =
        folder(&[(".git/HEAD", ""), (".gitignore", "b.rs"), ("src/a.rs", "a"), ("src/b.rs", "b")]);
    let files = open(folder.path().join("src"));
    assert_read(texts(&files), &["a"], "files and folders in .gitignore: 1");
}

#[test]
fn text_files_can_be_whole_documents() {
    let folder = folder(&[("a.txt", "one\ntwo\n")]);
    assert_read(texts(&DataFiles::source_tree([&folder]).unwrap()), &["one\ntwo\n"], "nothing");
}

#[test]
fn a_file_that_changes_after_it_is_opened_is_an_error() {
    let folder = folder(&[("a.txt", "a\n")]);
    let files = open(&folder);
    std::fs::write(folder.path().join("a.txt"), "a\nb\n").unwrap();
    assert_error(texts(&files), &["a.txt changed"]);
}
