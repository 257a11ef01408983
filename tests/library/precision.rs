//! Training and decoding in bf16 on the CPU.

use std::fs;
use std::path::Path;

use emberloom::prelude::*;
use emberloom::{Gpt2, Pass, Precision, Prediction, Recompute, TokenBatch};
use serde_json::Value;

use crate::example::{Workspace, finish};
use crate::ranks::{assert_same_steps, in_stages};
use crate::support::*;

/// How a run divides its work.
#[derive(Clone, Copy, Default)]
struct Division {
    micro_batch: Option<Budget>,
    shares_samples: bool,
    recompute: Recompute,
}

fn assert_bf16_trains_like_f32<M: LanguageModel, O: Objective<M, Batch = TokenBatch>>(
    make: impl Fn() -> (M, O) + Sync,
) {
    let run = |precision, division: Division, stages: &[(usize, u64)]| {
        in_stages(stages, |world, settings, run: &Path| {
            let loader =
                Loader::new(measured(samples(30, 0)), PackingCollator::new(), Budget::Tokens(70))
                    .micro_batch(division.micro_batch)
                    .context_parallel(if division.shares_samples { world.size() } else { 1 });
            let settings = settings.precision(precision).recompute(division.recompute);
            let (model, objective) = make();
            let learner =
                Learner::new(model, objective, loader, settings.schedule(Schedule::new(1e-3)));
            learner.validation(measured(samples(9, 1))).world(world).run(run).map(drop)
        })
    };
    let whole = Division::default();
    let [wide, narrow] = [Precision::F32, Precision::Bf16].map(|it| run(it, whole, &[(1, 8)]));
    assert_same_steps(narrow.path(), wide.path(), 2e-2);
    assert_ne!(series(narrow.path(), "loss"), series(wide.path(), "loss"));

    let record: Value =
        serde_json::from_slice(&fs::read(narrow.path().join("run.json")).unwrap()).unwrap();
    assert_eq!(record["precision"], "bf16");
    assert!(record["kernels"].as_object().unwrap().values().all(|code| code == "cpu"), "{record}");

    assert_same_run(run(Precision::Bf16, whole, &[(1, 3), (1, 8)]).path(), narrow.path());
    let others = [
        (whole, 3),
        (Division { micro_batch: Some(Budget::Tokens(LONGEST)), ..whole }, 1),
        (Division { recompute: Recompute::Always, ..whole }, 1),
        (Division { shares_samples: true, ..whole }, 2),
    ];
    for (division, ranks) in others {
        assert_same_steps(
            run(Precision::Bf16, division, &[(ranks, 8)]).path(),
            narrow.path(),
            5e-3,
        );
    }
}

#[test]
fn a_causal_model_trains_in_bf16_however_its_steps_are_divided() {
    assert_bf16_trains_like_f32(|| (tiny_gpt(), CausalLm::new()));
}

#[test]
fn a_diffusion_model_trains_in_bf16_however_its_steps_are_divided() {
    assert_bf16_trains_like_f32(|| (tiny_qwen(Prediction::Masked), MaskedDiffusion::new(MASK)));
}

#[test]
fn decoding_in_bf16_draws_nearly_the_same_tokens() {
    let prompts =
        Vec::from_iter(samples(100, 1).iter().map(|sample| sample.tokens()[..2].to_vec()));
    let blanks = Vec::from_iter(prompts.iter().map(|prompt| Blanks::infilling(prompt, 3, &[])));
    let decode = |precision| {
        let generation = Generation::new().max_new_tokens(3).precision(precision);
        let unmasking = Unmasking::new(MASK).temperature(1.0).steps(1).precision(precision);
        [
            generation.generate(&tiny_gpt(), &prompts),
            unmasking.fill(&tiny_qwen(Prediction::Masked), &blanks),
        ]
    };
    for (wide, narrow) in decode(Precision::F32).into_iter().zip(decode(Precision::Bf16)) {
        let same = wide.unwrap().into_iter().zip(narrow.unwrap()).filter(|(a, b)| a == b).count();
        assert!(same >= 95, "{same} of 100");
    }
    for refused in decode(Precision::F16) {
        assert_error(refused, &["precision is f16"]);
    }
}

#[test]
fn the_instruction_set_can_be_named() {
    let workspace = Workspace::new();
    let run = |name, code| {
        let mut command = workspace.command(
            "--data molecules.smi --layers 1 --width 16 --steps 1 --samples 0 --device cpu",
        );
        finish(command.env("EMBERLOOM_CPU", name), code)
    };
    assert!(run("neon9", 1).contains("EMBERLOOM_CPU is \"neon9\", but this CPU has only"));
    assert!(run("portable", 0).contains("cpu (portable,"));
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn on_real_data_300_steps_in_bf16_end_within_a_hundredth_of_f32() {
    let workspace = Workspace::new();
    let [wide, narrow] = ["f32", "bf16"].map(|precision| {
        let flags =
            "--layers 2 --width 64 --tokens-per-step 1024 --steps 300 --samples 0 --device cpu";
        let mut command =
            workspace.command(&format!("{flags} --precision {precision} --out {precision}"));
        finish(command.arg("--data").arg(test_data("smiles/moses_test.csv.gz")), 0);
        series(&workspace.path(precision), "valid_loss")
    });
    assert!(wide[0] < 1.0, "{wide:?}");
    assert_near(&narrow, &wide, 0.01);
}

#[test]
fn an_objective_that_forgets_to_cast_is_told_to() {
    struct Forgetful;

    impl Objective<Gpt2> for Forgetful {
        type Batch = TokenBatch;

        fn loss(&self, model: &Gpt2, batch: &TokenBatch, step: &StepContext) -> Result<LossSum> {
            let hidden = model.hidden(&mut Pass::of_step(model, step, batch)?)?;
            Ok(LossSum::new(hidden.matmul(model.output_weight().transpose()).square(), 1.0))
        }
    }

    let run = |precision| {
        let loader =
            Loader::new(measured(samples(4, 0)), PackingCollator::new(), Budget::Samples(2));
        let learner = Learner::new(tiny_gpt(), Forgetful, loader, steps(1).precision(precision));
        learner.run(tempfile::tempdir().unwrap()).map(drop)
    };
    run(Precision::F32).unwrap();
    assert_error(run(Precision::Bf16), &["activations are in bf16", "set precision to f32"]);
}
