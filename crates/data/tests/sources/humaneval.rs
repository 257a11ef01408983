//! HumanEval's problems and completions.

use std::io::Write;
use std::path::Path;
use std::{env, fs};

use emberloom_core::Result;
use emberloom_data::humaneval::{Problem, write_completions};
use flate2::write::GzEncoder;

use crate::{assert_error, folder};

const PROBLEMS: &str = r#"{"task_id": "HumanEval/0", "prompt": "def f():\n", "test": "pass"}
{"task_id": "SingleLineInfilling/HumanEval/0/L0", "prompt": "def f():\n", "suffix": ""}
"#;

fn read(content: impl AsRef<[u8]>) -> Result<Vec<Problem>> {
    Problem::read_all(folder(&[("problems", content)]).path().join("problems"))
}

#[test]
fn problems_are_read_plain_or_compressed() {
    let problems = read(PROBLEMS).unwrap();
    assert_eq!((problems[0].task_id(), problems[0].prompt()), ("HumanEval/0", "def f():\n"));
    assert_eq!(Vec::from_iter(problems.iter().map(Problem::suffix)), [None, Some("")]);
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(PROBLEMS.as_bytes()).unwrap();
    assert_eq!(read(gzip.finish().unwrap()).unwrap(), problems);
}

#[test]
fn a_bad_problem_is_named_by_its_line() {
    for (line, fault) in [
        (r#"{"prompt": ""}"#, "no task_id"),
        (r#"{"task_id": "a"}"#, "no prompt"),
        (r#"{"task_id": 11, "prompt": ""}"#, "task_id is not a string"),
        (r#"{"task_id": "a", "prompt"}"#, "not valid JSON"),
    ] {
        assert_error(read(format!("{PROBLEMS}{line}\n")), &["problems, line 3", fault]);
    }
    assert_error(read("\n"), &["there are no problems in"]);
    let half = r#"{"task_id": "a", "prompt": "\ud83d"}"#;
    assert_error(read(format!("{PROBLEMS}{half}")), &["not all of", "surrogate"]);
}

#[test]
fn a_completion_ends_with_the_function_unless_it_fills_a_hole() {
    let problems = read(PROBLEMS).unwrap();
    let body = "    # why\n    if a:\n        print(a)\n";
    for next in ["", "\nclass A:", "\ndef g():", "\n# b", "\nif b:", "\nprint(f())\nclass A:"] {
        let generated = format!("{body}{next}");
        assert_eq!(problems[0].completion(&generated), body);
        assert_eq!(problems[1].completion(&generated), generated);
    }
}

#[test]
fn completions_replace_the_file_as_json_lines() {
    let (problems, folder) = (read(PROBLEMS).unwrap(), folder(&[("out.jsonl", "old")]));
    let path = folder.path().join("out.jsonl");
    write_completions(&path, [(&problems[0], "  \"é\"\n"), (&problems[0], "")]).unwrap();
    let expected = r#"{"task_id":"HumanEval/0","completion":"  \"é\"\n"}
{"task_id":"HumanEval/0","completion":""}
"#;
    assert_eq!(fs::read_to_string(&path).unwrap(), expected);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn the_official_file_has_164_problems() {
    let root = env::var_os("EMBERLOOM_TEST_DATA").expect("EMBERLOOM_TEST_DATA is not set");
    let problems =
        Problem::read_all(Path::new(&root).join("data/code/HumanEval.jsonl.gz")).unwrap();
    assert_eq!(problems.len(), 164);
    for (number, problem) in problems.iter().enumerate() {
        assert_eq!(problem.task_id(), format!("HumanEval/{number}"));
        assert!(problem.prompt().contains("def ") && problem.suffix().is_none());
    }
}
