"""Prints the speed of two ranks of one thread, over that of two separate runs side by side.

Run it on a quiet machine with two cores or more.
"""

import argparse
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare_workloads import NEW_MODEL
from harness import as_flags, measure

UNTIMED_STEPS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", required=True, help="smiles_gpt, built with --features mpi")
    parser.add_argument("--data", required=True, help="MOSES' train.csv.gz")
    parser.add_argument("--steps", type=int, default=7)
    parser.add_argument("--rounds", type=int, default=9)
    flags = parser.parse_args()

    os.environ["RAYON_NUM_THREADS"] = "1"
    quiet = {"eval-every": 0, "save-every": 0, "samples": 0}

    def speed(launcher: list[str], out: Path, steps: int, tokens: int) -> float:
        sizes = {**NEW_MODEL, **quiet, "steps": steps, "tokens-per-step": tokens}
        command = [flags.binary, f"--data={flags.data}", *as_flags(sizes)]
        return measure([*launcher, *command], out, UNTIMED_STEPS).tokens_per_second

    steps, tokens, ranks = flags.steps, NEW_MODEL["tokens-per-step"], ["mpirun", "-n", "2"]
    ratios: dict[str, list[float]] = {"the same step": [], "twice the step": []}
    for _ in range(flags.rounds):
        with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as threads:
            folder = Path(name)
            # The separate runs come between the two, since a machine's speed drifts.
            same = speed(ranks, folder / "same", 2 * steps - UNTIMED_STEPS, tokens)
            runs = [threads.submit(speed, [], folder / run, steps, tokens) for run in "ab"]
            separate = [run.result() for run in runs]
            twice = speed(ranks, folder / "twice", steps, 2 * tokens)
        print(f"separate {separate[0]:,.0f} and {separate[1]:,.0f} tokens/s; ", end="")
        print(f"two ranks {same:,.0f}, and with twice the step {twice:,.0f}", flush=True)
        for values, together in zip(ratios.values(), [same, twice], strict=True):
            values.append(together / sum(separate))
    for name, values in ratios.items():
        print(f"{name}: {statistics.median(values):.0%} ({min(values):.0%} to {max(values):.0%})")


if __name__ == "__main__":
    main()
