"""The PyTorch baseline: Transformers' GPT-2 with fused AdamW, on padded batches of molecules.

The batches are ready on the device before the clock starts, and only they are held in memory. No
attention mask is passed: padding on the right makes it needless, and it would slow attention down.
"""

import argparse
import gzip
import json
import random
import re
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

ATOM = re.compile(r"\[[^\[\]]*\]|Br|Cl|%\d\d|.")
PAD, START, END = 0, 1, 2


def lines(path: Path) -> Iterator[str]:
    with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
        next(file)
        yield from (line.strip() for line in file)


def draw(path: Path, count: int) -> list[list[int]]:
    """The ids of `count` random molecules of a one-column file with a header."""
    total = sum(1 for _ in lines(path))
    chosen = set(random.sample(range(total), min(count, total)))
    ids: dict[str, int] = {}
    molecules = [
        [START, *(ids.setdefault(token, END + 1 + len(ids)) for token in ATOM.findall(line)), END]
        for number, line in enumerate(lines(path))
        if number in chosen
    ]
    random.shuffle(molecules)
    return molecules


def batches(molecules: list[list[int]], budget: int) -> Iterator[torch.Tensor]:
    """Runs of molecules with up to `budget` real tokens, each padded to its longest."""
    batch: list[torch.Tensor] = []
    for molecule in molecules:
        if sum(map(len, batch)) + len(molecule) > budget:
            yield torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=PAD)
            batch = []
        batch.append(torch.tensor(molecule))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["steps", "layers", "width", "heads", "tokens-per-step"]:
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--activation", default="gelu_new")
    flags = parser.parse_args()

    random.seed(0)
    torch.manual_seed(0)
    molecules = draw(flags.data, flags.steps * flags.tokens_per_step // 20)
    steps = [ids.to(flags.device) for ids in batches(molecules, flags.tokens_per_step)]
    if len(steps) < flags.steps:
        parser.error(f"{flags.data} has molecules for only {len(steps)} steps")

    config = GPT2Config(
        n_layer=flags.layers,
        n_embd=flags.width,
        n_head=flags.heads,
        vocab_size=max(map(max, molecules)) + 1,
        n_positions=max(map(len, molecules)),
        bos_token_id=START,
        eos_token_id=END,
        attn_pdrop=0.0,
        embd_pdrop=0.0,
        resid_pdrop=0.0,
        use_cache=False,
        activation_function=flags.activation,
    )
    model: torch.nn.Module = GPT2LMHeadModel(config)
    model.to(flags.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3, betas=(0.9, 0.95), fused=True)

    flags.out.mkdir(parents=True)
    with (flags.out / "metrics.jsonl").open("w") as log:
        for ids in steps[: flags.steps]:
            labels, tokens = ids.masked_fill(ids == PAD, -100), int((ids != PAD).sum())
            start = time.perf_counter()
            loss = model(ids, labels=labels).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            line = {"loss": loss.item(), "tokens": tokens, "seconds": time.perf_counter() - start}
            print(json.dumps(line), file=log)


if __name__ == "__main__":
    main()
