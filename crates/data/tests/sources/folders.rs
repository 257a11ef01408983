//! Folders, patterns and source trees.

use emberloom_data::DataFiles;

use crate::warnings::assert_warns;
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
    let skipped = "READMEs, licences and metadata: 1, empty files: 1, files of other types: 1";
    assert_read(texts(&open(&folder)), &["a", "b", "c"], skipped);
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

#[test]
fn only_train_is_read_beside_other_splits() {
    for (train, test) in [
        ("train.txt", "test.txt"),
        ("wiki.train.txt", "wiki.valid.txt"),
        ("Train/a.txt", "dev/a.txt"),
        ("training_data/train-00.txt", "training_data/val-00.txt"),
        ("train_test/train.txt", "train_test/test.txt"),
    ] {
        let notes = [("LICENSE-DATA.txt", "MIT"), ("stats.json", "{\"name\": \"mine\"}")];
        let folder = folder(&[(train, "a"), (test, "b"), notes[0], notes[1]]);
        let skipped = "READMEs, licences and metadata: 2, files of splits other than train: 1";
        assert_read(assert_warns(&[], || texts(&open(&folder))), &["a"], skipped);
    }
}

#[test]
fn files_of_no_split_are_never_dropped_or_mixed_in_silently() {
    let files = ["test.txt", "x.txt", "train.txt", "y.txt", "z.txt"].map(|name| (name, name));
    let read = |count: usize| {
        let folder = folder(&files[..count]);
        texts(&DataFiles::open([&folder])?)
    };
    let found = assert_warns(&["named like test data"], || read(2));
    assert_read(found, &["test.txt", "x.txt"], "nothing");
    let skipped = "files of no split: 1, files of splits other than train: 1";
    assert_read(assert_warns(&["x.txt"], || read(3)), &["train.txt"], skipped);
    assert_error(read(5), &["named like splits", "pattern"]);
}

#[test]
fn bytes_decide_between_code_and_data() {
    let read = |files: &[(&str, &str)]| {
        let folder = folder(files);
        texts(&open(&folder))
    };
    let data = [("train.jsonl", "{\"text\": \"a\"}"), ("make.py", "x=1"), ("get.sh", "x=1")];
    let found = assert_warns(&["only the data is read"], || read(&data));
    assert_read(found, &["a"], "files of other types: 2");
    let code = [("a.py", "import os"), ("b.txt", "b"), ("c.txt", "c")];
    let found = assert_warns(&["each file is read as one record"], || read(&code));
    assert_read(found, &["import os", "b", "c"], "nothing");
    for note in ["requirements.txt", "package.json"] {
        let found = assert_warns(&[], || read(&[("a.py", "x"), (note, "numpy")]));
        assert_read(found, &["x", "numpy"], "nothing");
    }
}

#[test]
fn a_pattern_that_mixes_splits_says_so() {
    let names = [
        "test/train.txt",
        "test/val.txt",
        "b/train/a.txt",
        "b/test/a.txt",
        "c/train.py",
        "c/test.py",
    ];
    let folder = folder(&names.map(|name| (name, "x")));
    let count = |pattern| texts(&open(folder.path().join(pattern))).unwrap().0.len();
    assert_eq!(assert_warns(&["val.txt as well as"], || count("test/*.txt")), 2);
    assert_eq!(assert_warns(&["test as well as"], || count("b/*")), 2);
    assert_eq!(assert_warns(&[], || count("test/t*.txt")), 1);
    assert_eq!(assert_warns(&[], || count("c/*.py")), 2);
}

#[test]
fn a_list_of_source_files_gives_one_record_for_each() {
    let files = [
        ("__init__.py", ""),
        ("blank.py", "\n"),
        ("code.py", "import os\n\nprint(os.name)\n"),
        ("like_json.py", "{\"text\": \"a\"}\n"),
        ("like_table.py", "text,label\na,b\n"),
    ];
    let folder = folder(&files);
    let paths = files.map(|(name, _)| folder.path().join(name));
    let read = assert_warns(&[], || texts(&DataFiles::open(paths).unwrap()));
    assert_read(read, &[files[2].1, files[3].1, files[4].1], "empty files: 2");
}
