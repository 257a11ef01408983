//! Mock data, through the public API.

use std::fs;

use emberloom_core::{Dataset, Result};
use emberloom_data::megatron::{IdType, IndexedDataset};
use emberloom_data::mock::{MockConfig, MockDataset, read_lengths};
use serde_json::{Value, json};
use tempfile::tempdir;

const EOD: u32 = 0;

fn mock(config: &Value, seq_length: usize) -> Result<MockDataset> {
    MockDataset::new(&config.to_string().parse()?, seq_length, EOD, 0)
}

fn lengths(dataset: &MockDataset) -> Vec<usize> {
    (0..).map_while(|index| dataset.length(index)).collect()
}

fn read(content: impl AsRef<[u8]>) -> Result<Vec<usize>> {
    let folder = tempdir().unwrap();
    let path = folder.path().join("lengths.csv");
    fs::write(&path, content).unwrap();
    read_lengths(path)
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, phrase: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(phrase), "{message}");
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn the_default_lengths_have_megatrons_distribution() {
    let folder = std::env::var("EMBERLOOM_TEST_DATA").expect("EMBERLOOM_TEST_DATA is not set");
    let file = fs::read(format!("{folder}/golden/mock_lognormal.json")).unwrap();
    let golden: Value = serde_json::from_slice(&file).unwrap();
    assert!(golden["cases"][0].is_object());
    for case in golden["cases"].as_array().unwrap() {
        let seq_length = case["seq_length"].as_u64().unwrap() as usize;
        let default = MockDataset::new(&MockConfig::default(), seq_length, EOD, 0).unwrap();
        assert_eq!(default.fingerprint(), mock(&case["config"], seq_length).unwrap().fingerprint());

        let mut drawn = lengths(&default);
        drawn.sort_unstable();
        assert_eq!(case["count"], drawn.len());
        let average = |of: &dyn Fn(usize) -> f64| drawn.iter().map(|&n| of(n)).sum::<f64>() / 1e6;
        let mean = average(&|n| n as f64);
        // Each tolerance is about five standard errors.
        let check = |ours: f64, theirs: &Value, tolerance: f64| {
            assert!(
                (ours / theirs.as_f64().unwrap() - 1.0).abs() < tolerance,
                "{ours} for {theirs}"
            );
        };
        check(mean, &case["mean"], 0.003);
        check(average(&|n| (n as f64 - mean).powi(2)).sqrt(), &case["std"], 0.004);
        check(average(&|n| f64::from(n == seq_length / 2)), &case["analytic_share_at_min"], 0.005);
        check(average(&|n| f64::from(n == seq_length)), &case["analytic_share_at_max"], 0.01);
        for (quantile, value) in case["quantiles"].as_object().unwrap() {
            check(drawn[(quantile.parse::<f64>().unwrap() * 1e6) as usize] as f64, value, 0.01);
        }
    }
}

#[test]
fn the_seed_decides_the_lengths() {
    let of = |seed| lengths(&MockDataset::new(&MockConfig::default(), 64, EOD, seed).unwrap());
    let first = of(1);
    assert!(first == of(1) && first != of(2));
    assert_eq!((first.iter().min(), first.iter().max()), (Some(&32), Some(&64)));
}

#[test]
fn a_file_gives_the_lengths_and_a_config_may_be_a_file() {
    let folder = tempdir().unwrap();
    let [csv, config] = ["lengths.csv", "mock.json"].map(|name| folder.path().join(name));
    fs::write(&csv, "3\n1\n6\n7\n").unwrap();
    fs::write(&config, json!({"mode": "file", "path": csv}).to_string()).unwrap();
    let config: MockConfig = config.to_str().unwrap().parse().unwrap();
    assert_eq!(serde_json::to_string(&config).unwrap().parse::<MockConfig>().unwrap(), config);

    let data = MockDataset::new(&config, 5, EOD, 0).unwrap();
    assert_eq!((lengths(&data), data.truncated(), data.left_out()), (vec![3, 6, 5], 1, 1));
    assert_eq!(data.get(1).unwrap().tokens(), [1, 2, 3, 4, 5, EOD]);
    assert_fails(data.get(3), "there are 3 items");
    assert_fails(data.clone().vocab_size(1), "the size of the vocabulary is 1");
    assert_eq!(data.vocab_size(4).unwrap().get(1).unwrap().tokens(), [1, 2, 3, 1, 2, EOD]);

    fs::write(&csv, "1\n0\n").unwrap();
    assert_fails(MockDataset::new(&config, 5, EOD, 0), "no row has anything to learn");
}

#[test]
fn verification_reads_on_through_a_corpus() {
    let folder = tempdir().unwrap();
    let prefix = folder.path().join("corpus");
    let write = |sequences: &[&[u32]]| {
        IndexedDataset::write(&prefix, IdType::U16, |writer| {
            sequences.iter().try_for_each(|ids| writer.push(ids))
        })
    };
    let config =
        json!({"mode": "verification", "data_path": prefix, "min_seq_len": 7, "max_seq_len": 7});
    write(&[&[1, 2, 3], &[], &[4, 5]]).unwrap();
    let data = mock(&config, 16).unwrap();
    assert_eq!(data.get(0).unwrap().tokens(), [1, 2, 3, 4, 5, 1, EOD]);
    assert_eq!(data.get(4).unwrap().tokens(), [4, 5, 1, 2, 3, 4, EOD]);
    write(&[&[]]).unwrap();
    assert_fails(mock(&config, 16), "that corpus has no tokens");
}

#[test]
fn a_bad_config_names_its_fault() {
    let fails = |key: &str, value: Value, phrase| {
        let mut config = json!({"mode": "distribution"});
        config[key] = value;
        assert_fails(mock(&config, 64), phrase);
    };
    fails("mode", json!("random"), "unknown variant `random`");
    fails("mode", json!("file"), "missing field `path`");
    fails("mode", json!("verification"), "data_path is unset");
    fails("type", json!("uniform"), "unknown variant `uniform`");
    fails("sigma", json!(1), "unknown field `sigma`");
    fails("data_path", json!("corpus"), "only the mode `verification`");
    fails("min_seq_len", json!(65), "min_seq_len is 65, but max_seq_len is 64");
    fails("mean_seq_len", json!(0), "mean_seq_len is 0");
    fails("lognormal_sigma", json!(-1), "lognormal_sigma is -1");
    assert_fails(mock(&json!({"mode": "file", "path": "a", "b": 1}), 64), "unknown field `b`");
    assert_fails(mock(&json!({"mode": "distribution"}), 0), "seq_length is 0");
    assert_fails("no/such.json".parse::<MockConfig>(), "neither an existing file nor");
}

#[test]
fn lengths_are_read_as_people_save_them() {
    for text in [
        "5\n120\n7",
        "5,120,7\n",
        "5 120  7\n",
        "\u{feff}5\r\n\r\n120\r\n7\r\n",
        "5\r120\r7\r",
        "Lengths of run 3\nlength\n\"5\"\n120.0\n7.0e+00\n",
        "id;Seq_Len\n0;5\n;\n1;120\n2;7\n",
        "name,tokens\n\"a, b\",5\nc,120\nd,7\n",
        "id\tlength\n0\t5\n1\t120\n2\t7\n",
        ",0\n0,5\n1,120\n2,7\n",
        "5,\n120,\n7,\n",
    ] {
        assert_eq!(read(text).unwrap(), [5, 120, 7], "{text:?}");
    }
    let utf16: Vec<_> = "\u{feff}5\n120\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16).unwrap(), [5, 120]);
}

#[test]
fn a_damaged_file_of_lengths_names_its_line() {
    assert_fails(read("5\n\nabc\n"), "lengths.csv: line 3: `abc` is not a length");
    assert_fails(read("5x\n7\n"), "line 1");
    assert_fails(read("-5\n7\n"), "line 1");
    assert_fails(read("5\n7.5\n"), "line 2");
    assert_fails(read("id,length\n0,5\n1\n"), "line 3: it has 1 cells");
    assert_fails(read("id,length\n0,\n1,\n"), "line 2");
    assert_fails(read("0,5\n1,7\n"), "no header");
    assert_fails(read("prompt_len,answer_len\n1,2\n"), "\"prompt_len\", \"answer_len\"");
    assert_fails(read("length\n"), "holds no lengths");
}

#[test]
fn a_total_is_not_taken_for_a_length() {
    assert_fails(read("id,length\n1,50\n2,7\nTotal,57\n"), "line 4: it is a total");
}
