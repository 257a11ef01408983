//! Public files, against what other programs read in them.

use std::collections::HashMap;
use std::fs;

use emberloom::smiles::{SmilesFiles, canonical};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::*;

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn every_smiles_file_reads_as_expected() {
    let expected: Vec<Value> =
        serde_json::from_slice(&fs::read(test_data("expected.json")).unwrap()).unwrap();
    let entries: Vec<_> = expected
        .iter()
        .filter(|entry| entry["file"].as_str().unwrap().starts_with("smiles/"))
        .collect();
    assert!(entries.len() >= 6);
    for entry in entries {
        let files = SmilesFiles::open([test_data(entry["file"].as_str().unwrap())]).unwrap();
        let (molecules, skipped) = records(&files.column(entry["column"].as_str())).unwrap();
        assert_eq!(entry["records"], molecules.len(), "{entry}");
        assert_eq!(entry["skipped"], skipped.total(), "{entry}");
        assert_eq!(
            entry["sha256"],
            format!("{:x}", Sha256::digest(molecules.join("\n"))),
            "{entry}"
        );
    }
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn validity_and_identity_agree_with_rdkit() {
    let oracle = fs::read_to_string(test_data("smiles/derived_rdkit_oracle.tsv")).unwrap();
    let rows: Vec<Vec<&str>> =
        oracle.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    let (mut agreed, mut valid, mut same_molecule, mut seen) = (0, 0, 0, HashMap::new());
    for row in &rows {
        let ours = canonical(row[0]);
        agreed += usize::from(ours.is_some() == (row[1] == "ok"));
        if let Some(ours) = ours.filter(|_| row[1] == "ok") {
            valid += 1;
            same_molecule += usize::from(canonical(row[2]).as_ref() == Some(&ours));
            assert_eq!(
                *seen.entry(ours).or_insert(row[2]),
                row[2],
                "two molecules share a canonical form"
            );
        }
    }
    println!(
        "{agreed} of {} verdicts agree; {same_molecule} of {valid} have one form in both spellings",
        rows.len()
    );
    assert!(
        rows.len() == 5000 && agreed * 100 >= rows.len() * 99 && same_molecule * 100 >= valid * 99
    );
}
