//! Checkpoints, `metrics.jsonl` and `run.json`.

use std::fs;
use std::path::{Path, PathBuf};

use emberloom::adapter::Measured;
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{Control, Event, Fingerprint, Precision};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::Trial;
use crate::scratch_folder;
use crate::values::Document;

const CHECKPOINT: &str = "checkpoints/step-00000003";
const MANIFEST: &str = "manifest.json";
const STATE: &str = "state.json";
const FIXTURES: [&str; 2] = ["v1/step-00000003", "v2/step-00000003"];

/// Trains a model of the fixtures' shape up to step `last`, and gives the notices.
fn train(run: &Path, last: u64) -> Result<String> {
    let samples = |rows: &[&[u32]]| {
        let samples = rows.iter().map(|row| TokenSample::new(row.to_vec()));
        Measured::new(InMemory::from_iter(samples), TokenSample::len)
    };
    let model = Gpt2Config::new(15, 11).layers(1).width(4).heads(1).init(0, &Device::flex())?;
    let data = samples(&[&[1, 5, 2], &[1, 9, 9, 12, 2], &[1, 2]])?;
    let loader = Loader::new(data, PackingCollator::new(), Budget::Tokens(8)).workers(0);
    let settings = RunSettings::new(RunLength::Steps(4)).precision(Precision::F32);
    let settings = settings.eval_every(3).keep_best(true).stop_after(last);
    let mut notices = String::new();
    let listen = |event: &Event<'_>| {
        if let Event::Notice { message, .. } = event {
            notices += message;
        }
        Ok(Control::Continue)
    };
    let learner = Learner::new(model, CausalLm::new(), loader, settings).callback(listen);
    learner.validation(samples(&[&[1, 3, 2]])?).run(run)?;
    Ok(notices)
}

#[derive(Clone, Copy)]
enum Checksums {
    Stale,
    /// Made to match the damage, so that it reaches the parsers.
    Renewed,
}

/// A run that has stopped after step 3. Each resume is of a fresh copy.
struct Stopped(TempDir);

impl Stopped {
    fn new() -> Self {
        let run = Self(scratch_folder());
        train(&run.path(""), 3).unwrap();
        run
    }

    /// The checkpoint has a fixture's manifest and tensors, and the state of this run.
    fn like(fixture: &str) -> Self {
        let run = Self::new();
        let checkpoint = run.path(CHECKPOINT);
        let state = fs::read(checkpoint.join(STATE)).unwrap();
        fs::remove_dir_all(&checkpoint).unwrap();
        copy(&Path::new("tests/fixtures").join(fixture), &checkpoint);
        fs::write(checkpoint.join(STATE), state).unwrap();
        renew_checksums(&checkpoint);
        run
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join("original").join(name)
    }

    fn stored(&self, name: &str) -> PathBuf {
        self.path(CHECKPOINT).join(name)
    }

    fn resume(&self, checksums: Checksums) -> impl Fn() -> Result<String> + Send + Sync + use<> {
        let (root, original) = (self.0.path().to_owned(), self.path(""));
        move || {
            let run = TempDir::new_in(&root)?;
            copy(&original, run.path());
            if let Checksums::Renewed = checksums {
                renew_checksums(&run.path().join(CHECKPOINT));
            }
            train(run.path(), 4)
        }
    }

    fn trial(&self, file: &Path, checksums: Checksums) -> Trial {
        Trial::new(file, self.resume(checksums)).naming(self.0.path())
    }

    /// The notices or the error of a resume, with one value of the checkpoint replaced.
    fn resume_with(&self, name: &str, pointer: &str, value: Value) -> String {
        let file = self.stored(name);
        let valid = fs::read(&file).unwrap();
        fs::write(&file, Document::read(&file).with(pointer, value)).unwrap();
        let outcome = self.resume(Checksums::Renewed)();
        fs::write(&file, valid).unwrap();
        outcome.unwrap_or_else(|error| error.to_string())
    }
}

fn files(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    files(from).iter().for_each(|path| copy(path, &to.join(path.file_name().unwrap())));
}

fn renew_checksums(checkpoint: &Path) {
    let mut manifest = Document::read(&checkpoint.join(MANIFEST)).json;
    for (name, checksum) in manifest["checksums"].as_object_mut().unwrap() {
        *checksum = json!(Fingerprint::of(fs::read(checkpoint.join(name)).unwrap()));
    }
    fs::write(checkpoint.join(MANIFEST), manifest.to_string()).unwrap();
}

#[test]
fn a_checkpoint_is_resumed_from_only_if_its_files_match_their_checksums() {
    for run in FIXTURES.map(Stopped::like) {
        for file in files(&run.path(CHECKPOINT)).into_iter().filter(|it| !it.ends_with(MANIFEST)) {
            let (valid, resume) = (fs::read(&file).unwrap(), run.resume(Checksums::Stale));
            let read = file.clone();
            let check = move || {
                let (notices, is_whole) = (resume().unwrap(), fs::read(&read)? == valid);
                assert_eq!(notices.contains("resuming after step 3"), is_whole, "{notices}");
                assert_eq!(
                    notices.contains(read.file_name().unwrap().to_str().unwrap()),
                    !is_whole
                );
                Ok::<_, Error>(())
            };
            Trial::new(file, check).cases(12).run();
        }
    }
}

#[test]
fn damaged_manifests() {
    for run in FIXTURES.map(Stopped::like) {
        let file = run.stored(MANIFEST);
        let trial = run.trial(&file, Checksums::Stale);
        trial.run_on(Document::read(&file).versions(6));
        trial.cases(64).run();
    }
}

#[test]
fn damaged_tensors_under_right_checksums() {
    for run in FIXTURES.map(Stopped::like) {
        let files = files(&run.path(CHECKPOINT));
        for file in files.iter().filter(|file| file.extension().unwrap() == "safetensors") {
            run.trial(file, Checksums::Renewed).cases(32).run();
        }
    }
    let run = Stopped::new();
    for file in ["model.safetensors", "optimizer.safetensors"].map(|name| run.stored(name)) {
        // The metadata and the first tensor.
        run.trial(&file, Checksums::Renewed).run_on(Document::read(&file).versions(11));
    }
}

#[test]
fn a_damaged_state_under_a_right_checksum() {
    let run = Stopped::new();
    let file = run.stored(STATE);
    let trial = run.trial(&file, Checksums::Renewed);
    trial.run_on(Document::read(&file).versions(usize::MAX));
    trial.cases(64).run();
}

#[test]
fn impossible_counters_are_damage() {
    let run = Stopped::new();
    for (counter, value) in [
        ("tokens", json!(u64::MAX)),
        ("skipped", json!(9)),
        ("skipped_in_a_row", json!(1)),
        ("seconds", json!(-1)),
        ("best/step", json!(4)),
        ("best/validations_since", json!(u64::MAX)),
    ] {
        let phrase = format!("state.json: {} is {value}", counter.replace('/', "."));
        let notices = run.resume_with(STATE, &format!("/counters/{counter}"), value);
        assert!(notices.contains("passing over") && notices.contains(&phrase), "{notices}");
    }
}

#[test]
fn tensors_of_another_type_or_shape_are_refused() {
    let run = Stopped::new();
    let found = run.resume_with("model.safetensors", "/wte.weight/dtype", json!("I32"));
    assert!(found.contains("wte.weight is stored as I32, but the model has F32"), "{found}");
    let found =
        run.resume_with("optimizer.safetensors", "/wte.weight~1exp_avg/dtype", json!("I32"));
    assert!(found.contains("wte.weight/exp_avg does not hold floats"), "{found}");
    let found =
        run.resume_with("optimizer.safetensors", "/wte.weight~1exp_avg/shape", json!([4, 15]));
    assert!(found.contains("is [4, 15], but it must be [15, 4]"), "{found}");
}

#[test]
fn damaged_records_in_a_report() {
    let run = Stopped::new();
    for file in ["metrics.jsonl", "run.json"].map(|name| run.path(name)) {
        let report = HtmlReport::new(run.path(""));
        let trial = Trial::new(&file, move || report.write());
        trial.run_on(Document::read(&file).versions(usize::MAX));
        trial.cases(128).run();
    }
}

#[test]
fn damaged_records_in_a_resume() {
    let run = Stopped::new();
    run.trial(&run.path("metrics.jsonl"), Checksums::Stale).cases(48).run();
    // Only a start without a checkpoint goes by `run.json`.
    fs::remove_dir_all(run.path(CHECKPOINT)).unwrap();
    let trial = run.trial(&run.path("run.json"), Checksums::Stale);
    trial.run_on(Document::read(&run.path("run.json")).versions(8));
    trial.cases(48).run();
}

#[test]
fn a_damaged_step_number_costs_no_other_line_of_the_log() {
    let run = Stopped::new();
    let log = run.path("metrics.jsonl");
    fs::write(&log, Document::read(&log).with("/0/step", json!(9))).unwrap();
    train(&run.path(""), 4).unwrap();
    let lines = Document::read(&log).json;
    let steps = Vec::from_iter(lines.as_array().unwrap().iter().map(|line| &line["step"]));
    assert_eq!(steps, [9, 2, 3, 3, 4, 4]);
}
