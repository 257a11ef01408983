//! The library's settings in TOML and JSON files.

use std::fmt::Debug;
use std::fs;

use emberloom::optimizer::ParameterGroup;
use emberloom::prelude::*;
use emberloom::{Decay, ErrorKind, OpenDllm, Precision, RopeScaling, read_settings};
use emberloom::{UnmaskingOrder, Weighting};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::support::*;

fn read<T: DeserializeOwned>(name: &str, content: impl AsRef<[u8]>) -> Result<T> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), content).unwrap();
    read_settings(folder.path().join(name))
}

#[track_caller]
fn assert_is_strict_and_round_trips<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    let (toml, json) = (toml::to_string(&value).unwrap(), serde_json::to_string(&value).unwrap());
    assert_eq!(read::<T>("a.toml", &toml).unwrap(), value);
    assert_eq!(read::<T>("a.json", &json).unwrap(), value);
    assert_error(read::<T>("a.toml", format!("odd = 1\n{toml}")), &["a.toml, line 1"]);
    assert_error(read::<T>("a.json", json.replacen('{', r#"{"odd":1,"#, 1)), &["a.json", "odd"]);
}

#[test]
fn every_settings_type_round_trips_and_refuses_unknown_keys() {
    let schedule = Schedule::new(0.1 + 0.2).warmup_steps(7).decay(Decay::WarmupStableDecay);
    let run = RunSettings::new(RunLength::Minutes(1.5)).schedule(schedule.clone()).patience(3);
    let adamw = AdamW::new().group(ParameterGroup::containing("wte").weight_decay(0.0));
    let scaling: RopeScaling = read("a.toml", "rope_type = 'linear'\nfactor = 2").unwrap();
    assert_is_strict_and_round_trips(schedule);
    assert_is_strict_and_round_trips(run.precision(Precision::Bf16));
    assert_is_strict_and_round_trips(RunSettings::default());
    assert_is_strict_and_round_trips(OpenDllm::new().optimizer());
    assert_is_strict_and_round_trips(Muon::new().exclude("codebook").adamw(adamw));
    assert_is_strict_and_round_trips(tiny_config().special_ids(1, 2, 0));
    assert_is_strict_and_round_trips(tiny_qwen_config().rope_scaling(scaling));
    assert_is_strict_and_round_trips(Generation::new().end_ids([1, 2]).top_p(0.9).seed(u64::MAX));
    assert_is_strict_and_round_trips(Unmasking::new(5).order(UnmaskingOrder::P2).top_k(4));
    assert_is_strict_and_round_trips(MaskedDiffusion::new(5).weighting(Weighting::OpenDllm));
    assert_is_strict_and_round_trips(Budget::Tokens(512));
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
struct Experiment {
    model: Gpt2Config,
    step: Budget,
    run: RunSettings,
    optimizer: AdamW,
}

#[test]
fn the_manuals_file_is_read_with_a_bom_and_either_line_ending() {
    let page = fs::read_to_string("docs/reference/settings_files.md").unwrap();
    let text = page.split_once("```toml\n").unwrap().1.split_once("```").unwrap().0;
    let schedule = Schedule::new(3e-3).warmup_steps(100).decay(Decay::Linear);
    let expected = Experiment {
        model: Gpt2Config::new(64, 128).layers(6).width(96).heads(6),
        step: Budget::Tokens(2048),
        run: RunSettings::new(RunLength::Epochs(3)).schedule(schedule).max_grad_norm(None),
        optimizer: AdamW::new().weight_decay(0.01),
    };
    assert_eq!(read::<Experiment>("a.toml", text).unwrap(), expected);
    let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(read::<Experiment>("A.TOML", from_windows).unwrap(), expected);
    let unclipped: RunSettings = read("a.json", "\u{feff}{\"max_grad_norm\": null}").unwrap();
    assert_eq!(unclipped, RunSettings::default().max_grad_norm(None));
}

#[test]
fn an_error_names_the_file_the_line_and_the_key() {
    for (name, text, phrase) in [
        ("a.toml", "[schedule]\n\npeak = 'high'", "a.toml, line 3: schedule.peak: invalid type"),
        ("a.toml", "[schedule]\npeek = 1", "a.toml, line 2: schedule.peek: unknown field `peek`"),
        ("a.toml", "\nsave_every = -1", "a.toml, line 2: save_every: invalid value"),
        ("a.toml", "\nprecision = bf16", "in `precision = bf16`"),
        ("a.toml", "patience = 1\npatience = 2", "a.toml, line 2: duplicate key"),
        ("a.json", "{\"schedule\":\n{\"peak\": true}}", "a.json, line 2: schedule.peak: invalid"),
        ("a.json", "{\n\"precision\": \"f8\"}", "a.json, line 2: precision: unknown variant"),
        ("a.json", "{\"patience\": 1,\n}", "a.json, line 2: trailing comma"),
        ("a.json", "{}\n{}", "a.json, line 2: trailing characters"),
        ("a.json", "", "a.json, line 1: EOF"),
        ("a.yaml", "", "a.yaml, but its name must end in .toml or .json"),
    ] {
        let error = read::<RunSettings>(name, text).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidSetting);
        assert!(error.to_string().contains(phrase), "{error}");
    }
    assert_error(read::<Gpt2Config>("a.toml", ""), &["a.toml", "missing field `vocab_size`"]);
    assert_error(read::<Schedule>("a.toml", b"\xff\xfe"), &["a.toml", "UTF-8"]);
    assert_error(read_settings::<Schedule>("absent.toml"), &["cannot read absent.toml"]);
}
