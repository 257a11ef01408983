//! Transformers' models, and our exports of them, compute the same on both sides.

use std::fs;
use std::path::Path;

use emberloom::adapter::Limited;
use emberloom::burn::tensor::Device;
use emberloom::prelude::*;
use emberloom::{
    ExportFormat, HfModel, Prediction, PretrainingSampler, Seed, TokenBatch, WeightType, Weighting,
};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::example::{Workspace, example, finish, printed};
use crate::muon::pytorch_job;
use crate::support::*;

const STEPS: usize = 5;
const PER_STEP: usize = 4;
const TINY: [&str; 3] = ["gpt2", "llama", "qwen2"];

/// Runs jobs in `tests/python/parity.py`, all in one process since it is slow to start.
fn ask(jobs: Vec<Value>) -> Vec<Value> {
    ask_python("parity.py", &jobs.into())
}

/// The job that compares our logits for `rows` with those of the model in `folder`.
fn logits_job(model: &HfModel, rows: &[Vec<u32>], folder: &Path, scratch: &Path) -> Value {
    let bytes = Vec::from_iter(logits(model, rows).into_iter().flat_map(f32::to_le_bytes));
    fs::write(scratch, bytes).unwrap();
    json!({"job": "logits", "folder": folder, "rows": rows, "ours": scratch})
}

#[track_caller]
fn assert_below(answer: &Value, key: &str, limit: f64, job: &Value) {
    println!("{key} {} for {} {}", answer[key], job["folder"], job["loss"]);
    assert!(answer[key].as_f64().unwrap() < limit, "{key}: {answer} for {}", job["folder"]);
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON and EMBERLOOM_TEST_MODELS"]
fn real_models_give_the_same_logits_and_text_before_and_after_an_export() -> Result<()> {
    const PROMPT: &str = "def fibonacci(n):\n    \"\"\"Return the 12th number — naïvely.";
    let (scratch, mut jobs, mut texts) = (TempDir::new()?, Vec::new(), Vec::new());
    for name in ["distilgpt2", "SmolLM2-135M"] {
        let (folder, export) =
            (required("EMBERLOOM_TEST_MODELS").join(name), scratch.path().join(name));
        let loaded = Pretrained::load(&folder, &Device::flex())?;
        let rows = [loaded.tokenizer.encode_prompt(PROMPT)?];
        let greedy = loaded
            .generation()
            .temperature(0.0)
            .max_new_tokens(24)
            .generate(&loaded.model, &rows)?;
        texts.push(loaded.tokenizer.decode(&greedy[0])?);
        let mut job = logits_job(&loaded.model, &rows, &folder, &export.with_extension("before"));
        job["prompt"] = PROMPT.into();
        jobs.push(job);

        let mut converted = loaded.with_special_token("mask_token", "<M>")?;
        converted.model = converted.model.predicting(Prediction::MaskedShifted);
        converted.export_as(&export, &ExportFormat::new().shard_bytes(200_000_000))?;
        let rows =
            [converted.tokenizer.clone().parse_special_tokens(true).encode_prompt("def<M>(n):")?];
        let mut job = logits_job(&converted.model, &rows, &export, &export.with_extension("after"));
        job["spelled"] = "def<M>(n):".into();
        jobs.push(job);
    }
    let answers = ask(jobs.clone());
    answers.iter().zip(&jobs).for_each(|(answer, job)| assert_below(answer, "gap", 1e-3, job));
    assert_eq!([&answers[0]["text"], &answers[2]["text"]], [&texts[0], &texts[1]]);
    Ok(())
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON, with torch and transformers"]
fn a_new_diffusion_model_gets_our_ids_and_logits_from_its_text() -> Result<()> {
    const TEXT: &str = "def f(self):\n    return self.x + 100  # it's e\u{301}\n\n<M>";
    let workspace = Workspace::new();
    fs::write(workspace.path("code.py"), TEXT.repeat(9))?;
    printed(&workspace, "code_dllm", "--data code.py --vocab-size 300 --samples 0 --out run", 0);
    let folder = workspace.path("run/model");
    let ours = Pretrained::load(&folder, &Device::flex())?;
    let rows = [ours.tokenizer.parse_special_tokens(true).encode_prompt(TEXT)?];
    let mut job = logits_job(&ours.model, &rows, &folder, &workspace.path("logits"));
    job["spelled"] = TEXT.into();
    assert_below(&ask(vec![job.clone()])[0], "gap", 1e-4, &job);
    Ok(())
}

/// Rows of which some have a prompt.
fn rows() -> Vec<TokenSample> {
    let with_prompt = |(number, row): (usize, TokenSample)| {
        let trained = (0..row.len()).map(|at| at >= number % 3).collect();
        TokenSample::with_mask(row.tokens().to_vec(), trained).unwrap()
    };
    samples(STEPS * PER_STEP, 0).into_iter().enumerate().map(with_prompt).collect()
}

/// Trains `model` twice, and returns the job that does the same in PyTorch.
fn training_job<O>(model: &HfModel, objective: O, loss: &str, folder: &Path) -> Result<Value>
where
    O: Objective<HfModel, Batch = TokenBatch> + Clone,
{
    let [initial, run, sgd_run, stepped, trained] =
        ["initial", "run", "sgd_run", "stepped", "trained"].map(|name| folder.join(name));
    model.export(&initial)?;
    let loader = Loader::new(measured(rows()), PackingCollator::new(), Budget::Samples(PER_STEP));
    let learner = |settings| {
        Learner::new(
            model.clone(),
            objective.clone(),
            loader.clone().sampler(PretrainingSampler),
            settings,
        )
    };
    // One plain step at a rate of 1 subtracts the gradient.
    let plain = steps(1).schedule(Schedule::new(1.0).warmup_steps(1)).max_grad_norm(None);
    learner(plain).optimizer(Sgd).run(sgd_run)?.model.export(&stepped)?;
    let adamw = learner(steps(STEPS as u64)).optimizer(AdamW::new().epsilon(1e-6));
    adamw.run(&run)?.model.export(&trained)?;

    let items = CollateContext::new(Seed::new(0), (0..rows().len() as u64).collect());
    let rows = rows().into_iter().zip(items.seeds("noise")).map(|(row, seed)| {
        let (level, masks) = MaskedDiffusion::noise(seed);
        let trained = Vec::from_iter((0..row.len()).map(|at| row.is_trained(at)));
        json!({"ids": row.tokens(), "trained": trained, "level": level, "masks": Vec::from_iter(masks.take(row.len()))})
    });
    Ok(json!({
        "job": "train", "folder": initial, "stepped": stepped, "trained": trained, "loss": loss, "mask_id": MASK,
        "rows": Vec::from_iter(rows), "rates": series(&run, "lr"), "losses": series(&run, "loss"),
    }))
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON, with torch and transformers"]
fn tiny_models_give_the_same_logits_text_gradients_and_steps() -> Result<()> {
    let scratch = TempDir::new()?;
    let path = |name: &str| scratch.path().join(name);
    let (rows, mut jobs) =
        (Vec::from_iter(samples(4, 1).iter().map(|row| row.tokens().to_vec())), Vec::new());
    let made = ask(TINY
        .map(|name| json!({"job": "make", "name": name, "folder": path(name), "prompt": rows[0]}))
        .into());

    for (name, made) in TINY.into_iter().zip(made) {
        let model = HfModel::load(path(name), &Device::flex())?;
        let greedy =
            Generation::new().temperature(0.0).max_new_tokens(20).generate(&model, &rows[..1])?;
        assert_eq!(json!(greedy[0]), made["greedy"], "{name}");
        jobs.push(logits_job(&model, &rows, &path(name), &path(&format!("{name}.logits"))));
        for weight_type in [WeightType::Bf16, WeightType::F16] {
            let folder = path(&format!("{name}-{weight_type:?}"));
            let format = ExportFormat::new().weight_type(weight_type).shard_bytes(4000);
            model.clone().predicting(Prediction::Masked).export_as(&folder, &format)?;
            let rounded = HfModel::load(&folder, &Device::flex())?;
            jobs.push(logits_job(&rounded, &rows, &folder, &folder.with_extension("logits")));
        }

        jobs.push(training_job(
            &model,
            CausalLm::new(),
            "causal",
            &path(&format!("{name}-causal")),
        )?);
        for weighting in [Weighting::Elbo, Weighting::OpenDllm, Weighting::OpenDllmFirst] {
            for prediction in [Prediction::Masked, Prediction::MaskedShifted] {
                let (model, folder) = (
                    model.clone().predicting(prediction),
                    path(&format!("{name}-{weighting}-{prediction:?}")),
                );
                let objective = MaskedDiffusion::new(MASK).weighting(weighting);
                jobs.push(training_job(&model, objective, &weighting.to_string(), &folder)?);
            }
        }
    }
    for (answer, job) in ask(jobs.clone()).iter().zip(&jobs) {
        let limits: &[_] = match job["job"].as_str() {
            Some("train") => &[("gradients", 1e-3), ("losses", 1e-4), ("weights", 2e-3)],
            _ => &[("gap", 1e-4)],
        };
        limits.iter().for_each(|&(key, limit)| assert_below(answer, key, limit, job));
    }
    Ok(())
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON, with torch"]
fn five_muon_steps_match_pytorchs_within_its_rounding() -> Result<()> {
    let tuned = Muon::new().momentum(0.8).weight_decay(0.02).learning_rate_factor(3.0);
    let jobs = json!([
        pytorch_job(Muon::new(), json!({}), 1.0)?,
        pytorch_job(tuned, json!({"momentum": 0.8, "weight_decay": 0.02}), 3.0)?,
    ]);
    for answer in ask_python::<Vec<Value>>("muon.py", &jobs) {
        println!("{answer}");
        let [bf16, f32, rounding] =
            ["bf16", "f32", "rounding"].map(|key| answer[key].as_f64().unwrap());
        assert!(f32 < 1e-4 && bf16 < 1.1 * rounding && rounding < 0.05, "{answer}");
    }
    Ok(())
}

#[test]
#[ignore = "needs EMBERLOOM_PYTHON, EMBERLOOM_TEST_MODELS and EMBERLOOM_TEST_DATA"]
fn on_real_data_chat_sft_starts_at_their_loss_and_learns() -> Result<()> {
    let (workspace, data) = (Workspace::new(), test_data("chat/openai_gsm8k.jsonl"));
    let smol = required("EMBERLOOM_TEST_MODELS").join("SmolLM2-135M-Instruct");
    let mut command = workspace.program(example("chat_sft"));
    command.arg("--data").arg(&data).arg("--init").arg(&smol);
    let flags = "--steps 2 --eval-every 1 --tokens-per-step 512 --max-length 160 --precision f32 --samples 0 --out run";
    finish(command.args(flags.split(' ')), 0);

    let chats = TokenCache::at(workspace.path("cache"))
        .store_records(&DataFiles::open([data])?, &HfTokenizer::load(&smol)?)?;
    let chats = Limited::truncate(chats, 160)?;
    let held_out = chats.len().div_ceil(20);
    let loader = Loader::new(
        Split::new(chats, held_out, 0)?.train,
        emberloom::IdentityCollator,
        Budget::Tokens(512),
    );
    let first = loader.steps(0..99)?.next().unwrap()?;
    let rows = first.micro_batches[0].batch.iter().map(|row| {
        json!({"ids": row.tokens(), "trained": Vec::from_iter((0..row.len()).map(|at| row.is_trained(at)))})
    });
    let theirs = ask(vec![json!({"job": "loss", "folder": smol, "rows": Vec::from_iter(rows)})]);

    let [tokens, losses, validation] =
        ["tokens", "loss", "valid_loss"].map(|key| series(&workspace.path("run"), key));
    println!(
        "the first loss is {} here and {} there; validation {validation:?}",
        losses[0], theirs[0]["loss"]
    );
    assert_eq!(tokens[0], first.tokens as f64);
    assert!((losses[0] - theirs[0]["loss"].as_f64().unwrap()).abs() < 1e-3);
    assert!(validation[1] < validation[0]);
    Ok(())
}
