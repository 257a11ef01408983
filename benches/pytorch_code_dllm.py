"""The PyTorch baseline of `code_dllm`: Transformers' Qwen2 as a masked diffusion model of code.

It trains on full chunks alone. The noise is drawn before the clock starts, and logits are computed
for masked tokens alone.
"""

import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch
from pytorch_flops import Step, counted
from pytorch_head import head_loss
from pytorch_trainer import parse
from pytorch_training import flag_parser, full_groups, padded, runs_of_length, seed, train
from transformers import (
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    Qwen2Config,
    Qwen2ForCausalLM,
)

PAD = -1


class Batch(NamedTuple):
    ids: torch.Tensor
    attention_mask: torch.Tensor | None
    # For each masked token: its place in the flattened batch, its true id and its share of the ELBO.
    places: torch.Tensor
    targets: torch.Tensor
    weights: torch.Tensor


def full_chunks(
    files: list[Path], tokenizer: PreTrainedTokenizerBase, length: int
) -> Iterator[list[int]]:
    """The pieces of `length` tokens in each file, with the files in a random order."""
    for file in random.sample(files, len(files)):
        text = file.read_text(encoding="utf-8", errors="replace")
        ids = [*tokenizer(text, verbose=False)["input_ids"], tokenizer.eos_token_id]
        yield from full_groups(ids, length)


def noised(
    model: PreTrainedModel, run: Sequence[Sequence[int]], mask_id: int, device: str
) -> Step[Batch]:
    """Only a batch with padding gets an attention mask."""
    ids = padded(run, PAD)
    real = ids != PAD
    t = torch.rand(len(run), 1).clamp(0.002, 0.998).expand_as(ids)
    masked = real & (torch.rand(ids.shape) < t)
    batch = Batch(
        ids=ids.masked_fill(masked | ~real, mask_id).to(device),
        attention_mask=None if real.all() else real.to(device),
        places=masked.flatten().nonzero().flatten().to(device),
        targets=ids[masked].to(device),
        weights=(1 / (t[masked] * real.sum())).to(device),
    )
    return counted(batch, model, run, len(batch.targets))


def elbo(model: Qwen2ForCausalLM, batch: Batch) -> torch.Tensor:
    hidden = model.model(batch.ids, attention_mask=batch.attention_mask).last_hidden_state
    masked = hidden.flatten(0, 1).index_select(0, batch.places)
    return head_loss(masked, model.lm_head.weight, batch.targets, batch.weights)


def new_model(
    layers: int, width: int, heads: int, vocab_size: int, key_value_heads: int, mlp_width: int
) -> Qwen2ForCausalLM:
    config = Qwen2Config(
        num_hidden_layers=layers,
        hidden_size=width,
        intermediate_size=mlp_width,
        num_attention_heads=heads,
        num_key_value_heads=key_value_heads,
        vocab_size=vocab_size,
        tie_word_embeddings=True,
        use_cache=False,
    )
    config.update({"is_causal": False, "_attn_implementation": "sdpa"})
    return Qwen2ForCausalLM(config)


def main() -> None:
    parser = flag_parser(__doc__, "max-length", "layers", "width", "heads")
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="source files")
    parser.add_argument("--tokenizer", type=Path, required=True, help="code_dllm's OUT/model")
    flags = parse(parser)
    for file in flags.data:
        if not file.is_file():
            parser.error(f"{file} is not a file; name each source file")
    tokenizer = AutoTokenizer.from_pretrained(flags.tokenizer)
    if tokenizer.mask_token_id is None or tokenizer.eos_token_id is None:
        parser.error(f"the tokenizer in {flags.tokenizer} needs a mask_token and an eos_token")

    seed()
    key_value_heads, mlp_width = max(flags.heads // 2, 1), 4 * flags.width
    model = new_model(
        flags.layers, flags.width, flags.heads, len(tokenizer), key_value_heads, mlp_width
    )
    chunks = full_chunks(flags.data, tokenizer, flags.max_length)
    enough = islice(chunks, flags.steps * flags.tokens_per_step // flags.max_length)
    runs = runs_of_length(flags.max_length, enough, flags)
    steps = [noised(model, run, tokenizer.mask_token_id, flags.device) for run in runs]
    train(model, steps, partial(elbo, model), flags)


if __name__ == "__main__":
    main()
