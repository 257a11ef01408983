//! Fields are named as in Transformers, so a parameter's path is its name in an export.

mod config;
mod export;

use burn::Tensor;
use burn::module::{Module, Param};
use emberloom_compute::kernels::Kernels;
use emberloom_core::{Result, Settings};

pub use self::config::Gpt2Config;
use crate::init::Init;
use crate::{LanguageModel, Pass};

const NORM_EPSILON: f64 = 1e-5;
const INITIAL_DEVIATION: f64 = 0.02;

/// GPT-2, with learned positions, tied embeddings, an MLP of 4 times the width, and no dropout.
///
/// Make one with [`Gpt2Config::init`].
#[derive(Module, Debug)]
pub struct Gpt2 {
    wte: Embedding,
    wpe: Embedding,
    h: Vec<Block>,
    ln_f: Norm,
    #[module(skip)]
    config: Gpt2Config,
}

impl Gpt2 {
    fn new(config: Gpt2Config, init: Init<'_>) -> Self {
        let table = |name, rows| Embedding {
            weight: init.part(name).normal([rows, config.width], INITIAL_DEVIATION),
        };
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
}

impl LanguageModel for Gpt2 {
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        let tokens = pass.kernels().embedding(self.wte.weight.val(), pass.tokens(), None)?;
        let mut hidden =
            pass.kernels().embedding(self.wpe.weight.val(), pass.positions(), Some(tokens))?;
        for block in &self.h {
            hidden = block.forward(pass, hidden, self.config.heads)?;
        }
        self.ln_f.forward(pass.kernels(), hidden)
    }

    fn output_weight(&self) -> Tensor<2> {
        self.wte.weight.val()
    }

    fn max_length(&self) -> usize {
        self.config.max_length
    }

    fn settings(&self) -> Settings {
        Settings::new().with("gpt2", &self.config)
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
        let width = config.width;
        let linear = |name, shape: [usize; 2], deviation| Linear {
            weight: init.part(name).normal(shape, deviation),
            bias: init.constant(shape[1], 0.0),
        };
        // What is added to the residual stream starts smaller, so that it does not grow with depth.
        let residual_deviation = INITIAL_DEVIATION / (2.0 * config.layers as f64).sqrt();
        Self {
            ln_1: Norm::new(width, init),
            attn: Attention {
                c_attn: linear("attn.c_attn", [width, 3 * width], INITIAL_DEVIATION),
                c_proj: linear("attn.c_proj", [width, width], residual_deviation),
            },
            ln_2: Norm::new(width, init),
            mlp: Mlp {
                c_fc: linear("mlp.c_fc", [width, 4 * width], INITIAL_DEVIATION),
                c_proj: linear("mlp.c_proj", [4 * width, width], residual_deviation),
            },
        }
    }

    /// From `[rows, width]` to `[rows, width]`.
    fn forward(&self, pass: &mut Pass<'_>, hidden: Tensor<2>, heads: usize) -> Result<Tensor<2>> {
        let kernels = &pass.kernels().clone();
        let qkv =
            self.attn.c_attn.forward(kernels, self.ln_1.forward(kernels, hidden.clone())?, None)?;
        let hidden =
            self.attn.c_proj.forward(kernels, pass.attention(qkv, heads)?, Some(hidden))?;
        let inner =
            self.mlp.c_fc.forward(kernels, self.ln_2.forward(kernels, hidden.clone())?, None)?;
        self.mlp.c_proj.forward(kernels, kernels.gelu(inner)?, Some(hidden))
    }
}

#[derive(Module, Debug)]
struct Embedding {
    /// `[entries, width]`.
    weight: Param<Tensor<2>>,
}

#[derive(Module, Debug)]
struct Linear {
    /// `[inputs, outputs]`, as GPT-2 stores it.
    weight: Param<Tensor<2>>,
    bias: Param<Tensor<1>>,
}

impl Linear {
    fn forward(
        &self,
        kernels: &Kernels,
        input: Tensor<2>,
        residual: Option<Tensor<2>>,
    ) -> Result<Tensor<2>> {
        kernels.linear(input, self.weight.val(), Some(self.bias.val()), residual)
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

    fn forward(&self, kernels: &Kernels, input: Tensor<2>) -> Result<Tensor<2>> {
        kernels.layer_norm(input, self.weight.val(), self.bias.val(), NORM_EPSILON)
    }
}
