use emberloom_core::{Error, Result};

/// The pixels of one image, channel by channel and row by row.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pixels: Vec<f32>,
    shape: [usize; 3],
}

impl Image {
    /// An image whose `shape` is `[channels, height, width]`, each at least 1.
    pub fn new(pixels: Vec<f32>, shape: [usize; 3]) -> Result<Self> {
        if shape.contains(&0) {
            return Err(Error::data(format!("an image has the shape {shape:?}, which is empty")));
        }
        if shape.into_iter().try_fold(1, usize::checked_mul) != Some(pixels.len()) {
            let count = pixels.len();
            return Err(Error::data(format!(
                "an image has {count} values, but its channels, height and width are {shape:?}"
            )));
        }
        Ok(Self { pixels, shape })
    }

    /// The values: `[channels, height, width]`.
    pub fn pixels(&self) -> &[f32] {
        &self.pixels
    }

    /// `[channels, height, width]`.
    pub fn shape(&self) -> [usize; 3] {
        self.shape
    }
}
