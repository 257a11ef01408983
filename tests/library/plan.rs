//! What a run says before its first step, and what it refuses or chooses by that.

use std::fs;
use std::sync::Arc;

use emberloom::kernels::{Activation, Heads, Visibility};
use emberloom::prelude::*;
use emberloom::{
    Control, ErrorKind, Event, Footprint, Gpt2, Hardware, Llama, PaddingCollator, Precision,
    PretrainingSampler, Recompute, RunPlan, TokenBatch,
};
use serde_json::Value;
use tempfile::TempDir;

use crate::example::{Workspace, example};
use crate::support::*;

/// It has lengths, but no items.
struct Lengths(Vec<usize>);

impl Dataset for Lengths {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        panic!("a plan has loaded item {index}")
    }

    fn length(&self, index: usize) -> Option<usize> {
        Some(self.0[index])
    }
}

#[test]
fn the_plan_tells_what_the_run_then_does() {
    let (run, data) = (TempDir::new().unwrap(), Arc::new(measured(samples(60, 0))));
    let learner = || {
        let loader = Loader::new(data.clone(), PackingCollator::new(), Budget::Tokens(100));
        let settings = RunSettings::new(RunLength::Epochs(2));
        Learner::new(tiny_gpt(), CausalLm::new(), loader.micro_batch(Budget::Tokens(40)), settings)
    };
    let mut told = Vec::new();
    let listen = |event: &Event<'_>| {
        if let Event::Planned { plan, .. } = event {
            told.push((*plan).clone());
        }
        Ok(Control::Continue)
    };
    let outcome = learner().callback(listen).run(&run).unwrap();
    let run_json: Value =
        serde_json::from_slice(&fs::read(run.path().join("run.json")).unwrap()).unwrap();
    assert_eq!(run_json["plan"], serde_json::to_value(&told[0]).unwrap());
    let report = fs::read_to_string(run.path().join("report.html")).unwrap();
    assert!(report.contains(&format!("<td>{} steps, 2.0 passes over", outcome.step)), "{report}");

    told.push(learner().dry_run(None).unwrap());
    assert_eq!(told.len(), 2);
    for plan in told {
        let steps = outcome.step as f64;
        assert_eq!((plan.steps, plan.passes), (Some(outcome.step), Some(2.0)));
        assert_eq!((plan.samples, plan.tokens), (60, Some(outcome.tokens / 2)));
        assert_eq!(plan.tokens_per_step, Some(outcome.tokens as f64 / steps));
        assert_eq!((plan.samples_per_step, plan.fill), (120.0 / steps, Some(1.0)));
        assert!((2.5..3.5).contains(&plan.accumulation), "{plan}");
        assert_eq!(plan.parameters, tiny_config().parameters().unwrap());
        assert_eq!(plan.memory.optimizer, 8 * plan.parameters as u64);
    }
    let shares = fs::read_to_string(run.path().join("metrics.jsonl")).unwrap();
    assert_eq!(shares.matches("share_of_peak").count() as u64, outcome.step);
}

#[test]
fn padding_and_idle_ranks_lower_the_fill() {
    let fill = |ranks: &str| {
        let loader = Loader::new(Lengths(vec![2, 6]), PaddingCollator::new(0), Budget::Samples(2));
        let plan = Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(1));
        plan.dry_run(ranks.parse::<Hardware>().unwrap()).unwrap().fill.unwrap()
    };
    assert_eq!([fill("A100"), fill("4xA100")], [8.0 / 12.0, 8.0 / 24.0]);
}

#[test]
fn padded_batches_are_planned_in_f32_as_they_run() {
    let loader = Loader::new(Lengths(vec![2, 6]), PaddingCollator::new(0), Budget::Samples(2));
    let learner =
        Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(1).precision(Precision::Bf16));
    assert_eq!(learner.dry_run(None).unwrap().precision, Precision::F32);
}

/// A step of 2^20 tokens through a model with 8 blocks and 2 million parameters.
fn dry_run(
    hardware: Hardware,
    micro_batch: Option<usize>,
    settings: RunSettings,
) -> Result<RunPlan> {
    let config = LlamaConfig::new(100, 1024).layers(8).width(128).heads(2).mlp_width(512);
    let model: Llama = config.init(0, &DeviceChoice::Cpu.open()?)?;
    let loader =
        Loader::new(Lengths(vec![1024; 5000]), PackingCollator::new(), Budget::Tokens(1 << 20));
    Learner::new(
        model,
        CausalLm::new(),
        loader.micro_batch(micro_batch.map(Budget::Tokens)),
        settings,
    )
    .dry_run(hardware)
}

fn in_bf16() -> RunSettings {
    RunSettings::new(RunLength::Steps(1000))
}

fn gpu_of(mebibytes: u64) -> Hardware {
    Hardware::gpus(1, "small", mebibytes << 20, 1e13).unwrap()
}

#[test]
fn a_dry_run_describes_other_hardware() {
    let on = |name: &str| dry_run(name.parse().unwrap(), Some(1 << 16), in_bf16()).unwrap();
    let [one, eight] = [on("A100"), on("8xA100")];
    assert_eq!((eight.ranks, eight.precision), (8, Precision::Bf16));
    assert_eq!([one.accumulation, eight.accumulation], [16.0, 2.0]);
    assert_eq!(
        (eight.memory.limit, eight.passes),
        (Some(80 << 30), Some(1000.0 * 1024.0 / 5000.0))
    );

    // The weights of the blocks and the head, and causal attention.
    let per_token = 6.0 * (8.0 * 16.0 * 128.0 * 128.0 + 100.0 * 128.0 + 8.0 * 128.0 * 1025.0);
    let seconds = per_token * f64::from(1 << 20) / (0.4 * 312e12);
    assert_near(&[one.estimated_step_seconds.unwrap()], &[seconds], 1e-9);
    let speedup = seconds / eight.estimated_step_seconds.unwrap();
    assert!((7.9..8.0).contains(&speedup), "{speedup}");
    assert!(eight.to_string().contains("8 x A100") && eight.to_string().contains("an estimate"));
}

#[test]
fn a_run_that_cannot_fit_is_refused_with_settings_that_would() {
    let refusal = |mebibytes, settings| {
        let error = dry_run(gpu_of(mebibytes), None, settings).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device);
        error.to_string()
    };
    let never = || in_bf16().recompute(Recompute::Never);
    let message = refusal(4096, never());
    assert!(message.contains("with micro-batches of 65536 tokens. "), "{message}");
    assert!(dry_run(gpu_of(4096), Some(65_536), never()).is_ok());
    assert!(dry_run(gpu_of(4096), Some(131_072), never()).is_err());

    let message = refusal(1090, never());
    assert!(message.contains(" tokens and recompute always. "), "{message}");
    let message = refusal(1030, in_bf16().precision(Precision::F32));
    assert!(message.contains("Even with") && message.contains("a smaller model"), "{message}");
}

#[test]
fn sharding_is_advised_only_where_it_saves_memory() {
    let advises_it = |ranks| {
        let hardware = Hardware::gpus(ranks, "small", 1030 << 20, 1e13).unwrap();
        dry_run(hardware, None, in_bf16()).unwrap_err().to_string().contains("shard_optimizer on")
    };
    assert_eq!([1, 2, 3, 8].map(advises_it), [false, false, true, true]);
}

#[test]
fn recomputation_begins_before_a_run_would_be_refused() {
    let plans = (40..130).map(|size| dry_run(gpu_of(4096), Some(size << 10), in_bf16()).unwrap());
    let recomputed = Vec::from_iter(plans.map(|plan| plan.recomputes));
    assert!(recomputed.is_sorted() && !recomputed[0] && recomputed[89]);
}

#[test]
fn a_late_long_sample_is_expected_to_pad_its_whole_batch() {
    let activations = |longest_at: usize| {
        let mut lengths = vec![2; 20_000];
        lengths[longest_at] = LONGEST;
        let loader = Loader::new(Lengths(lengths), PaddingCollator::new(0), Budget::Samples(50));
        let loader = loader.sampler(PretrainingSampler);
        let learner = Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(400));
        learner.dry_run(None).unwrap().memory.activations
    };
    assert_eq!(activations(19_999), activations(0));
}

#[test]
fn a_warm_up_and_a_longer_validation_sample_are_planned_for() {
    let learner = || {
        let data = measured(vec![TokenSample::new(vec![1; 4]); 100]);
        let loader = Loader::new(data, PackingCollator::new(), Budget::Tokens(40)).warmup(4, 6);
        Learner::new(tiny_gpt(), CausalLm::new(), loader.micro_batch(Budget::Tokens(8)), steps(9))
            .validation(measured(vec![TokenSample::new(vec![1; LONGEST])]))
    };
    let outcome = learner().run(TempDir::new().unwrap()).unwrap();
    assert_eq!(learner().dry_run(None).unwrap().passes, Some(outcome.tokens as f64 / 400.0));
    assert_eq!(outcome.validation.unwrap().tokens, LONGEST as u64);
}

/// The counts are those of docs/reference/measurements.md, which leave out the driver's memory.
#[test]
fn a_gpus_memory_is_expected_as_its_allocator_was_counted() {
    let qwen = Footprint::transformer(24, 896, 151_936)
        .attention(Heads::grouped(14, 2), 64, Visibility::Bidirectional)
        .mlp(4864, Activation::SwiGlu);
    let state = 16.0 * LlamaConfig::qwen2_5_coder_0_5b().parameters().unwrap() as f64;
    for (recompute, counted) in [(Recompute::Never, 75.1e9), (Recompute::Always, 16.6e9)] {
        let loader =
            Loader::new(Lengths(vec![4096; 16]), PackingCollator::new(), Budget::Tokens(1 << 16));
        let settings = in_bf16().recompute(recompute);
        let learner = Learner::new(tiny_gpt(), Like(qwen.clone()), loader, settings);
        let activations = learner.dry_run(gpu_of(80 << 10)).unwrap().memory.activations.unwrap();
        assert_near(&[state + activations as f64], &[counted], 0.1);
    }
}

/// It claims to cost what another model does.
struct Like(Footprint);

impl Objective<Gpt2> for Like {
    type Batch = TokenBatch;

    fn loss(&self, _: &Gpt2, _: &TokenBatch, _: &StepContext) -> Result<LossSum> {
        panic!("a plan has run the model")
    }

    fn footprint(&self, _: &Gpt2) -> Option<Footprint> {
        Some(self.0.clone())
    }
}

#[test]
fn an_automatic_micro_batch_accumulates_before_it_recomputes() {
    let chosen = |mebibytes, most| {
        let plan = dry_run(gpu_of(mebibytes), most, in_bf16().auto_micro_batch(true)).unwrap();
        (plan.micro_batch, plan.recomputes)
    };
    assert_eq!(chosen(80 << 10, None), (None, false));
    assert_eq!(chosen(4096, None), (Some(Budget::Tokens(32_768)), false));
    assert_eq!(chosen(4096, Some(5000)), (Some(Budget::Tokens(5000)), false));

    let loader =
        Loader::new(InMemory::new(samples(9, 0)), PackingCollator::new(), Budget::Samples(3));
    let learner =
        Learner::new(tiny_gpt(), CausalLm::new(), loader, steps(1).auto_micro_batch(true));
    assert_error(learner.dry_run(None), &["automatic", "no lengths"]);
}

/// Returns the exit code and stderr.
fn start(workspace: &Workspace, name: &str, flags: &str) -> (Option<i32>, String) {
    let mut command = workspace.program(example(name));
    let output = command.args(flags.split_whitespace()).args(["--samples", "0"]).output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

fn plan_of(workspace: &Workspace, run: &str) -> Value {
    let json = fs::read(workspace.path(run).join("run.json")).unwrap();
    serde_json::from_slice::<Value>(&json).unwrap()["plan"].take()
}

#[test]
fn the_examples_plan_refuse_and_choose() {
    let workspace = Workspace::new();
    let flags =
        "--data molecules.smi --steps 3 --tokens-per-step 8192 --precision f32 --recompute never";
    let start = |more: &str| start(&workspace, "smiles_gpt", &format!("{flags} {more}"));

    let (code, said) = start("--out dry --dry-run --hardware 8xH100 --context-parallel 2");
    assert!(code == Some(0) && said.contains("8 x H100") && said.contains("an estimate"), "{said}");
    let (code, said) = start("--out refused --memory-gb 0.15");
    assert!(code == Some(1) && said.contains("micro-batches of"), "{said}");
    assert!(!workspace.path("dry").exists() && !workspace.path("refused").exists());
    assert_eq!(start("--hardware H100").0, Some(2));

    assert_eq!(start("--out whole").0, Some(0));
    assert_eq!(start("--out auto --memory-gb 0.15 --micro-batch-tokens auto").0, Some(0));
    assert!(plan_of(&workspace, "auto")["accumulation"].as_f64().unwrap() > 1.0);
    let losses = |run| series(&workspace.path(run), "loss");
    assert_near(&losses("auto"), &losses("whole"), 1e-4);
    let (_, said) = start("--out auto --memory-gb 0.3 --micro-batch-tokens auto");
    assert!(said.contains("automatic_micro_batch.tokens was "), "{said}");
}

#[test]
#[cfg(target_os = "linux")]
fn the_expected_memory_is_within_a_quarter_of_the_peak() {
    let workspace = Workspace::new();
    let mock = r#"--mock {"mode":"distribution","type":"lognormal","min_seq_len":64,"max_seq_len":512,"mean_seq_len":256,"lognormal_sigma":1.1}"#;
    let sizes = [
        ("smiles_gpt", "--data molecules.smi".to_owned()),
        ("code_dllm", format!("{mock} --layers 4 --width 256 --tokens-per-step 4096")),
        (
            "smiles_gpt",
            "--data molecules.smi --layers 8 --width 512 --tokens-per-step 512".to_owned(),
        ),
    ];
    for (at, (name, flags)) in sizes.into_iter().enumerate() {
        let (code, said) =
            start(&workspace, name, &format!("{flags} --steps 3 --eval-every 0 --out {at}"));
        assert_eq!(code, Some(0), "{said}");
        let peak = crate::example::peak_memory(&said);
        let mut parts = plan_of(&workspace, &at.to_string())["memory"].take();
        parts["limit"].take();
        let expected: f64 = parts.as_object().unwrap().values().filter_map(Value::as_f64).sum();
        let ratio = expected / f64::from(1 << 20) / f64::from(peak);
        assert!((0.75..1.25).contains(&ratio), "{ratio}: {said}");
    }
}
