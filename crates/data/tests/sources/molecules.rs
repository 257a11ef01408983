//! Tables of molecules lose no row and gain no character.

use std::fs;

use emberloom_core::Result;
use emberloom_data::TextSource;
use emberloom_data::smiles::SmilesFiles;
use tempfile::TempDir;

fn read(csv: &str) -> Result<Vec<String>> {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("molecules.csv");
    fs::write(&file, csv).unwrap();
    let mut molecules = Vec::new();
    SmilesFiles::open([file])?.read(&mut |molecule| {
        molecules.push(molecule.to_owned());
        Ok(())
    })?;
    Ok(molecules)
}

#[test]
fn stray_quotes_before_the_column_hide_no_molecule() {
    let error = read("name,smiles\nx,CCS\n\"a,CCO\nb\",CCN\n").unwrap_err().to_string();
    assert!(error.contains("line 3") && error.contains("a quote may be missing"), "{error}");
    assert_eq!(read("name,smiles\nx,CCS\n\"a, or\nb\",CCN\n").unwrap(), ["CCS", "CCN"]);
}

#[test]
fn a_byte_order_mark_in_a_later_column_is_no_part_of_the_molecule() {
    assert_eq!(read("id,smiles\n1,\u{feff}CCO\n2,CCN\n").unwrap(), ["CCO", "CCN"]);
}
