//! Small models and datasets, and ways to look at a run's folder.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use emberloom::adapter::Measured;
use emberloom::bpe::{BpeKind, BpeTrainer};
use emberloom::burn::Tensor;
use emberloom::burn::tensor::Device;
use emberloom::kernels::Kernels;
use emberloom::optimizer::{ParameterState, UpdateContext};
use emberloom::prelude::*;
use emberloom::{Gpt2, Llama, Optimizer, Precision, Prediction, Seed, TextSource, TokenBatch};
use proptest::test_runner::{Config, RngSeed};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) const VOCABULARY: usize = 11;
pub(crate) const LONGEST: usize = 24;

pub(crate) type Samples = Measured<InMemory<TokenSample>>;
pub(crate) type GptLearner<'a> = Learner<'a, Gpt2, CausalLm, Samples, PackingCollator>;

/// Random samples of 2 to [`LONGEST`] tokens.
pub(crate) fn samples(count: usize, seed: u64) -> Vec<TokenSample> {
    let mut random = Seed::new(seed).random();
    let mut sample =
        || (0..2 + random.below(LONGEST - 1)).map(|_| random.below(VOCABULARY) as u32).collect();
    (0..count).map(|_| TokenSample::new(sample())).collect()
}

pub(crate) fn measured(samples: Vec<TokenSample>) -> Samples {
    Measured::new(InMemory::new(samples), TokenSample::len).unwrap()
}

pub(crate) fn tiny_config() -> Gpt2Config {
    Gpt2Config::new(VOCABULARY, LONGEST).layers(2).width(24).heads(2)
}

pub(crate) fn tiny_gpt() -> Gpt2 {
    tiny_config().init(0, &Device::flex()).unwrap()
}

/// The id after the vocabulary of [`samples`].
pub(crate) const MASK: u32 = VOCABULARY as u32;

pub(crate) fn tiny_qwen_config() -> LlamaConfig {
    LlamaConfig::qwen2(VOCABULARY + 1, 64).layers(2).width(24).heads(4).key_value_heads(2)
}

pub(crate) fn tiny_qwen(prediction: Prediction) -> Llama {
    tiny_qwen_config().prediction(prediction).init(0, &Device::flex()).unwrap()
}

/// A tokenizer of 257 tokens: the end token, and the bytes.
pub(crate) fn byte_tokenizer() -> HfTokenizer {
    BpeTrainer::new(BpeKind::ByteLevel, 257).train(&InMemory::new(["a"])).unwrap().tokenizer
}

/// The logits of every token of `rows`, end to end.
pub(crate) fn logits(model: &impl LanguageModel, rows: &[Vec<u32>]) -> Vec<f32> {
    let batch = TokenBatch::packed(&Vec::from_iter(rows.iter().cloned().map(TokenSample::new)));
    model.logits(&Kernels::new(), &batch.unwrap()).unwrap().try_into_vec_as().unwrap()
}

#[track_caller]
pub(crate) fn largest_gap(ours: &[f32], theirs: &[f32]) -> f32 {
    assert_eq!(ours.len(), theirs.len());
    ours.iter()
        .zip(theirs)
        .map(|(ours, theirs)| (ours - theirs).abs())
        .max_by(f32::total_cmp)
        .unwrap()
}

/// What a script in `tests/python` prints for `request`.
pub(crate) fn ask_python<T: DeserializeOwned>(script: &str, request: &Value) -> T {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, request.to_string()).unwrap();
    let script = std::path::absolute("tests/python").unwrap().join(script);
    let output = Command::new(required("EMBERLOOM_PYTHON")).arg(script).arg(file.path()).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

pub(crate) struct Sgd;

impl Optimizer for Sgd {
    fn name(&self) -> &str {
        "sgd"
    }

    fn update(
        &self,
        value: Tensor<2>,
        gradient: Tensor<2>,
        _: &mut ParameterState,
        step: &UpdateContext<'_>,
    ) -> Result<Tensor<2>> {
        Ok(value - gradient * step.learning_rate())
    }
}

/// In f32, which the tolerances are for. `auto` would be bf16 on some CPUs.
pub(crate) fn steps(count: u64) -> RunSettings {
    RunSettings::new(RunLength::Steps(count))
        .schedule(Schedule::new(1e-2).warmup_steps(2))
        .precision(Precision::F32)
}

/// The lines of a run's `metrics.jsonl`, without their timings.
pub(crate) fn metrics(run: &Path) -> Vec<Value> {
    let parse = |line| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line.as_object_mut().unwrap().retain(|key, _| {
            !key.ends_with("seconds")
                && !["share_of_peak", "slowest_rank", "time_breakdown"].contains(&&**key)
        });
        line
    };
    fs::read_to_string(run.join("metrics.jsonl")).unwrap().lines().map(parse).collect()
}

/// One metric, such as `loss` or `metrics/accuracy`, from the lines that have it.
pub(crate) fn series(run: &Path, key: &str) -> Vec<f64> {
    metrics(run).iter().filter_map(|line| line.pointer(&format!("/{key}"))?.as_f64()).collect()
}

/// A run's checkpoints, oldest first.
pub(crate) fn checkpoints(run: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(run.join("checkpoints")).unwrap().map(|entry| entry.unwrap());
    let entries = entries.filter(|entry| entry.file_name().to_str().unwrap().starts_with("step-"));
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(crate) fn saved_steps(run: &Path) -> Vec<usize> {
    checkpoints(run)
        .iter()
        .map(|path| path.to_str().unwrap().rsplit('-').next().unwrap().parse().unwrap())
        .collect()
}

pub(crate) fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

/// Each tensor's shape and bytes, by its name.
type Tensors = BTreeMap<String, (Value, Vec<u8>)>;

pub(crate) fn tensors_in(file: &Path) -> Tensors {
    let bytes = fs::read(file).unwrap();
    let (length, rest) = bytes.split_first_chunk().unwrap();
    let (header, data) = rest.split_at(u64::from_le_bytes(*length) as usize);
    let mut header: BTreeMap<String, Value> = serde_json::from_slice(header).unwrap();
    header.remove("__metadata__");
    let tensor = |(name, info): (String, Value)| {
        let [start, end] = [0, 1].map(|at| info["data_offsets"][at].as_u64().unwrap() as usize);
        (name, (info["shape"].clone(), data[start..end].to_vec()))
    };
    header.into_iter().map(tensor).collect()
}

/// The weights and moments in a run's last checkpoint, whichever ranks have written them.
pub(crate) fn latest_tensors(run: &Path) -> Tensors {
    let files = fs::read_dir(checkpoints(run).pop().unwrap()).unwrap().map(|it| it.unwrap().path());
    let files = files.filter(|file| file.extension().unwrap() == "safetensors");
    files.flat_map(|file| tensors_in(&file)).collect()
}

/// Compares the metrics, and the last weights and moments bit for bit.
#[track_caller]
pub(crate) fn assert_same_run(found: &Path, expected: &Path) {
    assert_eq!(metrics(found), metrics(expected));
    let (found, expected) = (latest_tensors(found), latest_tensors(expected));
    assert!(!found.is_empty() && found.keys().eq(expected.keys()), "{:?}", found.keys());
    for (name, tensor) in &found {
        assert!(*tensor == expected[name], "{name} differs");
    }
}

#[track_caller]
pub(crate) fn assert_near(found: &[f64], expected: &[f64], relative: f64) {
    let is_near =
        |(found, expected): (&f64, &f64)| (found - expected).abs() <= relative * expected.abs();
    let agree = !found.is_empty()
        && found.len() == expected.len()
        && found.iter().zip(expected).all(is_near);
    assert!(agree, "{found:?}\nis not within {relative} of\n{expected:?}");
}

#[track_caller]
pub(crate) fn assert_error<T: Debug>(result: Result<T>, phrases: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(
        phrases.iter().all(|phrase| message.contains(phrase)),
        "{message:?} lacks one of {phrases:?}"
    );
}

pub(crate) fn records(source: &impl TextSource) -> Result<(Vec<String>, emberloom::Skipped)> {
    let mut records = Vec::new();
    let skipped = source.read(&mut |record| {
        records.push(record.to_owned());
        Ok(())
    })?;
    Ok((records, skipped))
}

/// A path from the environment, for the tests that are ignored because they need it.
pub(crate) fn required(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("this test needs {variable}")).into()
}

pub(crate) fn test_data(name: &str) -> PathBuf {
    required("EMBERLOOM_TEST_DATA").join("data").join(name)
}

pub(crate) fn seeded_cases() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}
