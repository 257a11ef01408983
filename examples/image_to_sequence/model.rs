//! The model: a convolutional encoder and a transformer decoder, from Burn's own layers.

use emberloom::Result;
use emberloom::burn::module::Module;
use emberloom::burn::nn::attention::generate_autoregressive_mask;
use emberloom::burn::nn::conv::{Conv2d, Conv2dConfig};
use emberloom::burn::nn::transformer::{
    TransformerDecoder, TransformerDecoderConfig, TransformerDecoderInput,
};
use emberloom::burn::nn::{
    Embedding, EmbeddingConfig, LayerNorm, LayerNormConfig, Linear, LinearConfig,
};
use emberloom::burn::tensor::activation::relu;
use emberloom::burn::tensor::{Bool, Device, Int, TensorData};
use emberloom::burn::{self, Tensor};
use emberloom::padding::{PaddedImages, PaddedSequences};

use crate::scores::{
    MOST_INPUTS, MOST_NOTES, MOST_STAVES, NOTE_WIDTH, STAVE_HEIGHT, VOCABULARY, WHITE,
};

/// The pixels in one cell of the encoder's output, down and across.
pub(crate) const STRIDE: [usize; 2] = [STAVE_HEIGHT, NOTE_WIDTH];
const PATCH: usize = 4;
const CHANNELS: usize = 16;
const WIDTH: usize = 64;

#[derive(Module, Debug)]
pub(crate) struct Reader {
    patches: Conv2d,
    cells: Conv2d,
    cell_norm: LayerNorm,
    rows: Embedding,
    columns: Embedding,
    tokens: Embedding,
    positions: Embedding,
    decoder: TransformerDecoder,
    output_norm: LayerNorm,
    output: Linear,
}

impl Reader {
    /// Burn makes the weights at their first use, by which time the learner has seeded it.
    pub(crate) fn new(device: &Device) -> Self {
        // The kernels do not overlap, so no cell sees the padding beside it.
        let tiles =
            |channels, size| Conv2dConfig::new(channels, size).with_stride(size).init(device);
        let embedding = |count| EmbeddingConfig::new(count, WIDTH).init(device);
        Self {
            patches: tiles([1, CHANNELS], [PATCH; 2]),
            cells: tiles([CHANNELS, WIDTH], STRIDE.map(|pixels| pixels / PATCH)),
            cell_norm: LayerNormConfig::new(WIDTH).init(device),
            rows: embedding(MOST_STAVES),
            columns: embedding(MOST_NOTES + 1),
            tokens: embedding(VOCABULARY),
            positions: embedding(MOST_INPUTS),
            decoder: TransformerDecoderConfig::new(WIDTH, 2 * WIDTH, 4, 2)
                .with_norm_first(true)
                .with_dropout(0.0)
                .init(device),
            output_norm: LayerNormConfig::new(WIDTH).init(device),
            output: LinearConfig::new(WIDTH, VOCABULARY).init(device),
        }
    }

    /// The logits of the token after each of `inputs`: `[scores, length, VOCABULARY]`.
    pub(crate) fn forward(
        &self,
        images: &PaddedImages,
        inputs: &PaddedSequences,
        device: &Device,
    ) -> Result<Tensor<3>> {
        let memory = self.encode(images, device);
        let [count, cells, _] = memory.dims();
        let real = TensorData::new(images.feature_mask(STRIDE)?, [count, cells]);

        let [_, length] = inputs.shape();
        let hidden = self.tokens.forward(ids(inputs, device)) + first(&self.positions, length);
        // Padding comes last in a row, so the causal mask hides it from every real token.
        let input = TransformerDecoderInput::new(hidden, memory)
            .target_mask_attn(generate_autoregressive_mask(count, length, device))
            .memory_mask_pad(Tensor::<2, Bool>::from_data(real, device).bool_not());
        Ok(self.output.forward(self.output_norm.forward(self.decoder.forward(input))))
    }

    /// `[scores, cells, WIDTH]`, row by row.
    fn encode(&self, images: &PaddedImages, device: &Device) -> Tensor<3> {
        let pixels = TensorData::new(images.pixels().to_vec(), images.shape());
        let ink = -Tensor::<4>::from_data(pixels, device) + WHITE;
        let features = self.cells.forward(relu(self.patches.forward(ink)));
        let [count, _, rows, columns] = features.dims();
        let features = features.reshape([count, WIDTH, rows * columns]).swap_dims(1, 2);
        // By row and column: a cell's index in the flat canvas depends on the widest batch-mate.
        let places = first(&self.rows, rows).swap_dims(0, 1) + first(&self.columns, columns);
        self.cell_norm.forward(features) + places.reshape([1, rows * columns, WIDTH])
    }
}

/// The first `count` vectors of `embedding`: `[1, count, WIDTH]`.
fn first(embedding: &Embedding, count: usize) -> Tensor<3> {
    embedding.weight.val().narrow(0, 0, count).reshape([1, count, WIDTH])
}

/// `[scores, length]`.
pub(crate) fn ids(sequences: &PaddedSequences, device: &Device) -> Tensor<2, Int> {
    Tensor::from_data(TensorData::new(sequences.values().to_vec(), sequences.shape()), device)
}
