"""Prints the speed of two ranks of one thread, over that of two separate runs side by side.

Run it on a quiet machine with two cores or more.
"""

import argparse
import os
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare import NEW_MODEL, measure

UNTIMED_STEPS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", required=True, help="smiles_gpt, built with --features mpi")
    parser.add_argument("--data", required=True, help="MOSES' train.csv.gz")
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    flags = parser.parse_args()

    os.environ["RAYON_NUM_THREADS"] = "1"
    sizes = {**NEW_MODEL, "steps": flags.steps, "eval-every": 0, "save-every": 0, "samples": 0}
    alone = [flags.binary, f"--data={flags.data}", *(f"--{k}={v}" for k, v in sizes.items())]
    ratios = []
    for _ in range(flags.rounds):
        with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as threads:
            folder = Path(name)
            runs = [threads.submit(measure, alone, folder / run, UNTIMED_STEPS) for run in "ab"]
            separate = sum(run.result()[0] for run in runs)
            together = measure(["mpirun", "-n", "2", *alone], folder / "both", UNTIMED_STEPS)[0]
        print(f"separate {separate:,.0f} tokens/s, together {together:,.0f} tokens/s", flush=True)
        ratios.append(together / separate)
    print(f"{statistics.median(ratios):.0%} ({min(ratios):.0%} to {max(ratios):.0%})")


if __name__ == "__main__":
    main()
