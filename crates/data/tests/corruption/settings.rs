//! Small files that say where the data is, or how to make it up.

use std::path::Path;

use emberloom_core::Result;
use emberloom_data::mock::{MockConfig, MockDataset};
use serde_json::json;
use tempfile::TempDir;

use crate::harness::Trial;
use crate::{arrow, batches, items, records, survives, write};

#[test]
fn a_saved_data_set() {
    let folder = TempDir::new().unwrap();
    write(&folder, "train/data-0.arrow", arrow::stream(&batches::texts(), None));
    let state = r#"{"_data_files": [{"filename": "data-0.arrow"}], "_split": "train"}"#;
    for file in [
        write(&folder, "dataset_dict.json", r#"{"splits": ["test", "train"]}"#),
        write(&folder, "train/state.json", state),
    ] {
        let root = folder.path().to_owned();
        Trial::new(file, move || records(&root)).naming(&folder).run();
    }
}

fn mock_samples(csv: &Path) -> Result<()> {
    let config = json!({"mode": "file", "path": csv}).to_string().parse()?;
    items(&MockDataset::new(&config, 64, 0, 0)?)
}

#[test]
fn mock_lengths() {
    survives("column.csv", "12\n7\n1.2e+02\n", mock_samples);
    survives("table.csv", "name,length\n\"a, b\",12\nc,40\n", mock_samples);
}

#[test]
fn mock_configs() {
    let config = r#"{"mode": "distribution", "type": "lognormal", "min_seq_len": 4,
        "max_seq_len": 64, "mean_seq_len": 16, "lognormal_sigma": 1.1}"#;
    survives("mock.json", config, |path| path.to_str().unwrap().parse::<MockConfig>());
}
