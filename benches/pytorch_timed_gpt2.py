"""The baseline of quality in equal time: trains GPT-2 on molecules by the clock, then samples.

A batch holds molecules of one length. Reading the data and compiling come before the clock starts.
"""

import argparse
import math
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

import torch
from pytorch_generate import generate
from pytorch_gpt2 import collate, new_model, next_token_loss
from pytorch_molecules import tokenize
from pytorch_trainer import Trainer, add_device_flags, parse
from pytorch_training import full_groups, seed, write_metrics

DEFAULTS = {"layers": 4, "width": 128, "heads": 4, "tokens-per-step": 2048, "samples": 1000}
WARMUP_SHARE = 0.05
SAMPLING_BATCH = 250


def epoch(molecules: list[bytes], budget: int) -> list[list[bytes]]:
    """Every full batch of equal lengths, in a random order, so each length has its share."""
    by_length = defaultdict(list)
    for molecule in random.sample(molecules, len(molecules)):
        by_length[len(molecule)].append(molecule)
    runs = [
        run for length, group in by_length.items() for run in full_groups(group, budget // length)
    ]
    random.shuffle(runs)
    return runs


def rate_share(progress: float) -> float:
    """A linear warm-up, then a cosine down to zero."""
    if progress < WARMUP_SHARE:
        return progress / WARMUP_SHARE
    return (1 + math.cos(math.pi * (progress - WARMUP_SHARE) / (1 - WARMUP_SHARE))) / 2


def train_for(
    minutes: float, trainer: Trainer[torch.Tensor], batches: Iterable[torch.Tensor], peak: float
) -> Iterator[dict[str, float]]:
    """Yields each step's metrics."""
    began = time.perf_counter()
    for batch in batches:
        progress = (time.perf_counter() - began) / (60 * minutes)
        if progress >= 1:
            return
        for group in trainer.optimizer.param_groups:
            group["lr"] = peak * rate_share(progress)
        [loss], [seconds] = trainer.run([batch])
        yield {"loss": loss, "tokens": batch.numel(), "seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--lr", type=float, default=3e-3, help="the peak")
    for name, default in DEFAULTS.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    add_device_flags(parser)
    flags = parse(parser)

    seed()
    molecules, tokens = tokenize(flags.data)
    batches = [collate(run, flags.device) for run in epoch(molecules, flags.tokens_per_step)]
    longest = max(map(len, molecules))
    model = new_model(flags.layers, flags.width, flags.heads, len(tokens), longest)
    trainer = Trainer(model, partial(next_token_loss, model), flags, flags.lr)
    trainer.compile_for(list({batch.shape: batch for batch in batches}.values()))
    write_metrics(flags.out, train_for(flags.minutes, trainer, cycle(batches), flags.lr))

    with torch.compiler.set_stance("force_eager"):
        samples = generate(model.cpu().eval(), flags.samples, SAMPLING_BATCH)
    text = "".join("".join(tokens[at] for at in ids) + "\n" for ids in samples)
    (flags.out / "samples.smi").write_text(text)


if __name__ == "__main__":
    main()
