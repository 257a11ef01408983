"""Samples molecules from one model with emberloom and with Transformers, in turns.

It takes a whole `smiles_gpt` command, which trains first if its run is not finished. A trial finds
the fastest setting of `generate`, which the rounds then use.
"""

import argparse
import re
import sys
from pathlib import Path
from typing import NamedTuple

from harness import ratios, run, script, spread

REPORT = re.compile(r"generated (\d+) molecules in ([\d.]+) s(?: with (.*))?")


class Sampling(NamedTuple):
    molecules: int
    seconds: float
    # The flags that repeat a baseline's setting.
    setting: str


def sample(command: list[str]) -> list[Sampling]:
    output = run(command).output
    found = [Sampling(int(count), float(time), it) for count, time, it in REPORT.findall(output)]
    if not found:
        sys.exit(f"{command[0]} did not say how long it took to generate:\n{output}")
    return found


def fastest_setting(trial: list[str]) -> str:
    speeds = {it.setting: it.molecules / it.seconds for it in sample(trial)}
    for setting, speed in speeds.items():
        print(f"trial    {speed:7,.1f} molecules/s with {setting}", flush=True)
    return max(speeds, key=speeds.__getitem__)


def model_of(command: list[str]) -> Path:
    parser = argparse.ArgumentParser(prog=command[0], add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=Path, required=True)
    return parser.parse_known_args(command[1:])[0].out / "model"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", nargs="+", choices=["f32", "bf16"], default=["f32", "bf16"])
    parser.add_argument("--batch-sizes", nargs="+", default=["250", "500", "1000"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("ours", nargs="+", metavar="-- COMMAND", help="smiles_gpt and its flags")
    flags = parser.parse_args()
    if flags.rounds < 1:
        parser.error("there must be a round")

    pytorch = [*script("pytorch_generate.py"), f"--model={model_of(flags.ours)}"]
    count = sample(flags.ours)[0].molecules
    setting = fastest_setting(
        [*pytorch, "--precisions", *flags.precisions, "--batch-sizes", *flags.batch_sizes]
    )
    commands = {
        "emberloom": flags.ours,
        "Transformers": [*pytorch, *setting.split(), f"--samples={count}"],
    }
    seconds: dict[str, list[float]] = {side: [] for side in commands}
    for number in range(1, flags.rounds + 1):
        for side, command in commands.items():
            seconds[side].append(sample(command)[0].seconds)
            print(f"round {number}  {side:13}{seconds[side][-1]:.3f} s", flush=True)
    for side, times in seconds.items():
        print(f"median   {side:13}{spread(times, '.3f', ' s')} for {count:,} molecules")
    speed_up = ratios(seconds["Transformers"], seconds["emberloom"])
    print(f"emberloom has {speed_up} the speed of Transformers with {setting}")


if __name__ == "__main__":
    main()
