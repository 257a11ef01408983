use std::fs;
use std::io::Write;

use emberloom::prelude::*;
use emberloom::smiles::SmilesFiles;
use flate2::write::GzEncoder;
use tempfile::TempDir;

use crate::support::*;

const MOLECULES: [&str; 3] = ["CCO", "c1ccccc1Cl", "C[C@@H](N)C#N"];

/// The molecules, and how many rows were skipped.
fn read(name: &str, content: impl AsRef<[u8]>, column: Option<&str>) -> Result<(Vec<String>, u64)> {
    let folder = TempDir::new()?;
    fs::write(folder.path().join(name), content)?;
    let (molecules, skipped) =
        records(&SmilesFiles::open([folder.path().join(name)])?.column(column))?;
    Ok((molecules, skipped.total()))
}

/// A header, then each molecule in place of `@` in `row`.
fn table(header: &str, row: &str) -> String {
    header.to_owned() + &MOLECULES.map(|molecule| row.replace('@', molecule)).concat()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn the_layout_is_found_from_the_content() {
    let cases = [
        ("plain.txt", "", "@\n"),
        ("named.smi", "", "@\tsome name\n"),
        ("spaces.smi", "smiles name\n", "@ ethanol\n"),
        ("one.csv", "SMILES\r\n", "@\r\n"),
        ("old_mac.csv", "smiles\r", "@\r"),
        ("second.csv", "\u{feff}id,Canonical_SMILES,y\n", "7, @ ,0.5\n"),
        ("quoted.csv", "name,smiles\n", "\"a, \"\"b\"\"\",\"@\n\"\n"),
        ("headless.csv", "", "\"WEHI-1\",\"@\"\n"),
        ("notes.csv", "smiles,note\n", "@,\"one,\nN,N-two\"\n"),
        ("semicolons.csv", "id;smiles\n", "1,5;@\n"),
        ("tabs.tsv", "name\tsmiles\n", "acetic acid\t@\n"),
    ];
    for (name, header, row) in cases {
        let text = table(header, row);
        let utf16: Vec<u8> = [0xfeff]
            .into_iter()
            .chain(text.trim_start_matches('\u{feff}').encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect();
        let (first, second) = text.as_bytes().split_at(9);
        let forms = [
            (name.to_owned(), text.clone().into_bytes()),
            (name.to_owned(), text.trim_end().into()),
            (name.to_owned(), utf16),
            (format!("{name}.gz"), [gzip(first), gzip(second)].concat()),
        ];
        for (form, (name, bytes)) in forms.into_iter().enumerate() {
            assert_eq!(
                read(&name, bytes, None).unwrap(),
                (MOLECULES.map(String::from).to_vec(), 0),
                "{name}, form {form}"
            );
        }
    }
}

#[test]
fn reactions_are_found_like_molecules() {
    assert_eq!(
        read("a.csv", "7,CCO>>CC=O\n8,CC>O>CO\n", None).unwrap().0,
        ["CCO>>CC=O", "CC>O>CO"]
    );
}

#[test]
fn what_is_passed_over_is_counted() {
    let (molecules, skipped) =
        read("gaps.csv", "id,smiles\n1,CCO\n\n2,\nid,smiles\n3,CCN\n", None).unwrap();
    assert_eq!((molecules, skipped), (vec!["CCO".to_owned(), "CCN".to_owned()], 3));
    // A header that names no column of SMILES cannot be told from a broken first row.
    let (molecules, skipped) =
        read("unnamed.csv", table("id,structure\n", "12,@\n"), None).unwrap();
    assert_eq!((molecules, skipped), (MOLECULES.map(String::from).to_vec(), 1));
}

#[test]
fn a_folder_is_read_in_the_order_of_its_names() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("b")).unwrap();
    for (name, content) in
        [("c.smi", "CCC\n"), ("b/x.csv", "smiles\nCCN\n"), ("a.txt", "CCO\n"), ("notes.pdf", "?")]
    {
        fs::write(folder.path().join(name), content).unwrap();
    }
    let (molecules, skipped) = records(&SmilesFiles::open([&folder]).unwrap()).unwrap();
    assert_eq!((molecules.join(" "), skipped.total()), ("CCO CCN CCC".to_owned(), 1));
}

#[test]
fn what_cannot_be_read_is_named() {
    assert_error(SmilesFiles::open(["no/such.smi"]), &["no/such.smi"]);
    assert_error(read("empty.smi", "", None), &["no molecules", "empty.smi"]);
    assert_error(read("header.csv", "smiles\n", None), &["no molecules", "header.csv"]);
    assert_error(
        read("a.csv", table("id,smiles\n", "1,@\n"), Some("mol")),
        &["a.csv", "mol", "smiles"],
    );
    assert_error(read("a.csv", "x,y\n1,2\n3,4\n", None), &["a.csv", "column"]);
    assert_error(read("a.csv", "id,smiles\n1,CCO\n2,x,CCN\n", None), &["a.csv", "line 3"]);
    assert_error(read("a.csv", "smiles\nCCO\n\"CCN\nCCC\n", None), &["a.csv", "line 3"]);
    assert_error(read("a.smi", b"CCO\nCCN\nCC\xff\n", None), &["a.smi", "line 3", "UTF-8"]);
    assert_error(
        read("a.tsv", "smiles\tname\nCO\ta\nCCO\t\"b\nCCN\tc\nCCC\t3\"\n", None),
        &["line 3", "quote"],
    );
    assert_error(read("a.txt", "C C ( = O ) O\nC C N\n", None), &["line 1", "spaces"]);
    assert_error(
        read("a.csv", table("id,smiles\n", "1,@\n"), Some("1")),
        &["column 1 holds no molecules"],
    );
    let whole = gzip(table("", "@\n").repeat(50).as_bytes());
    assert_error(read("cut.smi.gz", &whole[..whole.len() - 10], None), &["cut.smi.gz"]);
}
