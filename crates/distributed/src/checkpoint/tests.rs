use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use burn::Tensor;
use burn::module::{Module, Param};
use burn::tensor::Device;
use emberloom_compute::state::NamedTensor;
use emberloom_compute::{LossSum, Objective, StepContext};
use emberloom_data::{Budget, IdentityCollator, InMemory, Loader};
use serde_json::{Value, json};

use super::*;
use crate::{Control, Event, Learner, RunLength, RunSettings, World};

fn save(checkpoints: &Checkpoints, step: u64) -> Result<()> {
    let held = Section::ALL.map(|section| {
        let tensor = NamedTensor::new("w", Tensor::<1>::from_data([step as f32], &Device::flex()));
        Held { section, tensor, spread: Spread::Copied }
    });
    let record = Record { counters: Counters { step, ..Counters::default() }, ..Record::default() };
    let world = World::single();
    Save::begin(checkpoints, &world, record, held.into())?.commit(&world, 2).map(drop)
}

/// A folder with the checkpoints of steps 5 and 10.
fn two_saved() -> (tempfile::TempDir, Checkpoints, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let checkpoints = Checkpoints::of_run(folder.path());
    save(&checkpoints, 5).unwrap();
    save(&checkpoints, 10).unwrap();
    let newest = checkpoints.folder.join("step-00000010");
    (folder, checkpoints, newest)
}

fn latest(checkpoints: &Checkpoints) -> (u64, Vec<String>) {
    let mut warnings = Vec::new();
    let found = checkpoints.latest(|warning| warnings.push(warning)).unwrap().unwrap();
    (found.record.counters.step, warnings)
}

fn steps(checkpoints: &Checkpoints) -> Vec<u64> {
    checkpoints.list().unwrap().into_iter().map(|(step, _)| step).collect()
}

#[test]
fn no_failed_write_loses_the_last_good_checkpoint() {
    for successes in 0.. {
        let (folder, checkpoints, _) = two_saved();
        let attempts = AtomicU64::new(0);
        // Once the disk has failed, so does cleaning up.
        let fill_up = move |_: &Path| {
            if attempts.fetch_add(1, Relaxed) < successes {
                Ok(())
            } else {
                Err(io::ErrorKind::StorageFull.into())
            }
        };
        match disk::hook::with(folder.path(), fill_up, || save(&checkpoints, 20)) {
            Err(error) => assert!(error.to_string().contains("the disk is full"), "{error}"),
            Ok(()) if fs::read_dir(&checkpoints.folder).unwrap().count() == 2 => {
                assert!(successes > 10, "only {successes} writes can fail");
                return assert_eq!(steps(&checkpoints), [10, 20]);
            }
            // An old one that cannot be deleted is no failure.
            Ok(()) => assert_eq!(steps(&checkpoints).last(), Some(&20)),
        }
        let kept = steps(&checkpoints);
        assert!(matches!(kept[..], [5, 10] | [5, 10, 20] | [10, 20]), "{kept:?}");
        assert_eq!(latest(&checkpoints), (kept[kept.len() - 1], vec![]));
        save(&checkpoints, 30).unwrap();
        assert_eq!(fs::read_dir(&checkpoints.folder).unwrap().count(), 2);
    }
}

#[test]
fn any_damage_to_any_file_is_passed_over_with_a_warning() {
    type Damage = fn(&Path, Vec<u8>) -> io::Result<()>;
    let damages: [Damage; 4] = [
        |file, _| fs::remove_file(file),
        |file, _| fs::write(file, ""),
        |file, bytes| fs::write(file, &bytes[..bytes.len() / 2]),
        |file, mut bytes| {
            *bytes.iter_mut().nth_back(2).unwrap() ^= 1;
            fs::write(file, bytes)
        },
    ];
    for name in ["manifest.json", "state.json", "model.safetensors", "optimizer.safetensors"] {
        for damage in damages {
            let (_folder, checkpoints, newest) = two_saved();
            damage(&newest.join(name), fs::read(newest.join(name)).unwrap()).unwrap();
            let (step, warnings) = latest(&checkpoints);
            assert!(step == 5 && warnings[0].contains(name), "{warnings:?}");
            // The damaged one takes no place among those that are kept.
            save(&checkpoints, 10).unwrap();
            assert_eq!(steps(&checkpoints), [5, 10]);
        }
    }
}

#[test]
fn a_later_format_is_refused_and_left_alone() {
    let (_folder, checkpoints, newest) = two_saved();
    fs::write(newest.join("manifest.json"), r#"{"format": 3}"#).unwrap();
    let error = checkpoints.latest(|warning| panic!("{warning}")).err().unwrap();
    assert!(error.to_string().contains("upgrade emberloom"), "{error}");
    assert_eq!(steps(&checkpoints), [5, 10]);
}

#[test]
fn a_manifest_with_wrong_entries_is_damage() {
    fn lose(manifest: &mut Value, name: &str) {
        manifest["checksums"].as_object_mut().unwrap().remove(name);
    }
    fn alias(manifest: &mut Value, name: &str) {
        manifest["checksums"][name] = manifest["checksums"]["model.safetensors"].clone();
    }
    type Change = fn(&mut Value);
    let changes: [(Change, _); 6] = [
        (|it| lose(it, "optimizer.safetensors"), "counts 2 tensors, but its files hold 1"),
        (|it| lose(it, "state.json"), "lacks state.json"),
        (|it| it["tensors"] = Value::Null, "lacks the number of tensors"),
        (|it| alias(it, "model-00001.safetensors"), "w is in another file too"),
        (|it| alias(it, "../step-00000010/model.safetensors"), "which no checkpoint has"),
        (
            |it| {
                (it["format"], it["tensors"]) = (json!(1), Value::Null);
                lose(it, "optimizer.safetensors");
            },
            "lacks optimizer.safetensors",
        ),
    ];
    for (change, phrase) in changes {
        let (_folder, checkpoints, newest) = two_saved();
        fs::copy(newest.join("model.safetensors"), newest.join("model-00001.safetensors")).unwrap();
        let path = newest.join("manifest.json");
        let mut manifest = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        change(&mut manifest);
        fs::write(path, manifest.to_string()).unwrap();
        let (step, warnings) = latest(&checkpoints);
        assert!(step == 5 && warnings[0].contains(phrase), "{warnings:?}");
    }
}

#[test]
fn what_a_killed_job_has_left_enters_no_checkpoint() {
    let (_folder, checkpoints, _) = two_saved();
    for name in [HIDDEN.to_owned(), hidden_name()] {
        let stale = checkpoints.folder.join(name);
        fs::create_dir(&stale).unwrap();
        fs::write(stale.join("model-00007.safetensors"), "stale").unwrap();
    }
    save(&checkpoints, 20).unwrap();
    assert_eq!(fs::read_dir(&checkpoints.folder).unwrap().count(), 2);
    assert_eq!(fs::read_dir(checkpoints.folder.join("step-00000020")).unwrap().count(), 4);
}

#[derive(Module, Debug)]
struct Weights {
    values: Param<Tensor<1>>,
}

struct Squares;

impl Objective<Weights> for Squares {
    type Batch = Vec<u8>;

    fn loss(&self, model: &Weights, _: &Vec<u8>, _: &StepContext) -> Result<LossSum> {
        Ok(LossSum::new(model.values.val().square().sum(), 1.0))
    }
}

#[test]
fn training_goes_on_while_a_write_is_held_up_and_does_not_change_the_snapshot() {
    let learner = |settings| {
        let model = Weights { values: Param::from_data([1.0, 2.0], &Device::flex()) };
        let loader = Loader::new(InMemory::new([0]), IdentityCollator, Budget::Samples(1));
        Learner::new(model, Squares, loader, settings)
    };
    let settings = RunSettings::new(RunLength::Steps(7));
    let [run, stopped] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    learner(settings.clone().stop_after(4)).run(&stopped).unwrap();

    let (gate, waiting) = mpsc::channel::<()>();
    let (mut gate, waiting, mut log) = (Some(gate), Mutex::new(waiting), Vec::new());
    let hold_up = move |path: &Path| {
        // A run that waits for the write fails the test, and does not hang it.
        let wait = || waiting.lock().unwrap().recv_timeout(Duration::from_secs(120));
        if path.ends_with("model.safetensors") && wait() == Err(mpsc::RecvTimeoutError::Timeout) {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    };
    let watch = |event: &Event<'_>| {
        match event {
            Event::Stepped { report, .. } => {
                log.push(report.step.to_string());
                gate.take_if(|_| report.step == 7);
            }
            Event::Saved { path } => log.push(path.file_name().unwrap().display().to_string()),
            _ => {}
        }
        Ok(Control::Continue)
    };
    let learner = learner(settings.save_every(4)).callback(watch);
    disk::hook::with(run.path(), hold_up, || learner.run(&run)).unwrap();

    assert_eq!(log.join(" "), "1 2 3 4 5 6 7 step-00000004 step-00000007");
    for file in Section::ALL.map(|section| section.file(None)) {
        let bytes = |run: &Path| fs::read(run.join("checkpoints/step-00000004").join(&file));
        assert_eq!(bytes(run.path()).unwrap(), bytes(stopped.path()).unwrap());
    }
}
