"""The PyTorch baseline of `smiles_gpt`: Transformers' GPT-2, on molecules of equal lengths."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from pytorch_flops import counted
from pytorch_molecules import END, START, tokenize
from pytorch_trainer import parse
from pytorch_training import flag_parser, runs_of_length, seed, train, typical_length
from transformers import GPT2Config, GPT2LMHeadModel

# GPT-2's own activation takes several kernels. This is the same function in one.
FUSED_GELU = "gelu_pytorch_tanh"
# More would only add to the baseline's memory.
MOLECULES_READ = 100_000


def collate(run: Sequence[Sequence[int]], device: str) -> torch.Tensor:
    """A byte for each id, so that a whole epoch's batches can be held."""
    ids = torch.frombuffer(bytearray().join(map(bytes, run)), dtype=torch.uint8)
    return ids.view(len(run), -1).to(device)


def next_token_loss(model: GPT2LMHeadModel, batch: torch.Tensor) -> torch.Tensor:
    """The last token predicts nothing, so the model is spared it."""
    ids = batch.long()
    logits = model(ids[:, :-1]).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())


def new_model(
    layers: int, width: int, heads: int, vocab_size: int, max_length: int
) -> GPT2LMHeadModel:
    config = GPT2Config(
        n_layer=layers,
        n_embd=width,
        n_head=heads,
        vocab_size=vocab_size,
        n_positions=max_length,
        bos_token_id=START,
        eos_token_id=END,
        attn_pdrop=0.0,
        embd_pdrop=0.0,
        resid_pdrop=0.0,
        use_cache=False,
        activation_function=FUSED_GELU,
    )
    return GPT2LMHeadModel(config)


def main() -> None:
    parser = flag_parser(__doc__, "layers", "width", "heads")
    parser.add_argument("--data", type=Path, required=True)
    flags = parse(parser)

    seed()
    molecules, tokens = tokenize(flags.data, MOLECULES_READ)
    length = typical_length(molecules, flags.tokens_per_step)
    model = new_model(flags.layers, flags.width, flags.heads, len(tokens), length)
    steps = [
        counted(collate(run, flags.device), model, run, targets=len(run) * (length - 1))
        for run in runs_of_length(length, molecules, flags)
    ]
    train(model, steps, partial(next_token_loss, model), flags)


if __name__ == "__main__":
    main()
