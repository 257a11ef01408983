//! Fields are named as in Transformers, so a parameter's path is its name in an export.

mod config;
mod hf;

use burn::Tensor;
use burn::module::{Module, Param};
use emberloom_compute::Footprint;
use emberloom_compute::kernels::{Activation, Kernels};
use emberloom_core::{Result, Settings};

pub use self::config::Gpt2Config;
use crate::init::{DEVIATION, Init, residual_deviation};
use crate::layers::{Embedding, Linear, mlp};
use crate::{LanguageModel, Pass, Prediction};

/// GPT-2, with learned positions, tied embeddings and no dropout.
///
/// Make one with [`Gpt2Config::init`], or load one with [`HfModel::load`](crate::HfModel::load).
#[derive(Module, Debug)]
pub struct Gpt2 {
    wte: Embedding,
    wpe: Embedding,
    h: Vec<Block>,
    ln_f: Norm,
    #[module(skip)]
    pub(crate) config: Gpt2Config,
}

impl Gpt2 {
    fn new(config: Gpt2Config, init: Init<'_>) -> Self {
        let table = |name, rows| init.part(name).embedding(rows, config.width);
        Self {
            wte: table("wte", config.vocab_size),
            wpe: table("wpe", config.max_length),
            h: (0..config.layers)
                .map(|layer| Block::new(&config, init.part(&format!("h.{layer}"))))
                .collect(),
            ln_f: Norm::new(config.width, init),
            config,
        }
    }

    /// The model's shape.
    pub fn config(&self) -> &Gpt2Config {
        &self.config
    }

    pub(crate) fn grown(mut self, vocab_size: usize) -> Self {
        self.config.vocab_size = vocab_size;
        Self { wte: self.wte.grown(vocab_size), ..self }
    }
}

impl LanguageModel for Gpt2 {
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        let tokens = pass.kernels().embedding(self.wte.weight.val(), pass.tokens(), None)?;
        let hidden =
            pass.kernels().embedding(self.wpe.weight.val(), pass.positions(), Some(tokens))?;
        let hidden = pass.kernels().lowered(hidden);
        let (heads, epsilon) = (self.config.heads, self.config.epsilon());
        let hidden = pass.blocks(&self.h, hidden, move |block, pass, hidden| {
            block.forward(pass, hidden, heads, epsilon)
        })?;
        self.ln_f.forward(pass.kernels(), hidden, epsilon)
    }

    fn output_weight(&self) -> Tensor<2> {
        self.wte.weight.val()
    }

    fn max_length(&self) -> usize {
        self.config.max_length
    }

    fn prediction(&self) -> Prediction {
        self.config.prediction.unwrap_or_default()
    }

    fn settings(&self) -> Settings {
        Settings::new().with("gpt2", &self.config)
    }

    fn footprint(&self) -> Option<Footprint> {
        let Gpt2Config { layers, width, vocab_size, heads, .. } = self.config;
        let blocks = Footprint::transformer(layers, width, vocab_size).attention(
            heads,
            width / heads,
            self.prediction().visibility(),
        );
        Some(blocks.mlp(self.config.inner_width(), Activation::Gelu))
    }

    fn drops_unread_rows(&self) -> bool {
        true
    }
}

#[derive(Module, Debug)]
struct Block {
    ln_1: Norm,
    attn: Attention,
    ln_2: Norm,
    mlp: Mlp,
}

#[derive(Module, Debug)]
struct Attention {
    c_attn: Linear,
    c_proj: Linear,
}

#[derive(Module, Debug)]
struct Mlp {
    c_fc: Linear,
    c_proj: Linear,
}

impl Block {
    fn new(config: &Gpt2Config, init: Init<'_>) -> Self {
        let (width, inner) = (config.width, config.inner_width());
        let linear = |name, shape, deviation| init.part(name).linear(shape, deviation, true);
        let residual = residual_deviation(config.layers);
        Self {
            ln_1: Norm::new(width, init),
            attn: Attention {
                c_attn: linear("attn.c_attn", [width, 3 * width], DEVIATION),
                c_proj: linear("attn.c_proj", [width, width], residual),
            },
            ln_2: Norm::new(width, init),
            mlp: Mlp {
                c_fc: linear("mlp.c_fc", [width, inner], DEVIATION),
                c_proj: linear("mlp.c_proj", [inner, width], residual),
            },
        }
    }

    /// From `[rows, width]` to `[rows, width]`.
    fn forward(
        &self,
        pass: &mut Pass<'_>,
        hidden: Tensor<2>,
        heads: usize,
        epsilon: f64,
    ) -> Result<Tensor<2>> {
        let kernels = &pass.kernels().clone();
        let normed =
            |norm: &Norm, hidden: &Tensor<2>| norm.forward(kernels, hidden.clone(), epsilon);
        let qkv = self.attn.c_attn.forward(kernels, normed(&self.ln_1, &hidden)?, None)?;
        let (mixed, hidden) = pass.attention_beside(qkv, heads.into(), hidden)?;
        let hidden = self.attn.c_proj.forward(kernels, mixed, Some(hidden))?;
        let layers = [&self.mlp.c_fc, &self.mlp.c_proj];
        mlp(kernels, layers, Activation::Gelu, normed(&self.ln_2, &hidden)?, hidden)
    }
}

#[derive(Module, Debug)]
struct Norm {
    weight: Param<Tensor<1>>,
    bias: Param<Tensor<1>>,
}

impl Norm {
    fn new(width: usize, init: Init<'_>) -> Self {
        Self { weight: init.constant(width, 1.0), bias: init.constant(width, 0.0) }
    }

    fn forward(&self, kernels: &Kernels, input: Tensor<2>, epsilon: f64) -> Result<Tensor<2>> {
        kernels.layer_norm(input, self.weight.val(), self.bias.val(), epsilon)
    }
}
