"""The models and mock data of `gpu_check`, from the files that it is built with."""

import json
import math
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pytorch_code_dllm
import pytorch_gpt2
import torch
from pytorch_flops import Step, counted
from pytorch_molecules import PAD
from pytorch_training import padded
from transformers import PreTrainedModel

ROOT = Path(__file__).resolve().parent.parent
GPU_CHECK = ROOT / "examples" / "gpu_check"


def runs(samples: Iterable[list[int]], budget: int) -> Iterator[list[list[int]]]:
    """Runs of samples with up to `budget` real tokens."""
    run: list[list[int]] = []
    for sample in samples:
        if len(sample) > budget:
            sys.exit(f"a sample has {len(sample)} tokens, but a step has only {budget}")
        if sum(map(len, run)) + len(sample) > budget:
            yield run
            run = []
        run.append(sample)


def padded_loss(model: PreTrainedModel, batch: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
    """Padding on the right needs no attention mask, which would slow attention down."""
    ids, labels = batch
    return model(ids, labels=labels).loss


@dataclass(frozen=True)
class Workload:
    name: str
    family: str
    vocabulary: int
    layers: int
    width: int
    heads: int
    key_value_heads: int
    mlp_width: int
    lengths: dict[str, float]
    tokens_per_step: int
    warmup_steps: int
    steps: int

    def model(self, device: str) -> tuple[PreTrainedModel, Callable[[Any], torch.Tensor]]:
        """A new model, and its loss on a batch."""
        shape = self.layers, self.width, self.heads, self.vocabulary
        with torch.device(device):
            if self.family == "gpt2":
                gpt2 = pytorch_gpt2.new_model(*shape, int(self.lengths["max"]))
                return gpt2, partial(padded_loss, gpt2)
            qwen2 = pytorch_code_dllm.new_model(*shape, self.key_value_heads, self.mlp_width)
            return qwen2, partial(pytorch_code_dllm.elbo, qwen2)

    def mock_steps(self, model: PreTrainedModel, count: int, device: str) -> list[Step[Any]]:
        drawn = islice(runs(self._samples(), self.tokens_per_step), count)
        return [self._step(model, run, device) for run in drawn]

    def _samples(self) -> Iterator[list[int]]:
        """Lognormal lengths, and ids that count up and keep clear of padding and the mask."""
        least, most, mean, sigma = (self.lengths[key] for key in ["min", "max", "mean", "sigma"])
        while True:
            length = mean * math.exp(sigma * (random.gauss(0, 1) - sigma / 2))
            yield [
                1 + at % (self.vocabulary - 2) for at in range(int(min(max(length, least), most)))
            ]

    def _step(self, model: PreTrainedModel, run: list[list[int]], device: str) -> Step[Any]:
        if self.family != "gpt2":
            return pytorch_code_dllm.noised(model, run, self.vocabulary - 1, device)
        ids = padded(run, PAD).to(device)
        labels = ids.masked_fill(ids == PAD, -100)
        return counted((ids, labels), model, run, targets=sum(map(len, run)) - len(run))


def workloads(size: str) -> list[Workload]:
    return [Workload(**it) for it in json.loads((GPU_CHECK / "workloads.json").read_text())[size]]


def peak_tflops(gpu: str | None, precision: str) -> float | None:
    peaks = json.loads((ROOT / "crates/compute/src/hardware/gpus.json").read_text())
    column = "tf32" if precision == "f32" else "half"
    return next((peak[column] for peak in peaks if gpu in peak["drivers"]), None)
