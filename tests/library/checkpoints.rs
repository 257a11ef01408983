//! Checkpoints that several ranks write.

use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use emberloom::burn::Tensor;
use emberloom::burn::module::Module;
use emberloom::burn::tensor::Device;
use emberloom::optimizer::{ParameterState, UpdateContext};
use emberloom::prelude::*;
use emberloom::{Communicator, Control, ErrorKind, Event, Optimizer};
use tempfile::TempDir;

use crate::ranks::assert_same_steps;
use crate::support::*;
use crate::threads::on_ranks;

fn learner<'a>(world: World, settings: RunSettings) -> GptLearner<'a> {
    let loader = Loader::new(measured(samples(30, 0)), PackingCollator::new(), Budget::Samples(4));
    let learner = Learner::new(tiny_gpt(), CausalLm::new(), loader, settings);
    learner.validation(measured(samples(2, 1))).world(world)
}

fn train(ranks: usize, settings: RunSettings, run: &Path) {
    on_ranks(ranks, |world| learner(world, settings.clone()).run(run).map(drop).unwrap());
}

fn trained(ranks: usize, settings: RunSettings) -> TempDir {
    let run = TempDir::new().unwrap();
    train(ranks, settings, run.path());
    run
}

/// A run that has only the latest checkpoint of `run`, and its metrics.
fn copy_of(run: &Path) -> TempDir {
    let (copy, latest) = (TempDir::new().unwrap(), checkpoints(run).pop().unwrap());
    copy_files(&latest, &copy.path().join(latest.strip_prefix(run).unwrap()));
    fs::copy(run.join("metrics.jsonl"), copy.path().join("metrics.jsonl")).unwrap();
    copy
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name().display().to_string()));
    names.sort();
    names
}

/// A callback that calls `act` after the step with this number.
fn after_step(
    step: u64,
    mut act: impl FnMut() -> Result<()>,
) -> impl FnMut(&Event<'_>) -> Result<Control> {
    move |event| match event {
        Event::Stepped { report, .. } if report.step == step => act().map(|()| Control::Continue),
        _ => Ok(Control::Continue),
    }
}

#[test]
fn each_rank_writes_an_equal_part() {
    for is_sharded in [false, true] {
        let run = trained(3, steps(1).shard_optimizer(is_sharded));
        let checkpoint = &checkpoints(run.path())[0];
        let written = [0, 1, 2].map(|rank| {
            let files = ["model", "optimizer"].map(|it| format!("{it}-{rank:05}.safetensors"));
            let tensors = files.iter().flat_map(|file| tensors_in(&checkpoint.join(file)));
            tensors.map(|(_, (_, bytes))| bytes.len() as f64).sum()
        });
        let all = 12 * tiny_gpt().num_params();
        assert_near(&written, &[all as f64 / 3.0; 3], 0.02);
    }
}

#[test]
fn what_three_ranks_have_written_any_number_reads() {
    let expected = trained(1, steps(4));
    let [plain, sharded] =
        [false, true].map(|it| trained(3, steps(4).stop_after(2).shard_optimizer(it)));
    assert_same_run(sharded.path(), plain.path());
    for ranks in [1, 2, 4] {
        let [one, other] = [(&plain, true), (&sharded, false)].map(|(written, is_sharded)| {
            let run = copy_of(written.path());
            train(ranks, steps(4).shard_optimizer(is_sharded), run.path());
            run
        });
        assert_same_steps(one.path(), expected.path(), 1e-4);
        assert_same_run(other.path(), one.path());
    }
}

#[test]
fn there_may_be_more_ranks_than_tensors() {
    let run = TempDir::new().unwrap();
    let train = |ranks, stop| {
        on_ranks(ranks, |world| {
            let model = tiny_config().layers(1).width(4).init(0, &Device::flex()).unwrap();
            let loader =
                Loader::new(measured(samples(9, 0)), PackingCollator::new(), Budget::Samples(2));
            let settings = steps(2).stop_after(stop).shard_optimizer(true);
            let learner = Learner::new(model, CausalLm::new(), loader, settings).optimizer(Sgd);
            learner.world(world).run(&run).unwrap().step
        })
    };
    train(20, 1);
    assert!(file_names(&checkpoints(run.path())[0]).len() < 20);
    assert_eq!((train(2, 2), saved_steps(run.path())), (vec![2; 2], vec![1, 2]));
}

#[test]
fn an_error_commits_the_save_in_flight() {
    for is_sharded in [false, true] {
        let (run, settings) = (TempDir::new().unwrap(), steps(6).shard_optimizer(is_sharded));
        on_ranks(3, |world| {
            let rank = world.rank();
            let fail = after_step(3, || if rank == 2 { Err(Error::other("no")) } else { Ok(()) });
            let learner = learner(world, settings.clone().save_every(2)).callback(fail);
            assert_error(learner.run(&run), &["rank 2: no"]);
        });
        assert_eq!(file_names(&run.path().join("checkpoints")), ["step-00000002"]);
        let stopped = trained(3, settings.stop_after(2));
        assert!(latest_tensors(run.path()) == latest_tensors(stopped.path()));
    }
}

#[cfg(unix)]
#[test]
fn a_failed_write_on_one_rank_ends_all_and_loses_no_checkpoint() {
    let (settings, links) = (steps(6).save_every(1), TempDir::new().unwrap());
    let (run, link) = (trained(3, settings.clone().stop_after(2)), links.path().join("run"));
    std::os::unix::fs::symlink(&run, &link).unwrap();
    on_ranks(3, |world| {
        let (is_cut_off, learner) = (world.rank() == 1, learner(world, settings.clone()));
        let result = match is_cut_off {
            true => learner.callback(after_step(3, || Ok(fs::remove_file(&link)?))).run(&link),
            false => learner.run(&run),
        };
        assert_error(result, &["rank 1: all ranks must see", "cannot write", "model-00001"]);
    });
    assert_eq!(file_names(&run.path().join("checkpoints")), ["step-00000001", "step-00000002"]);
    train(3, settings.clone(), run.path());
    assert_same_run(run.path(), trained(3, settings).path());
}

#[test]
fn damage_to_any_ranks_file_is_passed_over_with_a_warning() {
    let settings = steps(2).save_every(1).shard_optimizer(true);
    let (run, expected) = (trained(3, settings.clone()), trained(3, settings.clone()));
    let newest = &checkpoints(run.path())[1];
    for name in file_names(newest).iter().filter(|name| name.ends_with(".safetensors")) {
        let mut bytes = fs::read(newest.join(name)).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(newest.join(name), bytes).unwrap();
        let notices = Mutex::new(String::new());
        on_ranks(3, |world| {
            let listen = |event: &Event<'_>| {
                if let Event::Notice { message, .. } = event {
                    notices.lock().unwrap().push_str(message);
                }
                Ok(Control::Continue)
            };
            learner(world, settings.clone()).callback(listen).run(&run).unwrap();
        });
        let notices = notices.into_inner().unwrap();
        assert!(notices.contains(name) && notices.contains("after step 1"), "{notices}");
        assert_same_run(run.path(), expected.path());
    }
}

#[test]
fn a_rank_that_sees_another_checkpoint_is_refused() {
    let runs = [2, 1].map(|ranks| trained(ranks, steps(2).stop_after(1)));
    on_ranks(2, |world| {
        let run = &runs[world.rank()];
        assert_error(learner(world, steps(2)).run(run), &["rank 1", "that rank 0 sees"]);
    });
}

/// A transport that, once it is doomed, is cut at the next sum: in the middle of a step.
struct Line {
    world: World,
    is_doomed: Arc<AtomicBool>,
    is_cut: AtomicBool,
}

impl Line {
    fn open(&self) -> Result<&dyn Communicator> {
        match self.is_cut.load(Relaxed) {
            true => Err(Error::new(ErrorKind::Communication, "the line is cut")),
            false => Ok(self.world.communicator()),
        }
    }
}

impl Communicator for Line {
    fn rank(&self) -> usize {
        self.world.rank()
    }

    fn world_size(&self) -> usize {
        self.world.size()
    }

    fn all_gather(&self, message: Vec<u8>) -> Result<Vec<Vec<u8>>> {
        self.open()?.all_gather(message)
    }

    fn all_to_all(&self, group: Range<usize>, messages: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
        self.open()?.all_to_all(group, messages)
    }

    fn sum(&self, values: Vec<f32>) -> Result<Vec<f32>> {
        self.is_cut.store(self.is_doomed.load(Relaxed), Relaxed);
        self.open()?.sum(values)
    }
}

#[test]
fn rank_0_saves_alone_if_the_others_are_lost_and_it_has_all_the_state() {
    for is_sharded in [false, true] {
        let (run, settings) = (TempDir::new().unwrap(), steps(6).shard_optimizer(is_sharded));
        on_ranks(3, |world| {
            let line = Line { world, is_doomed: Arc::default(), is_cut: AtomicBool::new(false) };
            let is_doomed = line.is_doomed.clone();
            let doom = after_step(2, || {
                is_doomed.store(true, Relaxed);
                Ok(())
            });
            let learner = learner(World::new(line), settings.clone().save_every(2));
            assert_error(learner.callback(doom).run(&run), &["the line is cut"]);
        });
        if is_sharded {
            assert_eq!(saved_steps(run.path()), [0; 0]);
        } else {
            assert_same_run(run.path(), trained(3, settings.stop_after(2)).path());
        }
    }
}

#[test]
fn state_that_does_not_go_by_rows_is_an_error_that_names_the_fix() {
    /// It keeps one number for each parameter, and yet lets its parameters be cut.
    struct Totalling;

    impl Optimizer for Totalling {
        fn name(&self) -> &str {
            "totalling"
        }

        fn update(
            &self,
            value: Tensor<2>,
            gradient: Tensor<2>,
            state: &mut ParameterState,
            _: &UpdateContext<'_>,
        ) -> Result<Tensor<2>> {
            state.put("total", gradient.sum().unsqueeze());
            Ok(value)
        }

        fn needs_whole_matrices(&self) -> bool {
            false
        }
    }

    let run = TempDir::new().unwrap();
    let start = |world, settings| learner(world, settings).optimizer(Totalling).run(&run);
    let refused = |world| {
        let result = start(world, steps(2).shard_optimizer(true));
        assert_error(result, &["/total", "needs_whole_matrices"]);
    };
    // First when it is saved, and then when it is read.
    on_ranks(2, refused);
    on_ranks(2, |world| start(world, steps(2).stop_after(1)).map(drop).unwrap());
    on_ranks(2, refused);
}

#[test]
fn sharding_keeps_the_sign_of_a_zero() {
    struct Zeroing;

    impl Optimizer for Zeroing {
        fn name(&self) -> &str {
            "zeroing"
        }

        fn update(
            &self,
            value: Tensor<2>,
            _: Tensor<2>,
            _: &mut ParameterState,
            _: &UpdateContext<'_>,
        ) -> Result<Tensor<2>> {
            Ok(value * 0.0)
        }
    }

    let [plain, sharded] = [false, true].map(|is_sharded| {
        let (run, settings) = (TempDir::new().unwrap(), steps(1).shard_optimizer(is_sharded));
        on_ranks(2, |world| {
            learner(world, settings.clone()).optimizer(Zeroing).run(&run).map(drop).unwrap();
        });
        run
    });
    assert_same_run(sharded.path(), plain.path());
}
