//! Fields are named as in Transformers, but projections of one input are joined into one matrix.

mod config;
mod hf;
mod rope;

use burn::Tensor;
use burn::module::{Module, Param};
use emberloom_compute::Footprint;
use emberloom_compute::kernels::{Activation, Heads, Rotation};
use emberloom_core::{Result, Settings};

pub use self::config::LlamaConfig;
pub use self::rope::RopeScaling;
use crate::init::{DEVIATION, Init, residual_deviation};
use crate::layers::{Embedding, Linear, mlp};
use crate::{LanguageModel, Pass, Prediction};

/// Llama or Qwen2: RMSNorm, rotary positions, grouped-query attention and SwiGLU, with no dropout.
///
/// Make one with [`LlamaConfig::init`], or load one with [`HfModel::load`](crate::HfModel::load).
#[derive(Module, Debug)]
pub struct Llama {
    embed_tokens: Embedding,
    layers: Vec<Block>,
    norm: Norm,
    lm_head: Option<Embedding>,
    #[module(skip)]
    pub(crate) config: LlamaConfig,
}

impl Llama {
    fn new(config: LlamaConfig, init: Init<'_>) -> Self {
        let table = |name| init.part(name).embedding(config.vocab_size, config.width);
        let block = |layer| Block::new(&config, init.part(&format!("layers.{layer}")));
        Self {
            embed_tokens: table("embed_tokens"),
            layers: (0..config.layers).map(block).collect(),
            norm: Norm { weight: init.constant(config.width, 1.0) },
            lm_head: (!config.tied).then(|| table("lm_head")),
            config,
        }
    }

    /// The model's shape.
    pub fn config(&self) -> &LlamaConfig {
        &self.config
    }

    pub(crate) fn grown(mut self, vocab_size: usize) -> Self {
        self.config.vocab_size = vocab_size;
        let lm_head = self.lm_head.map(|head| head.grown(vocab_size));
        Self { embed_tokens: self.embed_tokens.grown(vocab_size), lm_head, ..self }
    }
}

impl LanguageModel for Llama {
    fn hidden(&self, pass: &mut Pass<'_>) -> Result<Tensor<2>> {
        let (config, kernels) = (&self.config, pass.kernels().clone());
        let hidden = kernels.embedding(self.embed_tokens.weight.val(), pass.tokens(), None)?;
        let frequencies = rope::frequencies(
            config.columns_per_head(),
            config.rope_base,
            config.rope_scaling.as_ref(),
        );
        let rotation = kernels.rotation(pass.positions(), &frequencies, &hidden.device())?;
        let (heads, epsilon) = (config.all_heads(), config.norm_epsilon);
        let hidden =
            pass.blocks(&self.layers, kernels.lowered(hidden), move |block, pass, hidden| {
                block.forward(pass, hidden, heads, &rotation, epsilon)
            })?;
        kernels.rms_norm(hidden, self.norm.weight.val(), epsilon)
    }

    fn output_weight(&self) -> Tensor<2> {
        self.lm_head.as_ref().unwrap_or(&self.embed_tokens).weight.val()
    }

    fn max_length(&self) -> usize {
        self.config.max_length
    }

    fn prediction(&self) -> Prediction {
        self.config.prediction
    }

    fn settings(&self) -> Settings {
        Settings::new().with("llama", &self.config)
    }

    fn footprint(&self) -> Option<Footprint> {
        let (config, visibility) = (&self.config, self.prediction().visibility());
        let blocks = Footprint::transformer(config.layers, config.width, config.vocab_size)
            .attention(config.all_heads(), config.columns_per_head(), visibility);
        Some(blocks.mlp(config.inner_width(), Activation::SwiGlu))
    }

    fn drops_unread_rows(&self) -> bool {
        true
    }
}

#[derive(Module, Debug)]
struct Block {
    input_layernorm: Norm,
    self_attn: Attention,
    post_attention_layernorm: Norm,
    mlp: Mlp,
}

#[derive(Module, Debug)]
struct Attention {
    qkv_proj: Linear,
    o_proj: Linear,
}

#[derive(Module, Debug)]
struct Mlp {
    gate_up_proj: Linear,
    down_proj: Linear,
}

#[derive(Module, Debug)]
struct Norm {
    weight: Param<Tensor<1>>,
}

impl Block {
    fn new(config: &LlamaConfig, init: Init<'_>) -> Self {
        let (width, inner, qkv) = (config.width, config.inner_width(), config.qkv_widths());
        let ([qkv_bias, output_bias, mlp_bias], residual) =
            (config.biases(), residual_deviation(config.layers));
        let norm = || Norm { weight: init.constant(width, 1.0) };
        Self {
            input_layernorm: norm(),
            self_attn: Attention {
                qkv_proj: init.part("qkv_proj").linear(
                    [width, qkv.iter().sum()],
                    DEVIATION,
                    qkv_bias,
                ),
                o_proj: init.part("o_proj").linear([qkv[0], width], residual, output_bias),
            },
            post_attention_layernorm: norm(),
            mlp: Mlp {
                gate_up_proj: init.part("gate_up_proj").linear(
                    [width, 2 * inner],
                    DEVIATION,
                    mlp_bias,
                ),
                down_proj: init.part("down_proj").linear([inner, width], residual, mlp_bias),
            },
        }
    }

    /// From `[rows, width]` to `[rows, width]`.
    fn forward(
        &self,
        pass: &mut Pass<'_>,
        hidden: Tensor<2>,
        heads: Heads,
        rotation: &Rotation,
        epsilon: f64,
    ) -> Result<Tensor<2>> {
        let kernels = &pass.kernels().clone();
        let normed = |norm: &Norm, hidden: &Tensor<2>| {
            kernels.rms_norm(hidden.clone(), norm.weight.val(), epsilon)
        };
        let qkv = self.self_attn.qkv_proj.forward(
            kernels,
            normed(&self.input_layernorm, &hidden)?,
            None,
        )?;
        let (mixed, hidden) =
            pass.attention_beside(kernels.rope(qkv, heads, rotation)?, heads, hidden)?;
        let hidden = self.self_attn.o_proj.forward(kernels, mixed, Some(hidden))?;
        let input = normed(&self.post_attention_layernorm, &hidden)?;
        mlp(
            kernels,
            [&self.mlp.gate_up_proj, &self.mlp.down_proj],
            Activation::SwiGlu,
            input,
            hidden,
        )
    }
}
