//! Real processes under `mpirun`.

use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use emberloom::burn::tensor::Device;
use emberloom::{Seed, World};

use crate::example::{Workspace, example, finish};
use crate::ranks::assert_same_steps;
use crate::support::*;

const SMILES: &str = "--data molecules.smi --layers 1 --width 32 --heads 2 --tokens-per-step 256";

pub(crate) fn mpirun(workspace: &Workspace, ranks: usize, program: &Path, flags: &str) -> Command {
    let mut command = workspace.program("mpirun");
    command.args(["--oversubscribe", "--allow-run-as-root", "-n", &ranks.to_string()]);
    // Its pause before it kills the other ranks would be most of these tests' time.
    command
        .env("OMPI_MCA_odls_base_sigkill_timeout", "0")
        .arg(program)
        .args(flags.split_whitespace());
    command
}

#[test]
fn mpi_passes_the_suite() {
    if World::join().unwrap().size() > 1 {
        return crate::communicator::suite(&World::join().unwrap(), &Device::flex());
    }
    let (workspace, this) = (Workspace::new(), env::current_exe().unwrap());
    let output = finish(&mut mpirun(&workspace, 3, &this, "--exact mpi::mpi_passes_the_suite"), 0);
    assert_eq!(output.matches("1 passed").count(), 3, "{output}");
}

#[test]
fn the_examples_take_the_same_steps_on_any_ranks_and_speak_once() {
    let code = "--data molecules.smi --layers 1 --width 16 --vocab-size 300 --tokens-per-step 256 --max-length 64";
    for (name, flags) in [("smiles_gpt", SMILES), ("code_dllm", code)] {
        let workspace = Workspace::new();
        let run = |ranks, more: &str| {
            let flags = format!("{flags} --steps 9 --samples 1 --precision f32 {more}");
            finish(&mut mpirun(&workspace, ranks, &example(name), &flags), 0)
        };
        for ranks in [4, 3, 2, 1] {
            let output = run(ranks, &format!("--out {ranks}"));
            for phrase in ["finished after 9 steps", "exported the model"] {
                assert_eq!(output.matches(phrase).count(), 1, "{output}");
            }
        }
        for (ranks, stop) in [(2, 3), (3, 6), (1, 9)] {
            run(ranks, &format!("--out elastic --stop-after {stop}"));
            run(ranks, &format!("--out sharded --stop-after {stop} --shard-optimizer"));
        }
        // No rank can hold the longest sample.
        let small = "--micro-batch-tokens 32";
        run(4, &format!("--out static --context-parallel 2 {small}"));
        run(3, &format!("--out dynamic --scheduler dynamic_cp --shard-optimizer {small}"));
        for found in ["2", "3", "4", "elastic", "sharded", "static", "dynamic"] {
            assert_same_steps(&workspace.path(found), &workspace.path("1"), 1e-3);
        }
    }
}

#[test]
fn a_model_of_the_users_own_needs_no_change() {
    let workspace = Workspace::new();
    for ranks in [1, 2] {
        let flags = format!("--steps 2 --out {ranks}");
        finish(&mut mpirun(&workspace, ranks, &example("image_to_sequence"), &flags), 0);
    }
    assert_same_steps(&workspace.path("2"), &workspace.path("1"), 1e-3);
}

#[test]
fn an_error_is_printed_once() {
    let workspace = Workspace::new();
    let output = finish(&mut mpirun(&workspace, 3, &example("smiles_gpt"), "--data none.smi"), 1);
    assert_eq!(output.matches("none.smi").count(), 1, "{output}");
}

#[test]
fn the_others_wait_for_as_long_as_rank_0_has_work() {
    let world = World::join().unwrap();
    if world.size() > 1 {
        let work = || thread::sleep(Duration::from_secs(if world.is_first() { 6 } else { 0 }));
        work();
        world.agree(Ok(())).unwrap();
        return work();
    }
    let flags = "--exact mpi::the_others_wait_for_as_long_as_rank_0_has_work";
    let workspace = Workspace::new();
    let mut command = mpirun(&workspace, 2, &env::current_exe().unwrap(), flags);
    let output = finish(command.env("EMBERLOOM_TIMEOUT_SECONDS", "5"), 0);
    assert_eq!(output.matches("1 passed").count(), 2, "{output}");
}

/// Starts two ranks, and waits until they have taken a step beyond the log's end.
fn start(workspace: &Workspace, more: &str) -> Child {
    let flags = format!("{SMILES} --samples 0 --out run {more}");
    let log = || fs::read_to_string(workspace.path("run/metrics.jsonl")).unwrap_or_default();
    let (before, mut command) =
        (log().lines().count(), mpirun(workspace, 2, &example("smiles_gpt"), &flags));
    command.env("EMBERLOOM_TIMEOUT_SECONDS", "5").stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    while log().lines().count() <= before && child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(1));
    }
    child
}

/// Signals one of the job's ranks, and returns whether the job then succeeded, and what it printed.
fn signal(job: Child, rank: usize, name: &str) -> (bool, String) {
    let which = ["--oldest", "--newest"][rank];
    let mut pkill = Command::new("pkill");
    pkill.args(["--signal", name, which, "--parent", &job.id().to_string()]).status().unwrap();
    let output = job.wait_with_output().unwrap();
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_signal_to_any_rank_saves_and_a_silent_rank_ends_the_job() {
    let workspace = Workspace::new();
    for rank in [0, 1] {
        let (succeeded, output) = signal(start(&workspace, "--steps 999999"), rank, "TERM");
        assert!(succeeded && output.contains("run again to go on"), "{output}");
        let run = workspace.path("run");
        assert_eq!(saved_steps(&run).last(), Some(&series(&run, "loss").len()));
    }
    let (succeeded, output) = signal(start(&workspace, "--steps 999999"), 1, "STOP");
    assert!(!succeeded && output.contains("silent for 5 seconds"), "{output}");
}

#[test]
fn killing_ranks_at_random_changes_no_bit() {
    let (workspace, mut random) = (Workspace::new(), Seed::new(0).random());
    let mut kills = 0;
    // The length is open at first, so that no machine is fast enough to finish before the last kill.
    let constant = "--decay constant --warmup-steps 2 --eval-every 0";
    while kills < 20 {
        let sharding = ["", "--shard-optimizer"][kills % 2];
        let job =
            start(&workspace, &format!("{constant} --save-every 2 --steps 999999 {sharding}"));
        thread::sleep(Duration::from_micros(random.below(20_000) as u64));
        kills += usize::from(!signal(job, random.below(2), "KILL").0);
    }
    let steps = series(&workspace.path("run"), "loss").len() + 3;
    for out in ["run", "unbroken"] {
        let flags = format!("{SMILES} {constant} --samples 0 --steps {steps} --out {out}");
        finish(&mut mpirun(&workspace, 2, &example("smiles_gpt"), &flags), 0);
    }
    assert_same_run(&workspace.path("run"), &workspace.path("unbroken"));
}
