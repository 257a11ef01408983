use emberloom_core::{Error, Result};

use super::Image;
use super::padded_size::{PadTo, filled};

/// The images of a batch, each at the top left of a canvas of one size.
///
/// ```
/// # use emberloom_data::{Image, PadTo, PaddedImages};
/// let wide = Image::new(vec![0.1, 0.2], [1, 1, 2])?;
/// let tall = Image::new(vec![0.3, 0.4], [1, 2, 1])?;
/// let images = PaddedImages::new([&wide, &tall], 1.0, [PadTo::Longest; 2])?;
/// assert_eq!(images.pixels(), [0.1, 0.2, 1.0, 1.0, 0.3, 1.0, 0.4, 1.0]);
/// assert_eq!(images.sizes(), [[1, 2], [2, 1]]);
/// # Ok::<(), emberloom_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PaddedImages {
    pixels: Vec<f32>,
    shape: [usize; 4],
    sizes: Vec<[usize; 2]>,
}

impl PaddedImages {
    /// Pads `images` with `background`, to a height and a width that follow `pad_to` in that order.
    pub fn new<'a>(
        images: impl IntoIterator<Item = &'a Image>,
        background: f32,
        pad_to: [PadTo; 2],
    ) -> Result<Self> {
        let images: Vec<&Image> = images.into_iter().collect();
        let along = |axis: usize| images.iter().map(move |image| image.shape()[axis]);
        let channels = along(0).next().unwrap_or(0);
        if let Some(other) = along(0).find(|&other| other != channels) {
            return Err(Error::data(format!(
                "a batch has images of {channels} and of {other} channels; convert them to one kind"
            )));
        }
        let height = pad_to[0].size("height", along(1))?;
        let width = pad_to[1].size("width", along(2))?;
        let shape = [images.len(), channels, height, width];
        let sizes: Vec<[usize; 2]> = along(1).zip(along(2)).map(Into::into).collect();

        let mut pixels = filled(&shape, background)?;
        for (index, (image, &[rows, columns])) in images.iter().zip(&sizes).enumerate() {
            for (line, values) in image.pixels().chunks_exact(columns).enumerate() {
                let (plane, row) = (index * channels + line / rows, line % rows);
                pixels[(plane * height + row) * width..][..columns].copy_from_slice(values);
            }
        }
        Ok(Self { pixels, shape, sizes })
    }

    /// The values: `[images, channels, height, width]`.
    pub fn pixels(&self) -> &[f32] {
        &self.pixels
    }

    /// `[images, channels, height, width]`.
    pub fn shape(&self) -> [usize; 4] {
        self.shape
    }

    /// The true `[height, width]` of each image.
    pub fn sizes(&self) -> &[[usize; 2]] {
        &self.sizes
    }

    /// True for a pixel of an image and false for padding: `[images, height, width]`.
    pub fn mask(&self) -> Vec<bool> {
        self.cells([1, 1])
    }

    /// The mask of an encoder's output, in which a cell covers `stride` pixels, down and across.
    ///
    /// A cell is true if it covers any pixel of its image. The shape is
    /// `[images, height.div_ceil(stride[0]), width.div_ceil(stride[1])]`.
    pub fn feature_mask(&self, stride: [usize; 2]) -> Result<Vec<bool>> {
        if stride.contains(&0) {
            let problem = "it must be at least 1 each way";
            return Err(Error::setting("the stride", format_args!("{stride:?}"), problem));
        }
        Ok(self.cells(stride))
    }

    fn cells(&self, [down, across]: [usize; 2]) -> Vec<bool> {
        let [_, _, height, width] = self.shape;
        let mut mask = Vec::new();
        for &[rows, columns] in &self.sizes {
            for y in (0..height).step_by(down) {
                mask.extend((0..width).step_by(across).map(|x| y < rows && x < columns));
            }
        }
        mask
    }
}
