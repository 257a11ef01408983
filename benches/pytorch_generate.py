"""The baseline of sampling molecules: Transformers' `generate` on the CPU, with its KV cache.

It times each precision with each kind of cache and batch size, after loading and a short warm-up.
"""

import argparse
import time
from itertools import product
from pathlib import Path

import torch
from pytorch_gpt2 import FUSED_GELU
from pytorch_trainer import TYPES
from pytorch_training import seed
from transformers import AutoTokenizer, GPT2LMHeadModel

CACHES = ["dynamic", "static"]
WARMUP_LENGTH = 4


@torch.inference_mode()
def generate(
    model: GPT2LMHeadModel, count: int, batch_size: int, max_length: int | None = None
) -> list[list[int]]:
    """The ids between the start and the end of `count` samples, at temperature 1."""
    start, end = model.config.bos_token_id, model.config.eos_token_id
    rows: list[list[int]] = []
    for prompts in torch.tensor([[start]]).expand(count, 1).split(batch_size):
        rows += model.generate(
            prompts,
            attention_mask=torch.ones_like(prompts),
            do_sample=True,
            top_k=0,
            use_cache=True,
            max_length=max_length or model.config.n_positions,
            pad_token_id=end,
        ).tolist()
    return [row[1 : row.index(end) if end in row else None] for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="smiles_gpt's OUT/model")
    parser.add_argument("--precisions", nargs="+", choices=list(TYPES), required=True)
    parser.add_argument("--caches", nargs="+", choices=CACHES, default=CACHES)
    parser.add_argument("--batch-sizes", nargs="+", type=int, required=True)
    parser.add_argument("--samples", type=int, help="one batch, by default")
    flags = parser.parse_args()

    seed()
    tokenizer = AutoTokenizer.from_pretrained(flags.model)
    for precision in flags.precisions:
        model = GPT2LMHeadModel.from_pretrained(
            flags.model, dtype=TYPES[precision], activation_function=FUSED_GELU
        )
        for cache, size in product(flags.caches, flags.batch_sizes):
            model.generation_config.cache_implementation = cache
            generate(model, size, size, WARMUP_LENGTH)
            began = time.perf_counter()
            molecules = tokenizer.batch_decode(generate(model, flags.samples or size, size))
            seconds = time.perf_counter() - began
            setting = f"--precisions={precision} --caches={cache} --batch-sizes={size}"
            print(f"generated {len(molecules)} molecules in {seconds:.3f} s with {setting}")


if __name__ == "__main__":
    main()
