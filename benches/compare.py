"""Trains one GPT-2 with emberloom and with PyTorch, in turns, and prints their speeds and ratio.

Run it on a quiet machine, with a Python that has torch and transformers.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def build(device: str) -> str:
    """Builds the example, and returns its path."""
    command = ["cargo", "build", "--release", "--example=smiles_gpt"]
    command += ["--message-format=json-render-diagnostics"]
    command += [] if device == "cpu" else [f"--features={device}"]
    output = subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout
    paths = [json.loads(line).get("executable") for line in output.splitlines()]
    return str(next(path for path in paths if path))


def measure(command: list[str], warmup: int) -> tuple[float, float]:
    """Real tokens per second after `warmup` steps, and the process's peak resident MiB."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as log:
        out = Path(folder) / "run"
        process = subprocess.Popen([*command, f"--out={out}"], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode()}")
        steps = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    tokens, seconds = (sum(step[key] for step in steps[warmup:]) for key in ["tokens", "seconds"])
    return tokens / seconds, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="MOSES' train.csv.gz")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--binary", help="a smiles_gpt that is already built")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--warmup", type=int, default=5, help="steps that are not timed")
    shared = {"steps": 30, "layers": 4, "width": 256, "heads": 4, "tokens-per-step": 4096}
    for name, default in shared.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    if not 0 <= flags.warmup < flags.steps or flags.rounds < 1:
        parser.error("there must be a round, and more steps than the warm-up")

    both = [
        f"--{name}={getattr(flags, name.replace('-', '_'))}" for name in [*shared, "data", "device"]
    ]
    ours = ["--precision=f32", "--eval-every=0", "--save-every=0", "--samples=0"]
    baseline = [sys.executable, str(HERE / "pytorch_gpt2.py"), *both]
    commands = {
        "emberloom": [flags.binary or build(flags.device), *both, *ours],
        "PyTorch": baseline,
        # GPT-2's own activation takes several kernels. This is the same function in one.
        "PyTorch, fused GELU": [*baseline, "--activation=gelu_pytorch_tanh"],
    }
    speeds: dict[str, list[float]] = {name: [] for name in commands}
    for number in range(1, flags.rounds + 1):
        for name, command in commands.items():
            speed, memory = measure(command, flags.warmup)
            print(
                f"round {number}  {name:19} {speed:9,.0f} tokens/s {memory:6,.0f} MiB", flush=True
            )
            speeds[name].append(speed)
    own = speeds.pop("emberloom")
    for name, others in speeds.items():
        ratios = sorted(a / b for a, b in zip(own, others, strict=True))
        print(f"{statistics.median(ratios):.2f}x {name} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
