//! `report.html`, and TensorBoard's event files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use emberloom::prelude::*;
use emberloom::{Control, Event, Settings};
use serde_json::json;
use tempfile::TempDir;

use crate::support::*;

fn learner<'a>(settings: RunSettings) -> GptLearner<'a> {
    let loader = Loader::new(measured(samples(10, 0)), PackingCollator::new(), Budget::Tokens(50));
    Learner::new(tiny_gpt(), CausalLm::new(), loader, settings.eval_every(4))
        .validation(measured(samples(5, 1)))
}

fn page(run: &Path) -> String {
    fs::read_to_string(run.join("report.html")).unwrap()
}

/// How many points each line has, in the order of the page.
fn points(page: &str) -> Vec<usize> {
    let lines = page.split("points=\"").skip(1);
    lines.map(|rest| rest.split('"').next().unwrap().split_whitespace().count()).collect()
}

#[test]
fn the_report_is_there_during_the_run_and_whole_after_a_resume() {
    let (run, mut early) = (TempDir::new().unwrap(), String::new());
    let look = |event: &Event<'_>| {
        if matches!(event, Event::Stepped { report, .. } if report.step == 2) {
            early = page(run.path());
        }
        Ok(Control::Continue)
    };
    learner(steps(10).stop_after(5)).callback(look).run(&run).unwrap();
    assert_eq!(points(&early), [1, 0, 1, 1, 1]);
    assert!(early.contains("waiting for data"));

    learner(steps(10).time_breakdown(true)).run(&run).unwrap();
    let page = page(run.path());
    assert_eq!(points(&page), [10, 3, 10, 10, 10]);
    let phrases = [
        "step 10 ",
        "<rect",
        "<td>backward</td>",
        "<td>attention</td>",
        "<td>model.gpt2.width</td><td>24</td>",
    ];
    for phrase in phrases {
        assert!(page.contains(phrase), "{phrase}");
    }
    assert!(
        ["NaN", "http:", "https:", "src=", "href=", "url("].iter().all(|it| !page.contains(it))
    );
}

#[test]
fn users_text_stays_text() {
    let (run, text) = (TempDir::new().unwrap(), "</pre><script>a && b</script>");
    learner(steps(1)).notes(Settings::new().with(text, text)).run(&run).unwrap();
    HtmlReport::new(run.path()).samples([text]).write().unwrap();
    let page = page(run.path());
    assert!(!page.contains("<script"));
    assert_eq!(page.matches("&lt;/pre&gt;&lt;script&gt;a &amp;&amp; b&lt;/script&gt;").count(), 3);
}

#[test]
fn a_damaged_log_is_counted_and_a_missing_one_is_named() {
    let run = TempDir::new().unwrap();
    assert_error(HtmlReport::new(run.path()).write(), &["metrics.jsonl"]);
    let log =
        b"{\"step\":1,\"loss\":null}\n\xff\n[]\n{\"step\":2,\"loss\":1e308}\n{\"step\":3,\"lo";
    fs::write(run.path().join("metrics.jsonl"), log).unwrap();
    fs::write(run.path().join("run.json"), r#"{"lengths": {"bin_width": 0, "counts": []}}"#)
        .unwrap();
    HtmlReport::new(run.path()).write().unwrap();
    let page = page(run.path());
    assert!(page.contains("3 lines of metrics.jsonl could not be read") && !page.contains("NaN"));
    assert_eq!(points(&page), [1, 0]);
}

#[test]
fn a_report_that_cannot_be_written_does_not_end_the_run() {
    let run = TempDir::new().unwrap();
    fs::create_dir_all(run.path().join("report.html/in the way")).unwrap();
    assert!(learner(steps(2)).run(&run).unwrap().finished);
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON"]
fn tensorboards_own_reader_finds_each_step_once_after_a_crash() {
    let run = TempDir::new().unwrap();
    let learner = || learner(steps(140).save_every(4)).callback(TensorBoard::new(run.path()));
    let crash = |event: &Event<'_>| match event {
        Event::Stepped { report, .. } if report.step == 7 => Err(Error::other("crash")),
        _ => Ok(Control::Continue),
    };
    learner().callback(crash).run(&run).unwrap_err();
    learner().run(&run).unwrap();

    let found: BTreeMap<String, Vec<(u64, f64)>> = ask_python("events.py", &json!(run.path()));
    for (tag, key, every) in
        [("train/loss", "loss", 1), ("train/lr", "lr", 1), ("valid/loss", "valid_loss", 4)]
    {
        let (steps, values): (Vec<_>, Vec<_>) = found[tag].iter().copied().unzip();
        assert_eq!(steps, Vec::from_iter((every..=140).step_by(every as usize)), "{tag}");
        assert_near(&values, &series(run.path(), key), 1e-6);
    }
}
