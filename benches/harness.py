"""Builds, runs and measures the programs that are compared, each in a process of its own."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
BINARIES_HELP = "a folder of built examples; without it, Cargo builds them"


class Finished(NamedTuple):
    output: str
    peak_mib: float


class Training(NamedTuple):
    tokens_per_second: float
    peak_mib: float
    # Only the baselines count their operations.
    flops_per_token: float


def example_binary(name: str, binaries: Path | None, device: str = "cpu") -> str:
    """The path of an example, which is built unless there is a folder of `binaries`."""
    if binaries:
        return str(binaries.resolve() / name)
    command = ["cargo", "build", "--release", f"--example={name}"]
    command += ["--message-format=json-render-diagnostics"]
    command += [] if device == "cpu" else [f"--features={device}"]
    output = subprocess.run(command, cwd=HERE, check=True, stdout=subprocess.PIPE).stdout
    paths = [json.loads(line).get("executable") for line in output.splitlines()]
    return str(next(path for path in paths if path))


def script(name: str) -> list[str]:
    return [sys.executable, str(HERE / name)]


def as_flags(values: Mapping[str, object]) -> list[str]:
    return [f"--{name}={value}" for name, value in values.items()]


def run(command: list[str]) -> Finished:
    """Runs `command` quietly. If it fails, exits with what it printed."""
    with tempfile.TemporaryFile("w+") as log:
        try:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        except OSError as error:
            sys.exit(f"cannot run {command[0]}: {error.strerror}")
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        output = log.read()
    if status != 0:
        sys.exit(f"{shlex.join(command)} failed:\n{output}")
    return Finished(output, usage.ru_maxrss / 2 ** (20 if sys.platform == "darwin" else 10))


def steps_of(out: Path) -> list[dict[str, float]]:
    """The training steps in a run's metrics."""
    lines = map(json.loads, (out / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if "loss" in line]


def measure(command: list[str], out: Path, warmup: int) -> Training:
    """Trains into `out`. The first `warmup` steps are not timed."""
    peak_mib = run([*command, f"--out={out}"]).peak_mib
    timed = steps_of(out)[warmup:]
    tokens, seconds = (sum(step[key] for step in timed) for key in ["tokens", "seconds"])
    flops = sum(step.get("flops", 0) for step in timed)
    return Training(tokens / seconds, peak_mib, flops / tokens)


def spread(values: Iterable[float], style: str, unit: str) -> str:
    """The median, then the least and the greatest."""
    ordered = sorted(values)
    median, least, greatest = statistics.median(ordered), ordered[0], ordered[-1]
    return f"{median:{style}}{unit} ({least:{style}} to {greatest:{style}})"


def ratios(above: Iterable[float], below: Iterable[float]) -> str:
    """The spread of the ratios within rounds, from which a machine's drift cancels."""
    return spread((a / b for a, b in zip(above, below, strict=True)), ".2f", "x")
