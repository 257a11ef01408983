"""PyTorch's training step, with fused AdamW and clipping, and the settings that suit its device.

On CUDA these are bf16 autocast over f32 weights, TF32, fused attention and `torch.compile`.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Generic, TypeVar

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

Batch = TypeVar("Batch")

TYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}
ATTENTION = {"flash": SDPBackend.FLASH_ATTENTION, "cudnn": SDPBackend.CUDNN_ATTENTION}


def add_device_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--precision", choices=["auto", *TYPES], default="auto")
    parser.add_argument("--attention", choices=list(ATTENTION), default="flash", help="on CUDA")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, help="on, for CUDA")


def has_bf16(is_cuda: bool) -> bool:
    """Whether the device has instructions for it. Emulated, it is slower than f32."""
    if is_cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16"))


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """The flags, with what depends on the device filled in."""
    flags = parser.parse_args()
    is_cuda = flags.device == "cuda"
    if is_cuda and not torch.cuda.is_available():
        parser.error("PyTorch finds no CUDA device")
    if flags.precision == "auto":
        flags.precision = "bf16" if has_bf16(is_cuda) else "f32"
    if flags.compile is None:
        flags.compile = is_cuda
    return flags


def blocks(model: torch.nn.Module) -> torch.nn.ModuleList:
    return next(it for it in model.modules() if isinstance(it, torch.nn.ModuleList))


def compile_blocks(model: torch.nn.Module) -> None:
    """The blocks share one compiled graph, where a whole model would take minutes.

    Nor does Transformers then build an attention mask, which would rule out flash attention.
    """
    for block in blocks(model):
        block.compile()


class Clock:
    """Times what lies between its ticks, without holding up a GPU."""

    def __init__(self, is_cuda: bool) -> None:
        self.is_cuda = is_cuda
        self.events: list[torch.cuda.Event] = []
        self.times: list[float] = []
        if is_cuda:
            torch.cuda.synchronize()
        self.tick()

    def tick(self) -> None:
        if self.is_cuda:
            self.events.append(torch.cuda.Event(enable_timing=True))
            self.events[-1].record()
        else:
            self.times.append(time.perf_counter())

    def seconds(self) -> list[float]:
        if not self.is_cuda:
            return [end - start for start, end in pairwise(self.times)]
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1e3 for start, end in pairwise(self.events)]


class Trainer(Generic[Batch]):
    def __init__(
        self,
        model: torch.nn.Module,
        loss_of: Callable[[Batch], torch.Tensor],
        flags: argparse.Namespace,
        lr: float,
    ) -> None:
        self.loss_of, self.flags = loss_of, flags
        self.parameters = list(model.to(flags.device).train().parameters())
        self.optimizer = torch.optim.AdamW(self.parameters, lr=lr, betas=(0.9, 0.95), fused=True)
        if flags.device == "cuda":
            torch.set_float32_matmul_precision("high")
        torch.compiler.set_stance("default" if flags.compile else "force_eager")
        if flags.compile:
            compile_blocks(model)

    def compile_for(self, batches: Sequence[Batch]) -> None:
        """Meets every shape once, with no update, so that no timed step compiles."""
        for batch in batches if self.flags.compile else []:
            self._backward(batch)
            self.optimizer.zero_grad()

    def run(self, batches: Sequence[Batch]) -> tuple[list[float], list[float]]:
        """Takes a step on each batch, and returns their losses and their seconds."""
        clock, losses = Clock(self.flags.device == "cuda"), []
        for batch in batches:
            losses.append(self._backward(batch))
            torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            clock.tick()
        return [loss.item() for loss in losses], clock.seconds()

    def _backward(self, batch: Batch) -> torch.Tensor:
        with self._forward_settings():
            loss = self.loss_of(batch)
        loss.backward()
        return loss.detach()

    @contextmanager
    def _forward_settings(self) -> Iterator[None]:
        device, is_lower = self.flags.device, self.flags.precision != "f32"
        # A batch with a mask needs the efficient kernel, and grouped heads in f32 the plain one.
        backends = [ATTENTION[self.flags.attention], SDPBackend.EFFICIENT_ATTENTION]
        if device == "cpu" or not is_lower:
            backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        with (
            torch.autocast(device, TYPES[self.flags.precision] if is_lower else None, is_lower),
            sdpa_kernel(backends, set_priority=True),
        ):
            yield
