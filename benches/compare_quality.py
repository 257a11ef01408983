"""Trains on molecules for the same time with emberloom and with PyTorch, and judges their samples.

`smiles_gpt` runs with its defaults. It needs a Python that has torch, transformers and rdkit.
"""

import argparse
from pathlib import Path

from compare_workloads import SETTINGS
from harness import BINARIES_HELP, as_flags, example_binary, run, script, steps_of
from judge_molecules import judge

SIDES = ["emberloom", "pytorch"]


def command_of(side: str, flags: argparse.Namespace) -> list[str]:
    if side == "emberloom":
        return [example_binary("smiles_gpt", flags.binaries), *flags.ours]
    return [*script("pytorch_timed_gpt2.py"), *SETTINGS.get(flags.setting, [])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="MOSES' train.csv.gz")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--out", type=Path, required=True, help="gets a folder for each side")
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--binaries", type=Path, help=BINARIES_HELP)
    parser.add_argument(
        "--setting",
        choices=list(SETTINGS),
        help="PyTorch's; by default bf16 if the CPU has instructions for it, or else f32",
    )
    parser.add_argument("ours", nargs="*", metavar="-- FLAG", help="for emberloom alone")
    flags = parser.parse_args()
    for side in flags.sides:
        if (flags.out / side).exists():
            parser.error(f"{flags.out / side} holds an earlier run")

    for side in flags.sides:
        out = flags.out / side
        both = {"data": flags.data, "minutes": flags.minutes, "device": "cpu", "out": out}
        run([*command_of(side, flags), *as_flags(both)])
        steps = steps_of(out)
        tokens, seconds = (sum(step[key] for step in steps) for key in ["tokens", "seconds"])
        print(f"{side}: {len(steps):,} steps and {tokens:,} tokens in {seconds:.1f} s")
        print(f"  {judge(out / 'samples.smi', flags.data)}", flush=True)


if __name__ == "__main__":
    main()
