//! The examples as processes, above all `smiles_gpt`: its files, its errors, and its death.
//!
//! `cargo test` builds the examples, unless it is told to build only some targets.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use emberloom::Seed;
use emberloom::smiles::SyntheticMolecules;
use tempfile::TempDir;

use crate::support::*;

const SMALL: &str = "--layers 1 --width 32 --heads 2 --tokens-per-step 256 --samples 8";

/// A folder with `molecules.smi`, in which the example runs.
pub(crate) struct Workspace(TempDir);

impl Workspace {
    pub(crate) fn new() -> Self {
        let workspace = Self(TempDir::new().unwrap());
        let molecules = records(&SyntheticMolecules::new(200, 0)).unwrap().0;
        fs::write(workspace.path("molecules.smi"), molecules.join("\n")).unwrap();
        workspace
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env("EMBERLOOM_CACHE", self.path("cache"));
        command.env("HF_HUB_OFFLINE", "1").env("HF_HUB_CACHE", self.path("hub"));
        command
    }

    pub(crate) fn command(&self, flags: &str) -> Command {
        let mut command = self.program(example("smiles_gpt"));
        command.args(flags.split_whitespace());
        command
    }

    /// Starts a run, and waits until its log has grown to `lines`.
    fn start(&self, flags: &str, lines: usize) -> Child {
        let mut child = self
            .command(flags)
            .args(["--out", "run"])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let logged = || {
            fs::read_to_string(self.path("run/metrics.jsonl")).map_or(0, |log| log.lines().count())
        };
        while logged() < lines && child.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        child
    }
}

pub(crate) fn example(name: &str) -> PathBuf {
    let path = env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    path.with_extension(env::consts::EXE_EXTENSION)
}

/// The megabytes that an example has printed.
#[cfg(target_os = "linux")]
pub(crate) fn peak_memory(output: &str) -> u32 {
    output.split_once("peak memory ").unwrap().1.split_once(' ').unwrap().0.parse().unwrap()
}

/// Runs an example, checks the exit code, and returns all that was printed.
#[track_caller]
pub(crate) fn printed(workspace: &Workspace, name: &str, flags: &str, code: i32) -> String {
    finish(workspace.program(example(name)).args(flags.split_whitespace()), code)
}

/// Checks the exit code, and returns all that was printed.
#[track_caller]
pub(crate) fn finish(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
    assert!(
        output.status.code() == Some(code) && !printed.contains("panicked"),
        "{}: {printed}",
        output.status
    );
    printed
}

#[test]
fn without_data_it_says_so_and_writes_every_file() {
    let workspace = Workspace::new();
    let printed = finish(&mut workspace.command(&format!("{SMALL} --steps 40 --lr 0.01")), 0);
    for phrase in ["molecules are generated", "tokens/s", "validity", "uniqueness", "novelty"] {
        assert!(printed.contains(phrase), "{printed}");
    }
    let run = workspace.path("runs/smiles_gpt");
    for file in ["run.json", "model/config.json", "model/model.safetensors", "model/tokenizer.json"]
    {
        assert!(run.join(file).is_file(), "{file}");
    }
    assert_eq!(fs::read_to_string(run.join("samples.smi")).unwrap().lines().count(), 8);
    assert!(series(&run, "valid_loss")[0] < 0.7 * series(&run, "loss")[0]);
}

#[test]
fn killed_at_any_moment_it_ends_as_the_unbroken_run_does() {
    let workspace = Workspace::new();
    let flags = format!(
        "{SMALL} --data molecules.smi --device cpu --steps 60 --save-every 2 --eval-every 7"
    );
    finish(workspace.command(&flags).args(["--out", "unbroken"]).env("RAYON_NUM_THREADS", "3"), 0);
    let mut random = Seed::new(0).random();
    for lines in (0..70).step_by(4) {
        let mut child = workspace.start(&flags, lines);
        thread::sleep(Duration::from_micros(random.below(8000) as u64));
        child.kill().unwrap();
        child.wait().unwrap();
    }
    finish(workspace.command(&flags).args(["--out", "run", "--workers", "0"]), 0);
    assert_same_run(&workspace.path("run"), &workspace.path("unbroken"));
    for file in ["model/model.safetensors", "samples.smi"] {
        let [found, expected] =
            ["run", "unbroken"].map(|run| fs::read(workspace.path(run).join(file)).unwrap());
        assert!(found == expected, "{file} differs");
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_and_sigterm_save_and_exit() {
    let (workspace, mut done) = (Workspace::new(), 0);
    let flags =
        format!("{SMALL} --data molecules.smi --steps 1000000 --save-every 0 --eval-every 0");
    for signal in ["INT", "TERM"] {
        let mut child = workspace.start(&flags, done + 3);
        // Twice, as `timeout` sends it.
        finish(Command::new("sh").args(["-c", &format!("kill -{signal} {0} {0}", child.id())]), 0);
        assert!(child.wait().unwrap().success());
        done = metrics(&workspace.path("run")).len();
        assert!(
            checkpoints(&workspace.path("run"))
                .last()
                .unwrap()
                .ends_with(format!("step-{done:08}"))
        );
    }
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_is_named_and_loses_no_checkpoint() {
    let workspace = Workspace::new();
    let flags = format!("{SMALL} --data molecules.smi --device cpu --steps 6 --save-every 2");
    finish(workspace.command(&flags).args(["--out", "unbroken"]), 0);
    finish(workspace.command(&flags).args(["--out", "run", "--stop-after", "4"]), 0);

    let with_small_files = format!("trap '' XFSZ; ulimit -f 16; exec \"$0\" {flags} --out run");
    let printed = finish(
        workspace.program("sh").args(["-c", &with_small_files]).arg(example("smiles_gpt")),
        1,
    );
    assert!(printed.contains("cannot write") && printed.contains("model.safetensors"), "{printed}");
    assert_eq!(fs::read_dir(workspace.path("run/checkpoints")).unwrap().count(), 2);

    assert!(
        finish(workspace.command(&flags).args(["--out", "run"]), 0)
            .contains("resuming after step 4")
    );
    assert_same_run(&workspace.path("run"), &workspace.path("unbroken"));
}

#[test]
fn bad_input_gets_one_clear_message() {
    let workspace = Workspace::new();
    fs::write(workspace.path("empty.smi"), "").unwrap();
    fs::write(workspace.path("table.csv"), "id,smiles\n1,CCO\n").unwrap();
    let cases = [
        ("--data empty.smi", 1, "there are no molecules in empty.smi"),
        ("--data table.csv --column mol", 1, "mol"),
        (
            "--data molecules.smi --max-length 3",
            1,
            "the maximum length is 3, but every sample is longer",
        ),
        (
            "--data molecules.smi --width 30 --heads 4",
            1,
            "the width is 30, but it must be a multiple",
        ),
        ("--data molecules.smi --tokens-per-step 9", 1, "the step size is 9 tokens"),
        ("--data molecules.smi --width 99999999999 --heads 1", 1, "too many to hold"),
        ("--steps 1 --epochs 1", 2, "cannot be used with"),
        ("--device tpu", 2, "auto, cpu, cuda, vulkan"),
        #[cfg(not(feature = "cuda"))]
        ("--device cuda", 1, "add `--features cuda`"),
    ];
    for (flags, code, phrase) in cases {
        let printed = finish(&mut workspace.command(flags), code);
        assert!(
            printed.contains(phrase) && printed.matches("error:").count() == 1,
            "{flags}: {printed}"
        );
    }
    assert!(!workspace.path("runs").exists());
}

#[test]
fn long_molecules_are_counted_and_odd_ones_are_pointed_out() {
    let workspace = Workspace::new();
    fs::write(workspace.path("few.smi"), "CCO\nCCCC\nCCCC?\n").unwrap();
    let printed =
        finish(&mut workspace.command(&format!("{SMALL} --data few.smi --max-length 5")), 0);
    assert!(
        printed.contains("left out 2 molecules that are longer than --max-length 5"),
        "{printed}"
    );
    assert!(printed.contains(r#"they hold ["?"]"#), "{printed}");
    assert_eq!(series(&workspace.path("runs/smiles_gpt"), "tokens"), [5.0]);
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn a_run_on_real_molecules_crosses_epochs_and_learns() {
    let workspace = Workspace::new();
    let mut command = workspace
        .command("--layers 1 --width 64 --epochs 3 --lr 0.005 --samples 0 --out run --data");
    finish(command.arg(test_data("smiles/nci_first_5K.smi")), 0);
    let run = workspace.path("run");
    assert_eq!(series(&run, "samples").iter().sum::<f64>(), 3.0 * (4999.0 - 50.0));
    assert!(series(&run, "valid_loss")[0] < 0.4 * series(&run, "loss")[0]);
}

#[test]
fn the_readme_shows_the_custom_dataset_example_and_it_learns() {
    let source = include_str!("../../examples/custom_dataset.rs");
    assert!(include_str!("../../README.md").contains(source.split_once("\n\n").unwrap().1));
    let printed = finish(&mut Workspace::new().program(example("custom_dataset")), 0);
    let esters = printed.lines().filter(|line| line.trim_matches('C') == "(=O)O").count();
    assert!(esters >= 4, "{printed}");
}

#[test]
fn a_run_inside_its_data_folder_resumes_even_with_stderr_closed() {
    let workspace = Workspace::new();
    let command = |steps| workspace.command(&format!("{SMALL} --data . --steps {steps}"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    finish(command(2).stderr(writer), 0);
    assert!(finish(&mut command(3), 0).contains("resuming after step 2"));
}

#[test]
fn a_time_breakdown_ends_with_a_table_of_the_steps_after_the_first() {
    let workspace = Workspace::new();
    let run = |flags| finish(&mut workspace.command(&format!("{SMALL} --steps 6 {flags}")), 0);
    assert!(!run("--stop-after 2").contains("a step takes"));
    let printed = run("--time-breakdown");
    for phrase in ["as the mean of 3\n", "\nbackward ", "outside kernels", "\nattention "] {
        assert!(printed.contains(phrase), "{printed}");
    }
}

#[test]
fn it_trains_on_mock_tokens() {
    let workspace = Workspace::new();
    let mock = r#"--mock {"mode":"distribution"} --max-length 32 --scheduler dynamic_cp"#;
    finish(&mut workspace.command(&format!("{SMALL} {mock} --steps 40 --lr 0.01 --out run")), 0);
    let run = workspace.path("run");
    assert!(series(&run, "valid_loss")[0] < 0.3 * series(&run, "loss")[0]);
}

#[test]
fn image_to_sequence_trains_resumes_and_validates() {
    let workspace = Workspace::new();
    for more in ["--stop-after 1", ""] {
        printed(
            &workspace,
            "image_to_sequence",
            &format!("--device cpu --steps 60 --out run {more}"),
            0,
        );
    }
    let [losses, validation] =
        ["loss", "valid_loss"].map(|key| series(&workspace.path("run"), key));
    assert!(validation[0] < 0.9 * losses[0], "{losses:?} {validation:?}");
}
