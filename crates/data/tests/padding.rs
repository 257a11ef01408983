//! Padding of token batches, of sequences and of images.

use emberloom_core::{CollateContext, Collator, Result, Seed, TokenBatch};
use emberloom_data::{Image, PadTo, PaddedImages, PaddedSequences, PaddingCollator};
use proptest::collection::vec;
use proptest::prelude::*;

/// Two samples that end in 2, which is also the pad.
fn collate(pad_to: PadTo) -> Result<TokenBatch> {
    let samples = vec![vec![5, 2].into(), vec![5, 6, 7, 8, 2].into()];
    let context = CollateContext::new(Seed::new(0), vec![0, 1]);
    PaddingCollator::new(2).pad_to(pad_to).collate(samples, &context)
}

/// An image in which no value is 0 or occurs twice.
fn image(shape: [usize; 3]) -> Image {
    Image::new((1..=shape.iter().product()).map(|value: usize| value as f32).collect(), shape)
        .unwrap()
}

#[test]
fn the_padded_length_changes_no_target() -> Result<()> {
    for (pad_to, length) in [
        (PadTo::Longest, 5),
        (PadTo::Multiple(4), 8),
        (PadTo::Multiple(5), 5),
        (PadTo::AtLeast(3), 5),
        (PadTo::AtLeast(7), 7),
        (PadTo::Fixed(5), 5),
        (PadTo::Fixed(64), 64),
    ] {
        let batch = collate(pad_to)?;
        assert_eq!(batch.spans().ranges(), [0..2, length..length + 5], "{pad_to:?}");
        assert_eq!(batch.tokens().len(), 2 * length);
        assert_eq!(batch.targets().iter().flatten().collect::<Vec<_>>(), [&2, &6, &7, &8, &2]);
    }
    Ok(())
}

#[test]
fn a_size_that_cannot_be_used_is_refused_by_name() {
    for (pad_to, expected) in [
        (PadTo::Fixed(4), "the fixed length is 4, but a sample's length is 5"),
        (PadTo::Multiple(0), "is 0, but it must be at least 1"),
        (PadTo::Multiple(usize::MAX), "the limit is 2147483647"),
        (PadTo::Fixed(usize::MAX), "the limit is 2147483647"),
    ] {
        let sequences = PaddedSequences::new([vec![1; 2], vec![1; 5]], 0, pad_to);
        for error in [collate(pad_to).unwrap_err(), sequences.unwrap_err()] {
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
    let error = TokenBatch::padded_to(&[vec![1, 2].into()], 0, 1).unwrap_err();
    assert_eq!(error.to_string(), "the padded length is 1, but a sample has 2 tokens");
}

#[test]
fn bad_images_are_refused_by_name() {
    let (grey, colour) = (image([1, 2, 3]), image([3, 2, 3]));
    let pad = |images: &[&Image], pad_to| PaddedImages::new(images.iter().copied(), 0.0, pad_to);
    let longest = [PadTo::Longest; 2];
    for (error, expected) in [
        (Image::new(vec![0.0; 5], [1, 2, 3]).err(), "has 5 values"),
        (Image::new(vec![0.0], [usize::MAX; 3]).err(), "has 1 values"),
        (Image::new(vec![], [1, 0, 3]).err(), "is empty"),
        (pad(&[&grey, &colour], longest).err(), "of 1 and of 3 channels"),
        (pad(&[&grey], [PadTo::Fixed(1), PadTo::Longest]).err(), "the fixed height is 1"),
        (pad(&[&grey], [PadTo::Fixed(2); 2]).err(), "the fixed width is 2"),
        (pad(&[&grey], [PadTo::Fixed(usize::MAX); 2]).err(), "the limit is"),
        (pad(&[&grey], longest).unwrap().feature_mask([0, 1]).err(), "the stride is [0, 1]"),
    ] {
        let error = error.expect(expected).to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_cell_is_real_if_any_of_its_pixels_is() -> Result<()> {
    let images = [image([1, 17, 16]), image([1, 16, 33])];
    let padded = PaddedImages::new(&images, 1.0, [PadTo::Longest; 2])?;
    let cells: Vec<u8> = padded.feature_mask([16, 16])?.into_iter().map(u8::from).collect();
    assert_eq!(cells, [[1, 0, 0], [1, 0, 0], [1, 1, 1], [0, 0, 0]].concat());
    Ok(())
}

#[test]
fn a_canvas_can_have_a_least_size() -> Result<()> {
    let pad_to = [PadTo::AtLeast(256), PadTo::AtLeast(128)];
    assert_eq!(PaddedImages::new([&image([1, 40, 300])], 1.0, pad_to)?.shape(), [1, 1, 256, 300]);
    Ok(())
}

proptest! {
    #[test]
    fn the_mask_gives_back_the_sequences(rows in vec(vec(0..3i64, 0..9), 0..5), n in 1..5usize) {
        let padded = PaddedSequences::new(&rows, 0, PadTo::Multiple(n)).unwrap();
        let [count, length] = padded.shape();
        prop_assert_eq!((count * length, length % n), (padded.values().len(), 0));
        prop_assert_eq!(padded.lengths(), rows.iter().map(Vec::len).collect::<Vec<_>>());
        let real = padded.values().iter().zip(padded.mask()).filter(|(_, real)| *real);
        prop_assert_eq!(real.map(|(value, _)| *value).collect::<Vec<_>>(), rows.concat());
    }

    #[test]
    fn each_pixel_keeps_its_place(sizes in vec([1..6usize, 1..6usize], 0..4), c in 1..4usize) {
        let images: Vec<Image> = sizes.iter().map(|&[h, w]| image([c, h, w])).collect();
        let padded = PaddedImages::new(&images, 0.0, [PadTo::Multiple(2), PadTo::Fixed(7)]).unwrap();
        prop_assert_eq!(padded.sizes(), &sizes);
        let ([_, _, height, width], mask) = (padded.shape(), padded.mask());
        for (at, &value) in padded.pixels().iter().enumerate() {
            let (plane, y, x) = (at / (height * width), at / width % height, at % width);
            let [h, w] = sizes[plane / c];
            let real = y < h && x < w;
            let expected = if real { (plane % c * h + y) * w + x + 1 } else { 0 };
            prop_assert_eq!(value, expected as f32);
            prop_assert_eq!(mask[(plane / c * height + y) * width + x], real);
        }
    }
}
