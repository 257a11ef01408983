"""The training loop of the PyTorch baselines that read data.

Every batch has the same shape and no padding, which suits PyTorch's kernels, allocator and compiler
best. The batches are ready on the device before the clock starts.
"""

import argparse
import json
import operator
import random
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from pytorch_flops import Step
from pytorch_trainer import Batch, Trainer, add_device_flags

Item = TypeVar("Item")
Token = TypeVar("Token")


def flag_parser(description: str | None, *sizes: str) -> argparse.ArgumentParser:
    """A parser of the flags that every baseline takes, and of `sizes`, which are whole numbers."""
    parser = argparse.ArgumentParser(description=description)
    for name in ["steps", "tokens-per-step", *sizes]:
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    add_device_flags(parser)
    return parser


def seed() -> None:
    random.seed(0)
    torch.manual_seed(0)


def full_groups(items: list[Item], size: int) -> list[list[Item]]:
    return [items[end - size : end] for end in range(size, len(items) + 1, size)]


def runs_of_length(
    length: int, samples: Iterable[Sequence[Token]], flags: argparse.Namespace
) -> list[list[Sequence[Token]]]:
    """Each step's samples: the shortest that have `length` tokens or more, cut to that."""
    rows = flags.tokens_per_step // length
    if rows == 0:
        sys.exit(f"a sample has {length} tokens, but a step has only {flags.tokens_per_step}")
    chosen = sorted((it for it in samples if len(it) >= length), key=len)[: rows * flags.steps]
    if len(chosen) < rows * flags.steps:
        sys.exit(f"the data has samples of {length} tokens for only {len(chosen) // rows} steps")
    return full_groups([sample[:length] for sample in chosen], rows)


def typical_length(samples: Sequence[Sequence[Token]], budget: int) -> int:
    """A length near the mean, of which a whole number of samples about fills `budget`."""
    mean = sum(map(len, samples)) / len(samples)
    return budget // max(round(budget / mean), 1)


def padded(rows: Iterable[Sequence[int]], value: int) -> torch.Tensor:
    """The rows, each padded on the right to the longest."""
    tensors = [torch.tensor(row) for row in rows]
    return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_value=value)


def write_metrics(out: Path, steps: Iterable[Mapping[str, float]]) -> None:
    out.mkdir(parents=True)
    (out / "metrics.jsonl").write_text("".join(json.dumps(step) + "\n" for step in steps))


def train(
    model: torch.nn.Module,
    steps: Sequence[Step[Batch]],
    loss_of: Callable[[Batch], torch.Tensor],
    flags: argparse.Namespace,
    lr: float = 1e-3,
) -> None:
    """Takes the steps, and writes their metrics to `flags.out`. Only the first may compile."""
    batches = [step.batch for step in steps]
    trainer = Trainer(model, loss_of, flags, lr)
    if flags.device == "cuda":
        # There the head's kernels depend on its number of rows, and a pass costs little.
        trainer.compile_for(batches)
    first = trainer.run(batches[:1])
    if flags.compile:
        torch.compiler.set_stance("fail_on_recompile")
    losses, seconds = map(operator.add, first, trainer.run(batches[1:]))
    write_metrics(
        flags.out,
        (
            {"loss": loss, "tokens": step.tokens, "flops": step.flops, "seconds": time}
            for step, loss, time in zip(steps, losses, seconds, strict=True)
        ),
    )
