//! The dataset adapters, through the public API.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use emberloom_core::{Dataset, Error, Fingerprint, Result, Seed, TokenBatch, TokenSample};
use emberloom_data::{
    Blend, Concat, EndPadded, InMemory, Limited, Map, Measured, Split, Subset, Windows,
};
use serde_json::{Value, from_value};

/// Samples with lengths and a fingerprint, which count how often they are loaded.
#[derive(Debug)]
struct Corpus {
    samples: Vec<TokenSample>,
    loads: AtomicUsize,
}

impl Dataset for Corpus {
    type Item = TokenSample;

    fn len(&self) -> usize {
        self.samples.len()
    }

    fn get(&self, index: usize) -> Result<TokenSample> {
        self.loads.fetch_add(1, Ordering::Relaxed);
        Ok(self.samples[index].clone())
    }

    fn length(&self, index: usize) -> Option<usize> {
        Some(self.samples[index].len())
    }

    fn any_trained(&self, index: usize, mut tokens: Range<usize>) -> Option<bool> {
        assert!(tokens.end <= self.samples[index].len());
        Some(tokens.any(|at| self.samples[index].is_trained(at)))
    }

    fn fingerprint(&self) -> Option<Fingerprint> {
        Some(Fingerprint::of(format!("{:?}", self.samples)))
    }
}

fn corpus(samples: impl IntoIterator<Item = TokenSample>) -> Arc<Corpus> {
    Arc::new(Corpus { samples: samples.into_iter().collect(), loads: AtomicUsize::new(0) })
}

/// Documents whose tokens count up from 0 through the whole corpus.
fn counting(lengths: &[usize]) -> Arc<Corpus> {
    let mut ids = 0..;
    corpus(lengths.iter().map(|&length| TokenSample::new(ids.by_ref().take(length).collect())))
}

/// A dataset that tells nothing of its masks.
fn opaque(data: Arc<Corpus>) -> impl Dataset<Item = TokenSample> {
    Map::new(data, Ok).keeps_lengths()
}

fn chat(prompt: usize, answer: usize) -> TokenSample {
    let places = 0..prompt + answer;
    let tokens = places.clone().map(|at| at as u32).collect();
    TokenSample::with_mask(tokens, places.map(|at| at >= prompt).collect()).unwrap()
}

fn items<D: Dataset>(dataset: &D) -> Vec<D::Item> {
    assert!(dataset.get(dataset.len()).is_err());
    (0..dataset.len()).map(|index| dataset.get(index).unwrap()).collect()
}

/// Every row's tokens. It also checks the lengths that the dataset gives.
fn rows(dataset: &impl Dataset<Item = TokenSample>) -> Vec<Vec<u32>> {
    let rows: Vec<_> = items(dataset).iter().map(|row| row.tokens().to_vec()).collect();
    assert!(rows.iter().enumerate().all(|(at, row)| dataset.length(at) == Some(row.len())));
    rows
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, phrase: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(phrase), "{message}");
}

fn golden(section: &str) -> Vec<Value> {
    let folder = std::env::var("EMBERLOOM_TEST_DATA").expect("EMBERLOOM_TEST_DATA is not set");
    let file = std::fs::read(format!("{folder}/golden/indexed.json")).unwrap();
    let cases: Vec<Value> =
        from_value(serde_json::from_slice::<Value>(&file).unwrap()[section].take()).unwrap();
    assert!(!cases.is_empty());
    cases
}

#[test]
fn a_map_has_lengths_only_when_told() {
    let map = || Map::new(counting(&[2, 3]), |sample| Ok(sample.tokens()[1]));
    assert_eq!(items(&map()), [1, 3]);
    assert_eq!((map().length(1), map().keeps_lengths().length(1)), (None, Some(3)));
    assert_ne!(map().version("1").fingerprint(), map().version("2").fingerprint());
}

#[test]
fn subsets_select_and_count() {
    let all = || InMemory::from_iter(0..10);
    let filtered = Subset::filter(all(), |item| item % 3 == 0).unwrap();
    assert_eq!((items(&filtered), filtered.left_out()), (vec![0, 3, 6, 9], 6));
    let listed = Subset::indices(all(), [7, 2, 7]).unwrap();
    assert_eq!((items(&listed), listed.left_out()), (vec![7, 2, 7], 8));
    assert_eq!(items(&Subset::range(all(), 8..10).unwrap()), [8, 9]);

    let mut shuffled = items(&Subset::shuffled(all(), 1));
    assert_ne!(shuffled, items(&Subset::shuffled(all(), 2)));
    shuffled.sort_unstable();
    assert_eq!(shuffled, items(&all()));

    assert_fails(Subset::filter(all(), |_| false), "keeps none of the 10 items");
    assert_fails(Subset::indices(all(), [10]), "there are 10 items");
    assert_fails(Subset::range(all(), 8..11), "the range is 8..11");
}

/// Stored runs resume only while these hold.
#[test]
fn the_fingerprints_of_subsets_are_pinned() {
    let data = counting(&[2, 9, 2]);
    let expected = |kind, index| {
        let whole = data.fingerprint().unwrap();
        Some(Fingerprint::builder().part(whole).number(kind).number(index).finish())
    };
    assert_eq!(Subset::up_to_length(data.clone(), 9).unwrap().fingerprint(), data.fingerprint());
    assert_eq!(Subset::up_to_length(data.clone(), 2).unwrap().fingerprint(), expected(0, 1));
    let held_out = Split::new(data.clone(), 1, 0).unwrap().validation;
    assert_eq!(held_out.fingerprint(), expected(1, held_out.origin(0).unwrap() as u64));
}

#[test]
fn every_setting_and_the_data_change_the_fingerprint() {
    let of = |data: Arc<Corpus>| {
        let data = || data.clone();
        [
            data().fingerprint(),
            Subset::range(data(), 0..1).unwrap().fingerprint(),
            Subset::range(data(), 1..2).unwrap().fingerprint(),
            Subset::shuffled(data(), 0).fingerprint(),
            Subset::shuffled(data(), 1).fingerprint(),
            opaque(data()).fingerprint(),
            Measured::new(data(), TokenSample::len).unwrap().fingerprint(),
            Measured::new(data(), |_| 1).unwrap().fingerprint(),
            Concat::new([data(), data()]).unwrap().fingerprint(),
            Limited::split(data(), 4).unwrap().fingerprint(),
            Limited::split(data(), 5).unwrap().fingerprint(),
            Limited::truncate(data(), 4).unwrap().fingerprint(),
            EndPadded::new(data(), 0, 4, 16).unwrap().fingerprint(),
            EndPadded::new(data(), 1, 4, 16).unwrap().fingerprint(),
            EndPadded::new(data(), 0, 5, 16).unwrap().fingerprint(),
            EndPadded::new(data(), 0, 4, 10).unwrap().fingerprint(),
            Windows::new(data(), 4).unwrap().fingerprint(),
            Windows::new(data(), 4).unwrap().mask_after(0).fingerprint(),
            Windows::new(data(), 4).unwrap().mask_after(1).fingerprint(),
            Windows::new(data(), 5).unwrap().fingerprint(),
            Windows::with_remainder(data(), 4).unwrap().fingerprint(),
            Blend::new([(data(), 1.0), (data(), 1.0)], 4).unwrap().fingerprint(),
            Blend::new([(data(), 1.0), (data(), 2.0)], 4).unwrap().fingerprint(),
        ]
    };
    let all = [of(counting(&[3, 9])), of(counting(&[9, 3]))].concat();
    assert_eq!(all.iter().flatten().collect::<std::collections::HashSet<_>>().len(), all.len());
}

#[test]
fn settings_change_the_fingerprint_even_if_the_data_has_none() {
    let text = || InMemory::new(["a", "b"]);
    let held_out = |items| Split::new(InMemory::new(items), 1, 0).unwrap().train;
    let all = [
        Subset::filter(text(), |&item| item == "a").unwrap().fingerprint(),
        Subset::filter(text(), |&item| item == "b").unwrap().fingerprint(),
        Subset::shuffled(text(), 0).fingerprint(),
        Subset::shuffled(text(), 1).fingerprint(),
        Concat::new([text(), InMemory::new(["c"])]).unwrap().fingerprint(),
        Concat::new([InMemory::new(["c"]), text()]).unwrap().fingerprint(),
        Blend::new([(text(), 1.0), (text(), 1.0)], 3).unwrap().fingerprint(),
        Blend::new([(text(), 1.0), (text(), 2.0)], 3).unwrap().fingerprint(),
        Map::new(text(), Ok).version("1").fingerprint(),
        Map::new(text(), Ok).version("2").fingerprint(),
        Measured::new(held_out(["a", "b"]), |item| item.len()).unwrap().fingerprint(),
        Measured::new(held_out(["aa", "bb"]), |item| item.len()).unwrap().fingerprint(),
    ];
    assert_eq!(all.iter().flatten().collect::<std::collections::HashSet<_>>().len(), all.len());
}

#[test]
fn concatenation_passes_over_empty_parts_and_names_a_failed_one() {
    let joined = Concat::new([&[][..], &[1, 2], &[], &[3], &[]].map(counting)).unwrap();
    assert_eq!(rows(&joined), [vec![0], vec![1, 2], vec![0, 1, 2]]);

    let broken = Map::new(InMemory::new([0]), |_| Err(Error::data("broken")));
    let parts: [Box<dyn Dataset<Item = u8>>; 2] = [Box::new(InMemory::new([1])), Box::new(broken)];
    assert_fails(Concat::new(parts).unwrap().get(1), "part 1: item 0");
}

#[test]
fn truncation_keeps_the_mask() {
    let limited = Limited::truncate(corpus([chat(4, 6)]), 7).unwrap();
    let batch = TokenBatch::packed(&items(&limited)).unwrap();
    assert_eq!(batch.targets(), [None, None, None, Some(4), Some(5), Some(6), None]);
}

#[test]
fn rows_with_nothing_to_learn_are_counted() {
    let limited = Limited::truncate(corpus([chat(20, 5), chat(4, 6)]), 16).unwrap();
    assert_eq!(items(&limited), [chat(4, 6)]);
    assert_eq!(
        limited.summary().to_string(),
        "truncated 1 of 2 documents at 16 tokens; rows: 1, left out with nothing to learn: 1, \
         tokens left out: 25"
    );
}

#[test]
fn nothing_to_learn_in_any_row_is_an_error() {
    for samples in [vec![chat(20, 5)], vec![chat(20, 5), chat(3, 0)], vec![chat(0, 1)]] {
        assert_fails(Limited::truncate(corpus(samples), 16), "no row has anything to learn");
    }
    assert_fails(Limited::split(counting(&[5]), 1), "the maximum length is 1");
    assert_fails(Limited::split(InMemory::new([chat(1, 1)]), 4), "Measured");
}

#[test]
fn limits_agree_with_a_plain_implementation() {
    for case in 0..300 {
        let mut random = Seed::new(case).random();
        let (max, splits) = (2 + random.below(6), random.below(2) == 0);
        let mut samples = vec![chat(0, 2)];
        samples.extend((0..8).map(|_| chat(random.below(12), random.below(12))));
        let mut expected = Vec::new();
        for sample in &samples {
            let marked = marked(sample);
            let pieces = marked.chunks(max).take(if splits { usize::MAX } else { 1 });
            expected.extend(pieces.map(<[_]>::to_vec));
        }
        let pieces = expected.len() + samples.iter().filter(|sample| sample.is_empty()).count();
        expected.retain(|piece| piece[1..].iter().any(|&(_, trained)| trained));

        let tokens: usize = samples.iter().map(TokenSample::len).sum();
        let limit = if splits { Limited::split } else { Limited::truncate };
        let data: Box<dyn Dataset<Item = TokenSample>> = if case % 2 == 0 {
            Box::new(corpus(samples))
        } else {
            Box::new(opaque(corpus(samples)))
        };
        let limited = limit(data, max).unwrap();
        assert_eq!(items(&limited).iter().map(marked).collect::<Vec<_>>(), expected);
        let (summary, kept) = (limited.summary(), rows(&limited).concat().len());
        assert_eq!(summary.nothing_to_learn(), pieces - expected.len());
        assert_eq!(summary.tokens_left_out(), (tokens - kept) as u64);
    }
}

fn marked(sample: &TokenSample) -> Vec<(u32, bool)> {
    sample.tokens().iter().enumerate().map(|(at, &id)| (id, sample.is_trained(at))).collect()
}

#[test]
fn lengths_are_derived_without_loading() {
    let data = counting(&[3, 3, 3, 3, 9]);
    assert_eq!(Windows::new(data.clone(), 4).unwrap().length(2), Some(5));
    assert_eq!(Blend::new([(data.clone(), 1.0)], 9).unwrap().length(4), Some(9));
    assert_eq!(Limited::split(data.clone(), 6).unwrap().length(5), Some(3));
    assert_eq!(data.loads.load(Ordering::Relaxed), 0);
}

#[test]
fn a_masked_sample_that_fits_is_counted_and_loaded_only_if_need_be() {
    let data = corpus([chat(3, 0), chat(1, 2), chat(5, 4), chat(0, 1)]);
    let stacked = Concat::new([Subset::shuffled(data.clone(), 0)]).unwrap();
    let stacked = Blend::new([(stacked, 1.0)], 4).unwrap();
    let limited = Limited::split(stacked, 6).unwrap();
    assert_eq!((limited.len(), limited.summary().nothing_to_learn()), (3, 2));
    let again = Limited::split(limited, 3).unwrap();
    assert_eq!((again.len(), again.summary().nothing_to_learn()), (3, 1));
    assert_eq!(data.loads.load(Ordering::Relaxed), 0);

    let limited = Limited::split(opaque(data.clone()), 6).unwrap();
    assert_eq!((limited.len(), limited.summary().nothing_to_learn()), (3, 2));
    assert_eq!(data.loads.load(Ordering::Relaxed), 3, "all but the lone token");
}

#[test]
fn a_huge_document_is_not_loaded_again_for_each_window() {
    let data = counting(&[100_001]);
    assert_eq!(rows(&Windows::new(data.clone(), 1000).unwrap()).len(), 100);
    assert_eq!(data.loads.load(Ordering::Relaxed), 1);
}

#[test]
fn a_wrong_length_is_an_error() {
    let shortened = Map::new(counting(&[9]), |_| Ok(chat(0, 3))).keeps_lengths();
    assert_fails(Windows::new(shortened, 4).unwrap().get(1), "given as 9, but it has 3");
}

#[test]
fn windows_overlap_by_one_token_and_keep_masks() {
    let data = || counting(&[0, 3, 0, 0, 1, 5, 0]);
    let full = Windows::new(data(), 3).unwrap();
    assert_eq!((rows(&full), full.left_out()), (vec![vec![0, 1, 2, 3], vec![3, 4, 5, 6]], 2));
    let all = Windows::with_remainder(data(), 3).unwrap();
    assert_eq!((rows(&all).pop(), all.left_out()), (Some(vec![6, 7, 8]), 0));

    let masked = Windows::new(corpus([chat(1, 1), chat(1, 1)]), 3).unwrap().get(0).unwrap();
    assert_eq!(marked(&masked), [(0, false), (1, true), (0, false), (1, true)]);
    assert_fails(Windows::new(data(), 9), "9 tokens, too few");
    assert_fails(Windows::new(data(), 0), "at least 1");
}

#[test]
fn windows_can_leave_out_the_loss_where_the_input_is_the_end_token() {
    let data = corpus([vec![5, 2], vec![6, 2], vec![7, 8, 2]].map(TokenSample::new));
    let windows = Windows::new(data, 3).unwrap().mask_after(2);
    let batch = TokenBatch::packed(&items(&windows)).unwrap();
    assert_eq!(batch.tokens(), [5, 2, 6, 2, 2, 7, 8, 2]);
    assert_eq!(batch.targets(), [Some(2), None, Some(2), None, None, Some(8), Some(2), None]);
}

/// A sample of the id 7, trained where `mask` has an `x`.
fn masked(mask: &str) -> TokenSample {
    TokenSample::with_mask(vec![7; mask.len()], mask.chars().map(|mark| mark == 'x').collect())
        .unwrap()
}

#[test]
fn answers_are_padded_with_trained_end_tokens() {
    // `E` is a trained end token, and `e` an untrained one.
    let cases = [
        (".x", ".xEE"),
        ("..xx", "..xx"),
        ("xxxxx", "xxxxxEEE"),
        (".x.x.", ".x.xEEEE"),
        (".x..", ".xEE"),
        (".......xx", ".......xxE"),
        (".......xxx", ".......xxx"),
        ("..", "..ee"),
        ("", ""),
    ];
    let data = corpus(cases.map(|(mask, _)| masked(mask)));
    let padded = EndPadded::new(data.clone(), 2, 4, 10).unwrap();
    assert_eq!((padded.length(0), padded.added()), (Some(4), 11));
    assert_eq!(data.loads.load(Ordering::Relaxed), 0);
    assert_eq!(rows(&padded).len(), cases.len());
    for (index, (sample, (_, expected))) in items(&padded).iter().zip(cases).enumerate() {
        let token =
            |mark| (if matches!(mark, 'E' | 'e') { 2 } else { 7 }, matches!(mark, 'E' | 'x'));
        assert_eq!(marked(sample), expected.chars().map(token).collect::<Vec<_>>(), "{expected}");
        for range in (0..=sample.len()).flat_map(|end| (0..=end).map(move |start| start..end)) {
            let any = range.clone().any(|at| sample.is_trained(at));
            assert_eq!(padded.any_trained(index, range.clone()), Some(any), "{expected} {range:?}");
        }
    }
}

#[test]
fn end_padding_refuses_what_it_cannot_pad() {
    assert_fails(EndPadded::new(counting(&[2, 9]), 2, 4, 8), "item 1 has 9 tokens");
    assert_fails(EndPadded::new(counting(&[2]), 2, 0, 8), "padded to is 0");
    assert_fails(EndPadded::new(counting(&[2]), 2, usize::MAX, usize::MAX), "must be from 1 to");
    assert_fails(EndPadded::new(InMemory::new([chat(1, 1)]), 2, 4, 8), "Measured");
    let grown = Map::new(counting(&[2]), |_| Ok(chat(0, 9))).keeps_lengths();
    assert_fails(EndPadded::new(grown, 2, 4, 8).unwrap().get(0), "given as 2, but it has 9");
}

#[test]
fn a_blend_starts_a_source_again_and_says_so() {
    let source = |first| InMemory::from_iter(first..first + 10);
    let sources = [(source(0), 0.0), (source(10), 0.001), (source(20), 0.999)];
    let blend = Blend::new(sources, 10_000).unwrap();
    let drawn = items(&blend);
    assert!(drawn.iter().copied().filter(|&item| item < 20).eq(10..20));
    assert!(drawn.into_iter().filter(|&item| item >= 20).eq((20..30).cycle().take(9990)));
    assert_eq!(
        blend.summary().to_string(),
        "source 0: 0 draws of 10 items (unused: 10); source 1: 10 draws of 10 items; \
         source 2: 9990 draws of 10 items (repeats: 9980)"
    );
}

#[test]
fn unusable_weights_are_refused() {
    let blend = |first, second| Blend::new([(counting(&[2]), first), (counting(&[]), second)], 5);
    assert_eq!(blend(3.0, 0.0).unwrap().summary().sources()[0].share(), 1.0);
    assert_fails(blend(-1.0, 0.0), "the weight of source 0 is -1");
    assert_fails(blend(f64::NAN, 0.0), "the weight of source 0 is NaN");
    assert_fails(blend(0.0, 0.0), "the sum of the weights is 0");
    assert_fails(blend(1.0, 1.0), "that source is empty");
    assert_fails(Blend::new([(counting(&[2]), 1.0)], usize::MAX), "does not fit in memory");
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn blends_match_megatron() {
    for case in golden("blending") {
        let list = |name| from_value::<Vec<usize>>(case[name].clone()).unwrap();
        let weights: Vec<f64> = from_value(case["weights"].clone()).unwrap();
        let mut expected: Vec<_> =
            list("dataset_index").into_iter().zip(list("dataset_sample_index")).collect();
        // Megatron draws from a source of weight 0.
        expected.retain(|&(source, _)| weights[source] > 0.0);
        let sources = weights.iter().enumerate().map(|(source, &weight)| {
            (InMemory::from_iter((0..100).map(|index| (source, index))), weight)
        });
        assert_eq!(items(&Blend::new(sources, expected.len()).unwrap()), expected, "{weights:?}");
    }
}

#[test]
#[ignore = "needs EMBERLOOM_TEST_DATA"]
fn windows_match_megatron() {
    for case in golden("sample_cutting") {
        let list = |name| from_value::<Vec<usize>>(case[name].clone()).unwrap();
        let data = Subset::indices(counting(&list("sequence_lengths")), list("document_order"));
        let data = data.unwrap();
        let documents = rows(&data);
        let cut = if case["drop_last"] == true { Windows::new } else { Windows::with_remainder };
        let windows = cut(data, from_value(case["seq_length"].clone()).unwrap()).unwrap();

        let cuts: Vec<(usize, usize)> = from_value(case["sample_index"].clone()).unwrap();
        let token = |(document, offset): (usize, usize)| documents[document][offset];
        assert_eq!(windows.len(), cuts.len() - 1);
        for (index, row) in rows(&windows).iter().enumerate() {
            assert_eq!(windows.origin(index), Some(cuts[index]));
            assert_eq!((row[0], row[row.len() - 1]), (token(cuts[index]), token(cuts[index + 1])));
        }
    }
}
