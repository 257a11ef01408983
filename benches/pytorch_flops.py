"""A step's work: its tokens, and the operations that the model needs, whatever kernels spend."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from typing import Generic

from pytorch_trainer import Batch, blocks
from transformers import PreTrainedModel


@dataclass(frozen=True)
class Step(Generic[Batch]):
    batch: Batch
    tokens: int
    flops: int


def counted(
    batch: Batch, model: PreTrainedModel, run: Sequence[Sized], targets: int
) -> Step[Batch]:
    """The step on `batch`, which holds the samples of `run` and has `targets` trained tokens."""
    lengths = [len(sample) for sample in run]
    return Step(batch, sum(lengths), step_flops(model, lengths, targets))


def step_flops(model: PreTrainedModel, lengths: Sequence[int], targets: int) -> int:
    """Of the products in both passes over samples of `lengths`, with the head on `targets` rows."""
    config = model.config
    matrices = sum(
        it.numel() for block in blocks(model) for it in block.parameters() if it.ndim > 1
    )
    is_causal = getattr(config, "is_causal", True)
    pairs = sum(length * (length + 1) // 2 if is_causal else length**2 for length in lengths)
    attention = 2 * config.num_hidden_layers * config.hidden_size * pairs
    head = config.hidden_size * config.vocab_size * targets
    return 6 * (matrices * sum(lengths) + attention + head)
