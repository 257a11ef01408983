"""Repeats the Muon steps of tests/library/parity.rs in PyTorch, and prints how far ours are."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import torch


def change(matrix, job, in_f32):
    """What the steps add to a matrix, which is transposed here, as a linear layer's would be."""

    def tensor(values):
        return torch.tensor(values).view(matrix["shape"]).T

    weight = torch.nn.Parameter(tensor(matrix["initial"]))
    optimizer = torch.optim.Muon([weight], adjust_lr_fn="match_rms_adamw", **job["settings"])
    with patch.object(torch.Tensor, "bfloat16", lambda x: x) if in_f32 else nullcontext():
        for rate, target in zip(job["rates"], job["targets"], strict=True):
            weight.grad = weight.detach() - tensor(target[: weight.numel()])
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
    return weight.detach().T.flatten() - torch.tensor(matrix["initial"])


def distances(matrix, job):
    ours = torch.tensor(matrix["trained"]) - torch.tensor(matrix["initial"])
    theirs, unrounded = change(matrix, job, in_f32=False), change(matrix, job, in_f32=True)
    pairs = {"bf16": (ours, theirs), "f32": (ours, unrounded), "rounding": (unrounded, theirs)}
    return {name: ((a - b).norm() / b.norm()).item() for name, (a, b) in pairs.items()}


if __name__ == "__main__":
    jobs = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    json.dump([distances(matrix, job) for job in jobs for matrix in job["matrices"]], sys.stdout)
